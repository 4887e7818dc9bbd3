//! Plans the settings of each edge in `from`: its grouping and its buffer.

use contextor_model::edge::{Buffer, Edge, Grouping, Overflow};
use contextor_model::plan::StreamId;
use contextor_model::plugin::ROW_FAMILY;
use contextor_model::{Field, Kind, Problem, index_of};

use super::Planner;
use super::graph::{DeclaredPart, Section};
use super::inputs::unknown_field;
use super::node::NodeSettings;
use crate::spec::{BufferSpec, GroupingName, GroupingSpec, InputSpec, PluginSpec};
use crate::yaml::Content;

const DEFAULT_SPILL_MEGABYTES: u64 = 1024;

/// How many rows a node's `.input` may run ahead of the node, unless the node's edge has its own buffer.
pub const INPUT_BUFFER_ROWS: usize = 1 << 16;

/// Returns the path of an edge's setting, starting inside the part.
pub fn path_of(part: &DeclaredPart, index: usize, setting: &str) -> Vec<String> {
    let is_list =
        part.entry.value.entry("from").is_some_and(|from| matches!(from.value.content, Content::List(_)));
    ["from".into()].into_iter().chain(is_list.then(|| index.to_string())).chain([setting.into()]).collect()
}

/// An edge, and its index in `from`.
#[derive(Clone, Default)]
pub struct DeclaredEdge {
    pub edge: Edge,
    pub index: usize,
}

