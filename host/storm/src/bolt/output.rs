//! Writes commands to standard output. Nothing else in a bolt may write there.

use std::io::{self, Write};

use contextor_model::connector::Error;

use crate::multilang::Commands;

/// Blocks while Storm does not read.
pub fn send(commands: &Commands) -> Result<(), Error> {
    let mut output = io::stdout().lock();
    let written = output.write_all(commands.bytes()).and_then(|()| output.flush());
    written.map_err(|cause| Error::Io { action: "write to Storm".into(), cause })
}

/// Locks standard output for good, so that exiting cannot cut another thread's message short.
pub fn close() {
    std::mem::forget(io::stdout().lock());
}
