//! What the readers of all types share: null, default and missing values, and the list of flaws.

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};

use super::digits::Prefix;
use super::number::Decimal;
use super::{Flaw, Raw, Rule, means_nothing, trim};

/// Reads one column. `F` returns the cell of a row.
pub struct Reader<'a, F> {
    pub rule: &'a Rule,
    pub rows: usize,
    pub cell: F,
    /// Nulls are listed, so that a valid value costs nothing.
    pub null_rows: Vec<usize>,
    pub flaws: Vec<(usize, Flaw)>,
}

impl<'a, F: Fn(usize) -> Raw<'a>> Reader<'a, F> {
    pub fn new(rule: &'a Rule, rows: usize, cell: F) -> Self {
        Reader { rule, rows, cell, null_rows: Vec::new(), flaws: Vec::new() }
    }

    pub fn nulls(&self) -> Option<NullBuffer> {
        self.null_rows.first()?;
        let mut valid = BooleanBufferBuilder::new(self.rows);
        valid.append_n(self.rows, true);
        self.null_rows.iter().for_each(|row| valid.set_bit(*row, false));
        Some(valid.finish().into())
    }

    /// Reads the values that `prefix` lacks: with `plain`, and with `careful` where `plain` returns None.
    #[inline(never)]
    pub fn values<T: Copy + Default + PartialEq>(
        &mut self,
        mut prefix: Prefix<T>,
        missing: &[T],
        plain: impl Fn(Raw) -> Option<T>,
        careful: impl Fn(&[u8], Decimal) -> Result<Option<T>, Flaw>,
    ) -> Vec<T> {
        for missing in missing {
            prefix = prefix.keep(|_, value| value != missing);
        }
        let Prefix { mut values, mut unread } = prefix;
        unread.sort();
        unread.dedup();
        let rest = values.len()..self.rows;
        values.resize(self.rows, T::default());
        for row in unread.into_iter().chain(rest) {
            let cell = (self.cell)(row);
            let value = match cell.text {
                [] if self.rule.default.is_none() => None,
                _ if let Some(value) = plain(cell) => {
                    Some(value).filter(|value| missing.is_empty() || !missing.contains(value))
                }
                text => self.unusual(row, text, missing, &careful),
            };
            values[row] = value.unwrap_or_else(|| {
                self.null_rows.push(row);
                T::default()
            });
        }
        values
    }

    #[inline(never)]
    fn unusual<T: PartialEq>(
        &mut self,
        row: usize,
        text: &[u8],
        missing: &[T],
        careful: impl Fn(&[u8], Decimal) -> Result<Option<T>, Flaw>,
    ) -> Option<T> {
        let text = trim(text);
        if text.is_empty() {
            // The default is in the topology's notation, not the input's.
            return careful(self.rule.default.as_ref()?.as_bytes(), Decimal::Unknown).ok()?;
        }
        match careful(text, self.rule.decimal) {
            _ if self.is_missing(text) => None,
            Ok(value) => value.filter(|value| !missing.contains(value)),
            Err(_) if means_nothing(text) => None,
            Err(flaw) => {
                self.flaws.push((row, flaw));
                None
            }
        }
    }

    #[inline]
    pub fn is_missing(&self, text: &[u8]) -> bool {
        self.rule.missing.iter().any(|missing| missing.as_bytes() == text)
    }
}
