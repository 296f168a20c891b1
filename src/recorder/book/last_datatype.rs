//! The size of the datatype that the lane has last seen, since most messages repeat it.

use super::state::Book;
use crate::mpi::abi::Abi;
use crate::mpi::arguments::Arguments;
use crate::mpi::datatypes;
use crate::mpi::signature::Role;

pub struct LastDatatype {
    /// As the program has passed it, with whatever is in the rest of the register.
    argument: usize,
    size: u32,
}

impl LastDatatype {
    pub const NONE: Self = Self { argument: 0, size: 0 };
}

impl Book {
    /// Of a message. `None` if MPI would have to be asked, or if the count is negative or huge.
    #[inline(always)]
    pub fn known_bytes(&mut self, abi: &Abi, call: &Arguments) -> Option<u64> {
        let argument = call.word(Role::Datatype);
        if self.last_datatype.argument != argument {
            std::hint::cold_path();
            let size = datatypes::known_size(call.handle_of(abi, Role::Datatype))?;
            self.last_datatype = LastDatatype { argument, size: size.into() };
        }
        let count = u64::try_from(call.signed_count(Role::Count)).ok()?;
        count.checked_mul(self.last_datatype.size.into())
    }

    /// Its handle may now be given to another datatype.
    pub fn forget_datatype(&mut self, handle: usize) {
        self.last_datatype = LastDatatype::NONE;
        self.known_calls.forget_datatype(&mut self.scopes, handle as u64);
    }
}
