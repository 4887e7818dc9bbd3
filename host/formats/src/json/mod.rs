//! JSON: a document on each line, one array, or a document in each message.

pub(crate) mod binary;
pub(crate) mod each;
pub(crate) mod frame;
mod leaves;
pub(crate) mod path;
pub(crate) mod scan;
mod shape;
pub(crate) mod split;
pub(crate) mod time;
mod unfold;
mod write;

use contextor_model::wording::plain_name;
use contextor_model::{Kind, Problem};
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use self::each::{Each, KEY_NAME};
use self::frame::Framing;
use self::path::{Path, Step, Tree};
pub use self::scan::Scanner;
use self::split::JsonSplitter;
use self::unfold::{Level, Unfolder};
use self::write::JsonEncoder;
pub use self::write::{escape, write_value};
use crate::decode::layout::{
    Binding, Framer, Head, Input, InputColumn, Layout, StreamFormat, bind_inputs, index_needs_each,
};
use crate::decode::raw::RawBatch;
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Selection, Support};
use crate::field::{Label, Rule, Selector};
use crate::settings::OneOrMany;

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
pub(crate) struct SourceSettings {
    /// The path of an array or of an object keyed by device, each element of which is a row. `$` is the document
    /// itself, and `devices[*].samples` has two levels. A list of paths pairs the values of parallel arrays.
    each: Option<OneOrMany<String>>,
}

impl SourceSettings {
    pub(crate) fn each(selection: &Selection) -> Result<Option<Each>, Problem> {
        parse_each(selection.settings::<Self>()?.each.as_ref())
    }
}

pub(crate) fn parse_each(setting: Option<&OneOrMany<String>>) -> Result<Option<Each>, Problem> {
    setting.map(Each::parse).transpose().map_err(|problem| problem.at(["each"]))
}

struct JsonFormat {
    each: Option<Each>,
}

fn decoder(selection: &Selection) -> Result<FormatDecoder, Problem> {
    Ok(FormatDecoder::stream(JsonFormat { each: SourceSettings::each(selection)? }))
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

    fn has_keys(&self) -> bool {
        self.each.is_some()
    }

    /// JSON begins as an object, or as an array of objects or arrays.
    fn recognizes(&self, start: &[u8]) -> bool {
        let rest = start.trim_ascii_start();
        let second = rest.get(1..).and_then(|rest| rest.trim_ascii_start().first());
        matches!(
            (rest.first(), second),
            (Some(b'{'), None | Some(b'"' | b'}')) | (Some(b'['), None | Some(b'{' | b'[' | b']'))
        )
    }
}

pub struct JsonLayout {
    framing: Framing,
    each: Option<Each>,
    /// The paths in the first documents.
    seen: IndexSet<String>,
}

impl JsonLayout {
    fn detect(head: Head, each: Option<Each>, declared: &[Rule]) -> Self {
        let is_position = |selector: Selector| match selector {
            Selector::Name(path) => path.starts_with("[0"),
            other => matches!(other, Selector::Number(_)),
        };
        let arrays_are_documents = match &each {
            Some(each) => each.starts_at_array(),
            // `[1, 2]` on a line of its own is a record, if fields pick from it by position.
            None => declared.iter().flat_map(Rule::selectors).any(is_position) && !nests_arrays(head.text),
        };
        let framing = Framing::detect(head, arrays_are_documents);
        JsonLayout::new(framing, each, &head.text[framing.preamble()..])
    }

    /// `first` are the first documents, which settle how names are spelled.
    pub(crate) fn new(framing: Framing, each: Option<Each>, first: &[u8]) -> Self {
        JsonLayout { seen: leaves::leaves([first].into_iter(), framing, each.as_ref()), framing, each }
    }

    pub(crate) fn of_messages(each: Option<Each>) -> Self {
        JsonLayout { framing: Framing::Message, each, seen: IndexSet::new() }
    }

