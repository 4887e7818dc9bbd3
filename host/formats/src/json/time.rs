//! `$time`: the only time among the members of a message.

use contextor_model::wording::quoted_list;
use contextor_model::{Field, Kind, only_time};
use serde_json::{Map, Value};

use crate::field::time::is_date;

/// A document, with the text of its time if it has one, or with the reason why its time cannot be told.
pub type Timed = (Vec<u8>, Result<Option<Vec<u8>>, String>);

/// Returns the payload's documents with their times. An array is taken apart, as each element has a time of its own.
pub fn with_times(payload: &[u8]) -> Vec<Timed> {
    match serde_json::from_slice(payload) {
        Ok(Value::Object(members)) => vec![(payload.into(), time_of(&members))],
        Ok(Value::Array(elements)) if !elements.is_empty() => elements
            .iter()
            .map(|it| (it.to_string().into(), it.as_object().map_or(Ok(None), time_of)))
            .collect(),
        _ => vec![(payload.into(), Ok(None))],
    }
}

fn time_of(members: &Map<String, Value>) -> Result<Option<Vec<u8>>, String> {
    /// In seconds since 1970, a smaller number would be a time before 1973. It is more likely a duration.
    const MIN_COUNT: f64 = 1e8;
    let candidate = |(name, value): (&String, &Value)| match value {
        Value::String(text) if is_date(text.as_bytes()) => Some(Field::new(name, Kind::Time)),
        Value::String(text) => {
            text.parse().is_ok_and(|it: f64| it >= MIN_COUNT).then(|| Field::new(name, Kind::Text))
        }
        _ => (value.as_f64()? >= MIN_COUNT).then(|| Field::new(name, Kind::Float)),
    };
    match only_time(&members.iter().filter_map(candidate).collect::<Vec<_>>())
        .map(|time| &members[&time.name])
    {
        Ok(time) => Ok(Some(time.as_str().map_or_else(|| time.to_string(), String::from).into())),
        Err(none) if none.is_empty() => Ok(None),
        Err(several) => Err(format!("it has several times, {}; name one", quoted_list(several))),
    }
}
