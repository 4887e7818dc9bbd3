//! The bindings for the plugin contract in `wit/`.

// The bindings implement wasmtime's unsafe traits for the contract's types.
#![allow(unsafe_code)]

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "plugin",
    ownership: Borrowing { duplicate_if_necessary: true },
});

pub use contextor::plugin::{host, types as wire};
pub use exports::contextor::plugin::{algorithm, migration, partials, state, timers};
