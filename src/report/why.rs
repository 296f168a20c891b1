//! The diagnosis as text: the cause first, on one screen at any job size.

use super::rows::{self, Row};
use super::words::{printable, table};
use super::{notes, story};
use crate::analysis::{Diagnosis, Role, Verdict};
use std::io::{self, Write};

const MAX_FINDINGS: usize = 3;
const MAX_NOTES: usize = 10;

pub fn write(out: &mut dyn Write, diagnosis: &Diagnosis, colour: bool) -> io::Result<()> {
    let paint = |code: &str, text: &str| if colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() };
    let rows = |out: &mut dyn Write, rows: &[Row]| table(rows).iter().try_for_each(|line| writeln!(out, "  {line}"));
    let code = match diagnosis.verdict {
        Verdict::Deadlock => "1;31",
        Verdict::Progressing | Verdict::Finished => "1;32",
        _ => "1;33",
    };
    let label = format!("{}:", story::verdict(diagnosis.verdict));
    writeln!(out, "{} {}", paint(code, &label), printable(&story::headline(diagnosis)))?;
    let shown = &diagnosis.findings[..diagnosis.findings.len().min(MAX_FINDINGS)];
    let mut printed = Vec::new();
    for (index, finding) in shown.iter().enumerate() {
        if index > 0 || diagnosis.verdict == Verdict::Unknown {
            writeln!(
                out,
                "{} {}",
                paint("1", if index > 0 { "Also:" } else { "Seen:" }),
                printable(&story::summary(diagnosis, finding))
            )?;
        }
        let mut new = rows::of_finding(diagnosis, finding);
        new.retain(|row| !printed.contains(row));
        rows(out, &new)?;
        printed.extend(new);
        rows::outside_stack(diagnosis, finding)
            .iter()
            .try_for_each(|frame| writeln!(out, "    in {}", printable(frame)))?;
    }
    if diagnosis.findings.len() > shown.len() {
        writeln!(out, "Further findings, in --json and --html: {}", diagnosis.findings.len() - shown.len())?;
    }
    let others = if diagnosis.findings.is_empty() { "Where the ranks are:" } else { "The other ranks:" };
    for (role, title) in [(Role::Victim, "Behind them:"), (Role::Bystander, others)] {
        let found = rows::of_role(diagnosis, role, shown);
        if !found.is_empty() && !matches!(diagnosis.verdict, Verdict::Finished) {
            writeln!(out, "{}", paint("1", title))?;
            rows(out, &found)?;
        }
    }
    for note in notes::of_diagnosis(diagnosis).iter().take(MAX_NOTES) {
        writeln!(out, "{} {}", paint("1", "Note:"), printable(note))?;
    }
    match diagnosis.findings.first().filter(|_| diagnosis.verdict != Verdict::Unknown) {
        Some(finding) => writeln!(out, "{} {}", paint("1;36", "Try:"), story::advice(diagnosis, finding)),
        None => Ok(()),
    }
}
