//! Rejects the totals at the end of a table, which would count every reading twice.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Flaw, Framer};

/// A line of totals with its label, any statistics beside it, and under it any notes, which have no numbers as cells.
static TOTALS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?imx-u)^STATISTIC* EDGE*((?:grand\x20)?(?:total[es]?|totaal|sum|summe|gesamt(?:summe)?|somme|suma))
        (?:\x20[(\[][^\n,;]*[)\]]|\x20[km]?wh?)? :?"?\x20*(?:[,;\t|]EDGE*(?:[-\d].*)?|\x20[-\d].*)
        (?:\n|STATISTIC|^(?:EDGE*[a-z\x80-\xff\#*][^\n,;\t|]*(?:[,;\t|]|$))*EDGE*$)*\z"#;
    let pattern =
        pattern.replace("STATISTIC", r"(?:EDGE*(?:average|avg|mean|min|minimum|max|maximum|count)\b.*\n?)");
    Regex::new(&pattern.replace("EDGE", r#"[\x20\r",;\t|]"#)).expect("the pattern is valid")
});

/// Holds back the last lines while they look like totals, until another record or the end of the input follows.
pub struct Totals {
    pub records: Box<dyn Framer>,
    /// The first records. A label that they have too is an id, such as `Total` beside the phases `L1` and `L2`.
    pub first: Vec<u8>,
    pub is_off: bool,
    pub has_begun: bool,
}

impl Totals {
    fn start(&mut self, text: &[u8]) -> Option<usize> {
        let last_lines = memchr::memrchr_iter(b'\n', text).nth(8).unwrap_or(0);
        let found = TOTALS.captures_at(text, last_lines)?;
        let (start, has_label) =
            (found.get(0)?.start(), |it: &[u8]| memchr::memmem::find(it, &found[1]).is_some());
        self.is_off |= has_label(&self.first) || has_label(&text[..start]);
        (!self.is_off).then_some(start)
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
