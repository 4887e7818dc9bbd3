//! Finds the field that says when a row was taken, or the columns that together do.

mod pattern;

use contextor_formats::field::print::Value as Cell;
use contextor_model::time::{DAY, SECOND};
use contextor_model::wording::{counted, plain_name};
use contextor_model::{Field, Kind, only_time};
use serde_json::{Value, json};

use self::pattern::Pattern;
use crate::reader::{Outcome, Reading, Rereadable};
use crate::target::Settings;

/// The years 2000 to 2099, in seconds since 1970.
const RECENT: std::ops::Range<f64> = 946_684_800.0..4_102_444_800.0;

/// A row without a time is rejected, so a field with more nulls than this is not made the time.
const MAX_NULL_SHARE: f64 = 0.05;

/// A way to read the time: a field's name, and its settings.
struct Candidate {
    name: String,
    field: Value,
    /// Candidates of a higher rank are tried first.
    rank: i32,
}

/// Spells out the format of dates, and returns the name of the time field. That field is added to the settings.
pub fn settle(
    input: &dyn Rereadable,
    inferred: &Reading,
    chosen: Option<&str>,
    settings: &mut Settings,
    notes: &mut Vec<String>,
) -> Outcome<Option<String>> {
    // A file's dates are read again as text, to see how they are written.
    let mut as_text = settings.clone();
    let is_date = |field: &&Field| {
        field.kind == Kind::Time && settings.get("format").is_some_and(|it| it.get("csv").is_some())
    };
    let dates = inferred
        .fields
        .iter()
        .filter(is_date)
        .filter(|it| ["unit", "format"].iter().all(|key| settings["fields"][&it.name][key].is_null()));
    let dates: Vec<&Field> = dates.collect();
    for date in &dates {
        let from = settings["fields"][&date.name].get("from").cloned().unwrap_or(json!(date.name));
        as_text["fields"][&date.name] = json!({ "type": "text", "from": from });
    }
    let reread = if dates.is_empty() { None } else { input.read(&as_text).ok() };
    let reading = reread.as_ref().unwrap_or(inferred);
    for (at, field) in
        reading.fields.iter().enumerate().filter(|(_, it)| dates.iter().any(|date| date.name == it.name))
    {
        if let Pattern::Format(format) = Pattern::of(&joined(reading, &[at])) {
            settings["fields"][&field.name]["format"] = json!(format);
        }
    }
    let chosen = chosen.map(|name| reading.field(name)).transpose()?;
    let mut doubts = Vec::new();
    let mut candidates = candidates(reading, &inferred.detected["fields"], chosen, &mut doubts);
    candidates.sort_by_key(|candidate| -candidate.rank);
    for Candidate { name, field, .. } in candidates.into_iter().take(4) {
        let mut trial = settings.clone();
        trial["fields"][&name] = field;
        let Ok(tried) = input.read(&trial) else { continue };
        let records = |reading: &Reading| (reading.sample.rows + reading.sample.rejected).max(1) as f64;
        let rejected = |reading: &Reading| reading.sample.rejected as f64 / records(reading);
        let untimed =
            tried.times(tried.field(&name)?).filter(Option::is_none).count() as f64 / records(&tried);
        if rejected(&tried) > rejected(inferred) + 0.01 || tried.sample.rows == 0 {
            continue;
        }
        *settings = trial;
        if untimed <= MAX_NULL_SHARE || chosen.is_some() {
            let lacking = tried.times(tried.field(&name)?).filter(Option::is_none).count() as u64;
            notes.extend(
                (lacking > 0)
                    .then(|| format!("A run rejects the {} without a `{name}`.", counted(lacking, "row"))),
            );
            return Ok(Some(name));
        }
        doubts.push(format!(
            "`{name}` is not made the `time`, since {:.0}% of the rows lack it.",
            100.0 * untimed
        ));
    }
    doubts.extend(chosen.map(|field| {
        format!("`{}` cannot be read as a time without a `format`.", reading.fields[field].name)
    }));
    notes.extend(doubts);
    Ok(None)
}

