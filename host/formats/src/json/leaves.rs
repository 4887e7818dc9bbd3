//! Lists the paths that JSON documents hold, for schema inference.

use std::ops::Range;

use indexmap::IndexSet;

use super::each::{Each, KEY_NAME, elements_of, items};
use super::frame::Framing;
use super::path::Step;
use super::scan::Scanner;
use super::shape::Shape;
use crate::field::Flaw;
use crate::limits::COLUMNS;

/// The name of a value that has no key, such as a payload of `21.5`.
pub const BARE_NAME: &str = "value";

/// Stands for an element's key while the paths are listed.
const KEY_MARK: &str = "\0";

const MAX_NAME_BYTES: usize = 1024;

/// Returns every path to a value that is not an object, in the order in which the paths first occur. Under `each`, a
/// path starts at its element or at the document.
pub fn leaves<'a>(
    texts: impl Iterator<Item = &'a [u8]>,
    framing: Framing,
    each: Option<&Each>,
) -> IndexSet<String> {
    let Walk { found, bare, .. } = walk(texts, framing, each, true);
    let is_deeper =
        |level: usize, name: &str| (level + 1..=9).any(|deeper| found.contains(&format!("{deeper}{name}")));
    let has_key_member = (0..=9).any(|level| found.contains(&format!("{level}{KEY_NAME}")));
    let name = |entry: &String| match (usize::from(entry.as_bytes()[0] - b'0'), &entry[1..], each) {
        (level, KEY_MARK, _) if is_deeper(level, KEY_MARK) => format!("{KEY_NAME}_{}", level - 1),
        (_, KEY_MARK, _) => if has_key_member { "$key" } else { KEY_NAME }.into(),
        // A device's `id` must not be lost behind the `id` of its samples.
        (level, name, Some(each)) if is_deeper(level, name) => each.qualified(level, name),
        (_, name, _) => name.into(),
    };
    let mut names: IndexSet<String> = found.iter().map(name).collect();
    if bare && (names.is_empty() || each.is_some()) {
        names.insert(BARE_NAME.into());
    }
    names
}

/// Returns the number of rows, and the number of values in all the rows.
pub fn density<'a>(
    texts: impl Iterator<Item = &'a [u8]>,
    framing: Framing,
    each: Option<&Each>,
) -> (usize, usize) {
    let walk = walk(texts, framing, each, false);
    (walk.rows, walk.values)
}

/// A document with the shape of an earlier document has no new paths. With `skips_alike` it is not counted either.
fn walk<'a, 'e>(
    texts: impl Iterator<Item = &'a [u8]>,
    framing: Framing,
    each: Option<&'e Each>,
    skips_alike: bool,
) -> Walk<'e> {
    let (mut walk, mut unlike) = (Walk { each, ..Walk::default() }, 0_usize);
    for input in texts {
        let mut shape = None::<Shape>;
        framing.for_each(input, 0..input.len(), |span: Range<usize>| {
            if shape.as_ref().is_some_and(|shape| shape.fits(input, span.clone())) {
                return;
            }
            unlike += 1;
            let (known, mut scanner) = (walk.found.len(), Scanner::new(input, span.clone()));
            let walked = match scanner.peek() {
                Some(b'[') if !each.is_some_and(Each::starts_at_array) => {
                    scanner.items(|scanner, _| walk.element(scanner, 0))
                }
                _ => walk.element(&mut scanner, 0),
            };
            if walked.and_then(|()| scanner.finish()).is_err() {
                walk.found.truncate(known);
            } else if skips_alike && Shape::is_worth_learning(unlike) {
                shape = Shape::of(input, span, &[]).or(shape.take());
            }
        });
    }
    walk
}

#[derive(Default)]
struct Walk<'e> {
    each: Option<&'e Each>,
    /// Each path after the digit of its level. The document is level 0.
    found: IndexSet<String>,
    /// The path that is being walked, in the same form.
    name: String,
    bare: bool,
    rows: usize,
    values: usize,
}

/// The rest of a path to a container, with the path's index in its level.
type Route<'e> = (usize, &'e [Step]);

impl<'e> Walk<'e> {
    /// Walks the document, or an element of a container.
    fn element(&mut self, scanner: &mut Scanner, level: usize) -> Result<(), Flaw> {
        let paths = self.each.and_then(|each| each.levels.get(level));
        let routes: Vec<Route> = paths.into_iter().flatten().map(Vec::as_slice).enumerate().collect();
        self.begin(level);
        self.rows += usize::from(paths.is_none());
        match scanner.peek() {
            first if paths.is_none() && first != Some(b'{') => {
                self.bare |= first != Some(b'[');
                scanner.skip()
            }
            _ => self.value(scanner, level, &routes),
        }
    }

