//! A process that is only data: for tests, fixtures and the demo.

use super::{AddressSpace, Inferior};
use crate::debuginfo::elf::Encoding;
use crate::debuginfo::types::Layout;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

const PAGE: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Simulated {
    pub pointer_size: u64,
    pub big_endian: bool,
    pub symbols: BTreeMap<String, u64>,
    pub types: BTreeMap<String, Arc<Layout>>,
    /// Runs of bytes that do not touch, by address.
    #[serde(with = "hex_runs")]
    pub memory: BTreeMap<u64, Vec<u8>>,
}

impl Simulated {
    pub fn new(Encoding { pointer_size, big_endian }: Encoding) -> Self {
        Self { pointer_size, big_endian, symbols: BTreeMap::new(), types: BTreeMap::new(), memory: BTreeMap::new() }
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        let before =
            self.memory.range(..=address).next_back().filter(|(start, run)| **start + run.len() as u64 >= address);
        let start = before.map_or(address, |(start, _)| *start);
        let mut run = self.memory.remove(&start).unwrap_or_default();
        let touched: Vec<_> =
            self.memory.range(address..=address + bytes.len() as u64).map(|(start, _)| *start).collect();
        let later: Vec<_> = touched.into_iter().filter_map(|start| self.memory.remove_entry(&start)).collect();
        for (at, part) in later.iter().map(|(at, part)| (*at, &part[..])).chain([(address, bytes)]) {
            let offset = (at - start) as usize;
            run.resize(run.len().max(offset + part.len()), 0);
            run[offset..][..part.len()].copy_from_slice(part);
        }
        self.memory.insert(start, run);
    }

    /// Writes an integer in the target's byte order.
    pub fn set(&mut self, address: u64, width: u64, value: u64) {
        let width = width as usize;
        let (big, little) = (value.to_be_bytes(), value.to_le_bytes());
        self.write(address, if self.big_endian { &big[8 - width..] } else { &little[..width] });
    }

    /// Zeroed whole pages, above everything else.
    pub fn allocate(&mut self, size: u64) -> u64 {
        let end = self.memory.last_key_value().map_or(0, |(start, run)| start + run.len() as u64);
        let address = end.next_multiple_of(PAGE as u64) + PAGE as u64;
        self.memory.insert(address, vec![0; (size as usize).next_multiple_of(PAGE)]);
        address
    }
}

impl AddressSpace for Simulated {
    fn encoding(&self) -> Encoding {
        Encoding { pointer_size: self.pointer_size, big_endian: self.big_endian }
    }

    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let run = self.memory.range(..=address).next_back();
        let bytes = run.and_then(|(start, run)| run.get((address - start) as usize..)?.get(..into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

impl Inferior for Simulated {
    fn symbol(&self, name: &str) -> Option<u64> {
        self.symbols.get(name).copied()
    }

    fn find_type(&self, name: &str) -> Option<Arc<Layout>> {
        self.types.get(name).cloned()
    }
}

/// Keeps every answer that a real process gives, as a [`Simulated`] one.
pub struct Recording<'a> {
    real: &'a dyn Inferior,
    pub copy: RefCell<Simulated>,
}

impl<'a> Recording<'a> {
    pub fn new(real: &'a dyn Inferior) -> Self {
        Self { real, copy: RefCell::new(Simulated::new(real.encoding())) }
    }
}

impl AddressSpace for Recording<'_> {
    fn encoding(&self) -> Encoding {
        self.real.encoding()
    }

    /// Refuses whole pages, so that the copy holds nothing but the values that were needed.
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let found = into.len() < PAGE && self.real.read(address, into);
        if found {
            self.copy.borrow_mut().write(address, into);
        }
        found
    }
}

impl Inferior for Recording<'_> {
    fn symbol(&self, name: &str) -> Option<u64> {
        self.real.symbol(name).inspect(|&address| self.copy.borrow_mut().symbols.extend([(name.into(), address)]))
    }

    fn find_type(&self, name: &str) -> Option<Arc<Layout>> {
        let layout = self.real.find_type(name)?;
        self.copy
            .borrow_mut()
            .types
            .entry(name.into())
            .or_insert_with(|| Arc::new(Layout { size: layout.size, ..Layout::default() }));
        Some(layout)
    }

    fn note_field(&self, type_name: &str, field: &str) {
        let offset = self.real.find_type(type_name).and_then(|layout| layout.fields.get(field).copied());
        if let (Some(offset), Some(copy)) = (offset, self.copy.borrow_mut().types.get_mut(type_name)) {
            Arc::make_mut(copy).fields.insert(field.into(), offset);
        }
    }
}

mod hex_runs {
    use crate::debuginfo::locate::hex;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use std::collections::BTreeMap;

    pub fn serialize<S: Serializer>(runs: &BTreeMap<u64, Vec<u8>>, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(runs.iter().map(|(address, bytes)| (format!("{address:x}"), hex(bytes))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<u64, Vec<u8>>, D::Error> {
        let run = |(address, digits): (String, String)| {
            let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok());
            Some((u64::from_str_radix(&address, 16).ok()?, bytes.collect::<Option<_>>()?))
        };
        BTreeMap::deserialize(input)?
            .into_iter()
            .map(run)
            .collect::<Option<_>>()
            .ok_or_else(|| D::Error::custom("not hexadecimal"))
    }
}