/// Returns up to some thousand values of these columns, joined with spaces, from all over the rows.
fn joined(reading: &Reading, columns: &[usize]) -> Vec<String> {
    let step = reading.sample.rows.div_ceil(2000).max(1);
    let mut rows: Vec<Option<Vec<u8>>> = vec![Some(Vec::new()); reading.sample.rows.div_ceil(step)];
    for column in columns {
        for (row, value) in rows.iter_mut().zip(reading.values(*column).step_by(step)) {
            *row = row.take().zip(value).map(|(mut text, value)| {
                value.print(&mut text);
                text.push(b' ');
                text
            });
        }
    }
    rows.into_iter().flatten().map(|text| String::from_utf8_lossy(&text).trim_end().into()).collect()
}

fn candidates(
    reading: &Reading,
    detected: &Value,
    chosen: Option<usize>,
    doubts: &mut Vec<String>,
) -> Vec<Candidate> {
    let fields = &reading.fields;
    let is_free = |name: &&str| fields.iter().all(|field| plain_name(&field.name) != *name);
    let new_name = ["time", "timestamp", "moment"].into_iter().find(is_free).unwrap_or("event_time");
    let from =
        |at: &usize| detected[&fields[*at].name].get("from").cloned().unwrap_or(json!(fields[*at].name));
    let of_several = |columns: &[usize], format: Option<String>, rank: i32| {
        let mut field = json!({ "type": "time", "from": columns.iter().map(from).collect::<Value>() });
        let zone = columns.iter().find_map(|at| detected[&fields[*at].name].get("zone").cloned());
        [("format", format.map(Value::from)), ("zone", zone)]
            .into_iter()
            .for_each(|(key, it)| it.into_iter().for_each(|it| field[key] = it));
        Candidate { name: new_name.into(), field, rank }
    };
    let is_clock = |at: &usize| reading.texts(*at).flatten().next().is_some_and(pattern::is_clock);
    let clock = (0..fields.len()).find(is_clock);
    let mut found = Vec::from_iter(
        calendar_columns(reading)
            .filter(|_| chosen.is_none())
            .map(|(all, format)| of_several(&all, Some(format), 25)),
    );
    for (at, Field { name, kind }) in
        fields.iter().enumerate().filter(|(at, _)| chosen.is_none_or(|it| it == *at))
    {
        let as_number = [Field::new(name, Kind::Float)];
        let is_named_so = chosen.is_some()
            || only_time(&as_number).is_ok()
            || plain_name(name).contains("time")
            || name == "X_Value";
        let own = |setting: Option<(&str, &str)>, rank: i32| {
            let mut field = detected[name].clone();
            field["type"] = json!("time");
            setting.into_iter().for_each(|(key, value)| field[key] = json!(value));
            // `_start` and `_stop` of a query are the same in every row, and a date is less than a moment.
            let values = joined(reading, &[at]);
            let varies = values.iter().any(|value| *value != values[0]);
            Candidate {
                name: name.clone(),
                field,
                rank: rank + 4 * i32::from(varies) + 2 * i32::from(is_named_so),
            }
        };
        match kind {
            Kind::Time if clock.is_some() && reading.times(at).flatten().all(|time| time % DAY == 0) => {
                found.extend(
                    clock.map(|clock| of_several(&[at, clock], None, 40)).into_iter().chain([own(None, 10)]),
                );
            }
            Kind::Time => found.push(own(None, 30)),
            Kind::Text => {
                let columns: Vec<usize> = [at]
                    .into_iter()
                    .chain(clock.filter(|_| reading.texts(at).flatten().all(|it| it.len() <= 10)))
                    .collect();
                let format = match Pattern::of(&joined(reading, &columns)) {
                    Pattern::Standard => None,
                    Pattern::Format(format) => Some(format),
                    Pattern::Ambiguous(formats) => {
                        doubts.push(format!(
                            "`{name}` could have the `format` \"{}\". Say which, to make it the `time`.",
                            formats.join("\" or \"")
                        ));
                        continue;
                    }
                    // The dates can be read, and their clock may have `24:00`.
                    Pattern::None if columns.len() > 1 && detected[name]["type"] == "time" => None,
                    Pattern::None => continue,
                };
                found.push(if columns.len() > 1 {
                    of_several(&columns, format, 40)
                } else {
                    own(format.as_deref().map(|it| ("format", it)), 30)
                });
            }
            Kind::Int | Kind::Float => found.extend(
                unit_of(reading, at, is_named_so).map(|(unit, rank)| own(Some(("unit", unit)), rank)),
            ),
            _ => {}
        }
    }
    found
}

