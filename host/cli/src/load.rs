//! Finds the plugins, and checks a topology against them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_connectors::Reusing;
use contextor_lab::Replay;
use contextor_model::connector::Connector;
use contextor_model::plan::Plan;
use contextor_model::plugin::{Catalog, Fault, Plugin};
use contextor_sandbox::{BuiltIn, FileStamps, Limits, PluginLoader, Runtime};
use contextor_topology::{Checked, FilledSetting, ParsedTopology, PlannerContext, Variables};

use crate::arguments::{SandboxArguments, TopologyArguments};

use crate::terminal::{keep_secret, say, say_error, while_compiling};
use crate::{Failure, diagnostics, places};

pub static BUILT_IN: &[BuiltIn] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

pub fn shelf(arguments: &SandboxArguments) -> Result<PluginLoader, Failure> {
    for place in &arguments.folders {
        place.metadata().map_err(|error| {
            let message = format_args!("cannot read the plugin folder {}: {error}", place.display());
            say_error(message, Some("`--plugins` takes a .wasm file, or a folder of them."));
            Failure::WrongUse
        })?;
    }
    let limits = Limits {
        memory_megabytes: arguments.plugin_memory,
        seconds_per_call: arguments.plugin_timeout as u64,
    };
    let runtime = Runtime::new(limits, places::cache(), contextor_engine::step_aside).map_err(|fault| {
        say_error(format_args!("the sandbox cannot start: {fault}"), None);
        Failure::RunFailed
    })?;
    Ok(PluginLoader::new(runtime, BUILT_IN))
}

pub fn variables(arguments: &TopologyArguments) -> Result<Variables, Failure> {
    let mut variables = Variables::default();
    variables.has_env_filter = arguments.flux.env_filter;
    let read = arguments.flux.filters.iter().try_for_each(|file| variables.read_filter(file));
    read.and_then(|()| arguments.variable_files.iter().try_for_each(|file| variables.read_file(file)))
        .map_err(|diagnostic| diagnostics::refuse(&[*diagnostic]))?;
    arguments.assignments.iter().for_each(|(name, value)| variables.set(name, value));
    Ok(variables)
}

/// Reads the topology and its variables, or reports why it cannot.
pub fn draft(arguments: &TopologyArguments) -> Result<ParsedTopology, Failure> {
    ParsedTopology::read(&arguments.file, &variables(arguments)?)
        .map_err(|diagnostic| diagnostics::refuse(&[*diagnostic]))
}

pub fn connectors() -> Vec<Arc<dyn Connector>> {
    contextor_connectors::all().into_iter().map(Reusing::wrap).chain(contextor_server::stand_ins()).collect()
}

pub fn recording(folder: &Path) -> Result<Arc<Replay>, Failure> {
    Replay::open(folder).map_err(|error| {
        let cure = "`contextor run FILE --record DIR` makes one.";
        say_error(format_args!("cannot read the recording {}: {error}", folder.display()), Some(cure));
        Failure::WrongUse
    })
}

pub fn warn_of((file, fault): &(PathBuf, Fault)) {
    say(format_args!("warning: {} is left out: {fault}", file.display()));
}

/// Plans one topology as often as asked, from its files as they then are.
pub struct Loader {
    arguments: TopologyArguments,
    shelf: PluginLoader,
    connectors: Vec<Arc<dyn Connector>>,
    pub forgoes_pushdown: bool,
    pub filled_settings: Vec<FilledSetting>,
    /// As of the last time that the topology could be read.
    listed: Vec<PathBuf>,
    included: Vec<PathBuf>,
    refused: Vec<(PathBuf, Fault)>,
    /// Every plugin that a file has held.
    digests: BTreeSet<(PathBuf, u64)>,
}

pub struct Loaded {
    /// None if the user has been told of an error.
    pub plan: Option<Plan>,
    /// From before they were read.
    pub files: FileStamps,
    /// The files that cannot be loaded now, with the digest of each plugin that they have held.
    pub spoiled: Vec<(PathBuf, u64)>,
}

impl Loader {
    pub fn new(arguments: &TopologyArguments) -> Result<Self, Failure> {
        Loader::with_connectors(arguments, connectors())
    }

    pub fn with_connectors(
        arguments: &TopologyArguments,
        connectors: Vec<Arc<dyn Connector>>,
    ) -> Result<Self, Failure> {
        let shelf = shelf(&arguments.sandbox)?;
        Ok(Loader {
            arguments: arguments.clone(),
            shelf,
            connectors,
            forgoes_pushdown: false,
            filled_settings: Vec::new(),
            listed: Vec::new(),
            included: Vec::new(),
            refused: Vec::new(),
            digests: BTreeSet::new(),
        })
    }

    /// Reports every finding on the way, and each refused file once.
    pub fn plan(&mut self) -> Loaded {
        let mut files = FileStamps::default();
        self.arguments.flux.filters.iter().for_each(|file| files.add(file));
        self.arguments.variable_files.iter().chain([&self.arguments.file]).for_each(|file| files.add(file));
        self.included.iter().for_each(|file| files.add(file));
        let mut draft = draft(&self.arguments).ok();
        if let Some(draft) = &mut draft {
            self.filled_settings = draft.filled_settings();
            if self.forgoes_pushdown {
                draft.forgo_pushdown();
            }
            self.listed = draft.plugin_places();
            let known = std::mem::replace(&mut self.included, draft.included_files().into());
            self.included.iter().filter(|file| !known.contains(file)).for_each(|file| files.add(file));
        }
        let from_topology = places::of_topology(&self.arguments.file, &self.listed);
        let searched = places::in_order(&self.arguments.sandbox.folders, &from_topology);
        searched.iter().for_each(|place| files.add(place));
        let plan = draft.and_then(|draft| self.check(draft, &searched));
        let is_refused =
            |(file, _): &&(PathBuf, u64)| self.refused.iter().any(|(refused, _)| refused == file);
        Loaded { plan, files, spoiled: self.digests.iter().filter(is_refused).cloned().collect() }
    }

    /// The plugin in one file, which [`Self::plan`] then need not load again.
    pub fn plugin_in(&mut self, file: &Path) -> Result<Arc<dyn Plugin>, Fault> {
        while_compiling(|| self.shelf.load_and_keep(file))
    }

    fn check(&mut self, draft: ParsedTopology, places: &[PathBuf]) -> Option<Plan> {
        let library = while_compiling(|| self.shelf.search(places));
        let toolbox = PlannerContext { connectors: &self.connectors, plugins: &library, memory_budget: None };
        let Checked { plan, diagnostics, secrets, .. } = while_compiling(|| draft.check(&toolbox));
        keep_secret(secrets);
        self.digests.extend(library.digests());
        let known = std::mem::replace(&mut self.refused, library.refused());
        self.refused.iter().filter(|refusal| !known.contains(refusal)).for_each(warn_of);
        diagnostics::report(&diagnostics);
        plan
    }
}

/// Reports every finding on the way.
pub fn plan(arguments: &TopologyArguments) -> Result<Plan, Failure> {
    Loader::new(arguments)?.plan().plan.ok_or(Failure::WrongUse)
}
