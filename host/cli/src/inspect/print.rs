//! Prints an inspection for people.

use contextor_api::{FieldProfile, InspectedSource, Inspection, TimeProfile};
use contextor_model::wording::{counted, excerpt, grouped};
use serde_json::Value;

use crate::terminal::table;

const TOPICS_SHOWN: usize = 10;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn report(inspection: &Inspection) -> String {
    inspection.sources.iter().map(source).collect::<Vec<_>>().join("\n")
}

fn source(source: &InspectedSource) -> String {
    let topics = source
        .topics
        .iter()
        .take(TOPICS_SHOWN)
        .map(|it| format!("topic {}: {}", it.name, counted(it.messages, "message")));
    let more = source
        .topics
        .len()
        .checked_sub(TOPICS_SHOWN)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more of this shape"));
    let first = if source.is_complete || !source.topics.is_empty() { "" } else { "the first " };
    let rejected = if source.rejected > 0 {
        format!(", and {} rejected", grouped(source.rejected))
    } else {
        String::new()
    };
    let count = format!("{first}{}{rejected}", counted(source.rows, "row"));
    let heading: Vec<String> = topics.chain(more).chain(source.description.clone()).chain([count]).collect();

    let titles = [
        "field",
        "type",
        "nulls",
        if source.time.is_some() { "over time" } else { "over the rows" },
        "values",
    ];
    let rows: Vec<Vec<String>> =
        [titles.map(String::from).into()].into_iter().chain(source.fields.iter().map(field)).collect();

    let mut facts =
        vec![("key", if source.key.is_empty() { "none found".into() } else { source.key.join(", ") })];
    facts.extend(source.time.as_ref().map_or_else(|| vec![("time", "none found".into())], time));
    for field in &source.fields {
        facts.extend(field.sentinels.iter().map(|it| {
            ("sentinel", format!("{} in {}, {}", it.value, field.name, counted(it.count, "time")))
        }));
    }
    facts.extend(source.rejects.iter().map(|reject| ("rejected", reject.clone())));
    facts.extend(source.notes.iter().map(|note| ("note", note.clone())));
    let facts: Vec<Vec<String>> =
        facts.into_iter().map(|(title, text)| vec![title.into(), plain(&text)]).collect();
    let heading: Vec<String> = heading.iter().map(|line| plain(line)).collect();
    format!("{}\n\n{}\n{}", heading.join("\n"), table(&rows, &[2]), table(&facts, &[]))
}

/// Keeps control characters in the input from reaching the terminal.
fn plain(text: &str) -> String {
    excerpt(text, usize::MAX)
}

fn field(field: &FieldProfile) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let values = match (&field.min, &field.max, field.distinct) {
        (Some(min), Some(max), _) if min == max => text(min),
        (Some(min), Some(max), _) => format!("{} to {}", text(min), text(max)),
        (.., Some(distinct)) if distinct > field.common.len() as u64 => {
            format!("{}, ... ({} different)", field.common.join(", "), grouped(distinct))
        }
        _ => field.common.join(", "),
    };
    let nulls = match 100.0 * field.null_share {
        share if share > 0.0 && share < 1.0 => "<1%".into(),
        share if share > 99.0 && share < 100.0 => ">99%".into(),
        share => format!("{share:.0}%"),
    };
    vec![plain(&field.name), field.kind.to_string(), nulls, sparkline(field), plain(&values)]
}

fn sparkline(field: &FieldProfile) -> String {
    let points = || field.sparkline.iter().flatten().copied();
    // Counts are drawn from zero, so that an even flow of rows looks even.
    let is_count = !field.min.as_ref().is_some_and(Value::is_number);
    let (low, high) =
        (if is_count { 0.0 } else { points().fold(f64::MAX, f64::min) }, points().fold(f64::MIN, f64::max));
    let bar = |point: f64| BARS[(((point - low) / (high - low) * 7.0).round() as usize).min(7)];
    field.sparkline.iter().map(|point| point.map_or(' ', bar)).collect()
}

fn time(time: &TimeProfile) -> Vec<(&'static str, String)> {
    let gaps = match &time.longest_gap {
        Some(gap) => format!("{}, the longest {} after {}", grouped(time.gaps), gap.length, gap.after),
        None => "none".into(),
    };
    let disorder = [(time.backward_steps, "backward step"), (time.duplicates, "repeated time")];
    let disorder: Vec<String> = disorder
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
        .collect();
    vec![
        ("time", format!("{}, from {} to {}", time.field, time.first, time.last)),
        ("interval", time.interval.clone().unwrap_or("unknown".into())),
        ("gaps", gaps),
        ("disorder", if disorder.is_empty() { "none".into() } else { disorder.join(", ") }),
    ]
}
