//! Tests of parsing and planning that need neither WebAssembly nor a real connector.

mod fakes;
mod printing;
mod snapshots;
