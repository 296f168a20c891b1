//! Starts one agent on each node, with what the cluster already has, and collects the answers.

use super::agent::Request;
use super::reply::{self, Lack, Reply, Silence};
use super::via::{Via, command, is_plain};
use super::wire;
use crate::job::locate::slurm::Allocation;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

const MAX_AT_ONCE: usize = 64;
const MAX_LINE: u64 = 4096;

/// Told how many nodes have answered, of how many.
pub type Progress = fn(usize, usize);

#[derive(Clone)]
pub struct RemoteOptions {
    pub via: Option<Via>,
    pub timeout: Duration,
    /// Hosts to search beside those that are found.
    pub hosts: Vec<String>,
    pub progress: Progress,
}

/// Each host's answer, or what went wrong.
pub(in crate::job) type Answers = BTreeMap<String, Reply>;

pub(in crate::job) fn ask(mut request: Request, remote: &RemoteOptions, allocation: Option<&Allocation>) -> Answers {
    let refused = request.hosts.extract_if(.., |host| !is_plain(host));
    let mut answers: Answers = refused.map(|host| (host, Err(Silence::NotAHost))).collect();
    let via = remote.via.unwrap_or(if allocation.is_some() { Via::Srun } else { Via::Ssh });
    let (total, hosts) = (answers.len() + request.hosts.len(), request.hosts.clone());
    let round = |groups: &[&[String]], timeout, answers: &mut Answers| {
        for groups in groups.chunks(MAX_AT_ONCE) {
            let done = answers.values().filter(|answer| answer.is_ok()).count();
            answers.extend(Round::run(groups, &request, via, allocation, timeout, &|now| {
                (remote.progress)(done + now, total)
            }));
        }
    };
    match via {
        _ if hosts.is_empty() => {}
        Via::Ssh => round(&hosts.chunks(1).collect::<Vec<_>>(), remote.timeout, &mut answers),
        Via::Clush => round(&[&hosts], remote.timeout, &mut answers),
        Via::Srun => {
            // A step cannot span the components of a heterogeneous job.
            let mut steps: BTreeMap<_, Vec<String>> = BTreeMap::new();
            for host in &hosts {
                steps.entry(allocation.map(|allocation| allocation.site_on(host))).or_default().push(host.clone());
            }
            round(&steps.values().map(Vec::as_slice).collect::<Vec<_>>(), remote.timeout / 2, &mut answers);
            // One node that is down can hold up the whole step, so the silent ones are tried alone.
            steps.retain(|_, hosts| hosts.len() > 1);
            steps.values_mut().for_each(|hosts| hosts.retain(|host| answers[host].is_err()));
            let apart = steps.values().flat_map(|silent| silent.chunks(silent.len().div_ceil(MAX_AT_ONCE).max(1)));
            round(&apart.collect::<Vec<_>>(), remote.timeout / 2, &mut answers);
        }
    }
    (remote.progress)(total, total);
    answers
}

enum Event {
    Output(String),
    Complaint(usize, String),
    Closed,
}

/// Commands that run at the same time, each for some hosts.
#[derive(Default)]
struct Round {
    children: Vec<Child>,
    data: HashMap<String, String>,
    complaints: HashMap<usize, Vec<String>>,
    answers: Answers,
}

impl Round {
    fn run(
        groups: &[&[String]],
        request: &Request,
        via: Via,
        allocation: Option<&Allocation>,
        timeout: Duration,
        progress: &dyn Fn(usize),
    ) -> Answers {
        let (mut round, deadline) = (Self::default(), Instant::now() + timeout);
        let (events, inbox) = mpsc::channel();
        let mut lists = Vec::new();
        for (index, hosts) in groups.iter().enumerate() {
            let site = allocation.map(|allocation| allocation.site_on(&hosts[0]));
            let started = tempfile::NamedTempFile::new().and_then(|mut list| {
                writeln!(list, "{}", hosts.join("\n"))?;
                let command = command(via, hosts, list.path(), site, timeout)?;
                lists.push(list);
                round.start(command, index, hosts, request, &events)
            });
            if let Err(error) = started {
                round.complaints.insert(index, vec![error.to_string()]);
            }
        }
        round.data.extend(groups.iter().copied().flatten().map(|host| (host.clone(), String::new())));
        let mut open = 2 * round.children.len();
        while open > 0
            && let Ok(event) = inbox.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            match event {
                Event::Output(line) => round.take(&line, request),
                Event::Complaint(index, line) => round.complaints.entry(index).or_default().push(line),
                Event::Closed => open -= 1,
            }
            progress(round.answers.len());
            if Instant::now() > deadline {
                break;
            }
        }
        for (index, hosts) in groups.iter().enumerate() {
            let complaints = round.complaints.get(&index).map_or(&[][..], Vec::as_slice);
            for (host, data) in hosts.iter().filter_map(|host| round.data.remove_entry(host)) {
                let complaint = complaints.iter().rfind(|line| line.contains(&host)).or(complaints.last());
                let lack = if !data.is_empty() {
                    Lack::CutOff
                } else if open > 0 {
                    Lack::TimedOut(timeout)
                } else {
                    Lack::Ended
                };
                round.answers.insert(host, Err(Silence::Unanswered { lack, complaint: complaint.cloned() }));
            }
        }
        std::mem::take(&mut round.answers)
    }

    fn start(
        &mut self,
        mut command: Command,
        index: usize,
        hosts: &[String],
        request: &Request,
        events: &Sender<Event>,
    ) -> io::Result<()> {
        let pids = hosts.iter().filter_map(|host| Some((host.clone(), request.wanted.pids.get(host)?.clone())));
        let wanted = request.wanted.for_pids(pids.collect());
        let own = Request {
            watch: request.watch,
            hosts: hosts.into(),
            wanted,
            question: request.question.clone(),
            read_options: request.read_options.clone(),
        };
        let input = serde_json::to_string(&own)? + "\n";
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.map_err(|error| {
            io::Error::other(format!(
                "cannot run {}: {error}; choose another way with --via",
                command.get_program().display()
            ))
        })?;
        if let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        {
            std::thread::spawn(move || stdin.write_all(input.as_bytes()));
            forward(stdout, events.clone(), Event::Output);
            forward(stderr, events.clone(), move |line| Event::Complaint(index, line));
        }
        self.children.push(child);
        Ok(())
    }

    fn take(&mut self, line: &str, request: &Request) {
        let Some(line) = wire::parse_line(line) else { return };
        let Some(data) = self.data.get_mut(line.host) else { return };
        let answer = match line.data {
            _ if line.version != wire::VERSION => Err(Silence::OtherVersion(line.version.into())),
            Some(more) => return data.push_str(more),
            None => reply::decode(data, &request.question),
        };
        self.data.remove(line.host);
        self.answers.insert(line.host.into(), answer);
    }
}

fn forward(from: impl Read + Send + 'static, events: Sender<Event>, event: impl Fn(String) -> Event + Send + 'static) {
    std::thread::spawn(move || {
        let (mut from, mut line) = (BufReader::new(from), Vec::new());
        while from.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            events.send(event(String::from_utf8_lossy(&std::mem::take(&mut line)).trim().into())).ok()?;
        }
        events.send(Event::Closed).ok()
    });
}

impl Drop for Round {
    /// `srun` and `clush` get a moment to take their own children with them.
    fn drop(&mut self) {
        let deadline = Instant::now() + Duration::from_millis(500);
        for child in &mut self.children {
            if matches!(child.try_wait(), Ok(None)) {
                let _ = kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM);
            }
        }
        for child in &mut self.children {
            while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
