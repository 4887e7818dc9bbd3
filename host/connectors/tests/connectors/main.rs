//! The connectors through their public face: settings in; rows, rejects and problems out.

mod csv;
mod files;
mod harness;
mod inference;
mod json;
mod messages;
mod parquet;
mod properties;
mod real_data;
mod simulate;
mod sinks;
mod times;
