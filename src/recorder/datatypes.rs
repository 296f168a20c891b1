//! The sizes of datatypes, so that MPI is asked only once for each.

use crate::call::Call;
use crate::state::{self, abi};

const CACHED: usize = 64;

pub struct Sizes {
    handles: [usize; CACHED],
    sizes: [u64; CACHED],
}

impl Sizes {
    pub const EMPTY: Self = Self { handles: [0; CACHED], sizes: [0; CACHED] };

    #[inline(always)]
    fn slot(datatype: usize) -> usize {
        ((datatype as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - CACHED.ilog2())) as usize
    }

    #[inline(always)]
    pub fn size(&self, datatype: usize) -> Option<u64> {
        let slot = Self::slot(datatype);
        (self.handles[slot] == datatype).then(|| self.sizes[slot])
    }

    fn keep(&mut self, datatype: usize, size: u64) {
        let slot = Self::slot(datatype);
        (self.handles[slot], self.sizes[slot]) = (datatype, size);
    }
}

/// `u64::MAX` if it is not known.
#[inline(always)]
pub fn bytes(count: u64, datatype: usize) -> u64 {
    #[cold]
    fn look_up(datatype: usize) -> Option<u64> {
        abi().datatype_size(datatype).inspect(|&size| state::with(|state| state.private.datatypes.keep(datatype, size)))
    }
    let size = state::with(|state| state.private.datatypes.size(datatype));
    size.or_else(|| if count == 0 { Some(0) } else { look_up(datatype) })
        .map_or(u64::MAX, |size| size.saturating_mul(count))
}

/// Its handle may now be given to another datatype.
pub fn free(call: &mut Call) -> i32 {
    let slot = Sizes::slot(abi().handle_at(call.arguments[0], 0));
    state::with(|state| (state.private.datatypes.handles[slot], state.private.datatypes.sizes[slot]) = (0, 0));
    call.forward()
}
