use std::cmp::Ordering;
use std::collections::BTreeMap;

use contextor_sdk::{Json, Value, state};
use plugin_statistics::class_of;

/// A value, or with bounds the number of a range. No value is NaN, so the order is total.
#[state]
#[derive(PartialEq)]
struct Bin(Option<Value<'static>>);

impl Eq for Bin {}

impl Ord for Bin {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Bin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn range(class: usize) -> Bin {
    Bin(Some(Value::Int(class as i64)))
}

#[state]
pub struct Histogram(BTreeMap<Bin, u64>);

impl Histogram {
    pub fn add(&mut self, value: Value, weight: u64, bounds: &[f64]) {
        let bin = match value.as_float() {
            Some(number) if !bounds.is_empty() => range(class_of(number, bounds)),
            _ => Bin(Some(value.into_owned())),
        };
        *self.0.entry(bin).or_default() += weight;
    }

    pub fn merge(&mut self, other: &Histogram) {
        other.0.iter().for_each(|(bin, count)| *self.0.entry(bin.clone()).or_default() += count);
    }

    pub fn to_json(&self, bounds: &[f64], shown: impl Fn(u64) -> Json) -> Json {
        if bounds.is_empty() {
            let counts =
                self.0.iter().filter_map(|(bin, count)| Some((bin.0.as_ref()?.to_string(), shown(*count))));
            return counts.collect();
        }
        let label = |class: usize| match (class.checked_sub(1), bounds.get(class)) {
            (Some(below), Some(upper)) => format!("{}..{upper}", bounds[below]),
            (Some(below), None) => format!(">={}", bounds[below]),
            (None, _) => format!("<{}", bounds[0]),
        };
        (0..=bounds.len())
            .map(|class| (label(class), shown(self.0.get(&range(class)).copied().unwrap_or(0))))
            .collect()
    }
}
