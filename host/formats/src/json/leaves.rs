//! Lists the paths that JSON documents hold, for schema inference.

use std::ops::Range;

use indexmap::IndexSet;

use super::frame::Framing;
use super::path::{Path, Step};
use super::scan::Scanner;
use super::shape::Shape;
use crate::field::Flaw;
use crate::limits::COLUMNS;

/// The name of a value that has no key, such as a payload of `21.5`.
pub const BARE_NAME: &str = "value";

const MAX_NAME_BYTES: usize = 1024;

/// Returns every path to a value that is not an object, in the order in which the paths first occur.
pub fn leaves(input: &[u8], framing: Framing, each: Option<&Path>) -> IndexSet<String> {
    walk(input, framing, each, true).found
}

/// Returns the number of rows, and the number of values in all the rows.
pub fn density(input: &[u8], framing: Framing, each: Option<&Path>) -> (usize, usize) {
    let walk = walk(input, framing, each, false);
    (walk.rows, walk.values)
}

/// A document with the shape of an earlier document has no new paths. With `skips_alike` it is not counted either.
fn walk(input: &[u8], framing: Framing, each: Option<&Path>, skips_alike: bool) -> Walk {
    let (mut walk, mut shape, mut unlike) = (Walk::default(), None::<Shape>, 0_usize);
    framing.for_each(input, 0..input.len(), |span: Range<usize>| {
        if shape.as_ref().is_some_and(|shape| shape.fits(input, span.clone())) {
            return;
        }
        unlike += 1;
        let (known, mut scanner) = (walk.found.len(), Scanner::new(input, span.clone()));
        let steps = each.map(|path| &path.steps[..]);
        let walked = match scanner.peek() {
            Some(b'[') if steps.is_none_or(|steps| matches!(steps, [Step::Key(_), ..])) => {
                scanner.items(|scanner, _| walk.document(scanner, steps))
            }
            _ => walk.document(&mut scanner, steps),
        };
        if walked.and_then(|()| scanner.finish()).is_err() {
            walk.found.truncate(known);
        } else if skips_alike && Shape::is_worth_learning(unlike) {
            shape = Shape::of(input, span, &[]).or(shape.take());
        }
    });
    if walk.bare && (walk.found.is_empty() || each.is_some()) {
        walk.found.insert(BARE_NAME.into());
    }
    walk
}

#[derive(Default)]
struct Walk {
    found: IndexSet<String>,
    name: String,
    bare: bool,
    rows: usize,
    values: usize,
}

impl Walk {
    /// Under `each`, the paths around the array are listed too.
    fn document(&mut self, scanner: &mut Scanner, each: Option<&[Step]>) -> Result<(), Flaw> {
        self.name.clear();
        self.rows += usize::from(each.is_none());
        if scanner.peek() == Some(b'{') { self.object(scanner, each) } else { self.descend(scanner, each) }
    }

    /// Follows `steps` to an array of records. If `steps` is None, the scanner is at a record.
    fn descend(&mut self, scanner: &mut Scanner, steps: Option<&[Step]>) -> Result<(), Flaw> {
        match (steps, scanner.peek()) {
            (None, Some(b'{')) => self.document(scanner, None),
            (None, first) => {
                self.bare |= first != Some(b'[');
                scanner.skip()
            }
            (Some([]), Some(b'[')) => scanner.items(|scanner, _| self.descend(scanner, None)),
            (Some([Step::Key(wanted), rest @ ..]), Some(b'{')) => scanner.members(|scanner, key| {
                if key == wanted.as_bytes() { self.descend(scanner, Some(rest)) } else { scanner.skip() }
            }),
            (Some([Step::Item(wanted), rest @ ..]), Some(b'[')) => scanner.items(|scanner, item| {
                if item == *wanted { self.descend(scanner, Some(rest)) } else { scanner.skip() }
            }),
            _ => scanner.skip(),
        }
    }

    fn object(&mut self, scanner: &mut Scanner, each: Option<&[Step]>) -> Result<(), Flaw> {
        let parent = self.name.len();
        scanner.members(|scanner, key| {
            if parent + key.len() > MAX_NAME_BYTES {
                return scanner.skip();
            }
            let each = match each {
                Some([Step::Key(wanted), rest @ ..]) if key == wanted.as_bytes() => Some(rest),
                _ => None,
            };
            if each.is_some() && scanner.peek() != Some(b'{') {
                let outer = self.name.clone();
                return self.descend(scanner, each).map(|()| self.name = outer);
            }
            self.name.truncate(parent);
            let key = String::from_utf8_lossy(key);
            // A key at the top is named as it is spelled. A deeper key must be written as a step of a path.
            match parent {
                0 if !key.is_empty() && (scanner.peek() != Some(b'{') || is_plain(&key)) => self.name += &key,
                _ if is_plain(&key) => self.name.extend([".", &key]),
                _ => self.name.extend(["[\"", &key, "\"]"]),
            }
            if scanner.peek() == Some(b'{') {
                return self.object(scanner, each);
            }
            self.values += 1;
            if self.found.len() <= COLUMNS && !self.found.contains(&self.name) {
                self.found.insert(self.name.clone());
            }
            scanner.skip()
        })
    }
}

fn is_plain(key: &str) -> bool {
    !matches!(key, "" | "$") && !key.contains(['.', '['])
}
