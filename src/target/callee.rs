//! Which function a frame called, from the call instruction itself.
//!
//! A function that ends in a tail call leaves no frame, and many MPI functions do.

use super::{Inferior, Process};
use goblin::elf::header;

/// The address of the function whose call returns to `return_address`.
pub fn callee(process: &Process, return_address: u64) -> Option<u64> {
    match process.machine {
        header::EM_X86_64 => x86_64(process, return_address),
        header::EM_AARCH64 => aarch64(process, return_address),
        _ => None,
    }
}

fn code<const N: usize>(process: &Process, address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    process.read(address, &mut bytes).then_some(bytes)
}

fn x86_64(process: &Process, after: u64) -> Option<u64> {
    let relative = |next: u64, distance: &[u8]| {
        Some(next.wrapping_add_signed(i32::from_le_bytes(*distance.first_chunk()?).into()))
    };
    let target = match code::<6>(process, after.checked_sub(6)?)? {
        // call *slot(%rip), as -fno-plt gives.
        [0xff, 0x15, distance @ ..] => return process.pointer(relative(after, &distance)?),
        [_, 0xe8, distance @ ..] => relative(after, &distance)?,
        _ => return None,
    };
    // A PLT entry: perhaps endbr64, perhaps bnd, then jmp *slot(%rip).
    let entry = code::<12>(process, target)?;
    let rest = entry.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(&entry);
    match rest.strip_prefix(&[0xf2]).unwrap_or(rest).strip_prefix(&[0xff, 0x25]) {
        Some(distance) => {
            process.pointer(relative(target.wrapping_add((entry.len() - distance.len() + 4) as u64), distance)?)
        }
        None => Some(target),
    }
}

fn aarch64(process: &Process, after: u64) -> Option<u64> {
    const BTI_C: u32 = 0xd503_245f;
    let instruction = |address: u64| code(process, address).map(u32::from_le_bytes);
    let signed = |value: u32, bits: u32| i64::from((value << (32 - bits)) as i32 >> (32 - bits));
    let call = after.checked_sub(4)?;
    let branch = instruction(call).filter(|branch| branch >> 26 == 0b100101)?;
    let target = call.wrapping_add_signed(4 * signed(branch, 26));
    // A PLT entry: adrp x16, page; ldr x17, [x16, offset].
    let entry = if instruction(target)? == BTI_C { target.wrapping_add(4) } else { target };
    let (page, load) = (instruction(entry)?, instruction(entry.wrapping_add(4))?);
    if page & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 {
        return Some(target);
    }
    let pages = signed((page >> 5 & 0x7ffff) << 2 | page >> 29 & 3, 21);
    process.pointer((entry & !0xfff).wrapping_add_signed(pages << 12).wrapping_add(8 * u64::from(load >> 10 & 0xfff)))
}
