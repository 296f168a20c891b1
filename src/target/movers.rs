//! Finds the threads that are moving data in the kernel. A stop would have their calls come back short.
//!
//! /proc says only that such a thread runs. So each running thread is observed for a moment, without a stop.

use super::perf::{self, bindings};
use super::procfs;
use super::system_call::Sleep;
use memmap2::{MmapOptions, MmapRaw};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::time::{Duration, Instant};

const SAMPLE_PERIOD: Duration = Duration::from_micros(50);
const PAUSE: Duration = Duration::from_micros(300);
/// A thread that has made no long call in this time is unlikely to begin one at the instant of the stop.
const WINDOW: Duration = Duration::from_millis(30);
const LONGEST_WINDOW: Duration = Duration::from_millis(400);
/// Progress loops make many short calls, and come out of the kernel far more often than this.
const LONG_CALL: Duration = Duration::from_millis(8);
/// The same where only the kernel's ticks can tell.
const LONG_CALL_BY_TICKS: Duration = Duration::from_millis(150);
const MANY_BYTES: u64 = 256 << 10;
/// A thread that is seen in tolerant code so often, with no gap of this length, need not be observed further.
const ENOUGH_SAMPLES: usize = 3;
const GAP: Duration = Duration::from_millis(1);

/// A process, and whether the code at an address makes do with short calls, as MPI's does.
pub struct Subject<'a> {
    pub pid: u32,
    pub is_tolerant: &'a dyn Fn(u64) -> bool,
}

/// Takes samples of a thread only while it is outside the kernel.
struct Sampler {
    event: File,
    ring: MmapRaw,
}

impl Sampler {
    fn start(tid: u32) -> Option<Self> {
        let mut event = bindings::perf_event_attr::default();
        (event.type_, event.config) = (bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_TASK_CLOCK.into());
        (event.sample_period, event.sample_type) = (SAMPLE_PERIOD.as_nanos() as u64, bindings::PERF_SAMPLE_IP.into());
        let event = perf::open(tid, event).ok()?;
        // A page of control and one of records. Being read-only, it has the newest overwrite the oldest.
        let ring = MmapOptions::new().len(2 * ::procfs::page_size() as usize).map_raw_read_only(&event).ok()?;
        Some(Self { event, ring })
    }

    fn word(&self, offset: usize) -> u64 {
        // SAFETY: the word is aligned and within the mapping, where the kernel may be writing.
        unsafe { self.ring.as_ptr().add(offset % self.ring.len()).cast::<u64>().read_volatile() }
    }

    /// Rises with each sample.
    fn head(&self) -> u64 {
        self.word(std::mem::offset_of!(bindings::perf_event_mmap_page, data_head))
    }

    /// Among the words of the records, which are mostly the samples' addresses and their headers.
    fn count_in(&self, code: &dyn Fn(u64) -> bool) -> usize {
        let page = self.ring.len() / 2;
        let words = (0..page.min(self.head() as usize)).step_by(8).map(|offset| self.word(page + offset));
        words.filter(|&address| code(address)).take(ENOUGH_SAMPLES).count()
    }
}

/// A thread's processor time, and a number that rises while it runs outside the kernel.
#[derive(Clone, Copy)]
struct Reading {
    time: Duration,
    outside: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Open,
    MayBeStopped,
    MovesData,
}

struct Observation {
    sampler: Option<Sampler>,
    since: Instant,
    io_bytes: u64,
    /// From when it was last known to be outside the kernel.
    last_outside: Reading,
    has_been_outside: bool,
    has_had_gap: bool,
}

fn read(sampler: Option<&Sampler>, pid: u32, tid: u32) -> Option<Reading> {
    if let Some(sampler) = sampler {
        return Some(Reading {
            time: Duration::from_nanos(perf::count(&sampler.event).ok()?),
            outside: sampler.head(),
        });
    }
    let stat = procfs::thread_stat(pid, tid)?;
    let time = Duration::from_millis((stat.utime + stat.stime) * 1000 / ::procfs::ticks_per_second());
    Some(Reading { time, outside: stat.utime })
}

impl Observation {
    fn begin(pid: u32, tid: u32, others: usize) -> Option<Self> {
        let sampler = perf::has_room_beside(others).then(|| Sampler::start(tid)).flatten();
        let (last_outside, io_bytes) = (read(sampler.as_ref(), pid, tid)?, procfs::io_bytes(pid, tid));
        Some(Self {
            sampler,
            since: Instant::now(),
            io_bytes,
            last_outside,
            has_been_outside: false,
            has_had_gap: false,
        })
    }

    fn update(&mut self, subject: &Subject, tid: u32) -> Finding {
        let Some(now) = read(self.sampler.as_ref(), subject.pid, tid) else { return Finding::MayBeStopped };
        if now.outside != self.last_outside.outside {
            (self.last_outside, self.has_been_outside) = (now, true);
        }
        let in_kernel = now.time.saturating_sub(self.last_outside.time);
        self.has_had_gap |= in_kernel > GAP;
        let long_call = if self.sampler.is_some() { LONG_CALL } else { LONG_CALL_BY_TICKS };
        let is_tolerant = |sampler: &Sampler| sampler.count_in(subject.is_tolerant) == ENOUGH_SAMPLES;
        if in_kernel > long_call || procfs::io_bytes(subject.pid, tid).saturating_sub(self.io_bytes) > MANY_BYTES {
            Finding::MovesData
        } else if (!self.has_had_gap && self.sampler.as_ref().is_some_and(is_tolerant))
            || (self.since.elapsed() > WINDOW && self.has_been_outside && in_kernel < GAP)
        {
            Finding::MayBeStopped
        } else {
            Finding::Open
        }
    }
}

/// The threads that must not be stopped while they run. The answer holds for a moment only.
pub fn find(subjects: &[Subject]) -> HashSet<u32> {
    let (start, mut movers) = (Instant::now(), HashSet::new());
    let mut observations: HashMap<u32, Option<Observation>> = HashMap::new();
    loop {
        let mut is_any_open = false;
        for (subject, tid) in
            subjects.iter().flat_map(|one| procfs::tids(one.pid).into_iter().map(move |tid| (one, tid)))
        {
            if movers.contains(&tid) {
                continue;
            }
            let finding = match Sleep::of(subject.pid, tid) {
                Some(sleep) if sleep.moves_data() => Finding::MovesData,
                Some(_) => Finding::MayBeStopped,
                None => {
                    let others = observations.len();
                    let observation =
                        observations.entry(tid).or_insert_with(|| Observation::begin(subject.pid, tid, others));
                    let is_observed = |_: &&mut Observation| procfs::is_thread_alive(tid);
                    observation
                        .as_mut()
                        .filter(is_observed)
                        .map_or(Finding::MayBeStopped, |one| one.update(subject, tid))
                }
            };
            movers.extend((finding == Finding::MovesData).then_some(tid));
            is_any_open |= finding == Finding::Open;
        }
        if !is_any_open || start.elapsed() > LONGEST_WINDOW {
            return movers;
        }
        std::thread::sleep(PAUSE);
    }
}
