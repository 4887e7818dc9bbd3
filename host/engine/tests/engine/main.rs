//! Runs whole plans in this process, with native plugins and with sources and sinks in memory.

mod containment;
mod harness;
mod order;
mod plugins;
mod state;
mod time;
