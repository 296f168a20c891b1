//! A call in the lane that has come through a binding shows the program's site for its return address.
//! The true one tells later whether the call is still under way, so it is kept here.

use super::state::Book;
use super::threads::CallSite;
use crate::system::Frame;

/// The last such call.
pub struct Credited {
    frame: Frame,
    site: usize,
}

impl Credited {
    pub const NONE: Self = Self { frame: Frame { address: 0, return_address: 0 }, site: 0 };

    /// For any call that the lane shows.
    pub(super) fn true_frame(&self, shown: Frame) -> Frame {
        let is_credited = shown.address == self.frame.address && shown.return_address == self.site;
        if is_credited { self.frame } else { shown }
    }
}

impl Book {
    /// Gives the call as the lane is to show it.
    #[inline(always)]
    pub fn credit_lane_call(&mut self, call: CallSite, site: usize) -> CallSite {
        self.credited = Credited { frame: call.frame, site };
        CallSite { frame: Frame { return_address: site, ..call.frame }, ..call }
    }
}
