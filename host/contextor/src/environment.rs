//! Puts the parts together: plugins and connectors in, a running job out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use contextor_engine::{DeadLetters, RestoredState, Run, RunContext, RunOptions, StateOptions};
use contextor_model::connector::Connector;
use contextor_model::plugin::Catalog;
use contextor_sandbox::{Limits, PluginLoader};
use contextor_topology::{CheckedTopology, ParsedTopology, PlannerContext, Variables};
use tokio::runtime::Handle;

use crate::error::{Error, RunFailure};
use crate::job::{Job, Supervisor};
use crate::memory::{BatchReceiver, BatchSender, Claims, MemoryConnector};
use crate::topology::{Topology, read_topology};
use crate::workers::Workers;
use crate::{defaults, folders};

/// The plugins, connectors and settings with which topologies are checked and run.
pub struct Environment {
    /// The values of the topologies' `${variables}`.
    pub variables: Variables,
    /// The options of the jobs that are started from now on. A job can be swapped whatever `swaps` says.
    pub options: RunOptions,
    /// The worker threads of each job. `options.parallelism` is set separately.
    pub threads: usize,
    /// The parts whose saved state a job discards at its start, as `--reset` does.
    pub resets: Vec<String>,
    plugins: PluginLoader,
    plugin_paths: Vec<PathBuf>,
    connectors: Vec<Arc<dyn Connector>>,
    added_connectors: Vec<Arc<dyn Connector>>,
    memory: Arc<MemoryConnector>,
    /// Each running job holds a clone.
    running: Arc<()>,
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
            resets: Vec::new(),
            plugins: defaults::plugin_loader(limits)?,
            plugin_paths: Vec::new(),
            connectors: defaults::connectors(),
            added_connectors: Vec::new(),
            memory: Arc::default(),
            running: Arc::default(),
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
        self.added_connectors.push(connector.clone());
        add_or_replace(&mut self.connectors, connector);
    }

    /// Adds a bounded source, which a topology reads with `memory: NAME`. As a file's rows are, its rows are sorted
    /// by time, and any number of jobs can read them.
    ///
    /// A column may be of any integer, float, decimal or timestamp type, or `Date32`, `Boolean`, text or binary, or
    /// a dictionary of one of those.
    pub fn add_batches(
        &mut self,
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<(), Error> {
        self.memory.add_batches(name, schema, batches)
    }

    /// Adds a live source for one job, which a topology reads with `memory: NAME`. Rows are processed as they are
    /// sent, and the source ends when its last sender is dropped. Columns are as for [`Self::add_batches`].
    pub fn add_stream(&mut self, name: &str, schema: &Schema) -> Result<BatchSender, Error> {
        self.memory.add_stream(name, schema)
    }

    /// Adds a sink for one job, which a topology writes with `memory: NAME`. The job waits while a few batches are
    /// unread, so read them before [`Job::finish`], or beside it.
    pub fn add_sink(&mut self, name: &str) -> BatchReceiver {
        self.memory.add_sink(name)
    }

    /// Reads and checks a native topology or a Flux file.
    ///
    /// Checking opens no connection and writes no output. It blocks while plugins are compiled.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<Topology, Error> {
        let parsed = read_topology(path.as_ref(), &self.variables)?;
        self.load(&self.plugin_search_path(Some(&parsed)), parsed)
    }

    /// As [`Self::load_file`], for the text of a native topology. Relative paths in it start in the working folder,
    /// but no `plugins` folder there is searched unless the topology lists it.
    pub fn load_yaml(&mut self, yaml: &str) -> Result<Topology, Error> {
        let parsed = ParsedTopology::of_text("topology.yaml", yaml, &self.variables)?;
        self.load(&[self.plugin_paths.clone(), parsed.plugin_paths(), folders::plugins()].concat(), parsed)
    }

    /// Starts a job that keeps no state. Its I/O runs on the caller's Tokio runtime.
    pub async fn start(&self, topology: &Topology) -> Result<Job, Error> {
        self.start_job(topology, None).await
    }

    /// Starts a job that writes checkpoints to `directory`, and resumes from the last one there. Its dead letters are
    /// kept there too.
    pub async fn start_with_state(
        &self,
        topology: &Topology,
        directory: impl AsRef<Path>,
    ) -> Result<Job, Error> {
        self.start_job(topology, Some(directory.as_ref())).await
    }

    fn load(&mut self, search_path: &[PathBuf], parsed: ParsedTopology) -> Result<Topology, Error> {
        // The connectors keep what they have planned, so that a swap can keep it. With no job to swap, files are
        // looked at again.
        if Arc::strong_count(&self.running) == 1 {
            self.connectors = defaults::connectors();
            self.added_connectors.iter().for_each(|it| add_or_replace(&mut self.connectors, it.clone()));
        }
        let mut connectors = self.connectors.clone();
        connectors.push(self.memory.clone());
        let plugins = self.plugins.search(search_path);
        let context = PlannerContext { connectors: &connectors, plugins: &plugins, memory_budget: None };
        let CheckedTopology { plan, diagnostics, secrets, .. } = parsed.check(&context);
        let Some(plan) = plan else { return Err(Error::Topology(diagnostics)) };
        let (channels, refused_plugins) = (self.memory.channels_of(&plan), plugins.refused());
        Ok(Topology { plan: Arc::new(plan), warnings: diagnostics, refused_plugins, secrets, channels })
    }

    async fn start_job(&self, topology: &Topology, directory: Option<&Path>) -> Result<Job, Error> {
        check_options(&self.options)?;
        let (workers, mut claims) = (Workers::start(self.threads)?, Claims::default());
        claims.take(&topology.channels)?;
        claims.replace(&topology.channels);
        let starting = async {
            let state = match directory {
                Some(directory) => Some(self.open_state(topology, directory).await?),
                None => None,
            };
            let letters = directory.map(|it| Arc::new(DeadLetters::in_folder(it.join(DeadLetters::FOLDER))));
            let (options, pools) =
                (RunOptions { swaps: true, ..self.options }, workers.pools(Handle::current()));
            Run::start_in(Arc::new(JobContext(letters)), topology.plan.clone(), options, &pools, state).await
        };
        let secrets = topology.secrets.clone();
        let run = starting.await.map_err(|error| Error::Run(RunFailure::new(error, &secrets)))?;
        Ok(Supervisor { run, workers, claims, secrets, running: self.running.clone() }.spawn())
    }

    async fn open_state(
        &self,
        topology: &Topology,
        directory: &Path,
    ) -> Result<RestoredState, contextor_engine::Error> {
        let (plan, spool_bytes) = (topology.plan.clone(), (defaults::SPOOL_MEGABYTES as u64) << 20);
        let options = StateOptions {
            directory: directory.into(),
            resets: self.resets.clone(),
            spool_bytes,
            is_update: false,
        };
        tokio::task::spawn_blocking(move || RestoredState::open(&plan, &options)).await?
    }
}

struct JobContext(Option<Arc<DeadLetters>>);

impl RunContext for JobContext {
    fn dead_letters(&self) -> Option<&Arc<DeadLetters>> {
        self.0.as_ref()
    }
}

fn add_or_replace(connectors: &mut Vec<Arc<dyn Connector>>, connector: Arc<dyn Connector>) {
    match connectors.iter_mut().find(|known| known.info().key == connector.info().key) {
        Some(known) => *known = connector,
        None => connectors.push(connector),
    }
}

fn check_options(options: &RunOptions) -> Result<(), Error> {
    let zeros = [
        ("batch_rows", options.batch_rows == 0),
        ("parallelism", options.parallelism == 0),
        ("memory_limit", options.memory_limit == 0),
        ("checkpoint_every", options.checkpoint_every.is_zero()),
        ("barrier_every", options.barrier_every == Some(0)),
        ("stop_after", options.stop_after == Some(0)),
    ];
    zeros.into_iter().find(|(_, is_zero)| *is_zero).map_or(Ok(()), |(name, _)| Err(Error::ZeroOption(name)))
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
