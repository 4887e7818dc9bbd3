//! Decodes files and pipes. Which files there are, and how far each has been read, is the file connector's business.

mod chunker;
mod compression;
mod inference;
mod names;
mod reader;
mod text;
mod whole;

use std::path::PathBuf;

use contextor_model::Problem;

pub use self::chunker::FileOffset;
pub use self::compression::{ByteStream, Compression, FrameWriter};
pub use self::inference::{InferredFields, SchemaInference};
pub use self::names::{extension, input_name, quoted, unreadable, with_file_name};
pub use self::reader::{StreamDecoder, StreamReader};
pub use self::text::CHUNK_BYTES;
pub use self::whole::WholeFileDecoder;
pub use crate::decode::raw::RawBatch;
pub use crate::decode::whole_file::WholeFileReader;
use crate::descriptor::FormatDecoder;
use crate::field::{Label, Rules, Selector};
use crate::registry::{NamedFormat, SourceFormat};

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
        let (name, title) = format.as_ref().map_or(("", ""), SourceFormat::name_and_title);
        let decoder = format.as_ref().map(SourceFormat::decoder).transpose();
        let has_keys = matches!(&decoder, Ok(Some(FormatDecoder::Stream(format))) if format.has_keys());
        let is_lacking = |from: &Selector| !has_keys && *from == Selector::Label(Label::Key);
        let keyless = rules.refuse(is_lacking, "only a message, or an object under `each`, has a key");
        let (format, encoding) = match (decoder, encoding.map(text::encoding).transpose()) {
            (Ok(_), Ok(_)) if !keyless.is_empty() => return Err(keyless),
            (Ok(Some(FormatDecoder::WholeFile(open))), Ok(_)) => {
                return Ok(FileDecoder::WholeFile(WholeFileDecoder { name, title, open, rules }));
            }
            (Ok(Some(FormatDecoder::Stream(format))), Ok(encoding)) => {
                (Some(NamedFormat { name, format }), encoding)
            }
            (Ok(None), Ok(encoding)) => (None, encoding),
            (format, encoding) => return Err(format.err().into_iter().chain(encoding.err()).collect()),
        };
        Ok(FileDecoder::Stream(StreamDecoder {
            format,
            encoding,
            rules,
            planned: None,
            reported: Default::default(),
        }))
    }
}

fn whole_file_format(paths: &[PathBuf]) -> Option<SourceFormat> {
    let first = extension(paths.first()?);
    let (name, compression) = &first;
    let format = SourceFormat::of_extension(name)?;
    let needs_whole_file = matches!(format.decoder(), Ok(FormatDecoder::WholeFile(_)));
    (needs_whole_file && compression.is_none() && paths.iter().all(|path| extension(path) == first))
        .then_some(format)
}
