//! Plans a node: finds its plugin, reads the parameters, and asks the plugin for its outputs.

use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::settings_schema;
use contextor_model::edge::Grouping;
use contextor_model::plan::{NodePlan, OnError, Part, Retention, StreamId};
use contextor_model::plugin::{
    GrantedFile, Objection, Plugin, ROW_FAMILY, Setup, Shape, TableSchema, WINDOW_FAMILY, keyword,
};
use contextor_model::time::parse_duration;
use contextor_model::timing::Timing;
use contextor_model::window::Window;
use contextor_model::wording::closest;
use contextor_model::{Field, Problem};
use serde_json::Value;

use super::edges::DeclaredEdge;
use super::graph::DeclaredPart;
use super::inputs::{spelled_as_in, unknown_field};
use super::lookup::unknown_plugin;
use super::{Outputs, Planner, time_order, window, window_fit};
use crate::conform::{PathMode, Subject};
use crate::spec::NodeSpec;
use crate::yaml::{Content, Node};

/// A plugin with its parameters.
#[derive(Clone)]
pub struct ConfiguredPlugin {
    pub plugin: Arc<dyn Plugin>,
    pub parameters: Value,
    files: Vec<(String, PathBuf)>,
    /// False if a parameter was left out for being invalid.
    is_valid: bool,
    /// The path to the plugin's `use` and `with`, starting inside the part.
    path: Vec<String>,
}

/// A node's inputs, and the settings that the host applies around its plugin.
#[derive(Clone, Default)]
pub struct NodeSettings {
    pub inputs: Vec<StreamId>,
    /// One for each input. May be empty if no edge has settings.
    pub edges: Vec<DeclaredEdge>,
    pub key: Vec<Field>,
    pub rekeys: bool,
    /// The field that becomes the event time.
    pub time: Option<String>,
    pub lateness: Option<i64>,
    pub window: Option<Window>,
    pub parallelism: Option<usize>,
    pub retention: Retention,
    pub on_error: OnError,
}

