//! Wire formats. A file connector detects a layout and cuts its stream into pieces; a message transport
//! uses [`MessageDecoder`]. Both write through an [`Encoder`].

mod bytes;
mod csv;
pub mod decoder;
mod encoder;
mod grid;
pub mod json;
pub mod layout;
mod message;
pub mod parquet;
pub mod piece;
mod reading;
mod senml;
pub mod survey;
mod table;
mod template;
mod text;
mod writing;

pub use csv::is_formula;
pub use encoder::Encoder;
pub use message::{Gathering, MessageDecoder, Transport};
pub use reading::Format;
pub use reading::SourceFormat;
pub use template::{placeholder, unknown_placeholder};
pub use writing::SinkFormat;
pub use writing::spreadsheet_needs_csv;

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
