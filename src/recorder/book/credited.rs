//! A call in the lane that has come through a binding shows the program's site for its return address.
//! The way to that site is kept here, and so is the true address, which tells whether the call is still under way.

use super::state::Book;
use super::threads::CallSite;
use crate::mpi::signature::FUNCTION_COUNT;
use crate::system::Frame;
use crate::system::callers::Ascent;

pub struct Credited {
    /// Of the last such call.
    frame: Frame,
    site: usize,
    /// By function: through the binding that has last called it the general way.
    ascents: [Ascent; FUNCTION_COUNT],
}

impl Credited {
    pub const NONE: Self = Self { frame: Frame { address: 0, return_address: 0 }, site: 0, ascents: [Ascent::NONE; _] };

    /// For any call that the lane shows.
    pub(super) fn true_frame(&self, shown: Frame) -> Frame {
        let is_credited = shown.address == self.frame.address && shown.return_address == self.site;
        if is_credited { self.frame } else { shown }
    }
}

impl Book {
    /// For a call that is under way, and whose bindings' frames are known.
    #[inline(always)]
    pub fn learn_ascent(&mut self, call: CallSite) {
        if let Some(ascent) = Ascent::through_known_bindings(call.frame) {
            self.credited.ascents[usize::from(call.function)] = ascent;
        }
    }

    /// The site that the lane is to show for a call. It is in a binding if that is not the one learned last.
    #[inline(always)]
    pub fn credit_lane_call(&mut self, call: CallSite) -> usize {
        let credited = &mut self.credited;
        let ascent = &credited.ascents[usize::from(call.function)];
        if !ascent.begins_at(call.frame) {
            return call.frame.return_address;
        }
        std::hint::cold_path();
        credited.frame = call.frame;
        credited.site = ascent.site_above(call.frame);
        credited.site
    }
}
