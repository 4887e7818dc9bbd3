//! Parses a sink's `file` setting into a pattern.

use std::path::{Path, PathBuf};

use contextor_formats::placeholder;
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, index_of};
use jiff::tz::TimeZone;
use regex::Regex;

use super::value::MIN_VALUE_BYTES;
use super::{Component, FieldToken, Pattern, TimeCode, Token};

/// File systems allow 255 bytes. The rest is left for a number, and for the endings of hidden files.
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
        // The setting begins with the topology's own folder, whose name is never a pattern, whatever characters it has.
        let existing = setting.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
        let (mut folder, mut components) = (PathBuf::from(existing), Vec::new());
        for text in setting.strip_prefix(existing).unwrap_or(setting) {
            let tokens = tokens_of(&text.to_string_lossy(), fields)?;
            match &tokens[..] {
                [Token::Literal(text)] if components.is_empty() => folder.push(text),
                [Token::Literal(text)] if text == ".." => {
                    return Err(Problem::error("`..` cannot follow a time or a field").cure("Leave it out."));
                }
                _ => components.push(Component::of(tokens)?),
            }
        }
        Ok(Pattern { folder, components, zone })
    }
}

fn tokens_of(mut rest: &str, fields: &[Field]) -> Result<Vec<Token>, Problem> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        rest = match (first, after.chars().next()) {
            ('%', Some('%')) | ('{', Some('{')) | ('}', Some('}')) => {
                add_literal(first, &mut tokens);
                &after[1..]
            }
            ('%', Some('F')) => {
                tokens.extend(tokens_of("%Y-%m-%d", fields)?);
                &after[1..]
            }
            ('%', Some(letter)) if letter.is_ascii_alphabetic() => {
                tokens.push(Token::Time(time_code(letter)?));
                &after[1..]
            }
            _ if let Some((name, after)) = placeholder(rest, fields) => {
                let column = index_of(fields, name).ok_or_else(|| unknown_field(name, fields))?;
                let kind = fields[column].kind;
                tokens.push(Token::Field(FieldToken {
                    column,
                    kind,
                    separator: None,
                    max_bytes: VALUE_BYTES,
                }));
                after
            }
            _ => {
                add_literal(first, &mut tokens);
                after
            }
        };
    }
    Ok(tokens)
}

fn add_literal(letter: char, tokens: &mut Vec<Token>) {
    match tokens.last_mut() {
        Some(Token::Literal(text)) => text.push(letter),
        _ => tokens.push(Token::Literal(letter.into())),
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

impl Component {
    fn of(mut tokens: Vec<Token>) -> Result<Self, Problem> {
        let fixed_bytes = |token: &Token| match token {
            Token::Literal(text) => text.len(),
            Token::Time(code) => code.digits,
            Token::Field(_) => 0,
        };
        let room = NAME_BYTES.checked_sub(tokens.iter().map(fixed_bytes).sum());
        let share = room.map(|room| room / tokens.iter().filter(|token| token.is_field()).count().max(1));
        let share = share.filter(|share| *share >= MIN_VALUE_BYTES).ok_or_else(|| {
            Problem::error("a name in it is too long, or has too many fields")
                .cure("Put some of it in folders.")
        })?;

        // Going backwards: whether a field follows, and the first punctuation mark before that field.
        let mut next_field: Option<Option<char>> = None;
        let is_mark = |it: &char| it.is_ascii() && !it.is_ascii_alphanumeric() && !matches!(it, '%' | '@');
        for token in tokens.iter_mut().rev() {
            match (token, next_field) {
                (Token::Field(_), Some(None)) => {
                    return Err(Problem::error(
                        "two fields run together, so different values could share a file",
                    )
                    .cure("Put `/`, `-`, `_` or `.` between them."));
                }
                (Token::Field(field), separator) => {
                    (field.separator, field.max_bytes) = (separator.flatten(), share.min(VALUE_BYTES));
                    next_field = Some(None);
                }
                (Token::Literal(text), Some(later)) => {
                    next_field = Some(text.chars().find(is_mark).or(later))
                }
                _ => {}
            }
        }

        let regex = |token: &Token| match token {
            Token::Literal(text) => regex::escape(text),
            Token::Time(code) => code.regex.into(),
            Token::Field(field) => field.regex(),
        };
        let matcher = Regex::new(&format!("^{}$", tokens.iter().map(regex).collect::<String>()));
        Ok(Component { tokens, matcher: matcher.map_err(|error| Problem::error(error.to_string()))? })
    }
}
