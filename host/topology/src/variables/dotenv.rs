//! Reads .env files: `NAME=value` on each line, as a shell or Docker Compose would read it.
//!
//! The `dotenvy` crate does not fit: it always expands `$NAME` from the process's environment, and its errors quote
//! the value and have no line number.

use std::path::Path;

use contextor_model::Problem;

use crate::document::{Diagnostic, Document};

const BLANKS: [char; 2] = [' ', '\t'];

/// Returns the names and values in the order of the file. In a value, `${` starts a variable and `$${` does not.
pub fn read(path: &Path) -> Result<Vec<(String, String)>, Box<Diagnostic>> {
    let document = Document::read(path).map_err(|diagnostic| diagnostic.without_text())?;
    let (mut rest, mut assignments) = (document.text.trim_start(), Vec::new());
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = end_of_line(rest).1;
        } else {
            let start = document.text.len() - rest.len();
            let read = assignment(&mut rest);
            assignments.push(read.map_err(|it| Diagnostic::on_line(path, document.line_of(start), it))?);
        }
        rest = rest.trim_start();
    }
    Ok(assignments)
}

fn end_of_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn assignment(rest: &mut &str) -> Result<(String, String), Problem> {
    let text = rest.strip_prefix("export").filter(|after| after.starts_with(BLANKS)).unwrap_or(rest);
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_.-".contains(letter))
    };
    let (name, after) = text
        .split_once('=')
        .map(|(name, after)| (name.trim_matches(BLANKS), after))
        .filter(|(name, _)| is_name(name))
        .ok_or_else(|| {
            Problem::error("expected `NAME=value`")
                .cure("A name has letters, digits, `_`, `.` and `-`. A comment starts with `#`.")
        })?;
    let start = after.trim_start_matches(BLANKS);
    let (value, after) = match start.chars().next() {
        Some('\'') => start[1..].split_once('\'').map(|(value, after)| (value.replace("${", "$${"), after)),
        Some('"') => double_quoted(&start[1..]),
        _ => {
            let line = end_of_line(after).0;
            let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(BLANKS));
            let (value, after) = after.split_at(comment.map_or(line.len(), |(at, _)| at));
            Some((value.trim_matches(BLANKS).into(), after))
        }
    }
    .ok_or_else(|| Problem::error("this value's quote is never closed").cure("Add the closing quote."))?;
    let (trailing, after) = end_of_line(after);
    if !trailing.trim().is_empty() && !trailing.trim().starts_with('#') {
        let cure = "Put the whole value in double quotes, and write `\\\"` for one inside it.";
        return Err(Problem::error("this value goes on after its closing quote").cure(cure));
    }
    *rest = after;
    Ok((name.into(), value))
}

/// Returns the value, and the text after its closing quote.
fn double_quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut letters) = (String::new(), text.chars());
    loop {
        match letters.next()? {
            '"' => return Some((value, letters.as_str())),
            '\\' => match letters.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                '$' if letters.as_str().starts_with('{') => value += "$$",
                letter @ ('"' | '\\' | '$') => value.push(letter),
                letter => value.extend(['\\', letter]),
            },
            letter => value.push(letter),
        }
    }
}
