//! Counts a column's values by what they look like.

use contextor_model::Kind;
use contextor_model::wording::plain_name;

use super::Scope;
use super::codes::CodeStats;
use crate::field::number::{self, Decimal, LARGEST_EXACT, Spelled};
use crate::field::time::{DateOrder, TimeReader, order_of};
use crate::field::{Raw, Rule, calendar, days, is_failure, means_nothing, shown, trim};

/// How many values of each sort a column has held.
#[derive(Clone, Debug, Default)]
pub struct ColumnStats {
    /// The type that the format gives the column, whatever it holds.
    pub fixed: Option<Kind>,
    pub(super) values: usize,
    markers: usize,
    /// The markers that are `NaN`, which only a column of numbers has.
    not_numbers: usize,
    unquoted: usize,
    pub(super) has_bare_fractions: bool,
    /// Whole numbers such as `03`.
    padded: usize,
    wholes: usize,
    /// Whole numbers beyond what a float holds exactly.
    large: usize,
    /// Values such as `12E3`, which are as likely ids as numbers.
    bare_exponents: usize,
    fractions: usize,
    truths: usize,
    times: usize,
    objects: usize,
    /// Numbers that could be dates, such as `20240310`.
    pub(super) packed_dates: usize,
    /// Numbers that as seconds would fall before 1973.
    pub(super) small: usize,
    /// The counts for the point and for the comma.
    pub(super) marks: [MarkStats; 2],
    day_first: Option<String>,
    month_first: Option<String>,
    swappable: Option<String>,
    /// The first value that is neither a number nor a time.
    word: Option<String>,
    words: usize,
    /// There have been so many words that they are no longer told apart.
    is_text: bool,
    /// Words such as `ERR`.
    failures: usize,
    /// Words that do not begin as a number, a version or a JSON value does. They include the failures.
    strays: usize,
    /// Numbers that as a spreadsheet's days would be recent dates.
    day_numbers: usize,
    codes: CodeStats,
}

#[derive(Clone, Debug, Default)]
pub(super) struct MarkStats {
    pub(super) decimal: usize,
    grouping: usize,
    pub(super) either: usize,
    pub(super) example: Option<String>,
}

/// A column may begin with about twice this many words other than failures, and still become one of numbers.
const MAX_LEADING_WORDS: usize = 32;

pub(super) const POINT: usize = 0;
pub(super) const COMMA: usize = 1;

/// Whether a cell looks like data and not like a name.
pub fn is_value(text: &[u8]) -> bool {
    let text = trim(text);
    number::spelled(text).is_some() || calendar::parse(text).is_some() || is_truth(text)
}

fn is_truth(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false")
}

impl ColumnStats {
    pub fn new(fixed: Option<Kind>) -> Self {
        ColumnStats { fixed, ..ColumnStats::default() }
    }

    pub fn add(&mut self, cell: Raw, rule: &Rule) {
        // No number or time is longer, and many rows may share one long text.
        const MAX_PARSED_BYTES: usize = 4096;
        if cell.text.len() > MAX_PARSED_BYTES {
            self.values += 1;
            self.unquoted += usize::from(!cell.quoted);
            return self.add_word(cell.text, cell.quoted);
        }
        let text = trim(cell.text);
        // A header that is repeated, as in files that were joined, says nothing of the type.
        if text.is_empty()
            || text == rule.name.as_bytes()
            || rule.missing.iter().any(|missing| missing.as_bytes() == text)
        {
            return;
        }
        if !text[0].is_ascii_digit() && means_nothing(text) {
            self.markers += 1;
            self.not_numbers += usize::from(text.eq_ignore_ascii_case(b"nan"));
            return;
        }
        self.values += 1;
        self.unquoted += usize::from(!cell.quoted);
        if let Some(whole) = number::plain_int(text) {
            self.add_whole(whole, text);
        } else if let Some(spelled) = number::spelled(text) {
            self.add_number(spelled, text);
            self.codes.add(text);
            self.has_bare_fractions |= !cell.quoted;
        } else if let Some(written) = calendar::parse(text) {
            let example = match order_of(&written) {
                Some(DateOrder::DayFirst) => &mut self.day_first,
                Some(DateOrder::MonthFirst) => &mut self.month_first,
                None if written.swappable && written.month != written.day => &mut self.swappable,
                None => &mut None,
            };
            example.get_or_insert_with(|| shown(text));
            let any_order =
                TimeReader { order: order_of(&written).or(Some(DateOrder::DayFirst)), ..Default::default() };
            self.times += usize::from(any_order.read_written(&written).is_ok());
        } else {
            self.add_word(text, cell.quoted);
        }
    }

