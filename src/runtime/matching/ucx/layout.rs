//! Where UCX keeps things, from its debug info or as learned from the library.

use crate::runtime::learned::learned_offsets;
use crate::runtime::memory::Memory;
use crate::runtime::{Error, Lookup, Result, Types};

/// Exported by `libucp`, and named by each worker's pool of requests.
pub const ANCHOR: &str = "ucp_request_mpool_ops";

learned_offsets! {
    Offsets in "mpiq_learned_ucx" {
        // In a worker.
        request_pool,
        wildcard_queue,
        hashed_queues,
        posted_count,
        unexpected_list,
        /// Of one of the hashed queues.
        queue_size,
        // In a pool's data.
        pool_element_size,
        pool_alignment,
        pool_chunks,
        pool_operations,
        pool_name,
        /// What UCX's user sees of a request begins here.
        request_size,
        receive_link,
        receive_worker,
        receive_tag,
        receive_mask,
        receive_number,
        receive_length,
        receive_buffer,
        receive_class,
        matched_tag,
        matched_length,
        send_endpoint,
        send_tag,
        // In the descriptor of an unexpected message.
        message_link,
        message_length,
        message_payload,
        message_flags,
        message_header,
        /// In the header of a rendezvous.
        announced_length,
    } and perhaps {
        generic_receive_buffer,
        // With `UCX_PROTO_ENABLE=n`, the default up to 1.15.
        old_send_length,
        old_send_buffer,
        // With `UCX_PROTO_ENABLE=y`.
        send_length,
        send_buffer,
        send_class,
        generic_send_buffer,
        send_protocol,
        /// In what `send_protocol` points to.
        protocol_operation,
    }
}

impl Offsets {
    pub fn from_debug_info(types: &dyn Types) -> Option<Self> {
        let worker = |field| types.offset("ucp_worker_t", field);
        let pool = |field| types.offset("ucs_mpool_data_t", field);
        let request = |field| types.offset("ucp_request_t", field);
        let message = |field| types.offset("ucp_recv_desc_t", field);
        let in_iterator = |iterator, field| Some(request(iterator)? + types.offset("ucp_datatype_iter_t", field)?);
        // Receives took to iterators some versions after sends did.
        let receive = |old, new| request(old).or_else(|| in_iterator("recv.dt_iter", new));
        let send = |field| in_iterator("send.state.dt_iter", field);
        let operation = |field| types.offset("ucp_proto_config_t", field);
        let links = message("tag_list")?;
        Some(Self {
            request_pool: worker("req_mp")?,
            wildcard_queue: worker("tm.expected.wildcard.queue")?,
            hashed_queues: worker("tm.expected.hash")?,
            posted_count: worker("tm.expected.sn")?,
            unexpected_list: worker("tm.unexpected.all")?,
            queue_size: types.size_of("ucp_request_queue_t")?,
            pool_element_size: pool("elem_size")?,
            pool_alignment: pool("alignment")?,
            pool_chunks: pool("chunks")?,
            pool_operations: pool("ops")?,
            pool_name: pool("name")?,
            request_size: types.size_of("ucp_request_t")?,
            receive_link: request("recv.queue")?,
            receive_worker: request("recv.worker")?,
            receive_tag: request("recv.tag.tag")?,
            receive_mask: request("recv.tag.tag_mask")?,
            receive_number: request("recv.tag.sn")?,
            receive_length: receive("recv.length", "length")?,
            receive_buffer: receive("recv.buffer", "type.contig.buffer")?,
            receive_class: receive("recv.datatype", "dt_class")?,
            matched_tag: request("recv.tag.info.sender_tag")?,
            matched_length: request("recv.tag.info.length")?,
            send_endpoint: request("send.ep")?,
            send_tag: request("send.msg_proto.tag")?,
            // The second of two links is in the list of all messages.
            message_link: links + types.size_of("ucs_list_link_t")?,
            message_length: message("length")?,
            message_payload: message("payload_offset")?,
            message_flags: message("flags")?,
            message_header: types.size_of("ucp_recv_desc_t")?,
            announced_length: types.offset("ucp_rndv_rts_hdr_t", "size")?,
            generic_receive_buffer: receive("recv.buffer", "type.generic.buffer"),
            old_send_length: request("send.length"),
            old_send_buffer: request("send.buffer"),
            send_length: send("length"),
            send_buffer: send("type.contig.buffer"),
            send_class: send("dt_class"),
            generic_send_buffer: send("type.generic.buffer"),
            send_protocol: request("send.proto_config"),
            protocol_operation: operation("select_param"),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub offsets: Offsets,
    /// The address of [`ANCHOR`].
    pub pool_operations: u64,
}

impl Layout {
    pub fn resolve(memory: &Memory) -> Result<Self> {
        let target = memory.target();
        if memory.pointer_size() != 8 || target.encoding().big_endian {
            return Err(Error::Missing("a layout of UCX for this kind of machine".into()));
        }
        let anchor = target.symbol(ANCHOR).ok_or_else(|| Error::Missing(format!("the symbol {ANCHOR} of UCX")))?;
        let lookup = Lookup::new(target, anchor);
        let offsets = Offsets::as_learned(&lookup).or_else(|| Offsets::from_debug_info(&lookup));
        Ok(Self { offsets: offsets.ok_or(Error::Unlearned("UCX"))?, pool_operations: anchor })
    }
}
