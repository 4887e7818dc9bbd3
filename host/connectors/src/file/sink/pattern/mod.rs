//! A sink's `file` setting: which file each row goes to, and which files are the sink's.

mod parse;
mod value;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use contextor_formats::field::print::{Value, Values};
use contextor_model::Kind;
use contextor_model::time::{SECOND, timestamp};
use indexmap::IndexMap;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use regex::Regex;

use super::numbered;

/// A file is known by its name, which is its path below `folder`. A setting without times or fields has no components,
/// and its one file has the empty name.
pub struct Pattern {
    folder: PathBuf,
    components: Vec<Component>,
    zone: TimeZone,
}

/// The name of one folder, or of the file.
struct Component {
    tokens: Vec<Token>,
    matcher: Regex,
}

enum Token {
    Literal(String),
    Time(&'static TimeCode),
    Field(FieldToken),
}

struct TimeCode {
    letter: char,
    digits: usize,
    regex: &'static str,
    of: fn(DateTime) -> i16,
}

struct FieldToken {
    column: usize,
    kind: Kind,
    /// The character between this field and the next field of the component. The character is escaped in this field's
    /// values.
    separator: Option<char>,
    max_bytes: usize,
}

impl Token {
    fn is_field(&self) -> bool {
        matches!(self, Token::Field(_))
    }
}

impl TimeCode {
    fn print(&self, time: DateTime, out: &mut String) {
        write!(out, "{:0digits$}", (self.of)(time), digits = self.digits).ok();
    }
}

impl Pattern {
    pub fn rotates(&self) -> bool {
        !self.components.is_empty()
    }

    pub fn depth(&self) -> usize {
        self.components.len()
    }

    pub fn has_time(&self) -> bool {
        self.time_codes().next().is_some()
    }

    fn time_codes(&self) -> impl Iterator<Item = &TimeCode> {
        let tokens = self.components.iter().flat_map(|component| &component.tokens);
        tokens.filter_map(|token| if let Token::Time(code) = token { Some(*code) } else { None })
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.folder.clone() } else { self.folder.join(name) }
    }

    /// Returns the path of the pattern's lock file, which is the same for every spelling of the pattern.
    pub fn lock_file(&self) -> PathBuf {
        let components: Vec<&str> =
            self.components.iter().map(|component| component.matcher.as_str()).collect();
        let sum = xxhash_rust::xxh3::xxh3_64(components.join("/").as_bytes());
        self.folder.join(format!(".contextor-{sum:016x}.lock"))
    }

    fn local(&self, time: i64) -> DateTime {
        self.zone.to_datetime(timestamp(time))
    }

    /// Returns a key that is equal for times that go to the same files.
    pub fn period_of(&self, time: i64) -> String {
        let (local, mut period) = (self.local(time), String::new());
        self.time_codes().for_each(|code| code.print(local, &mut period));
        period
    }

    /// Returns the rows of each file, by the file's name. `times` is None unless the pattern has a time.
    pub fn group(
        &self,
        columns: &[Values],
        times: Option<&Values>,
        rows: usize,
    ) -> IndexMap<String, Vec<usize>> {
        let (mut groups, mut name) = (IndexMap::<String, Vec<usize>>::new(), String::new());
        let (mut second, mut local) = (None, DateTime::ZERO);
        for row in 0..rows {
            if let Some(Value::Time(time)) = times.and_then(|times| times.get(row))
                && second.replace(time.div_euclid(SECOND)) != second
            {
                local = self.local(time);
            }
            name.clear();
            for component in &self.components {
                name.extend((!name.is_empty()).then_some('/'));
                for token in &component.tokens {
                    match token {
                        Token::Literal(text) => name.push_str(text),
                        Token::Time(code) => code.print(local, &mut name),
                        Token::Field(field) => field.print(columns[field.column].get(row), &mut name),
                    }
                }
            }
            match groups.get_mut(&name) {
                Some(group) => group.push(row),
                None => _ = groups.insert(name.clone(), vec![row]),
            }
        }
        groups
    }

    /// Returns why this name cannot be written: a field's value leads to a link, which could lead anywhere, or to
    /// something of the wrong kind.
    pub fn obstacle(&self, name: &str) -> Option<String> {
        let mut path = self.folder.clone();
        for (depth, (component, text)) in self.components.iter().zip(name.split('/')).enumerate() {
            path.push(text);
            if component.tokens.iter().any(Token::is_field) {
                let (found, is_last) = (path.symlink_metadata().ok()?, depth + 1 == self.components.len());
                let fault = match is_last {
                    _ if found.is_symlink() => "is a link",
                    true if !found.is_file() => "is not a file",
                    false if !found.is_dir() => "is not a folder",
                    _ => continue,
                };
                return Some(format!("its fields lead to `{}`, which {fault}", path.display()));
            }
        }
        None
    }

    /// Whether the pattern could give this file, with or without a number.
    pub fn matches(&self, file: &Path) -> bool {
        let (folder, file) = (resolved(&self.folder), resolved(file));
        match file.strip_prefix(folder).ok().and_then(Path::to_str) {
            Some(name) => self.is_name(name) || numbered::original(name).is_some_and(|it| self.is_name(&it)),
            None => false,
        }
    }

    pub fn is_name(&self, name: &str) -> bool {
        let texts = || name.split('/').filter(|text| !text.is_empty());
        texts().count() == self.components.len()
            && self.components.iter().zip(texts()).all(|(component, text)| component.matcher.is_match(text))
    }

    /// Returns the names of the existing files that the pattern could give, numbered files included.
    pub fn existing(&self) -> Vec<String> {
        let mut names = self.all_files();
        names.retain(|name| {
            self.is_name(name) || numbered::original(name).is_some_and(|it| self.is_name(&it))
        });
        names
    }

    /// Returns every file in the pattern's folders. Links are not followed.
    pub fn all_files(&self) -> Vec<String> {
        let mut names = vec![String::new()];
        for (depth, component) in self.components.iter().enumerate() {
            let is_last = depth + 1 == self.components.len();
            let inside = |folder: String| {
                let entries = self.folder.join(".").join(&folder).read_dir().into_iter().flatten().flatten();
                entries.filter_map(move |entry| {
                    let (text, kind) = (entry.file_name().into_string().ok()?, entry.file_type().ok()?);
                    match is_last {
                        true => kind.is_file().then(|| format!("{folder}{text}")),
                        false => (kind.is_dir() && component.matcher.is_match(&text))
                            .then(|| format!("{folder}{text}/")),
                    }
                })
            };
            names = names.into_iter().flat_map(inside).collect();
        }
        names
    }
}

/// Returns the canonical form of a path that need not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let existing = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(existing).unwrap_or_else(|| path.clone()).components().collect()
}
