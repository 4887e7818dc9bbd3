//! Parses dates and clock times in their common spellings into parts, without interpreting the parts.

/// A date and time as written. Nothing in it is checked against the calendar yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

#[inline]
pub fn parse(text: &[u8]) -> Option<DateTimeParts<'_>> {
    parse_iso(text).or_else(|| parse_any(text))
}

/// The hot path, for `2024-03-10T08:00:00` with or without a fraction, and with `Z`, `+01:00` or no zone.
#[inline]
fn parse_iso(text: &[u8]) -> Option<DateTimeParts<'_>> {
    let (date, [b'T' | b' ', rest @ ..]) = text.split_at_checked(10)? else { return None };
    let (clock, rest) = rest.split_first_chunk()?;
    let [year, month, day] = three_pairs(date.last_chunk()?, b'-')?;
    let [hour, minute @ 0..60, second @ 0..60] = three_pairs(clock, b':').filter(|[hour, ..]| *hour < 24)?
    else {
        return None;
    };
    let (mut rest, mut nanoseconds) = (Parser(rest), 0);
    if rest.one_of(b".").is_some() {
        nanoseconds = rest.fraction()?;
    }
    let offset = match *rest.0 {
        [] => None,
        [b'Z'] => Some(0),
        [sign @ (b'+' | b'-'), a, b, b':', c, d] => {
            let (hours @ 0..24, minutes @ 0..60) = (pair(a, b)?, pair(c, d)?) else { return None };
            Some((hours * 3600 + minutes * 60) as i32 * if sign == b'-' { -1 } else { 1 })
        }
        _ => return None,
    };
    let (year, seconds) = (pair(date[0], date[1])? * 100 + year, hour * 3600 + minute * 60 + second);
    Some(DateTimeParts { year, month, day, swappable: false, seconds, nanoseconds, offset, zone: None })
}

