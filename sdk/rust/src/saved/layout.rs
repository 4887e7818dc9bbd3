//! A type's layout as text, such as `{sum: f64, recent: [f64]}`.
//!
//! The names of fields and variants count, because two that change places would be misread. The names of types
//! do not, so that an old type can be kept under a new name.

use serde::de::DeserializeOwned;

use super::probe::{Form, Found, form_at};

/// Users read it in messages, so a longer one ends in a hash.
const MOST_CHARACTERS: usize = 160;
/// For a type that holds itself without a name to know it by.
const DEEPEST: usize = 64;

pub fn layout_of<T: DeserializeOwned>() -> String {
    abridged(Walk { form_at: form_at::<T>, path: Vec::new(), enclosing: Vec::new() }.layout())
}

fn abridged(layout: String) -> String {
    if layout.chars().count() <= MOST_CHARACTERS {
        return layout;
    }
    let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let start: String = layout.chars().take(MOST_CHARACTERS / 2).collect();
    format!("{start}… #{:016x}", layout.bytes().fold(0xcbf2_9ce4_8422_2325, fnv))
}

struct Walk {
    form_at: fn(&[usize]) -> Option<Found>,
    path: Vec<usize>,
    enclosing: Vec<&'static str>,
}

impl Walk {
    fn layout(&mut self) -> String {
        let Some((form, name)) = (self.form_at)(&self.path).filter(|_| self.path.len() < DEEPEST) else {
            return "?".into();
        };
        if let Some(levels) = self.enclosing.iter().rev().position(|outer| Some(*outer) == name) {
            return format!("^{levels}");
        }
        let depth = self.enclosing.len();
        self.enclosing.extend(name);
        let layout = match form {
            Form::Plain(name) => name.into(),
            Form::Wrapper => self.part(0),
            Form::Optional => format!("option<{}>", self.part(0)),
            Form::List => format!("[{}]", self.part(0)),
            Form::Map => format!("map<{}, {}>", self.part(0), self.part(1)),
            Form::Tuple(length) => format!("({})", self.parts(length, &[])),
            Form::Record(names) => format!("{{{}}}", self.parts(names.len(), names)),
            Form::Choice(names) => format!("enum<{}>", self.parts(names.len(), names)),
        };
        self.enclosing.truncate(depth);
        layout
    }

    fn part(&mut self, index: usize) -> String {
        self.path.push(index);
        let layout = self.layout();
        self.path.pop();
        layout
    }

    fn parts(&mut self, count: usize, names: &[&str]) -> String {
        let part = |index: usize| match names.get(index) {
            // A signature's pieces are joined by semicolons.
            Some(name) => format!("{}: {}", name.replace(';', ","), self.part(index)),
            None => self.part(index),
        };
        (0..count).map(part).collect::<Vec<_>>().join(", ")
    }
}
