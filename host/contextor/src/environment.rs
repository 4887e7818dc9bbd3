//! Puts the parts together: plugins and connectors in, a running job out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use contextor_engine::{RestoredState, Run, RunOptions, StateOptions};
use contextor_model::connector::Connector;
use contextor_model::plugin::Catalog;
use contextor_sandbox::{Limits, PluginLoader};
use contextor_topology::{CheckedTopology, ParsedTopology, PlannerContext, Variables};
use tokio::runtime::Handle;

use crate::error::Error;
use crate::job::Job;
use crate::memory::{BatchReceiver, BatchSender, MemoryConnector};
use crate::topology::{Topology, read_topology};
use crate::workers::Workers;
use crate::{defaults, folders};

/// The plugins, connectors and settings with which topologies are checked and run.
pub struct Environment {
    /// The values of the topologies' `${variables}`.
    pub variables: Variables,
    /// For the jobs that are started from now on.
    pub options: RunOptions,
    /// The worker threads of each job.
    pub threads: usize,
    plugins: PluginLoader,
    plugin_paths: Vec<PathBuf>,
    connectors: Vec<Arc<dyn Connector>>,
    memory: Arc<MemoryConnector>,
}

impl Environment {
    /// Has the built-in plugins, the connectors of this build, and the [`defaults`].
    pub fn new() -> Result<Self, Error> {
        Environment::with_limits(defaults::LIMITS)
    }

    /// As [`Self::new`], with other limits for each instance of a plugin.
    pub fn with_limits(limits: Limits) -> Result<Self, Error> {
        let threads = defaults::threads();
        Ok(Environment {
            variables: Variables::default(),
            options: defaults::run_options(threads, limits),
            threads,
            plugins: defaults::plugin_loader(limits)?,
            plugin_paths: Vec::new(),
            connectors: defaults::connectors(),
            memory: Arc::default(),
        })
    }

    /// Adds a `.wasm` file, or a folder of them. Its plugins hide the built-in ones of the same names.
    pub fn add_plugins(&mut self, path: impl Into<PathBuf>) -> Result<(), Error> {
        let path = path.into();
        path.metadata().map_err(|cause| Error::PluginFolder { path: path.clone(), cause })?;
        self.plugin_paths.push(path);
        Ok(())
    }

    /// Adds the plugin in a WebAssembly component's bytes. It hides any other of the same name.
    pub fn add_plugin(&mut self, wasm: &[u8]) -> Result<(), Error> {
        self.plugins.add(wasm).map_err(Error::Plugin)
    }

    /// Adds a connector, or replaces the one with the same key.
    pub fn add_connector(&mut self, connector: Arc<dyn Connector>) {
        match self.connectors.iter_mut().find(|known| known.info().key == connector.info().key) {
            Some(known) => *known = connector,
            None => self.connectors.push(connector),
        }
    }

    /// Adds a bounded source, which a topology reads with `memory: NAME`. As a file's rows are, its rows are sorted
    /// by time, and any number of jobs can read them.
    ///
    /// A column may be of any integer, float, decimal or timestamp type, or `Date32`, `Boolean`, `Utf8` or `Binary`.
    pub fn add_batches(
        &mut self,
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<(), Error> {
        self.memory().add_batches(name, schema, batches)
    }

    /// Adds a live source for one job, which a topology reads with `memory: NAME`. Rows are processed as they are
    /// sent, and the source ends when its last sender is dropped. Columns are as for [`Self::add_batches`].
    pub fn add_stream(&mut self, name: &str, schema: &Schema) -> Result<BatchSender, Error> {
        self.memory().add_stream(name, schema)
    }

    /// Adds a sink for one job, which a topology writes with `memory: NAME`. The job waits while a few batches are
    /// unread, so read them before [`Job::finish`], or beside it.
    pub fn add_sink(&mut self, name: &str) -> BatchReceiver {
        self.memory().add_sink(name)
    }

    /// Reads and checks a native topology or a Flux file.
    ///
    /// Checking opens no connection and writes no output. It blocks while plugins are compiled.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<Topology, Error> {
        self.load(read_topology(path.as_ref(), &self.variables)?)
    }

    /// As [`Self::load_file`], for a text. Relative paths in it start in the working folder.
    pub fn load_yaml(&mut self, yaml: &str) -> Result<Topology, Error> {
        self.load(ParsedTopology::of_text("topology.yaml", yaml, &self.variables)?)
    }

    /// Starts a job that keeps no state. Its I/O runs on the caller's Tokio runtime.
    pub async fn start(&self, topology: &Topology) -> Result<Job, Error> {
        self.start_job(topology, None).await
    }

    /// Starts a job that writes checkpoints to `directory`, and resumes from the last one there.
    pub async fn start_with_state(
        &self,
        topology: &Topology,
        directory: impl AsRef<Path>,
    ) -> Result<Job, Error> {
        self.start_job(topology, Some(directory.as_ref())).await
    }

    fn memory(&mut self) -> &MemoryConnector {
        self.add_connector(self.memory.clone());
        &self.memory
    }

    fn load(&mut self, parsed: ParsedTopology) -> Result<Topology, Error> {
        let plugins = self.plugins.search(&self.plugin_search_path(Some(&parsed)));
        let context = PlannerContext { connectors: &self.connectors, plugins: &plugins, memory_budget: None };
        match parsed.check(&context) {
            CheckedTopology { plan: Some(plan), diagnostics, .. } => Ok(Topology {
                plan: Arc::new(plan),
                warnings: diagnostics,
                refused_plugins: plugins.refused(),
            }),
            CheckedTopology { diagnostics, .. } => Err(Error::Topology(diagnostics)),
        }
    }

    async fn start_job(&self, topology: &Topology, directory: Option<&Path>) -> Result<Job, Error> {
        let (workers, plan) = (Workers::start(self.threads)?, topology.plan.clone());
        let open = |directory: &Path| {
            let spool_bytes = (defaults::SPOOL_MEGABYTES as u64) << 20;
            RestoredState::open(
                &plan,
                &StateOptions {
                    directory: directory.into(),
                    resets: Vec::new(),
                    spool_bytes,
                    is_update: false,
                },
            )
        };
        let (state, options) = (directory.map(open).transpose()?, RunOptions { swaps: true, ..self.options });
        let run = Run::start(plan, options, &workers.pools(Handle::current()), state).await?;
        Ok(Job::spawn(run, workers, self.memory.clone()))
    }
}

/// For programs that take the steps of checking one by one, as the command line does.
impl Environment {
    /// Where plugins are looked for, in order: the paths given to [`Self::add_plugins`], those in the topology's
    /// `plugins` list, the folder `plugins` beside the topology, and the [user's own](folders::plugins).
    pub fn plugin_search_path(&self, topology: Option<&ParsedTopology>) -> Vec<PathBuf> {
        let of_topology = topology.into_iter().flat_map(|topology| {
            topology.plugin_paths().into_iter().chain([topology.path().with_file_name("plugins")])
        });
        self.plugin_paths.iter().cloned().chain(of_topology).chain(folders::plugins()).collect()
    }

    pub fn plugin_loader(&mut self) -> &mut PluginLoader {
        &mut self.plugins
    }

    pub fn connectors(&self) -> &[Arc<dyn Connector>] {
        &self.connectors
    }
}
