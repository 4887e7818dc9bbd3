//! Finds the values with which a logger says that it has no reading.

use std::collections::BTreeSet;

use contextor_api::Sentinel;
use contextor_model::Kind;
use serde_json::{Value, json};

use crate::reader::Reading;

/// Beside all nines: the ends of 16-bit numbers, and the codes of some common loggers and probes.
const CODES: [f64; 10] =
    [-200.0, -127.0, -6999.0, -7999.0, -32767.0, -32768.0, 6999.0, 7999.0, 32767.0, 65535.0];

fn is_code(value: f64) -> bool {
    let digits = format!("{:.0}", value.abs().trunc());
    let is_nines =
        digits.bytes().all(|digit| digit == b'9') && digits.len() >= if value < 0.0 { 2 } else { 3 };
    // -99999.99 may have been rounded.
    CODES.contains(&value) || is_nines || value <= -10_000.0 && digits[1..].bytes().all(|digit| digit == b'0')
}

/// A sentinel is a well-known code, or a huge value that is repeated, and lies far outside the other readings.
pub fn of_numbers(reading: &Reading, field: usize) -> Vec<Sentinel> {
    let mut values: Vec<f64> = reading.numbers(field).flatten().collect();
    values.sort_by(f64::total_cmp);
    let runs: Vec<&[f64]> = values.chunk_by(|a, b| a == b).collect();
    // 0 may be far from a running machine's readings, and yet be true.
    let is_huge = |run: &[f64]| runs.len() > 20 && run.len() > 2 && run[0].abs() >= 1e6;
    let is_suspect = |run: &&&[f64]| is_code(run[0]) || is_huge(run);
    let low = runs.iter().take(3).take_while(is_suspect).count();
    let high = runs.len() - runs.iter().rev().take(3).take_while(is_suspect).count();
    let Some([[least, ..], .., [greatest, ..]]) = runs.get(low..high) else { return Vec::new() };
    let is_far = |run: &&&[f64]| {
        let (gap, range) = ((least - run[0]).max(run[0] - greatest), greatest - least);
        // A negative code under readings that are hardly ever negative.
        let is_below_zero = run[0] < 0.0 && *least > run[0] / 4.0;
        if is_code(run[0]) {
            gap > range.max(run[0].abs() / 4.0) || is_below_zero
        } else {
            gap > 1000.0 * range
        }
    };
    let ends = runs[..low].iter().chain(&runs[high..]).filter(is_far);
    ends.map(|run| Sentinel { value: run[0], count: run.len() as u64 }).collect()
}

pub fn spelled(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 { json!(value as i64) } else { json!(value) }
}

/// Returns the words, such as `MM`, that reject rows, or that alone keep a column of fractions from being numbers.
pub fn words(reading: &Reading) -> Vec<String> {
    let only_word = |field: usize| {
        let (mut word, mut has_fractions) = (None, false);
        for text in reading.texts(field).flatten() {
            match text.parse::<f64>() {
                Ok(_) => has_fractions |= text.contains('.'),
                Err(_)
                    if *word.get_or_insert(text) == text
                        && !text.contains(|it: char| it.is_ascii_digit()) => {}
                Err(_) => return None,
            }
        }
        word.filter(|_| has_fractions).map(String::from)
    };
    let texts = (0..reading.fields.len()).filter(|field| reading.fields[*field].kind == Kind::Text);
    let strays = reading.detected["missing"].as_array().into_iter().flatten().filter_map(Value::as_str);
    texts.filter_map(only_word).chain(strays.map(String::from)).collect::<BTreeSet<_>>().into_iter().collect()
}
