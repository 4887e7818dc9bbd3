//! How the text of a cell becomes a typed value and back, whatever format it travels in.

mod calendar;
pub(crate) mod cell;
pub mod column;
pub mod convert;
mod days;
mod digits;
pub(crate) mod inference;
pub(crate) mod number;
pub mod print;
mod reader;
mod rule;
mod settings;
mod strings;
pub mod time;

pub use rule::{Label, Rule, Rules, Selector};
pub use settings::{FieldSettings, FieldTypes};

/// Why a value cannot be read. The reason follows the value in a sentence: "`abc` is not a number".
pub type Flaw = &'static str;

/// One value as a format found it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Raw<'a> {
    pub text: &'a [u8],
    /// Quoted text is taken as it is; other text is trimmed, and is null if nothing remains.
    pub quoted: bool,
    /// The 16 bytes of input from the text's start, if the input has that many. A short value is then read with one
    /// load.
    pub leading: Option<&'a [u8; 16]>,
}

impl<'a> Raw<'a> {
    pub fn quoted(text: &'a [u8]) -> Self {
        Raw { text, quoted: true, leading: None }
    }
}

/// Whether the text is one of the ways in which loggers and spreadsheets say that there is no number, time or truth
/// value.
pub fn means_nothing(text: &[u8]) -> bool {
    const MARKERS: [&str; 18] = [
        "",
        "-",
        "--",
        "?",
        "na",
        "n/a",
        "#n/a",
        "nan",
        "-nan",
        "null",
        "none",
        "nil",
        "\\n",
        "inf",
        "+inf",
        "-inf",
        "infinity",
        "-infinity",
    ];
    text.len() <= "-infinity".len()
        && MARKERS.iter().any(|marker| text.eq_ignore_ascii_case(marker.as_bytes()))
}

/// Whether the text is how a logger or a spreadsheet reports a failure, such as `ERR` or `#DIV/0!`, or
/// labels a total. Among numbers or times, such a word is never a value.
pub fn is_failure(text: &[u8]) -> bool {
    const WORDS: &str = "err error errors fail failed failure fault faulty bad invalid offline unavailable unknown \
                         undefined timeout missing nodata over overflow overrange overload under underrange ol ovf \
                         oor burnout fehler erreur total totals subtotal summe";
    let is_word = |word: &[u8]| WORDS.split(' ').any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
    match text {
        [b'#', b'A'..=b'Z', .., b'!' | b'?'] => true,
        [b'#' | b'*' | b'-', _, ..] if text.iter().all(|byte| *byte == text[0] || *byte == b'.') => true,
        _ => text.len() <= 32 && text.split(|byte| !byte.is_ascii_alphabetic()).any(is_word),
    }
}

/// Returns the text without the spaces around it, no-break spaces included.
#[inline]
pub fn trim(text: &[u8]) -> &[u8] {
    match text.trim_ascii() {
        text @ ([0x80..=0xff, ..] | [.., 0x80..=0xff]) => {
            str::from_utf8(text).map_or(text, |text| text.trim().as_bytes())
        }
        text => text,
    }
}

pub fn shown(text: &[u8]) -> String {
    contextor_model::wording::excerpt(&String::from_utf8_lossy(&text[..text.len().min(256)]), 60)
}
