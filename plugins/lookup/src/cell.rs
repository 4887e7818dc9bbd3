//! Cells in a binary form that is quick to read, and never longer than their text with its delimiter.
//!
//! Text is its bytes and then [`END`]. Any other cell begins with a head byte, whose low half counts the bytes that
//! follow, and whose high half says what they mean. An empty cell of any type is `END` alone.

use std::borrow::Cow;

use contextor_sdk::{Kind, Time, Value};

/// UTF-8 never has this byte.
const END: u8 = 0xff;

/// A head's high half is an index into this list, for an integer that is to be divided by that number.
const SCALES: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
/// Or it says that the bytes are a float's bits, or a float as text, such as `1e300`.
const FLOAT_BITS: u8 = 8;
const FLOAT_TEXT: u8 = 9;

/// Appends cells to the start of a buffer.
pub struct CellWriter<'a> {
    pub bytes: &'a mut [u8],
    pub length: usize,
}

impl CellWriter<'_> {
    /// Returns None if the text is neither empty nor of that type.
    pub fn write(&mut self, text: &str, kind: Kind) -> Option<()> {
        if kind == Kind::Text || text.is_empty() {
            self.push(text.as_bytes());
            self.push(&[END]);
            return Some(());
        }
        match Value::parse(text, kind)? {
            Value::Int(number) | Value::Time(Time(number)) => self.push_integer(0, number),
            Value::Bool(truth) => self.push_integer(0, truth.into()),
            Value::Float(number) => self.push_float(number, text),
            Value::Bytes(bytes) => {
                self.push_integer(0, bytes.len() as i64);
                self.push(&bytes);
            }
            Value::Text(_) => return None,
        }
        Some(())
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    fn push_with_head(&mut self, meaning: u8, bytes: &[u8]) {
        self.push(&[meaning << 4 | bytes.len() as u8]);
        self.push(bytes);
    }

    fn push_integer(&mut self, scale: u8, number: i64) {
        self.push_with_head(scale, &number.to_le_bytes()[..width_of(number)]);
    }

    fn push_float(&mut self, number: f64, text: &str) {
        if text.len() >= size_of::<f64>() {
            return self.push_with_head(FLOAT_BITS, &number.to_le_bytes());
        }
        let decimals = text.bytes().rev().position(|byte| byte == b'.').unwrap_or(0);
        let digits = (number * SCALES[decimals]).round() as i64;
        if (digits as f64 / SCALES[decimals]).to_bits() == number.to_bits() && width_of(digits) <= text.len()
        {
            self.push_integer(decimals as u8, digits);
        } else {
            self.push_with_head(FLOAT_TEXT, text.as_bytes());
        }
    }
}

/// The bytes that hold the number and its sign.
fn width_of(number: i64) -> usize {
    9 - ((number ^ (number >> 63)).leading_zeros() as usize).div_ceil(8)
}

/// Reads cells one after another.
#[derive(Clone, Copy)]
pub struct CellReader<'a>(pub &'a [u8]);

impl<'a> CellReader<'a> {
    /// Returns None for an empty cell.
    #[inline(always)]
    pub fn read(&mut self, kind: Kind) -> Option<Value<'a>> {
        if self.0[0] == END {
            self.take(1);
            return None;
        }
        Some(match kind {
            Kind::Text => Value::Text(Cow::Borrowed(str::from_utf8(self.text()).ok()?)),
            Kind::Int => Value::Int(self.integer()),
            Kind::Float => Value::Float(self.float()),
            Kind::Bool => Value::Bool(self.integer() != 0),
            Kind::Time => Value::Time(Time(self.integer())),
            Kind::Bytes => {
                let length = self.integer();
                Value::Bytes(Cow::Borrowed(self.take(length as usize)))
            }
        })
    }

    /// Reads a key's cell, in which empty text is a value like any other.
    pub fn read_key(&mut self, kind: Kind) -> Value<'a> {
        self.read(kind).unwrap_or(Value::Text(Cow::Borrowed("")))
    }

    /// Whether the next cell has this value. If not, the reader is of no further use.
    #[inline(always)]
    pub fn skip_if_equal(&mut self, value: &Value) -> bool {
        let Value::Text(text) = value else { return self.read_key(value.kind()) == *value };
        self.0.get(text.len()) == Some(&END) && self.take(text.len() + 1)[..text.len()] == *text.as_bytes()
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    #[inline(always)]
    fn text(&mut self) -> &'a [u8] {
        let length = self.0.iter().take_while(|byte| **byte != END).count();
        &self.take(length + 1)[..length]
    }

    #[inline(always)]
    fn integer(&mut self) -> i64 {
        let width = usize::from(self.0[0] & 0xf);
        let word = match self.0[1..].first_chunk() {
            Some(word) => i64::from_le_bytes(*word),
            None => self.0[1..].iter().rev().fold(0, |word, byte| word << 8 | i64::from(*byte)),
        };
        self.take(1 + width);
        let unused_bits = 64 - 8 * width;
        word << unused_bits >> unused_bits
    }

    #[inline(always)]
    fn float(&mut self) -> f64 {
        match self.0[0] >> 4 {
            FLOAT_BITS => f64::from_bits(self.integer().cast_unsigned()),
            FLOAT_TEXT => {
                let text = &self.take(1 + usize::from(self.0[0] & 0xf))[1..];
                String::from_utf8_lossy(text).parse().unwrap_or_default()
            }
            scale => self.integer() as f64 / SCALES[usize::from(scale)],
        }
    }
}
