//! The formats through their public interface: settings and bytes in; rows, rejects and problems out.

mod csv;
mod each;
mod encoders;
mod encodings;
mod framing;
mod harness;
mod inference;
mod json;
mod messages;
mod parquet;
mod properties;
mod support;
mod tables;
mod times;