    fn begin(&mut self, level: usize) {
        self.name.clear();
        self.name.push(char::from(b'0' + level as u8));
    }

    fn value(&mut self, scanner: &mut Scanner, level: usize, routes: &[Route<'e>]) -> Result<(), Flaw> {
        let after = |is_step: &dyn Fn(&Step) -> bool| -> Vec<Route<'e>> {
            routes
                .iter()
                .filter(|(_, steps)| steps.first().is_some_and(is_step))
                .map(|(index, steps)| (*index, &steps[1..]))
                .collect()
        };
        let parent = self.name.len();
        match (scanner.peek(), routes.iter().find(|(_, steps)| steps.is_empty())) {
            (Some(b'{' | b'['), Some((index, _))) => {
                let outer = self.name.clone();
                self.container(scanner, level, *index).map(|()| self.name = outer)
            }
            (Some(b'{'), _) => scanner.members(|scanner, key| {
                if !self.enter(parent, key, scanner.peek() == Some(b'{')) {
                    return scanner.skip();
                }
                self.value(
                    scanner,
                    level,
                    &after(&|step| matches!(step, Step::Key(it) if it.as_bytes() == key)),
                )
            }),
            (Some(b'['), _) if !routes.is_empty() => scanner.items(|scanner, item| {
                let routes = after(&|step| *step == Step::Item(item));
                self.name.truncate(parent);
                self.name += &format!("[{item}]");
                if routes.is_empty() { scanner.skip() } else { self.value(scanner, level, &routes) }
            }),
            _ => {
                if routes.is_empty() {
                    self.add();
                }
                scanner.skip()
            }
        }
    }

    fn container(&mut self, scanner: &mut Scanner, level: usize, index: usize) -> Result<(), Flaw> {
        let (input, start, parent) = (scanner.input(), scanner.at, self.name.len());
        let Some(each) = self.each else { return scanner.skip() };
        scanner.skip()?;
        let (span, is_last) = (start..scanner.at, level + 1 == each.levels.len());
        if let Some(name) = each.parallel.get(index).filter(|_| is_last) {
            let items = if input[start] == b'[' { items(input, span)? } else { Vec::new() };
            self.rows += if index == 0 { items.len() } else { 0 };
            return items.into_iter().try_for_each(|item| {
                self.begin(level + 1);
                self.enter(1, name.as_bytes(), input[item.start] == b'{');
                self.value(&mut Scanner::new(input, item), level + 1, &[])
            });
        }
        let elements = elements_of(input, span.clone(), is_last)?;
        // The plain values that stand beside an object's elements.
        if input[start] == b'{'
            && elements.first().is_none_or(|it| matches!(input[it.span.start], b'{' | b'['))
        {
            Scanner::new(input, span).members(|scanner, key| {
                if !matches!(scanner.peek(), Some(b'{' | b'[' | b'n')) && self.enter(parent, key, false) {
                    self.add();
                }
                scanner.skip()
            })?;
        }
        elements.into_iter().try_for_each(|element| {
            if element.key.is_some() {
                self.begin(level + 1);
                self.name += KEY_MARK;
                self.add();
            }
            self.element(&mut Scanner::new(input, element.span), level + 1)
        })
    }

    /// Adds a key to the first `parent` bytes of the path. Returns false if the path would be too long.
    fn enter(&mut self, parent: usize, key: &[u8], is_object: bool) -> bool {
        if parent + key.len() > MAX_NAME_BYTES {
            return false;
        }
        self.name.truncate(parent);
        let key = String::from_utf8_lossy(key);
        // A key at the top is named as it is spelled. A deeper key must be written as a step of a path.
        match parent {
            1 if !matches!(&*key, "" | KEY_MARK) && (!is_object || is_plain(&key)) => self.name += &key,
            _ if is_plain(&key) => self.name.extend([".", &key]),
            _ => self.name.extend(["[\"", &key, "\"]"]),
        }
        true
    }

    fn add(&mut self) {
        self.values += 1;
        if self.found.len() <= COLUMNS && !self.found.contains(&self.name) {
            self.found.insert(self.name.clone());
        }
    }
}

fn is_plain(key: &str) -> bool {
    !matches!(key, "" | "$") && !key.contains(['.', '['])
}
