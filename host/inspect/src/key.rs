//! Finds the fields that tell devices apart.

use std::collections::HashMap;

use contextor_formats::field::print::Value;
use contextor_model::Kind;

use crate::profile::Steps;
use crate::reader::Reading;

const ID_WORDS: &str = "id device dev sensor station probe node mote site name tag key topic host serial location channel \
                        meter machine asset unitid room eui mac field measurement";
const MAX_FIELDS: usize = 3;
const MAX_CANDIDATES: usize = 12;

/// Numbers the rows' keys from 0, in the order in which they first occur.
pub fn groups(reading: &Reading, key: &[usize]) -> Vec<usize> {
    let mut groups = vec![0; reading.sample.rows];
    for field in key {
        let mut numbers = HashMap::new();
        for (group, value) in groups.iter_mut().zip(reading.values(*field)) {
            let value = match value {
                Some(Value::Text(text)) => (text.as_bytes(), 0),
                Some(Value::Bytes(bytes)) => (bytes, 0),
                Some(Value::Int(whole) | Value::Time(whole)) => (&[][..], whole),
                Some(Value::Float(number)) => (&[][..], number.to_bits() as i64),
                Some(Value::Bool(truth)) => (&[][..], truth.into()),
                None => (&b"\xff"[..], 0),
            };
            let next = numbers.len();
            *group = *numbers.entry((*group, value)).or_insert(next);
        }
    }
    groups
}

/// A key is named like an id, or makes the times regular: each device then has one row at each of its own steps.
pub fn likeliest(reading: &Reading, times: Option<&[Option<i64>]>) -> Vec<usize> {
    let count = |groups: &[usize]| groups.iter().max().map_or(0, |last| last + 1);
    let is_named_so = |field: usize| {
        let name = reading.fields[field].name.to_lowercase();
        let last = name.rsplit(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
        ID_WORDS.split(' ').any(|word| word == last || [word, "id"].concat() == last)
    };
    let may_be_key = |(field, devices): &(usize, usize)| {
        let rows = reading.sample.rows;
        // A few rows may each be from another device. Among many, such a field numbers the rows.
        let is_short_list = rows < 50 && reading.fields[*field].kind == Kind::Text && is_named_so(*field);
        *devices > 1
            && (devices * 3 <= rows || is_short_list)
            && reading.values(*field).flatten().count() * 2 >= rows
    };
    let fields =
        (0..reading.fields.len()).filter(|at| matches!(reading.fields[*at].kind, Kind::Text | Kind::Int));
    let mut candidates: Vec<_> =
        fields.map(|field| (field, count(&groups(reading, &[field])))).filter(may_be_key).collect();
    candidates.sort_by_key(|(field, devices)| (!is_named_so(*field), *devices));
    candidates.truncate(MAX_CANDIDATES);
    let Some(times) = times else {
        return candidates
            .iter()
            .map(|(field, _)| *field)
            .filter(|field| is_named_so(*field))
            .take(1)
            .collect();
    };
    let steps = |key: &[usize]| Steps::of(times, &groups(reading, key));
    let (mut key, mut now) = (Vec::new(), steps(&[]));
    while key.len() < MAX_FIELDS && (key.is_empty() || now.duplicate_share() > 0.05) {
        let scored = candidates.iter().rev().filter(|(field, _)| !key.contains(field)).map(|(field, _)| {
            let then = steps(&[&key[..], &[*field]].concat());
            let gain = (then.regularity() - now.regularity())
                .max(now.duplicate_share() - then.duplicate_share() - 0.1);
            (if is_named_so(*field) && key.is_empty() { gain.max(0.0) + 0.3 } else { gain }, *field, then)
        });
        let Some((_, field, then)) =
            scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(gain, ..)| *gain > 0.2)
        else {
            break;
        };
        key.push(field);
        now = then;
    }
    key
}
