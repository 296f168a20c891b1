//! A message-queue DLL for MPI debuggers, and the parts of the `mpiq` command.
//!
//! The API that is kept from release to release is the C interface, in its Rust form: the types
//! in [`abi`] and the `mqs_*` functions here.

pub mod abi;
mod debuginfo;
mod dll;
mod ranks;
mod runtime;

pub use dll::exports::*;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
