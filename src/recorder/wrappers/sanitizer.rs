//! Lets a program that was built with AddressSanitizer start.

use std::ffi::c_char;

/// Its runtime insists on being the first library, lest another take over `malloc`. We do not.
#[unsafe(export_name = "__asan_default_options")]
extern "C" fn default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
