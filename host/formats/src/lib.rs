//! Wire formats and field typing: bytes to Arrow record batches, and back.
//!
//! A connector holds a [`SourceFormat`] or a [`SinkFormat`] in its settings, and names no format itself.
//!
//! | To | Use |
//! |---|---|
//! | decode messages | [`MessageDecoder`] |
//! | decode files and pipes | [`file::FileDecoder`] |
//! | encode rows | [`SinkFormat::row_encoder`], [`SinkFormat::file_encoder`] |
//! | add a format | a [`Format`], listed in `registry.rs` or passed to [`register`] |

pub mod field;
pub mod file;
pub mod json;
pub mod limits;
pub mod line_protocol;
pub mod settings;

mod annotated_csv;
mod avro;
mod bytes;
mod cbor;
mod csv;
mod decode;
mod descriptor;
mod encode;
mod lvm;
mod message;
mod msgpack;
mod parquet;
mod payloads;
mod protobuf;
mod registry;
mod senml;
mod simd;
mod template;
mod text;
mod toa5;
mod workbook;

pub use self::csv::is_formula;
pub use self::decode::typed::{TypedFormat, TypedRows};
pub use self::decode::whole_file::{OpenFile, WholeFile};
pub use self::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Selection, Support};
pub use self::encode::{Encoder, RowEncoder, WholeFileEncoder, WholeFileWriter};
pub use self::message::{ChunkBuilder, MessageDecoder, Transport};
pub use self::payloads::infer_payloads;
pub use self::registry::{SinkFormat, SourceFormat, register};
pub use self::template::{placeholder, unknown_placeholder};

/// The settings of a property test that tries the same cases in every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
