//! Paths such as `a.b[0].c`, and a tree of them that one pass over a document can follow.

use contextor_model::Problem;
use indexmap::IndexMap;

use crate::limits::JSON_DEPTH;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Item(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    /// The path begins with `$`, and so starts at the top of the document even under `each`.
    pub from_top: bool,
    pub steps: Vec<Step>,
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let from_top = text == "$" || text.starts_with("$.") || text.starts_with("$[");
        let mut rest = if from_top { &text[1..] } else { text };
        let mut steps = Vec::new();
        while !matches!(rest, "" | ".") {
            let Some((step, after)) = step(rest).filter(|_| steps.len() < JSON_DEPTH) else {
                return Err(Problem::error(format!("`{text}` is not a JSON path"))
                    .cure("Write it as `a.b[0].c`, and a key with dots or brackets as `a[\"b.c\"]`."));
            };
            steps.push(step);
            rest = after;
        }
        Ok(Path { from_top, steps })
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    let Some(inside) = text.strip_prefix('[') else {
        let text = text.strip_prefix('.').unwrap_or(text);
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return (!key.is_empty()).then(|| (Step::Key(key.into()), rest));
    };
    if let Some(quote) = inside.chars().next().filter(|first| matches!(first, '"' | '\'')) {
        let (key, rest) = inside[1..].split_once(&format!("{quote}]"))?;
        return Some((Step::Key(key.into()), rest));
    }
    let (number, rest) = inside.split_once(']')?;
    Some((Step::Item(number.parse().ok()?), rest))
}

#[derive(Debug, Default)]
pub struct Tree {
    /// The cells that take the value found here.
    pub cells: Vec<usize>,
    pub keys: IndexMap<Box<[u8]>, Tree>,
    pub items: IndexMap<usize, Tree>,
}

impl Tree {
    pub fn insert(&mut self, steps: &[Step], cell: usize) {
        let leaf = steps.iter().fold(self, |tree, step| match step {
            Step::Key(key) => tree.keys.entry(key.as_bytes().into()).or_default(),
            Step::Item(item) => tree.items.entry(*item).or_default(),
        });
        leaf.cells.push(cell);
    }

    /// Looks up a key. Keys mostly come in the same order every time, so the key at `next`, after the last one found,
    /// is tried first.
    #[inline]
    pub fn key(&self, key: &[u8], next: &mut usize) -> Option<&Tree> {
        const WORTH_HASHING: usize = 16;
        let at = match self.keys.get_index(*next) {
            Some((expected, _)) if **expected == *key => *next,
            _ if self.keys.len() < WORTH_HASHING => self.keys.keys().position(|known| **known == *key)?,
            _ => self.keys.get_index_of(key)?,
        };
        *next = at + 1;
        Some(&self.keys[at])
    }
}
