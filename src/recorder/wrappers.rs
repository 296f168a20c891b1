//! The exported functions. Each line gives some names, their number of arguments, and the handler.
//! A call that the lane declines goes to the handler after `else`.

use crate::call::{self, Entry, MAX_ARGUMENTS};
use crate::completion::{self, Shape};
use crate::messages::{self, PERSISTENT, RECEIVE, REPLACING, SECOND, SEND};
use crate::scopes::{self, Making};
use crate::table::CALL_NAME_SIZE;
use crate::table::flag::{BUFFERED, SYNCHRONOUS};
use crate::table::scope::{FILE, INTRA, WINDOW};
use crate::{collectives, datatypes, lane, lifecycle, probes, system, windows};

const fn padded(name: &str) -> [u8; CALL_NAME_SIZE] {
    let mut padded = [0; CALL_NAME_SIZE];
    padded.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
    padded
}

#[inline(always)]
fn pack(
    id: Id,
    is_profiling_name: bool,
    name: &str,
    given: &[usize],
    (site, frame): (usize, usize),
) -> (Entry, [usize; MAX_ARGUMENTS]) {
    let is_large = matches!(name.as_bytes(), [.., b'_', b'c']);
    let mut arguments = [0; MAX_ARGUMENTS];
    arguments[..given.len()].copy_from_slice(given);
    (Entry { id: id as u16, is_profiling_name, is_large, arity: given.len(), site, frame }, arguments)
}

/// Defines `MPI_name` and `PMPI_name`.
macro_rules! export {
    ($name:ident $run:tt $arguments:tt) => {
        export!(@one "MPI_", false, $name $run $arguments);
        export!(@one "PMPI_", true, $name $run $arguments);
    };
    (@one $prefix:literal, $is_profiling_name:literal, $name:ident $run:tt ($($argument:ident)*)) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            extern "C" fn wrapper($($argument: usize),*) -> i32 {
                let caller = system::caller_and_frame();
                let (entry, arguments) = pack(Id::$name, $is_profiling_name, stringify!($name), &[$($argument),*], caller);
                run!($run, entry, arguments; $name $is_profiling_name $($argument)*)
            }
        };
    };
}

