//! Parquet. Its index is at the end of the file, so it is read and written only as a whole file.

mod batches;
mod budget;
mod encodings;
mod pages;
mod read;
mod write;

use std::sync::Arc;

use self::write::ParquetEncoder;
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Support};

pub const FORMAT: Format = Format {
    name: "parquet",
    title: "Parquet",
    source: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &["parquet"],
        build: |_| Ok(FormatDecoder::WholeFile(read::open)),
    }),
    sink: Some(Support {
        settings: FormatSettings::optional::<ParquetEncoder>("A Parquet file."),
        extensions: &["parquet"],
        build: |selection, _| {
            let encoder: ParquetEncoder = selection.settings().map_err(|problem| vec![problem])?;
            Ok(FormatEncoder::WholeFile(Arc::new(encoder)))
        },
    }),
};
