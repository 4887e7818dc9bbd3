//! Paths such as `a.b[0].c`, and a tree of them that one pass over a document can follow.

use contextor_model::Problem;

use crate::limits::JSON_DEPTH;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Item(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    /// It begins with `$`, and so at the top of the document even under `each`.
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
    pub keys: Vec<(Box<[u8]>, Tree)>,
    pub items: Vec<(usize, Tree)>,
}

impl Tree {
    pub fn insert(&mut self, steps: &[Step], cell: usize) {
        let leaf = steps.iter().fold(self, |tree, step| match step {
            Step::Key(key) => branch(&mut tree.keys, key.as_bytes().into()),
            Step::Item(item) => branch(&mut tree.items, *item),
        });
        leaf.cells.push(cell);
    }

    /// Keys mostly come in the same order every time, so the one after the last found is tried first.
    #[inline]
    pub fn key(&self, key: &[u8], next: &mut usize) -> Option<&Tree> {
        let is_it = |at: &usize| self.keys.get(*at).is_some_and(|(known, _)| **known == *key);
        let at = Some(*next).filter(is_it).or_else(|| (0..self.keys.len()).find(is_it))?;
        *next = at + 1;
        Some(&self.keys[at].1)
    }

    pub fn item(&self, item: usize) -> Option<&Tree> {
        self.items.iter().find(|(number, _)| *number == item).map(|(_, tree)| tree)
    }
}

fn branch<K: PartialEq>(branches: &mut Vec<(K, Tree)>, label: K) -> &mut Tree {
    let at = branches.iter().position(|(known, _)| *known == label).unwrap_or(branches.len());
    if at == branches.len() {
        branches.push((label, Tree::default()));
    }
    &mut branches[at].1
}
