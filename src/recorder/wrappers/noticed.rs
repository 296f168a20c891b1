//! The words that [`crate::notices`] describes.

use crate::notices::{BY_HANDLE, TIMERS};
use std::mem::offset_of;
use std::sync::atomic::AtomicU64;

#[repr(C)]
pub struct Notices {
    pub by_handle: AtomicU64,
    pub timers: [AtomicU64; 3],
}

const _: () =
    assert!(offset_of!(Notices, by_handle) as u64 == BY_HANDLE && offset_of!(Notices, timers) as u64 == TIMERS);

#[unsafe(export_name = "mpiq_recorder_notices")]
pub static NOTICES: Notices = Notices { by_handle: AtomicU64::new(0), timers: [const { AtomicU64::new(0) }; 3] };
