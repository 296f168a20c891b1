//! Every difference between Open MPI's generations, decided by the fields present.

use crate::runtime::memory::Memory;
use crate::runtime::{Error, Lookup, Result};

pub const PML_COMPONENT: &str = "mca_pml_base_selected_component";
/// Where `mca_base_component_t` has its name, in every version.
pub const PML_NAME_OFFSET: u64 = 84;

const MAX_OBJECT_SIZE: u64 = 1 << 16;

/// Symbols are held as addresses, and fields as offsets.
pub struct Layout {
    pub state: u64,
    pub instance_count: Option<u64>,
    pub thread_level: u64,
    pub pml_name: u64,
    pub send_pool: u64,
    pub receive_pool: u64,
    pub opal: Opal,
    pub pool: PoolFields,
    pub communicator: CommunicatorFields,
    pub group: GroupFields,
    pub request: RequestFields,
}

/// The base classes. Their sizes vary by build, and follow from the offsets of what comes after.
pub struct Opal {
    pub object_class: u64,
    pub class_name: u64,
    pub class_size: u64,
    pub object_size: u64,
    pub mutex_size: u64,
    pub pool_item_size: u64,
    pub list_sentinel: u64,
    pub list_length: u64,
    pub list_size: u64,
    pub list_next: u64,
}

pub struct PoolFields {
    pub limit: u64,
    pub allocated: u64,
    pub per_chunk: u64,
    pub item_size: u64,
    pub alignment: u64,
    pub class: u64,
    pub chunks: u64,
}

pub struct CommunicatorFields {
    pub table: u64,
    pub table_size: u64,
    pub null: u64,
    pub size: Option<u64>,
    pub name: u64,
    pub name_is_inline: bool,
    pub context: u64,
    /// From 5.0, whose context is 16 bytes and no longer the slot in the table.
    pub slot: Option<u64>,
    pub rank: u64,
    pub flags: u64,
    pub local_group: u64,
    pub remote_group: u64,
    pub local_communicator: u64,
    pub pml: u64,
}

pub struct GroupFields {
    pub size: u64,
    pub own_rank: u64,
    pub processes: u64,
    pub flags: u64,
    pub parent_and_sparse_data: Option<(u64, u64)>,
    pub process_name: u64,
}

pub struct RequestFields {
    pub state: u64,
    pub complete: u64,
    pub source: u64,
    pub matched_tag: u64,
    pub received: u64,
    pub cancelled: u64,
    pub kind: u64,
    pub communicator: u64,
    pub datatype: u64,
    pub buffer: u64,
    pub count: u64,
    pub peer: u64,
    pub tag: u64,
    pub sequence: u64,
    pub send_bytes: u64,
    pub send_mode: u64,
    pub incoming_bytes: u64,
    pub datatype_size: u64,
}

impl Layout {
    pub fn resolve(lookup: Lookup, table: u64) -> Result<Self> {
        let pool = |field| lookup.need("opal_free_list_t", field);
        let group = |field| lookup.need("ompi_group_t", field);
        Ok(Self {
            communicator: communicator_fields(lookup, table)?,
            state: lookup.need_symbol("ompi_mpi_state")?,
            instance_count: lookup.symbol("ompi_instance_count"),
            thread_level: lookup.need_symbol("ompi_mpi_thread_provided")?,
            pml_name: lookup.need_symbol(PML_COMPONENT)? + PML_NAME_OFFSET,
            send_pool: lookup.need_symbol("mca_pml_base_send_requests")?,
            receive_pool: lookup.need_symbol("mca_pml_base_recv_requests")?,
            opal: opal(lookup)?,
            pool: PoolFields {
                limit: pool("fl_max_to_alloc")?,
                allocated: pool("fl_num_allocated")?,
                per_chunk: pool("fl_num_per_alloc")?,
                item_size: pool("fl_frag_size")?,
                alignment: pool("fl_frag_alignment")?,
                class: pool("fl_frag_class")?,
                chunks: pool("fl_allocations")?,
            },
            group: GroupFields {
                size: group("grp_proc_count")?,
                own_rank: group("grp_my_rank")?,
                processes: group("grp_proc_pointers")?,
                flags: group("grp_flags")?,
                parent_and_sparse_data: group("grp_parent_group_ptr").ok().zip(group("sparse_data").ok()),
                process_name: lookup.need("opal_proc_t", "proc_name")?,
            },
            request: request_fields(lookup)?,
        })
    }
}

