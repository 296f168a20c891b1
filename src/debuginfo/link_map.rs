//! The dynamic linker's list of loaded files, read from the target.

use super::elf::Encoding;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

const MAX_FILES: usize = 4096;
const MAX_STRING: usize = 4096;

/// Each file's path and load bias, in look-up order, from the address of `_r_debug`.
/// The program comes first, with an empty path. A list that breaks off gives its start.
pub fn link_map(r_debug: u64, encoding: Encoding, fetch: impl Fn(u64, &mut [u8]) -> bool) -> Vec<(PathBuf, u64)> {
    let size = encoding.pointer_size;
    let word = |base: u64, index: u64| {
        let bytes = &mut [0; 8][..size as usize];
        (base >= 4096 && fetch(base.checked_add(index * size)?, bytes)).then(|| encoding.uint(bytes))
    };
    let path = |start| c_string(start, &fetch).map(|path| PathBuf::from(OsString::from_vec(path)));
    let nodes = std::iter::successors(word(r_debug, 1), |&node| word(node, 3)).take_while(|&node| node != 0);
    nodes.take(MAX_FILES).map_while(|node| Some((path(word(node, 1)?).unwrap_or_default(), word(node, 0)?))).collect()
}

/// The text at an address, without its terminator, cut at 4096 bytes.
pub fn c_string(start: u64, fetch: impl Fn(u64, &mut [u8]) -> bool) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    while !text.contains(&0) && text.len() < MAX_STRING {
        let at = start.checked_add(text.len() as u64).filter(|&at| at >= 4096)?;
        // An aligned piece never reaches into another page.
        let piece = &mut [0; 64][(at % 64) as usize..];
        fetch(at, piece).then(|| text.extend_from_slice(piece))?;
    }
    text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(MAX_STRING));
    Some(text)
}