/// Returns the unit in which a column of numbers seems to count time, and a rank for that guess.
fn unit_of(reading: &Reading, field: usize, is_named_so: bool) -> Option<(&'static str, i32)> {
    let values: Vec<f64> = reading.numbers(field).flatten().collect();
    let are_mostly =
        |is_so: &dyn Fn(&f64) -> bool| values.iter().filter(|it| is_so(it)).count() * 10 > values.len() * 9;
    let rises = values.windows(2).filter(|pair| pair[1] < pair[0]).count() * 10 < values.len()
        && values.first() < values.last();
    let units = [("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", SECOND as f64)];
    let since_1970 =
        units.into_iter().find(|(_, count)| are_mostly(&|value| RECENT.contains(&(value / count))));
    let has_fractions =
        reading.values(field).flatten().any(|value| matches!(value, Cell::Float(it) if it.fract() != 0.0));
    let name = reading.fields[field].name.to_lowercase();
    let says = |words: &[&str]| name.split(|it: char| !it.is_alphabetic()).any(|word| words.contains(&word));
    match since_1970 {
        Some((unit, _)) if is_named_so || rises => Some((unit, if is_named_so { 28 } else { 15 })),
        _ if !is_named_so || !rises => None,
        _ if says(&["ms", "millis"]) => Some(("ms", 0)),
        _ if says(&["s", "sec", "seconds"]) || name == "x_value" => Some(("s", 0)),
        _ => (are_mostly(&|value| (32_874.0..58_440.0).contains(value))
            && (has_fractions || says(&["date"])))
        .then_some(("excel", 20)),
    }
}

/// Finds columns such as `Year`, `Month`, `Day`, `Hour`, and returns them with the format of their joined values.
fn calendar_columns(reading: &Reading) -> Option<(Vec<usize>, String)> {
    let fields = &reading.fields;
    let find = |names: &[&str], after: usize| {
        (after..fields.len())
            .find(|at| fields[*at].kind == Kind::Int && names.contains(&&*plain_name(&fields[*at].name)))
    };
    let year = find(&["year", "yyyy", "yy", "yr"], 0)?;
    let (mut columns, mut format) = match find(&["month", "mm", "mo"], 0).zip(find(&["day", "dd", "dy"], 0)) {
        Some((month, day)) => (vec![year, month, day], "%Y %m %d".to_owned()),
        None => (vec![year, find(&["doy", "dayofyear", "julianday", "jday", "day"], 0)?], "%Y %j".to_owned()),
    };
    // A clock that is one number has all sorts of names, such as that of its zone.
    let next = columns[columns.len() - 1] + 1;
    let clocks = || reading.numbers(next).flatten();
    if fields.get(next).is_some_and(|it| it.kind == Kind::Int)
        && clocks().all(|it| (0.0..=2400.0).contains(&it) && it % 100.0 < 60.0)
        && (clocks().any(|it| it >= 100.0) || plain_name(&fields[next].name) == "hhmm")
    {
        return Some(([columns, vec![next]].concat(), format + " %H%M"));
    }
    let parts: [(&[&str], &str); 3] = [
        (&["hour", "hh", "hr"], " %H"),
        (&["minute", "min", "mm", "mn"], " %M"),
        (&["second", "seconds", "sec", "ss"], " %S"),
    ];
    for (names, directive) in parts {
        let Some(column) = find(names, columns[columns.len() - 1] + 1) else { break };
        columns.push(column);
        format += directive;
    }
    Some((columns, format))
}
