//! What the MTL for libfabric keeps of a receive. Its request is the same in Open MPI 4.1 and 5.0.

use crate::runtime::Result;
use crate::runtime::memory::{Memory, PAGE, followable};
use crate::runtime::model::{ANY, Operation, UNKNOWN};
use crate::runtime::openmpi::endpoints::Endpoints;
use crate::runtime::openmpi::layout::Layout;
use crate::runtime::openmpi::requests::operation;
use std::collections::HashMap;

const MODULE: &str = "ompi_mtl_ofi";
const MODULE_WORDS: u64 = 80;

// Of `ompi_mtl_ofi_request_t`, which begins with a pointer to the PML's request.
const KIND: u64 = 16;
const COMMUNICATOR: u64 = 144;
const CONVERTOR: u64 = 176;
const MATCH_BITS: u64 = 192;
const SENDER_ADDRESS: u64 = 208;
pub const REQUEST_SIZE: u64 = 216;

const TAG_WIDTHS: [u32; 2] = [20, 32];
const MAX_SOURCE_BITS: u32 = 24;
const RECEIVE: i32 = 1;
const ANY_ADDRESS: u64 = u64::MAX;
/// Between the tag and the source.
const PROTOCOL_BITS: u32 = 2;

pub struct Ofi {
    tag_bits: u32,
    /// 0 if the source travels apart from the match bits.
    source_bits: u32,
    endpoints: Endpoints,
    /// For each communicator that was asked about, ranks by their addresses in libfabric.
    senders: HashMap<u64, HashMap<u64, u32>>,
}

pub struct Receive {
    /// The PML's request.
    pub owner: u64,
    pub communicator: u64,
    pub convertor: u64,
    /// Without its length and buffer.
    pub operation: Operation,
}

impl Ofi {
    /// The widths have moved within the module, so they are found by the tag's mask and the bit above it.
    pub fn find(memory: &Memory) -> Option<Self> {
        let module = memory.target().symbol(MODULE).filter(|_| memory.pointer_size() == 8)?;
        let mut places = (2..MODULE_WORDS).map(|index| module + 8 * index);
        let is_mask = |place: u64, bits: u32| {
            memory.word(place) == Ok((1 << bits) - 1) && memory.word(place + 16) == Ok(1 << bits)
        };
        let (place, tag_bits) =
            places.find_map(|place| Some((place, TAG_WIDTHS.into_iter().find(|&bits| is_mask(place, bits))?)))?;
        let source_bits = memory.u32(place - 16).ok().filter(|&bits| bits <= MAX_SOURCE_BITS)?;
        Some(Self { tag_bits, source_bits, endpoints: Endpoints::default(), senders: HashMap::new() })
    }

    /// `None` if there is no receive at the address.
    pub fn receive(&mut self, layout: &Layout, memory: &Memory, address: u64) -> Result<Option<Receive>> {
        if memory.i32(address + KIND)? != RECEIVE {
            return Ok(None);
        }
        let (owner, convertor) = (memory.hint(address)?, memory.hint(address + CONVERTOR)?);
        let communicator = memory.hint(address + COMMUNICATOR)?;
        // All three are in one item of a pool, or in one frame.
        let is_near = |other: u64| other.abs_diff(address) < PAGE;
        let is_of = |object, class| layout.opal.descends_from(memory, object, class) == Ok(true);
        if !(is_near(owner)
            && is_near(convertor)
            && is_of(convertor, "opal_convertor_t")
            && is_of(communicator, "ompi_communicator_t"))
        {
            return Ok(None);
        }
        let bits = memory.word(address + MATCH_BITS)?;
        // The mask is not kept, so a 0 may be a wildcard.
        let peer = match (self.source_bits, memory.word(address + SENDER_ADDRESS)?) {
            (0, ANY_ADDRESS) => ANY,
            (0, sender) => {
                self.senders(layout, memory, communicator)?.get(&sender).map_or(UNKNOWN, |&rank| rank as i32)
            }
            (width, _) => Some((bits >> (self.tag_bits + PROTOCOL_BITS) & ((1 << width) - 1)) as i32)
                .filter(|&rank| rank != 0)
                .unwrap_or(UNKNOWN),
        };
        let unused = 64 - self.tag_bits;
        let operation = match ((bits << unused) as i64 >> unused) as i32 {
            0 => Operation::without_tag(owner, peer, 0, 0),
            tag => operation(owner, peer, tag, 0, 0),
        };
        Ok(Some(Receive { owner, communicator, convertor, operation }))
    }

    fn senders(&mut self, layout: &Layout, memory: &Memory, communicator: u64) -> Result<&HashMap<u64, u32>> {
        if !self.senders.contains_key(&communicator) {
            let mut senders = HashMap::new();
            for (&slot, &rank) in self.endpoints.of_peers(layout, memory, communicator)? {
                let endpoint = followable(slot).unwrap_or(0);
                // The address is an endpoint's last field.
                if let Ok(Some(size @ 8..)) = layout.opal.size_as(memory, endpoint, "mca_mtl_ofi_endpoint_t") {
                    senders.insert(memory.word(endpoint + size - 8)?, rank);
                }
            }
            self.senders.insert(communicator, senders);
        }
        Ok(&self.senders[&communicator])
    }
}
