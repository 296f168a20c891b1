//! Looks at a whole job: here, on other nodes, and twice over for a diagnosis.

use super::agent::{self, Answer, Question, Request};
use super::local::is_same_host;
use super::remote::{self, Reach};
use super::{Error, Where, looks};
use crate::calls::{self, CallKind};
use crate::debuginfo::locate::Search;
use crate::host::{Depth, Dll, Inspector};
use crate::snapshot::RankRanges;
use crate::snapshot::select::{Choices, Selection};
use crate::snapshot::{Builder, Phase, Rank, Snapshot};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MAX_LOOKS: usize = 5;

/// The flags that say how to read a rank, which go to every node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tools {
    pub dll: Option<PathBuf>,
    pub debug_files: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
}

impl Tools {
    pub fn inspector(&self) -> Result<Inspector, String> {
        let mut search = Search::from_environment();
        search.debug_paths.extend(self.debug_files.iter().cloned());
        search.sysroot = self.sysroot.clone().or(search.sysroot);
        search.download_for = &["PMPI_Init"];
        Ok(Inspector::new(search, self.dll.as_deref().map_or(Ok(Dll::built_in()), Dll::load)?))
    }
}

pub struct Job<'a> {
    pub place: Where,
    inspector: &'a mut Inspector,
    tools: &'a Tools,
    reach: &'a Reach,
    /// Hosts that did not answer, and why. They are not waited for again.
    silent: BTreeMap<String, String>,
}

impl<'a> Job<'a> {
    pub fn new(place: Where, inspector: &'a mut Inspector, tools: &'a Tools, reach: &'a Reach) -> Self {
        Self { place, inspector, tools, reach, silent: BTreeMap::new() }
    }

    fn ask(&mut self, question: Question) -> Result<Answer, Error> {
        let hosts = self.place.hosts.iter().filter(|host| !self.silent.contains_key(*host)).cloned().collect();
        let request =
            Request { hosts, wanted: self.place.wanted.clone(), question: question.clone(), tools: self.tools.clone() };
        let mut answers = vec![agent::answer(&self.place.local, &question, self.inspector)];
        for (host, answer) in remote::ask(request, self.reach, self.place.allocation) {
            match answer {
                Ok(answer) => answers.push(answer),
                Err(reason) => self.silent.extend([(host, reason)]),
            }
        }
        let (mut builder, mut choices, mut released) = (Builder::default(), Choices::default(), 0);
        for answer in answers {
            builder.absorb(answer.snapshot);
            choices.merge(answer.choices);
            released += answer.released;
        }
        let mut snapshot = builder.finish();
        snapshot.launcher = self.place.launcher.clone();
        self.note_silent_hosts(&mut snapshot);
        snapshot.drop_stand_ins();
        snapshot.check_one_job()?;
        self.add_absent_ranks(&mut snapshot);
        if snapshot.ranks.is_empty() {
            let problems = snapshot.problems.iter().map(|problem| format!("; {problem}")).collect::<String>();
            return Err(format!("found no MPI rank in that job; has it started its MPI program?{problems}").into());
        }
        Ok(Answer { question, snapshot, choices, released })
    }

    fn note_silent_hosts(&self, snapshot: &mut Snapshot) {
        const MAX_NAMED: usize = 8;
        let mut by_reason: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        self.silent.iter().for_each(|(host, reason)| by_reason.entry(reason).or_default().push(host));
        for (reason, hosts) in by_reason {
            let more =
                if hosts.len() > MAX_NAMED { format!(" and {} more", hosts.len() - MAX_NAMED) } else { String::new() };
            snapshot.problems.push(format!("node {}{more}: {reason}", hosts[..hosts.len().min(MAX_NAMED)].join(", ")));
        }
    }

    /// A rank that was not found is dead only if the place where it would be was searched.
    fn add_absent_ranks(&self, snapshot: &mut Snapshot) {
        let table = &self.place.table;
        snapshot.size = snapshot.size.or((!table.is_empty()).then_some(table.len() as u32));
        if !self.place.is_whole {
            return;
        }
        let has_call = |rank: &Rank, is_init: bool| {
            rank.threads
                .iter()
                .filter_map(|thread| thread.call.as_deref())
                .any(|call| (calls::kind(call) == CallKind::Init) == is_init)
        };
        // Until MPI_Init ends, a rank may not have been started yet.
        let is_starting =
            |rank: &Rank| rank.library.is_some() && (rank.phase == Some(Phase::NotStarted) || has_call(rank, true));
        let is_sure = !snapshot.ranks.iter().any(|rank| rank.rank.is_none() || is_starting(rank));
        // Once it has ended, a process without MPI can only be a wrapper that has outlived its rank.
        if is_sure
            && snapshot
                .ranks
                .iter()
                .any(|rank| rank.library.is_some() && (rank.phase.is_some() || has_call(rank, false)))
        {
            snapshot.ranks.retain(|rank| rank.library.is_some() || rank.phase != Some(Phase::NotStarted));
        }
        let present: RankRanges = snapshot.ranks.iter().filter_map(|rank| rank.rank).collect();
        for number in
            present.complement(snapshot.size.unwrap_or(0)).0.into_iter().flat_map(|(first, last)| first..=last)
        {
            let entry = table.get(number as usize);
            let silent = self.silent.keys().find(|host| entry.is_none_or(|entry| is_same_host(host, &entry.host)));
            let error = match (silent, entry) {
                (Some(host), Some(_)) => format!("its node, {host}, gave no answer"),
                (Some(_), None) => "it was not on any node that answered".into(),
                (None, _) if is_sure => "the process is gone".into(),
                (None, _) => "its process was not found".into(),
            };
            snapshot.ranks.push(Rank {
                rank: Some(number),
                host: entry.map(|entry| entry.host.clone()),
                pid: entry.map(|entry| entry.pid),
                executable: entry.and_then(|entry| entry.executable.clone()),
                error: Some(error.into()),
                dead: silent.is_none() && is_sure,
                ..Rank::default()
            });
        }
        snapshot.sort_ranks();
    }

    pub fn look(&mut self, depth: Depth, selection: &Selection) -> Result<Snapshot, Error> {
        let answer = self.ask(Question { depth, selection: selection.clone(), release: false })?;
        Ok(selection.finish(answer.snapshot, &answer.choices)?)
    }

    /// The last of at least two looks, with what each rank did since the first.
    pub fn watch(&mut self, interval: Duration, selection: &Selection) -> Result<Snapshot, Error> {
        let first = self.look(Depth::Everything, selection)?;
        let start = Instant::now();
        if first.ranks.iter().all(|rank| rank.threads.is_empty()) {
            return Ok(first);
        }
        let mut looks_taken = 1;
        loop {
            std::thread::sleep(interval);
            let seconds = start.elapsed().as_secs_f64();
            let mut last = self.look(Depth::Everything, selection)?;
            looks::compare(&first, &mut last);
            last.interval = Some((seconds * 1000.0).round() / 1000.0);
            looks_taken += 1;
            if looks_taken == MAX_LOOKS || !looks::is_inconclusive(&last) {
                return Ok(last);
            }
        }
    }

    /// Opens the ranks' gates. Returns how many there were, and the job.
    pub fn release(&mut self) -> Result<(u32, Snapshot), Error> {
        self.ask(Question { depth: Depth::Identity, release: true, ..Question::default() })
            .map(|answer| (answer.released, answer.snapshot))
    }
}
