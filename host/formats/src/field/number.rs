//! Numbers as people write them: with either decimal mark, and perhaps in groups of thousands.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Flaw;

pub const NOT_A_NUMBER: Flaw = "is not a number";
const AMBIGUOUS: Flaw = "could hold a decimal mark or a thousands separator; in CSV, `decimal` says which";

/// Above this a float no longer holds every whole number.
pub const LARGEST_EXACT: u64 = 1 << 53;

const POWERS: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// What is known of a column's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
    /// A point is a decimal mark. A comma is a decimal mark only where it cannot be a thousands separator.
    Unknown,
    /// Both marks occur, so a value is read only if it is unambiguous by itself.
    Mixed,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl From<DecimalMark> for Decimal {
    fn from(mark: DecimalMark) -> Self {
        if mark == DecimalMark::Comma { Decimal::Comma } else { Decimal::Point }
    }
}

/// Reads a whole number of up to 19 digits, with no separators. This is the hot path.
#[inline(always)]
pub fn plain_int(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if digits.is_empty() || digits.len() > 19 {
        return None;
    }
    let (eights, rest) = digits.as_chunks::<8>();
    let mut value = 0;
    for eight in eights {
        value = value * 100_000_000 + eight_digits(u64::from_le_bytes(*eight))?;
    }
    for byte in rest {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        value = value * 10 + u64::from(digit);
    }
    Some(sign * i64::try_from(value).ok()?)
}

/// Reads 1 to 16 digits with no sign, which are the first `length` bytes of `leading`, without a loop.
#[inline(always)]
pub fn short_int(leading: &[u8; 16], length: usize) -> Option<i64> {
    let shift = 8 * 16_usize.checked_sub(length).filter(|unused| *unused < 16)? as u32;
    let digits = (u128::from_le_bytes(*leading) ^ u128::from_le_bytes([b'0'; 16])) << shift;
    Some((value_of_eight(digits as u64)? * 100_000_000 + value_of_eight((digits >> 64) as u64)?) as i64)
}

/// Like [`plain_float`], for an optional minus and up to eight characters that are digits or one point.
#[inline(always)]
pub fn short_float(leading: &[u8; 16], length: usize) -> Option<f64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let minus = usize::from(leading[0] == b'-');
    let unused = 8_usize.checked_sub(length.checked_sub(minus)?).filter(|unused| *unused < 8)?;
    let digits = (u64::from_le_bytes(*leading[minus..].first_chunk()?) ^ (EACH * 0x30)) << (8 * unused);
    // Of the digits and the point, only the point has this bit.
    let points = digits & (EACH * 0x10);
    let (mantissa, decimals) = match points.trailing_zeros() / 8 {
        8 => (digits, 0),
        point if point < 7 && (digits >> (8 * point)) as u8 == b'.' ^ b'0' => {
            let before = (1 << (8 * point)) - 1;
            ((digits & before) << 8 | digits & !before << 8, 7 - point as usize)
        }
        _ => return None,
    };
    let size = value_of_eight(mantissa)? as i64 as f64 / POWERS[decimals];
    Some(f64::from_bits(size.to_bits() | (minus as u64) << 63))
}

#[inline(always)]
fn eight_digits(bytes: u64) -> Option<u64> {
    value_of_eight(bytes ^ 0x3030_3030_3030_3030)
}

/// Adds up neighbouring digits, then pairs, then fours, all in one register.
#[inline(always)]
fn value_of_eight(digits: u64) -> Option<u64> {
    if (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff)
}

/// Reads a number with or without a decimal point. Most numbers have so few digits that one exact division gives the
/// value.
#[inline(always)]
pub fn plain_float(text: &[u8]) -> Option<f64> {
    let any_other = || fast_float2::parse::<f64, _>(text).ok().filter(|value| value.is_finite());
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1.0, digits),
        digits => (1.0, digits),
    };
    if digits.len() >= POWERS.len() || !digits.last()?.is_ascii_digit() {
        return any_other();
    }
    let (mut mantissa, mut decimals) = (0, 0);
    for (at, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => mantissa = mantissa * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 => decimals = digits.len() - at - 1,
            _ => return any_other(),
        }
    }
    Some(sign * mantissa as f64 / POWERS[decimals])
}

