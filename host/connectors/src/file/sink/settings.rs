//! The settings of the `file` sink, and their checks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_formats::field::time;
use contextor_formats::file::extension;
use contextor_formats::{FormatEncoder, SinkFormat};
use contextor_model::connector::{Planned, STANDARD, Sink, SinkContext, SinkInfo};
use contextor_model::time::{SECOND, parse_duration};
use contextor_model::{Field, Problem};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::FileSink;
use super::finish::WholeFileFormat;
use super::layout::FileLayout;
use super::pattern::Pattern;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The file to write, or `-` for standard output. A name that ends in `.gz` or `.zst` is compressed. With
    /// a time or fields in it, as in `alarms/%Y-%m-%d/{site}.csv`, each row goes to the file that it names.
    #[schemars(extend("format" = "path"))]
    file: String,
    /// How rows are written. Without it the extension tells, or else it is CSV.
    format: Option<SinkFormat>,
    /// Delete the files that `file` makes once they have not been written for this long, such as `30d`.
    #[schemars(extend("format" = "duration"))]
    keep: Option<String>,
    /// The time zone of the time in `file`, such as `Europe/Berlin`. UTC unless given.
    zone: Option<String>,
    /// CSV text that a spreadsheet would run as a formula gets an apostrophe before it, unless this is false.
    spreadsheet: Option<bool>,
}

pub fn plan(settings: Settings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let path = PathBuf::from(&settings.file);
    let format = settings
        .format
        .clone()
        .unwrap_or_else(|| SinkFormat::of_extension(&extension(&path).0))
        .for_rows(context);
    match (settings.names(context.fields), settings.layout(&format, context.fields)) {
        (Ok((pattern, keep)), Ok(layout)) => Ok(Arc::new(
            FileSink {
                path: if pattern.rotates() { path } else { pattern.path_of("") },
                pattern: Arc::new(pattern),
                layout,
                info: SinkInfo::new(String::new(), Vec::new()),
                width: context.fields.len(),
                keep,
            }
            .described(format.describe()),
        )),
        (names, layout) => Err(names.err().into_iter().chain(layout.err().into_iter().flatten()).collect()),
    }
}

impl Settings {
    fn layout(&self, format: &SinkFormat, fields: &[Field]) -> Result<FileLayout, Vec<Problem>> {
        let (_, compression) = extension(Path::new(&self.file));
        Ok(match format.file_encoder(fields, self.spreadsheet)? {
            FormatEncoder::Rows(encoder) if let Some(compression) = compression => {
                FileLayout::Compressed(Arc::new(encoder), compression)
            }
            FormatEncoder::Rows(encoder) => FileLayout::Lines(Arc::new(encoder)),
            FormatEncoder::WholeFile(encoder) => {
                FileLayout::Journal(Arc::new(WholeFileFormat { fields: fields.into(), encoder }))
            }
        })
    }

    fn names(&self, fields: &[Field]) -> Result<(Pattern, Option<Duration>), Problem> {
        obstacle(&self.file).map_or(Ok(()), Err)?;
        let zone = self.zone.as_deref().map_or(Ok(TimeZone::UTC), time::zone)?;
        let pattern = Pattern::parse(Path::new(&self.file), fields, zone).map_err(|it| it.at(["file"]))?;
        let given =
            [("keep", &self.keep), ("zone", &self.zone)].into_iter().find(|(_, value)| value.is_some());
        if let Some((setting, _)) = given.filter(|_| !pattern.has_time()) {
            return Err(Problem::error(format!("`{setting}` is for files with a time in their names"))
                .cure("Give `file` one, as in `alarms/%Y-%m-%d.csv`.")
                .at([setting]));
        }
        Ok((pattern, self.keep.as_deref().map(keep).transpose()?))
    }
}

fn keep(setting: &str) -> Result<Duration, Problem> {
    match parse_duration(setting) {
        Ok(keep) if keep >= SECOND => Ok(Duration::from_nanos(keep as u64)),
        Ok(_) => Err(Problem::error("`keep` would delete files as they are written")
            .cure("Give a time such as `30d`, or leave it out to keep every file.")),
        Err(reason) => Err(Problem::error(reason)),
    }
    .map_err(|problem| problem.at(["keep"]))
}

fn obstacle(file: &str) -> Option<Problem> {
    let path = Path::new(file);
    let message = if file != STANDARD
        && (path.is_dir() || file.is_empty() || file.ends_with(std::path::is_separator))
    {
        format!("`{file}` is a folder")
    } else {
        format!(
            "`{}` is a file, not a folder",
            path.ancestors().skip(1).find(|folder| folder.is_file())?.display()
        )
    };
    Some(Problem::error(message).cure("Name a file to write.").at(["file"]))
}
