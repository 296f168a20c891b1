//! The three binary interfaces, and the few questions that we ask of MPI ourselves.
//!
//! Every argument of an MPI function is an integer or a pointer, and on our machines each takes one
//! register or stack slot. So all are passed as words, and cut to their real width here.

use crate::system::{self, Mpi};
use crate::table::{self, ANY, NOBODY, ROOT};
use std::ffi::CStr;

/// `MPI_UNDEFINED`, in all three.
pub const UNDEFINED: i32 = -32766;
/// Room for any `MPI_Status`.
pub type Status = [u64; 4];

#[derive(Clone, Copy)]
pub struct Abi {
    pub kind: u32,
    /// MPICH's handles are `int`s, and the others' are pointers.
    pub handle_mask: usize,
    pub world: usize,
    pub own: usize,
    pub null_communicator: usize,
    pub null_request: usize,
    null_datatype: usize,
    /// A request whose handle, under this mask, has this value finished as it began.
    pub finished: (usize, usize),
    any_source: i32,
    root: i32,
    pub ignored_status: usize,
    pub status_size: usize,
    /// The offset of `MPI_SOURCE`, which `MPI_TAG` follows.
    status_source: usize,
    pub thread_multiple: i32,
    pub exclusive_lock: i32,
}

pub const MPICH: Abi = Abi {
    kind: table::abi::MPICH,
    handle_mask: 0xffff_ffff,
    world: 0x4400_0000,
    own: 0x4400_0001,
    null_communicator: 0x0400_0000,
    null_request: 0x2c00_0000,
    null_datatype: 0x0c00_0000,
    finished: (0xc000_0000, 0x4000_0000),
    any_source: -2,
    root: -3,
    ignored_status: 1,
    status_size: 20,
    status_source: 8,
    thread_multiple: 3,
    exclusive_lock: 234,
};

const STANDARD: Abi = Abi {
    kind: table::abi::STANDARD,
    handle_mask: usize::MAX,
    world: 0x101,
    own: 0x102,
    null_communicator: 0x100,
    null_request: 0x180,
    null_datatype: 0x200,
    finished: (0, 1),
    any_source: -1,
    root: -4,
    ignored_status: 0,
    status_size: 32,
    status_source: 0,
    thread_multiple: 4096,
    exclusive_lock: 302,
};

fn open_mpi(mpi: &Mpi) -> Option<Abi> {
    Some(Abi {
        kind: table::abi::OPEN_MPI,
        world: mpi.variable(c"ompi_mpi_comm_world")?,
        own: mpi.variable(c"ompi_mpi_comm_self")?,
        null_communicator: mpi.variable(c"ompi_mpi_comm_null")?,
        null_request: mpi.variable(c"ompi_request_null")?,
        null_datatype: mpi.variable(c"ompi_mpi_datatype_null")?,
        finished: mpi.variable(c"ompi_request_empty").map_or(STANDARD.finished, |empty| (usize::MAX, empty)),
        status_size: 24,
        thread_multiple: 3,
        exclusive_lock: 1,
        ..STANDARD
    })
}

pub fn detect() -> Option<Abi> {
    let mpi = system::mpi()?;
    // A library that also has this function but speaks its own interface gives version -1.
    let (mut major, mut minor) = (-1i32, 0i32);
    ask(c"PMPI_Abi_get_version", &[out(&mut major), out(&mut minor)]);
    if major == 1 { Some(STANDARD) } else { open_mpi(mpi).or(mpi.function(c"MPIR_Dup_fn").map(|_| MPICH)) }
}

pub fn out<T>(place: &mut T) -> usize {
    std::ptr::from_mut(place).expose_provenance()
}

/// Calls an MPI function with at most six arguments. `None` if it is missing or fails.
pub fn ask(name: &CStr, arguments: &[usize]) -> Option<()> {
    (invoke(system::mpi()?.function(name)?, arguments) == 0).then_some(())
}

/// Passes more words than the function takes, which it ignores, so that three forms serve all.
#[inline(always)]
pub fn invoke(function: usize, arguments: &[usize]) -> i32 {
    macro_rules! with {
        ($($index:literal)*) => {{
            type Function = unsafe extern "C" fn($(with!(@word $index)),*) -> i32;
            // SAFETY: it is an MPI function, given the arguments that the standard says; see the module.
            unsafe { std::mem::transmute::<usize, Function>(function)($(arguments.get($index).copied().unwrap_or(0)),*) }
        }};
        (@word $index:literal) => { usize };
    }
    match arguments.len() {
        ..=6 => with!(0 1 2 3 4 5),
        7..=8 => with!(0 1 2 3 4 5 6 7),
        _ => with!(0 1 2 3 4 5 6 7 8 9 10 11 12 13),
    }
}

/// An `int` in an array of the program's, or in an output argument. NULL gives 0.
#[inline(always)]
pub fn int_at(address: usize, index: usize) -> i32 {
    // SAFETY: MPI itself reads or has written it.
    if address == 0 { 0 } else { unsafe { *std::ptr::with_exposed_provenance::<i32>(address).add(index) } }
}

impl Abi {
    /// A handle in an array of the program's, or in an output argument. NULL gives 0.
    #[inline(always)]
    pub fn handle_at(&self, address: usize, index: usize) -> usize {
        if self.kind == table::abi::MPICH { int_at(address, index) as u32 as usize } else { pointer_at(address, index) }
    }

    #[inline(always)]
    pub fn handle_size(&self) -> usize {
        if self.kind == table::abi::MPICH { 4 } else { 8 }
    }

    #[inline(always)]
    pub fn is_finished(&self, request: usize) -> bool {
        request & self.finished.0 == self.finished.1
    }

    /// In the table's terms. `MPI_PROC_NULL` names nobody, and so does a rank that MPI is about to refuse.
    #[inline(always)]
    pub fn peer(&self, rank: i32) -> i32 {
        match rank {
            0.. => rank,
            _ if rank == self.any_source => ANY,
            _ if rank == self.root => ROOT,
            _ => NOBODY,
        }
    }

    /// The source and tag in a status.
    #[inline(always)]
    pub fn envelope(&self, status: usize) -> (i32, i32) {
        (int_at(status + self.status_source, 0), int_at(status + self.status_source, 1))
    }

    /// Whether an error says that MPI refused a call's arguments, and so sent nothing.
    pub fn is_argument_error(&self, code: i32) -> bool {
        // The classes from `MPI_ERR_BUFFER` to `MPI_ERR_ARG`.
        let classes = if self.kind == table::abi::MPICH { 1..=12 } else { 1..=13 };
        let mut class = 0i32;
        ask(c"PMPI_Error_class", &[code as usize, out(&mut class)]).is_some() && classes.contains(&class)
    }

    /// Asking about a datatype that MPI would refuse could raise another error than the call's own.
    pub fn datatype_size(&self, datatype: usize) -> Option<u64> {
        let is_plausible = match self.kind {
            table::abi::MPICH => (datatype >> 26) & 0xf == 3 && datatype >> 30 != 0,
            _ => datatype > 0x200,
        };
        if !is_plausible || datatype == self.null_datatype {
            return None;
        }
        let mut size = 0i64;
        ask(c"PMPI_Type_size_x", &[datatype, out(&mut size)])?;
        size.try_into().ok()
    }
}

/// A pointer in an array of the program's, or in an output argument. NULL gives 0.
#[inline(always)]
pub fn pointer_at(address: usize, index: usize) -> usize {
    // SAFETY: MPI itself reads or has written it.
    if address == 0 { 0 } else { unsafe { *std::ptr::with_exposed_provenance::<usize>(address).add(index) } }
}
