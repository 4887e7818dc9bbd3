//! JSON: a document on each line, one array, or a document in each message.

pub(crate) mod frame;
mod leaves;
pub(crate) mod path;
pub(crate) mod scan;
mod shape;
pub(crate) mod split;
pub(crate) mod time;
mod write;

use contextor_model::wording::plain_name;
use contextor_model::{Kind, Problem};
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use self::frame::Framing;
use self::path::{Path, Step, Tree};
pub use self::scan::Scanner;
use self::split::{Each, JsonSplitter};
use self::write::JsonEncoder;
pub use self::write::{escape, write_value};
use crate::decode::layout::{
    Binding, Framer, Head, InputColumn, Layout, StreamFormat, bind_inputs, index_needs_each,
};
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Selection, Support};
use crate::field::{Rule, Selector};

const EXTENSIONS: &[&str] = &["json", "jsonl", "ndjson"];

pub(crate) const FORMAT: Format = Format {
    name: "json",
    title: "JSON",
    source: Some(Support {
        settings: FormatSettings::optional::<SourceSettings>(
            "JSON: a document on each line, one array, or a document in each message.",
        ),
        extensions: EXTENSIONS,
        build: decoder,
    }),
    sink: Some(Support {
        settings: FormatSettings::NONE,
        extensions: EXTENSIONS,
        build: |_, fields| Ok(FormatEncoder::rows(JsonEncoder::new(fields))),
    }),
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceSettings {
    /// The path of an array, each element of which is a row. `$` is the document itself.
    each: Option<String>,
}

struct JsonFormat {
    each: Option<Path>,
}

fn decoder(selection: &Selection) -> Result<FormatDecoder, Problem> {
    let SourceSettings { each } = selection.settings()?;
    let each = each.as_deref().map(Path::parse).transpose().map_err(|problem| problem.at(["each"]))?;
    Ok(FormatDecoder::stream(JsonFormat { each }))
}

impl StreamFormat for JsonFormat {
    fn detect(&self, head: Head, declared: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(JsonLayout::detect(head, self.each.clone(), declared)))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(JsonLayout::of_messages(self.each.clone())))
    }

    fn has_time_member(&self) -> bool {
        self.each.is_none()
    }
}

/// Whether a text begins as a JSON object, or as an array of objects or arrays.
pub(crate) fn is_start(text: &[u8]) -> bool {
    let rest = text.trim_ascii_start();
    let second = rest.get(1..).and_then(|rest| rest.trim_ascii_start().first());
    matches!(
        (rest.first(), second),
        (Some(b'{'), None | Some(b'"' | b'}')) | (Some(b'['), None | Some(b'{' | b'[' | b']'))
    )
}

pub struct JsonLayout {
    framing: Framing,
    each: Option<Path>,
    /// The paths in the first documents.
    seen: IndexSet<String>,
}

impl JsonLayout {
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
        let seen = leaves::leaves(&head.text[framing.preamble()..], framing, each.as_ref());
        JsonLayout { framing, each, seen }
    }

    pub fn of_messages(each: Option<Path>) -> Self {
        JsonLayout { framing: Framing::Message, each, seen: IndexSet::new() }
    }

    /// Returns the paths that `name` may mean: `name` as a path, `name` as one key, and a similar name that the input
    /// has.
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

    /// Whether a value with no key can be meant for this field. Among objects in a file, such a value is more likely a
    /// damaged line, which only a type other than text would reject.
    fn takes_bare(&self, rule: &Rule) -> bool {
        let has_objects = self.seen.iter().any(|name| name != leaves::BARE_NAME);
        rule.from.is_empty() && !(has_objects && rule.kind == Kind::Text)
            || rule.inferred && rule.name == leaves::BARE_NAME && !has_objects
    }
}

fn nests_arrays(text: &[u8]) -> bool {
    text.trim_ascii_start().strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"["))
}

impl Layout for JsonLayout {
    fn describe(&self) -> String {
        format!("JSON, {}", self.framing.describe())
    }

    fn preamble(&self) -> usize {
        self.framing.preamble()
    }

    fn framer(&self) -> Box<dyn Framer> {
        self.framing.framer()
    }

    fn columns(&self, records: &[u8]) -> Vec<InputColumn> {
        leaves::leaves(records, self.framing, self.each.as_ref())
            .into_iter()
            .map(InputColumn::named)
            .collect()
    }

    fn density(&self, records: &[u8]) -> Option<(usize, usize)> {
        Some(leaves::density(records, self.framing, self.each.as_ref()))
    }

    fn max_absent_cells(&self, fields: usize) -> usize {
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
            if *selector == Selector::Name(leaves::BARE_NAME.into()) {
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

    fn quotes_text(&self) -> bool {
        true
    }
}
