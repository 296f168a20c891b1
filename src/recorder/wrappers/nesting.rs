//! What to make of a call that a thread makes while it seems to be in another.

use crate::book::CallSite;
use crate::mpi::library;
use crate::mpi::routes::Name;
use crate::mpi::signature;
use crate::system::loaded;

pub enum Nesting {
    /// MPI or a tool makes it to carry out the outer call, which stands for it.
    Internal,
    /// The program or a tool makes it for its own sake.
    Callback,
    /// An error handler has jumped out of the outer call.
    AfterAbandoned,
}

/// Those in which callbacks and tools are known to communicate.
const RUN_CALLBACKS: [&str; 4] = ["MPI_Finalize", "MPI_Session_finalize", "MPI_Comm_free", "MPI_Comm_disconnect"];

pub fn classify(outer: CallSite, inner: CallSite, name: Name) -> Nesting {
    if !outer.frame.may_enclose(inner.frame) {
        return Nesting::AfterAbandoned;
    }
    let (outer_name, site) = (signature::name(outer.function), inner.frame.return_address);
    let is_in_file_call = outer_name.starts_with("MPI_File_");
    let is_programs = if let Some(mpi) = library::mpi().filter(|mpi| mpi.addresses.contains(&site)) {
        // A callback that ends in a tail call seems to be MPI, which may never call that name itself.
        let called = signature::name(inner.function).as_bytes();
        let is_tail_call = || !mpi.file.references().any(|reference| reference.name.to_bytes() == called);
        name == Name::Standard && !is_in_file_call && is_tail_call()
    } else if let Some(file) = loaded::containing(site) {
        let is_plugin = file.name().starts_with(b"mca_") || file.name().starts_with(b"libmca_");
        // A tail call from the function that we forwarded to returns to us.
        let is_forwarded = file.definition(crate::table::SYMBOL.as_bytes()).is_some();
        let is_binding = file.name().starts_with(b"libmpi") && !is_in_file_call;
        let is_own_purpose = RUN_CALLBACKS.contains(&outer_name) && inner.function != outer.function;
        !is_plugin && !is_forwarded && (name == Name::Standard || is_binding || is_own_purpose)
    } else {
        true
    };
    if is_programs { Nesting::Callback } else { Nesting::Internal }
}
