//! The merged stacks as text and as JSON.

use super::stack_tree::{self, Branch};
use super::style::{Style, cut, pad};
use super::words::{self, printable};
use super::{notes, variables};
use crate::analysis::{Diagnosis, FunctionVariables};
use crate::snapshot::{FORMAT, RankRanges};
use serde::Serialize;
use std::io::{self, Write};
use textwrap::core::display_width;

const MAX_BRANCHES: usize = 100;

#[derive(Serialize)]
pub struct Json<'a> {
    format: u32,
    size: u32,
    unread: &'a RankRanges,
    notes: Vec<String>,
    tree: Vec<Branch>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    locals: &'a [FunctionVariables<'a>],
}

impl<'a> Json<'a> {
    pub fn new(diagnosis: &'a Diagnosis<'a>) -> Self {
        Self {
            format: FORMAT,
            size: diagnosis.size,
            unread: &diagnosis.unread,
            notes: notes::of_stacks(diagnosis),
            tree: stack_tree::merge(diagnosis.snapshot),
            locals: &diagnosis.variables,
        }
    }
}

pub fn write(out: &mut dyn Write, diagnosis: &Diagnosis, style: Style) -> io::Result<()> {
    write_tree(out, diagnosis, style)?;
    write_variables(out, diagnosis, style)?;
    notes::of_stacks(diagnosis).iter().try_for_each(|note| writeln!(out, "{} {}", style.bold("Note:"), printable(note)))
}

pub(super) fn write_tree(out: &mut dyn Write, diagnosis: &Diagnosis, style: Style) -> io::Result<()> {
    let mut tree = Tree { out, style, branches_left: MAX_BRANCHES };
    tree.branches(&stack_tree::merge(diagnosis.snapshot), None)
}

pub(super) fn write_variables(out: &mut dyn Write, diagnosis: &Diagnosis, style: Style) -> io::Result<()> {
    for listing in variables::listings(diagnosis) {
        writeln!(out, "{}", style.bold(&format!("{}:", printable(&listing.title))))?;
        let rows: Vec<_> = listing.rows.iter().map(|row| row.each_ref().map(|cell| printable(cell))).collect();
        let width = rows.iter().map(|[name, _]| display_width(name)).max().unwrap_or(0).min(style.width / 4);
        rows.iter().try_for_each(|[name, values]| {
            writeln!(out, "{}", style.hang(&format!("  {}  ", pad(name, width)), values))
        })?;
    }
    Ok(())
}

struct Tree<'a> {
    out: &'a mut dyn Write,
    style: Style,
    branches_left: usize,
}

impl Tree<'_> {
    /// `margin` has the lines of the branches further out; the roots have none.
    fn branches(&mut self, branches: &[Branch], margin: Option<&str>) -> io::Result<()> {
        for (index, branch) in branches.iter().enumerate() {
            let (fork, stem) = match margin {
                None => Default::default(),
                Some(margin) if index + 1 == branches.len() => (format!("{margin}└─ "), format!("{margin}   ")),
                Some(margin) => (format!("{margin}├─ "), format!("{margin}│  ")),
            };
            let Some(left) = self.branches_left.checked_sub(1) else {
                return writeln!(
                    self.out,
                    "{fork}{} more branches are in `mpiq stacks --json`",
                    branches.len() - index
                );
            };
            self.branches_left = left;
            self.steps(branch, &fork, &stem)?;
            self.branches(&branch.children, Some(&stem))?;
        }
        Ok(())
    }

    fn steps(&mut self, branch: &Branch, fork: &str, stem: &str) -> io::Result<()> {
        let ranks = words::ranks(&branch.ranks);
        let below = if branch.children.is_empty() { "" } else { "│" };
        let mut lead = format!("{fork}{ranks}  ");
        for step in &branch.steps {
            let text = format!("{lead}{}", printable(&step.text()));
            let room = self.style.width.saturating_sub(display_width(&text) + 2);
            let source = step.source().filter(|_| room > 1).map(|source| cut(&printable(source), room));
            let source = source.map(|source| format!("  {}", self.style.paint("2", &source))).unwrap_or_default();
            writeln!(self.out, "{text}{source}")?;
            lead = format!("{stem}{}  ", pad(below, display_width(&ranks)));
        }
        Ok(())
    }
}
