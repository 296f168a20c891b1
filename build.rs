//! Builds what the command carries inside it: the recorder, and the MPIR starter's variables.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
        recorder(&out.join("libmpiq_recorder.so"));
        starter();
    }
}

/// With rustc itself: a nested cargo or a second manifest would not survive `cargo package`.
fn recorder(output: &Path) {
    println!("cargo::rerun-if-changed=src/recorder");
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"));
    rustc.args(["src/recorder/lib.rs", "--edition=2024", "--crate-type=cdylib", "--crate-name=mpiq_recorder"]);
    rustc.args(["--target", &env::var("TARGET").expect("cargo sets TARGET"), "-o"]).arg(output);
    // Panics unwind, so that the program's exceptions may pass through it too.
    // It finds its callers by the frame pointer, and debuggers walk through it by unwind tables.
    // Optimising takes over a minute, which a build that is never timed can do without.
    println!("cargo::rerun-if-env-changed=MPIQ_PLAIN_RECORDER");
    let is_optimised = env::var_os("MPIQ_PLAIN_RECORDER").is_none();
    for option in [
        if is_optimised { "opt-level=3" } else { "opt-level=0" },
        if is_optimised { "lto=fat" } else { "lto=off" },
        "codegen-units=1",
        "force-frame-pointers=yes",
        "force-unwind-tables=yes",
        "strip=debuginfo",
        // Otherwise `catch_unwind` is not inlined, and keeps each call's arguments out of registers.
        "llvm-args=-inlinehint-threshold=30000",
        // Its loops are mostly short, and an unrolled one takes longer to set up than to run.
        "llvm-args=-unroll-runtime=false",
    ] {
        rustc.args(["-C", option]);
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().expect("rustc runs").success(), "the recorder did not compile");
    println!("cargo::rustc-env=MPIQ_RECORDER_FILE={}", output.display());
}

fn starter() {
    let source = "src/bin/mpiq/starter.c";
    println!("cargo::rerun-if-changed={source}");
    for object in cc::Build::new().file(source).debug(true).compile_intermediates() {
        println!("cargo::rustc-link-arg-bin=mpiq={}", object.display());
    }
    // Exported, so that the linker keeps them and `strip` does too.
    for name in [
        "proctable",
        "proctable_size",
        "debug_state",
        "debug_abort_string",
        "being_debugged",
        "i_am_starter",
        "partial_attach_ok",
        "Breakpoint",
    ] {
        println!("cargo::rustc-link-arg-bin=mpiq=-Wl,--undefined=MPIR_{name},--export-dynamic-symbol=MPIR_{name}");
    }
}
