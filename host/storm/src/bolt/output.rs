//! The only writer of standard output.

use std::io::{self, Write};

use contextor_model::connector::Error;

use crate::multilang::Commands;

/// Blocks while Storm does not read.
pub fn send(commands: &Commands) -> Result<(), Error> {
    let mut output = io::stdout().lock();
    let written = output.write_all(commands.bytes()).and_then(|()| output.flush());
    written.map_err(|cause| Error::Io { action: "write to Storm".into(), cause })
}

/// Keeps the lock for good, so that the exit cuts no other thread's message short.
pub fn close() {
    std::mem::forget(io::stdout().lock());
}
