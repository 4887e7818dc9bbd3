//! Finds the secrets that are written out in a text, by the look of each line.

use std::ops::Range;

/// A setting whose name ends in one of these holds a secret.
const NAMES: [&str; 7] = ["password", "token", "secret", "authorization", "-key", "api_key", "cookie"];

pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    NAMES.iter().any(|secret| name.ends_with(secret))
}

pub fn passwords_in_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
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

/// Finds passwords in Java's settings: in a JAAS line, or after the name in a list of arguments or a property.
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

/// Replaces the secrets in a file's text with asterisks, and keeps every byte offset. The text need not be valid
/// YAML.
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
