//! The files that the dynamic linker has loaded, read from their own tables.
//!
//! Nothing here allocates or calls `dlopen`, which would run a library's constructors out of turn.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The kinds of relocation that put a symbol's address in a word: in data, in the GOT, and for the PLT.
const ADDRESS_RELOCATIONS: [u32; 3] = if cfg!(target_arch = "x86_64") { [1, 6, 7] } else { [257, 1025, 1026] };

const PROT_READ: c_int = 1;
const PROT_WRITE: c_int = 2;
const PROT_EXEC: c_int = 4;

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Symbol {
    name: u32,
    /// Its binding, in the high four bits, and its type.
    pub info: u8,
    visibility: u8,
    section: u16,
    value: usize,
    size: usize,
}

#[repr(C)]
struct Relocation {
    address: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// A word in which the dynamic linker has put a symbol's address.
pub struct Reference {
    pub name: &'static CStr,
    pub is_weak: bool,
    pub slot: usize,
}

impl Reference {
    pub fn bound(&self) -> usize {
        // SAFETY: the dynamic linker has written this word.
        unsafe { with_exposed_provenance::<usize>(self.slot).read_unaligned() }
    }
}

/// `dl_phdr_info`. It is valid for as long as the file stays loaded.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct File {
    pub bias: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
    /// How many files the process has ever loaded.
    pub loads: u64,
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.segments == other.segments
    }
}

// SAFETY: it only points to the file's constant tables.
unsafe impl Send for File {}
// SAFETY: as above.
unsafe impl Sync for File {}

type Visitor<'a> = &'a mut dyn FnMut(&File) -> bool;