impl Planner<'_> {
    pub(super) fn node(&mut self, part: &DeclaredPart) -> Option<Outputs> {
        let declared = self.inputs_of(part);
        let conformed =
            self.read(&part.entry.value, &part.entry.key_span, &settings_schema::<NodeSpec>(), &part.title());
        let spec: NodeSpec = self.typed(conformed.value?, &part.entry.key_span)?;
        let configured = self.configure(part, &spec.plugin, &[]);
        let formatting = self.formatting(part, spec.formatter.as_ref());
        let window = match &spec.window {
            _ if conformed.invalid_keys.iter().any(|key| key == "window") => None,
            Some(spec) => {
                window::plan(spec).map_err(|problem| self.report(part, problem.at(["window"]))).ok().map(Some)
            }
            None => Some(None),
        };
        let (declared, configured, mut formatting) = (declared?, configured?, formatting?);
        // Even if the window is invalid, the plugin can still check its fields.
        let window = window.unwrap_or_else(|| Some(window::placeholder()));
        let window =
            window.map(|window| Window { carry: time_order::carry(&configured, &window.assigner), ..window });
        let lateness = spec.lateness.as_ref().map(window::lateness).transpose();
        let lateness = lateness.map_err(|problem| self.report(part, problem)).ok()?;

        let family = configured.plugin.description().input_family.clone();
        let wanted = if window.is_some() { ROW_FAMILY } else { &family };
        let (streams, edges) = self.edges_of(part, &spec.from)?;
        let inputs = self.converted(part, &streams, wanted, &mut formatting)?;
        // An input that is broadcast with `all` need not have the node's key.
        let is_own = |(_, written): &(&StreamId, &DeclaredEdge)| written.edge.grouping != Some(Grouping::All);
        let keyed: Vec<StreamId> =
            inputs.iter().zip(&edges).filter(is_own).map(|(input, _)| *input).collect();
        let keyed = if keyed.is_empty() { &inputs } else { &keyed };
        let key = self.key_of(part, keyed, spec.key.as_deref())?;
        let rekeys = keyed.iter().any(|input| self.plan.streams[*input].key != key) || spec.key.is_some();
        let retention = Retention {
            state_ttl: spec.state_ttl.and_then(|ttl| parse_duration(&ttl).ok()),
            max_keys: spec.max_keys,
        };
        let time = spec.time.map(|time| spelled_as_in(self.plan.streams[inputs[0]].fields(), time));
        time.as_deref().map_or(Some(()), |time| self.check_new_time(part, &inputs, time))?;
        let mut settings = NodeSettings {
            inputs,
            edges,
            key,
            rekeys,
            time,
            lateness,
            window,
            parallelism: spec.parallelism,
            retention,
            on_error: spec.on_error.unwrap_or_default(),
        };
        let context = window_fit::WindowContext {
            timing: self.timing_within(&settings),
            shares_watermark: self.shares_watermark(&settings.inputs, &settings.key),
            state_ttl: retention.state_ttl,
        };
        if let (Some(window), Some(written)) = (&mut settings.window, &spec.window) {
            self.report_all(part, window_fit::fit(window, written, context));
        }

        let mut late = Vec::new();
        if settings.window.is_some() && family != WINDOW_FAMILY {
            let formatter =
                self.formatter_for(part, "its window", WINDOW_FAMILY, &family, &mut formatting)?;
            let formatted = self.insert(part, &formatter, settings.clone())?;
            late.extend(formatted.iter().filter(|(name, _)| name == "late").cloned());
            settings = NodeSettings {
                inputs: formatted[0].1.clone(),
                edges: Vec::new(),
                rekeys: false,
                time: None,
                window: None,
                ..settings
            };
        }
        self.warn_if_unused(part, &formatting);
        let mut outputs = self.add_node(part, part.name(), &configured, settings)?;
        // The window's `.late` replaces any `.late` of the plugin's own node.
        outputs.retain(|(name, _)| late.iter().all(|(other, _)| other != name));
        outputs.extend(late);
        outputs.push(("input".into(), declared));
        Some(outputs)
    }

    /// Whether the rows of several devices meet under one key, and so share a watermark.
    pub(super) fn shares_watermark(&self, inputs: &[StreamId], key: &[Field]) -> bool {
        inputs.iter().any(|input| {
            self.rekeyed.contains(input)
                || self.plan.streams[*input].key.iter().any(|field| !key.contains(field))
        })
    }

    /// Finds a plugin by name, and reads the `with` at `path`.
    pub(super) fn configure(
        &mut self,
        part: &DeclaredPart,
        name: &str,
        path: &[String],
    ) -> Option<ConfiguredPlugin> {
        let plugin = match self.context.plugins.find(name) {
            Some(Ok(plugin)) => plugin,
            Some(Err(fault)) => {
                return self.refuse(
                    part,
                    Problem::error(format!("plugin `{name}` cannot be loaded: {fault}")).at(["use"]).at(path),
                );
            }
            None => {
                let mut problem = unknown_plugin(self.context.plugins, name);
                if let Some(flow) = closest(name, self.flows.iter().copied()).filter(|_| path.is_empty()) {
                    problem = problem.cure(format!("Did you mean the flow `{flow}`?"));
                }
                return self.refuse(part, problem.at(["use"]).at(path));
            }
        };
        self.with_parameters(part, plugin, path)
    }

    pub(super) fn with_parameters(
        &mut self,
        part: &DeclaredPart,
        plugin: Arc<dyn Plugin>,
        path: &[String],
    ) -> Option<ConfiguredPlugin> {
        let inside = |node: &'_ Node, step: &String| match &node.content {
            Content::List(items) => items.get(step.parse::<usize>().ok()?).cloned(),
            _ => node.entry(step).map(|entry| entry.value.clone()),
        };
        let holder = path.iter().try_fold(part.entry.value.clone(), |node, step| inside(&node, step));
        let with = holder.as_ref().and_then(|holder| holder.entry("with"));
        let span = with.map_or_else(
            || part.entry.locate(&[path, &["use".into()]].concat()),
            |with| with.key_span.clone(),
        );
        let none = Node { span: span.clone(), content: Content::Map(Vec::new()) };
        let description = plugin.description();
        let subject = Subject { name: &format!("`{}`", description.name), noun: "parameter" };
        let node = with.map_or(&none, |with| &with.value);
        let conformed =
            self.conformed(node, &span, &description.parameters, &subject, PathMode::List(self.resolver));
        for (_, file) in &conformed.files {
            self.files.protect(file.clone(), format!("which `{}` reads", part.name()));
            if description.says(keyword::WATCHES_FILES) {
                self.plan.watched_files.push(file.clone());
            }
        }
        Some(ConfiguredPlugin {
            plugin,
            parameters: conformed.value?,
            files: conformed.files,
            is_valid: conformed.is_valid,
            path: path.into(),
        })
    }

    pub(super) fn add_node(
        &mut self,
        part: &DeclaredPart,
        name: &str,
        configured: &ConfiguredPlugin,
        mut settings: NodeSettings,
    ) -> Option<Outputs> {
        let first = &self.plan.streams[settings.inputs[0]];
        let table_of = |input: &StreamId| {
            let table = self.plan.streams[*input].tables[0].clone();
            let time = settings.time.clone().or(table.time);
            TableSchema { name: self.alias_of(part, *input).unwrap_or(table.name), time, ..table }
        };
        let inputs: Vec<TableSchema> = match first.is_rows() {
            true => settings.inputs.iter().map(table_of).collect(),
            false => first.tables.clone(),
        };
        let reads_rows = first.is_rows();
        let ConfiguredPlugin { plugin, parameters, files, .. } = configured.clone();
        let is_watched = plugin.description().says(keyword::WATCHES_FILES);
        let grant = |(spelled, path)| GrantedFile { spelled, path, snapshot: is_watched.then(Arc::default) };
        let (files, memory_budget) =
            (files.into_iter().map(grant).collect(), self.context.memory_budget.cloned());
        let mut setup =
            Setup { node: name.into(), parameters, inputs, key: settings.key.clone(), files, memory_budget };
        let (mut shape, timing) =
            (self.shape_of(part, configured, &mut setup)?, self.timing_within(&settings));
        shape.timers &= timing.live || !plugin.description().says(keyword::LIVE_TIMERS);
        if !reads_rows || shape.reads.len() == 1 {
            self.check_same_fields(part, &settings.inputs)?;
        }

        self.report_all(part, clock_warnings(name, &shape, settings.retention, timing));
        self.check_time(part, configured, &shape, timing);
        self.check_same_clock(part, &settings, &shape);
        let node_timing = self.node_timing(part, configured, &shape, &mut settings);

        settings.edges.resize_with(settings.inputs.len(), DeclaredEdge::default);
        self.check_groupings(
            part,
            configured,
            &setup,
            &shape,
            &mut settings,
            node_timing.reordering.is_some(),
        );
        self.check_key(part, configured, &setup, &shape, &settings);
        let missing_rows = self.check_missing_rows(part, configured, &setup, &settings);
        let shares_watermark = self.shares_watermark(&settings.inputs, &settings.key);
        let (outputs, errors, late) =
            self.output_streams(name, &*plugin, &setup, &shape, &settings, &node_timing);
        let mut named: Outputs = shape
            .outputs
            .iter()
            .zip(&outputs)
            .map(|(output, planned)| (output.name.clone(), vec![planned.stream]))
            .collect();
        named.push(("errors".into(), vec![errors.stream]));
        named.extend(late.map(|late| ("late".into(), vec![late])));
        self.rekeyed.extend(named.iter().flat_map(|(_, streams)| streams).filter(|_| shares_watermark));

        self.incomplete
            .extend(outputs.iter().filter_map(|output| Some((output.stream, missing_rows.clone()?))));

        let NodeSettings {
            inputs, edges, key, rekeys, time, window, parallelism, retention, on_error, ..
        } = settings;
        self.plan.parts.push(Part::Node(Arc::new(NodePlan {
            name: name.into(),
            inserted: name != part.name(),
            inputs,
            edges: edges.into_iter().map(|written| written.edge).collect(),
            rekey: rekeys.then_some(key),
            retime: time,
            timing: node_timing.timing,
            reordering: node_timing.reordering,
            window,
            parallelism,
            retention,
            on_error,
            plugin,
            setup,
            shape,
            outputs,
            errors,
            late,
        })));
        Some(named)
    }

    fn shape_of(
        &mut self,
        part: &DeclaredPart,
        configured: &ConfiguredPlugin,
        setup: &mut Setup,
    ) -> Option<Shape> {
        let plugin = &configured.plugin.description().name;
        let objections = match configured.plugin.transform_fields(setup) {
            Ok(Ok(shape)) => return Some(shape),
            Ok(Err(objections)) if respell_fields(setup, &objections) => {
                return self.shape_of(part, configured, setup);
            }
            Ok(Err(objections)) => objections,
            Err(fault) => {
                let problem = Problem::error(format!(
                    "plugin `{plugin}` failed while checking `{}`: {fault}",
                    setup.node
                ));
                return self.refuse(part, problem.at(["use"]).at(&configured.path));
            }
        };
        for Objection { parameter, unknown_field: field, message } in objections {
            let problem = match field {
                Some(field) => unknown_field(
                    &format!("`{}` reads", setup.node),
                    &field,
                    &setup.inputs.iter().collect::<Vec<_>>(),
                ),
                // The objection may only be about the invalid parameter that was left out.
                None if !configured.is_valid => continue,
                None => Problem::error(format!("`{}` ({plugin}): {message}", setup.node))
                    .cure(format!("`contextor plugins {plugin}` shows its parameters, with an example.")),
            };
            let has_with = !configured.path.is_empty() || part.entry.value.entry("with").is_some();
            let problem = problem.at(parameter.iter().flat_map(|parameter| parameter.split('.')));
            self.report(part, problem.at([if has_with { "with" } else { "use" }]).at(&configured.path));
        }
        None
    }
}

