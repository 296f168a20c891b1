//! Where reports go, and the exit status that goes with them.

use crate::flags::Reports;
use anyhow::{Context, Result};
use mpiq::internal::analysis::{Diagnosis, Verdict};
use mpiq::internal::report::{self, json};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub const DONE: u8 = 0;
pub const ERROR: u8 = 1;
pub const HANG: u8 = 3;
pub const PARTIAL: u8 = 4;

/// A reader that has seen enough, as `head` has, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
    }
}

/// Does nothing without a path; `-` is standard output.
pub fn save(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    if path == Path::new("-") {
        return print(write);
    }
    replace(path, write).with_context(|| format!("cannot write {}", path.display()))
}

fn write_whole(file: &File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    write(&mut out).and_then(|()| out.flush())
}

/// The old file stays until the new one is whole and on disk.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    let is_stream =
        old.as_ref().is_some_and(|old| !old.is_file()) || path.starts_with("/dev/fd") || path == "/dev/stdout";
    if is_stream || (old.is_none() && path.is_symlink()) {
        return write_whole(&File::create(path)?, write);
    }
    let target = if old.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
    let mut builder = tempfile::Builder::new();
    builder.prefix(".mpiq-").permissions(Permissions::from_mode(0o666));
    let new = builder.tempfile_in(target.parent().unwrap_or(&target))?;
    if let Some(old) = old {
        // A file that its owner has made read-only is not to be replaced either.
        File::options().write(true).open(&target)?;
        new.as_file().set_permissions(old.permissions())?;
    }
    write_whole(new.as_file(), write)?;
    new.as_file().sync_all()?;
    new.persist(target).map(drop).map_err(|failed| failed.error)
}

pub fn has_colour(stream: impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "mpiq: {}", report::printable(message));
}

pub fn diagnosis(diagnosis: &Diagnosis, reports: &Reports) -> Result<u8> {
    // The answer comes first, so that a file that cannot be written does not cost it.
    if ![&reports.save, &reports.html, &reports.dot].iter().any(|path| path.as_deref() == Some(Path::new("-"))) {
        print(|out| {
            if reports.json {
                json::write(out, &json::Why::new(diagnosis))
            } else {
                report::why::write(out, diagnosis, has_colour(io::stdout()))
            }
        })?;
    }
    save(reports.save.as_deref(), |out| json::write(out, diagnosis.snapshot))?;
    save(reports.html.as_deref(), |out| report::html::write(out, diagnosis))?;
    save(reports.dot.as_deref(), |out| report::dot::write(out, diagnosis))?;
    Ok(match diagnosis.verdict {
        Verdict::Unknown => PARTIAL,
        _ if diagnosis.is_partial => PARTIAL,
        Verdict::Deadlock | Verdict::Stalled | Verdict::Waiting => HANG,
        Verdict::Progressing | Verdict::Finished => DONE,
    })
}
