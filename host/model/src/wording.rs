//! Helpers for the wording of messages, and for suggesting the name that was meant.

/// The name that `unknown` is most likely a slip for.
pub fn closest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_COMPARED: usize = 200;
    if unknown.len() > MAX_COMPARED {
        return None;
    }
    let unknown = unknown.to_lowercase();
    let tolerated = unknown.chars().count().div_ceil(3);
    known
        .into_iter()
        .map(|name| (strsim::osa_distance(&unknown, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= tolerated)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// A name without its case, spacing and punctuation, so that `Water Temp` meets `water_temp`.
pub fn plain_name(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// "`a`, `b`, `c`", cut short if there are many.
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_SHOWN: usize = 24;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(MAX_SHOWN).map(|name| format!("`{name}`")).collect();
    match (shown.is_empty(), names.count()) {
        (true, _) => "none".into(),
        (false, 0) => shown.join(", "),
        (false, more) => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "1,234,567"
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// "1 row", "2,000 rows"
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Shortens a user's text and escapes its control characters, so that it fits one line of a terminal.
pub fn excerpt(text: &str, max_characters: usize) -> String {
    let mut shown = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(max_characters) {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    if characters.next().is_some() {
        shown.push('…');
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_near_names() {
        assert_eq!(closest("valeu", ["id", "value"]), Some("value"));
        assert_eq!(closest("VALUE", ["id", "value"]), Some("value"));
        assert_eq!(closest("humidity", ["id", "value"]), None);
    }

    #[test]
    fn an_excerpt_cannot_steer_the_terminal() {
        assert_eq!(excerpt("a\x1b[2J\nbcdef", 7), "a\\u{1b}[2J\\nb…");
    }
}
