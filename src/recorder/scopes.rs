//! Making, naming and freeing communicators, windows and files.
//!
//! All members give a new one the same identity without a message, from what they all know: its
//! groups, and either its parent's identity and count of collectives, or how many they made before.

use crate::abi::{self, ask, out};
use crate::call::Call;
use crate::collectives;
use crate::state::{self, Scope, State, abi};
use crate::store::{Array, Pool, Ref, in_order};
use crate::table::{self, NOBODY, scope};
use std::ffi::CStr;

#[derive(Default)]
struct Members {
    group: table::Group,
    list: Option<Array<i32>>,
    hash: u64,
}

fn mix(one: u64, other: u64) -> u64 {
    let mixed = (one ^ other.rotate_left(31)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(other);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// The ranks in `into` of a group's members; negative for those that it does not hold.
pub fn translate(group: usize, into: usize) -> Option<Array<i32>> {
    let mut size = 0i32;
    ask(c"PMPI_Group_size", &[group, out(&mut size)]).filter(|()| size > 0)?;
    let (mut own, mut translated) = (Array::new(size as usize)?, Array::new(size as usize)?);
    own.iter_mut().zip(0..).for_each(|(rank, number)| *rank = number);
    ask(c"PMPI_Group_translate_ranks", &[group, size as usize, out(&mut own[0]), into, out(&mut translated[0])])?;
    Some(translated)
}

/// Lends the group that a function gives for a handle.
pub fn with_group<T>(function: &CStr, handle: usize, body: impl FnOnce(usize) -> Option<T>) -> Option<T> {
    let mut group = 0usize;
    ask(function, &[handle, out(&mut group)])?;
    let result = body(group);
    ask(c"PMPI_Group_free", &[out(&mut group)]);
    result
}

impl Members {
    fn strided(first: i32, size: u32, stride: i32) -> Self {
        let group = table::Group { first, size, stride, ..table::Group::default() };
        Self { group, list: None, hash: mix(mix(first as u64, size.into()), stride as u64) }
    }

    fn listed(mut list: Array<i32>) -> Self {
        let (first, size, stride) = (list[0], list.len() as u32, list.get(1).map_or(0, |second| second - list[0]));
        if list.iter().all(|&rank| rank >= 0) && list.windows(2).all(|pair| pair[1] - pair[0] == stride) {
            return Self::strided(first, size, stride);
        }
        let hash = list.iter().fold(1, |hash, &rank| mix(hash, rank as u64));
        Self {
            group: table::Group { list: out(&mut list[0]) as u64, size, ..table::Group::default() },
            list: Some(list),
            hash,
        }
    }

    fn ask(function: &CStr, communicator: usize) -> Option<Self> {
        let in_world = |group| with_group(c"PMPI_Comm_group", abi().world, |world| translate(group, world));
        with_group(function, communicator, in_world).map(Self::listed)
    }

    fn copy(group: table::Group, list: &[i32]) -> Option<Self> {
        if list.is_empty() {
            return Some(Self::strided(group.first, group.size, group.stride));
        }
        let mut copy = Array::new(list.len())?;
        copy.copy_from_slice(list);
        Some(Self::listed(copy))
    }
}

/// What tells a scope from others with the same groups.
#[derive(Clone, Copy)]
enum Lineage {
    Fixed(u64),
    /// No parent's collective made it. Members make those with one label in the same order.
    Counted {
        label: u64,
    },
}

struct Description {
    kind: u32,
    rank: i32,
    sides: [Members; 2],
}

impl Description {
    fn ask(communicator: usize) -> Option<Self> {
        let (mut is_inter, mut rank) = (0i32, 0i32);
        ask(c"PMPI_Comm_test_inter", &[communicator, out(&mut is_inter)])?;
        ask(c"PMPI_Comm_rank", &[communicator, out(&mut rank)])?;
        let remote =
            if is_inter == 0 { Members::default() } else { Members::ask(c"PMPI_Comm_remote_group", communicator)? };
        Some(Self {
            kind: if is_inter == 0 { scope::INTRA } else { scope::INTER },
            rank,
            sides: [Members::ask(c"PMPI_Comm_group", communicator)?, remote],
        })
    }

    fn copy(parent: Ref<Scope>, kind: Option<u32>) -> Option<Self> {
        let sides = [
            Members::copy(parent.shown.group, &parent.lists[0])?,
            Members::copy(parent.shown.remote_group, &parent.lists[1])?,
        ];
        Some(Self { kind: kind.unwrap_or(parent.shown.kind), rank: parent.shown.rank, sides })
    }

    fn add(self, state: &mut State, handle: usize, lineage: Lineage) -> Option<()> {
        let [own, remote] = self.sides;
        let groups = mix(own.hash.min(remote.hash), own.hash.max(remote.hash));
        let lineage = match lineage {
            Lineage::Fixed(lineage) => lineage,
            Lineage::Counted { label } => {
                let made_before = state.private.made.entry(mix(groups, label)).and_modify(|count| *count += 1);
                mix(label, *made_before.or_default())
            }
        };
        // MPI has given out this handle again, so whatever had it was freed behind our back.
        forget(state, handle);
        let mut record = state.private.scopes.take(&mut state.table.scopes)?;
        record.shown = table::Scope {
            kind: 0,
            rank: self.rank,
            handle: handle as u64,
            identity: mix(groups, lineage).max(1),
            inexact: 0,
            freed: 0,
            group: own.group,
            remote_group: remote.group,
            collective_count: 0,
            history: Default::default(),
            name: [0; 128],
            last_failed_collective: 0,
        };
        (record.lists, record.users, record.epochs) =
            ([own.list, remote.list].map(|list| list.unwrap_or(Array::EMPTY)), 0, None);
        in_order();
        record.shown.kind = self.kind;
        state.private.by_handle.insert(handle, record)
    }
}

fn add(description: Option<Description>, handle: usize, lineage: Lineage) {
    state::with(|state| {
        let added = description.and_then(|description| description.add(state, handle, lineage));
        state.allocated(added);
    });
}

pub fn add_built_in(world_rank: i32, world_size: i32) {
    for (handle, rank, members, lineage) in [
        (abi().world, world_rank, Members::strided(0, world_size as u32, 1), u64::MAX),
        (abi().own, 0, Members::strided(world_rank, 1, 0), u64::MAX - 1),
    ] {
        add(
            Some(Description { kind: scope::INTRA, rank, sides: [members, Members::default()] }),
            handle,
            Lineage::Fixed(lineage),
        );
        read_name(c"PMPI_Comm_get_name", handle);
    }
}

fn set_name(handle: usize, name: &[u8]) {
    state::with(|state| {
        let Some(mut scope) = state.scope(handle) else { return };
        scope.shown.name = std::array::from_fn(|index| name.get(index).copied().filter(|_| index < 127).unwrap_or(0));
    });
}

fn read_name(function: &CStr, handle: usize) {
    let (mut name, mut length) = ([0u8; 512], 0i32);
    if ask(function, &[handle, out(&mut name), out(&mut length)]).is_some() {
        set_name(handle, &name);
    }
}

/// `getter` reads back the name as MPI has kept it.
pub fn rename(call: &mut Call, getter: &CStr) -> i32 {
    let result = call.forward();
    if result == 0 {
        read_name(getter, call.handle(0));
    }
    result
}

/// What all members of a parent know of the collective that it is about to begin.
fn next_lineage(parent: usize) -> Option<(Ref<Scope>, u64)> {
    state::with(|state| {
        state.scope(parent).map(|parent| (parent, mix(parent.shown.identity, parent.shown.collective_count + 1)))
    })
}

/// How a call makes a communicator. Each names the argument that is the parent.
#[derive(Clone, Copy)]
pub enum Making {
    Duplicate,
    DuplicateLater,
    /// The new one's members are all members of the parent.
    Part(usize),
    /// It has members that the parent has not.
    Bridge(usize),
    /// Only its own members take part, and a parent and a tag tell their calls from others.
    Tagged,
    /// The same with a string, which is this argument.
    Named(usize),
}

fn label(call: &Call, making: Making) -> u64 {
    match making {
        Making::Tagged => {
            let parent = state::with(|state| state.scope(call.handle(0)).map(|parent| parent.shown.identity));
            mix(parent.unwrap_or(0), call.int(2) as u64)
        }
        Making::Named(index) => {
            // SAFETY: MPI has just accepted this string.
            let name = unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(call.arguments[index])) };
            name.to_bytes().iter().fold(1, |hash, &byte| mix(hash, byte.into()))
        }
        _ => 0,
    }
}

