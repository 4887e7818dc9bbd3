//! A hub, and the connector that collects into it. Whatever the connector fails on, it is tried again.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{SharedSource, Unread};
use contextor_model::connector::{Address, Source};
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{Allowed, Host, Owner};
use crate::accounts::random_hex;
use crate::locked;
use crate::refusal::{Outcome, blocking};

/// After a stop, how long a connector has to take its leave.
const FAREWELL: Duration = Duration::from_secs(5);
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));

pub struct Station {
    pub hub: Arc<SharedSource>,

    identity: String,
    owner: Arc<Owner>,
    threads: tokio::runtime::Handle,
    shift: Mutex<Option<Shift>>,
    /// Those of the last connector.
    addresses: std::sync::Mutex<Vec<Address>>,
}

/// One connector's time at the hub. It ends when this is dropped.
struct Shift {
    /// The settings that it connects by.
    transport: Value,
    stop: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Station {
    pub async fn open(
        host: &Host,
        owner: &Arc<Owner>,
        name: &str,
        folder: PathBuf,
        unread: Unread,
    ) -> Outcome<Arc<Self>> {
        let (name, owner, pools, most_bytes) =
            (name.to_owned(), owner.clone(), host.pools.clone(), host.config.spool_bytes);
        blocking(move || {
            let hub = SharedSource::open(&name, folder.clone(), most_bytes, unread, &pools)?;
            Ok(Arc::new(Station {
                hub,
                identity: identity_in(&folder)?,
                owner,
                threads: pools.io,
                shift: Mutex::default(),
                addresses: Default::default(),
            }))
        })
        .await
    }

    /// A connector that is at work with the same `transport` stays connected.
    pub async fn collect(&self, source: &Arc<dyn Source>, transport: &Value) {
        self.hub.keep_headers(source.info().headers.clone());
        let mut shift = self.shift.lock().await;
        if shift.as_ref().is_some_and(|shift| shift.transport == *transport) {
            return;
        }
        end(shift.take()).await;
        *locked(&self.addresses) = source.info().addresses.clone();
        let stop = watch::Sender::new(false);
        let work = keep_collecting(
            self.hub.clone(),
            source.clone(),
            self.identity.clone(),
            self.owner.clone(),
            stop.subscribe(),
        );
        *shift = Some(Shift {
            transport: transport.clone(),
            stop,
            task: self.threads.spawn(work.in_current_span()),
        });
    }

    pub fn check(&self, allowed: &Allowed) -> Result<(), contextor_model::Problem> {
        allowed.check(&locked(&self.addresses))
    }

    pub async fn stop(&self, reason: &str) {
        end(self.shift.lock().await.take()).await;
        self.hub.link().hold(reason);
    }

    pub async fn close(&self) {
        self.stop("it is closed").await;
        self.hub.close().await;
    }
}

async fn end(shift: Option<Shift>) {
    if let Some(Shift { stop, task, .. }) = shift {
        stop.send_replace(true);
        task.await.ok();
    }
}

/// What a broker knows the session by. It lasts as long as the spool.
fn identity_in(folder: &Path) -> Outcome<String> {
    let stored = folder
        .read_dir()?
        .flatten()
        .find_map(|it| Some(it.file_name().to_str()?.strip_prefix("identity-")?.to_owned()));
    if let Some(identity) = stored {
        return Ok(identity);
    }
    // As a name, it is there whole or not at all.
    let identity = format!("contextor{}", random_hex::<7>()?);
    fs::File::create(folder.join(format!("identity-{identity}")))?;
    contextor_engine::sync_folder(folder)?;
    Ok(identity)
}

async fn keep_collecting(
    hub: Arc<SharedSource>,
    source: Arc<dyn Source>,
    identity: String,
    owner: Arc<Owner>,
    mut stop: watch::Receiver<bool>,
) {
    let (mut has_room, mut pause) = (owner.has_room_to_collect.subscribe(), PAUSES.0);
    let mut stopped = std::pin::pin!(async move { _ = stop.wait_for(|stop| *stop).await });
    while !hub.has_ended() {
        if !*has_room.borrow_and_update() {
            hub.link().down("its owner's disk", &owner.no_room().body.error);
            let compacting = hub.clone();
            tokio::task::spawn_blocking(move || compacting.compact()).await.ok();
            tokio::select! {
                () = &mut stopped => return,
                _ = timeout(PAUSES.0, has_room.changed()) => continue,
            }
        }
        let leave = watch::Sender::new(false);
        let mut collecting = source.run(hub.feed(Some(identity.clone()), leave.subscribe()));
        let is_stopped = tokio::select! {
            outcome = &mut collecting => {
                let reason = outcome.err().map_or("it has ended".into(), |error| error.to_string());
                hub.link().down("its input", reason);
                tokio::select! {
                    () = &mut stopped => return,
                    () = sleep(pause) => pause = PAUSES.1.min(pause * 2),
                }
                continue;
            }
            () = &mut stopped => true,
            _ = has_room.changed() => false,
        };
        leave.send_replace(true);
        timeout(FAREWELL, collecting).await.ok();
        if is_stopped {
            return;
        }
    }
}
