//! The only writer of standard output.

use std::io::{self, Write};

use contextor_model::connector::Error;
use contextor_storm::multilang::{Commands, Level};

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

/// Takes the place of standard error, which Storm may leave unread until its pipe is full.
pub fn log(line: &str) {
    let (commands, text) = (Commands::default(), line.trim_end());
    let (label, rest) = text.trim_start().split_once(' ').unwrap_or_default();
    if matches!(label, "error:" | "help:") {
        // The run is ending, and Storm quotes standard error when it finds the process gone.
        io::stderr().write_all(line.as_bytes()).ok();
    }
    let commands = match label {
        "error:" | "ERROR" => commands.error(rest),
        "warning:" | "WARN" => commands.log(Level::Warn, rest),
        "INFO" => commands.log(Level::Info, rest),
        "DEBUG" => commands.log(Level::Debug, rest),
        _ => commands.log(Level::Info, text),
    };
    send(&commands).ok();
}
