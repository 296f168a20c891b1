//! A copy of a core file in the form that py-spy can read.
//!
//! It knows the interpreter only by the segments that a core holds, and gcore and the kernel leave
//! code and constants out. The copy has them, and names the interpreter's files where we found them.

use crate::debuginfo::elf::ElfFile;
use crate::target::modules::Module;
use crate::target::{AddressSpace, Process};
use byteorder::{NativeEndian, WriteBytesExt};
use goblin::elf::note::NT_FILE;
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf64::{header::SIZEOF_EHDR, program_header::SIZEOF_PHDR};
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::FromRawFd;
use std::path::Path;

/// The copy is in memory, and py-spy reads all of it into memory again.
const MAX_BYTES: usize = 4 << 30;
const MAX_INTERPRETER_SEGMENT: u64 = 256 << 20;
const PAGE: u64 = 4096;

struct Segment<'a> {
    kind: u32,
    flags: u32,
    address: u64,
    data: Cow<'a, [u8]>,
    file: Option<&'a Path>,
}

/// `interpreter` are the modules that hold it.
pub fn copy(path: &Path, process: &Process, interpreter: &[&Module]) -> io::Result<File> {
    let core = ElfFile::open(path)?;
    let encoding = core.encoding();
    if encoding.pointer_size != 8 || encoding.big_endian != cfg!(target_endian = "big") {
        return Err(io::Error::other("the core file is of another kind of machine"));
    }
    // Of two segments with one address, py-spy takes the first.
    let mut segments: Vec<_> = interpreter.iter().flat_map(|module| segments_of(module, process)).collect();
    let note = file_note(&segments)?;
    for held in core.loaded_segments().filter(|held| !core.segment_data(held).is_empty()) {
        let data = core.segment_data(held).into();
        segments.push(Segment { kind: PT_LOAD, flags: held.p_flags, address: held.p_vaddr, data, file: None });
    }
    segments.push(Segment { kind: PT_NOTE, flags: 0, address: 0, data: note.into(), file: None });
    if segments.iter().map(|segment| segment.data.len()).sum::<usize>() > MAX_BYTES {
        return Err(io::Error::other("the core file is over 4 GiB"));
    }
    let mut out = BufWriter::new(file_in_memory()?);
    write_headers(&mut out, &core, &segments)?;
    segments.iter().try_for_each(|segment| out.write_all(&segment.data))?;
    Ok(out.into_inner()?)
}

fn segments_of<'a>(module: &'a Module, process: &Process) -> Vec<Segment<'a>> {
    let Ok(library) = &module.library else { return Vec::new() };
    let mut segments = Vec::new();
    for loaded in library.elf.loaded_segments().filter(|loaded| loaded.p_memsz <= MAX_INTERPRETER_SEGMENT) {
        let start = module.bias.wrapping_add(loaded.p_vaddr);
        let address = start - start % PAGE;
        let mut data = vec![0; (start % PAGE + loaded.p_memsz).next_multiple_of(PAGE) as usize];
        for (page, offset) in data.chunks_mut(PAGE as usize).zip((0..).step_by(PAGE as usize)) {
            // A page that is lost stays zero, and py-spy then finds no interpreter.
            process.read(address.wrapping_add(offset), page);
        }
        let file = Some(&*library.elf.path);
        segments.push(Segment { kind: PT_LOAD, flags: loaded.p_flags, address, data: data.into(), file });
    }
    segments
}

fn file_note(segments: &[Segment]) -> io::Result<Vec<u8>> {
    let ranges = segments
        .iter()
        .flat_map(|segment| [segment.address, segment.address.wrapping_add(segment.data.len() as u64), 0]);
    let mut body: Vec<u8> =
        [segments.len() as u64, PAGE].into_iter().chain(ranges).flat_map(u64::to_ne_bytes).collect();
    for file in segments.iter().filter_map(|segment| segment.file) {
        body.extend(file.as_os_str().as_encoded_bytes().iter().chain(&[0]));
    }
    body.resize(body.len().next_multiple_of(4), 0);
    let mut note = Vec::new();
    [b"CORE\0".len() as u32, body.len() as u32, NT_FILE]
        .into_iter()
        .try_for_each(|word| note.write_u32::<NativeEndian>(word))?;
    Ok([&note[..], b"CORE\0\0\0\0", &body].concat())
}

fn write_headers(out: &mut impl Write, core: &ElfFile, segments: &[Segment]) -> io::Result<()> {
    /// The length of an ELF header up to and with its entry point.
    const IDENTITY: usize = 32;
    let count = u16::try_from(segments.len()).map_err(|_| io::Error::other("the core file has too many segments"))?;
    out.write_all(&core.data[..IDENTITY])?;
    // Where the program headers are, and no section headers or flags.
    out.write_u64::<NativeEndian>(SIZEOF_EHDR as u64)?;
    out.write_all(&[0; 12])?;
    [SIZEOF_EHDR as u16, SIZEOF_PHDR as u16, count, 0, 0, 0]
        .into_iter()
        .try_for_each(|size| out.write_u16::<NativeEndian>(size))?;
    let mut offset = (SIZEOF_EHDR + SIZEOF_PHDR * segments.len()) as u64;
    for segment in segments {
        let length = segment.data.len() as u64;
        [segment.kind, segment.flags].into_iter().try_for_each(|word| out.write_u32::<NativeEndian>(word))?;
        // py-spy takes the address after a segment's end for one of its own.
        let (size_in_memory, alignment) = (length.saturating_sub(1), 4);
        let fields = [offset, segment.address, 0, length, size_in_memory, alignment];
        fields.into_iter().try_for_each(|field| out.write_u64::<NativeEndian>(field))?;
        offset += length;
    }
    Ok(())
}

/// By the system call, since glibc has a function for it only from 2.27.
fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name is a C string, and the call gives a descriptor that nothing else owns.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_memfd_create, c"mpiq-core".as_ptr(), libc::MFD_CLOEXEC);
        Ok(File::from_raw_fd(nix::errno::Errno::result(descriptor)? as i32))
    }
}
