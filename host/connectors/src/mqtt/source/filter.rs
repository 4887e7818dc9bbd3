//! Topic filters.

use contextor_model::Problem;
use xxhash_rust::xxh3::xxh3_64;

use crate::mqtt::settings::check_text;

/// The number of filters that match a topic doubles with each of the topic's levels.
const MAX_LEVELS_TO_SEARCH: usize = 12;

#[derive(Clone)]
pub struct TopicFilter {
    text: String,
    /// Where the part after any `$share/group/` begins.
    start: usize,
    /// The subscription identifier. It is a hash of the text, and so the same in every run.
    pub id: usize,
}

impl TopicFilter {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        check_text("the topic", text)?;
        let pattern = match text.strip_prefix("$share/").map(|rest| rest.split_once('/')) {
            // Some brokers take `$queue/` for a group without a name.
            None => text.strip_prefix("$queue/").unwrap_or(text),
            Some(Some((group, pattern)))
                if !group.is_empty() && !group.contains(['+', '#']) && !pattern.is_empty() =>
            {
                pattern
            }
            Some(_) => {
                return Err(Problem::error(format!("`{text}` needs a group's name and then a filter"))
                    .cure("Write it as `$share/group/plant/#`."));
            }
        };
        if pattern.split('/').any(|level| level.len() > 1 && level.contains(['+', '#'])) {
            return Err(Problem::error(format!("in `{text}`, a wildcard is only part of a level"))
                .cure("`+` and `#` stand alone between slashes, as in `plant/+/temperature`."));
        }
        if pattern.contains("#/") {
            return Err(Problem::error(format!("in `{text}`, `#` is not the last level"))
                .cure("`+` stands for one level, and `#` for all the rest."));
        }
        Ok(TopicFilter { text: text.into(), start: text.len() - pattern.len(), id: id_of(text) })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the prefix of a shared subscription, such as `$share/group/`, or an empty text.
    pub fn sharing(&self) -> &str {
        &self.text[..self.start]
    }

    pub fn matches(&self, topic: &str) -> bool {
        overlap(&self.text[self.start..], topic)
    }

    pub fn overlaps(&self, other: &TopicFilter) -> bool {
        self.matches(&other.text[other.start..])
    }
}

/// Whether some topic matches both filters. A topic counts as a filter that matches only itself.
fn overlap(one: &str, other: &str) -> bool {
    let hides = |one: &str, other: &str| one.starts_with('$') && other.starts_with(['+', '#']);
    if hides(one, other) || hides(other, one) {
        return false;
    }
    let (mut one, mut other) = (one.split('/'), other.split('/'));
    loop {
        match (one.next(), other.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(this), Some(that)) if this == that || this == "+" || that == "+" => {}
            _ => return false,
        }
    }
}

/// Returns an identifier from 1 up to the 28 bits that MQTT allows.
fn id_of(filter: &str) -> usize {
    (xxh3_64(filter.as_bytes()) % ((1 << 28) - 1)) as usize + 1
}

/// Finds the filter with this identifier that begins with `start`, and whose remaining levels match `topic`.
pub fn find_by_id(start: &str, topic: &str, id: usize) -> Option<String> {
    fn search(start: &str, levels: &[&str], id: usize) -> Option<String> {
        let with_id = |filter: &str| (id_of(filter) == id).then(|| filter.to_owned());
        with_id(&format!("{start}#")).or_else(|| match levels {
            [] => with_id(start.strip_suffix('/')?),
            [level, rest @ ..] => {
                [*level, "+"].iter().find_map(|it| search(&format!("{start}{it}/"), rest, id))
            }
        })
    }
    let levels: Vec<_> = topic.split('/').collect();
    (levels.len() <= MAX_LEVELS_TO_SEARCH).then(|| search(start, &levels, id))?
}
