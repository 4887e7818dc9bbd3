//! The generated bindings, and the host's services.

// The bindings are foreign function calls.
#[allow(unsafe_code, clippy::all)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "::contextor_sdk::__private::bindings",
    });
}

use bindings::contextor::plugin::host::{self, Level};
pub use bindings::contextor::plugin::types as wire;
pub use bindings::exports::contextor::plugin::{algorithm, migration, partials, state, timers};

pub const NO_TIME: i64 = i64::MIN;
pub const NO_TIMER: i64 = i64::MAX;

const SANDBOXED: bool = cfg!(target_arch = "wasm32");

fn log(level: Level, message: &str) {
    if SANDBOXED { host::log(level, message) } else { eprintln!("{message}") }
}

/// Writes to the host's log, if it is verbose.
pub fn debug(message: impl AsRef<str>) {
    log(Level::Debug, message.as_ref());
}

/// Writes to the host's log, under the node's name.
pub fn info(message: impl AsRef<str>) {
    log(Level::Info, message.as_ref());
}

/// Writes a warning to the host's log, under the node's name.
pub fn warn(message: impl AsRef<str>) {
    log(Level::Warn, message.as_ref());
}

pub fn read_file(path: &str) -> Result<Vec<u8>, String> {
    if SANDBOXED {
        host::read_file(path)
    } else {
        std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))
    }
}
