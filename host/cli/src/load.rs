//! Sets the library up from the command's options, and reports whatever is wrong with a topology.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor::{Environment, Error, Workers, read_topology};
use contextor_engine::ThreadPools;
use contextor_lab::Replay;
use contextor_model::plan::Plan;
use contextor_model::plugin::{Catalog, Fault};
use contextor_sandbox::{FileStamps, PluginCatalog};
use contextor_topology::{CheckedTopology, FilledSetting, ParsedTopology, PlannerContext, Variables};

use crate::arguments::{SandboxArguments, TopologyArguments};
use crate::diagnostics;
use crate::failure::Failure;
use crate::terminal::{failed, keep_secret, say, while_compiling, wrong_use};

/// The library's defaults, with the plugin folders and the limits of the command.
pub fn environment(arguments: &SandboxArguments) -> Result<Environment, Failure> {
    let mut environment = Environment::with_limits(arguments.limits()).map_err(library_failed)?;
    arguments.folders.iter().try_for_each(|path| environment.add_plugins(path)).map_err(library_failed)?;
    Ok(environment)
}

/// As [`environment`], with the connectors that only a server has. Those say so if a topology uses them.
pub fn local_environment(arguments: &SandboxArguments) -> Result<Environment, Failure> {
    let mut environment = environment(arguments)?;
    contextor_server::placeholder_connectors()
        .into_iter()
        .for_each(|connector| environment.add_connector(connector));
    Ok(environment)
}

/// Runs `work` to its end, with so many worker threads.
pub fn block_on<T>(
    threads: usize,
    work: impl AsyncFnOnce(&ThreadPools) -> Result<T, Failure>,
) -> Result<T, Failure> {
    Workers::start(threads).and_then(|workers| workers.block_on(work)).map_err(library_failed)?
}

pub fn library_failed(error: Error) -> Failure {
    match error {
        Error::PluginFolder { .. } => {
            wrong_use(error, Some("`--plugins` takes a .wasm file, or a folder of them."))
        }
        Error::Threads { .. } => failed(error, Some("Lower `--threads`.")),
        _ => failed(error, None),
    }
}

pub fn variables(arguments: &TopologyArguments) -> Result<Variables, Failure> {
    let mut variables = Variables::default();
    variables.allows_environment = arguments.flux.env_filter;
    let read = arguments.flux.filters.iter().try_for_each(|file| variables.read_properties(file));
    read.and_then(|()| arguments.variable_files.iter().try_for_each(|file| variables.read_file(file)))
        .map_err(|diagnostic| diagnostics::refuse(&[*diagnostic]))?;
    arguments.assignments.iter().for_each(|(name, value)| variables.set(name, value));
    Ok(variables)
}

/// Reads the topology and its variables, or reports why it cannot.
pub fn parse(arguments: &TopologyArguments) -> Result<ParsedTopology, Failure> {
    crate::data_file::refuse(&arguments.file)?;
    read_topology(&arguments.file, &variables(arguments)?)
        .map_err(|diagnostic| diagnostics::refuse(&[*diagnostic]))
}

/// Finds and compiles the plugins that `topology` could use.
pub fn plugins(environment: &mut Environment, topology: Option<&ParsedTopology>) -> PluginCatalog {
    let search_path = environment.plugin_search_path(topology);
    while_compiling(|| environment.plugin_loader().search(&search_path))
}

pub fn recording(folder: &Path) -> Result<Arc<Replay>, Failure> {
    Replay::open(folder).map_err(|error| {
        let cure = "`contextor run FILE --record DIR` makes one.";
        wrong_use(format_args!("cannot read the recording {}: {error}", folder.display()), Some(cure))
    })
}

pub fn warn_of_refused((file, fault): &(PathBuf, Fault)) {
    say(format_args!("warning: {} is left out: {fault}", file.display()));
}

