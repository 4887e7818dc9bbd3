//! Turns a topology's text into a plan, with its owner's files, plugins, secrets and limits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::Connector;
use contextor_model::edge::{Buffer, Overflow};
use contextor_model::memory_budget::Reservation;
use contextor_model::plan::{Part, Plan, Stream};
use contextor_model::wording::excerpt;
use contextor_topology::{CheckedTopology, ParsedTopology, PlannerContext, Secrets};
use serde_json::Value;

use super::databases::Databases;
use super::editors::{EditorRights, Purpose};
use super::plugins::PluginSearch;
use super::{Host, NamedItem, Owner};
use crate::connectors::{self, CallRegistry};
use crate::error::{ApiError, Result, blocking, problems_of};
use crate::report;
use crate::store::{ItemKind, ItemText, ParallelismOverride};
use contextor_api as api;

/// The estimated memory of a buffered row: bytes for the row, and bytes for each field.
const BUFFERED_BYTES: (u64, u64) = (48, 16);

/// Returns the same source or sink again while that is in use, so a swap can tell which are unchanged.
#[derive(Clone)]
pub struct HostedPlanner {
    host: Arc<Host>,
    owner: Arc<Owner>,
    name: String,
    connectors: Arc<[Arc<dyn Connector>]>,
    search: PluginSearch,
    /// None if the texts are the owner's own, or are stored already.
    editor: Option<Arc<EditorRights>>,
    purpose: Purpose,
}

/// A plan, with everything on the server that it depends on.
pub struct PlannedTopology {
    pub plan: Arc<Plan>,
    pub warnings: Vec<api::Problem>,
    pub secrets: Secrets,
    /// The overrides that still apply.
    pub overrides: BTreeMap<String, ParallelismOverride>,
    /// The named sources and destinations, by the name of the part that uses each.
    pub named: BTreeMap<String, Arc<NamedItem>>,
    /// The digests of plugins whose files cannot be loaded now.
    unloadable: Vec<u64>,
    /// The files of the plan's plugins that are not built in.
    pub plugin_files: Vec<PathBuf>,
    /// The plugin files, the included files, and the files that nodes and connectors name.
    pub files: BTreeSet<PathBuf>,
    pub databases: Databases,
}

impl PlannedTopology {
    /// Fails if the file of a running plugin cannot be loaded. Otherwise, while that file is half copied, the topology
    /// would swap to the plugin that the file shadows.
    pub fn check_unloadable(&self, running: &Plan) -> Result {
        if self.unloadable.iter().any(|digest| running.loses_plugin(&self.plan, *digest)) {
            return Err(ApiError::conflict("the file of one of its plugins cannot be loaded now"));
        }
        Ok(())
    }
}

#[derive(PartialEq)]
enum Extent {
    Whole,
    Fragment,
}

impl HostedPlanner {
    pub fn new(host: &Arc<Host>, owner: &Arc<Owner>, name: &str, calls: &Arc<CallRegistry>) -> Self {
        let connectors = host.connectors_for(owner, calls).into();
        HostedPlanner {
            host: host.clone(),
            owner: owner.clone(),
            name: name.into(),
            connectors,
            search: PluginSearch::Standard(None),
            editor: None,
            purpose: Purpose::Revision,
        }
    }

    pub fn for_editor(self, rights: Option<EditorRights>) -> Self {
        HostedPlanner { editor: rights.map(Arc::new), ..self }
    }

    pub(super) fn with_search(&self, search: PluginSearch) -> Self {
        HostedPlanner { search, ..self.clone() }
    }

    /// Returns a planner whose sources take no messages from the sources that really run.
    pub(super) fn for_preview(self) -> Self {
        HostedPlanner {
            connectors: self
                .connectors
                .iter()
                .cloned()
                .map(contextor_connectors::AnonymousConnector::wrap)
                .collect(),
            purpose: Purpose::Trial,
            ..self
        }
    }

    /// Returns every problem, and as many parts as can be planned.
    pub async fn check(&self, text: &ItemText) -> Result<api::Checked> {
        let parts = |plan: &Plan| plan.parts.iter().map(|part| report::part_plan(plan, part)).collect();
        let ApiError { status, body } = match self.plan(text, &BTreeMap::new()).await {
            Ok(planned) => {
                return Ok(api::Checked { parts: parts(&planned.plan), problems: planned.warnings });
            }
            Err(error) => error,
        };
        let problems = match *body {
            _ if status.is_server_error() => return Err(ApiError { status, body }),
            api::Failure { error, help, problems, .. } if problems.is_empty() => {
                vec![api::Problem::without_location(api::Severity::Error, error, help)]
            }
            api::Failure { problems, .. } => problems,
        };
        Ok(api::Checked {
            parts: self.plan_fragment(text).await.map(|it| parts(&it.plan)).unwrap_or_default(),
            problems,
        })
    }

