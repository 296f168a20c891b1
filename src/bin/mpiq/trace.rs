//! `-v`: what mpiq tried, and why it gave up, on standard error.

use crate::output;
use log::{LevelFilter, Log, Metadata, Record};
use std::sync::LazyLock;
use std::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

struct Tracer;

impl Log for Tracer {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("mpiq")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            output::complain(&format!("[{:.3} s] {}", START.elapsed().as_secs_f64(), record.args()));
        }
    }

    fn flush(&self) {}
}

pub fn switch_on() {
    LazyLock::force(&START);
    log::set_logger(&Tracer).expect("this is called once");
    log::set_max_level(LevelFilter::Debug);
}