pub fn make(call: &mut Call, making: Making, new_index: usize) -> i32 {
    let parent = match making {
        Making::Duplicate | Making::DuplicateLater => call.handle(0),
        Making::Part(index) | Making::Bridge(index) => call.handle(index),
        Making::Tagged | Making::Named(_) => 0,
    };
    let lineage = next_lineage(parent).filter(|_| !matches!(making, Making::Bridge(_)));
    let result = if matches!(making, Making::DuplicateLater) {
        collectives::begin_on(call, parent, NOBODY)
    } else {
        collectives::on(call, parent, NOBODY)
    };
    let handle = if result == 0 { abi().handle_at(call.arguments[new_index], 0) } else { 0 };
    let description = match (making, lineage) {
        _ if [0, abi().null_communicator].contains(&handle) => return result,
        (Making::Duplicate | Making::DuplicateLater, Some((parent, _))) => Description::copy(parent, None),
        // It may not be asked anything yet.
        (Making::DuplicateLater, None) => return result,
        _ => Description::ask(handle),
    };
    let counted = || Lineage::Counted { label: label(call, making) };
    add(description, handle, lineage.map_or_else(counted, |(_, lineage)| Lineage::Fixed(lineage)));
    if !matches!(making, Making::DuplicateLater) {
        read_name(c"PMPI_Comm_get_name", handle);
    }
    result
}

