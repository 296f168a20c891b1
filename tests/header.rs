//! The header against its Rust mirror, and the library as a debugger first meets it.

mod common;

use common::{dll, shell};
use libloading::os::unix::{Library, RTLD_NOW};
use mpiq::abi::{self, *};
use std::mem::offset_of;

macro_rules! layout {
    ($c:ident = $rust:ident { $($field:ident $(as $c_field:ident)?),* }) => {{
        let mut facts = vec![(format!("sizeof({})", stringify!($c)), size_of::<$rust>() as i64)];
        $(
            let field = [stringify!($field) $(, stringify!($c_field))?].into_iter().next_back().unwrap();
            facts.push((format!("offsetof({}, {field})", stringify!($c)), offset_of!($rust, $field) as i64));
        )*
        facts
    }};
}

#[test]
fn the_header_and_the_rust_mirror_agree() {
    let constants = [
        ("MQS_INTERFACE_COMPATIBILITY", abi::COMPATIBILITY),
        ("MQS_INVALID_PROCESS", INVALID_RANK),
        ("mqs_lang_c", LANGUAGE_C),
        ("mqs_ok", OK),
        ("mqs_no_information", NO_INFORMATION),
        ("mqs_end_of_list", END_OF_LIST),
        ("mqs_first_user_code", FIRST_USER_CODE),
        ("mqs_pending_sends", PENDING_SENDS),
        ("mqs_pending_receives", PENDING_RECEIVES),
        ("mqs_unexpected_messages", UNEXPECTED_MESSAGES),
        ("mqs_st_pending", STATUS_PENDING),
        ("mqs_st_matched", STATUS_MATCHED),
        ("mqs_st_complete", STATUS_COMPLETE),
        ("sizeof(mqs_communicator)", 88),
        ("sizeof(mqs_pending_operation)", 416),
    ];
    let facts = [
        constants.iter().map(|(name, value)| (name.to_string(), i64::from(*value))).collect(),
        layout!(mqs_target_type_sizes = TypeSizes { short_size, int_size, long_size, long_long_size, pointer_size }),
        layout!(mqs_communicator = Communicator { unique_id, local_rank, size, name }),
        layout!(
            mqs_pending_operation = PendingOperation {
                status,
                desired_local_rank,
                desired_global_rank,
                tag_wild,
                desired_tag,
                desired_length,
                system_buffer,
                buffer,
                actual_local_rank,
                actual_global_rank,
                actual_tag,
                actual_length,
                extra_text
            }
        ),
        layout!(mqs_basic_callbacks = BasicCallbacks {
            malloc as mqs_malloc_fp, free as mqs_free_fp, dprints as mqs_dprints_fp, errorstring as mqs_errorstring_fp,
            put_image_info as mqs_put_image_info_fp, get_image_info as mqs_get_image_info_fp,
            put_process_info as mqs_put_process_info_fp, get_process_info as mqs_get_process_info_fp
        }),
        layout!(mqs_image_callbacks = ImageCallbacks {
            get_type_sizes as mqs_get_type_sizes_fp, find_function as mqs_find_function_fp, find_symbol as mqs_find_symbol_fp,
            find_type as mqs_find_type_fp, field_offset as mqs_field_offset_fp, sizeof as mqs_sizeof_fp
        }),
        layout!(mqs_process_callbacks = ProcessCallbacks {
            get_global_rank as mqs_get_global_rank_fp, get_image as mqs_get_image_fp, fetch_data as mqs_fetch_data_fp,
            target_to_host as mqs_target_to_host_fp
        }),
    ];
    let checks: String = facts
        .concat()
        .iter()
        .map(|(expression, value)| format!("_Static_assert({expression} == {value}, \"{expression}\");\n"))
        .collect();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("check.c"), format!("#include \"mpi_interface.h\"\n{checks}")).unwrap();
    shell(folder.path(), r#"cc -std=c11 -Wall -Wextra -Werror -pedantic -I"$PROJECT/include" -c check.c"#);
}

#[test]
fn the_library_loads_without_mpi_and_exports_only_its_interface() {
    // SAFETY: it is our own library.
    unsafe { Library::open(Some(dll()), RTLD_NOW) }.unwrap();
    let file = std::fs::read(dll()).unwrap();
    let elf = goblin::elf::Elf::parse(&file).unwrap();
    let exported: Vec<_> =
        elf.dynsyms.iter().filter(|symbol| symbol.st_shndx != 0).map(|symbol| &elf.dynstrtab[symbol.st_name]).collect();
    let (standard, others): (Vec<&str>, Vec<&str>) = exported.into_iter().partition(|name| name.starts_with("mqs_"));
    let header = include_str!("../include/mpi_interface.h");
    assert_eq!(standard.iter().filter(|name| header.contains(&format!("{name}("))).count(), 18, "{standard:?}");
    assert!(standard.len() == 18 && others.iter().all(|name| name.starts_with("mpiq_")), "{others:?}");
}
