//! Rejects the totals at the end of a table, which would count every reading twice.

use super::header::is_unit;
use super::{Flaw, Framer};
use crate::field::inference::is_value;

const TOTALS: &str = "total totals grand sum summe gesamt gesamtsumme totale totaal somme suma";
/// These count only beside a total.
const STATISTICS: &str = "average avg mean min minimum max maximum count mittelwert";

/// Holds back the last lines while they look like totals, until another record or the end of the input follows.
pub struct Totals {
    pub records: Box<dyn Framer>,
    /// None once a label has come twice, since it is then an id, such as `Total` beside the phases `L1` and `L2`.
    pub delimiter: Option<u8>,
    /// The first records, so that it does not matter how they arrived.
    pub first: Vec<u8>,
    pub has_begun: bool,
}

impl Totals {
    /// Returns where the totals begin. Statistics may stand beside them, and notes under them.
    fn start(&mut self, text: &[u8]) -> Option<usize> {
        let (delimiter, mut at, mut start) = (self.delimiter?, text.len() + 1, None);
        for line in text.rsplit(|byte| *byte == b'\n').take(8) {
            at -= line.len() + 1;
            let cells =
                line.split(|byte| *byte == delimiter).map(|it| String::from_utf8_lossy(it).replace('"', ""));
            let cells: Vec<String> = cells.filter(|cell| !cell.trim().is_empty()).take(32).collect();
            let (has_values, label) =
                (cells.iter().any(|it| is_value(it.as_bytes())), cells.first().map_or("", |it| it));
            let mut words =
                label.split([' ', ':', '(', ')']).filter(|it| !it.is_empty()).map(str::to_lowercase);
            let is_among = |all: &str, word: &str| all.split(' ').any(|it| it == word);
            let first = words
                .next()
                .filter(|_| words.all(|it| is_unit(&it) || is_among(TOTALS, &it)))
                .unwrap_or_default();
            if is_among(TOTALS, &first) && line.contains(&delimiter) && (has_values || cells.len() == 1) {
                let has_label = |text: &[u8]| memchr::memmem::find(text, label.as_bytes()).is_some();
                self.delimiter.take_if(|_| has_label(&self.first) || has_label(&text[..at]));
                start = Some(at);
            } else if is_among(STATISTICS, &first) {
                start = start.and(Some(at));
            } else if has_values || start.is_some() && !cells.is_empty() {
                break;
            }
        }
        self.delimiter.and(start)
    }
}

impl Framer for Totals {
    fn cut(&mut self, pending: &[u8]) -> usize {
        let whole = self.records.cut(pending);
        self.start(&pending[..whole]).map_or(whole, |start| self.records.cut(&pending[..start]))
    }

    fn advance(&mut self, records: &[u8]) {
        self.first.extend(records.iter().take((64 << 10) - self.first.len()));
    }

    fn last_cut(&mut self, pending: &[u8]) -> (usize, Option<Flaw>) {
        let start = self.start(pending).filter(|start| self.records.cut(&pending[..*start]) == *start);
        self.has_begun |= start == Some(0);
        let line = pending.split_inclusive(|byte| *byte == b'\n').next().filter(|_| self.has_begun);
        let reason = line
            .filter(|it| it.iter().any(u8::is_ascii_alphanumeric))
            .map(|_| "it is a line of totals, not a record");
        (line.map(<[u8]>::len).or(start).unwrap_or(pending.len()), reason)
    }
}