    /// Opens no connection and writes nothing.
    pub async fn plan(
        &self,
        text: &ItemText,
        overrides: &BTreeMap<String, ParallelismOverride>,
    ) -> Result<PlannedTopology> {
        let (planner, text, overrides) = (self.clone(), text.clone(), overrides.clone());
        blocking(move || planner.plan_blocking(&text, overrides, Extent::Whole)).await
    }

    /// Plans as much as possible of a text with errors, so that its sources can collect. The plan must not be run.
    pub async fn plan_fragment(&self, text: &ItemText) -> Result<PlannedTopology> {
        let (planner, text) = (self.clone(), text.clone());
        blocking(move || planner.plan_blocking(&text, BTreeMap::new(), Extent::Fragment)).await
    }

    pub async fn parse(&self, text: &ItemText) -> Result<ParsedTopology> {
        let (planner, text) = (self.clone(), text.clone());
        blocking(move || planner.parse_blocking(&text)).await
    }

    fn parse_blocking(&self, text: &ItemText) -> Result<ParsedTopology> {
        let HostedPlanner { host, owner, name, editor, .. } = self;
        editor.iter().try_for_each(|rights| rights.check(host, text, self.purpose))?;
        ParsedTopology::hosted(name, &text.yaml, &text.vars, &owner.hosting(&host.store)?)
            .map_err(|diagnostic| owner.invalid_text(&[*diagnostic], name))
    }

    fn plan_blocking(
        &self,
        text: &ItemText,
        overrides: BTreeMap<String, ParallelismOverride>,
        extent: Extent,
    ) -> Result<PlannedTopology> {
        let HostedPlanner { host, owner, name, connectors, search, .. } = self;

        let mut parsed = self.parse_blocking(text)?;
        let overrides = apply_overrides(overrides, &mut parsed)?;

        let (catalog, unloadable) = host.catalog(owner, parsed.plugin_paths(), search.clone());
        let context = PlannerContext { connectors, plugins: &catalog, memory_budget: Some(&owner.memory) };
        let mut files: BTreeSet<PathBuf> = parsed.included_files().iter().cloned().collect();
        let CheckedTopology { plan, fragment, diagnostics, mut secrets, .. } = parsed.check(&context);
        let plan = plan.or(fragment.filter(|_| extent == Extent::Fragment));
        let plan = Plan { name: name.clone(), ..plan.ok_or_else(|| owner.invalid_text(&diagnostics, name))? };
        if extent == Extent::Whole {
            connectors::check_calls(&plan)?;
            self.check_spills(&plan, |_| 1)?;
        }

        let named = self.named_in(&plan)?;
        named.values().for_each(|named| secrets.extend(&named.log.secrets()));
        host.hide_data_folder(&mut secrets);
        let warnings = problems_of(&diagnostics, owner.workspace.root(), name);
        let used = catalog.digests().filter(|(_, digest)| has_plugin(&plan, *digest));
        let plugin_files: Vec<PathBuf> = used.map(|(file, _)| file).collect();
        files.extend(plugin_files.iter().cloned().chain(files_named_by(&plan, &named)));
        Ok(PlannedTopology {
            databases: Databases::of(&plan, &named),
            plan: Arc::new(plan),
            warnings,
            secrets,
            overrides,
            named,
            unloadable,
            plugin_files,
            files,
        })
    }

    fn named_in(&self, plan: &Plan) -> Result<BTreeMap<String, Arc<NamedItem>>> {
        let find = |(part, kind, reference): (String, ItemKind, &str)| {
            Ok((part, self.host.find_named(&self.owner, kind, reference)?))
        };
        connectors::references(plan).map(find).collect()
    }

    /// Checks that the buffers' spill limits fit the owner's disk. Spill files have no names, so no measurement finds
    /// them.
    pub fn check_spills(&self, plan: &Plan, copies: impl Fn(usize) -> u64) -> Result {
        let spilled =
            |_: &Stream, it: Buffer| if it.overflow == Overflow::Spill { it.spill_bytes } else { 0 };
        let bytes = sum_over_buffers(plan, copies, spilled);
        if bytes > 0 && bytes > self.owner.disk_left() {
            let (needed, left) = (bytes >> 20, self.owner.disk_left() >> 20);
            let owner = &self.owner.name;
            let error =
                format!("its buffers may spill {needed} MB, and `{owner}` has {left} MB of disk left");
            return Err(ApiError::invalid(error).help("Give them a lower `limit`."));
        }
        Ok(())
    }

