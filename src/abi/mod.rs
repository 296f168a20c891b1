//! The `repr(C)` mirror of `include/mpi_interface.h`, which documents each item.
#![allow(missing_docs)]

pub(crate) mod extension;

use std::ffi::{c_char, c_int, c_long, c_ulong, c_void};

pub type Address = c_ulong;
pub type Word = c_long;

pub const COMPATIBILITY: c_int = 2;
pub const INVALID_RANK: c_int = -1;
pub const LANGUAGE_C: c_int = b'c' as c_int;

pub const OK: c_int = 0;
pub const NO_INFORMATION: c_int = 1;
pub const END_OF_LIST: c_int = 2;
pub const FIRST_USER_CODE: c_int = 100;

pub const PENDING_SENDS: c_int = 0;
pub const PENDING_RECEIVES: c_int = 1;
pub const UNEXPECTED_MESSAGES: c_int = 2;

pub const STATUS_PENDING: c_int = 0;
pub const STATUS_MATCHED: c_int = 1;
pub const STATUS_COMPLETE: c_int = 2;

macro_rules! opaque {
    ($($name:ident),*) => {$(
        #[repr(C)]
        pub struct $name {
            _private: [u8; 0],
        }
    )*};
}
opaque!(Image, Process, Type, ImageInfo, ProcessInfo);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct TypeSizes {
    pub short_size: c_int,
    pub int_size: c_int,
    pub long_size: c_int,
    pub long_long_size: c_int,
    pub pointer_size: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Communicator {
    pub unique_id: Address,
    pub local_rank: Word,
    pub size: Word,
    pub name: [u8; 64],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct PendingOperation {
    pub status: c_int,
    pub desired_local_rank: Word,
    pub desired_global_rank: Word,
    pub tag_wild: c_int,
    pub desired_tag: Word,
    pub desired_length: Word,
    pub system_buffer: c_int,
    pub buffer: Address,
    pub actual_local_rank: Word,
    pub actual_global_rank: Word,
    pub actual_tag: Word,
    pub actual_length: Word,
    pub extra_text: [[u8; 64]; 5],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct BasicCallbacks {
    pub malloc: Option<unsafe extern "C" fn(usize) -> *mut c_void>,
    pub free: Option<unsafe extern "C" fn(*mut c_void)>,
    pub dprints: Option<unsafe extern "C" fn(*const c_char)>,
    pub errorstring: Option<unsafe extern "C" fn(c_int) -> *const c_char>,
    pub put_image_info: Option<unsafe extern "C" fn(*mut Image, *mut ImageInfo)>,
    pub get_image_info: Option<unsafe extern "C" fn(*mut Image) -> *mut ImageInfo>,
    pub put_process_info: Option<unsafe extern "C" fn(*mut Process, *mut ProcessInfo)>,
    pub get_process_info: Option<unsafe extern "C" fn(*mut Process) -> *mut ProcessInfo>,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ImageCallbacks {
    pub get_type_sizes: Option<unsafe extern "C" fn(*mut Process, *mut TypeSizes)>,
    pub find_function: Option<unsafe extern "C" fn(*mut Image, *const c_char, c_int, *mut Address) -> c_int>,
    pub find_symbol: Option<unsafe extern "C" fn(*mut Image, *const c_char, *mut Address) -> c_int>,
    pub find_type: Option<unsafe extern "C" fn(*mut Image, *const c_char, c_int) -> *mut Type>,
    pub field_offset: Option<unsafe extern "C" fn(*mut Type, *const c_char) -> c_int>,
    pub sizeof: Option<unsafe extern "C" fn(*mut Type) -> c_int>,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ProcessCallbacks {
    pub get_global_rank: Option<unsafe extern "C" fn(*mut Process) -> c_int>,
    pub get_image: Option<unsafe extern "C" fn(*mut Process) -> *mut Image>,
    pub fetch_data: Option<unsafe extern "C" fn(*mut Process, Address, c_int, *mut c_void) -> c_int>,
    pub target_to_host: Option<unsafe extern "C" fn(*mut Process, *const c_void, *mut c_void, c_int)>,
}
