//! Whether the program's own values are read, and kept.

use crate::snapshot::Snapshot;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variables {
    #[default]
    None,
    Locals,
}

impl Variables {
    /// A saved snapshot may hold values, which are shown and passed on only if they are asked for.
    pub fn drop_unwanted(self, snapshot: &mut Snapshot) {
        if self == Self::None {
            let threads = snapshot.ranks.iter_mut().flat_map(|rank| &mut rank.threads);
            threads.filter_map(|thread| thread.details.as_mut()).for_each(|details| details.locals.clear());
        }
    }
}
