//! The entries of a unit's debug info, and the ways from one to another.

use crate::stack::lines::Reader;
use gimli::{AttributeValue, Reader as _};

pub type Unit<'a> = gimli::UnitRef<'a, Reader>;
pub type Die = gimli::DebuggingInformationEntry<Reader>;

/// Blocks and types may be nested this deep, which also ends a loop in damaged debug info.
pub const MAX_DEPTH: usize = 16;

pub fn referenced(unit: Unit, value: AttributeValue<Reader>) -> Option<Die> {
    let AttributeValue::UnitRef(offset) = value else { return None };
    unit.entry(offset).ok()
}

/// An inlined function's variables leave their names and types to its abstract form.
pub fn inherited(unit: Unit, die: &Die, name: gimli::DwAt) -> Option<AttributeValue<Reader>> {
    let origin = || referenced(unit, die.attr_value(gimli::DW_AT_abstract_origin)?)?.attr_value(name);
    die.attr_value(name).or_else(origin)
}

pub fn name_of(unit: Unit, die: &Die) -> Option<String> {
    let name = unit.attr_string(inherited(unit, die, gimli::DW_AT_name)?).ok()?;
    Some(name.to_string_lossy().ok()?.into_owned())
}
