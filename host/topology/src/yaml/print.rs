//! Prints topologies with `yaml_serde`. Every string in a value must come from a function of this module.
//!
//! `yaml_serde` has no setting for the style of a scalar, so these functions append a mark that brings the style
//! about, and [`to_string`] removes the marks. No user's text can be taken for a mark, because a text with a
//! backslash is always in double quotes.

use serde_json::Value;

/// A text with one of these characters is printed in double quotes. In other styles, `yaml_serde` would indent the
/// text after a line break of YAML 1.1, and `${name}` or `a:b` would not be safe to copy into `{ }`.
const QUOTED: [char; 8] = ['$', ':', '\\', '\0', '\n', '\u{85}', '\u{2028}', '\u{2029}'];

/// A text that reads back as itself.
pub fn literal(text: &str) -> String {
    template(&text.replace("${", "$${"))
}

/// A text in which `${name}` is a variable.
pub fn template(text: &str) -> String {
    // Without quotes, `<<` would be a merge key.
    if text.contains(QUOTED) || text == "<<" { format!("{text}\0") } else { text.into() }
}

/// A number without quotes and in its own spelling, such as `1.50`. None if the text is no number.
pub fn number(text: &str) -> Option<String> {
    (text.trim() == text && text.parse::<serde_json::Number>().is_ok()).then(|| format!("{text}\\"))
}

pub fn to_string(value: &Value) -> String {
    let yaml = yaml_serde::to_string(value).expect("every JSON value can be written as YAML");
    yaml.replace("\\0\"", "\"").replace("\\\n", "\n")
}
