//! Where the DLL and the recorder are.

use crate::debuginfo::locate::cache_folder;
use nix::sys::statvfs::{FsFlags, statvfs};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const RECORDER: &[u8] = include_bytes!(env!("MPIQ_RECORDER_FILE"));

pub fn dll() -> Result<PathBuf, String> {
    let beside = std::env::current_exe().ok().and_then(|command| Some(command.parent()?.to_owned()));
    let installed = beside
        .iter()
        .flat_map(|folder| ["libmpiq.so", "../lib/libmpiq.so", "deps/libmpiq.so"].map(|path| folder.join(path)));
    let mut places = std::env::var_os("MPIQ_DLL").map(PathBuf::from).into_iter().chain(installed);
    places.find_map(|path| path.canonicalize().ok()).ok_or_else(|| {
        "libmpiq.so is not installed beside this command, as `cargo install` installs no libraries; \
         run `make install PREFIX=...` in the source, or set MPIQ_DLL. Only debuggers need it"
            .into()
    })
}

/// Unpacks the recorder to a path that depends only on its contents, in the user's cache folder,
/// which nodes usually share.
pub fn recorder() -> Result<PathBuf, String> {
    let advice = "set MPIQ_CACHE to a folder that you can write and all nodes can read";
    let folder = cache_folder()
        .and_then(|folder| std::path::absolute(folder).ok())
        .ok_or(format!("there is no home folder; {advice}"))?;
    let path = folder.join(format!(
        "recorder-{}-{:08x}/libmpiq_recorder.so",
        env!("CARGO_PKG_VERSION"),
        crc32fast::hash(RECORDER)
    ));
    if !fs::read(&path).is_ok_and(|found| found == RECORDER) {
        unpack(&path).map_err(|error| format!("cannot write {}: {error}; {advice}", path.display()))?;
    }
    Ok(path)
}

/// The same for a user who preloads it by hand, with a link to the DLL beside it, for debuggers.
pub fn recorder_with_dll() -> Result<PathBuf, String> {
    let recorder = recorder()?;
    let link = recorder.with_file_name("libmpiq.so");
    if let Some(dll) = dll().ok().filter(|dll| fs::read_link(&link).ok().as_ref() != Some(dll)) {
        let _ = fs::remove_file(&link);
        let _ = std::os::unix::fs::symlink(dll, &link).inspect_err(|error| log::debug!("{}: {error}", link.display()));
    }
    Ok(recorder)
}

/// A new folder for the notes of `mpiq check`, beside the recorder, where all nodes reach it.
pub fn notes_folder() -> Result<tempfile::TempDir, String> {
    let recorder = recorder()?;
    let parent = recorder.parent().unwrap_or(&recorder);
    tempfile::Builder::new().prefix("check-").tempdir_in(parent).map_err(|error| {
        format!("cannot write in {}: {error}; set MPIQ_CACHE to a folder that all nodes can write", parent.display())
    })
}

/// The cause and the remedy, if the dynamic linker will refuse to load a library from there.
pub fn refusal_to_load(library: &Path) -> Option<String> {
    let is_noexec = statvfs(library).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC));
    is_noexec.then(|| {
        format!(
            "{} cannot be loaded, as its file system is mounted noexec; set MPIQ_CACHE to a folder on another",
            library.display()
        )
    })
}

/// By a rename, since running jobs may have the file mapped.
fn unpack(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(RECORDER)?;
    file.as_file().set_permissions(Permissions::from_mode(0o755))?;
    file.persist(path).map(drop).map_err(io::Error::from)
}

pub fn on_path(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return Some(program.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
