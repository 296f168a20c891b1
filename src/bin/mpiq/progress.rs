//! Progress bars, which indicatif draws on standard error only if that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::{Mutex, PoisonError};

pub fn bar(message: &'static str, length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {percent}%").unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_message(message).with_finish(ProgressFinish::AndClear)
}

pub fn nodes(answered: usize, all: usize) {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    let mut shown = BAR.lock().unwrap_or_else(PoisonError::into_inner);
    if answered < all {
        shown.get_or_insert_with(|| bar("Asking nodes", all as u64)).set_position(answered as u64);
    } else {
        *shown = None;
    }
}
