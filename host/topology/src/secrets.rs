//! Keeps passwords, tokens and the environment out of messages.

use std::ops::Range;

use crate::yaml::{Content, Node};

/// A setting whose name ends in one of these holds a secret.
const NAMES: [&str; 7] = ["password", "token", "secret", "authorization", "-key", "api_key", "cookie"];

/// Values that must not be shown, each with what to show in its place.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Shorter values would match by chance, and so give themselves away.
    const SHORTEST: usize = 4;

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (value, stand_in)| text.replace(value, stand_in))
    }

    pub fn add(&mut self, value: &str, stand_in: String) {
        if value.len() >= Self::SHORTEST && !self.0.iter().any(|(known, _)| known == value) {
            self.0.push((value.into(), stand_in));
            self.0.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        }
    }

    /// Those in connectors' settings, however they got there.
    pub(crate) fn add_from_connectors(&mut self, root: &Node) {
        let parts = ["sources", "sinks"].into_iter().filter_map(|section| root.entry(section));
        parts.flat_map(|section| section.value.entries()).for_each(|part| self.add_from_end(&part.value));
    }

    pub(crate) fn add_from_end(&mut self, end: &Node) {
        let settings = end.entries().iter().filter(|setting| setting.key != "fields");
        settings.for_each(|it| self.add_from(&it.key, &it.value));
    }

    pub fn extend(&mut self, others: &Secrets) {
        others.0.iter().for_each(|(value, stand_in)| self.add(value, stand_in.clone()));
    }

    fn add_from(&mut self, name: &str, node: &Node) {
        match &node.content {
            Content::Scalar(scalar) if is_secret(name) => self.add(&scalar.text, "****".into()),
            Content::Scalar(scalar) => {
                passwords_in_urls(&scalar.text).for_each(|span| self.add(&scalar.text[span], "****".into()))
            }
            Content::List(items) => items.iter().for_each(|item| self.add_from(name, item)),
            Content::Map(entries) => entries
                .iter()
                .filter(|it| it.key != "fields")
                .for_each(|it| self.add_from(&it.key, &it.value)),
            Content::Broken => {}
        }
    }
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    NAMES.iter().any(|secret| name.ends_with(secret))
}

fn passwords_in_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, _)| {
        let url = text[at + 3..].split(char::is_whitespace).next()?;
        let credentials = &url[..url.rfind('@')?];
        let colon = credentials.find(':').filter(|colon| !credentials[..*colon].contains('/'))?;
        Some(at + 3 + colon + 1..at + 3 + credentials.len())
    })
}

fn values_of_secret_settings(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices(':').filter_map(move |(colon, _)| {
        let value = line[colon + 1..].trim_start();
        let length = match value
            .chars()
            .next()
            .filter(|_| is_secret(line[..colon].trim_end_matches(['"', '\'', ' '])))?
        {
            quote @ ('"' | '\'') => value.rfind(quote).filter(|end| *end > 0).map(|end| end + 1),
            _ if line[..colon].contains('{') => value.find([',', '}']),
            _ => None,
        };
        let start = line.len() - value.len();
        Some(start..start + value[..length.unwrap_or(value.len())].trim_end().len())
    })
}

/// As Java's settings have them: in a JAAS line, or after the name in a list of arguments or a property.
fn passwords_after_names(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices("password").filter_map(move |(at, name)| {
        let rest = line[at + name.len()..].trim_start_matches(['"', '\'']);
        let value = rest
            .strip_prefix('=')
            .or(rest.strip_prefix(',').filter(|_| line.contains("args:") || line.contains("value:")))?;
        let value = value.trim_start().trim_start_matches("value:").trim_start().trim_start_matches('\\');
        Some(line.len() - value.len()..line.len())
    })
}

/// A webhook's secret is often its path or its query.
fn paths_of_web_urls(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices("://")
        .filter(|(at, _)| line[..*at].trim_end_matches('s').ends_with("http"))
        .filter_map(|(at, _)| {
            let url = line[at + 3..]
                .split(|letter: char| letter.is_whitespace() || "\"',".contains(letter))
                .next()?;
            Some(at + 3 + url.find(['/', '?'])? + 1..at + 3 + url.len())
        })
}

/// A file's text with asterisks for the secrets that are written in it, and all else where it was. It goes by
/// the look of each line, so that it serves a file that cannot be parsed too.
pub fn masked(text: &str) -> String {
    let mask = |line: &str| {
        let mut masked = line.to_owned();
        for span in passwords_in_urls(line)
            .chain(paths_of_web_urls(line))
            .chain(values_of_secret_settings(line))
            .chain(passwords_after_names(line))
        {
            if !line[span.clone()]
                .trim_start_matches(['"', '\''])
                .trim_start_matches("Bearer ")
                .starts_with("${")
            {
                masked.replace_range(span.clone(), &"*".repeat(span.len()));
            }
        }
        masked
    };
    text.split('\n').map(mask).collect::<Vec<_>>().join("\n")
}