    fn add_word(&mut self, text: &[u8], is_quoted: bool) {
        self.word.get_or_insert_with(|| shown(text));
        // Most columns of text show that at once, and are then spared the search for failures.
        self.is_text |= self.words - self.failures > self.values / 2 + MAX_LEADING_WORDS;
        self.words += 1;
        if !self.is_text {
            let is_failure = is_failure(text);
            let is_word =
                !matches!(text, [b'0'..=b'9' | b'{' | b'[', ..] | [b'v' | b'V' | b'-', b'0'..=b'9', ..]);
            self.failures += usize::from(is_failure);
            self.strays += usize::from(is_failure || is_word);
        }
        self.truths += usize::from(is_truth(text));
        self.objects += usize::from(!is_quoted && text[0] == b'{');
    }

    fn add_whole(&mut self, whole: i64, text: &[u8]) {
        self.wholes += usize::from(!number::is_code(text));
        self.padded += usize::from(matches!(text, [b'0', _] | [b'0', _, _] | [b'0', _, _, _]));
        self.large += usize::from(whole.unsigned_abs() > LARGEST_EXACT);
        self.small += usize::from(whole.unsigned_abs() < 100_000_000);
        self.day_numbers += usize::from(days::USUAL.contains(&whole));
        if matches!(text.len(), 8 | 10 | 12 | 14) {
            let date = number::plain_int(&text[..8]).unwrap_or(0);
            let is_date =
                matches!((date / 10_000, date / 100 % 100, date % 100), (1970..2100, 1..=12, 1..=31));
            self.packed_dates += usize::from(is_date);
        }
    }

