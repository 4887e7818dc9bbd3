//! Warns of columns that first appear after the fields were inferred, since no field reads those.

use std::collections::HashSet;
use std::sync::Arc;

use contextor_model::wording::{excerpt, plain_name, quoted_list};
use parking_lot::Mutex;

use super::layout::Layout;
use super::raw::RawBatch;
use crate::field::{Rule, Selector};

/// Keys that are data, such as devices' names, could fill the log.
const MAX_REPORTED: usize = 100;

/// The names that a source has warned of, in all its files.
pub type Reported = Arc<Mutex<HashSet<String>>>;

pub struct NewColumns {
    layout: Arc<dyn Layout>,
    /// The names that fields read, and the paths of the JSON objects around them.
    known: HashSet<String>,
    /// The plain names of the fields under `types`, which find a column however it is spelled.
    retyped: HashSet<String>,
    reported: Reported,
    /// The source's span, which the decoding threads are not in.
    span: tracing::Span,
}

impl NewColumns {
    pub fn new(layout: Arc<dyn Layout>, rules: &[Rule], reported: Reported) -> Self {
        let (mut known, mut retyped) = (HashSet::new(), HashSet::new());
        for rule in rules {
            for selector in rule.selectors() {
                let Selector::Name(name) = selector else { continue };
                known.extend(name.match_indices(['.', '[']).map(|(at, _)| name[..at].to_owned()));
                retyped.extend((!rule.inferred).then(|| plain_name(&name)));
                known.insert(name);
            }
            known.insert(rule.name.clone());
        }
        NewColumns { layout, known, retyped, reported, span: tracing::Span::current() }
    }

    pub fn report(&self, raw: &RawBatch) {
        let Some(first) = raw.parts.first().filter(|_| self.reported.lock().len() < MAX_REPORTED) else {
            return;
        };
        let (columns, mut reported) = (self.layout.columns(raw), self.reported.lock());
        let names = columns.into_iter().filter(|column| !column.unnamed).map(|column| column.name);
        let new: Vec<String> = names
            .filter(|name| !self.known.contains(name) && !self.retyped.contains(&plain_name(name)))
            .filter(|name| reported.len() < MAX_REPORTED && reported.insert(name.clone()))
            .map(|name| excerpt(&name, 60))
            .collect();
        if !new.is_empty() {
            let (names, place) = (quoted_list(new.iter().map(String::as_str)), &first.place);
            self.span.in_scope(|| {
                tracing::warn!(
                    "{place} has {names}, which came after the fields were inferred and so is not read. To read it, \
                     give its type under `types`"
                );
            });
        }
    }
}
