//! Supervises the connector that fills a shared source's spool, and restarts it after any failure.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{SharedSource, WhenFull};
use contextor_model::connector::{Address, Source};
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{Host, Owner};
use crate::allowlist::Allowlist;
use crate::error::{Result, blocking};
use crate::util::{backoff, random_hex};

/// How long a connector has to disconnect after a stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

pub struct SourceSupervisor {
    pub shared: Arc<SharedSource>,
    /// The name by which a broker knows the session.
    identity: String,
    owner: Arc<Owner>,
    io: tokio::runtime::Handle,
    current: Mutex<Option<ConnectorTask>>,
    /// The addresses of the most recent connector.
    addresses: parking_lot::Mutex<Vec<Address>>,
}

/// The async task that runs one connector. Dropping this stops it.
struct ConnectorTask {
    /// The connector's connection settings.
    transport: Value,
    stop: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl SourceSupervisor {
    pub async fn open(
        host: &Host,
        owner: &Arc<Owner>,
        name: &str,
        folder: PathBuf,
        unread: WhenFull,
    ) -> Result<Arc<Self>> {
        let (name, owner, pools, max_bytes) =
            (name.to_owned(), owner.clone(), host.pools.clone(), host.config.spool_bytes);
        blocking(move || {
            let shared = SharedSource::open(&name, folder.clone(), max_bytes, unread, &pools)?;
            Ok(Arc::new(SourceSupervisor {
                shared,
                identity: identity_in(&folder)?,
                owner,
                io: pools.io,
                current: Mutex::default(),
                addresses: Default::default(),
            }))
        })
        .await
    }

    /// Starts collecting from `source`. A running connector with the same `transport` stays connected instead.
    pub async fn collect(&self, source: &Arc<dyn Source>, transport: &Value) {
        self.shared.keep_headers(source.info().headers.clone());
        let mut current = self.current.lock().await;
        if current.as_ref().is_some_and(|current| current.transport == *transport) {
            return;
        }
        stop_task(current.take()).await;
        *self.addresses.lock() = source.info().addresses.clone();
        let stop = watch::Sender::new(false);
        let (shared, identity, owner) = (self.shared.clone(), self.identity.clone(), self.owner.clone());
        let work = keep_collecting(shared, source.clone(), identity, owner, stop.subscribe());
        *current = Some(ConnectorTask {
            transport: transport.clone(),
            stop,
            task: self.io.spawn(work.in_current_span()),
        });
    }

    pub fn check(&self, allowed: &Allowlist) -> Result<(), contextor_model::Problem> {
        allowed.check(&self.addresses.lock())
    }

    pub async fn stop(&self, reason: &str) {
        stop_task(self.current.lock().await.take()).await;
        self.shared.link().hold(reason);
    }

    pub async fn close(&self) {
        self.stop("it is closed").await;
        self.shared.close().await;
    }
}

async fn stop_task(current: Option<ConnectorTask>) {
    if let Some(ConnectorTask { stop, task, .. }) = current {
        stop.send_replace(true);
        task.await.ok();
    }
}

/// Reads or creates the session's identity, which lasts as long as the spool.
fn identity_in(folder: &Path) -> Result<String> {
    let mut files = folder.read_dir()?.flatten();
    let stored = files.find_map(|it| Some(it.file_name().to_str()?.strip_prefix("identity-")?.to_owned()));
    if let Some(identity) = stored {
        return Ok(identity);
    }
    // The identity is stored as a file's name, so a crash cannot leave it half written.
    let identity = format!("contextor{}", random_hex::<7>()?);
    fs::File::create(folder.join(format!("identity-{identity}")))?;
    contextor_engine::sync_folder(folder)?;
    Ok(identity)
}

async fn keep_collecting(
    shared: Arc<SharedSource>,
    source: Arc<dyn Source>,
    identity: String,
    owner: Arc<Owner>,
    mut stop: watch::Receiver<bool>,
) {
    let mut has_room = owner.has_room_to_collect.subscribe();
    let mut delays = backoff(MIN_RETRY_DELAY, MAX_RETRY_DELAY);
    let mut stopped = std::pin::pin!(async move { _ = stop.wait_for(|stop| *stop).await });
    while !shared.has_ended() {
        if !*has_room.borrow_and_update() {
            shared.link().down("its owner's disk", &owner.no_room().body.error);
            let compacting = shared.clone();
            tokio::task::spawn_blocking(move || compacting.compact()).await.ok();
            tokio::select! {
                () = &mut stopped => return,
                _ = timeout(MIN_RETRY_DELAY, has_room.changed()) => continue,
            }
        }
        let disconnect = watch::Sender::new(false);
        let mut collecting = source.run(shared.feed(Some(identity.clone()), disconnect.subscribe()));
        let is_stopped = tokio::select! {
            outcome = &mut collecting => {
                let reason = outcome.err().map_or("it has ended".into(), |error| error.to_string());
                shared.link().down("its input", reason);
                tokio::select! {
                    () = &mut stopped => return,
                    () = sleep(delays.next().unwrap_or(MAX_RETRY_DELAY)) => {}
                }
                continue;
            }
            () = &mut stopped => true,
            _ = has_room.changed() => false,
        };
        disconnect.send_replace(true);
        timeout(SHUTDOWN_TIMEOUT, collecting).await.ok();
        if is_stopped {
            return;
        }
    }
}
