//! The parts of a diagnosis in the order in which they are read, for the text and the page alike.

use super::rows::{self, Row};
use super::story;
use crate::analysis::{Diagnosis, Role, Verdict};

#[derive(Default)]
pub struct Section {
    /// Such as "Also:".
    pub label: &'static str,
    pub sentence: String,
    pub rows: Vec<Row>,
    /// Lines that go below the rows.
    pub details: Vec<String>,
}

/// What follows the headline.
pub fn of(diagnosis: &Diagnosis, max_findings: usize) -> Vec<Section> {
    if diagnosis.verdict == Verdict::Finished {
        return Vec::new();
    }
    let shown = &diagnosis.findings[..diagnosis.findings.len().min(max_findings)];
    let mut victims = rows::of_role(diagnosis, Role::Victim, shown);
    let mut sections: Vec<Section> = Vec::new();
    for (index, finding) in shown.iter().enumerate() {
        let is_headline =
            index == 0 && (diagnosis.verdict != Verdict::Unknown || story::tells_of_all_outside(diagnosis));
        let mut section = Section { rows: rows::of_finding(diagnosis, finding), ..Section::default() };
        section.rows.retain(|row| !sections.iter().any(|earlier| earlier.rows.contains(row)));
        section.details = rows::outside_details(diagnosis, finding);
        if !is_headline {
            section.label = if index == 0 { "Seen:" } else { "Also:" };
            section.sentence = story::summary(diagnosis, finding);
        }
        sections.push(section);
        if is_headline && story::names_victims(diagnosis, finding) {
            sections.push(Section { rows: std::mem::take(&mut victims), ..Section::default() });
        }
    }
    if diagnosis.findings.len() > shown.len() {
        let sentence = format!("Further findings, in --json: {}", diagnosis.findings.len() - shown.len());
        sections.push(Section { sentence, ..Section::default() });
    }
    let others = if shown.is_empty() { "Where the ranks are:" } else { "The other ranks:" };
    for (label, rows) in [("Behind them:", victims), (others, rows::of_role(diagnosis, Role::Bystander, shown))] {
        sections.extend((!rows.is_empty()).then(|| Section { label, rows, ..Section::default() }));
    }
    let parting = |sentence| Section { sentence, rows: rows::of_parting(diagnosis), ..Section::default() };
    sections.extend(story::parting(diagnosis).map(parting));
    sections
}
