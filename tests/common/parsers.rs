//! Feeds any bytes to what we parse ourselves. The property tests and the fuzz targets share this.

use mpiq::internal::analysis::diagnose;
use mpiq::internal::debuginfo::Library;
use mpiq::internal::debuginfo::elf::{Bytes, ElfFile};
use mpiq::internal::host::{Dll, read_rank};
use mpiq::internal::job::ReadOptions;
use mpiq::internal::report;
use mpiq::internal::snapshot::select::Selection;
use mpiq::internal::snapshot::{Builder, Snapshot};
use mpiq::internal::target::simulated::Simulated;
use std::io::{Cursor, sink};
use std::path::Path;

fn elf(bytes: &[u8]) -> Option<ElfFile> {
    ElfFile::parse(Path::new("input"), Bytes::new(bytes.to_vec())).ok()
}

/// Whether it gave a type.
pub fn library(bytes: &[u8]) -> bool {
    elf(bytes).map(|file| Library::new(file, Default::default())).is_some_and(|library| {
        let _ = (library.elf.fingerprint(), library.symbol("MPIR_All_communicators"), library.elf.function_at(0x1200));
        ["MPIR_Request", "MPIR_Comm", "absent"].iter().filter_map(|name| library.find_type(name)).count() > 0
    })
}

/// Whether it gave a rank.
pub fn core(bytes: &[u8]) -> bool {
    elf(bytes).and_then(|file| ReadOptions::default_inspector().look_at_core(file, None).ok()).is_some_and(report_on)
}

/// Whether it was accepted.
pub fn snapshot(bytes: &[u8]) -> bool {
    Snapshot::load(Cursor::new(bytes)).is_ok_and(|snapshot| snapshot.check_one_job().is_ok() && report_on(snapshot))
}

fn report_on(mut snapshot: Snapshot) -> bool {
    let (diagnosis, out) = (diagnose(&snapshot), &mut sink());
    let written = [
        report::why::write(out, &diagnosis, report::Style::PLAIN),
        report::stacks::write(out, &diagnosis, report::Style::PLAIN),
        report::json::write(out, &report::json::Why::new(&diagnosis)),
        report::html::write(out, &diagnosis),
        report::dot::write(out, &diagnosis),
        report::dump::write(out, &snapshot),
    ];
    let summary = Selection { summary: true, ..Selection::default() };
    let choices = summary.cut_queues(&mut snapshot);
    written.iter().all(Result::is_ok)
        && summary.finish(snapshot, &choices).is_ok_and(|snapshot| report::dump::write(out, &snapshot).is_ok())
}

/// Each four bytes say where to damage a captured process, and how. Whether its queues were read.
pub fn memory(process: &Simulated, damage: &[u8]) -> bool {
    let (mut process, starts) = (process.clone(), Vec::from_iter(process.memory.keys().copied()));
    for &[low, high, offset, value] in damage.as_chunks().0 {
        let at = starts[usize::from(u16::from_le_bytes([low, high])) % starts.len()] + u64::from(offset % 16);
        if offset < 128 {
            process.write(at, &[value])
        } else {
            process.set(at & !3, process.pointer_size, starts[usize::from(value) % starts.len()])
        }
    }
    let error = read_rank(&Dll::built_in(), &process, &mut Builder::default()).error;
    assert!(!error.as_deref().unwrap_or_default().contains("internal error"), "the DLL panicked");
    error.is_none()
}
