//! Drives the real binary, as a user would.

mod built_ins;
mod check;
mod examples;
mod families;
mod files;
mod harness;
mod library;
mod order;
mod python;
mod references;
mod resuming;
mod run;
mod sandbox;
mod secrets;
mod state;
mod time;
mod window_model;
mod windows;
mod yaml;
