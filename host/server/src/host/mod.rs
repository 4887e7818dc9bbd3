//! Runs what is stored: each topology under its supervisor, and the named sources and destinations.

mod confirmation;
mod databases;
mod disk;
mod editors;

mod named;
mod owner;
mod planning;
mod plugins;
mod pool;
mod ports;
mod preview;
mod query;
mod shared_source;
mod sweep;
mod topology;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::http::StatusCode;
use contextor_engine::ThreadPools;
use contextor_model::connector::Sink;
use contextor_sandbox::PluginLoader;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::query::{HostedQuery, RunningQuery};

pub use self::confirmation::{ConfirmedLosses, PendingLoss};
pub use self::editors::redact_origins;
pub use self::named::{NamedItem, PlannedDefinition, connection_test};
pub use self::owner::{Owner, UPLOAD_PREFIX};
pub use self::planning::HostedPlanner;
use self::pool::Pool;
pub use self::topology::{Command, CommandResult, Topology};
use crate::allowlist::Allowlist;
use crate::config::Config;
use crate::error::{ApiError, Result, blocking};
use crate::names;
use crate::store::{DesiredState, Item, ItemKind, Revision, Store, Tuning, User};

/// Limits how many topologies start or are planned again without a request, as all do after a reboot.
const CONCURRENT_STARTS: usize = 4;

/// The files and patterns that topologies write, each with the id of its topology and its sink.
type FileWriters = HashMap<PathBuf, (i64, Arc<dyn Sink>)>;

/// Everything that runs on one server.
pub struct Host {
    pub config: Config,
    pub store: Arc<Store>,
    pub allowed: Arc<Allowlist>,
    pools: ThreadPools,
    /// The pool of servers with which this server shares topologies.
    pool: Option<Arc<Pool>>,
    /// Has the server's own plugins loaded. Each owner starts with a clone.
    loader: Mutex<PluginLoader>,
    /// This map and the next two are keyed by the ids in the store.
    owners: Mutex<HashMap<i64, Arc<Owner>>>,
    topologies: Mutex<BTreeMap<i64, Arc<Topology>>>,
    named: Mutex<BTreeMap<i64, Arc<NamedItem>>>,
    written: Mutex<FileWriters>,
    starts: Semaphore,
    is_closing: AtomicBool,
}

impl Host {
    /// Loads everything from the store. On return, the topologies that were running are being restarted.
    pub async fn open(
        config: Config,
        store: Arc<Store>,
        loader: PluginLoader,
        pools: ThreadPools,
    ) -> Result<Arc<Self>> {
        let (owners, topologies, named, written, is_closing) = Default::default();
        let (allowed, starts) =
            (Arc::new(Allowlist::new(&config.allowed, &store)?), Semaphore::new(CONCURRENT_STARTS));
        let (loader, pool) = (Mutex::new(loader), Pool::join(&config, &store).await?);
        let host = Arc::new(Host {
            config,
            store,
            allowed,
            pools,
            pool,
            loader,
            owners,
            topologies,
            named,
            written,
            starts,
            is_closing,
        });
        let (loading, watch) = (host.clone(), plugins::PluginWatcher::begin(&host)?);
        blocking(move || {
            loading.load_plugins();
            Ok(())
        })
        .await?;

        let (topologies, named): (Vec<_>, _) =
            host.store.items()?.into_iter().partition(|it| it.kind == ItemKind::Topology);
        for item in named {
            host.register_named(&item)?.refresh(&host).await;
        }
        for item in topologies {
            host.register_topology(item)?.notify(Command::Recover);
        }
        host.watch_pool()?;
        host.pools.io.spawn(watch.run(host.clone()));
        host.pools.io.spawn(disk::watch(host.clone()));
        host.pools.io.spawn(named::retry_failed(host.clone()));
        Ok(host)
    }

    /// Whether every topology has had its first attempt to start, and the server is not stopping.
    pub fn is_ready(&self) -> bool {
        !self.is_closing.load(Relaxed) && self.topologies().iter().all(|topology| !topology.is_recovering())
    }

    pub async fn close(&self) {
        self.is_closing.store(true, Relaxed);
        let (topologies, named) = (self.topologies(), self.all_named());
        join_all(topologies.iter().map(|it| it.request(Command::Close, ConfirmedLosses::default()))).await;
        join_all(named.iter().map(|named| named.close())).await;
        join_all(self.pool.iter().map(|pool| pool.leave())).await;
    }

