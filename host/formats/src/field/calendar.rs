//! Parses dates and clock times in their common spellings into parts, without interpreting the parts.

/// A date and time as written. Nothing in it is checked against the calendar yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct DateTimeParts<'a> {
    pub year: u32,
    /// If `swappable`, `month` and `day` are simply the first and the second number.
    pub month: u32,
    pub day: u32,
    /// The year came last after two numbers, so either could be the month.
    pub swappable: bool,
    /// Seconds since midnight.
    pub seconds: u32,
    pub nanoseconds: u32,
    /// Seconds ahead of UTC.
    pub offset: Option<i32>,
    pub zone: Option<&'a [u8]>,
}

pub fn parse(text: &[u8]) -> Option<DateTimeParts<'_>> {
    let mut rest = Parser(text);
    let mut written = DateTimeParts::default();
    rest.date(&mut written)?;
    if !rest.0.is_empty() {
        rest.skip(b"Tt_ ,");
        rest.clock(&mut written)?;
        rest.zone(&mut written)?;
    }
    rest.0.is_empty().then_some(written)
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DATE_SEPARATORS: &[u8] = b"-/., ";

struct Parser<'a>(&'a [u8]);

impl<'a> Parser<'a> {
    fn date(&mut self, written: &mut DateTimeParts) -> Option<()> {
        if self.0.first()?.is_ascii_alphabetic() {
            self.name(&WEEKDAYS);
            self.skip(DATE_SEPARATORS);
            if let Some(month) = self.name(&MONTHS) {
                (written.month, written.day) = (month, self.part(1, 2)?);
                written.year = self.part(4, 4)?;
                return Some(());
            }
        }
        match self.digits(8) {
            (date, 8) if matches!(self.0.first(), Some(b'T' | b' ' | b'_')) => {
                (written.year, written.month, written.day) = (date / 10_000, date / 100 % 100, date % 100);
            }
            (year, 4) => {
                self.skip(DATE_SEPARATORS);
                written.year = year;
                written.month = self.number(1, 2).or_else(|| self.name(&MONTHS))?;
                written.day = self.part(1, 2)?;
            }
            (first, 1 | 2) => {
                self.skip(DATE_SEPARATORS);
                match self.name(&MONTHS) {
                    Some(month) => (written.month, written.day) = (month, first),
                    None => {
                        (written.month, written.day, written.swappable) = (first, self.number(1, 2)?, true)
                    }
                }
                written.year = self.part(4, 4)?;
            }
            _ => return None,
        }
        Some(())
    }

    fn clock(&mut self, written: &mut DateTimeParts) -> Option<()> {
        let (mut hour, minute, second) = match self.digits(6) {
            (clock, 6) => (clock / 10_000, clock / 100 % 100, Some(clock % 100)),
            (clock, 4) => (clock / 100, clock % 100, None),
            (hour, 1 | 2) => {
                let separator = self.one_of(b":.")?;
                let minute = self.number(2, 2)?;
                (
                    hour,
                    minute,
                    if self.one_of(&[separator]).is_some() { Some(self.number(2, 2)?) } else { None },
                )
            }
            _ => return None,
        };
        if second.is_some() && self.one_of(b".,").is_some() {
            let (fraction, count @ 1..) = self.digits(9) else { return None };
            written.nanoseconds = fraction * 10_u32.pow(9 - count as u32);
            self.skip(b"0123456789");
        }
        if !matches!(self.0, [] | [b'Z' | b'+' | b'-', ..]) {
            self.skip(b" ");
            self.word("\u{202f}");
            let morning = self.word("am") || self.word("a.m.");
            if morning || self.word("pm") || self.word("p.m.") {
                hour = (hour <= 12).then_some(hour % 12 + if morning { 0 } else { 12 })?;
            }
        }
        let second = second.unwrap_or(0);
        // A leap second reads as the second before it.
        written.seconds = hour * 3600 + minute * 60 + second.min(59);
        (minute < 60 && second <= 60 && written.seconds <= 24 * 3600).then_some(())
    }

    fn zone(&mut self, written: &mut DateTimeParts<'a>) -> Option<()> {
        self.skip(b" ");
        if self.one_of(b"Zz").is_some() || self.word("utc") || self.word("gmt") {
            written.offset = Some(0);
        }
        if let Some(sign) = self.one_of(b"+-") {
            let (hours, minutes) = match self.digits(4) {
                (both, 4) => (both / 100, both % 100),
                (hours, 1 | 2) => (hours, if self.one_of(b":").is_some() { self.number(2, 2)? } else { 0 }),
                _ => return None,
            };
            let seconds = (hours < 24 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
            written.offset = Some(if sign == b'-' { -seconds } else { seconds });
            self.skip(b" ");
            // Go adds the zone's abbreviation, which says nothing more.
            _ = self.0.split_off(..self.0.iter().take_while(|byte| byte.is_ascii_uppercase()).count());
        }
        if let [b'[', zone @ .., b']'] = self.0 {
            (written.zone, self.0) = (Some(zone), &[]);
        }
        Some(())
    }

    /// Reads a date's separator and the number after it.
    fn part(&mut self, min: usize, max: usize) -> Option<u32> {
        self.skip(DATE_SEPARATORS);
        self.number(min, max)
    }

    fn number(&mut self, min: usize, max: usize) -> Option<u32> {
        let (value, count) = self.digits(max);
        (count >= min && !self.0.first().is_some_and(u8::is_ascii_digit)).then_some(value)
    }

    /// Reads up to `max` digits. Returns their value and their count.
    fn digits(&mut self, max: usize) -> (u32, usize) {
        let (mut value, mut count) = (0, 0);
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && count < max
        {
            (value, count, self.0) = (value * 10 + u32::from(digit - b'0'), count + 1, rest);
        }
        (value, count)
    }

    /// Reads one of `names`, in full or cut to three letters or more. Returns the name's number, from 1.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (word, rest) = self.0.split_at(length);
        let begins =
            |name: &&str| name.as_bytes().get(..length).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let position = names.iter().position(begins).filter(|_| length >= 3)?;
        self.0 = rest;
        Some(position as u32 + 1)
    }

    fn word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&next, rest) =
            self.0.split_first().filter(|(next, _)| bytes.iter().any(|byte| byte == *next))?;
        self.0 = rest;
        Some(next)
    }

    #[inline]
    fn skip(&mut self, bytes: &[u8]) {
        while self.one_of(bytes).is_some() {}
    }
}
