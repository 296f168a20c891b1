//! The variables that say what state MPICH is in, and how the job lies on its nodes.

use super::mpi::Mpi;
use super::pmi::{OBSERVER, RANKS};
use crate::learn::Result;
use crate::learn::foreign::holding;
use crate::runtime::mpich::pooled::layout::Variables;

/// `MPI_THREAD_SERIALIZED`.
pub const THREAD_LEVEL: u64 = 2;
const INFO_NULL: u64 = 0x1c00_0000;
const ERRORS_RETURN: u64 = 0x5400_0001;
const INITIALIZED: u64 = 1;
const FINALIZED: u64 = 2;
/// The observer's rank and the job's size, the same within its node, and the number of nodes.
const PLACE: [u64; 5] = [OBSERVER, RANKS, 1, 2, 3];

pub fn learn(mpi: &Mpi) -> Result<Variables> {
    let fields = mpi.fields(0);
    let is_place = |first: &u64| (0..).zip(PLACE).all(|(index, value)| fields.int_at(first + 4 * index) == value);
    let place = mpi.variables(4, |value| value == OBSERVER).into_iter().find(is_place).map(|first| first - mpi.anchor);
    Ok(Variables {
        init_count: init_count(mpi).ok().flatten(),
        world_model_state: behind(mpi, "MPI_Finalized", INITIALIZED, FINALIZED)?,
        thread_level: behind(mpi, "MPI_Query_thread", THREAD_LEVEL, THREAD_LEVEL + 1)?,
        job_size: place.map(|first| first + 4),
        node_size: place.map(|first| first + 12),
    })
}

/// The variable that counts `MPI_Init` and each open session.
fn init_count(mpi: &Mpi) -> Result<Option<u64>> {
    let (mut candidates, mut sessions) = (mpi.variables(4, |value| value == 1), Vec::new());
    let mut keep_those_at = |count| candidates.retain(|&address| mpi.fields(0).int_at(address) == count);
    for count in [2, 3] {
        sessions.push(mpi.get("MPI_Session_init", &[INFO_NULL, ERRORS_RETURN])?);
        keep_those_at(count);
    }
    sessions.into_iter().try_for_each(|session| mpi.run("MPI_Session_finalize", &[holding(&[session])]))?;
    keep_those_at(1);
    Ok(candidates.first().map(|address| address - mpi.anchor))
}

/// The variable that a query reads: the one whose change, for a moment, changes the answer.
fn behind(mpi: &Mpi, query: &'static str, value: u64, other: u64) -> Result<Option<u64>> {
    let answer = mpi.get(query, &[])?;
    let set = |address, value: u64| mpi.library.write(address, &(value as u32).to_ne_bytes());
    for address in mpi.variables(4, |found| found == value) {
        // Some are constants, which cannot be written.
        if set(address, other).is_ok() {
            let changed = mpi.get(query, &[]);
            set(address, value)?;
            if changed? != answer {
                return Ok(Some(address - mpi.anchor));
            }
        }
    }
    Ok(None)
}