macro_rules! run {
    (($unrecorded:ident), $entry:ident, $arguments:ident; $($_:tt)*) => {
        lifecycle::$unrecorded($entry, $arguments)
    };
    (
        (lane::$quick:ident($($option:expr),*) else $($handler:tt)*), $entry:ident, $arguments:ident;
        $name:ident $is_profiling_name:literal $($argument:ident)*
    ) => {{
        // A function of its own, so that the lane saves no register for its sake.
        #[cold]
        #[inline(never)]
        #[allow(clippy::too_many_arguments)]
        fn general($($argument: usize,)* caller: (usize, usize)) -> i32 {
            let (entry, arguments) = pack(Id::$name, $is_profiling_name, stringify!($name), &[$($argument),*], caller);
            run!(($($handler)*), entry, arguments;)
        }
        match lane::$quick($entry, &$arguments $(, $option)*) {
            Some(result) => result,
            None => general($($argument,)* system::caller_and_frame()),
        }
    }};
    // Only point-to-point calls are quick enough for a copy of their own to pay.
    ((messages $($rest:tt)*), $entry:ident, $arguments:ident; $($_:tt)*) => {
        run!(record (messages $($rest)*), $entry, $arguments)
    };
    ((completion $($rest:tt)*), $entry:ident, $arguments:ident; $($_:tt)*) => {
        run!(record (completion $($rest)*), $entry, $arguments)
    };
    ($handler:tt, $entry:ident, $arguments:ident; $($_:tt)*) => {
        run!(record_shared $handler, $entry, $arguments)
    };
    ($record:ident ($module:ident::$handler:ident($($option:expr),*)), $entry:ident, $arguments:ident) => {
        call::$record($entry, $arguments, #[inline(always)] |call| $module::$handler(call $(, $option)*))
    };
}

macro_rules! with_arguments {
    (0 $($rest:tt)*) => { export!($($rest)* ()); };
    (1 $($rest:tt)*) => { export!($($rest)* (a)); };
    (2 $($rest:tt)*) => { export!($($rest)* (a b)); };
    (3 $($rest:tt)*) => { export!($($rest)* (a b c)); };
    (4 $($rest:tt)*) => { export!($($rest)* (a b c d)); };
    (5 $($rest:tt)*) => { export!($($rest)* (a b c d e)); };
    (6 $($rest:tt)*) => { export!($($rest)* (a b c d e f)); };
    (7 $($rest:tt)*) => { export!($($rest)* (a b c d e f g)); };
    (8 $($rest:tt)*) => { export!($($rest)* (a b c d e f g h)); };
    (9 $($rest:tt)*) => { export!($($rest)* (a b c d e f g h i)); };
    (10 $($rest:tt)*) => { export!($($rest)* (a b c d e f g h i j)); };
    (12 $($rest:tt)*) => { export!($($rest)* (a b c d e f g h i j k l)); };
    (13 $($rest:tt)*) => { export!($($rest)* (a b c d e f g h i j k l m)); };
}

macro_rules! wrappers {
    ($($names:tt $arity:tt => $($module:ident::$handler:ident $options:tt)else+;)*) => {
        wrappers!(@grouped $($names $arity ($($module::$handler $options)else+))*);
    };
    (@grouped $([$($name:ident)+] $arity:tt $handlers:tt)*) => {
        #[allow(non_camel_case_types)]
        enum Id { Init = 1, Init_thread, Session_init, Session_finalize, $($($name,)+)* }

        pub const COUNT: usize = 5 + [$($(Id::$name,)+)*].len();
        pub static NAMES: [[u8; CALL_NAME_SIZE]; COUNT] =
            [padded(""), padded("MPI_Init"), padded("MPI_Init_thread"), padded("MPI_Session_init"), padded("MPI_Session_finalize"),
            $($(padded(concat!("MPI_", stringify!($name))),)+)*];

        with_arguments!(2 Init (init));
        with_arguments!(4 Init_thread (init));
        with_arguments!(3 Session_init (open_session));
        with_arguments!(1 Session_finalize (close_session));
        $($(with_arguments!($arity $name $handlers);)+)*
    };
}

wrappers! {
    // Sends and receives
    [Send Send_c Rsend Rsend_c] 6 => lane::blocking([SEND], 0) else messages::send(0);
    [Ssend Ssend_c] 6 => lane::blocking([SEND], SYNCHRONOUS) else messages::send(SYNCHRONOUS);
    [Bsend Bsend_c] 6 => messages::send(BUFFERED);
    [Isend Isend_c Irsend Irsend_c] 7 => lane::begin(SEND, 0) else messages::begin(SEND, 0);
    [Issend Issend_c] 7 => lane::begin(SEND, SYNCHRONOUS) else messages::begin(SEND, SYNCHRONOUS);
    [Ibsend Ibsend_c] 7 => messages::begin(SEND, BUFFERED);
    [Send_init Send_init_c Rsend_init Rsend_init_c] 7 => messages::begin(SEND, PERSISTENT);
    [Ssend_init Ssend_init_c] 7 => messages::begin(SEND, PERSISTENT | SYNCHRONOUS);
    [Bsend_init Bsend_init_c] 7 => messages::begin(SEND, PERSISTENT | BUFFERED);
    [Recv Recv_c] 7 => lane::blocking([RECEIVE], 0) else messages::receive();
    [Irecv Irecv_c] 7 => lane::begin(RECEIVE, 0) else messages::begin(RECEIVE, 0);
    [Recv_init Recv_init_c] 7 => messages::begin(RECEIVE, PERSISTENT);
    [Sendrecv Sendrecv_c] 12 => lane::blocking([SEND, SECOND], 0) else messages::send_receive(SECOND);
    [Sendrecv_replace Sendrecv_replace_c] 9 => messages::send_receive(REPLACING);
    [Isendrecv Isendrecv_c] 12 => messages::begin_send_receive(SECOND);
    [Isendrecv_replace Isendrecv_replace_c] 9 => messages::begin_send_receive(REPLACING);
    [Start] 1 => messages::start(false);
    [Startall] 2 => messages::start(true);
    [Probe] 4 => probes::probe(false);
    [Mprobe] 5 => probes::probe(true);
    [Iprobe] 5 => probes::poll_probe(false);
    [Improbe] 6 => probes::poll_probe(true);
    [Mrecv Mrecv_c] 5 => probes::receive_claimed(true);
    [Imrecv Imrecv_c] 5 => probes::receive_claimed(false);

    // Completion
    [Wait] 2 => lane::wait(false) else completion::one(false);
    [Test] 3 => completion::one(true);
    [Waitall] 3 => lane::wait(true) else completion::several(Shape::All, false);
    [Testall] 4 => completion::several(Shape::All, true);
    [Waitany] 4 => completion::several(Shape::Any, false);
    [Testany] 5 => completion::several(Shape::Any, true);
    [Waitsome] 5 => completion::several(Shape::Some, false);
    [Testsome] 5 => completion::several(Shape::Some, true);
    [Request_get_status] 3 => completion::peek();
    [Cancel] 1 => completion::cancel();
    [Request_free] 1 => completion::free();

    // Collectives; `true` for those with a root
    [Barrier] 1 => collectives::blocking(false);
    [Ibarrier] 2 => collectives::non_blocking(false);
    [Bcast Bcast_c] 5 => collectives::blocking(true);
    [Ibcast Ibcast_c] 6 => collectives::non_blocking(true);
    [Reduce Reduce_c] 7 => collectives::blocking(true);
    [Ireduce Ireduce_c] 8 => collectives::non_blocking(true);
    [Gather Gather_c Scatter Scatter_c] 8 => collectives::blocking(true);
    [Igather Igather_c Iscatter Iscatter_c] 9 => collectives::non_blocking(true);
    [Gatherv Gatherv_c Scatterv Scatterv_c] 9 => collectives::blocking(true);
    [Igatherv Igatherv_c Iscatterv Iscatterv_c] 10 => collectives::non_blocking(true);
    [Allreduce Allreduce_c Scan Scan_c Exscan Exscan_c] 6 => collectives::blocking(false);
    [Iallreduce Iallreduce_c Iscan Iscan_c Iexscan Iexscan_c] 7 => collectives::non_blocking(false);
    [Reduce_scatter Reduce_scatter_c] 6 => collectives::blocking(false);
    [Reduce_scatter_block Reduce_scatter_block_c] 6 => collectives::blocking(false);
    [Ireduce_scatter Ireduce_scatter_c] 7 => collectives::non_blocking(false);
    [Ireduce_scatter_block Ireduce_scatter_block_c] 7 => collectives::non_blocking(false);
    [Allgather Allgather_c Alltoall Alltoall_c] 7 => collectives::blocking(false);
    [Iallgather Iallgather_c Ialltoall Ialltoall_c] 8 => collectives::non_blocking(false);
    [Allgatherv Allgatherv_c] 8 => collectives::blocking(false);
    [Iallgatherv Iallgatherv_c] 9 => collectives::non_blocking(false);
    [Alltoallv Alltoallv_c Alltoallw Alltoallw_c] 9 => collectives::blocking(false);
    [Ialltoallv Ialltoallv_c Ialltoallw Ialltoallw_c] 10 => collectives::non_blocking(false);
    [Neighbor_allgather Neighbor_allgather_c] 7 => collectives::blocking(false);
    [Neighbor_alltoall Neighbor_alltoall_c] 7 => collectives::blocking(false);
    [Ineighbor_allgather Ineighbor_allgather_c] 8 => collectives::non_blocking(false);
    [Ineighbor_alltoall Ineighbor_alltoall_c] 8 => collectives::non_blocking(false);
    [Neighbor_allgatherv Neighbor_allgatherv_c] 8 => collectives::blocking(false);
    [Ineighbor_allgatherv Ineighbor_allgatherv_c] 9 => collectives::non_blocking(false);
    [Neighbor_alltoallv Neighbor_alltoallv_c] 9 => collectives::blocking(false);
    [Ineighbor_alltoallv Ineighbor_alltoallv_c] 10 => collectives::non_blocking(false);
    [Neighbor_alltoallw Neighbor_alltoallw_c] 9 => collectives::blocking(false);
    [Ineighbor_alltoallw Ineighbor_alltoallw_c] 10 => collectives::non_blocking(false);

    // Communicators; the last number is the argument that gets the new one
    [Comm_dup] 2 => scopes::make(Making::Duplicate, 1);
    [Comm_dup_with_info] 3 => scopes::make(Making::Duplicate, 2);
    [Comm_idup] 3 => scopes::make(Making::DuplicateLater, 1);
    [Comm_idup_with_info] 4 => scopes::make(Making::DuplicateLater, 2);
    [Comm_create Cart_sub Intercomm_merge] 3 => scopes::make(Making::Part(0), 2);
    [Comm_split] 4 => scopes::make(Making::Part(0), 3);
    [Comm_split_type] 5 => scopes::make(Making::Part(0), 4);
    [Cart_create Graph_create] 6 => scopes::make(Making::Part(0), 5);
    [Dist_graph_create] 9 => scopes::make(Making::Part(0), 8);
    [Dist_graph_create_adjacent] 10 => scopes::make(Making::Part(0), 9);
    [Intercomm_create] 6 => scopes::make(Making::Bridge(0), 5);
    [Comm_accept Comm_connect] 5 => scopes::make(Making::Bridge(3), 4);
    [Comm_spawn] 8 => scopes::make(Making::Bridge(5), 6);
    [Comm_spawn_multiple] 9 => scopes::make(Making::Bridge(6), 7);
    [Comm_create_group] 4 => scopes::make(Making::Tagged, 3);
    [Comm_create_from_group] 5 => scopes::make(Making::Named(1), 4);
    [Intercomm_create_from_groups] 8 => scopes::make(Making::Named(4), 7);
    [Comm_set_name] 2 => scopes::rename(c"PMPI_Comm_get_name");
    [Comm_free] 1 => scopes::free(INTRA, false);
    [Comm_disconnect] 1 => scopes::free(INTRA, true);

    // Windows
    [Win_create Win_create_c] 6 => scopes::make_object(WINDOW, 4);
    [Win_allocate Win_allocate_c Win_allocate_shared Win_allocate_shared_c] 6 => scopes::make_object(WINDOW, 3);
    [Win_create_dynamic] 3 => scopes::make_object(WINDOW, 1);
    [Win_set_name] 2 => scopes::rename(c"PMPI_Win_get_name");
    [Win_free] 1 => scopes::free(WINDOW, true);
    [Win_fence] 2 => collectives::blocking(false);
    [Win_lock] 4 => windows::lock(true);
    [Win_lock_all] 2 => windows::lock(false);
    [Win_unlock] 2 => windows::use_lock(true, true);
    [Win_unlock_all] 1 => windows::use_lock(false, true);
    [Win_flush Win_flush_local] 2 => windows::use_lock(true, false);
    [Win_flush_all Win_flush_local_all] 1 => windows::use_lock(false, false);
    [Win_post] 3 => windows::post();
    [Win_start] 3 => windows::start();
    [Win_complete] 1 => windows::complete();
    [Win_wait] 1 => windows::wait(false);
    [Win_test] 2 => windows::wait(true);
    [Fetch_and_op Compare_and_swap] 7 => windows::access_one();
    [Put Put_c Get Get_c] 8 => windows::access(1, 7);
    [Accumulate Accumulate_c] 9 => windows::access(1, 8);
    [Rput Rput_c Rget Rget_c] 9 => windows::access(1, 7);
    [Raccumulate Raccumulate_c] 10 => windows::access(1, 8);
    [Get_accumulate Get_accumulate_c] 12 => windows::access(4, 11);
    [Rget_accumulate Rget_accumulate_c] 13 => windows::access(4, 11);

    // Files
    [File_open] 5 => scopes::make_object(FILE, 0);
    [File_close] 1 => scopes::free(FILE, true);
    [File_sync] 1 => collectives::on_file(true);
    [File_set_size File_preallocate File_set_info File_set_atomicity] 2 => collectives::on_file(true);
    [File_seek_shared] 3 => collectives::on_file(true);
    [File_set_view] 6 => collectives::on_file(true);
    [File_read_all File_read_all_c File_read_ordered File_read_ordered_c] 5 => collectives::on_file(true);
    [File_read_at_all File_read_at_all_c] 6 => collectives::on_file(true);
    [File_read_all_begin File_read_all_begin_c] 4 => collectives::on_file(true);
    [File_read_ordered_begin File_read_ordered_begin_c] 4 => collectives::on_file(true);
    [File_read_at_all_begin File_read_at_all_begin_c] 5 => collectives::on_file(true);
    [File_iread_all File_iread_all_c] 5 => collectives::on_file(false);
    [File_iread_at_all File_iread_at_all_c] 6 => collectives::on_file(false);
    [File_read File_read_c File_read_shared File_read_shared_c] 5 => call::plain();
    [File_read_at File_read_at_c] 6 => call::plain();
    [File_write_all File_write_all_c File_write_ordered File_write_ordered_c] 5 => collectives::on_file(true);
    [File_write_at_all File_write_at_all_c] 6 => collectives::on_file(true);
    [File_write_all_begin File_write_all_begin_c] 4 => collectives::on_file(true);
    [File_write_ordered_begin File_write_ordered_begin_c] 4 => collectives::on_file(true);
    [File_write_at_all_begin File_write_at_all_begin_c] 5 => collectives::on_file(true);
    [File_iwrite_all File_iwrite_all_c] 5 => collectives::on_file(false);
    [File_iwrite_at_all File_iwrite_at_all_c] 6 => collectives::on_file(false);
    [File_write File_write_c File_write_shared File_write_shared_c] 5 => call::plain();
    [File_write_at File_write_at_c] 6 => call::plain();

    // The rest
    [Type_free] 1 => datatypes::free();
    [Finalize] 0 => lifecycle::finalize();
}
