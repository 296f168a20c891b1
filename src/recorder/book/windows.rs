//! Locks and active-target synchronisation on windows.
//!
//! The second is recorded as the messages that it amounts to: `MPI_Win_post` sends one to each
//! origin, and `MPI_Win_complete` one to each target.

use super::operations::Posting;
use super::pool::try_push;
use super::records::{Operation, ScopeId, ThreadId};
use super::state::Book;
use crate::table::{ANY, flag, operation};

/// The tags of those messages.
#[derive(Clone, Copy)]
pub enum Epoch {
    Posted = 0,
    Completed = 1,
}

/// Some of a window's locks and synchronisations.
#[derive(Clone, Copy)]
pub enum Epochs {
    /// On one rank, or on any.
    Locks(i32),
    Expected(Epoch),
}

impl Epochs {
    fn holds(self, record: &Operation) -> bool {
        let shown = &record.shown;
        match self {
            Self::Locks(target) => {
                shown.kind == operation::LOCK && (target == ANY || [ANY, target].contains(&shown.peer))
            }
            Self::Expected(epoch) => shown.kind == operation::RECEIVE && shown.tag == epoch as i32,
        }
    }
}

impl Book {
    fn add_epoch(&mut self, thread: ThreadId, window: ScopeId, posting: Posting) -> Option<()> {
        let id = self.post(thread, window, posting)?;
        let pushed = try_push(&mut self.scopes[window].epochs, id);
        self.allocated(pushed)
    }

    pub fn add_lock(&mut self, thread: ThreadId, window: ScopeId, target: i32, flags: u16) {
        self.add_epoch(thread, window, Posting { kind: operation::LOCK, flags, peer: target, ..Posting::default() });
    }

    pub fn expect_epoch(&mut self, thread: ThreadId, window: ScopeId, peer: i32, epoch: Epoch) {
        self.add_epoch(
            thread,
            window,
            Posting { kind: operation::RECEIVE, peer, tag: epoch as i32, ..Posting::default() },
        );
    }

    pub fn announce_epoch(&mut self, window: ScopeId, peer: i32, epoch: Epoch) {
        self.count_send(window, peer, epoch as i32, 0);
    }

    pub fn announce_completion(&mut self, window: ScopeId) {
        for index in 0..self.scopes[window].epochs.len() {
            let record = &self.operations[self.scopes[window].epochs[index]];
            if Epochs::Expected(Epoch::Posted).holds(record) {
                self.announce_epoch(window, record.shown.peer, Epoch::Completed);
            }
        }
    }

    fn change_epochs(&mut self, window: ScopeId, epochs: Epochs, change: impl Fn(&mut Operation)) {
        for &id in &self.scopes[window].epochs {
            if epochs.holds(&self.operations[id]) {
                change(&mut self.operations[id]);
            }
        }
    }

    /// Notes data that a flush, an unlock or `MPI_Win_complete` may have to move.
    pub fn add_access(&mut self, window: ScopeId, target: i32, bytes: u64) {
        for &id in &self.scopes[window].epochs {
            let record = &mut self.operations[id];
            let is_exposure = Epochs::Expected(Epoch::Posted).holds(record) && record.shown.peer == target;
            if is_exposure || Epochs::Locks(target).holds(record) {
                record.shown.bytes = record.shown.bytes.saturating_add(bytes);
            }
        }
    }

    pub fn await_epochs(&mut self, thread: ThreadId, window: ScopeId, epochs: Epochs) {
        let (tid, progress) = (self.threads[thread].shown.tid, self.progress());
        self.change_epochs(window, epochs, |record| {
            (record.shown.waiter, record.shown.polled_at) = (tid, progress);
            record.shown.flags |= flag::AWAITED;
        });
    }

    pub fn keep_epochs(&mut self, window: ScopeId, epochs: Epochs) {
        self.change_epochs(window, epochs, |record| record.shown.flags &= !flag::AWAITED);
    }

    pub fn end_epochs(&mut self, window: ScopeId, epochs: Epochs) {
        let mut all = std::mem::take(&mut self.scopes[window].epochs);
        all.retain(|&id| {
            let ends = epochs.holds(&self.operations[id]);
            if ends && matches!(epochs, Epochs::Expected(_)) {
                self.end_receive(id, None);
            } else if ends {
                self.retire(id);
            }
            !ends
        });
        self.scopes[window].epochs = all;
    }
}
