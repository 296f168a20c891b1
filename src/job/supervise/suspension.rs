//! Notices that we, and so the job, were suspended, as by a scheduler that preempts.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const BEAT: Duration = Duration::from_millis(500);
const SHORTEST_SUSPENSION: Duration = Duration::from_secs(5);

struct Clock {
    last_beat: Instant,
    resumed: Option<Instant>,
}

static CLOCK: Mutex<Option<Clock>> = Mutex::new(None);

/// In a thread, since the main one may rightly be held up for long by a node that does not answer.
pub fn watch() {
    std::thread::spawn(|| {
        loop {
            last_end();
            std::thread::sleep(BEAT);
        }
    });
}

pub fn last_end() -> Option<Instant> {
    let (mut clock, now) = (CLOCK.lock().ok()?, Instant::now());
    let clock = clock.get_or_insert(Clock { last_beat: now, resumed: None });
    if now - std::mem::replace(&mut clock.last_beat, now) > SHORTEST_SUSPENSION {
        clock.resumed = Some(now);
    }
    clock.resumed
}
