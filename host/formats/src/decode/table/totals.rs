//! Rejects the totals at the end of a table, which would count every reading twice.

use contextor_model::wording::plain_name;

use crate::decode::layout::Framer;
use crate::field::Flaw;

const LABELS: &str = "total totals grandtotal sum summe gesamt totale totaal somme suma";
/// These count only beside a total.
const OTHER_LABELS: &str = "average avg mean min minimum max maximum count mittelwert";
const LINES_SEARCHED: usize = 8;

/// Holds back the last lines while they look like totals, until another record or the end of the input follows.
pub struct Totals {
    pub records: Box<dyn Framer>,
    pub delimiter: u8,
    /// A label has occurred among the records, so it is an id, such as `Total` beside the phases `L1` and `L2`.
    pub is_off: bool,
}

impl Totals {
    /// Returns the line's first cell that is filled, and whether another follows.
    fn label(&self, line: &[u8]) -> (String, bool) {
        let cells =
            line.split(|byte| *byte == self.delimiter).map(|it| plain_name(&String::from_utf8_lossy(it)));
        let mut filled = cells.filter(|cell| !cell.is_empty());
        (filled.next().unwrap_or_default(), filled.next().is_some())
    }

    /// Turns the rule off if two of these lines have the same label.
    pub fn learn(&mut self, lines: &[u8]) {
        let labels: Vec<String> =
            lines.split(|byte| *byte == b'\n').take(200).map(|it| self.label(it).0).collect();
        self.is_off |= LABELS.split(' ').any(|total| labels.iter().filter(|it| *it == total).count() > 1);
    }

    /// Returns where the totals begin, with any notes under them.
    fn start(&mut self, text: &[u8]) -> Option<usize> {
        let (mut at, mut start, mut has_total) = (text.len() + 1, 0, false);
        for line in text.rsplit(|byte| *byte == b'\n').take(LINES_SEARCHED) {
            let (label, has_values) = self.label(line);
            let is_among = |labels: &str| labels.split(' ').any(|it| it == label);
            at -= line.len() + 1;
            match has_values {
                true if is_among(LABELS) || is_among(OTHER_LABELS) => {
                    (start, has_total) = (at, has_total || is_among(LABELS))
                }
                true => break,
                false => {}
            }
        }
        has_total.then(|| self.learn(&text[start..])).filter(|()| !self.is_off).map(|()| start)
    }
}

impl Framer for Totals {
    fn cut(&mut self, pending: &[u8]) -> usize {
        let whole = self.records.cut(pending);
        self.start(&pending[..whole]).map_or(whole, |start| self.records.cut(&pending[..start]))
    }

    fn last_cut(&mut self, pending: &[u8]) -> (usize, Option<Flaw>) {
        match self.start(pending) {
            Some(0) => (pending.len(), Some("it is a line of totals, not a record")),
            Some(start) if self.records.cut(&pending[..start]) == start => (start, None),
            _ => (pending.len(), None),
        }
    }
}