/// Reads a number with this decimal mark. The result may be infinite or NaN.
pub fn float(text: &[u8], decimal: Decimal) -> Result<f64, Flaw> {
    fast_float2::parse(standard(text, decimal)?.as_bytes()).map_err(|_| NOT_A_NUMBER)
}

pub fn int(text: &[u8], decimal: Decimal) -> Result<i64, Flaw> {
    const TOO_LARGE: Flaw = "is too large for an int";
    let standard = standard(text, decimal)?;
    let text = str::from_utf8(standard.as_bytes()).map_err(|_| NOT_A_NUMBER)?;
    let whole = match text.split_once('.') {
        Some((whole, zeros)) if zeros.bytes().all(|digit| digit == b'0') => whole,
        _ => text,
    };
    whole.parse().or_else(|_| match fast_float2::parse::<f64, _>(text) {
        Err(_) => Err(NOT_A_NUMBER),
        Ok(value) if value.abs() >= LARGEST_EXACT as f64 => Err(TOO_LARGE),
        Ok(value) if value.fract() == 0.0 => Ok(value as i64),
        Ok(_) => Err("is not a whole number; make the field a float"),
    })
}

/// What one value's spelling tells of the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelled {
    /// The same under either mark, as `12` or `1 200`.
    Whole,
    /// A number only if this character is the decimal mark, as `21,5` or `1.200,5`.
    Fraction(u8),
    /// A number only if this character separates thousands, as `1,200,000`.
    Grouped(u8),
    /// A different number under each decimal mark, as `1,200`.
    Either(u8),
}

pub fn spelled(text: &[u8]) -> Option<Spelled> {
    // Words, ISO dates and plain fractions are most of what inference sees, and need no rewriting.
    if let [b'A'..=b'Z' | b'a'..=b'z', ..] | [_, _, _, b'0'..=b'9', b'-', ..] = text {
        return None;
    }
    match plain_fraction(text.strip_prefix(b"-").unwrap_or(text)) {
        Some((whole @ [b'1'..=b'9', ..], mark, [_, _, _])) if whole.len() <= 3 => Some(Spelled::Either(mark)),
        Some((_, mark, _)) => Some(Spelled::Fraction(mark)),
        None => spelled_in_any_way(text),
    }
}

/// Splits a short text that has only digits and one decimal mark, which is neither first nor last, at that mark.
#[inline]
pub fn plain_fraction(text: &[u8]) -> Option<(&[u8], u8, &[u8])> {
    match text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?) {
        (whole @ [_, ..], [mark @ (b'.' | b','), fraction @ ..])
            if text.len() <= 32 && !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) =>
        {
            Some((whole, *mark, fraction))
        }
        _ => None,
    }
}

fn spelled_in_any_way(text: &[u8]) -> Option<Spelled> {
    let marked = text.iter().any(|byte| matches!(byte, b'.' | b','));
    match (rewrite(text, b'.'), rewrite(text, b',')) {
        (None, None) => None,
        _ if !marked => Some(Spelled::Whole),
        (Some(point), Some(_)) => Some(Spelled::Either(if point.has_fraction() { b'.' } else { b',' })),
        (Some(point), None) if point.has_fraction() => Some(Spelled::Fraction(b'.')),
        (None, Some(comma)) if comma.has_fraction() => Some(Spelled::Fraction(b',')),
        (Some(_), None) => Some(Spelled::Grouped(b',')),
        (None, Some(_)) => Some(Spelled::Grouped(b'.')),
    }
}

