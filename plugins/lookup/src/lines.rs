//! A table's lines, which can be found by their keys. They are written over the file's text as it is read, so loading
//! takes no more memory than the file and the index.

use contextor_sdk::{Kind, Result, Value, bail};

use crate::cell::{CellReader, CellWriter};
use crate::index::{Index, hash_with};
use crate::sheet::{Line, Sheet};

/// A column's position in the file, and its type.
pub type Column = (usize, Kind);

pub type Key = Vec<Value<'static>>;

#[derive(Default)]
pub struct Lines {
    /// Each line's key, and then its other cells.
    cells: Vec<u8>,
    index: Index,
}

impl Lines {
    /// The inner error is the lowest key that several lines have.
    pub fn load(mut sheet: Sheet, key: &[Column], others: &[Column]) -> Result<Result<Lines, Key>> {
        let (mut line, mut count, mut length) = (Line::default(), 0, 0);
        while sheet.read_into(&mut line)? {
            let mut writer = CellWriter { bytes: sheet.bytes_read(), length };
            for (position, (column, kind)) in key.iter().chain(others).enumerate() {
                let text = line.cell(*column);
                let lacks_key = position < key.len() && text.is_empty() && *kind != Kind::Text;
                if lacks_key || writer.write(text, *kind).is_none() {
                    let (number, name) = (line.number(), &sheet.names[*column]);
                    bail!("line {number}: `{text}` cannot match `{name}`, which is {kind}");
                }
            }
            (count, length) = (count + 1, writer.length);
        }
        let mut cells = sheet.into_bytes();
        cells.truncate(length);
        cells.shrink_to_fit();
        Ok(index_of(&cells, count, key, others).map(|index| Lines { cells, index }))
    }

    /// Returns the other cells of the line with this key. A key with a null in it matches no line.
    #[inline(always)]
    pub fn find<'k>(&self, key: impl Iterator<Item = Option<Value<'k>>> + Clone) -> Option<CellReader<'_>> {
        let hash = key.clone().try_fold(0, |hash, value| Some(hash_with(hash, &value?)))?;
        let check = |start: usize| {
            let mut line = CellReader(&self.cells[start..]);
            key.clone().all(|value| value.is_some_and(|value| line.skip_if_equal(&value))).then_some(line)
        };
        self.index.find(hash, check).ok()
    }
}

fn index_of(cells: &[u8], count: usize, key: &[Column], others: &[Column]) -> Result<Index, Key> {
    let (mut index, mut reader) = (Index::new(count, cells.len()), CellReader(cells));
    let (mut values, mut repeated) = (Vec::new(), None::<Vec<Value>>);
    for _ in 0..count {
        let start = cells.len() - reader.0.len();
        values.clear();
        values.extend(key.iter().map(|(_, kind)| reader.read_key(*kind)));
        others.iter().for_each(|(_, kind)| _ = reader.read(*kind));
        let hash = values.iter().fold(0, hash_with);
        let check = |other: usize| {
            let mut other = CellReader(&cells[other..]);
            values.iter().all(|value| other.skip_if_equal(value)).then_some(())
        };
        match index.find(hash, check) {
            Err(vacant) => index.insert(vacant, hash, start),
            Ok(()) if repeated.as_ref().is_none_or(|lowest| values < *lowest) => {
                repeated = Some(values.clone())
            }
            Ok(()) => {}
        }
    }
    repeated.map_or(Ok(index), |key| Err(key.into_iter().map(Value::into_owned).collect()))
}
