//! Servers that share their topologies through Kafka.
//!
//! The board has an [`Entry`] for each topology, and that is the truth: an order only posts a new one, and every
//! server then follows it. Beside those are the servers' reports, which are for people and decide nothing.

mod entry;
mod following;
mod plugins;
mod reports;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use contextor_cluster::{Board, Depot, Error, Fabric, Layout, PREFIX, Recall};
use contextor_model::connector::Link;
use tokio::time::{sleep, timeout};

pub use self::entry::Entry;
pub use self::plugins::Parcel;
use crate::accounts::random_hex;
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::Store;
use crate::{Config, locked};

/// For the brokers, while somebody waits.
const PATIENCE: Duration = Duration::from_secs(20);

/// For the last word of a server that stops.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Pool {
    pub fabric: Fabric,
    /// Of this server, for as long as its data folder lasts.
    pub id: String,
    /// What people know this server by.
    name: String,
    board: Board,
    depot: Depot,
    /// Why this server does not have these of the board's topologies.
    unadmitted: Mutex<BTreeMap<String, String>>,
    leaving: Recall,
    has_left: Recall,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Unfit(problem) => Refusal::conflict(problem.message)
                .help("Undo the change. Or start afresh: `contextor kill` it, and submit it again."),
            Error::Kafka(error) => Refusal::new(StatusCode::BAD_GATEWAY, error),
            Error::Run(error) => match Refusal::from(error) {
                refusal if refusal.body.resets.is_empty() => refusal,
                refusal => refusal.unless_reset(Vec::new()).help("`contextor kill` discards the state."),
            },
        }
    }
}

/// For work that blocks on the brokers. It is recalled if they take too long.
pub async fn with_patience<T: Send + 'static>(
    work: impl FnOnce(&Recall) -> Result<T, Error> + Send + 'static,
) -> Outcome<T> {
    let recall = Recall::default();
    let (overdue, own) = (recall.clone(), recall.clone());
    let alarm = tokio::spawn(async move {
        sleep(PATIENCE).await;
        overdue.call(Duration::ZERO);
    });
    let outcome = blocking(move || Ok(work(&own)?)).await;
    alarm.abort();
    let late = format!("the pool's Kafka brokers have not answered within {} s", PATIENCE.as_secs());
    outcome
        .map_err(|it| if recall.is_called() { Refusal::new(StatusCode::GATEWAY_TIMEOUT, late) } else { it })
}

fn name_of(config: &Config) -> String {
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    match machine.trim() {
        "" => config.listen.to_string(),
        machine => format!("{machine}:{}", config.listen.port()),
    }
}

impl Pool {
    /// Brokers that refuse it are an error. For those that are out of reach it waits only a while.
    pub async fn join(config: &Config, store: &Store) -> Outcome<Option<Arc<Pool>>> {
        let Some(fabric) = config.cluster.clone() else { return Ok(None) };
        let mut id: String = store.setting("pool-id")?;
        if id.is_empty() {
            id = random_hex::<8>()?;
            store.set("pool-id", &id)?;
        }
        // No topology's name gives a topic that begins so.
        let board = Board::new(fabric.clone(), format!("{PREFIX}_pool.board"));
        let depot = Depot { fabric: fabric.clone(), topic: format!("{PREFIX}_pool.plugins") };
        let (name, (unadmitted, leaving, has_left)) = (name_of(config), Default::default());
        let pool = Arc::new(Pool { fabric, id, name, board, depot, unadmitted, leaving, has_left });
        let visiting = pool.clone();
        match with_patience(move |recall| Ok(visiting.board.visit(recall).map(drop)?)).await {
            Err(refusal) if refusal.status != StatusCode::GATEWAY_TIMEOUT => return Err(refusal),
            Err(refusal) => tracing::warn!("The shared topologies wait: {refusal}"),
            Ok(()) => tracing::info!("This is `{}` in the pool at {}", pool.name, pool.fabric.brokers()),
        }
        Ok(Some(pool))
    }

    pub async fn leave(&self) {
        self.leaving.call(FAREWELL);
        timeout(FAREWELL, self.has_left.called()).await.ok();
    }

    /// `topology` is its whole name, here as everywhere. None if the board has never had it.
    pub fn entry(&self, topology: &str) -> Outcome<Option<Entry>> {
        if !self.board.has_been_read() {
            let error =
                format!("the pool's Kafka brokers at {} have not answered yet", self.fabric.brokers());
            return Err(Refusal::new(StatusCode::GATEWAY_TIMEOUT, error));
        }
        self.board.get(&entry::key(topology)).map(|bytes| Entry::read(&bytes)).transpose()
    }

    /// Brings the board up to date, so that a change builds on the last.
    pub async fn refresh(self: &Arc<Self>) -> Outcome {
        let pool = self.clone();
        with_patience(move |recall| Ok(pool.board.visit(recall).map(drop)?)).await
    }

    pub async fn post(self: &Arc<Self>, topology: &str, entry: &Entry) -> Outcome {
        let (pool, posted) = (self.clone(), [(entry::key(topology), Some(entry.write()?))]);
        let outcome = with_patience(move |recall| Ok(pool.board.visit(recall)?.post(&posted)?)).await;
        outcome.map_err(|refusal| refusal.help("`contextor status` will show whether it has taken effect."))
    }

    /// Deletes the topics of one life of a topology, once the other servers are done with them.
    pub async fn clear_away(self: &Arc<Self>, topology: &str, prefix: String) -> Outcome {
        let others_are_done = async {
            while self.reports(topology).iter().any(|it| it.id != self.id && !it.tasks.is_empty()) {
                sleep(following::LOOK_EVERY).await;
            }
        };
        timeout(PATIENCE, others_are_done).await.ok();
        let pool = self.clone();
        with_patience(move |recall| Ok(pool.fabric.admin(Link::new("pool"), recall)?.delete_all(&prefix)?))
            .await
    }

    /// For one that this server has dropped, though the board may have it.
    pub fn reconsider(&self, topology: &str) {
        locked(&self.unadmitted).insert(topology.into(), "it is being looked at".into());
    }

    fn note_admission(&self, topology: &str, outcome: Outcome) {
        let mut unadmitted = locked(&self.unadmitted);
        match outcome.map_err(|refusal| refusal.to_string()) {
            Ok(()) => _ = unadmitted.remove(topology),
            Err(reason) if unadmitted.get(topology) == Some(&reason) => {}
            Err(reason) => {
                tracing::warn!("This server cannot take part in `{topology}`: {reason}");
                unadmitted.insert(topology.into(), reason);
            }
        }
    }
}

impl Entry {
    pub fn topic_prefix(&self, name: &str) -> String {
        Layout::prefix_for(name, Some(self.life))
    }
}
