//! Finds the `format` of dates that are written as text.

use contextor_formats::field::time::TimeReader;

pub enum Pattern {
    /// The dates need no `format`.
    Standard,
    Format(String),
    /// Each of these formats fits.
    Ambiguous(Vec<String>),
    None,
}

impl Pattern {
    pub fn of(values: &[String]) -> Self {
        let Some(first) = values.first().filter(|first| first.len() <= 64) else { return Pattern::None };
        let span = |format: Option<&String>| {
            let reader = TimeReader { format: format.cloned(), ..TimeReader::default() };
            let times: Vec<i64> =
                values.iter().map_while(|value| reader.read(value.as_bytes()).ok()).collect();
            (times.len() == values.len()).then(|| Some(times.iter().max()?.abs_diff(*times.iter().min()?)))?
        };
        let mut fitting: Vec<(u64, String)> =
            formats(first).into_iter().filter_map(|it| Some((span(Some(&it))?, it))).collect();
        fitting.sort();
        match &fitting[..] {
            [] if first.parse::<f64>().is_err() && span(None).is_some() => Pattern::Standard,
            [] => Pattern::None,
            [(_, only)] => Pattern::Format(only.clone()),
            // Readings with a time of day follow each other closely, and would jump by months in the wrong order.
            [(least, format), (next, _), ..] if format.contains("%M") && least.saturating_mul(5) < *next => {
                Pattern::Format(format.clone())
            }
            _ => Pattern::Ambiguous(fitting.into_iter().map(|(_, format)| format).collect()),
        }
    }
}

/// Splits a text into its runs of digits, each with what follows it.
fn numbers(text: &str) -> Vec<(&str, &str)> {
    let (mut rest, mut numbers) = (text, Vec::new());
    while !rest.is_empty() {
        let (digits, after) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len()));
        let (between, next) =
            after.split_at(after.find(|it: char| it.is_ascii_digit()).unwrap_or(after.len()));
        numbers.push((digits, between));
        rest = next;
    }
    numbers
}

/// Whether the text is a time of day, such as `18:00`, `6:00:00 PM` or `18.00.00`.
pub fn is_clock(text: &str) -> bool {
    let is_two = |digits: &str| digits.len() == 2;
    match numbers(text)[..] {
        [(hour, ":"), (minute, _), ..] => (1..=2).contains(&hour.len()) && is_two(minute),
        [(hour, "."), (minute, "."), (second, "")] => {
            hour.parse().is_ok_and(|it: u8| it <= 24) && is_two(minute) && is_two(second)
        }
        _ => false,
    }
}

/// Returns the formats that a date of this shape could have. A date that begins with a year of four digits needs none.
fn formats(text: &str) -> Vec<String> {
    let numbers = numbers(text);
    let length = |at: usize| numbers.get(at).map_or(0, |(digits, _)| digits.len());
    let dates: &[&[&str]] = match (length(0), length(1), length(2)) {
        (8, 1.., _) => &[&["%Y%m%d"]],
        (1 | 2, 1 | 2, 4) => &[&["%d", "%m", "%Y"], &["%m", "%d", "%Y"]],
        (1 | 2, 1 | 2, 2) if numbers[0].1 == "/" || numbers[0].1 == "." && !is_clock(text) => {
            &[&["%d", "%m", "%y"], &["%m", "%d", "%y"]]
        }
        (2, 2, 2) if numbers[0].1 == "-" => &[&["%d", "%m", "%y"], &["%m", "%d", "%y"], &["%y", "%m", "%d"]],
        _ => &[],
    };
    let has_half = ["AM", "PM"].iter().any(|half| text.to_uppercase().ends_with(half));
    let format = |date: &&[&str]| {
        let clock: &[&str] = match length(date.len()) {
            4 => &["%H%M"],
            6 => &["%H%M%S"],
            _ => &[if has_half { "%I" } else { "%H" }, "%M", "%S", "%f"],
        };
        let parts = date
            .iter()
            .chain(clock)
            .zip(&numbers)
            .map(|(directive, (_, after))| [*directive, &after.replace('%', "%%")].concat());
        let format: String = parts.collect();
        if has_half && format.to_uppercase().ends_with('M') {
            format!("{}%p", &format[..format.len() - 2])
        } else {
            format
        }
    };
    dates.iter().map(format).collect()
}