    /// Reserves the memory for the rows that the plan's buffers and windows may hold. Plugins are charged as they grow.
    pub fn reserve(&self, plan: &Plan) -> Result<Reservation> {
        self.reserve_for(plan, |_| 1)
    }

    /// As [`Self::reserve`], where `copies` gives the number of instances of the part with each index.
    pub fn reserve_for(&self, plan: &Plan, copies: impl Fn(usize) -> u64) -> Result<Reservation> {
        let buffered = sum_over_buffers(plan, copies, |stream, buffer| {
            let fields: usize = stream.tables.iter().map(|table| table.fields.len()).sum();
            buffer.rows as u64 * (BUFFERED_BYTES.0 + BUFFERED_BYTES.1 * fields as u64)
        });
        let keeps_rows =
            |part: &Part| matches!(part, Part::Node(node) if node.window.is_some() && !node.shape.mergeable);
        let windowed =
            if plan.parts.iter().any(keeps_rows) { self.host.config.options.window_memory as u64 } else { 0 };
        let mut share = self.owner.memory.share();
        share.grow(buffered.saturating_add(windowed)).map_err(|exhausted| {
            ApiError::conflict(exhausted)
                .help("Make its buffers smaller, pause another topology, or ask an admin for more.")
        })?;
        Ok(share)
    }
}

fn files_named_by(plan: &Plan, named: &BTreeMap<String, Arc<NamedItem>>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for part in &plan.parts {
        match part {
            Part::Source(source) => {
                add_paths(&source.transport, &mut files);
                source.history.iter().for_each(|history| add_paths(&history.transport, &mut files));
            }
            Part::Node(node) => files.extend(node.setup.files.iter().map(|file| file.path.clone())),
            Part::Sink(sink) => add_paths(&sink.transport, &mut files),
        }
    }
    let definitions = named.values().filter_map(|named| named.defined().ok());
    definitions.for_each(|it| add_paths(&it.definition.settings, &mut files));
    files
}

/// Collects the paths in a connector's settings. The planner has made them all absolute.
fn add_paths(settings: &Value, files: &mut Vec<PathBuf>) {
    match settings {
        Value::String(text) if Path::new(text).is_absolute() => files.push(text.into()),
        Value::Array(items) => items.iter().for_each(|item| add_paths(item, files)),
        Value::Object(entries) => entries.values().for_each(|value| add_paths(value, files)),
        _ => {}
    }
}

fn sum_over_buffers(
    plan: &Plan,
    copies: impl Fn(usize) -> u64,
    bytes: impl Fn(&Stream, Buffer) -> u64,
) -> u64 {
    let mut sum = 0u64;
    for (index, part) in plan.parts.iter().enumerate() {
        for (input, edge) in part.inputs().iter().zip(part.edges()) {
            let each = edge.buffer.map_or(0, |buffer| bytes(&plan.streams[*input], buffer));
            sum = sum.saturating_add(each.saturating_mul(copies(index)));
        }
    }
    sum
}

impl Host {
    pub(super) fn hide_data_folder(&self, secrets: &mut Secrets) {
        secrets.add(&format!("{}{}", self.config.data.display(), std::path::MAIN_SEPARATOR), String::new());
    }
}

pub(super) fn has_plugin(plan: &Plan, digest: u64) -> bool {
    plan.parts.iter().any(|it| matches!(it, Part::Node(node) if node.plugin.description().digest == digest))
}

fn apply_overrides(
    overrides: BTreeMap<String, ParallelismOverride>,
    parsed: &mut ParsedTopology,
) -> Result<BTreeMap<String, ParallelismOverride>> {
    let mut applied = BTreeMap::new();
    for (node, ParallelismOverride { tasks, declared: before }) in overrides {
        let declared = parsed.parallelism_of(&node);
        if before.is_none() && declared.is_none() {
            return Err(ApiError::invalid(format_args!("there is no node `{}`", excerpt(&node, 80))).help(
                "`contextor status` lists them. Sources, sinks and inserted nodes cannot be rebalanced.",
            ));
        }
        if before.is_none() || before == declared {
            parsed.set_parallelism(&node, tasks);
            applied.insert(node, ParallelismOverride { tasks, declared });
        }
    }
    Ok(applied)
}
