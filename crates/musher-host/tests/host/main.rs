//! Runs real programs under real keepers.

#![expect(clippy::unwrap_used, reason = "a fixture that cannot be set up fails its test")]

#[cfg(target_os = "linux")]
#[macro_use]
extern crate musher_test_needs;

mod processes;
#[cfg(target_os = "linux")]
mod sandbox;
mod support;

musher_host::keeper_for_tests!();
