//! Where a variable is at one address. Whatever cannot be known for sure has no place.

use super::entries::{Die, Unit, inherited};
use crate::stack::lines::Reader;
use crate::target::AddressSpace;
use crate::target::unwind::Values;
use gimli::{AttributeValue, EvaluationResult, Location, Reader as _, Value};

const MAX_STEPS: u32 = 200;

pub struct FrameState<'a> {
    /// Of its instruction, within its module.
    pub offset: u64,
    pub bias: u64,
    pub registers: &'a Values,
    /// DWARF's canonical frame address.
    pub frame_address: Option<u64>,
    pub memory: &'a dyn AddressSpace,
}

pub enum Storage {
    Memory(u64),
    /// In a register, or computed.
    Word(u64),
    Bytes(Vec<u8>),
}

impl FrameState<'_> {
    fn register(&self, register: gimli::Register) -> Option<u64> {
        *self.registers.get(usize::from(register.0))?
    }
}

pub fn frame_base(unit: Unit, function: &Die, state: &FrameState) -> Option<u64> {
    match locate(unit, function.attr_value(gimli::DW_AT_frame_base)?, state, None)? {
        Storage::Memory(base) | Storage::Word(base) => Some(base),
        Storage::Bytes(_) => None,
    }
}

pub fn of_variable(unit: Unit, variable: &Die, state: &FrameState, base: Option<u64>) -> Option<Storage> {
    if let Some(location) = inherited(unit, variable, gimli::DW_AT_location) {
        return locate(unit, location, state, base);
    }
    match inherited(unit, variable, gimli::DW_AT_const_value)? {
        AttributeValue::Block(bytes) => Some(Storage::Bytes(bytes.to_slice().ok()?.into())),
        AttributeValue::Sdata(number) => Some(Storage::Word(number as u64)),
        number => number.udata_value().map(Storage::Word),
    }
}

fn locate(unit: Unit, location: AttributeValue<Reader>, state: &FrameState, base: Option<u64>) -> Option<Storage> {
    let from_list = || {
        let mut list = unit.attr_locations(location.clone()).ok()??;
        let is_here =
            |entry: &gimli::LocationListEntry<Reader>| (entry.range.begin..entry.range.end).contains(&state.offset);
        std::iter::from_fn(|| list.next().ok()?).find(is_here).map(|entry| entry.data)
    };
    let pieces = evaluate(unit, location.exprloc_value().or_else(from_list)?, state, base)?;
    let [whole] = &pieces[..] else { return None };
    match &whole.location {
        _ if whole.size_in_bits.is_some() => None,
        Location::Address { address } => Some(Storage::Memory(*address)),
        Location::Register { register } => state.register(*register).map(Storage::Word),
        Location::Value { value: Value::Generic(word) } => Some(Storage::Word(*word)),
        Location::Bytes { value } => Some(Storage::Bytes(value.to_slice().ok()?.into())),
        _ => None,
    }
}

fn evaluate(
    unit: Unit,
    expression: gimli::Expression<Reader>,
    state: &FrameState,
    base: Option<u64>,
) -> Option<Vec<gimli::Piece<Reader>>> {
    // An expression that takes a type has offset 0 only for the generic one.
    let is_untyped = |base_type: gimli::UnitOffset| base_type.0 == 0;
    let mut evaluation = expression.evaluation(unit.encoding());
    evaluation.set_max_iterations(MAX_STEPS);
    let mut step = evaluation.evaluate();
    loop {
        step = match step.ok()? {
            EvaluationResult::Complete => return Some(evaluation.result()),
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, base_type, .. }
                if is_untyped(base_type) =>
            {
                evaluation.resume_with_memory(Value::Generic(state.memory.uint(address, size.into())?))
            }
            EvaluationResult::RequiresRegister { register, base_type } if is_untyped(base_type) => {
                evaluation.resume_with_register(Value::Generic(state.register(register)?))
            }
            EvaluationResult::RequiresFrameBase => evaluation.resume_with_frame_base(base?),
            EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(state.frame_address?),
            EvaluationResult::RequiresRelocatedAddress(address) => {
                evaluation.resume_with_relocated_address(address.wrapping_add(state.bias))
            }
            EvaluationResult::RequiresIndexedAddress { index, relocate: true } => {
                evaluation.resume_with_indexed_address(unit.address(index).ok()?.wrapping_add(state.bias))
            }
            _ => return None,
        };
    }
}
