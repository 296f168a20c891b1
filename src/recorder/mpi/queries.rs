//! What the recorder asks of MPI. All of it is local, and none may be asked with the book open.

use super::abi::Abi;
use super::arguments::Status;
use super::library::{ask, out};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Where to get the group of all ranks from.
#[derive(Clone, Copy, PartialEq)]
pub enum World {
    Communicator(usize),
    Session(usize),
}

/// Frees itself.
pub struct Group(usize);

impl Drop for Group {
    fn drop(&mut self) {
        ask!(c"PMPI_Group_free", out(&mut self.0));
    }
}

impl Group {
    fn given_by(query: impl FnOnce(usize) -> Option<()>) -> Option<Self> {
        let mut handle = 0usize;
        query(out(&mut handle))?;
        Some(Self(handle))
    }

    pub fn of(communicator: usize) -> Option<Self> {
        Self::given_by(|group| ask!(c"PMPI_Comm_group", communicator, group))
    }

    pub fn remote_of(communicator: usize) -> Option<Self> {
        Self::given_by(|group| ask!(c"PMPI_Comm_remote_group", communicator, group))
    }

    pub fn of_window(window: usize) -> Option<Self> {
        Self::given_by(|group| ask!(c"PMPI_Win_get_group", window, group))
    }

    pub fn of_world(world: World) -> Option<Self> {
        let name = c"mpi://WORLD".as_ptr().expose_provenance();
        match world {
            World::Communicator(world) => Self::of(world),
            World::Session(session) => {
                Self::given_by(|group| ask!(c"PMPI_Group_from_session_pset", session, name, group))
            }
        }
    }

    pub fn handle(&self) -> usize {
        self.0
    }

    /// The ranks in this group of another's members; negative for those that it does not hold.
    pub fn ranks_of(&self, other: usize) -> Option<Vec<i32>> {
        let size = place_in_group(other).map(|(_, size)| size).filter(|&size| size > 0)?;
        let numbers = || {
            let mut numbers = Vec::new();
            numbers.try_reserve_exact(size as usize).ok()?;
            numbers.extend(0..size);
            Some(numbers)
        };
        let (mut theirs, mut ours) = (numbers()?, numbers()?);
        let (from, to) = (theirs.as_mut_ptr().expose_provenance(), ours.as_mut_ptr().expose_provenance());
        ask!(c"PMPI_Group_translate_ranks", other, size as usize, from, self.0, to)?;
        Some(ours)
    }
}

fn integer(query: impl FnOnce(usize) -> Option<()>) -> Option<i32> {
    let mut value = 0i32;
    query(out(&mut value))?;
    Some(value)
}

/// This rank's number in a group, and the group's size.
pub fn place_in_group(group: usize) -> Option<(i32, i32)> {
    integer(|rank| ask!(c"PMPI_Group_rank", group, rank)).zip(integer(|size| ask!(c"PMPI_Group_size", group, size)))
}

pub fn place_in_world(world: World) -> Option<(i32, i32)> {
    match world {
        World::Communicator(world) => rank(world).zip(integer(|size| ask!(c"PMPI_Comm_size", world, size))),
        World::Session(_) => place_in_group(Group::of_world(world)?.0),
    }
}

pub fn rank(communicator: usize) -> Option<i32> {
    integer(|rank| ask!(c"PMPI_Comm_rank", communicator, rank))
}

pub fn is_inter(communicator: usize) -> Option<bool> {
    integer(|flag| ask!(c"PMPI_Comm_test_inter", communicator, flag)).map(|flag| flag != 0)
}

pub fn thread_level() -> Option<i32> {
    integer(|level| ask!(c"PMPI_Query_thread", level))
}

pub fn is_initialised() -> bool {
    integer(|flag| ask!(c"PMPI_Initialized", flag)).is_some_and(|flag| flag != 0)
}

/// Whether an error says that MPI refused a call's arguments, and so sent nothing.
pub fn is_argument_error(abi: &Abi, code: i32) -> bool {
    let class = integer(|class| ask!(c"PMPI_Error_class", code as usize, class));
    class.is_some_and(|class| (1..=abi.constants.last_argument_error).contains(&class))
}

pub fn was_cancelled(status: Status) -> bool {
    integer(|flag| ask!(c"PMPI_Test_cancelled", status.address(), flag)).is_some_and(|flag| flag != 0)
}

/// Longer than any `MPI_MAX_OBJECT_NAME`.
type Name = [u8; 512];

pub fn communicator_name(communicator: usize) -> Name {
    let mut name = [0; 512];
    integer(|length| ask!(c"PMPI_Comm_get_name", communicator, out(&mut name), length));
    name
}

pub fn window_name(window: usize) -> Name {
    let mut name = [0; 512];
    integer(|length| ask!(c"PMPI_Win_get_name", window, out(&mut name), length));
    name
}

const SIZE_BITS: u32 = 16;
/// The sizes of small datatypes. A word holds a handle above its size, so that no lock is needed.
static SIZES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
static HAS_MPI_ENDED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn size_slot(datatype: usize) -> &'static AtomicUsize {
    &SIZES[((datatype as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - SIZES.len().ilog2())) as usize]
}

/// `None` if MPI would have to be asked.
#[inline(always)]
pub fn known_bytes(count: u64, datatype: usize) -> Option<u64> {
    let known = size_slot(datatype).load(Relaxed);
    (known >> SIZE_BITS == datatype).then(|| count.saturating_mul((known % (1 << SIZE_BITS)) as u64))
}

/// `u64::MAX` if it is not known.
#[inline(always)]
pub fn bytes(abi: &Abi, count: u64, datatype: usize) -> u64 {
    known_bytes(count, datatype).or_else(|| bytes_by_asking(abi, count, datatype)).unwrap_or(u64::MAX)
}

#[cold]
fn bytes_by_asking(abi: &Abi, count: u64, datatype: usize) -> Option<u64> {
    if count == 0 {
        return Some(0);
    }
    if !abi.may_be_datatype(datatype) || HAS_MPI_ENDED.load(Relaxed) {
        return None;
    }
    let mut size = 0i64;
    ask!(c"PMPI_Type_size_x", datatype, out(&mut size))?;
    let size = usize::try_from(size).ok()?;
    if size >> SIZE_BITS == 0 && datatype.leading_zeros() >= SIZE_BITS {
        size_slot(datatype).store(datatype << SIZE_BITS | size, Relaxed);
    }
    Some(count.saturating_mul(size as u64))
}

/// Its handle may now be given to another datatype.
pub fn forget_datatype(datatype: usize) {
    size_slot(datatype).store(0, Relaxed);
}

pub fn note_start_of_mpi() {
    HAS_MPI_ENDED.store(false, Relaxed);
}

pub fn note_end_of_mpi() {
    HAS_MPI_ENDED.store(true, Relaxed);
    SIZES.iter().for_each(|slot| slot.store(0, Relaxed));
}
