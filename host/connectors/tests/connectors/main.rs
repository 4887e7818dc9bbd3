//! The file and simulate connectors through their public interface: settings in; rows, rejects and problems out.

mod files;
mod harness;
mod registry;
mod round_trip;
mod simulate;
mod sinks;
#[allow(dead_code, reason = "the formats' own tests use the rest")]
#[path = "../../../formats/tests/formats/support.rs"]
mod support;
