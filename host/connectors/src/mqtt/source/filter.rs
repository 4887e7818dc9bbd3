//! Topic filters.

use contextor_model::Problem;
use xxhash_rust::xxh3::xxh3_64;

use crate::mqtt::settings::check_text;

/// The filters that fit a topic double with each of its levels.
const MOST_LEVELS_TO_SEARCH: usize = 12;

#[derive(Clone)]
pub struct Filter {
    text: String,
    /// Where the part after any `$share/group/` begins.
    start: usize,
    /// Its subscription identifier, which is the same in every run.
    pub id: usize,
}

impl Filter {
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
        Ok(Filter { text: text.into(), start: text.len() - pattern.len(), id: id_of(text) })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// `$share/group/`, or nothing.
    pub fn sharing(&self) -> &str {
        &self.text[..self.start]
    }

    pub fn fits(&self, topic: &str) -> bool {
        overlap(&self.text[self.start..], topic)
    }

    pub fn overlaps(&self, other: &Filter) -> bool {
        self.fits(&other.text[other.start..])
    }
}

/// Whether some topic fits both. A topic is a filter that fits only itself.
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

/// From 1, and within the 28 bits that MQTT allows.
fn id_of(filter: &str) -> usize {
    (xxh3_64(filter.as_bytes()) % ((1 << 28) - 1)) as usize + 1
}

/// The filter that begins with `start`, fits `topic` from there on, and has this identifier.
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
    (levels.len() <= MOST_LEVELS_TO_SEARCH).then(|| search(start, &levels, id))?
}
