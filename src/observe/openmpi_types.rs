//! Types for a stripped Open MPI, compiled from the internal headers installed beside it.
//!
//! The result is cached by build ID, where the DLL finds it too. The reader then checks it against
//! the sizes that the running library records.

use super::mpi_process::MpiProcess;
use crate::debuginfo::elf::ElfFile;
use crate::debuginfo::locate::compiled_types_path;
use crate::runtime::OPEN_MPI_ANCHOR;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const SOURCE: &str = r#"
#include "ompi_config.h"
#include "ompi/communicator/communicator.h"
#include "ompi/mca/pml/base/pml_base_recvreq.h"
#include "ompi/mca/pml/base/pml_base_sendreq.h"
"#;

/// Debian leaves this header out, though others include it. They need only these of it.
const PERUSE_STAND_IN: &str = "
#pragma once
typedef void *peruse_event_h;
typedef struct { MPI_Comm comm; void *buf; int count; MPI_Datatype datatype; int peer, tag, operation; } peruse_comm_spec_t;
typedef int peruse_comm_callback_f(peruse_event_h, MPI_Aint, peruse_comm_spec_t *, void *);
";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no cache folder; set MPIQ_CACHE")]
    NoCache,
    #[error("its internal headers are not installed (on Debian: libopenmpi-dev)")]
    NoHeaders,
    #[error("its headers in {} did not compile into {}: {error}", .headers.display(), .cached.display())]
    NotCompiled { headers: PathBuf, cached: PathBuf, error: std::io::Error },
}

/// Makes sure that a process with a stripped Open MPI has types, or says what stands in the way.
pub fn provide(process: &MpiProcess) -> Result<(), Error> {
    let mpi = process.mpi().filter(|module| module.defines(OPEN_MPI_ANCHOR));
    let Some(library) = mpi.and_then(|module| module.library.as_ref().ok()).filter(|library| library.dwarf().is_none())
    else {
        return Ok(());
    };
    let cached = compiled_types_path(&library.elf).ok_or(Error::NoCache)?;
    if ElfFile::open(&cached).is_ok_and(|file| file.has_dwarf()) {
        return Ok(());
    }
    let headers = find_headers(&library.elf.path).ok_or(Error::NoHeaders)?;
    log::debug!("compiling types from {} into {}", headers.display(), cached.display());
    compile(&headers, &cached).map_err(|error| Error::NotCompiled { headers, cached, error })
}

fn find_headers(library: &Path) -> Option<PathBuf> {
    let folders = ["openmpi/include", "../include"].map(|relative| Some(library.parent()?.join(relative)));
    folders.into_iter().flatten().find(|folder| folder.join("openmpi/ompi/communicator/communicator.h").exists())
}

fn compile(headers: &Path, cached: &Path) -> std::io::Result<()> {
    let folder = cached.parent().unwrap_or(cached);
    fs::create_dir_all(folder)?;
    // Beside the result, so that it appears whole or not at all.
    let work = tempfile::tempdir_in(folder)?;
    let (source, output) = (work.path().join("types.c"), work.path().join("types.so"));
    fs::create_dir_all(work.path().join("ompi/peruse"))?;
    fs::write(work.path().join("ompi/peruse/peruse.h"), PERUSE_STAND_IN)?;
    fs::write(&source, SOURCE)?;
    let mut compiler = Command::new("cc");
    compiler
        .args(["-g", "-w", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC", "-nostdlib", "-o"])
        .args([&output, &source]);
    for include in [headers, &headers.join("openmpi"), work.path()] {
        compiler.arg("-I").arg(include);
    }
    let result = compiler
        .stdin(Stdio::null())
        .output()
        .map_err(|error| std::io::Error::other(format!("cannot run cc, a C compiler: {error}")))?;
    if !result.status.success() {
        let log = String::from_utf8_lossy(&result.stderr);
        return Err(std::io::Error::other(
            log.lines().find(|line| line.contains("error")).unwrap_or("cc failed").to_owned(),
        ));
    }
    fs::rename(output, cached)
}