/// Plans one topology as often as asked, from its files as they then are.
pub struct Loader {
    arguments: TopologyArguments,
    pub environment: Environment,
    pub disables_pushdown: bool,
    /// These three are from the last time that the topology could be read.
    pub filled_settings: Vec<FilledSetting>,
    search_path: Vec<PathBuf>,
    included: Vec<PathBuf>,
    /// The watched files of the last topology that was checked.
    node_files: Vec<PathBuf>,
    refused: Vec<(PathBuf, Fault)>,
    /// The digest of every plugin that each file has held.
    digests: BTreeSet<(PathBuf, u64)>,
}

pub struct Loaded {
    /// None if the user has been told of an error.
    pub plan: Option<Plan>,
    /// How the files behind the plan looked before they were read.
    pub files: FileStamps,
    /// The files that cannot be loaded now, with the digest of each plugin that they have held.
    pub broken_plugins: Vec<(PathBuf, u64)>,
}

impl Loader {
    pub fn new(arguments: &TopologyArguments) -> Result<Self, Failure> {
        Ok(Loader::in_environment(arguments, local_environment(&arguments.sandbox)?))
    }

    pub fn in_environment(arguments: &TopologyArguments, environment: Environment) -> Self {
        Loader {
            arguments: arguments.clone(),
            environment,
            disables_pushdown: false,
            filled_settings: Vec::new(),
            search_path: Vec::new(),
            included: Vec::new(),
            node_files: Vec::new(),
            refused: Vec::new(),
            digests: BTreeSet::new(),
        }
    }

    /// Reports every diagnostic on the way, and each refused plugin file once.
    pub fn plan(&mut self) -> Loaded {
        let mut files = FileStamps::default();
        self.arguments.flux.filters.iter().for_each(|file| files.add(file));
        self.arguments.variable_files.iter().chain([&self.arguments.file]).for_each(|file| files.add(file));
        self.included.iter().chain(&self.node_files).for_each(|file| files.add(file));
        let mut parsed = parse(&self.arguments).ok();
        if let Some(parsed) = &mut parsed {
            self.filled_settings = parsed.filled_settings();
            if self.disables_pushdown {
                parsed.disable_pushdown();
            }
            self.search_path = self.environment.plugin_search_path(Some(parsed));
            let known = std::mem::replace(&mut self.included, parsed.included_files().into());
            self.included.iter().filter(|file| !known.contains(file)).for_each(|file| files.add(file));
        }
        self.search_path.iter().for_each(|path| files.add(path));
        let known = self.node_files.clone();
        let plan = parsed.and_then(|parsed| self.check(parsed));
        self.node_files.iter().filter(|file| !known.contains(file)).for_each(|file| files.add(file));
        let is_refused =
            |(file, _): &&(PathBuf, u64)| self.refused.iter().any(|(refused, _)| refused == file);
        Loaded { plan, files, broken_plugins: self.digests.iter().filter(is_refused).cloned().collect() }
    }

    fn check(&mut self, parsed: ParsedTopology) -> Option<Plan> {
        let plugins = plugins(&mut self.environment, Some(&parsed));
        let context = PlannerContext {
            connectors: self.environment.connectors(),
            plugins: &plugins,
            memory_budget: None,
        };
        let CheckedTopology { plan, fragment, diagnostics, secrets, .. } =
            while_compiling(|| parsed.check(&context));
        self.node_files = plan.iter().chain(&fragment).flat_map(|plan| plan.watched_files.clone()).collect();
        keep_secret(secrets);
        self.digests.extend(plugins.digests());
        let known = std::mem::replace(&mut self.refused, plugins.refused());
        self.refused.iter().filter(|refusal| !known.contains(refusal)).for_each(warn_of_refused);
        diagnostics::report(&diagnostics);
        plan
    }
}

/// Reports every diagnostic on the way.
pub fn plan(arguments: &TopologyArguments) -> Result<Plan, Failure> {
    Loader::new(arguments)?.plan().plan.ok_or(Failure::WrongUse)
}
