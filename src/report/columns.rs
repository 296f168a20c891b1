//! Rows as text that lines up, and fits the terminal.

use super::rows::Row;
use super::style::{Style, cut, pad};
use super::words::printable;
use textwrap::core::display_width;

const GAP: &str = "  ";
/// A line of source that would have to be cut shorter than this gets a line of its own.
const SHORTEST_SOURCE: usize = 24;

pub struct Columns {
    style: Style,
    ranks: usize,
    place: usize,
    /// `None` if the source goes below its row.
    source: Option<usize>,
}

fn cell(text: &str, width: usize) -> String {
    if width == 0 { String::new() } else { pad(text, width) + GAP }
}

impl Columns {
    pub fn new<'a>(rows: impl Iterator<Item = &'a Row> + Clone, style: Style) -> Self {
        let widest =
            |cell: fn(&Row) -> &str| rows.clone().map(|row| display_width(&printable(cell(row)))).max().unwrap_or(0);
        // One long cell does not push every row to the right.
        let ranks = widest(|row| &row.ranks).min(style.width / 4);
        let place = widest(|row| &row.place).min(style.width / 3);
        let source = widest(|row| &row.source);
        let room = style.width.saturating_sub(4 * GAP.len() + ranks + place + widest(|row| &row.activity));
        Self { style, ranks, place, source: (room >= source.min(SHORTEST_SOURCE)).then_some(source.min(room)) }
    }

    pub fn text(&self, row: &Row) -> String {
        let [ranks, place, source, activity] =
            [&row.ranks, &row.place, &row.source, &row.activity].map(|text| printable(text));
        let mut lead = format!("{GAP}{}{}", cell(&ranks, self.ranks), cell(&place, self.place));
        lead.extend(self.source.map(|width| cell(&cut(&source, width), width)));
        let indent = format!("{GAP}{}{GAP}", cell("", self.ranks));
        let mut lines = if display_width(&lead) + SHORTEST_SOURCE.min(display_width(&activity)) <= self.style.width {
            vec![self.style.hang(&lead, &activity)]
        } else {
            vec![self.style.hang(GAP, lead.trim()), self.style.hang(&indent, &activity)]
        };
        if self.source.is_none() && !source.is_empty() {
            lines.push(cut(&format!("{indent}{source}"), self.style.width));
        }
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }
}
