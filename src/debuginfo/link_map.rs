//! The dynamic linker's list of loaded files, read from the target.

use super::elf::Encoding;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

const MAX_FILES: usize = 4096;
const MAX_PATH: u64 = 4096;

/// Each file's path and load bias, in look-up order, from the address of `_r_debug`.
/// The program comes first, with an empty path. A list that breaks off gives its start.
pub fn link_map(r_debug: u64, encoding: Encoding, fetch: impl Fn(u64, &mut [u8]) -> bool) -> Vec<(PathBuf, u64)> {
    let size = encoding.pointer_size;
    let word = |base: u64, index: u64| {
        let bytes = &mut [0; 8][..size as usize];
        (base >= 4096 && fetch(base.checked_add(index * size)?, bytes)).then(|| encoding.uint(bytes))
    };
    let path = |start: u64| {
        let mut path = Vec::new();
        // Aligned pieces never reach into another page.
        let mut piece = [0; 64];
        while start >= 4096 && !path.contains(&0) && (path.len() as u64) < MAX_PATH {
            let at = start.checked_add(path.len() as u64)?;
            let piece = &mut piece[(at % 64) as usize..];
            fetch(at, piece).then(|| path.extend_from_slice(piece))?;
        }
        path.truncate(path.iter().position(|&byte| byte == 0).unwrap_or(0));
        Some(PathBuf::from(OsString::from_vec(path)))
    };
    let nodes = std::iter::successors(word(r_debug, 1), |&node| word(node, 3)).take_while(|&node| node != 0);
    nodes.take(MAX_FILES).map_while(|node| Some((path(word(node, 1)?).unwrap_or_default(), word(node, 0)?))).collect()
}
