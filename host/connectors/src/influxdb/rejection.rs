//! Classifies a rejected write: either some of its points are at fault, or the server would reject any point.

use contextor_model::wording::excerpt;

use crate::store::{StoreError, StoreResult};

/// After these words, versions 1 and 2 quote the line, which may itself hold any of the words below.
const UNREADABLE: &str = "unable to parse";

const LIMIT_ERRORS: &[&str] = &[
    "max-series-per-database limit",
    "max-values-per-tag limit",
    "would exceed number of",
    "would exceed limit of",
];
const POINT_ERRORS: &[&str] = &["partial write", "parsing", "conflict", "column type", "retention"];

/// Some of a request's points are at fault. The server may have taken the others.
pub struct WriteRejection {
    pub reason: String,
    /// The field that has another type in the measurement.
    pub conflict: Option<String>,
    /// How many points are at fault. Version 3 does not say.
    pub dropped: Option<usize>,
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

impl WriteRejection {
    /// Returns a rejection of which only the reason is known.
    pub fn plain(message: &str) -> Self {
        WriteRejection { reason: excerpt(message, 400), conflict: None, dropped: None }
    }

    /// Fails for a message that is not known to be about points, since it may come from a proxy and hit every request.
    pub fn of(message: &str) -> StoreResult<Self> {
        let has_any = |words: &[&str]| words.iter().any(|words| message.contains(words));
        if message.contains(UNREADABLE) {
            return Ok(WriteRejection::plain(message));
        }
        if has_any(LIMIT_ERRORS) {
            return Err(StoreError::Outage(excerpt(message, 400)));
        }
        if !has_any(POINT_ERRORS) {
            return Err(StoreError::fatal(excerpt(message, 400)));
        }
        let conflict = between(message, "input field \"", "\" on measurement").or(between(
            message,
            "invalid column type for column '",
            "', expected",
        ));
        let dropped =
            message.rsplit_once(" dropped=").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Ok(WriteRejection { conflict: conflict.map(String::from), dropped, ..WriteRejection::plain(message) })
    }
}