/// Whether the text is an id that would not survive as a number: `007`, or a telephone's `+4930123456`.
#[inline]
pub fn is_code(text: &[u8]) -> bool {
    match text {
        [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] => text[1..].iter().all(u8::is_ascii_digit),
        [b'+', digits @ ..] => digits.len() >= 7 && digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

fn standard(text: &[u8], decimal: Decimal) -> Result<Standard, Flaw> {
    let other_mark = |mark, flaw| if rewrite(text, mark).is_some() { flaw } else { NOT_A_NUMBER };
    match decimal {
        Decimal::Point => rewrite(text, b'.')
            .ok_or_else(|| other_mark(b',', "has a decimal comma, but the decimal mark is a point")),
        Decimal::Comma => rewrite(text, b',')
            .ok_or_else(|| other_mark(b'.', "has a decimal point, but the decimal mark is a comma")),
        Decimal::Unknown | Decimal::Mixed => match spelled(text).ok_or(NOT_A_NUMBER)? {
            Spelled::Either(mark) if mark == b',' || decimal == Decimal::Mixed => Err(AMBIGUOUS),
            Spelled::Grouped(b'.') if decimal == Decimal::Unknown => Err(NOT_A_NUMBER),
            Spelled::Fraction(b',') | Spelled::Grouped(b'.') => standard(text, Decimal::Comma),
            _ => standard(text, Decimal::Point),
        },
    }
}

/// A number in the notation of programming languages.
struct Standard {
    bytes: [u8; 96],
    length: usize,
}

impl Standard {
    fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    fn has_fraction(&self) -> bool {
        self.as_bytes().contains(&b'.')
    }

    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes.get_mut(self.length..self.length + bytes.len())?.copy_from_slice(bytes);
        self.length += bytes.len();
        Some(())
    }

    /// Copies the digits that `text` begins with, and returns their count.
    fn take_digits(&mut self, text: &mut &[u8]) -> Option<usize> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.push(text.split_off(..count)?)?;
        Some(count)
    }

    fn take_sign(&mut self, text: &mut &[u8]) -> Option<()> {
        if let Some(rest) = text.strip_prefix(b"-").or_else(|| text.strip_prefix("−".as_bytes())) {
            *text = rest;
            return self.push(b"-");
        }
        *text = text.strip_prefix(b"+").unwrap_or(text);
        Some(())
    }
}

/// Returns `text` in standard notation, or None if it is not a number when `mark` is the decimal mark.
fn rewrite(mut text: &[u8], mark: u8) -> Option<Standard> {
    let mut number = Standard { bytes: [0; 96], length: 0 };
    number.take_sign(&mut text)?;
    let begins_with_zero = text.starts_with(b"0");
    let mut digits = number.take_digits(&mut text)?;
    if text.first().is_some_and(|next| *next != mark) && (1..=3).contains(&digits) && !begins_with_zero {
        let separators =
            [if mark == b'.' { "," } else { "." }, " ", "'", "\u{a0}", "\u{202f}", "\u{2009}", "’"];
        if let Some(separator) = separators.iter().find(|separator| text.starts_with(separator.as_bytes())) {
            while let Some(rest) = text.strip_prefix(separator.as_bytes()) {
                text = rest;
                number.take_digits(&mut text).filter(|count| *count == 3)?;
            }
        }
    }
    if let Some(rest) = text.strip_prefix(&[mark]) {
        text = rest;
        number.push(b".")?;
        digits += number.take_digits(&mut text)?;
    }
    if let [b'e' | b'E', rest @ ..] = text {
        text = rest;
        number.push(b"e")?;
        number.take_sign(&mut text)?;
        number.take_digits(&mut text).filter(|count| *count > 0)?;
    }
    (digits > 0 && text.is_empty()).then_some(number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(20_000))]

        #[test]
        fn a_short_number_is_what_the_standard_library_reads(
            leading in proptest::array::uniform16(proptest::sample::select(&b"0123456789012345678901234567..-e, \xb1:"[..])),
            length in 0..18_usize,
        ) {
            let text = String::from_utf8_lossy(&leading[..length.min(16)]).into_owned();
            let is_digits = (1..=16).contains(&length) && text.bytes().all(|byte| byte.is_ascii_digit());
            prop_assert_eq!(short_int(&leading, length), text.parse().ok().filter(|_| is_digits));
            if let Some(value) = short_float(&leading, length) {
                prop_assert_eq!(Ok(value.to_bits()), text.parse().map(f64::to_bits));
            }
        }

        #[test]
        fn the_shortcuts_tell_what_rewriting_tells(
            text in proptest::collection::vec(proptest::sample::select(&b"00123456789..,,-e a"[..]), 0..9),
        ) {
            prop_assert_eq!(spelled(&text), spelled_in_any_way(&text));
        }
    }

    #[test]
    fn the_usual_readings_are_short() {
        let read = |length| short_float(b"-50.0661,1700000", length);
        assert_eq!([3, 7, 8, 4, 1].map(read), [Some(-50.0), Some(-50.066), Some(-50.0661), None, None]);
    }
}
