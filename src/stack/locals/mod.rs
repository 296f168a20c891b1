//! The plain variables of a native frame, from its debug info.

mod location;
mod value;

use super::lines::{Reader, Table};
use crate::snapshot::Local;
use gimli::{AttributeValue, Reader as _};
pub use location::FrameState;
use value::Type;

type Unit<'a> = gimli::UnitRef<'a, Reader>;
type Die = gimli::DebuggingInformationEntry<Reader>;

pub const MAX_LOCALS: usize = 64;
/// Blocks and types may be nested this deep, which also ends a loop in damaged debug info.
const MAX_DEPTH: usize = 16;

/// Those of the function into which `inlined` others are inlined at the frame's address.
pub fn read(table: &Table, state: &FrameState, inlined: usize) -> Option<Vec<Local>> {
    let unit = table.find_dwarf_and_unit(state.offset).skip_all_loads()?;
    let mut found = table.find_frames(state.offset).skip_all_loads().ok()?;
    let functions: Vec<_> = std::iter::from_fn(|| found.next().ok()?).collect();
    let (own, outermost) = (functions.get(inlined)?, unit.entry(functions.last()?.dw_die_offset?).ok()?);
    let line = own.location.as_ref()?.line?;
    let mut variables = Vec::new();
    collect(unit, unit.entries_tree(own.dw_die_offset).ok()?.root().ok()?, state.offset, 0, &mut variables);
    let base = location::frame_base(unit, &outermost, state);
    let mut locals: Vec<Local> = Vec::new();
    for variable in variables.iter().filter(|variable| is_declared_by(unit, variable, line)) {
        let Some(local) = local(unit, variable, state, base) else { continue };
        // An inner block's variable hides an outer one of its name.
        locals.retain(|outer| outer.name != local.name);
        locals.push(local);
    }
    locals.truncate(MAX_LOCALS);
    Some(locals)
}

/// The variables of a function or block, then those of the blocks in it that hold an address.
fn collect(unit: Unit, scope: gimli::EntriesTreeNode<Reader>, offset: u64, depth: usize, variables: &mut Vec<Die>) {
    let (mut children, mut inner) = (scope.children(), Vec::new());
    while let Ok(Some(child)) = children.next() {
        match child.entry().tag() {
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => variables.push(child.entry().clone()),
            gimli::DW_TAG_lexical_block if depth < MAX_DEPTH && covers(unit, child.entry(), offset) => {
                collect(unit, child, offset, depth + 1, &mut inner);
            }
            _ => {}
        }
    }
    variables.append(&mut inner);
}

fn covers(unit: Unit, block: &Die, offset: u64) -> bool {
    let Ok(mut ranges) = unit.die_ranges(block) else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&offset))
}

fn referenced(unit: Unit, value: AttributeValue<Reader>) -> Option<Die> {
    let AttributeValue::UnitRef(offset) = value else { return None };
    unit.entry(offset).ok()
}

/// An inlined function's variables leave their names and types to its abstract form.
fn inherited(unit: Unit, die: &Die, name: gimli::DwAt) -> Option<AttributeValue<Reader>> {
    let origin = || referenced(unit, die.attr_value(gimli::DW_AT_abstract_origin)?)?.attr_value(name);
    die.attr_value(name).or_else(origin)
}

fn name_of(unit: Unit, die: &Die) -> Option<String> {
    let name = unit.attr_string(inherited(unit, die, gimli::DW_AT_name)?).ok()?;
    Some(name.to_string_lossy().ok()?.into_owned())
}

/// One that is declared on the line, or after it, has no value yet.
fn is_declared_by(unit: Unit, variable: &Die, line: u32) -> bool {
    let declared = inherited(unit, variable, gimli::DW_AT_decl_line).and_then(|value| value.udata_value());
    variable.tag() == gimli::DW_TAG_formal_parameter || declared.is_some_and(|declared| declared < line.into())
}

fn local(unit: Unit, variable: &Die, state: &FrameState, base: Option<u64>) -> Option<Local> {
    let is_hidden =
        [gimli::DW_AT_artificial, gimli::DW_AT_declaration].iter().any(|&at| inherited(unit, variable, at).is_some());
    let name = name_of(unit, variable).filter(|_| !is_hidden)?;
    let its_type = Type::of(unit, referenced(unit, inherited(unit, variable, gimli::DW_AT_type)?)?, 0)?;
    let value = match location::of_variable(unit, variable, state, base) {
        Some(storage) => Some(its_type.show(&storage, state.memory)?.into()),
        None => None,
    };
    Some(Local { name: name.into(), value })
}
