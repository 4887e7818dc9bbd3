//! The Bayesian Interchange Format, as bnlearn and JavaBayes write it.

use contextor_sdk::{Error, Result, bail};

use super::{define, find, number};
use crate::network::{Draft, MOST_ENTRIES, combinations};

const PUNCTUATION: &str = "{}()[];";

/// Commas and bars only ever separate, so they count as space.
fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, ',' | '|')
}

struct Words<'a> {
    rest: &'a str,
}

impl<'a> Words<'a> {
    fn next(&mut self) -> Option<&'a str> {
        loop {
            self.rest = self.rest.trim_start_matches(is_space);
            let comment_end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => break,
            };
            self.rest = self.rest.split_once(comment_end).map_or("", |(_, after)| after);
        }
        let word;
        (word, self.rest) = match self.rest.chars().next()? {
            '"' => self.rest[1..].split_once('"')?,
            first if PUNCTUATION.contains(first) => self.rest.split_at(1),
            _ => {
                let end = self.rest.find(|next| is_space(next) || PUNCTUATION.contains(next));
                self.rest.split_at(end.unwrap_or(self.rest.len()))
            }
        };
        Some(word)
    }

    fn word(&mut self) -> Result<&'a str> {
        self.next().ok_or_else(|| Error::new("the file ends too soon"))
    }

    fn expect(&mut self, expected: &str) -> Result<()> {
        match self.word()? {
            word if word == expected => Ok(()),
            word => Err(unexpected(word, &format!("`{expected}`"))),
        }
    }

    fn until(&mut self, end: &str) -> Result<Vec<&'a str>> {
        let mut words = Vec::new();
        loop {
            match self.word()? {
                word if word == end => return Ok(words),
                word => words.push(word),
            }
        }
    }

    fn numbers(&mut self, variable: &str) -> Result<Vec<f64>> {
        self.until(";")?.into_iter().map(|word| number(word, variable)).collect()
    }
}

fn unexpected(word: &str, expected: &str) -> Error {
    Error::new(format!("expected {expected}, not `{}`", word[..word.floor_char_boundary(40)].escape_debug()))
}

pub fn parse(text: &str) -> Result<Vec<Draft>> {
    let (mut words, mut drafts) = (Words { rest: text }, Vec::new());
    while let Some(word) = words.next() {
        let block = match word {
            "network" => words.until("}").map(drop),
            "variable" => variable(&mut words).map(|draft| drafts.push(draft)),
            "probability" => probability(&mut words, &mut drafts),
            _ => Err(unexpected(word, "`network`, `variable` or `probability`")),
        };
        let line = || 1 + text[..text.len() - words.rest.len()].matches('\n').count();
        block.map_err(|error| Error::new(format!("line {}: {error}", line())))?;
    }
    Ok(drafts)
}

fn variable(words: &mut Words) -> Result<Draft> {
    let mut draft = Draft { name: words.word()?.into(), ..Draft::default() };
    words.expect("{")?;
    loop {
        match words.word()? {
            "}" => return Ok(draft),
            ";" => {}
            "property" => drop(words.until(";")?),
            "type" => {
                words.expect("discrete")?;
                words.expect("[")?;
                let declared = words.until("]")?.concat();
                words.expect("{")?;
                draft.states = words.until("}")?.into_iter().map(String::from).collect();
                if declared.parse() != Ok(draft.states.len()) {
                    bail!("`{}` declares {declared} states, but lists {}", draft.name, draft.states.len());
                }
            }
            word => return Err(unexpected(word, "`type`, `property` or `}`")),
        }
    }
}

fn probability(words: &mut Words, drafts: &mut [Draft]) -> Result<()> {
    words.expect("(")?;
    let family = words.until(")")?;
    let Some((name, parent_names)) = family.split_first() else { bail!("`probability` names no variable") };
    let parents =
        parent_names.iter().map(|parent| Ok(find(drafts, parent)?.1)).collect::<Result<Vec<_>>>()?;
    words.expect("{")?;
    let table = table(words, find(drafts, name)?.1, &parents)?;
    define(drafts, name, parent_names.iter().map(|parent| parent.to_string()).collect(), table)
}

fn table(words: &mut Words, Draft { name, states, .. }: &Draft, parents: &[&Draft]) -> Result<Vec<f64>> {
    let count = combinations(parents.iter().map(|parent| parent.states.len()));
    if count.saturating_mul(states.len().max(1)) > MOST_ENTRIES {
        bail!("the table of `{name}` would hold over two million numbers");
    }
    let numbers = |words: &mut Words, needed: usize| match words.numbers(name)? {
        numbers if numbers.len() == needed => Ok(numbers),
        numbers => bail!("the table of `{name}` has {} numbers here, but needs {needed}", numbers.len()),
    };
    let (mut rows, mut default) = (vec![None; count], None);
    loop {
        match words.word()? {
            "}" => break,
            "property" => drop(words.until(";")?),
            "default" => default = Some(numbers(words, states.len())?),
            "(" => {
                let row = row_of(&words.until(")")?, name, parents)?;
                rows[row] = Some(numbers(words, states.len())?);
            }
            "table" => {
                // Here it is the variable's own state that changes slowest.
                let all = numbers(words, count * states.len())?;
                rows = (0..count)
                    .map(|row| Some(all.iter().skip(row).step_by(count).copied().collect()))
                    .collect();
            }
            word => return Err(unexpected(word, "`table`, `default`, `(` or `}`")),
        }
    }
    let given = rows.iter().flatten().count();
    match rows.into_iter().map(|row| row.or_else(|| default.clone())).collect::<Option<Vec<_>>>() {
        Some(rows) => Ok(rows.concat()),
        None => bail!("the table of `{name}` has only {given} of its {count} rows"),
    }
}

fn row_of(states: &[&str], name: &str, parents: &[&Draft]) -> Result<usize> {
    if states.len() != parents.len() {
        bail!("a row in the table of `{name}` must name one state for each of its {} parents", parents.len());
    }
    states.iter().zip(parents).try_fold(0, |row, (state, parent)| {
        let known = || parent.states.iter().map(String::as_str);
        let unknown = || Error::unknown(state, &format!("a state of `{}`", parent.name), known());
        Ok(row * parent.states.len() + known().position(|other| other == *state).ok_or_else(unknown)?)
    })
}