/// Where a parameter names a field in another case than the input's, gives the parameter the input's spelling. Returns
/// whether that changed anything.
fn respell_fields(setup: &mut Setup, objections: &[Objection]) -> bool {
    fn replace(value: &mut Value, from: &str, to: &str) -> bool {
        match value {
            Value::String(text) if text == from => !std::mem::replace(text, to.into()).is_empty(),
            Value::Array(items) => {
                items.iter_mut().filter_map(|item| replace(item, from, to).then_some(())).count() > 0
            }
            _ => false,
        }
    }
    let mut fields: Vec<Field> = Vec::new();
    for field in setup.inputs.iter().flat_map(|input| &input.fields) {
        if setup.inputs.len() == 1 || fields.iter().all(|other| other.name != field.name) {
            fields.push(field.clone());
        }
    }
    let mut has_changed = false;
    for objection in objections {
        let (Some(parameter), Some(name)) = (&objection.parameter, &objection.unknown_field) else {
            continue;
        };
        let spelling = spelled_as_in(&fields, name.clone());
        // The name may be the parameter's default, as `value` often is.
        if let Some(given) =
            setup.parameters.as_object_mut().filter(|_| spelling != *name && !parameter.contains('.'))
        {
            given.entry(parameter).or_insert_with(|| name.clone().into());
        }
        // The name may be a key, as in `rename: { hum: humidity }`.
        let holder =
            parameter.strip_suffix(&format!(".{name}")).and_then(|holder| setup.parameters.get_mut(holder));
        if let Some(Value::Object(entries)) = holder.filter(|it| it.get(&spelling).is_none())
            && let Some(value) = entries.shift_remove(name)
        {
            has_changed |= entries.insert(spelling.clone(), value).is_none();
        }
        let value = setup.parameters.pointer_mut(&format!("/{}", parameter.replace('.', "/")));
        has_changed |= spelling != *name && value.is_some_and(|value| replace(value, name, &spelling));
    }
    has_changed
}

/// Returns warnings where timers or `state_ttl` would not do what the user expects.
fn clock_warnings(name: &str, shape: &Shape, retention: Retention, timing: Timing) -> Vec<Problem> {
    let mut warnings = Vec::new();
    if (shape.timers || retention.state_ttl.is_some()) && timing.by_arrival && !timing.live {
        let message = format!(
            "`{name}` waits for time to pass, but its rows have no event time, and all arrive at once"
        );
        warnings
            .push(Problem::warning(message).cure("Name the source's time field with `time`.").at(["from"]));
    }
    if shape.timers && shape.reads.len() > 1 && timing.delay > 0 {
        let message = format!(
            "`{name}` takes rows as they come, but windows' results come later than their time, and each input's \
             at another moment"
        );
        let cure = "To line results up by their time, use `merge` with the same `window`.";
        warnings.push(Problem::warning(message).cure(cure).at(["from"]));
    }
    warnings
}