impl Planner<'_> {
    /// Returns the stream and the edge for each of the part's inputs. Inserts the plugin of a custom grouping.
    pub(super) fn edges_of(
        &mut self,
        part: &DeclaredPart,
        specs: &[InputSpec],
    ) -> Option<(Vec<StreamId>, Vec<DeclaredEdge>)> {
        let mut edges = Vec::new();
        for (index, reference) in part.inputs.iter().enumerate() {
            for stream in self.resolve(part, reference.as_ref()?)? {
                edges.push(self.edge(part, index, stream, specs.get(index)));
            }
        }
        Some(edges.into_iter().collect::<Option<Vec<_>>>()?.into_iter().unzip())
    }

    fn edge(
        &mut self,
        part: &DeclaredPart,
        index: usize,
        mut stream: StreamId,
        spec: Option<&InputSpec>,
    ) -> Option<(StreamId, DeclaredEdge)> {
        let (grouping, buffer) = match spec {
            Some(InputSpec::Long { grouping, buffer, .. }) => (grouping.as_ref(), buffer.as_ref()),
            _ => (None, None),
        };
        let path = path_of(part, index, "grouping");
        let named = |field: &str| Some(Grouping::Direct(field.into()));
        let grouping = match grouping {
            None | Some(GroupingSpec::Name(GroupingName::None)) => None,
            Some(GroupingSpec::Name(GroupingName::Shuffle | GroupingName::LocalOrShuffle)) => {
                Some(Grouping::Shuffle)
            }
            Some(GroupingSpec::Name(GroupingName::Fields)) => Some(Grouping::Fields),
            Some(GroupingSpec::Name(GroupingName::PartialKey)) => Some(Grouping::PartialKey),
            Some(GroupingSpec::Name(GroupingName::All)) => Some(Grouping::All),
            Some(GroupingSpec::Name(GroupingName::Global)) => Some(Grouping::Global),
            Some(GroupingSpec::Name(GroupingName::Direct)) => named("task"),
            Some(GroupingSpec::Long { direct: Some(field), custom: None }) => named(field),
            Some(GroupingSpec::Long { direct: None, custom: Some(plugin) }) => {
                let field;
                (stream, field) = self.insert_custom(part, stream, plugin, &path)?;
                Some(Grouping::Custom(field))
            }
            Some(GroupingSpec::Name(GroupingName::Custom) | GroupingSpec::Long { .. }) => {
                let problem = Problem::error("this grouping needs one field or one plugin");
                return self.refuse(
                    part,
                    problem.cure("Write `{ direct: FIELD }` or `{ custom: PLUGIN }`.").at(&path),
                );
            }
        };
        if let Some(Grouping::Direct(field) | Grouping::Custom(field)) = &grouping {
            self.check_task_field(part, stream, field).map_err(|it| self.report(part, it.at(&path))).ok()?;
        }
        let buffer = match buffer {
            Some(spec) => Some(self.buffer(part, spec, &path_of(part, index, "buffer"))),
            None => self.is_passed_on(part).then_some(Buffer {
                rows: INPUT_BUFFER_ROWS,
                overflow: Overflow::Block,
                spill_bytes: 0,
            }),
        };
        // A sink has one task, so its grouping does not matter.
        let grouping = grouping.filter(|_| part.section == Section::Node);
        Some((stream, DeclaredEdge { edge: Edge { grouping, buffer }, index }))
    }

    fn buffer(&mut self, part: &DeclaredPart, spec: &BufferSpec, path: &[String]) -> Buffer {
        let overflow = spec.overflow.unwrap_or_default();
        if spec.limit.is_some() && overflow != Overflow::Spill {
            let warning = Problem::warning("`limit` has no effect: it is for `overflow: spill`");
            self.report(part, warning.cure("Leave it out.").at(["limit"]).at(path));
        }
        Buffer { rows: spec.size, overflow, spill_bytes: spec.limit.unwrap_or(DEFAULT_SPILL_MEGABYTES) << 20 }
    }

    fn is_passed_on(&self, part: &DeclaredPart) -> bool {
        let mut references = self.graph.parts.iter().flat_map(|other| other.inputs.iter().flatten());
        references.any(|it| it.output == "input" && self.graph.parts[it.part].name() == part.name())
    }

    fn check_task_field(&self, part: &DeclaredPart, stream: StreamId, name: &str) -> Result<(), Problem> {
        let stream = &self.plan.streams[stream];
        let kind = index_of(stream.fields(), name).map(|at| stream.fields()[at].kind);
        match kind {
            _ if part.section == Section::Sink => {
                Err(Problem::error("a sink has one task, so there is none to choose")
                    .cure("Leave the grouping out."))
            }
            _ if !stream.is_rows() => {
                Err(Problem::error(format!("`{}` is a stream of windows, which name no task", stream.name))
                    .cure("Use `shuffle` or `fields`."))
            }
            Some(Kind::Int) => Ok(()),
            Some(kind) => Err(Problem::error(format!("field `{name}` is {kind}, so it cannot name a task"))
                .cure("Make it an int, from 0, with `compute`.")),
            None => Err(unknown_field(
                &format!("`{}` picks its task by", part.name()),
                name,
                &[&stream.tables[0]],
            )),
        }
    }

    /// Inserts a custom grouping's plugin. Returns its output, and the field that holds the task's number.
    fn insert_custom(
        &mut self,
        part: &DeclaredPart,
        stream: StreamId,
        spec: &PluginSpec,
        path: &[String],
    ) -> Option<(StreamId, String)> {
        let path = [path, &["custom".into()]].concat();
        let configured = self.configure(part, spec.plugin(), &path)?;
        let (description, before) = (configured.plugin.description(), self.plan.streams[stream].clone());
        let cure = "It must pass each row on, with a new int field: one alone, or one called `task`.";
        let unfit =
            Problem::error(format!("`{}` cannot serve as a grouping", description.name)).cure(cure).at(&path);
        if !before.is_rows() || [&description.input_family, &description.output_family] != [ROW_FAMILY; 2] {
            return self.refuse(part, unfit);
        }
        let settings =
            NodeSettings { inputs: vec![stream], key: before.key.clone(), ..NodeSettings::default() };
        let output = self.insert(part, &configured, settings)?[0].1[0];
        self.plan.streams[output].tables[0].name = self.alias_of(part, stream).unwrap_or(before.name.clone());
        let is_added = |field: &&Field| field.kind == Kind::Int && !before.fields().contains(field);
        let added: Vec<&Field> = self.plan.streams[output].fields().iter().filter(is_added).collect();
        match added.iter().find(|field| field.name == "task" || added.len() == 1) {
            Some(field) => Some((output, field.name.clone())),
            None => self.refuse(part, unfit),
        }
    }
}
