//! Locks and active-target synchronisation on windows.
//!
//! The second is recorded as the messages that it amounts to: `MPI_Win_post` sends one to each
//! origin, and `MPI_Win_complete` one to each target.

use super::array::{Array, Result};
use super::messages::Posting;
use super::scopes::ScopeId;
use super::state::Book;
use super::threads::Thread;
use crate::table::{ANY, LOCKS, operation};

/// Some of a window's epochs. The numbers are the tags of those messages.
#[derive(Clone, Copy, PartialEq)]
#[repr(i32)]
pub enum Epoch {
    Lock = LOCKS,
    Posted = 0,
    Completed = 1,
}

impl Book {
    pub fn add_epoch(&mut self, thread: &mut Thread, window: ScopeId, epoch: Epoch, peer: i32, flags: u16) -> Result {
        let (kind, tag) = if epoch == Epoch::Lock { (operation::LOCK, 0) } else { (operation::RECEIVE, epoch as i32) };
        let epoch = self.start(thread, window, Posting { kind, flags, peer, tag, ..Posting::default() })?;
        self.scopes[window].epochs.add(epoch)
    }

    pub fn announce_epoch(&mut self, window: ScopeId, epoch: Epoch, peer: i32) -> Result {
        self.count_send(window, peer, epoch as i32, 0).map(drop)
    }

    fn peers_in(&mut self, window: ScopeId, epoch: Epoch) -> Result<Array<i32>> {
        let mut peers = Array::new();
        self.scopes[window].epochs.named(ANY, epoch as i32).try_for_each(|epoch| peers.push(epoch.peer).map(drop))?;
        Ok(peers)
    }

    pub fn announce_completion(&mut self, window: ScopeId) -> Result {
        let targets = self.peers_in(window, Epoch::Posted)?;
        targets.iter().try_for_each(|&target| self.announce_epoch(window, Epoch::Completed, target))
    }

    /// Notes data that a flush, an unlock or `MPI_Win_complete` may have to move.
    pub fn add_access(&mut self, window: ScopeId, target: i32, bytes: u64) {
        self.scopes[window].epochs.add_access(target, Epoch::Posted as i32, bytes);
    }

    /// Has the thread's call wait for those with a peer, or with any.
    pub fn await_epochs(&mut self, thread: &mut Thread, window: ScopeId, epoch: Epoch, peer: i32) -> Result {
        let posting = Posting { kind: operation::EPOCHS, peer, tag: epoch as i32, ..Posting::default() };
        let wait = self.start(thread, window, posting)?;
        thread.call_mut().add(wait);
        Ok(())
    }

    /// Notes a test of them that has found nothing.
    pub fn poll_epochs(&mut self, thread: &mut Thread, window: ScopeId, epoch: Epoch) {
        let mark = (thread.tid(), self.progress());
        thread.count_poll();
        self.scopes[window].epochs.named(ANY, epoch as i32).for_each(|epoch| (epoch.poller, epoch.polled_at) = mark);
    }

    pub fn end_epochs(&mut self, window: ScopeId, epoch: Epoch, peer: i32) -> Result {
        if epoch != Epoch::Lock {
            for &peer in self.peers_in(window, epoch)?.iter() {
                self.scopes.count(window, peer, epoch as i32, |class| class.received.add(epoch as i32, 1))?;
            }
        }
        self.scopes[window].epochs.end(peer, epoch as i32);
        Ok(())
    }
}
