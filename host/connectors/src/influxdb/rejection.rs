//! What a server means when it rejects points: that some of them are at fault, or that it would reject any.

use contextor_model::wording::excerpt;

use crate::store::{Setback, Tried};

/// Versions 1 and 2 go on to quote the line, which may hold any words.
const UNREADABLE: &str = "unable to parse";

const FULL: &[&str] = &[
    "max-series-per-database limit",
    "max-values-per-tag limit",
    "would exceed number of",
    "would exceed limit of",
];
const OF_POINTS: &[&str] = &["partial write", "parsing", "conflict", "column type", "retention"];

/// Some of a request's points are at fault. The server may have taken the others.
pub struct Rejection {
    pub reason: String,
    /// The field that has another type in the measurement.
    pub conflict: Option<String>,
    /// How many points are at fault. Version 3 does not say.
    pub dropped: Option<usize>,
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

impl Rejection {
    pub fn plain(message: &str) -> Self {
        Rejection { reason: excerpt(message, 400), conflict: None, dropped: None }
    }

    /// A message that is not known to be about points fails, since it may come from a proxy and hit every request.
    pub fn of(message: &str) -> Tried<Self> {
        let has_any = |words: &[&str]| words.iter().any(|words| message.contains(words));
        if message.contains(UNREADABLE) {
            return Ok(Rejection::plain(message));
        }
        if has_any(FULL) {
            return Err(Setback::Outage(excerpt(message, 400)));
        }
        if !has_any(OF_POINTS) {
            return Err(Setback::fatal(excerpt(message, 400)));
        }
        let conflict = between(message, "input field \"", "\" on measurement").or(between(
            message,
            "invalid column type for column '",
            "', expected",
        ));
        let dropped =
            message.rsplit_once(" dropped=").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Ok(Rejection { conflict: conflict.map(String::from), dropped, ..Rejection::plain(message) })
    }
}