    /// Returns the paths that `name` may mean: `name` as a path, `name` as one key, and a similar name that the input
    /// has.
    fn routes(&self, name: &str, rule: &Rule) -> Result<Vec<Path>, Problem> {
        let key = |name: &str| Path { from_top: false, steps: vec![Step::Key(name.into())] };
        let mut routes = match Path::parse(&name.replace("[*]", "")) {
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

    fn columns(&self, records: &RawBatch) -> Vec<InputColumn> {
        leaves::leaves(texts(records), self.framing, self.each.as_ref())
            .into_iter()
            .map(InputColumn::named)
            .collect()
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn density(&self, records: &RawBatch) -> Option<(usize, usize)> {
        Some(leaves::density(texts(records), self.framing, self.each.as_ref()))
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let (mut routes, mut indexes, mut takers, mut named_taker) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        let (mut keys, mut width) = (Vec::new(), 0);
        let mut inputs = bind_inputs(rules, |rule, selector| {
            let own = match selector {
                Selector::Name(name) => self.routes(name, rule)?,
                Selector::Number(item) => vec![Path { from_top: false, steps: vec![Step::Item(*item)] }],
                _ if self.each.is_none() => return Err(index_needs_each()),
                _ => {
                    indexes.push(width);
                    Vec::new()
                }
            };
            let key = self.each.as_ref().and_then(|_| key_level(selector));
            if key.is_none() && own.first().is_some_and(|path| !path.from_top) {
                takers.push(self.takes_bare(rule).then_some(width));
            }
            if *selector == Selector::Name(leaves::BARE_NAME.into()) {
                named_taker = Some(width);
            }
            // An element's own `key` may be absent from some elements, and must then be null.
            keys.extend(
                key.filter(|_| !(self.seen.contains("$key") && *selector == Selector::Name(KEY_NAME.into())))
                    .map(|level| (level, width)),
            );
            // An inferred `id` is not taken from a level whose own `id` has a field, such as `devices.id`.
            let has_own_field = |level: usize| {
                let name = self.each.as_ref().map(|it| it.qualified(level, &rule.name));
                rule.inferred && name.is_some_and(|name| name != rule.name && self.seen.contains(&name))
            };
            let passed_over: Vec<usize> = (0..self.each.as_ref().map_or(0, |it| it.levels.len()))
                .filter(|it| has_own_field(*it))
                .collect();
            routes.extend(own.into_iter().map(|path| Route {
                path,
                cell: width,
                passed_over: passed_over.clone(),
            }));
            width += 1;
            Ok(Some(width - 1))
        })?;
        let bare = if let [only] = takers[..] { only } else { None };
        let mut document = Tree::default();
        for Route { path, cell, .. } in routes.iter().filter(|route| !route.passed_over.contains(&0)) {
            if path.from_top || self.each.is_none() || matches!(path.steps.first(), Some(Step::Key(_))) {
                document.insert(&path.steps, *cell);
            }
        }
        let Some(each) = &self.each else {
            let splitter =
                JsonSplitter { framing: self.framing, width: width.max(1), document, each: None, bare };
            return Ok(Binding { splitter: Box::new(splitter), inputs });
        };
        // `$key` is the key of the innermost object. Among arrays only, it is still the key of a Kafka message.
        for input in inputs.iter_mut().flatten().filter(|input| **input == Input::Label(Label::Key)) {
            keys.push((None, width));
            (*input, width) = (Input::CellOrLabel(width, Label::Key), width + 1);
        }
        let (fields, mut levels) = (width, Vec::<Level>::new());
        for (depth, paths) in each.levels.iter().enumerate() {
            let above = levels.last_mut().map_or(&mut document, |level| &mut level.element);
            let containers = width..width + paths.len();
            paths.iter().zip(containers.clone()).for_each(|(steps, cell)| above.insert(steps, cell));
            width = containers.end;
            let keys =
                keys.iter().filter(|(level, _)| level.is_none_or(|it| it == depth)).map(|(_, cell)| *cell);
            levels.push(Level {
                containers,
                element: element_tree(each, depth, &routes),
                keys: keys.collect(),
            });
        }
        let each = Some(Unfolder {
            levels,
            fields,
            indexes,
            bare: bare.or(named_taker),
            parallel: each.parallel.clone(),
        });
        Ok(Binding {
            splitter: Box::new(JsonSplitter { framing: self.framing, width, document, each, bare: None }),
            inputs,
        })
    }

    fn quotes_text(&self) -> bool {
        true
    }
}

/// A path that fills a cell.
struct Route {
    path: Path,
    cell: usize,
    /// The levels under `each`, where the document is 0, at which the path is not looked up.
    passed_over: Vec<usize>,
}

fn texts(records: &RawBatch) -> impl Iterator<Item = &[u8]> {
    records.readable().map(|segment| &records.bytes[segment.span.clone()])
}

/// Some if the selector names the key of an element: of the level with this number, as `key_0` does, or of any level.
fn key_level(selector: &Selector) -> Option<Option<usize>> {
    let Selector::Name(name) = selector else { return None };
    match name.strip_prefix('$').unwrap_or(name).strip_prefix(KEY_NAME)? {
        "" => Some(None),
        level => level.strip_prefix('_')?.parse().ok().map(Some),
    }
}

/// Returns what to pick from the elements of a level. A path may start at the element, or lead to it from the document,
/// as `devices[*].id` does.
fn element_tree(each: &Each, depth: usize, routes: &[Route]) -> Tree {
    let (mut tree, lead) = (Tree::default(), each.steps_to(depth));
    let above = &lead[..lead.len() - each.levels[depth][0].len()];
    let parallel = each.parallel.iter().zip(&each.levels[depth]).filter(|_| depth + 1 == each.levels.len());
    for Route { path, cell, .. } in
        routes.iter().filter(|it| !it.path.from_top && !it.passed_over.contains(&(depth + 1)))
    {
        tree.insert(&path.steps, *cell);
        if let Some(rest @ [_, ..]) = path.steps.strip_prefix(&lead[..]).filter(|_| !lead.is_empty()) {
            tree.insert(rest, *cell);
        }
        for (name, steps) in parallel.clone() {
            if let Some(rest) = path.steps.strip_prefix(above).and_then(|rest| rest.strip_prefix(&steps[..]))
            {
                tree.insert(&[&[Step::Key(name.clone())], rest].concat(), *cell);
            }
        }
    }
    tree
}
