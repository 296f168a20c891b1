//! The beginning and end of MPI in a rank: its world, its sessions, and what it leaves unfinished.

use super::groups::{Description, Members};
use super::lane_state::LANE_STATE;
use super::last_datatype::LastDatatype;
use super::pool::{address, in_order};
use super::records::{Operation, ScopeId};
use super::scopes::Lineage;
use super::state::Book;
use crate::mpi::abi::Abi;
use crate::mpi::queries::World;
use crate::mpi::signature::{self, NAMES};
use crate::table::{ANY, flag, operation, phase};

const MAX_REPORTED: usize = 8;

/// `MPI_COMM_WORLD` or a session, which has just become usable.
pub struct Opening {
    pub world: World,
    pub rank: i32,
    pub size: i32,
    pub allows_many_threads: bool,
}

impl Book {
    /// `stopped` is what the table says of that field.
    pub fn begin(&mut self, abi: &Abi, stopped: u64) {
        let none = self.scopes.take();
        self.allocated(none.filter(|&none| none == ScopeId::FIRST));
        self.null_communicator = abi.null_communicator;
        let table = &mut self.table;
        (table.null_request, table.handle_size) = (abi.null_request as u64, abi.constants.handle_size as u64);
        table.stopped = stopped;
        table.operations = self.operations.shown_address();
        table.scopes = self.scopes.shown_address();
        table.threads = self.threads.shown_address();
        table.detailed_peers = self.peers.detailed.shown_address();
        table.brief_peers = self.peers.brief.shown_address();
        (table.lane, table.lane_state) = (address(&self.lane), address(&LANE_STATE));
        (table.patterns, table.pattern_size) = self.known_calls.shown_address();
        (table.operators, table.datatype_names) =
            (abi.operators.map(|handle| handle as u64), address(&self.datatype_names));
        let header = &mut table.header;
        (header.call_names, header.call_count) = (address(NAMES.as_ptr()), NAMES.len() as u32);
        (header.finished_mask, header.finished_value) = (abi.finished_mask as u64, abi.finished_value as u64);
        header.abi = abi.kind;
    }

    pub fn open(&mut self, abi: &Abi, Opening { world, rank, size, allows_many_threads }: Opening) {
        let header = &mut self.table.header;
        (header.world_rank, header.world_size) = (rank, size);
        header.thread_multiple |= u32::from(allows_many_threads);
        let room = self.open_worlds.try_reserve(1).ok();
        if self.allocated(room).is_none() || self.open_worlds.contains(&world) {
            return;
        }
        let after_communicator = usize::from(matches!(self.world(), Some(World::Communicator(_))));
        self.open_worlds.insert(after_communicator, world);
        if let World::Communicator(world) = world {
            let all = Description::intra(rank, Members::strided(0, size as u32, 1));
            self.add_object(all, Lineage::Fixed(u64::MAX), world, b"MPI_COMM_WORLD");
            let own = Description::intra(0, Members::strided(rank, 1, 0));
            self.add_object(own, Lineage::Fixed(u64::MAX - 1), abi.own, b"MPI_COMM_SELF");
        }
    }

    pub fn set_phase(&mut self, phase: u32) {
        in_order();
        self.table.header.phase = phase;
        self.advance();
    }

    /// Something that is open, through which to ask for all ranks.
    pub fn world(&self) -> Option<World> {
        self.open_worlds.first().copied()
    }

    pub fn has_session(&self) -> bool {
        self.open_worlds.iter().any(|world| matches!(world, World::Session(_)))
    }

    /// While something else stays open, the rank can still communicate, and so keeps its phase.
    pub fn begin_closing(&mut self, closed: World) {
        if let Some(place) = self.open_worlds.iter().position(|&open| open == closed) {
            self.open_worlds[place..].rotate_left(1);
        }
        self.set_phase(if self.open_worlds.len() > 1 { phase::RUNNING } else { phase::FINALIZING });
    }

    /// If that was the last, returns what to tell the user of requests that were never completed.
    pub fn close(&mut self, closed: World) -> Option<String> {
        self.open_worlds.retain(|&open| open != closed);
        if !self.open_worlds.is_empty() {
            self.set_phase(phase::RUNNING);
            return None;
        }
        self.set_phase(phase::FINISHED);
        let report = self.unfinished_requests();
        // A later session may be given the same handles.
        self.known_calls.forget(&mut self.scopes, |_| true);
        self.last_datatype = LastDatatype::NONE;
        for id in self.operations.ids() {
            let Operation { shown, location, .. } = self.operations[id];
            let request = (shown.kind != 0).then(|| self.take_request(shown.request as usize, location)).flatten();
            request.into_iter().for_each(|request| self.free_request(request));
        }
        Some(report)
    }

    fn describe(&self, record: &Operation) -> String {
        let shown = &record.shown;
        let number = |number: i32| if number == ANY { "any".into() } else { number.to_string() };
        let name = String::from_utf8_lossy(self.name(record.scope())).escape_debug().to_string();
        let envelope = match shown.kind {
            operation::SEND => format!(" to {}, tag {},", shown.peer, shown.tag),
            operation::RECEIVE => format!(" from {}, tag {},", number(shown.peer), number(shown.tag)),
            _ => String::new(),
        };
        let scope = if name.is_empty() { "an unnamed communicator" } else { &name };
        format!("{}{envelope} on {scope}", signature::name(shown.call))
    }

    fn unfinished_requests(&self) -> String {
        let is_unfinished = |record: &&Operation| {
            [operation::SEND, operation::RECEIVE, operation::COLLECTIVE].contains(&record.shown.kind)
                && !record.has(flag::INACTIVE | flag::IN_BUFFER)
        };
        let mut unfinished = self.operations.ids().map(|id| &self.operations[id]).filter(is_unfinished);
        let start = format!("mpiq: rank {} never completed", self.table.header.world_rank);
        let first = unfinished.by_ref().take(MAX_REPORTED);
        let mut report: String =
            first.map(|record| format!("{start} a request: {}\n", self.describe(record))).collect();
        if let more @ 1.. = unfinished.count() {
            report += &format!("{start} {more} more requests\n");
        }
        report
    }
}
