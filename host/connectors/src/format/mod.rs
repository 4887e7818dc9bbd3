//! Wire formats. A file connector detects a layout and cuts its stream into pieces; a message transport
//! uses [`MessageDecoder`]. Both write through an [`Encoder`].

mod bytes;
mod csv;
pub(crate) mod decoder;
mod encoder;
mod grid;
pub(crate) mod json;
pub(crate) mod layout;
mod message;
pub(crate) mod parquet;
pub(crate) mod piece;
mod reading;
mod senml;
pub(crate) mod survey;
mod table;
mod template;
mod text;
mod writing;

pub use csv::is_formula;
pub use encoder::Encoder;
pub use message::{Gathering, MessageDecoder, Transport};
pub(crate) use reading::Format;
pub use reading::SourceFormat;
pub(crate) use template::{placeholder, unknown_placeholder};
pub use writing::SinkFormat;
pub(crate) use writing::spreadsheet_needs_csv;

use contextor_model::Problem;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

fn parquet_needs_file() -> Problem {
    Problem::error("Parquet is only for whole files").cure("Use another format, or a file that is complete.")
}

fn not_one_format() -> Problem {
    Problem::error("`format` must name exactly one format")
        .cure("Write it as `format: csv` or `format: { csv: { delimiter: \";\" } }`.")
}
