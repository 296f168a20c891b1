//! What is learned of an MPICH's communicators, datatypes and requests.
//!
//! Variables are given by their distance from the symbol [`ANCHOR`].

use crate::runtime::learned::learned_offsets;
use crate::runtime::mpich::layout::{CommunicatorFields, INTERNAL_BITS, RankMap};

/// A function that MPICH's `mpi.h` names, so even a fully stripped build has it. Code lies below variables.
pub const ANCHOR: &str = "MPIR_Dup_fn";

learned_offsets! {
    /// A pool is given by the address of its table of blocks.
    Pools in "mpiq_learned_mpich" {
        communicators,
        requests,
        datatypes,
        /// How many objects a block of each holds.
        communicator_block,
        request_block,
        // In a pool.
        object_size,
        direct,
        /// In a datatype.
        datatype_size,
    } and perhaps {
        /// In a pool: how many objects it has, and then how many of those are free.
        counts,
        /// From one virtual interface's pool of requests to the next.
        request_pool_size,
        direct_datatypes,
    }
}

learned_offsets! {
    Communicator in "mpiq_learned_mpich" {
        /// The first of the built-in ones.
        world,
        name,
        rank,
        local_size,
        remote_size,
        kind,
        send_context,
        context_width,
        local_map,
        remote_map,
    } and perhaps {
        /// From 5.0, the maps are pointers to groups, which have their members here.
        group_map,
    }
}

learned_offsets! {
    Request in "mpiq_learned_mpich" {
        kind,
        counter_pointer,
        counter,
        status,
    } and perhaps {
        communicator,
    }
}

learned_offsets! {
    Variables in "mpiq_learned_mpich" {} and perhaps {
        world_model_state,
        /// Counts open sessions, and `MPI_Init` as one.
        init_count,
        thread_level,
        job_size,
        node_size,
    }
}

impl Communicator {
    pub fn fields(&self) -> CommunicatorFields {
        CommunicatorFields {
            internal_bits: INTERNAL_BITS,
            name: self.name,
            rank: self.rank,
            remote_size: self.remote_size,
            send_context: self.send_context,
            receive_context: self.send_context + self.context_width,
            context_width: self.context_width.clamp(2, 4),
            kind_and_local_size: Some((self.kind, self.local_size)),
            helpers: Vec::new(),
            next_schedule_tag: None,
        }
    }

    pub fn rank_map(&self) -> RankMap {
        let (remote, local) = (self.remote_map, self.local_map);
        match self.group_map {
            Some(use_map) => RankMap::Groups { remote, local, use_map, map: use_map + 8 },
            None => RankMap::Formula { remote, local, mode: 0, job: 4, regular: 12, irregular: 24 },
        }
    }
}
