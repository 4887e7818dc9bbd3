//! Runs plugins as WebAssembly components. This is the only crate that knows wasmtime, and it trusts nothing
//! that a plugin returns.

mod answer;
mod built_in;
mod cache;
mod call;
mod catalog;
mod contract;
mod file_stamps;
mod host_state;
mod instance;
mod linked;
mod loader;
mod plugin;
mod random;
mod runtime;
mod shape;
mod version;
mod wasi;

pub use built_in::BuiltIn;
pub use catalog::{InstalledPlugin, PluginCatalog};
pub use file_stamps::FileStamps;
pub use loader::PluginLoader;
pub use runtime::{Limits, Runtime};
