//! A CSV file as named columns of text.

use contextor_sdk::{Error, Kind, Result, Value, bail};
use csv::{ErrorKind, ReaderBuilder, StringRecord, Trim};

pub struct Sheet {
    pub names: Vec<String>,
    pub records: Vec<StringRecord>,
}

impl Sheet {
    pub fn parse(text: &str, delimiter: u8) -> Result<Sheet> {
        let mut reader =
            ReaderBuilder::new().delimiter(delimiter).trim(Trim::All).from_reader(text.as_bytes());
        let names: Vec<String> = reader.headers()?.iter().map(String::from).collect();
        if names.is_empty() {
            bail!("it is empty, but needs a line of column names");
        }
        for (position, name) in names.iter().enumerate() {
            if name.is_empty() || names[..position].contains(name) {
                bail!("column {} needs a name of its own", position + 1);
            }
        }
        Ok(Sheet { names, records: reader.records().collect::<Result<_, _>>().map_err(reworded)? })
    }
}

fn reworded(error: csv::Error) -> Error {
    match error.kind() {
        ErrorKind::UnequalLengths { pos: Some(position), expected_len, len } => {
            Error::new(format!("the header has {expected_len} cells, but line {} has {len}", position.line()))
        }
        _ => error.into(),
    }
}

pub fn line_of(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}

/// The narrowest type that all the cells have.
pub fn kind_of<'a>(cells: impl Iterator<Item = &'a str>) -> Kind {
    let cells: Vec<_> = cells.filter(|cell| !cell.is_empty()).collect();
    // A code such as 0710 would lose its zero as a number.
    let is_code = |cell: &&str| matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]);
    if cells.is_empty() || cells.iter().any(is_code) {
        return Kind::Text;
    }
    let fits = |kind: &Kind| cells.iter().all(|cell| Value::parse(cell, *kind).is_some());
    [Kind::Int, Kind::Float, Kind::Bool, Kind::Time].into_iter().find(fits).unwrap_or(Kind::Text)
}
