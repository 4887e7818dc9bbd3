use std::path::{Path, PathBuf};

use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, position_of};
use jiff::tz::TimeZone;
use regex::Regex;

use super::value::FEWEST_BYTES;
use super::{FieldPart, Part, Pattern, Step, TimeCode};
use contextor_formats::format::placeholder;

/// File systems take 255. The rest is left for a number, and for the endings of hidden files.
const NAME_BYTES: usize = 230;
const VALUE_BYTES: usize = 100;

const YEAR: &str = "(?:1[6-9]|2[0-2])[0-9]{2}";

static TIME_CODES: [TimeCode; 10] = [
    TimeCode { letter: 'Y', digits: 4, regex: YEAR, of: |it| it.year() },
    TimeCode { letter: 'm', digits: 2, regex: "(?:0[1-9]|1[0-2])", of: |it| it.month().into() },
    TimeCode { letter: 'd', digits: 2, regex: "(?:0[1-9]|[12][0-9]|3[01])", of: |it| it.day().into() },
    TimeCode { letter: 'H', digits: 2, regex: "(?:[01][0-9]|2[0-3])", of: |it| it.hour().into() },
    TimeCode { letter: 'M', digits: 2, regex: "[0-5][0-9]", of: |it| it.minute().into() },
    TimeCode { letter: 'S', digits: 2, regex: "[0-5][0-9]", of: |it| it.second().into() },
    TimeCode { letter: 'y', digits: 2, regex: "[0-9]{2}", of: |it| it.year() % 100 },
    TimeCode { letter: 'j', digits: 3, regex: "[0-3][0-9]{2}", of: |it| it.day_of_year() },
    TimeCode { letter: 'G', digits: 4, regex: YEAR, of: |it| it.iso_week_date().year() },
    TimeCode { letter: 'V', digits: 2, regex: "[0-5][0-9]", of: |it| it.iso_week_date().week().into() },
];

impl Pattern {
    pub fn parse(setting: &Path, fields: &[Field], zone: TimeZone) -> Result<Self, Problem> {
        // The setting begins with the topology's own folder, whose name is no pattern whatever it holds.
        let existing = setting.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
        let (mut folder, mut steps) = (PathBuf::from(existing), Vec::new());
        for text in setting.strip_prefix(existing).unwrap_or(setting) {
            let parts = parts_of(&text.to_string_lossy(), fields)?;
            match &parts[..] {
                [Part::Literal(text)] if steps.is_empty() => folder.push(text),
                [Part::Literal(text)] if text == ".." => {
                    return Err(Problem::error("`..` cannot follow a time or a field").cure("Leave it out."));
                }
                _ => steps.push(Step::of(parts)?),
            }
        }
        Ok(Pattern { folder, steps, zone })
    }
}

fn parts_of(mut rest: &str, fields: &[Field]) -> Result<Vec<Part>, Problem> {
    let mut parts = Vec::new();
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        rest = match (first, after.chars().next()) {
            ('%', Some('%')) | ('{', Some('{')) | ('}', Some('}')) => {
                add_literal(first, &mut parts);
                &after[1..]
            }
            ('%', Some('F')) => {
                parts.extend(parts_of("%Y-%m-%d", fields)?);
                &after[1..]
            }
            ('%', Some(letter)) if letter.is_ascii_alphabetic() => {
                parts.push(Part::Time(time_code(letter)?));
                &after[1..]
            }
            _ if let Some((name, after)) = placeholder(rest, fields) => {
                let column = position_of(fields, name).ok_or_else(|| unknown_field(name, fields))?;
                let kind = fields[column].kind;
                parts.push(Part::Field(FieldPart { column, kind, separator: None, most_bytes: VALUE_BYTES }));
                after
            }
            _ => {
                add_literal(first, &mut parts);
                after
            }
        };
    }
    Ok(parts)
}

fn add_literal(letter: char, parts: &mut Vec<Part>) {
    match parts.last_mut() {
        Some(Part::Literal(text)) => text.push(letter),
        _ => parts.push(Part::Literal(letter.into())),
    }
}

fn time_code(letter: char) -> Result<&'static TimeCode, Problem> {
    TIME_CODES.iter().find(|code| code.letter == letter).ok_or_else(|| {
        Problem::error(format!("`%{letter}` is not a part of a time that a file's name can have"))
            .cure("Use `%Y`, `%m`, `%d`, `%H`, `%M`, `%S`, `%F`, `%y`, `%j`, `%G` or `%V`. Write a percent sign as `%%`.")
    })
}

fn unknown_field(name: &str, fields: &[Field]) -> Problem {
    let names = || fields.iter().map(|field| field.name.as_str());
    let list = quoted_list(names());
    Problem::error(format!("the file's name has `{{{name}}}`, but the rows have {list}")).suggest(
        name,
        names(),
        "Use one of those. Write braces as `{{` and `}}`.",
    )
}

impl Step {
    fn of(mut parts: Vec<Part>) -> Result<Self, Problem> {
        let fixed_bytes = |part: &Part| match part {
            Part::Literal(text) => text.len(),
            Part::Time(code) => code.digits,
            Part::Field(_) => 0,
        };
        let room = NAME_BYTES.checked_sub(parts.iter().map(fixed_bytes).sum());
        let share = room.map(|room| room / parts.iter().filter(|part| part.is_field()).count().max(1));
        let share = share.filter(|share| *share >= FEWEST_BYTES).ok_or_else(|| {
            Problem::error("a name in it is too long, or has too many fields")
                .cure("Put some of it in folders.")
        })?;

        // From the end: whether a field follows, and the first mark before that field.
        let mut next_field: Option<Option<char>> = None;
        let is_mark = |it: &char| it.is_ascii() && !it.is_ascii_alphanumeric() && !matches!(it, '%' | '@');
        for part in parts.iter_mut().rev() {
            match (part, next_field) {
                (Part::Field(_), Some(None)) => {
                    return Err(Problem::error(
                        "two fields run together, so different values could share a file",
                    )
                    .cure("Put `/`, `-`, `_` or `.` between them."));
                }
                (Part::Field(field), separator) => {
                    (field.separator, field.most_bytes) = (separator.flatten(), share.min(VALUE_BYTES));
                    next_field = Some(None);
                }
                (Part::Literal(text), Some(later)) => next_field = Some(text.chars().find(is_mark).or(later)),
                _ => {}
            }
        }

        let regex = |part: &Part| match part {
            Part::Literal(text) => regex::escape(text),
            Part::Time(code) => code.regex.into(),
            Part::Field(field) => field.regex(),
        };
        let matcher = Regex::new(&format!("^{}$", parts.iter().map(regex).collect::<String>()));
        Ok(Step { parts, matcher: matcher.map_err(|error| Problem::error(error.to_string()))? })
    }
}