/// Reads three numbers of two digits with a separator between them, all in one register.
#[inline(always)]
fn three_pairs(text: &[u8; 8], separator: u8) -> Option<[u32; 3]> {
    let zeros = u64::from_le_bytes([b'0', b'0', separator, b'0', b'0', separator, b'0', b'0']);
    let digits = u64::from_le_bytes(*text) ^ zeros;
    // The sum has a byte's top bit set where a digit is above 9, or a separator differs.
    if (digits | digits.wrapping_add(0x7676_7f76_767f_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let pairs = digits * 10 + (digits >> 8);
    Some([0, 24, 48].map(|shift| u32::from((pairs >> shift) as u8)))
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    Some(char::from(tens).to_digit(10)? * 10 + char::from(ones).to_digit(10)?)
}

fn parse_any(text: &[u8]) -> Option<DateTimeParts<'_>> {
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

/// Returns the offset that a heading in lower case names, as in `time, gmt+02:00`, `time (utc -5)` or `time (+01:00)`.
pub fn offset_in(heading: &str) -> Option<i32> {
    let heading = heading.replace('−', "-");
    let offset_after = |lead: &str| {
        let after = heading.split_once(lead)?.1.trim_start();
        let mut rest = Parser(after.as_bytes());
        let offset = rest.offset()?;
        // `utc+5.5` must not pass for five hours.
        let is_whole = !matches!(rest.0, [b'.' | b',', b'0'..=b'9', ..] | [b'0'..=b'9', ..]);
        (is_whole && (lead != "(" || after.len() - rest.0.len() > 4 && rest.0.starts_with(b")")))
            .then_some(offset)
    };
    ["utc", "gmt", "("].into_iter().find_map(offset_after)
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
            written.nanoseconds = self.fraction()?;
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
        let name = self.zone_name();
        let is_utc = ["z", "ut", "utc", "gmt"].iter().any(|utc| name.eq_ignore_ascii_case(utc.as_bytes()));
        let before_offset = self.0;
        self.skip(b" (");
        let is_bracketed = before_offset[..before_offset.len() - self.0.len()].contains(&b'(');
        _ = self.word("utc") || self.word("gmt");
        match self.offset() {
            // `Etc/GMT+2` is a name, and means two hours behind UTC.
            Some(_) if name.eq_ignore_ascii_case(b"Etc/GMT") => return None,
            // Beside an offset, a name says nothing more. Go puts it after the offset, and JavaScript in brackets.
            Some(offset) => {
                written.offset = Some(offset);
                if is_bracketed {
                    self.one_of(b")")?;
                }
                self.skip(b" ");
                self.zone_name();
                if let [b'(', .., b')'] = self.0 {
                    self.0 = &[];
                }
            }
            None if name.contains(&b'/') => (self.0, written.zone) = (before_offset, Some(name)),
            None if is_utc || name.is_empty() => {
                (self.0, written.offset) = (before_offset, is_utc.then_some(0))
            }
            None => return None,
        }
        if let [b'[', zone @ .., b']'] = self.0 {
            (written.zone, self.0) = (Some(zone), &[]);
        }
        Some(())
    }

    /// Reads a name such as `CET` or `America/Port-au-Prince`, which may be empty.
    fn zone_name(&mut self) -> &'a [u8] {
        let is_in_name = |at: &usize| match self.0[*at] {
            b'/' | b'_' | b'-' => *at > 0 && self.0.get(at + 1).is_some_and(u8::is_ascii_alphabetic),
            byte => byte.is_ascii_alphabetic(),
        };
        let length = (0..self.0.len()).take_while(is_in_name).count();
        self.0.split_off(..length).unwrap_or_default()
    }

    /// Reads an offset such as `+2`, `-0530` or `+01:00`, as seconds ahead of UTC.
    fn offset(&mut self) -> Option<i32> {
        let sign = self.one_of(b"+-")?;
        let (hours, minutes) = match self.digits(4) {
            (both, 4) => (both / 100, both % 100),
            (hours, 1 | 2) => (hours, if self.one_of(b":").is_some() { self.number(2, 2)? } else { 0 }),
            _ => return None,
        };
        let seconds = (hours < 24 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
        Some(if sign == b'-' { -seconds } else { seconds })
    }

    /// Reads the digits after the seconds' decimal mark, as nanoseconds.
    #[inline]
    fn fraction(&mut self) -> Option<u32> {
        const SCALES: [u32; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
        let (fraction, count) = self.digits(9);
        while let [b'0'..=b'9', rest @ ..] = self.0 {
            self.0 = rest;
        }
        Some(fraction * SCALES.get(count.checked_sub(1)?)?)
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
    #[inline]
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
    #[inline(always)]
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        // Most words are no such name, which their first three letters show.
        let start = self.0.first_chunk::<3>()?.map(|letter| letter | 0x20);
        let position = names.iter().position(|name| name.as_bytes().first_chunk() == Some(&start))?;
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (word, rest) = self.0.split_at(length);
        names[position].as_bytes().get(..length).filter(|name| name.eq_ignore_ascii_case(word))?;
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn the_hot_path_agrees_with_the_full_parser(
            text in "[0-9]{4}-[01][0-9]-[0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-6][0-9](\\.[0-9]{0,11})?(Z|[+-][0-2][0-9]:[0-6]0)?",
            damage in proptest::option::of((0..40_usize, any::<u8>())),
        ) {
            let mut text = text.into_bytes();
            if let Some((at, byte)) = damage.filter(|(at, _)| *at < text.len()) {
                text[at] = byte;
            }
            prop_assert_eq!(parse(&text), parse_any(&text));
        }
    }

    #[test]
    fn the_usual_times_take_the_hot_path() {
        for text in ["2024-03-10 08:00:00", "2024-03-10T23:59:59.123Z", "2024-03-10T08:00:00.123456-05:30"] {
            assert!(parse_iso(text.as_bytes()).is_some(), "{text}");
        }
    }
}