unsafe extern "C" {
    fn dl_iterate_phdr(visit: unsafe extern "C" fn(&File, usize, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn mprotect(start: usize, length: usize, protection: c_int) -> c_int;
    safe fn getpagesize() -> c_int;
}

/// The first file, in load order, that `is_wanted` accepts.
pub fn find(mut is_wanted: impl FnMut(&File) -> bool) -> Option<File> {
    unsafe extern "C" fn visit(file: &File, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: `find` passes its visitor.
        unsafe { (*visitor.cast::<Visitor>())(file).into() }
    }
    let mut found = None;
    let mut visitor: Visitor = &mut |file| {
        found = is_wanted(file).then_some(*file);
        found.is_some()
    };
    // SAFETY: `visit` treats the pointer as this visitor.
    unsafe { dl_iterate_phdr(visit, (&raw mut visitor).cast()) };
    found
}

pub fn containing(address: usize) -> Option<File> {
    find(|file| file.addresses().contains(&address))
}

pub fn own_file() -> Option<File> {
    containing(own_file as *const () as usize)
}

pub fn for_each(mut visit: impl FnMut(&File)) {
    find(|file| {
        visit(file);
        false
    });
}

/// An entry of one of a loaded file's tables.
fn entry<T>(table: usize, index: usize) -> &'static T {
    // SAFETY: the dynamic linker has followed the same addresses and indices.
    unsafe { &*with_exposed_provenance::<T>(table).add(index) }
}

impl File {
    /// Empty for the program itself.
    pub fn path(&self) -> &CStr {
        // SAFETY: the dynamic linker gives a terminated name.
        unsafe { CStr::from_ptr(self.path) }
    }

    pub fn name(&self) -> &[u8] {
        self.path().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        // SAFETY: the dynamic linker gives this many.
        let all = unsafe { std::slice::from_raw_parts(self.segments, self.segment_count.into()) };
        all.iter().filter(move |segment| segment.kind == kind).map(|segment| {
            let start = self.bias.wrapping_add(segment.address);
            (start..start + segment.size, segment.flags)
        })
    }

    pub fn addresses(&self) -> Range<usize> {
        let loaded = self.segments(PT_LOAD).map(|(addresses, _)| addresses);
        loaded.reduce(|first, later| first.start..later.end).unwrap_or_default()
    }

    fn dynamic_values(&self, wanted: usize) -> impl Iterator<Item = usize> {
        let table = self.segments(PT_DYNAMIC).next().into_iter();
        let entries = table.flat_map(|(table, _)| (0..).map(move |index| *entry::<[usize; 2]>(table.start, index)));
        entries.take_while(|&[tag, _]| tag != 0).filter(move |&[tag, _]| tag == wanted).map(|[_, value]| value)
    }

    fn dynamic_value(&self, wanted: usize) -> Option<usize> {
        self.dynamic_values(wanted).next()
    }

    fn dynamic_names(&self, tag: usize) -> impl Iterator<Item = &'static CStr> {
        let names = self.dynamic_table(DT_STRTAB);
        // SAFETY: the offset is from the file's own tables, and its names are terminated.
        self.dynamic_values(tag)
            .filter_map(move |offset| Some(unsafe { CStr::from_ptr(with_exposed_provenance(names? + offset)) }))
    }

    /// The names of the libraries that it was linked with.
    pub fn needed(&self) -> impl Iterator<Item = &'static CStr> {
        self.dynamic_names(DT_NEEDED)
    }

    /// Whether it is what another file needs by this name.
    pub fn is_called(&self, name: &CStr) -> bool {
        self.path() == name || self.name() == name.to_bytes() || self.dynamic_names(DT_SONAME).any(|own| own == name)
    }

    /// glibc adds the bias to these in place, unless the section is read-only, as the vDSO's is.
    fn dynamic_table(&self, tag: usize) -> Option<usize> {
        self.dynamic_value(tag).map(|address| if address < self.bias { address + self.bias } else { address })
    }

    fn symbol_reader(&self) -> Option<impl Fn(u32) -> (*const Symbol, &'static CStr)> {
        let (symbols, names) = (self.dynamic_table(DT_SYMTAB)?, self.dynamic_table(DT_STRTAB)?);
        Some(move |index: u32| {
            let symbol = with_exposed_provenance::<Symbol>(symbols).wrapping_add(index as usize);
            // SAFETY: the index is from the file's own tables, and its names are terminated.
            (symbol, unsafe { CStr::from_ptr(with_exposed_provenance(names + (*symbol).name as usize)) })
        })
    }

    /// The file's definition of a name, whatever its binding.
    pub fn definition(&self, name: &[u8]) -> Option<*const Symbol> {
        let symbol_at = self.symbol_reader()?;
        let if_defined = |index: u32| {
            let (symbol, its_name) = symbol_at(index);
            // SAFETY: see `symbol_reader`.
            (its_name.to_bytes() == name && unsafe { (*symbol).section } != 0).then_some(symbol)
        };
        match self.dynamic_table(DT_GNU_HASH) {
            Some(table) => gnu_hash_chain(table, name).find_map(if_defined),
            None => sysv_hash_chain(self.dynamic_table(DT_HASH)?, name).find_map(if_defined),
        }
    }

    pub fn address_of(&self, name: &[u8]) -> Option<usize> {
        // SAFETY: see `symbol_reader`.
        self.definition(name).map(|symbol| self.bias.wrapping_add(unsafe { (*symbol).value }))
    }

    /// `None` for an indirect function, whose symbol has the address of its resolver.
    pub fn function_address(&self, name: &[u8]) -> Option<usize> {
        const FUNCTION: u8 = 2;
        // SAFETY: see `symbol_reader`.
        self.definition(name).filter(|&symbol| unsafe { (*symbol).info } & 0xf == FUNCTION)?;
        self.address_of(name)
    }

    /// Has the dynamic linker find a name at an address, which may be outside the file.
    ///
    /// # Safety
    ///
    /// The symbols are writable, and what is at the address can stand for what was at the old one.
    pub unsafe fn move_symbol(&self, name: &[u8], address: usize) {
        if let Some(symbol) = self.definition(name) {
            // SAFETY: the caller's. A look-up in another thread sees either word.
            unsafe { (&raw mut (*symbol.cast_mut()).value).write_volatile(address.wrapping_sub(self.bias)) };
        }
    }

    /// Binds each reference for which `new_binding` gives another definition of its function.
    pub fn rebind(&self, mut new_binding: impl FnMut(&Reference) -> Option<usize>) {
        for reference in self.references() {
            if let Some(function) = new_binding(&reference) {
                let slot = with_exposed_provenance_mut::<usize>(reference.slot);
                // SAFETY: the word holds a function's address, and gets that of one with the same type.
                let write = || unsafe { slot.write_unaligned(function) };
                self.with_writable(reference.slot..reference.slot + size_of::<usize>(), write);
            }
        }
    }

    pub fn references(&self) -> impl Iterator<Item = Reference> {
        const WEAK: u8 = 2;
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter();
        let tables = tables.filter_map(|(start, size)| self.dynamic_table(start).zip(self.dynamic_value(size)));
        let relocations = tables.flat_map(|(start, size)| {
            (0..size / size_of::<Relocation>()).map(move |index| entry::<Relocation>(start, index))
        });
        let symbol_at = self.symbol_reader();
        relocations.filter(|found| ADDRESS_RELOCATIONS.contains(&found.kind) && found.addend == 0).filter_map(
            move |found| {
                let (symbol, name) = symbol_at.as_ref()?(found.symbol);
                // SAFETY: see `symbol_reader`.
                let is_weak = unsafe { (*symbol).info } >> 4 == WEAK;
                Some(Reference { name, is_weak, slot: self.bias.wrapping_add(found.address) })
            },
        )
    }

    /// What the dynamic linker has left the page of an address as.
    fn protection(&self, address: usize, page_size: usize) -> Option<c_int> {
        let (_, flags) = self.segments(PT_LOAD).find(|(addresses, _)| addresses.contains(&address))?;
        // Only the whole pages of this segment are sealed.
        let is_sealed = self
            .segments(PT_GNU_RELRO)
            .any(|(sealed, _)| (sealed.start / page_size..sealed.end / page_size).contains(&(address / page_size)));
        let if_flag = |flag: u32, protection: c_int| if flags & flag != 0 { protection } else { 0 };
        Some(PROT_READ | if_flag(1, PROT_EXEC) | if is_sealed { 0 } else { if_flag(2, PROT_WRITE) })
    }

    /// Runs `write` while some addresses of one segment can be written. `None` if the system forbids that.
    fn with_writable(&self, addresses: Range<usize>, write: impl FnOnce()) -> Option<()> {
        let page_size = getpagesize() as usize;
        let (start, usual) = (addresses.start / page_size * page_size, self.protection(addresses.start, page_size)?);
        // SAFETY: the pages lose no permission that the file gives them.
        let protect = |protection| unsafe { mprotect(start, addresses.end - start, protection) } == 0;
        protect(usual | PROT_WRITE).then(write)?;
        protect(usual).then_some(())
    }

    /// The same for the segment that holds the dynamic symbols.
    pub fn with_writable_symbols(&self, write: impl FnOnce()) -> Option<()> {
        let symbols = self.dynamic_table(DT_SYMTAB)?;
        let (segment, _) = self.segments(PT_LOAD).find(|(addresses, _)| addresses.contains(&symbols))?;
        self.with_writable(segment, write)
    }
}

/// The indices of the symbols that may have a name.
fn gnu_hash_chain(table: usize, name: &[u8]) -> impl Iterator<Item = u32> {
    let [bucket_count, first_symbol, filter_words, _] = *entry::<[u32; 4]>(table, 0);
    let buckets = table + 16 + 8 * filter_words as usize;
    let hash = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
    let first = hash.checked_rem(bucket_count).map(|bucket| *entry::<u32>(buckets, bucket as usize));
    let is_last = move |index: u32| entry::<u32>(buckets, (bucket_count + index - first_symbol) as usize) & 1 != 0;
    std::iter::successors(first.filter(|&index| index != 0), move |&index| (!is_last(index)).then_some(index + 1))
}

fn sysv_hash_chain(table: usize, name: &[u8]) -> impl Iterator<Item = u32> {
    let word = move |index: u32| Some(*entry::<u32>(table, index as usize)).filter(|&word| word != 0);
    let hash = name.iter().fold(0u32, |hash, &byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ (hash & 0xf000_0000) >> 24) & 0x0fff_ffff
    });
    let bucket_count = word(0).unwrap_or(1);
    std::iter::successors(word(2 + hash % bucket_count), move |&index| word(2 + bucket_count + index))
}
