//! Drives the real binary, as a user would.

mod examples;
mod files;
mod harness;
