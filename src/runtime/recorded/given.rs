//! Where collectives were called and what with, and the last error.

use super::scan::{Names, Scan, address, world_root};
use crate::ranks::MAX_RANKS;
use crate::recorder_table::{self as table, form};
use crate::runtime::model::{self, CallIndex, Collective, Communicator, Data, Form, Stretch};
use crate::runtime::{Error, Result};

/// Where every member has a list, one with more stretches is left out, lest a job's grow as the square of its size.
const MAX_STRETCHES: usize = 256;
const MAX_NEIGHBOURS: u64 = 4096;
const USERS_OPERATOR: &str = "an operator of the program's";

/// MPI is about to refuse a negative count.
fn unless_negative(count: u64) -> u64 {
    count.cast_signed().max(0).cast_unsigned()
}

impl Scan<'_> {
    pub fn names(&mut self) -> Result<()> {
        let (memory, calls) = (self.memory, &mut self.process.calls);
        let handle = |index| memory.uint(at!(self.table, Table.operators) + 8 * index as u64, 8);
        self.names.operators = (0..table::OPERATORS.len()).map(handle).collect::<Result<_>>()?;
        self.names.first_operator = calls.len();
        calls.extend(table::OPERATORS.into_iter().chain([USERS_OPERATOR]).map(model::padded));
        self.names.first_datatype = calls.len();
        let datatypes = address(memory, at!(self.table, Table.datatype_names))?;
        for index in 0..memory.uint(at!(self.table, Table.datatype_count), 8)?.min(table::DATATYPE_NAMES as u64) {
            memory.read(datatypes + index * table::CALL_NAME_SIZE as u64, calls.push_mut([0; _]))?;
        }
        Ok(())
    }

    pub fn last_error(&mut self) -> Result<()> {
        let (memory, record) = (self.memory, at!(self.table, Table.last_error));
        let call = self.call(at!(record, LastError.call), 4)?;
        let error = &mut self.process.last_error;
        (error.call, error.code) = (call, memory.i32(at!(record, LastError.code))?);
        error.site = memory.uint(at!(record, LastError.site), 8)?;
        memory.read(at!(record, LastError.text), error.text.as_flattened_mut())
    }

    pub fn given(&self, record: u64) -> Result<table::Given> {
        let memory = self.memory;
        let data = |record: u64| {
            let form = memory.uint(at!(record, Data.form), 2)? as u16;
            let count = if form == form::UNIFORM { memory.uint(at!(record, Data.count), 8)? } else { 0 };
            let datatype = memory.uint(at!(record, Data.datatype), 2)? as u16;
            Ok(table::Data { count, size: memory.u32(at!(record, Data.size))?, datatype, form })
        };
        Ok(table::Given {
            site: memory.uint(at!(record, Given.site), 8)?,
            operator: memory.uint(at!(record, Given.operator), 8)?,
            sent: data(at!(record, Given.sent))?,
            received: data(at!(record, Given.received))?,
        })
    }

    /// `scope` is the address of the communicator's record.
    pub fn add_given(
        &self,
        scope: u64,
        given: table::Given,
        communicator: &mut Communicator,
        collective: &mut Collective,
    ) -> Result<()> {
        (collective.site, collective.operator) = (given.site, self.operator(given.operator));
        let lists = self.peer_counts(scope, collective.number)?;
        let limit = if collective.root == model::UNKNOWN { MAX_STRETCHES } else { usize::MAX };
        let stretches = &mut communicator.stretches;
        collective.sent = self.data(given.sent, lists.map(|lists| at!(lists, PeerCounts.sent)), limit, stretches)?;
        collective.received =
            self.data(given.received, lists.map(|lists| at!(lists, PeerCounts.received)), limit, stretches)?;
        Ok(())
    }

    fn operator(&self, handle: u64) -> CallIndex {
        let Names { operators, first_operator, .. } = &self.names;
        let index = operators.iter().position(|&known| known == handle).unwrap_or(operators.len());
        if handle == 0 { 0 } else { (first_operator + index) as CallIndex }
    }

    /// The address of a collective's, if they are still kept.
    fn peer_counts(&self, scope: u64, number: u64) -> Result<Option<u64>> {
        for slot in 0..table::PEER_COUNTS {
            let entry = at!(scope, Scope.peer_counts) + (slot * size_of::<table::PeerCounts>()) as u64;
            if self.memory.uint(at!(entry, PeerCounts.number), 8)? == number {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    fn data(&self, data: table::Data, list: Option<u64>, limit: usize, all: &mut Vec<Stretch>) -> Result<Data> {
        let datatype = match usize::from(data.datatype) {
            0 => 0,
            number => (self.names.first_datatype + number - 1) as CallIndex,
        };
        let item = Data { datatype, size: data.size, ..Data::default() };
        // The lane notes a datatype even if no item of it is exchanged, and then it need not match another's.
        let item_unless = |is_empty| if is_empty { Data::default() } else { item };
        Ok(match (data.form, list) {
            (form::UNIFORM, _) => {
                let count = unless_negative(data.count);
                Data { form: Form::Uniform, count, ..item_unless(count == 0) }
            }
            (form::PER_PEER, Some(list)) => {
                let mut amounts = self.list(list, MAX_RANKS.into())?.unwrap_or_default();
                amounts.iter_mut().for_each(|amount| *amount = unless_negative(*amount));
                let item = item_unless(amounts.iter().all(|&amount| amount == 0));
                let stretches =
                    amounts.chunk_by(u64::eq).map(|same| Stretch { peers: same.len() as u64, bytes: same[0] });
                let first = all.len();
                all.extend(stretches);
                let count = all.len() - first;
                all.truncate(if count > limit { first } else { usize::MAX });
                let form = if count > limit { Form::Unknown } else { Form::PerPeer };
                Data { form, count: count as u64, first_stretch: first as u64, ..item }
            }
            _ => Data::default(),
        })
    }

    /// `None` if it is not there, or is longer than `limit`.
    fn list(&self, list: u64, limit: u64) -> Result<Option<Vec<u64>>> {
        let (start, length) =
            (self.memory.uint(at!(list, List.address), 8)?, self.memory.uint(at!(list, List.length), 8)?);
        if length > MAX_RANKS.into() {
            return Err(Error::Damaged("a list of the recorder's has an absurd length"));
        } else if start == 0 || length > limit {
            return Ok(None);
        }
        (0..length).map(|index| self.memory.uint(start.wrapping_add(8 * index), 8)).collect::<Result<_>>().map(Some)
    }

    pub fn add_neighbours(&self, scope: u64, communicator: &mut Communicator) -> Result<()> {
        let in_world = |rank: u64| communicator.group.as_ref()?.get(rank.try_into().ok()?);
        let in_world = |list: Vec<u64>| {
            list.into_iter().map(|rank| in_world(rank).map_or(model::UNKNOWN, |rank| rank as i32)).collect()
        };
        if let Some(sources) = self.list(at!(scope, Scope.sources), MAX_NEIGHBOURS)? {
            let destinations = self.list(at!(scope, Scope.destinations), MAX_NEIGHBOURS)?;
            communicator.neighbours = destinations.map(|destinations| [sources, destinations].map(in_world));
        }
        Ok(())
    }

    pub fn add_debuts(&self, scope: u64, communicator: &mut Communicator) -> Result<()> {
        let count = self.memory.uint(at!(scope, Scope.debut_count), 8)?;
        for slot in 0..count.min(table::DEBUTS as u64) {
            let entry = at!(scope, Scope.debuts) + slot * size_of::<table::Debut>() as u64;
            let debut = Collective {
                number: self.memory.uint(at!(entry, Debut.number), 8)?,
                site: self.memory.uint(at!(entry, Debut.site), 8)?,
                root: world_root(communicator, self.memory.i32(at!(entry, Debut.root))?),
                call: self.call(at!(entry, Debut.call), 4)?,
                ..Collective::default()
            };
            communicator.debuts.extend((1..=communicator.collective_count).contains(&debut.number).then_some(debut));
        }
        communicator.debuts.sort_by_key(|debut| debut.number);
        communicator.has_older_debuts = count > table::DEBUTS as u64;
        Ok(())
    }
}
