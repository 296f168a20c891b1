//! One communicator, window, file or the like.

use super::amounts::{Amounts, PeerLists};
use super::array::{Result, in_order};
use super::buffered::Buffered;
use super::epochs::Epochs;
use super::groups::Description;
use super::history::{FirstCollectives, History};
use super::map::Map;
use super::partitions::Partitions;
use super::pool::Id;
use super::traffic::Traffic;
use crate::table::{self, Collective, Given, Group, freeing, purpose};

#[repr(C)]
#[derive(Default)]
pub struct Scope {
    shown: table::Scope,
    description: Description,
    pub(super) history: History,
    pub(super) first_collectives: FirstCollectives,
    pub(super) amounts: Amounts,
    pub(super) neighbours: PeerLists,
    pub(super) traffic: Traffic,
    pub(super) epochs: Epochs,
    pub(super) buffered: Buffered,
    pub(super) partitions: Partitions,
    /// The scope that counts its changes of hints.
    pub(super) hints: Option<Id<Scope>>,
    /// The number and function of a file's split collective that has begun.
    pub(super) split_collective: Option<(u64, u16)>,
    /// How many partitioned sends and receives it has made with each envelope.
    pub(super) partitioned_counts: Map<u64>,
}

impl Default for table::Scope {
    fn default() -> Self {
        Self {
            kind: 0,
            rank: 0,
            handle: 0,
            identity: 0,
            inexact: 0,
            freeing: freeing::NOT_FREED,
            group: Group::default(),
            remote_group: Group::default(),
            purpose: purpose::OBJECT,
            made_by: 0,
            made_at: 0,
            name: [0; _],
        }
    }
}

impl Scope {
    /// For one that is free.
    pub fn show(&mut self, description: Description, identity: u64, purpose: u32) {
        let shown = &mut self.shown;
        (shown.rank, shown.identity, shown.purpose) = (description.rank, identity, purpose);
        (shown.group, shown.remote_group) = (description.own.shown(), description.remote.shown());
        in_order();
        shown.kind = description.kind;
        self.description = description;
    }

    pub fn hide(&mut self) {
        self.shown.kind = 0;
        in_order();
    }

    pub fn shown(&self) -> &table::Scope {
        &self.shown
    }

    pub fn description(&self) -> &Description {
        &self.description
    }

    pub fn name(&self) -> &[u8] {
        self.shown.name.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The name ends at its first zero, if it has one.
    pub fn set_name(&mut self, name: &[u8]) {
        let length = name.len().min(self.shown.name.len() - 1);
        self.shown.name[length..].fill(0);
        self.shown.name[..length].copy_from_slice(&name[..length]);
    }

    pub fn become_object(&mut self, handle: u64, made_by: u16, made_at: u64) {
        let shown = &mut self.shown;
        (shown.handle, shown.purpose, shown.made_by, shown.made_at) =
            (handle, purpose::OBJECT, made_by.into(), made_at);
    }

    pub fn set_freeing(&mut self, freeing: u32) {
        self.shown.freeing = freeing;
    }

    /// Some receive on it may or may not have taken a message.
    pub fn lose_count(&mut self) {
        self.shown.inexact = 1;
    }

    /// Returns its number.
    #[inline(always)]
    pub fn count_collective(&mut self, function: u16, root: i32, given: Given) -> Result<u64> {
        let collective = Collective { number: self.history.count() + 1, root, function: function.into(), given };
        self.first_collectives.offer(self.history.add(collective))?;
        Ok(collective.number)
    }

    /// One whose arguments MPI has refused does not count, as no other member has seen it.
    pub fn fail_collective(&mut self, number: u64, was_refused: bool) {
        self.history.note_return();
        if was_refused && self.history.count() == number {
            self.history.withdraw();
            self.first_collectives.withdraw(number);
            self.amounts.withdraw(number);
        } else {
            self.history.note_failure(number);
        }
    }
}
