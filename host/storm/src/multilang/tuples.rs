//! Finds a source's fields among a tuple's values. Each tuple makes exactly one row or one reject.

use contextor_formats::MessageDecoder;
use contextor_formats::field::{FieldSettings, Rule, Rules, Selector};
use contextor_formats::limits::{MIB, RECORD_BYTES, REJECT_TEXT_BYTES};
use contextor_formats::settings::parse;
use contextor_model::connector::Chunk;
use contextor_model::wording::{counted, plain_name, quoted_list};
use contextor_model::{Field, Problem};
use serde_json::Value;

use super::{StreamName, Tuple};

/// The fields that a source takes from a tuple, whichever connector the source names.
pub struct TupleFields(Vec<Rule>);

/// Decodes the tuples of one stream.
pub struct TupleDecoder {
    decoder: MessageDecoder,
    /// The stream's name, for rejects.
    origin: String,
    min_values: usize,
    /// The fields that the stream does not have, and which have no default.
    pub absent: Vec<String>,
    /// Set if none of the stream's tuples can be read, to the reason.
    pub refusal: Option<String>,
}

impl TupleFields {
    /// `undeclared` returns the fields if the settings do not declare them.
    pub fn plan(
        settings: Value,
        undeclared: impl FnOnce() -> Result<Vec<Field>, Vec<Problem>>,
    ) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let rules = Rules::new(&parse::<FieldSettings>(settings)?, &mut problems);
        let by_name = |field: &Field| Rule { from: Vec::new(), ..rules.inferred(&field.name, field.kind) };
        let all = match &rules.declared {
            Some(declared) => declared.clone(),
            None => undeclared()?.iter().map(by_name).collect(),
        };
        if problems.is_empty() { Ok(TupleFields(all)) } else { Err(problems) }
    }

    pub fn fields(&self) -> Vec<Field> {
        self.0.iter().map(Rule::field).collect()
    }

    /// `names` are the stream's field names, if Storm has sent them.
    pub fn decoder(&self, from: &StreamName, names: Option<&[String]>) -> Result<TupleDecoder, Vec<Problem>> {
        let (mut rules, mut absent, mut min_values, mut is_any_found) = (Vec::new(), Vec::new(), 0, false);
        for (turn, rule) in self.0.iter().enumerate() {
            let found = find(rule, turn, names);
            is_any_found |= found.is_some();
            if rule.default.is_none() {
                absent.extend(found.is_none().then(|| rule.name.clone()));
                min_values =
                    found.iter().flatten().fold(min_values, |min, (at, _)| min.max(at.saturating_add(1)));
            }
            let path = |(position, inside): (usize, &str)| Selector::Name(format!("[{position}]{inside}"));
            let from = found
                .map_or(vec![Selector::Number(usize::MAX)], |found| found.into_iter().map(path).collect());
            rules.push(Rule { from, ..rule.clone() });
        }
        let refusal = (!is_any_found).then(|| {
            let wanted = quoted_list(self.0.iter().map(|rule| rule.name.as_str()));
            let offered = quoted_list(names.into_iter().flatten().map(String::as_str));
            format!("the source reads {wanted}, but the stream has {offered}; `from: NAME` or `from: 0` on a field picks its value")
        });
        let decoder = MessageDecoder::of_json(rules)?;
        Ok(TupleDecoder { decoder, origin: from.to_string(), min_values, absent, refusal })
    }
}

/// Returns, for each piece of the field, the index of a tuple's value and a JSON path inside that value.
fn find<'a>(rule: &'a Rule, turn: usize, names: Option<&[String]>) -> Option<Vec<(usize, &'a str)>> {
    let by_name = |path: &'a str| {
        let (head, inside) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        position(names?, path).map(|at| (at, "")).or_else(|| Some((position(names?, head)?, inside)))
    };
    let by_selector = |selector: &'a Selector| match selector {
        Selector::Number(position) => Some((*position, "")),
        Selector::Name(path) => by_name(path.strip_prefix("$.").unwrap_or(path)),
        _ => None,
    };
    let picked: Option<Vec<_>> = rule.from.iter().map(by_selector).collect();
    picked.filter(|picked| !picked.is_empty()).or_else(|| match names {
        Some(_) => by_name(&rule.name).map(|found| vec![found]),
        None => Some(vec![(turn, "")]),
    })
}

/// As in a file's header, `Water Temp` matches `water_temp`, unless several names would match.
fn position(names: &[String], wanted: &str) -> Option<usize> {
    names.iter().position(|name| name == wanted).or_else(|| {
        let plain = plain_name(wanted);
        let mut alike = (0..names.len()).filter(|at| !plain.is_empty() && plain_name(&names[*at]) == plain);
        alike.next().filter(|_| alike.next().is_none())
    })
}

impl TupleDecoder {
    pub fn chunk<'a>(&self, tuples: impl Iterator<Item = &'a Tuple>) -> Chunk {
        let (mut chunk, mut line) = (self.decoder.chunk_builder(), Vec::new());
        for tuple in tuples {
            line.clear();
            line.extend(tuple.text.iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }));
            match self.refusal_of(tuple) {
                Some(reason) => {
                    chunk.reject(&self.origin, &line[..line.len().min(REJECT_TEXT_BYTES)], &reason)
                }
                None => chunk.push(&self.origin, &line, |_| None),
            }
        }
        chunk.finish()
    }

    fn refusal_of(&self, tuple: &Tuple) -> Option<String> {
        if tuple.bytes() > RECORD_BYTES {
            Some(format!("it is larger than the limit of {} MiB", RECORD_BYTES / MIB))
        } else if tuple.values < self.min_values {
            Some(format!(
                "it has {}, and the fields need {}",
                counted(tuple.values as u64, "value"),
                self.min_values
            ))
        } else {
            self.refusal.clone()
        }
    }
}
