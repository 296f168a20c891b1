//! The process table, as text.

use super::notes;
use super::words::{printable, table};
use crate::snapshot::{Name, Rank, Snapshot};
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let known = |value: Option<String>| value.unwrap_or_else(|| "?".into());
    let row = |rank: &Rank| {
        let name = |name: &Option<Name>| name.as_deref().map(String::from);
        let [number, host, pid] =
            [rank.rank.map(|rank| rank.to_string()), name(&rank.host), rank.pid.map(|pid| pid.to_string())].map(known);
        [number, host, pid, known(name(&rank.executable)), name(&rank.error).unwrap_or_default()]
    };
    let rows: Vec<_> = [["RANK", "HOST", "PID", "EXECUTABLE", ""].map(String::from)]
        .into_iter()
        .chain(snapshot.ranks.iter().map(row))
        .collect();
    let notes = notes::of_job(snapshot).into_iter().map(|note| printable(&format!("Note: {note}")));
    table(&rows).into_iter().chain(notes).try_for_each(|line| writeln!(out, "{line}"))
}
