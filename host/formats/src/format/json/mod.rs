//! JSON: a document on each line, one array, or a document in each message.

pub(super) mod frame;
mod offers;
pub(super) mod path;
pub mod scan;
mod shape;
pub(super) mod split;
pub(super) mod time;
mod write;

use contextor_model::wording::plain_name;
use contextor_model::{Kind, Problem};
use indexmap::IndexSet;

use self::frame::Framing;
use self::path::{Path, Step, Tree};
use self::split::{Each, JsonSplitter};
pub use self::write::{JsonEncoder, escape, write_value};
use super::layout::{Binding, Cutter, Head, Layout, Offer, bind_inputs, index_needs_each};
use crate::field::number::Decimal;
use crate::field::{Rule, Selector};

pub struct Json {
    framing: Framing,
    each: Option<Path>,
    /// The paths in the first documents.
    seen: IndexSet<String>,
}

impl Json {
    pub fn detect(head: Head, each: Option<Path>, declared: &[Rule]) -> Self {
        let is_position = |selector: Selector| match selector {
            Selector::Name(path) => path.starts_with("[0"),
            other => matches!(other, Selector::Number(_)),
        };
        let arrays_are_documents = match &each {
            Some(path) => !matches!(path.steps.first(), Some(Step::Key(_))),
            // `[1, 2]` on a line of its own is a record, if fields pick from it by position.
            None => declared.iter().flat_map(Rule::selectors).any(is_position) && !nests_arrays(head.text),
        };
        let framing = Framing::detect(head, arrays_are_documents);
        let seen = offers::leaves(&head.text[framing.preamble()..], framing, each.as_ref());
        Json { framing, each, seen }
    }

    pub fn of_messages(each: Option<Path>) -> Self {
        Json { framing: Framing::Message, each, seen: IndexSet::new() }
    }

    /// The ways to `name`: as a path, as one key, and as the input spells it.
    fn routes(&self, name: &str, rule: &Rule) -> Result<Vec<Path>, Problem> {
        let key = |name: &str| Path { from_top: false, steps: vec![Step::Key(name.into())] };
        let mut routes = match Path::parse(name) {
            Ok(path) if path.steps.is_empty() && rule.inferred => vec![key(name)],
            Ok(path) => vec![path, key(name)],
            Err(_) if rule.inferred || rule.from.is_empty() => vec![key(name)],
            Err(problem) => return Err(problem),
        };
        if !rule.inferred && !routes[0].from_top && !self.seen.contains(name) {
            let plain = plain_name(name);
            let mut alike = self.seen.iter().filter(|seen| !plain.is_empty() && plain_name(seen) == plain);
            if let (Some(spelling), None) = (alike.next(), alike.next()) {
                routes.extend(Path::parse(spelling).into_iter().chain([key(spelling)]));
            }
        }
        routes.dedup();
        Ok(routes)
    }

    /// Whether a value with no key can be meant for this field. Among objects in a file, a stray line is
    /// more likely damage, and only a type other than text would tell.
    fn takes_bare(&self, rule: &Rule) -> bool {
        let has_objects = self.seen.iter().any(|name| name != offers::BARE_NAME);
        rule.from.is_empty() && !(has_objects && rule.kind == Kind::Text)
            || rule.inferred && rule.name == offers::BARE_NAME && !has_objects
    }
}

fn nests_arrays(text: &[u8]) -> bool {
    text.trim_ascii_start().strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"["))
}

impl Layout for Json {
    fn describe(&self) -> String {
        format!("JSON, {}", self.framing.describe())
    }

    fn preamble(&self) -> usize {
        self.framing.preamble()
    }

    fn cutter(&self) -> Box<dyn Cutter> {
        self.framing.cutter()
    }

    fn offers(&self, records: &[u8]) -> Vec<Offer> {
        offers::leaves(records, self.framing, self.each.as_ref()).into_iter().map(Offer::named).collect()
    }

    fn density(&self, records: &[u8]) -> Option<(usize, usize)> {
        Some(offers::density(records, self.framing, self.each.as_ref()))
    }

    fn most_absent_cells(&self, fields: usize) -> usize {
        fields
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let (mut document, mut element) = (Tree::default(), Tree::default());
        let (mut width, mut indexes, mut takers, mut named_taker) = (0, Vec::new(), Vec::new(), None);
        let inputs = bind_inputs(rules, |rule, selector| {
            let routes = match selector {
                Selector::Name(name) => self.routes(name, rule)?,
                Selector::Number(item) => vec![Path { from_top: false, steps: vec![Step::Item(*item)] }],
                _ if self.each.is_none() => return Err(index_needs_each()),
                _ => {
                    indexes.push(width);
                    Vec::new()
                }
            };
            if routes.first().is_some_and(|path| !path.from_top) {
                takers.push(self.takes_bare(rule).then_some(width));
            }
            if *selector == Selector::Name(offers::BARE_NAME.into()) {
                named_taker = Some(width);
            }
            for path in routes {
                if !path.from_top {
                    element.insert(&path.steps, width);
                }
                if path.from_top || self.each.is_none() || matches!(path.steps.first(), Some(Step::Key(_))) {
                    document.insert(&path.steps, width);
                }
            }
            width += 1;
            Ok(Some(width - 1))
        })?;
        let bare = if let [only] = takers[..] { only } else { None };
        let splitter = match &self.each {
            None => JsonSplitter { framing: self.framing, width: width.max(1), document, each: None, bare },
            Some(path) => {
                document.insert(&path.steps, width);
                let each = Some(Each { array: width, element, indexes, bare: bare.or(named_taker) });
                JsonSplitter { framing: self.framing, width: width + 1, document, each, bare: None }
            }
        };
        Ok(Binding { splitter: Box::new(splitter), inputs })
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn decimal(&self) -> Option<Decimal> {
        Some(Decimal::Unknown)
    }
}
