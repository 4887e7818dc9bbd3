//! Drives the real binary, as a user would.

mod amqp;
mod built_ins;
mod check;
mod crashes;
mod examples;
mod families;
mod files;
mod harness;
mod http;
mod kafka;
mod library;
mod mqtt;
mod order;
mod python;
mod references;
mod resuming;
mod run;
mod sandbox;
mod secrets;
mod spool;
mod state;
mod time;
mod window_model;
mod windows;
mod yaml;
