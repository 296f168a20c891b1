//! The exported functions: `MPI_name` and `PMPI_name` for each name in the table of functions.

use super::call::{self, Call, Entry};
use super::messages::{self, Direction, Mode};
use super::scopes::{self, Ending};
use super::shared::with_thread;
use super::{collectives, completion, lifecycle, making, persistent, probes, requests, windows};
use crate::book::Patience;
use crate::mpi::abi::{self, Abi};
use crate::mpi::arguments::Arguments;
use crate::mpi::functions::with_functions;
use crate::mpi::routes::{self, Name, Route};
use crate::mpi::signature::{Function, Role, Signature};
use crate::system::Frame;
use std::ops::ControlFlow::{self, Break, Continue};

#[inline(always)]
fn run(entry: Entry, handler: impl FnOnce(&Call) -> i32) -> i32 {
    let (next, abi) = match routes::known_direct(entry.arguments.signature.number, entry.name).zip(abi::get()) {
        Some(known) => known,
        None => match find_way(entry) {
            Continue(found) => found,
            Break(result) => return result,
        },
    };
    handler(&Call { entry, abi, next })
}

/// Breaks with the result, if the call is not for its handler.
#[cold]
#[inline(never)]
fn find_way(entry: Entry) -> ControlFlow<i32, (usize, &'static Abi)> {
    match routes::route(entry.arguments.signature.number, entry.name) {
        Route::ThroughTool(tool) => Break(through_tool(entry, tool)),
        Route::Direct(next) => match abi::get().or_else(lifecycle::catch_up_with_tool) {
            Some(abi) => Continue((next, abi)),
            None if lifecycle::is_init(&entry.arguments) => Break(lifecycle::first_init(entry, next)),
            None => Break(entry.pass_to(next)),
        },
    }
}

fn through_tool(entry: Entry, tool: usize) -> i32 {
    let set_site = |site| abi::get().and_then(|_| with_thread(|book, thread| book.set_site_above_tool(thread, site)));
    let earlier = set_site(Some(entry.frame.return_address));
    let result = entry.pass_to(tool);
    earlier.and_then(set_site);
    result
}

macro_rules! export {
    ($([$($name:ident)+] $roles:tt => $module:ident::$handler:ident $options:tt;)*) => {
        $($(export!(@both $name $roles $module::$handler $options);)+)*
    };
    (@both $name:ident ($($role:ident)*) $($handler:tt)*) => {
        const _: () = {
            const SIGNATURE: Signature = Signature::new(Function::$name, stringify!($name), &[$(Role::$role),*]);
            export!(@one "MPI_" Standard $name ($($role)*) $($handler)*);
            export!(@one "PMPI_" Profiling $name ($($role)*) $($handler)*);
        };
    };
    (@one $prefix:literal $way:ident $name:ident ($($role:ident)*) $module:ident::$handler:ident($($option:expr),*)) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            #[allow(non_snake_case)]
            unsafe extern "C-unwind" fn wrapper($($role: usize),*) -> i32 {
                // SAFETY: the program has called the MPI function that this signature is of.
                let arguments = unsafe { Arguments::new(&SIGNATURE, &[$($role),*]) };
                let entry = Entry { arguments, name: Name::$way, frame: Frame::own() };
                run(entry, #[inline(always)] |call| $module::$handler(call $(, $option)*))
            }
        };
    };
}

with_functions!(export);
