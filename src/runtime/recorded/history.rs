//! A scope's last collectives: those in its history, and the repeats that follow them.

use super::scan::{Scan, Version, address, world_root};
use crate::recorder_table::{self as table, HISTORY, PATTERNS, REPEATS, Repeat};
use crate::runtime::model::{Collective, Communicator};
use crate::runtime::{Error, Result};

impl Scan<'_> {
    /// `scope` is the address of the communicator's record.
    pub fn add_history(&self, scope: u64, communicator: &mut Communicator) -> Result<()> {
        let count = communicator.collective_count;
        let settled_count = match self.version {
            Version::Current => self.memory.uint(at!(scope, Scope.settled_count), 8)?.min(count),
            _ => count,
        };
        let forgotten_count = count.saturating_sub(HISTORY as u64);
        for slot in 0..HISTORY {
            let entry = at!(scope, Scope.history) + (slot * size_of::<table::Collective>()) as u64;
            let number = self.memory.uint(at!(entry, Collective.number), 8)?;
            if forgotten_count < number && number <= settled_count {
                self.add_settled(scope, entry, number, communicator)?;
            }
        }
        table::unsettled(settled_count, count).try_for_each(|number| self.add_repeat(scope, number, communicator))
    }

    fn add_settled(&self, scope: u64, entry: u64, number: u64, communicator: &mut Communicator) -> Result<()> {
        let root = world_root(communicator, self.memory.i32(at!(entry, Collective.root))?);
        let call = self.call(at!(entry, Collective.call), 4)?;
        let mut collective = Collective { number, root, call, ..Collective::default() };
        if self.version != Version::First {
            let given = at!(scope, Scope.given) + number % HISTORY as u64 * size_of::<table::Given>() as u64;
            self.add_given(scope, self.given(given)?, communicator, &mut collective)?;
        }
        communicator.collectives.push(collective);
        Ok(())
    }

    fn add_repeat(&self, scope: u64, number: u64, communicator: &mut Communicator) -> Result<()> {
        let repeat = self.repeat(at!(scope, Scope.repeats) + number % REPEATS as u64 * size_of::<Repeat>() as u64)?;
        let pattern = self.pattern(repeat.pattern)?;
        let root = world_root(communicator, repeat.root);
        let call = self.call(at!(pattern, Pattern.call.call), 2)?;
        let mut collective = Collective { number, root, call, ..Collective::default() };
        let given = repeat.given(self.given(at!(pattern, Pattern.given))?);
        self.add_given(scope, given, communicator, &mut collective)?;
        communicator.collectives.push(collective);
        Ok(())
    }

    fn repeat(&self, record: u64) -> Result<Repeat> {
        let memory = self.memory;
        Ok(Repeat {
            pattern: memory.u32(at!(record, Repeat.pattern))?,
            root: memory.i32(at!(record, Repeat.root))?,
            sent: memory.i32(at!(record, Repeat.sent))?,
            received: memory.i32(at!(record, Repeat.received))?,
        })
    }

    /// Gives its address.
    fn pattern(&self, index: u32) -> Result<u64> {
        if index as usize >= PATTERNS {
            return Err(Error::Damaged("a recorded collective repeats no known one"));
        }
        let size = self.memory.u32(at!(self.table, Table.pattern_size))?;
        Ok(address(self.memory, at!(self.table, Table.patterns))? + u64::from(index) * u64::from(size))
    }
}
