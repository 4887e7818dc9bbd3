//! The formats through their public interface: settings and bytes in; rows, rejects and problems out.

mod avro;
mod compression;
mod csv;
mod documents;
mod each;
mod encoders;
mod encodings;
mod exports;
mod framing;
mod fuzz;
mod harness;
mod inference;
mod json;
mod line_protocol;
mod messages;
mod parquet;
mod properties;
mod protobuf;
mod streams;
mod support;
mod tables;
mod times;
mod workbooks;
