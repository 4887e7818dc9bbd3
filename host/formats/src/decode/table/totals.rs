//! Rejects the totals at the end of a table, which would count every reading twice.

use contextor_model::wording::plain_name;
use memchr::memmem::find;

use super::{Flaw, Framer};

const TOTALS: &str = "total totals grandtotal sum summe gesamt totale totaal somme suma";
/// These may stand under a total, as may a note of one cell.
const STATISTICS: &str = "average avg mean min minimum max maximum count mittelwert";

/// Holds back the last lines while they look like totals, until another record or the end of the input follows.
pub struct Totals {
    pub records: Box<dyn Framer>,
    /// None once a label has come twice, since it is then an id, such as `Total` beside the phases `L1` and `L2`.
    pub delimiter: Option<u8>,
    /// The first records, so that it does not matter how they arrived.
    pub first: Vec<u8>,
}

impl Totals {
    fn start(&mut self, text: &[u8]) -> Option<usize> {
        let (delimiter, mut at) = (self.delimiter?, text.len() + 1);
        for line in text.rsplit(|byte| *byte == b'\n').take(8) {
            at -= line.len() + 1;
            let mut cells = line.split_inclusive(|byte| *byte == delimiter);
            let mut next = || cells.find(|cell| cell.iter().any(u8::is_ascii_alphanumeric));
            let (Some(label), Some(_)) = (next(), next()) else { continue };
            let name = plain_name(&String::from_utf8_lossy(label));
            let is_among = |all: &str| all.split(' ').any(|it| it == name);
            if is_among(TOTALS) {
                self.delimiter
                    .take_if(|_| [&self.first, &text[..at]].iter().any(|it| find(it, label).is_some()));
                return self.delimiter.map(|_| at);
            }
            is_among(STATISTICS).then_some(())?;
        }
        None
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
        match self.start(pending).filter(|start| self.records.cut(&pending[..*start]) == *start) {
            Some(0) => (pending.len(), Some("it is a line of totals, not a record")),
            start => (start.unwrap_or(pending.len()), None),
        }
    }
}
