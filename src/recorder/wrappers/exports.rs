//! The exported functions: `MPI_name` and `PMPI_name` for each name in the table of functions.

use super::call::{self, Call, Entry};
use super::messages::{self, Direction, Mode};
use super::scopes::{self, Ending};
use super::{collectives, completion, errors, lane, lifecycle, making, persistent, probes, requests, windows};
use crate::book::Patience;
use crate::check;
use crate::mpi::abi::{self, Abi};
use crate::mpi::arguments::Arguments;
use crate::mpi::functions::with_functions;
use crate::mpi::routes::{self, Name, Route};
use crate::mpi::signature::{Function, Role, Signature};
use crate::shared::with_thread;
use crate::system::{Frame, callers};
use std::ops::ControlFlow::{self, Break, Continue};

#[inline(always)]
fn run(entry: Entry, handler: impl FnOnce(&Call) -> i32) -> i32 {
    let call = match Call::if_direct(entry) {
        Some(call) => call,
        None => match find_way(entry) {
            Continue((next, abi)) => Call { entry, abi, next },
            Break(result) => return result,
        },
    };
    handler(&call)
}

/// Breaks with the result, if the call is not for its handler.
#[cold]
#[inline(never)]
fn find_way(entry: Entry) -> ControlFlow<i32, (usize, &'static Abi)> {
    let function = entry.arguments.signature.number;
    match routes::route(function, entry.name, |next| check::divert(function, entry.name, next)) {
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
    let earlier = set_site(Some(callers::programs_site(entry.frame)));
    let result = entry.pass_to(tool);
    earlier.and_then(set_site);
    result
}

macro_rules! export {
    ($([$($name:ident)+] $roles:tt => $($module:ident::$handler:ident $options:tt)or+;)*) => {
        $(export!(@row [$($name)+] $roles [$($module::$handler $options)+]);)*
    };
    (@row [$($name:ident)+] $roles:tt $handlers:tt) => {
        $(export!(@both $name $roles $handlers);)+
    };
    (@both $name:ident ($($role:ident)*) $handlers:tt) => {
        const _: () = {
            const SIGNATURE: Signature = Signature::new(Function::$name, stringify!($name), &[$(Role::$role),*]);
            export!(@one "MPI_" Standard $name ($($role)*) $handlers);
            export!(@one "PMPI_" Profiling $name ($($role)*) $handlers);
        };
    };
    (@one $prefix:literal $way:ident $name:ident ($($role:ident)*) $handlers:tt) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        const _: () = {
            /// # Safety
            ///
            /// The program has called the MPI function that this signature is of.
            #[inline(always)]
            unsafe fn entry(frame: Frame, $($role: usize),*) -> Entry {
                // SAFETY: see above.
                Entry { arguments: unsafe { Arguments::new(&SIGNATURE, &[$($role),*]) }, name: Name::$way, frame }
            }

            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            unsafe extern "C-unwind" fn wrapper($($role: usize),*) -> i32 {
                let frame = Frame::own();
                errors::noted(SIGNATURE.number, export!(@handle frame ($($role)*) $handlers))
            }
        };
    };
    (@handle $frame:ident ($($role:ident)*) [$module:ident::$handler:ident($($option:expr),*)]) => {
        // SAFETY: these are the wrapper's own arguments.
        run(unsafe { entry($frame, $($role),*) }, #[inline(always)] |call| $module::$handler(call $(, $option)*))
    };
    (@handle $frame:ident ($($role:ident)*) [$module:ident::$handler:ident($($option:expr),*) $($general:tt)+]) => {{
        /// Apart, so that the first handler pays nothing for it.
        #[inline(never)]
        unsafe extern "C-unwind" fn general($($role: usize,)* address: usize, return_address: usize) -> i32 {
            let frame = Frame { address, return_address };
            export!(@handle frame ($($role)*) [$($general)+])
        }
        /// Has the first handler laid out without jumps. Were `general` itself cold, it would be optimised for size.
        #[cold]
        #[inline(never)]
        unsafe extern "C-unwind" fn rarely($($role: usize,)* address: usize, return_address: usize) -> i32 {
            // SAFETY: the caller's promise is passed on.
            unsafe { general($($role,)* address, return_address) }
        }
        // SAFETY: these are the wrapper's own arguments.
        if let Some(call) = Call::if_direct(unsafe { entry($frame, $($role),*) })
            && let Some(result) = $module::$handler(&call $(, $option)*)
        {
            return errors::noted(SIGNATURE.number, result);
        }
        let $frame = Frame::own();
        // SAFETY: the same.
        unsafe { rarely($($role,)* $frame.address, $frame.return_address) }
    }};
}

with_functions!(export);