    fn add_number(&mut self, spelled: Spelled, text: &[u8]) {
        let index = |mark| usize::from(mark == b',');
        match spelled {
            Spelled::Whole => match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
                Some(at) if text.get(at + 1).is_some_and(u8::is_ascii_digit) => self.bare_exponents += 1,
                Some(_) => self.fractions += 1,
                None => number::int(text, Decimal::Point)
                    .into_iter()
                    .for_each(|whole| self.add_whole(whole, text)),
            },
            Spelled::Fraction(mark) => {
                self.marks[index(mark)].decimal += 1;
                let whole_digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
                self.small += usize::from(whole_digits < 9 && !text.iter().any(u8::is_ascii_alphabetic));
                let is_day = || number::plain_int(&text[..5]).is_some_and(|day| days::USUAL.contains(&day));
                // With up to three decimals, only the eighths of a day are round times.
                let is_round = || {
                    text.len() > 9
                        || number::float(text, Decimal::Unknown).is_ok_and(|it| (it * 8.0).fract() == 0.0)
                };
                self.day_numbers += usize::from(whole_digits == 5 && is_day() && is_round());
            }
            Spelled::Grouped(mark) => self.marks[index(mark)].grouping += 1,
            Spelled::Either(mark) => {
                self.marks[index(mark)].either += 1;
                self.marks[index(mark)].example.get_or_insert_with(|| shown(text));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values + self.markers == 0
    }

    pub fn has_only_objects(&self) -> bool {
        self.objects > 0 && self.objects == self.values
    }

    fn numbers(&self) -> usize {
        let marked: usize = self.marks.iter().map(|mark| mark.decimal + mark.grouping + mark.either).sum();
        self.wholes + self.bare_exponents + self.fractions + marked
    }

    /// Whether `fitting` values give the column its type, so that the rows with other values are rejected. That takes
    /// as many of them as there are failed readings. Other words count as failed only if they are rare among fractions:
    /// among whole numbers they may well be ids.
    fn is_mostly(&self, fitting: usize, has_fractions: bool) -> bool {
        let rest = self.values.saturating_sub(fitting);
        let are_rare = has_fractions && rest == self.strays && rest - self.failures <= (fitting / 50).max(1);
        fitting > 0 && (rest == self.failures && fitting >= rest || are_rare && fitting > rest)
    }

    fn is_numeric(&self) -> bool {
        self.is_mostly(self.numbers(), self.numbers() > self.wholes + self.bare_exponents)
    }

    /// Returns the first word, if the column has numbers or times beside a few words or beside failed readings.
    pub(super) fn stray_word(&self, kind: Kind) -> Option<&str> {
        let is_stray = match kind {
            _ if self.fixed.is_some() => false,
            Kind::Text => {
                self.numbers() * 2 > self.values
                    || self.numbers() > 0 && self.numbers() + self.failures == self.values
            }
            _ => kind != Kind::Bool,
        };
        self.word.as_deref().filter(|_| is_stray)
    }

    /// Whether the numbers can only be a spreadsheet's days. Whole numbers could also be the seconds of a day.
    pub(super) fn are_days(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let has =
            |words: &[&str]| name.split(|it: char| !it.is_alphabetic()).any(|word| words.contains(&word));
        let has_fractions = self.marks.iter().any(|mark| mark.decimal > 0);
        self.day_numbers > 0
            && self.day_numbers == self.numbers()
            && !has(&["s", "sec", "secs", "seconds", "ms", "millis", "us", "elapsed", "uptime", "mjd"])
            && (has_fractions || has(&["date", "datetime", "day", "datum"]))
    }

    /// Returns an example, and what it may be, if a number would lose some of what the values say. `everywhere` are the
    /// proofs of all columns.
    pub(super) fn code(
        &self,
        decimal: Decimal,
        everywhere: [usize; 2],
        scope: &Scope,
    ) -> Option<(&str, &'static str)> {
        let (commas, is_stated) =
            (&self.marks[COMMA], matches!(scope.decimal, Some(Decimal::Point | Decimal::Comma)));
        if !self.may_be_code(scope) {
            return None;
        }
        // A file has one decimal mark, and JSON's is the point.
        let is_foreign = !scope.suggests_comma
            && (everywhere[POINT] >= everywhere[COMMA] || self.codes.has_uneven_commas());
        let has_only_commas = commas.decimal > 0 && self.marks[POINT].decimal + self.marks[POINT].either == 0;
        let are_numbers = commas.either > 0 && (decimal == Decimal::Comma || self.wholes > self.values / 2);
        let list = match has_only_commas && (scope.quotes_text || is_foreign) {
            true => self.codes.example(),
            false => self.codes.grouped_list().filter(|_| !are_numbers),
        };
        let list = list.filter(|_| !is_stated).map(|example| (example, "a list"));
        list.or(self.codes.version().map(|example| (example, "a version")))
    }

    /// A number of JSON or of a workbook is one, however it is spelled.
    fn may_be_code(&self, scope: &Scope) -> bool {
        self.fixed.is_none()
            && self.is_numeric()
            && !(self.has_bare_fractions && (scope.quotes_text || scope.has_typed_numbers))
    }

    pub(super) fn is_named_as_code(&self, name: &str, scope: &Scope) -> bool {
        self.may_be_code(scope) && self.codes.by_name(name, scope.complete)
    }

    /// Returns how many values prove that the decimal mark is the point, and how many that it is the comma.
    pub(super) fn proofs(&self, rule: &Rule) -> [usize; 2] {
        match rule.inferred {
            true if !self.is_numeric() || self.codes.by_name(&rule.name, false) => [0, 0],
            // An address such as 192.168.100.200 proves nothing.
            true => [self.marks[POINT].decimal + self.marks[COMMA].grouping, self.marks[COMMA].decimal],
            false if !matches!(rule.kind, Kind::Float | Kind::Int) => [0, 0],
            false => [POINT, COMMA].map(|mark| self.marks[mark].decimal + self.marks[1 - mark].grouping),
        }
    }

    /// Returns the column's decimal mark. The column's own proofs count first, then the proofs of all columns, in
    /// `everywhere`.
    pub(super) fn decimal(&self, rule: &Rule, everywhere: [usize; 2], scope: &Scope) -> Decimal {
        // One stray `21,5` must not turn a column of `50.123` into thousands.
        let outweighs = |proofs: usize, other: usize| proofs * 10 >= self.marks[other].either;
        let own = Some(self.proofs(rule)).filter(|own| *own != [0, 0]);
        let mark = match own.unwrap_or(everywhere) {
            [0, 0] => Decimal::Unknown,
            [points, 0] if outweighs(points, COMMA) => Decimal::Point,
            [0, commas] if outweighs(commas, POINT) => Decimal::Comma,
            [points, commas] if points > commas * 10 => Decimal::Unknown,
            _ => Decimal::Mixed,
        };
        let has_doubtful = |mark: usize| self.marks[mark].either > 0;
        let (usual, unusual) =
            if scope.suggests_comma { (COMMA, Decimal::Point) } else { (POINT, Decimal::Comma) };
        match mark {
            _ if scope.mixed => Decimal::Mixed,
            // If the delimiter suggests that a value is a fraction, another column's proof is not enough to read it as
            // thousands.
            _ if own.is_none() && mark == unusual && has_doubtful(usual) => Decimal::Mixed,
            // No warning has been given, so a later `1.234` must not pass in silence.
            Decimal::Unknown if scope.suggests_comma && everywhere == [0, 0] && !has_doubtful(POINT) => {
                Decimal::Mixed
            }
            _ => mark,
        }
    }

    pub(super) fn kind(&self, rule: &Rule, scope: &Scope) -> Kind {
        if let Some(kind) = self.fixed {
            return kind;
        }
        if self.values == 0 {
            let is_float = self.markers > 0 && (scope.quotes_text || self.not_numbers == self.markers);
            return if is_float { Kind::Float } else { Kind::Text };
        }
        if self.truths == self.values {
            return Kind::Bool;
        }
        // The zero in a month or a minute is only padding.
        const CALENDAR: &str = "month mm mo day dd dy doy hour hh hr minute min mn second sec ss hhmm";
        if self.padded > 0
            && self.padded + self.wholes == self.values
            && CALENDAR.split(' ').any(|it| it == plain_name(&rule.name))
        {
            return Kind::Int;
        }
        let counts = self.wholes.saturating_sub(self.small);
        if self.times > 0 && self.is_mostly(self.times + counts, false) && self.order(rule).is_ok() {
            return Kind::Time;
        }
        let [points, commas] = &self.marks;
        let (fractions, misfits) = match rule.decimal {
            Decimal::Comma => (commas.decimal + commas.either, points.decimal + commas.grouping),
            Decimal::Point => (points.decimal + points.either, commas.decimal + points.grouping),
            _ => (points.decimal + points.either + commas.decimal + commas.either, points.grouping),
        };
        match fractions + self.fractions {
            _ if !self.is_numeric() || misfits > 0 => Kind::Text,
            0 if self.bare_exponents > 0 && !(scope.quotes_text && self.unquoted > 0) => Kind::Text,
            0 if scope.quotes_text && self.unquoted == 0 => Kind::Text,
            // If more values are still to come, the next may be 21.5, so the column is a float.
            0 if self.bare_exponents == 0 && (scope.complete || self.large > 0) => Kind::Int,
            _ if self.large > 0 => Kind::Text,
            _ => Kind::Float,
        }
    }

    /// Returns the order of day and month. Fails with a reason if the dates leave the order in doubt.
    pub(super) fn order(&self, rule: &Rule) -> Result<Option<DateOrder>, String> {
        match (&self.day_first, &self.month_first, &self.swappable) {
            (Some(day), Some(month), _) => Err(format!("`{day}` has its day first, but `{month}` its month")),
            (Some(_), None, _) => Ok(Some(DateOrder::DayFirst)),
            (None, Some(_), _) => Ok(Some(DateOrder::MonthFirst)),
            (None, None, Some(_)) if rule.time.order.is_some() => Ok(rule.time.order),
            (None, None, Some(date)) => Err(format!("`{date}` could have its day or its month first")),
            (None, None, None) => Ok(None),
        }
    }
}
