//! The ways to write a network down.

mod bif;
mod xmlbif;

use contextor_sdk::*;

use crate::network::{Draft, Network};

#[params(untagged)]
pub enum Source {
    File(File),
    Inline(Entries<InlineVariable>),
}

#[params]
pub struct InlineVariable {
    /// The values that it can take.
    #[param(min_items = 1)]
    states: Vec<String>,
    /// The variables that it depends on.
    #[param(default)]
    parents: Vec<String>,
    /// The probability of each state. With parents, one such list for each combination of their states, the last
    /// parent's changing fastest.
    table: InlineTable,
}

#[params(untagged)]
enum InlineTable {
    Flat(Vec<f64>),
    Rows(Vec<Vec<f64>>),
}

impl Source {
    pub fn read(&self) -> Result<Network> {
        match self {
            Source::Inline(variables) => Network::new(variables.0.iter().map(draft).collect::<Result<_>>()?),
            Source::File(file) => parse(&String::from_utf8_lossy(&file.read()?))
                .map_err(|error| Error::new(format!("in {}, {error}", file.path()))),
        }
    }
}

pub fn parse(text: &str) -> Result<Network> {
    let text = text.trim_start_matches('\u{feff}');
    Network::new(if text.trim_start().starts_with('<') { xmlbif::parse(text)? } else { bif::parse(text)? })
}

fn draft((name, InlineVariable { states, parents, table }): &(String, InlineVariable)) -> Result<Draft> {
    let table = match table {
        InlineTable::Flat(numbers) => numbers.clone(),
        InlineTable::Rows(rows) if rows.iter().all(|row| row.len() == states.len()) => rows.concat(),
        InlineTable::Rows(_) => {
            bail!("each row in the table of `{name}` needs {} numbers, one for each state", states.len())
        }
    };
    Ok(Draft { name: name.clone(), states: states.clone(), parents: parents.clone(), table })
}

fn find<'a>(drafts: &'a [Draft], name: &str) -> Result<(usize, &'a Draft)> {
    let unknown = || Error::unknown(name, "a variable", drafts.iter().map(|draft| draft.name.as_str()));
    drafts.iter().enumerate().find(|(_, draft)| draft.name == name).ok_or_else(unknown)
}

/// Gives a declared variable its parents and its table.
fn define(drafts: &mut [Draft], name: &str, parents: Vec<String>, table: Vec<f64>) -> Result<()> {
    let draft = &mut drafts[find(drafts, name)?.0];
    if !draft.table.is_empty() {
        bail!("`{name}` has two tables");
    }
    (draft.parents, draft.table) = (parents, table);
    Ok(())
}

fn number(word: &str, variable: &str) -> Result<f64> {
    word.parse()
        .map_err(|_| Error::new(format!("the table of `{variable}` has `{word}`, which is not a number")))
}
