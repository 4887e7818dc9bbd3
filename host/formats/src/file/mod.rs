//! Decodes files and pipes. Which files there are, and how far each has been read, is the file connector's business.

mod chunker;
mod inference;
mod names;
mod reader;
mod text;
mod whole;

use std::path::PathBuf;

use contextor_model::Problem;

pub use self::chunker::FileOffset;
pub use self::inference::{InferredFields, SchemaInference};
pub use self::names::{extension, input_name, quoted, unreadable, with_file_name};
pub use self::reader::{StreamDecoder, StreamReader};
pub use self::text::{ByteStream, CHUNK_BYTES, GZIP_MAGIC};
pub use self::whole::WholeFileDecoder;
pub use crate::decode::raw::RawBatch;
pub use crate::decode::whole_file::WholeFileReader;
use crate::descriptor::FormatDecoder;
use crate::field::Rules;
use crate::registry::SourceFormat;

/// The decoder of a source's files. The variant says how the files must be read.
pub enum FileDecoder {
    /// Reads from start to end, so the input may be a pipe or a file that grows.
    Stream(StreamDecoder),
    /// Needs complete files in which it can seek.
    WholeFile(WholeFileDecoder),
}

impl FileDecoder {
    /// Checks a source's `format` and `encoding`. Without a `format`, the source reads whole files if the extensions of
    /// all its `paths` ask for that. Otherwise each file's own extension or content gives its format.
    pub fn plan(
        format: Option<&SourceFormat>,
        encoding: Option<&str>,
        rules: Rules,
        paths: &[PathBuf],
    ) -> Result<Self, Vec<Problem>> {
        let format = format.cloned().or_else(|| whole_file_format(paths));
        let title = format.as_ref().map_or("", SourceFormat::title);
        let decoder = format.as_ref().map(SourceFormat::decoder).transpose();
        let (format, encoding) = match (decoder, encoding.map(text::encoding).transpose()) {
            (Ok(Some(FormatDecoder::WholeFile(open))), Ok(_)) => {
                return Ok(FileDecoder::WholeFile(WholeFileDecoder { title, open, rules }));
            }
            (Ok(Some(FormatDecoder::Stream(format))), Ok(encoding)) => (Some(format), encoding),
            (Ok(None), Ok(encoding)) => (None, encoding),
            (format, encoding) => return Err(format.err().into_iter().chain(encoding.err()).collect()),
        };
        Ok(FileDecoder::Stream(StreamDecoder { format, encoding, rules, planned: None }))
    }
}

fn whole_file_format(paths: &[PathBuf]) -> Option<SourceFormat> {
    let first = extension(paths.first()?);
    let (name, is_gzip) = &first;
    let format = SourceFormat::of_extension(name)?;
    let needs_whole_file = matches!(format.decoder(), Ok(FormatDecoder::WholeFile(_)));
    (needs_whole_file && !is_gzip && paths.iter().all(|path| extension(path) == first)).then_some(format)
}
