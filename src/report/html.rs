//! The diagnosis as one page that needs no other file and runs no script.

use super::rows::{self, Row};
use super::stack_tree::{self, Branch};
use super::words::{self, printable};
use super::{dump, notes, picture, story};
use crate::analysis::{Diagnosis, Role};
use std::collections::BTreeSet;
use std::io::{self, Write};

/// These keep the page small at any job size.
const MAX_FINDINGS: usize = 20;
const MAX_BRANCHES: usize = 400;
const MAX_FORKS: usize = 32;
const MAX_RANKS: usize = 64;
const MAX_LINES_PER_RANK: usize = 200;

pub(super) fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn write(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let (verdict, headline) = (story::verdict(diagnosis.verdict), escape(&story::headline(diagnosis)));
    writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(
        out,
        r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#
    )?;
    writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
    writeln!(out, "<title>{verdict}: {headline}</title>\n<style>\n{}</style>", include_str!("page.css"))?;
    writeln!(out, r#"<h1><b class="{verdict}">{verdict}:</b> {headline}</h1>"#)?;
    findings(out, diagnosis)?;
    writeln!(out, "<h2>Who waits for whom</h2>")?;
    picture::write(out, &diagnosis.overview)?;
    writeln!(
        out,
        r#"<p class="faint">Red is the cause, and yellow waits behind it. Where arrows are dashed, any one of them would do.</p>"#
    )?;
    writeln!(out, "<h2>Stacks</h2>\n<section class=\"tree\">")?;
    let mut budget = MAX_BRANCHES;
    tree(out, &stack_tree::merge(diagnosis.snapshot, MAX_FORKS), &mut budget)?;
    writeln!(out, "</section>\n<h2>Queues</h2>")?;
    queues(out, diagnosis)?;
    writeln!(out, "</html>")
}

fn rows(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    let row = |row: &Row| {
        format!("<tr>{}</tr>\n", row.iter().map(|cell| format!("<td>{}</td>", escape(cell))).collect::<String>())
    };
    writeln!(out, "<table>\n{}</table>", rows.iter().map(row).collect::<String>())
}

fn findings(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let shown = &diagnosis.findings[..diagnosis.findings.len().min(MAX_FINDINGS)];
    for (index, finding) in shown.iter().enumerate() {
        if index > 0 {
            writeln!(out, "<h3>Also: {}</h3>", escape(&story::summary(diagnosis, finding)))?;
        }
        rows(out, &rows::of_finding(diagnosis, finding))?;
        if index == 0 {
            writeln!(out, "<p><b>Try:</b> {}</p>", escape(story::advice(diagnosis, finding)))?;
        }
    }
    if diagnosis.findings.len() > shown.len() {
        writeln!(
            out,
            "<p>{} more findings are in <code>mpiq why --json</code>.</p>",
            diagnosis.findings.len() - shown.len()
        )?;
    }
    let victims = rows::of_role(diagnosis, Role::Victim, shown);
    if !victims.is_empty() {
        writeln!(out, "<h3>Behind them</h3>")?;
        rows(out, &victims)?;
    }
    notes::of_diagnosis(diagnosis).iter().try_for_each(|note| writeln!(out, "<p><b>Note:</b> {}</p>", escape(note)))
}

fn tree(out: &mut dyn Write, branches: &[Branch], budget: &mut usize) -> io::Result<()> {
    for (index, branch) in branches.iter().enumerate() {
        let Some(left) = budget.checked_sub(1) else {
            return writeln!(out, "<div class=\"faint\">{} more branches</div>", branches.len() - index);
        };
        *budget = left;
        let label = format!(
            "{} <span class=\"faint\">{}</span>",
            escape(&branch.frames.join(" → ")),
            words::ranks(&branch.ranks)
        );
        if branch.children.is_empty() {
            writeln!(out, "<div>{label}</div>")?;
        } else {
            writeln!(out, "<details open><summary>{label}</summary>")?;
            tree(out, &branch.children, budget)?;
            writeln!(out, "</details>")?;
        }
    }
    Ok(())
}

/// The first rank of each class comes first, so that every kind of rank is there.
fn queues(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let (snapshot, classes) = (diagnosis.snapshot, &diagnosis.overview.classes);
    let firsts = classes.iter().map(|class| class.ranks.0[0].0);
    let mut chosen = BTreeSet::new();
    for rank in firsts.chain(snapshot.ranks.iter().filter_map(|rank| rank.rank)) {
        if chosen.len() < MAX_RANKS {
            chosen.insert(rank);
        }
    }
    for rank in snapshot.ranks.iter().filter(|rank| rank.rank.is_some_and(|number| chosen.contains(&number))) {
        let is_cause =
            classes.first().is_some_and(|class| class.role == Role::Cause && Some(class.ranks.0[0].0) == rank.rank);
        let mut lines = dump::rank_lines(snapshot, rank).map(|line| escape(&line));
        writeln!(
            out,
            "<details{}><summary>{}</summary><pre>",
            if is_cause { " open" } else { "" },
            lines.next().unwrap_or_default()
        )?;
        lines.by_ref().take(MAX_LINES_PER_RANK).try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(out, "{}</pre></details>", lines.next().map_or("", |_| "… `mpiq dump` has the rest"))?;
    }
    if snapshot.ranks.len() > chosen.len() {
        writeln!(
            out,
            "<p class=\"faint\">{} of {} ranks; <code>mpiq dump --rank</code> shows any other.</p>",
            chosen.len(),
            snapshot.ranks.len()
        )?;
    }
    Ok(())
}