fn opal(lookup: Lookup) -> Result<Opal> {
    let list_sentinel = lookup.need("opal_list_t", "opal_list_sentinel")?;
    let list_length = lookup.need("opal_list_t", "opal_list_length")?;
    Ok(Opal {
        object_class: lookup.need("opal_object_t", "obj_class")?,
        class_name: lookup.need("opal_class_t", "cls_name")?,
        class_size: lookup.need("opal_class_t", "cls_sizeof")?,
        object_size: list_sentinel,
        mutex_size: lookup
            .need("opal_free_list_t", "fl_condition")?
            .abs_diff(lookup.need("opal_free_list_t", "fl_lock")?),
        pool_item_size: lookup.need("ompi_request_t", "req_type")?,
        list_sentinel,
        list_length,
        list_size: list_length + lookup.pointer_size(),
        list_next: lookup.need("opal_list_item_t", "opal_list_next")?,
    })
}

fn communicator_fields(lookup: Lookup, table: u64) -> Result<CommunicatorFields> {
    let need = |field| lookup.need("ompi_communicator_t", field);
    let (name, context) = (need("c_name")?, need("c_contextid")?);
    Ok(CommunicatorFields {
        table: table + lookup.need("opal_pointer_array_t", "addr")?,
        table_size: table + lookup.need("opal_pointer_array_t", "size")?,
        null: lookup.need_symbol("ompi_mpi_comm_null")?,
        size: lookup.size_of("ompi_communicator_t"),
        name,
        // The field kept its name when it changed from an array to a pointer.
        name_is_inline: context.saturating_sub(name) >= 64,
        context,
        slot: if need("c_my_rank")? == context + 4 { None } else { Some(need("c_index")?) },
        rank: need("c_my_rank")?,
        flags: need("c_flags")?,
        local_group: need("c_local_group")?,
        remote_group: need("c_remote_group")?,
        local_communicator: need("c_local_comm")?,
        pml: need("c_pml_comm")?,
    })
}

fn request_fields(lookup: Lookup) -> Result<RequestFields> {
    let base = |field| lookup.need("mca_pml_base_request_t", field);
    let status = |field| Ok(lookup.need("ompi_request_t", "req_status")? + lookup.need("ompi_status_public_t", field)?);
    Ok(RequestFields {
        state: lookup.need("ompi_request_t", "req_state")?,
        complete: lookup.need("ompi_request_t", "req_complete")?,
        source: status("MPI_SOURCE")?,
        matched_tag: status("MPI_TAG")?,
        received: status("_ucount")?,
        cancelled: status("_cancelled")?,
        kind: base("req_type")?,
        communicator: base("req_comm")?,
        datatype: base("req_datatype")?,
        buffer: base("req_addr")?,
        count: base("req_count")?,
        peer: base("req_peer")?,
        tag: base("req_tag")?,
        sequence: base("req_sequence")?,
        send_bytes: lookup.need("mca_pml_base_send_request_t", "req_bytes_packed")?,
        send_mode: lookup.need("mca_pml_base_send_request_t", "req_send_mode")?,
        incoming_bytes: lookup.need("mca_pml_base_recv_request_t", "req_bytes_packed")?,
        datatype_size: lookup.need("opal_datatype_t", "size")?,
    })
}

impl Opal {
    /// An object's size, after checking that its class has the expected name.
    pub fn size_of(&self, memory: &Memory, object: u64, name: &str) -> Result<u64> {
        let class = memory.pointer(object + self.object_class)?;
        if memory.string(memory.pointer(class + self.class_name)?, 64)? != name.as_bytes() {
            return Err(Error::Damaged("an object is not of the expected class"));
        }
        memory.word(class + self.class_size)
    }

    pub fn descends_from(&self, memory: &Memory, object: u64, name: &str) -> Result<bool> {
        Ok(self.size_as(memory, object, name)?.is_some())
    }

    /// The size of the class of that name, if the object is of it or of one derived from it.
    pub fn size_as(&self, memory: &Memory, object: u64, name: &str) -> Result<Option<u64>> {
        const MAX_DEPTH: usize = 8;
        let mut class = memory.pointer(object + self.object_class)?;
        for _ in 0..MAX_DEPTH {
            if class == 0 {
                break;
            }
            if memory.string(memory.pointer(class + self.class_name)?, 64)? == name.as_bytes() {
                return Ok(Some(memory.word(class + self.class_size)?.min(MAX_OBJECT_SIZE)));
            }
            // The parent follows the name.
            class = memory.pointer(class + self.class_name + memory.pointer_size())?;
        }
        Ok(None)
    }

    pub fn walk(&self, memory: &Memory, list: u64, visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
        let sentinel = list + self.list_sentinel;
        memory.walk(memory.pointer(sentinel + self.list_next)?, self.list_next, sentinel, visit)
    }
}