    pub fn owner(&self, name: &str) -> Result<Arc<Owner>> {
        let user = self.user(name)?;
        if let Some(owner) = self.owners.lock().get(&user.id) {
            return Ok(owner.clone());
        }
        let owner = Owner::open(&user, &self.config, self.loader.lock().clone())?;
        Ok(self.owners.lock().entry(user.id).or_insert_with(|| Arc::new(owner)).clone())
    }

    pub fn user(&self, name: &str) -> Result<User> {
        let missing = || format!("there is no user `{}`", contextor_model::wording::excerpt(name, 80));
        self.store.user(name)?.ok_or_else(|| ApiError::not_found(missing()))
    }

    /// Removes the user and their workspace.
    pub fn remove_user(&self, user: &User) -> Result {
        let owner = self.owner(&user.name)?;
        self.store.remove_user(user.id)?;
        self.owners.lock().remove(&user.id);
        Ok(std::fs::remove_dir_all(&owner.folder)?)
    }

    fn owners(&self) -> Vec<Arc<Owner>> {
        self.owners.lock().values().cloned().collect()
    }

    pub fn topologies(&self) -> Vec<Arc<Topology>> {
        self.topologies.lock().values().cloned().collect()
    }

    pub fn topology(&self, id: i64) -> Result<Arc<Topology>> {
        self.topologies.lock().get(&id).cloned().ok_or_else(being_made_or_deleted)
    }

    fn all_named(&self) -> Vec<Arc<NamedItem>> {
        self.named.lock().values().cloned().collect()
    }

    pub fn named(&self, id: i64) -> Result<Arc<NamedItem>> {
        self.named.lock().get(&id).cloned().ok_or_else(being_made_or_deleted)
    }

    /// Returns the topology that writes this file, or the first of those that write this database.
    pub fn writer_of(&self, file: &std::path::Path) -> Option<Arc<Topology>> {
        let id = self.written.lock().get(file).map(|(id, _)| *id);
        let of_database = || self.topologies().into_iter().find(|it| it.databases().written.contains(file));
        id.and_then(|id| self.topology(id).ok()).or_else(of_database)
    }

    fn add_item(
        &self,
        kind: ItemKind,
        user: &User,
        name: &str,
        start: (DesiredState, Tuning),
        first: &Revision,
    ) -> Result<Item> {
        if self.is_closing.load(Relaxed) {
            return Err(stopping());
        }
        names::check(&kind.to_string(), name)?;
        self.store.add_item(kind, user.id, name, user.limits(self.config.limits).topologies, start, first)
    }

    /// Stores and starts a new topology. If the topology cannot start, it is removed again.
    pub async fn add_topology(
        self: &Arc<Self>,
        user: &User,
        name: &str,
        first: &Revision,
        wanted: DesiredState,
        is_local: bool,
        confirmed: ConfirmedLosses,
    ) -> Result<CommandResult> {
        self.check_ports(user, ItemKind::Topology, None, &first.text).await?;
        let tuning = Tuning { is_pooled: self.pool.is_some() && !is_local, ..Tuning::default() };
        let topology = self.register_topology(self.add_item(
            ItemKind::Topology,
            user,
            name,
            (wanted, tuning),
            first,
        )?)?;
        topology.request(Command::Begin, confirmed).await
    }

    fn register_topology(self: &Arc<Self>, item: Item) -> Result<Arc<Topology>> {
        let topology = Topology::supervise(self, self.owner(&item.owner)?, item);
        self.topologies.lock().insert(topology.id, topology.clone());
        Ok(topology)
    }

    /// Has topologies plan again, after a change to something that their plans depend on.
    pub fn plan_again(&self, is_affected: impl Fn(&Topology) -> bool) {
        self.topologies().iter().filter(|it| is_affected(it)).for_each(|it| it.notify(Command::PlanAgain));
    }

    /// Applies the withdrawal of a right. Returns once everything that depended on the right has stopped.
    pub async fn enforce(self: &Arc<Self>, is_affected: impl Fn(&Topology) -> bool) {
        let affected: Vec<_> =
            self.topologies().into_iter().filter(|topology| is_affected(topology)).collect();
        join_all(affected.iter().map(|it| it.request(Command::Enforce, ConfirmedLosses::default()))).await;
    }

    /// Reads definitions again, after a change to something that they depend on.
    pub async fn refresh_named(self: &Arc<Self>, is_affected: impl Fn(&NamedItem) -> bool) {
        for named in self.all_named().into_iter().filter(|named| is_affected(named)) {
            named.refresh(self).await;
            self.plan_again(|topology| topology.uses(&named));
        }
    }
}

fn being_made_or_deleted() -> ApiError {
    ApiError::conflict("it is being made or deleted just now")
}

fn stopping() -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping")
}
