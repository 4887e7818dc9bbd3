//! Reads Java's .properties files, by the rules of `java.util.Properties.load`.
//!
//! The `java-properties` crate does not fit: it refuses a character that is written as two `\u` escapes and a comment
//! such as `# C:\users`, and it drops a last line that ends in a backslash.

use std::path::Path;
use std::str::Chars;

use contextor_model::Problem;

use crate::document::{Diagnostic, Document};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Returns the names and values in the order of the file. A name may occur twice.
pub fn read(path: &Path) -> Result<Vec<(String, String)>, Box<Diagnostic>> {
    let document = Document::read(path).map_err(|diagnostic| diagnostic.without_text())?;
    let mut lines = (1..).zip(document.text.split('\n').map(|line| line.trim_start_matches(BLANKS)));
    let mut properties = Vec::new();
    while let Some((number, mut line)) = lines.next() {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        let mut joined = String::new();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            joined += &line[..line.len() - 1];
            line = lines.next().map_or("", |(_, next)| next);
        }
        joined += line;
        let (name, value) = split(&joined);
        properties.push(unescaped(name).zip(unescaped(value)).ok_or_else(|| {
            let problem = Problem::error("a `\\u` here is not followed by a character's four hex digits");
            Diagnostic::on_line(path, number, problem.cure("For a backslash, as in a path, write `\\\\`."))
        })?);
    }
    Ok(properties)
}

fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|letter: char| {
        let ends = !is_escaped && (letter == '=' || letter == ':' || BLANKS.contains(&letter));
        is_escaped = !is_escaped && letter == '\\';
        ends
    });
    let (name, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (name, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescaped(text: &str) -> Option<String> {
    // A character past U+FFFF is written as two escapes.
    let (mut units, mut letters) = (Vec::new(), text.chars());
    while let Some(letter) = letters.next() {
        let letter = match (letter == '\\').then(|| letters.next()).flatten() {
            Some('u') => {
                units.push(code_unit(&mut letters)?);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            escaped => escaped.unwrap_or(letter),
        };
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

fn code_unit(letters: &mut Chars) -> Option<u16> {
    (0..4).try_fold(0, |unit: u16, _| Some(unit * 16 + letters.next()?.to_digit(16)? as u16))
}
