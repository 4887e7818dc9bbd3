//! Prints values as YAML on one line, so that a comment can follow. Whatever came from the input stays text.

use contextor_model::wording::excerpt;
use serde_json::Value;

/// No line end in the input's names or values can end the comment.
pub fn comment(text: &str) -> String {
    format!("# {}", excerpt(text, usize::MAX).replace(['\u{2028}', '\u{2029}', '\u{fffe}', '\u{ffff}'], " "))
}

/// Returns YAML on one line.
pub fn flow(value: &Value, has_variables: bool) -> String {
    match value {
        Value::String(text) => scalar(text, has_variables),
        Value::Array(items)
            if let [only] = &items[..]
                && !only.is_array()
                && !only.is_object() =>
        {
            flow(only, has_variables)
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|it| flow(it, has_variables)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) => {
            let entry = |(key, value): (&String, &Value)| {
                format!("{}: {}", scalar(key, false), flow(value, has_variables))
            };
            format!("{{ {} }}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

pub fn scalar(text: &str, has_variables: bool) -> String {
    let is_word = text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "_-./".contains(it))
        && !["true", "false", "null"].contains(&&*text.to_lowercase());
    if is_word {
        return text.into();
    }
    let text = if has_variables { text.into() } else { text.replace("${", "$${") };
    // YAML's double quotes are JSON's, but take some more characters only as escapes.
    let escape = |it: char| {
        if it.is_control() || matches!(it, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            format!("\\u{:04x}", u32::from(it))
        } else {
            it.into()
        }
    };
    Value::from(text).to_string().chars().map(escape).collect()
}
