//! Runs plugins as WebAssembly components. This is the only crate that knows wasmtime, and it trusts nothing
//! that a plugin returns.

mod answer;
mod cache;
mod call;
mod catalog;
mod guest;
mod instance;
mod plugin;
mod random;
mod runtime;
mod shape;
mod shelf;
mod snapshot;
mod version;
mod wasi;

pub use catalog::{Installed, PluginCatalog};
pub use runtime::{Limits, Runtime};
pub use shelf::{BuiltIn, PluginLoader};
pub use snapshot::FileStamps;

// The bindings implement wasmtime's unsafe traits for the contract's types.
#[allow(unsafe_code)]
mod contract {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "plugin",
        ownership: Borrowing { duplicate_if_necessary: true },
    });

    pub use contextor::plugin::{host, types as wire};
    pub use exports::contextor::plugin::{algorithm, migration, partials, state, timers};
}
