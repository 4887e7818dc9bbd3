//! A field's value as part of a file's name. No value can name another folder or a hidden file, and no two values
//! are spelled alike.

use std::fmt::Write;

use contextor_formats::field::print::Value;
use contextor_model::Kind;
use sha2::{Digest, Sha256};

use super::FieldToken;

/// A value that is too long is cut, and ends with `@` and this many bytes of its SHA-256 in hexadecimal.
const HASH_BYTES: usize = 16;

pub const MIN_VALUE_BYTES: usize = 2 * HASH_BYTES + 8;

impl FieldToken {
    pub fn print(&self, value: Option<Value>, out: &mut String) {
        match value {
            None => out.push_str("@null"),
            Some(Value::Text(text)) => self.escape(text, out),
            Some(value) => {
                let mut text = Vec::new();
                value.print(&mut text);
                self.escape(&String::from_utf8_lossy(&text), out);
            }
        }
    }

    fn escape(&self, text: &str, out: &mut String) {
        if text.is_empty() {
            return out.push_str("@empty");
        }
        let start = out.len();
        for (at, letter) in text.char_indices().take(self.max_bytes + 1) {
            let is_plain = letter.is_alphanumeric() || matches!(letter, '-' | '_') || letter == '.' && at > 0;
            if is_plain && Some(letter) != self.separator {
                out.push(letter);
            } else {
                letter.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(out, "%{byte:02X}"));
            }
        }
        if out.len() - start > self.max_bytes {
            out.truncate(out.floor_char_boundary(start + self.max_bytes - 2 * HASH_BYTES - 1));
            out.push('@');
            Sha256::digest(text.as_bytes())[..HASH_BYTES].iter().for_each(|it| _ = write!(out, "{it:02x}"));
        }
    }

    /// Returns a regular expression that matches whatever [`Self::print`] writes.
    pub fn regex(&self) -> String {
        const PLAIN: &str = r"[A-Za-z0-9_-]|%[0-9A-F]{2}|[^\x00-\x7F]";
        match self.kind {
            Kind::Int => "(?:@null|(?:-|%2D)?[0-9]+)".into(),
            Kind::Bool => "(?:@null|true|false)".into(),
            _ => format!(r"(?:@null|@empty|(?:{PLAIN})(?:{PLAIN}|\.)*(?:%?[0-9A-F]?@[0-9a-f]{{32}})?)"),
        }
    }
}
