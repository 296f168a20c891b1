//! The sizes of the queues over all ranks, and the fullest ranks.

use super::words::{self, table};
use crate::snapshot::{QueueKind, Rank, Snapshot, Total};
use serde::Serialize;
use std::collections::BTreeMap;

const FULLEST: usize = 5;

/// By queue.
#[derive(Serialize)]
pub struct Totals(BTreeMap<&'static str, QueueTotals>);

#[derive(Serialize)]
struct QueueTotals {
    /// Of the ranks in which the queue can be seen; `null` if there is none.
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    unknown_ranks: u64,
    fullest: Vec<Fullest>,
}

#[derive(Serialize)]
struct Fullest {
    rank: Option<u32>,
    #[serde(flatten)]
    total: Total,
}

fn sum(totals: impl Iterator<Item = Total>) -> Total {
    totals.fold(Total { count: 0, bytes: Some(0) }, |sum, total| Total {
        count: sum.count.saturating_add(total.count),
        bytes: sum.bytes.zip(total.bytes).and_then(|(one, other)| one.checked_add(other)),
    })
}

impl Totals {
    pub fn new(snapshot: &Snapshot) -> Self {
        let of_queue = |kind: QueueKind| {
            let of_rank = |rank: &Rank| {
                let totals =
                    rank.communicators.as_ref()?.iter().map(|scope| *scope.summary.as_ref()?.get(kind.name())?);
                Some(Fullest { rank: rank.rank, total: sum(totals.collect::<Option<Vec<_>>>()?.into_iter()) })
            };
            let mut fullest: Vec<_> = snapshot.ranks.iter().filter_map(of_rank).collect();
            let all = (!fullest.is_empty()).then(|| sum(fullest.iter().map(|rank| rank.total)));
            let unknown_ranks = (snapshot.ranks.len() - fullest.len()) as u64;
            fullest.retain(|rank| rank.total.count > 0);
            fullest.sort_by_key(|rank| std::cmp::Reverse(rank.total.count));
            fullest.truncate(FULLEST);
            (
                kind.name(),
                QueueTotals {
                    count: all.map(|all| all.count),
                    bytes: all.and_then(|all| all.bytes),
                    unknown_ranks,
                    fullest,
                },
            )
        };
        Self(
            QueueKind::ALL
                .into_iter()
                .filter(|&kind| snapshot.selection.queue.is_none_or(|only| only == kind))
                .map(of_queue)
                .collect(),
        )
    }
}

pub(super) fn lines(totals: &Totals) -> Vec<String> {
    let row = |(name, totals): (&&str, &QueueTotals)| {
        let fullest = totals.fullest.iter().map(|rank| {
            format!("rank {} ({})", rank.rank.map_or("?".into(), |rank| rank.to_string()), rank.total.count)
        });
        [
            name.to_string(),
            totals.count.map_or("no information".into(), |count| count.to_string()),
            totals.bytes.map_or("unknown".into(), words::bytes),
            fullest.collect::<Vec<_>>().join(", "),
            if totals.unknown_ranks > 0 {
                format!("no information from {} ranks", totals.unknown_ranks)
            } else {
                String::new()
            },
        ]
    };
    let heading = ["QUEUE", "COUNT", "BYTES", "FULLEST", ""].map(String::from);
    table(&[heading].into_iter().chain(totals.0.iter().map(row)).collect::<Vec<_>>())
}
