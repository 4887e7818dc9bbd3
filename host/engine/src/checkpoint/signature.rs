//! A part's signature: the settings that its state depends on.
//!
//! Checkpoints store these texts and compare them, so rewording one makes users' state incompatible. A new aspect must
//! go last.

use std::collections::BTreeMap;
use std::path::Path;

use contextor_model::Field;
use contextor_model::connector::{STANDARD, is_bucket_field};
use contextor_model::plan::{NodePlan, Part, Plan, Stream};
use contextor_model::plugin::{Scope, keyword};
use serde::{Deserialize, Serialize};

/// Stands for the fields of a plugin that can migrate its state from any other fields.
const ANY_FIELDS: &str = "any";

const PLUGIN: &str = "plugin";
pub(super) const ORDER_OF_INPUTS: &str = "order of inputs";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// Each aspect is a noun for messages, such as `key`, and its value.
    pub aspects: Vec<(String, String)>,
    /// The layout of each input, as [`layout_of`] returns it.
    pub inputs: Vec<String>,
    /// For a sink: the fields, key and delivery of its unwritten rows. `file` is the file that it writes.
    pub rows: Option<String>,
    pub file: Option<String>,
}

/// By the name of the part.
pub type Signatures = BTreeMap<String, Signature>;

pub fn signatures(plan: &Plan) -> Signatures {
    plan.parts.iter().map(|part| (part.name().into(), Signature::of(plan, part))).collect()
}

fn list<'a>(fields: impl IntoIterator<Item = &'a Field>) -> String {
    format!("[{}]", fields.into_iter().map(Field::to_string).collect::<Vec<_>>().join(", "))
}

/// Describes a stream's name, fields and key. Rows saved in a merge fit only an input with an equal layout.
pub fn layout_of(stream: &Stream) -> String {
    let tables: String = stream.tables.iter().map(|table| list(&table.fields)).collect();
    format!("{} {tables} by {}", stream.name, list(&stream.key))
}

fn file_of(part: &Part) -> Option<String> {
    let Part::Sink(sink) = part else { return None };
    let file = sink.sink.info().file.clone().filter(|file| file != Path::new(STANDARD))?;
    Some(std::path::absolute(file).ok()?.to_string_lossy().into())
}

impl Signature {
    fn of(plan: &Plan, part: &Part) -> Self {
        let aspects = match part {
            Part::Source(source) => vec![("connector", source.connector.into())],
            Part::Node(node) => aspects_of_node(node),
            // A file's content shows whether it is the same file, so its name is not compared.
            Part::Sink(_) if file_of(part).is_some() => vec![("destination", "a file".into())],
            Part::Sink(sink) => vec![("destination", sink.sink.info().description.clone())],
        };
        let inputs = part.inputs().iter().map(|input| layout_of(&plan.streams[*input])).collect();
        let rows = if let Part::Sink(sink) = part {
            let (stream, delivery) =
                (&plan.streams[sink.inputs[0]], if sink.exactly_once { "exactly" } else { "at least" });
            Some(format!("{} by {}, {delivery} once", list(stream.fields()), list(&stream.key)))
        } else {
            None
        };
        let aspects = aspects.into_iter().map(|(noun, value)| (noun.into(), value)).collect();
        Signature { aspects, inputs, rows, file: file_of(part) }
    }

    pub(super) fn is_of_node(&self) -> bool {
        self.aspects.first().is_some_and(|(noun, _)| noun == PLUGIN)
    }

    /// Describes the first difference, such as `its key was [id: text], and is now [room: text]`.
    pub fn difference_from(&self, old: &Signature) -> Option<String> {
        let ((noun, now), (old_noun, before)) = self
            .aspects
            .iter()
            .zip(&old.aspects)
            .find(|(new, old)| new != old && (&new.0, &*new.1) != (&old.0, ANY_FIELDS))?;
        Some(match noun == old_noun {
            true => format!("its {noun} was {before}, and is now {now}"),
            false => "that name belonged to another kind of part".into(),
        })
    }
}

/// The plugin's state signature is not an aspect, as the plugin may migrate state from another signature.
fn aspects_of_node(node: &NodePlan) -> Vec<(&'static str, String)> {
    let (shape, description) = (&node.shape, node.plugin.description());
    let tables = shape.reads.iter().zip(&node.setup.inputs);
    // Partial results are the same whether they were made from buckets or from rows.
    let read = tables.map(|(reads, input)| {
        list(reads.iter().map(|read| &input.fields[*read]).filter(|field| !is_bucket_field(field)))
    });
    let window = |window: &contextor_model::window::Window| match node.inputs.len() {
        1 => window.assigner.signature(),
        inputs => format!("{} over {inputs} inputs", window.assigner.signature()),
    };
    let separate =
        node.setup.inputs.iter().filter(|_| shape.reads.len() > 1).map(|input| format!("`{}`", input.name));
    let scope = match shape.scope {
        Scope::Stateless => "none",
        Scope::Keyed => "for each key",
        Scope::Global => "for all keys",
    };
    let needs_timers = shape.timers && !description.says(keyword::LIVE_TIMERS);
    let timers = if needs_timers { ", with timers" } else { "" };
    let held = if shape.mergeable { "partial results" } else { "whole rows" };
    let time = match &node.retime {
        Some(field) => format!("`{field}`"),
        None if (needs_timers || node.window.is_some()) && node.timing.by_arrival => {
            "the rows' arrival".into()
        }
        None => "a field".into(),
    };
    vec![
        (PLUGIN, format!("`{}`", description.name)),
        ("key", list(&node.setup.key)),
        ("window", node.window.as_ref().map_or("none".into(), window)),
        (
            "choice of fields",
            if description.says(keyword::MIGRATES_FIELDS) { ANY_FIELDS.into() } else { read.collect() },
        ),
        (ORDER_OF_INPUTS, separate.collect::<Vec<_>>().join(", ")),
        ("kind of state", format!("{scope}{timers}")),
        ("way to hold a window", format!("as {held}")),
        ("time", time),
    ]
}
