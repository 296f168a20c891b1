//! The debugger's callbacks as a safe [`Target`].
//!
//! Every `unsafe` block here rests on the interface's contract: a callback that is not NULL may
//! be called with the handles that the debugger gave, and writes no more than it is asked to.

use crate::abi::extension::Extent;
use crate::abi::{self, ImageCallbacks, ProcessCallbacks};
use crate::debuginfo::Library;
use crate::debuginfo::elf::{ElfFile, Encoding};
use crate::debuginfo::link_map::link_map;
use crate::debuginfo::locate::Search;
use crate::runtime::{Error, Result, Target};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CString, c_int};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

/// An image, as the debugger knows it.
pub struct Image {
    pub handle: *mut abi::Image,
    pub callbacks: ImageCallbacks,
    /// Those opened for this image, which its other processes are likely to map too.
    pub libraries: Mutex<Vec<Arc<Library>>>,
}

impl Image {
    pub fn symbol(&self, name: &str) -> Option<u64> {
        let (name, mut address) = (CString::new(name).ok()?, 0);
        // SAFETY: the contract; `name` and `address` outlive the call.
        let result = unsafe { self.callbacks.find_symbol?(self.handle, name.as_ptr(), &mut address) };
        (result == abi::OK && address != 0 && address < 1 << 62).then_some(address)
    }

    fn find_type(&self, name: &str) -> Option<*mut abi::Type> {
        let name = CString::new(name).ok()?;
        // SAFETY: the contract; `name` outlives the call.
        let found = unsafe { self.callbacks.find_type?(self.handle, name.as_ptr(), abi::LANGUAGE_C) };
        (!found.is_null()).then_some(found)
    }
}

/// One process, for the length of one call from the debugger.
pub struct Debugger<'a> {
    image: &'a Image,
    process: *mut abi::Process,
    callbacks: ProcessCallbacks,
    encoding: Encoding,
    may_open_files: bool,
    /// A debugger may allocate for each look-up, or make a round trip.
    types: RefCell<HashMap<String, Option<*mut abi::Type>>>,
    /// By the address that was asked about.
    libraries: RefCell<HashMap<u64, Option<Mapped>>>,
    pub stacks: Vec<Extent>,
}

/// A library and its load bias.
type Mapped = (Arc<Library>, u64);

impl<'a> Debugger<'a> {
    pub fn new(
        image: &'a Image,
        process: *mut abi::Process,
        callbacks: ProcessCallbacks,
        may_open_files: bool,
    ) -> Result<Self> {
        let get_sizes = image.callbacks.get_type_sizes.ok_or(Error::Misuse("get_type_sizes is NULL"))?;
        callbacks.fetch_data.ok_or(Error::Misuse("fetch_data is NULL"))?;
        // A host built on Open MPI's header writes two more sizes than the standard five.
        let mut sizes = [abi::TypeSizes::default(); 2];
        // SAFETY: the contract; `sizes` has room for either form.
        unsafe { get_sizes(process, sizes.as_mut_ptr()) };
        if ![4, 8].contains(&sizes[0].pointer_size) {
            return Err(Error::Misuse("the size of a pointer is neither 4 nor 8"));
        }
        // One known value through `target_to_host` gives the byte order of all the others.
        let (probe, mut converted) = ([0, 0, 0, 1u8], u32::from_ne_bytes([0, 0, 0, 1]));
        if let Some(to_host) = callbacks.target_to_host {
            // SAFETY: the contract; both sides are four bytes.
            unsafe { to_host(process, probe.as_ptr().cast(), (&raw mut converted).cast(), 4) };
        }
        let encoding = Encoding { pointer_size: sizes[0].pointer_size as u64, big_endian: converted == 1 };
        Ok(Self {
            image,
            process,
            callbacks,
            encoding,
            may_open_files,
            types: RefCell::default(),
            libraries: RefCell::default(),
            stacks: Vec::new(),
        })
    }

    fn find_type(&self, name: &str) -> Option<*mut abi::Type> {
        let find = || self.image.find_type(name).or_else(|| self.image.find_type(&format!("struct {name}")));
        *self.types.borrow_mut().entry(name.to_owned()).or_insert_with(find)
    }

    fn open_library(&self, address: u64) -> Option<Mapped> {
        let search = Arc::new(Search::from_environment());
        let files =
            self.symbol("_r_debug").map(|r_debug| link_map(r_debug, self.encoding, |at, into| self.fetch(at, into)));
        let below = files.into_iter().flatten().filter(|(_, bias)| *bias <= address);
        let (path, bias) = below.max_by_key(|(_, bias)| *bias).unwrap_or((PathBuf::new(), 0));
        let is_mapped = |file: &ElfFile| {
            file.fingerprint().is_some_and(|(at, expected)| {
                let mut found = vec![0; expected.len()];
                let holds_address = file
                    .loaded_segments()
                    .any(|segment| address.wrapping_sub(bias).wrapping_sub(segment.p_vaddr) < segment.p_memsz);
                holds_address && self.fetch(at.wrapping_add(bias), &mut found) && found == expected
            })
        };
        let mut opened = self.image.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(library) = opened.iter().find(|library| is_mapped(&library.elf)) {
            return Some((library.clone(), bias));
        }
        // A library that was moved, or linked into the program, can be named as a debug file.
        let mut places = search.places(&path).into_iter().chain(search.debug_paths.iter().cloned());
        let file = places.find_map(|place| ElfFile::open(&place).ok().filter(is_mapped))?;
        Some((opened.push_mut(Arc::new(Library::new(file, search))).clone(), bias))
    }
}

impl Target for Debugger<'_> {
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    fn fetch(&self, address: u64, into: &mut [u8]) -> bool {
        let (Some(fetch), Ok(size)) = (self.callbacks.fetch_data, c_int::try_from(into.len())) else { return false };
        // SAFETY: the contract; `into` holds `size` bytes.
        unsafe { fetch(self.process, address, size, into.as_mut_ptr().cast()) == abi::OK }
    }

    fn symbol(&self, name: &str) -> Option<u64> {
        self.image.symbol(name)
    }

    fn field_offset(&self, type_name: &str, field: &str) -> Option<u64> {
        let (found, field) = (self.find_type(type_name)?, CString::new(field).ok()?);
        // SAFETY: the contract; `found` is the debugger's, and `field` outlives the call.
        unsafe { self.image.callbacks.field_offset?(found, field.as_ptr()) }.try_into().ok()
    }

    fn size_of(&self, type_name: &str) -> Option<u64> {
        // SAFETY: the contract; the type is the debugger's.
        let size = unsafe { self.image.callbacks.sizeof?(self.find_type(type_name)?) };
        u64::try_from(size).ok().filter(|&size| size > 0)
    }

    fn library_at(&self, address: u64) -> Option<Mapped> {
        let open = || self.may_open_files.then(|| self.open_library(address)).flatten();
        self.libraries.borrow_mut().entry(address).or_insert_with(open).clone()
    }

    fn stacks(&self) -> &[Extent] {
        &self.stacks
    }
}
