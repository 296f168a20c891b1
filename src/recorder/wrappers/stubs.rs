//! What `dlsym` gives on MPI's handle. Each stub asks where its call is to go, and jumps there with the
//! arguments and the return address as they came.

use super::by_handle::destination;
use crate::mpi::functions::with_functions;
use crate::mpi::signature::{FUNCTION_COUNT, Function};
use std::arch::naked_asm;

type Stub = unsafe extern "C" fn();

macro_rules! stubs {
    ($([$($name:ident)+] $roles:tt => $module:ident::$handler:ident $options:tt;)*) => {
        static STUBS: [Stub; FUNCTION_COUNT] = [stub::<0>, $($(stub::<{ Function::$name as u16 }>,)+)*];
    };
}
with_functions!(stubs);

pub fn address(function: u16) -> usize {
    STUBS[usize::from(function)] as usize
}

/// Passes the function's number in a register that no call preserves or has an argument in.
#[unsafe(naked)]
unsafe extern "C" fn stub<const FUNCTION: u16>() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(".cfi_startproc", "mov r11d, {}", "jmp {}", ".cfi_endproc", const FUNCTION, sym redirect);
    #[cfg(target_arch = "aarch64")]
    naked_asm!(".cfi_startproc", "mov w9, #{}", "b {}", ".cfi_endproc", const FUNCTION, sym redirect);
}

/// No wrapped function has an argument in a floating-point register.
#[unsafe(naked)]
unsafe extern "C" fn redirect() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rdi, rsi, rdx, rcx, r8, r9",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov edi, r11d",
        "mov rsi, [rsp + 56]",
        "call {}",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi, rbp",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp rax",
        ".cfi_endproc",
        sym destination,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-80]!",
        ".cfi_def_cfa_offset 80",
        ".cfi_offset x29, -80",
        ".cfi_offset x30, -72",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]",
        "stp x2, x3, [sp, #32]",
        "stp x4, x5, [sp, #48]",
        "stp x6, x7, [sp, #64]",
        "mov w0, w9",
        "mov x1, x30",
        "bl {}",
        // A function with branch protection may be jumped to only through x16 or x17.
        "mov x16, x0",
        "ldp x0, x1, [sp, #16]",
        "ldp x2, x3, [sp, #32]",
        "ldp x4, x5, [sp, #48]",
        "ldp x6, x7, [sp, #64]",
        "ldp x29, x30, [sp], #80",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        sym destination,
    );
}
