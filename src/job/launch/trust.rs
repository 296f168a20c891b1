//! Whether another ordinary user could put code of theirs at a path.

use nix::unistd::{Gid, Group, Uid, User};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;
/// In such a folder, only an entry's owner may replace it.
const STICKY: u32 = 0o1000;

/// Many systems give each user a group of their own, and have files writable by it.
fn is_private_group(gid: u32) -> bool {
    let found = User::from_uid(Uid::effective()).ok().flatten().zip(Group::from_gid(Gid::from_raw(gid)).ok().flatten());
    found.is_some_and(|(user, group)| group.name == user.name && group.mem.iter().all(|member| *member == user.name))
}

/// With one, the group's bits stand for further users too.
fn has_access_list(path: &Path) -> bool {
    let Ok(path) = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()) else { return true };
    // SAFETY: both are C strings, and with no room given the call only says how long the value is.
    unsafe { libc::getxattr(path.as_ptr(), c"system.posix_acl_access".as_ptr(), std::ptr::null_mut(), 0) > 0 }
}

fn is_open_to_others(path: &Path, file: &Metadata) -> bool {
    // In a user namespace, root's files seem to be another user's.
    let system = Path::new("/").metadata().map_or(0, |root| root.uid());
    let is_shared = file.mode() & OTHERS_WRITE != 0
        || (file.mode() & GROUP_WRITES != 0 && (!is_private_group(file.gid()) || has_access_list(path)));
    let is_guarded = file.is_symlink() || (file.is_dir() && file.mode() & STICKY != 0);
    ![0, system, Uid::effective().as_raw()].contains(&file.uid()) || (is_shared && !is_guarded)
}

/// The first part of the path that exists and that another user can change, also by way of a link.
pub fn weak_part(path: &Path) -> Option<PathBuf> {
    let real: Vec<_> = path.ancestors().filter_map(|part| part.canonicalize().ok()).collect();
    let mut parts = path.ancestors().chain(real.iter().flat_map(|part| part.ancestors()));
    parts.find(|part| part.symlink_metadata().is_ok_and(|file| is_open_to_others(part, &file))).map(Path::to_owned)
}
