//! Drives the real binary, as a user would.

mod built_ins;
mod check;
mod examples;
mod families;
mod files;
mod guide;
mod harness;
mod library;
mod order;
mod plugin_folders;
mod plugin_projects;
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