/// A window or file has its communicator's group, and its handle is the last argument.
pub fn make_object(call: &mut Call, kind: u32, parent_index: usize) -> i32 {
    let (parent, place) = (call.handle(parent_index), call.arguments[call.before_last(0)]);
    let lineage = next_lineage(parent);
    let result = collectives::on(call, parent, NOBODY);
    if let (0, Some((parent, lineage))) = (result, lineage) {
        let handle = handle_of(kind, place);
        add(Description::copy(parent, Some(kind)), handle, Lineage::Fixed(lineage));
        if kind == scope::FILE {
            // SAFETY: MPI has just opened the file of this name.
            let path = unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(call.arguments[1])) }.to_bytes();
            set_name(handle, path.rsplit(|&byte| byte == b'/').next().unwrap_or(path));
        }
    }
    result
}

fn handle_of(kind: u32, place: usize) -> usize {
    if kind == scope::FILE { abi::pointer_at(place, 0) } else { abi().handle_at(place, 0) }
}

/// Other members may still be in a collective that this one has finished.
fn remember_freed(table: &mut table::Table, scope: &table::Scope) {
    let entry = &mut table.freed[table.freed_count as usize % table::FREED];
    table.freed_count += 1;
    entry.identity = 0;
    in_order();
    entry.collective_count = scope.collective_count;
    in_order();
    entry.identity = scope.identity;
    in_order();
}

fn forget(state: &mut State, handle: usize) {
    let Some(mut scope) = state.private.by_handle.remove(handle, |_| true) else { return };
    state.private.lane_peers.fill(None);
    // Polling on it has ended.
    for mut thread in Pool::<state::Caller>::all(&state.table.threads).collect::<Vec<_>>() {
        thread.probe.take_if(|probe| probe.scope == Some(scope)).into_iter().for_each(|probe| state.retire(probe));
    }
    while let Some(epoch) = scope.epochs {
        scope.epochs = epoch.partner;
        state.retire(epoch);
    }
    remember_freed(state.table, &scope.shown);
    scope.shown.freed = 1;
    if scope.users == 0 {
        state.drop_scope(scope);
    }
}

/// `waits` is false for `MPI_Comm_free`, which is collective only on paper.
pub fn free(call: &mut Call, kind: u32, waits: bool) -> i32 {
    let handle = handle_of(kind, call.arguments[0]);
    let identity = |state: &mut State| state.scope(handle).map(|scope| scope.shown.identity);
    let before = state::with(identity);
    let result = collectives::on(call, if waits { handle } else { 0 }, NOBODY);
    // Another thread may have been given the handle by now.
    state::with(|state| (result == 0 && identity(state) == before).then(|| forget(state, handle)));
    result
}
