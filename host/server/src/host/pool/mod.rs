//! A pool: servers that share their topologies through Kafka.
//!
//! The metadata topic has a [`TopologyRecord`] for each topology. That record is the source of truth, and a server's
//! database is only a copy. A command publishes a new record, which every server then applies. The topic also has the
//! servers' status reports, which are shown to users and decide nothing.

mod plugins;
mod record;
mod reports;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use contextor_cluster::{
    CancellationToken, Error, KafkaCoordination, MetadataTopic, PluginStore, RESERVED_PREFIX, StageGraph,
};
use contextor_model::connector::Link;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

pub use self::plugins::PluginBundle;
pub use self::record::TopologyRecord;
use crate::config::Config;
use crate::error::{ApiError, Result, blocking};
use crate::store::Store;
use crate::util::random_hex;

/// How long a request waits for the brokers.
const BROKER_TIMEOUT: Duration = Duration::from_secs(20);

/// How long a stopping server has to withdraw its reports.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Pool {
    pub kafka: KafkaCoordination,
    /// This server's id, which is stored in its data folder.
    pub id: String,
    /// This server's name in status reports.
    name: String,
    metadata: MetadataTopic,
    plugin_store: PluginStore,
    /// The pool's topologies that this server could not add, each with the reason.
    rejected: Mutex<BTreeMap<String, String>>,
    leaving: CancellationToken,
    has_left: CancellationToken,
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Incompatible(problem) => ApiError::conflict(problem.message)
                .help("Undo the change. Or start afresh: `contextor kill` it, and submit it again."),
            Error::Kafka(error) => ApiError::new(StatusCode::BAD_GATEWAY, error),
            Error::Run(error) => match ApiError::from(error) {
                error if error.body.resets.is_empty() => error,
                error => error.with_resets(Vec::new()).help("`contextor kill` discards the state."),
            },
        }
    }
}

/// Runs work that blocks on the brokers, and cancels it if they take too long.
pub async fn with_timeout<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T, Error> + Send + 'static,
) -> Result<T> {
    let token = CancellationToken::default();
    let (on_timeout, own) = (token.clone(), token.clone());
    let timer = tokio::spawn(async move {
        sleep(BROKER_TIMEOUT).await;
        on_timeout.cancel(Duration::ZERO);
    });
    let outcome = blocking(move || Ok(work(&own)?)).await;
    timer.abort();
    let late = format!("the pool's Kafka brokers have not answered within {} s", BROKER_TIMEOUT.as_secs());
    outcome.map_err(
        |it| if token.is_cancelled() { ApiError::new(StatusCode::GATEWAY_TIMEOUT, late) } else { it },
    )
}

fn name_of(config: &Config) -> String {
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    match machine.trim() {
        "" => config.listen.to_string(),
        machine => format!("{machine}:{}", config.listen.port()),
    }
}

impl Pool {
    /// Returns None without `--cluster`. Fails if the brokers refuse the connection. If they cannot be reached, the
    /// server starts anyway after a timeout.
    pub async fn join(config: &Config, store: &Store) -> Result<Option<Arc<Pool>>> {
        let Some(kafka) = config.cluster.clone() else { return Ok(None) };
        let mut id: String = store.setting("pool-id")?;
        if id.is_empty() {
            id = random_hex::<8>()?;
            store.set("pool-id", &id)?;
        }
        // No topology's name can give a topic with this prefix.
        let metadata = MetadataTopic::new(kafka.clone(), format!("{RESERVED_PREFIX}_pool.board"));
        let plugin_store =
            PluginStore { kafka: kafka.clone(), topic: format!("{RESERVED_PREFIX}_pool.plugins") };
        let (name, (rejected, leaving, has_left)) = (name_of(config), Default::default());
        let pool = Arc::new(Pool { kafka, id, name, metadata, plugin_store, rejected, leaving, has_left });
        match pool.refresh().await {
            Err(error) if error.status != StatusCode::GATEWAY_TIMEOUT => return Err(error),
            Err(error) => tracing::warn!("The shared topologies wait: {error}"),
            Ok(()) => tracing::info!("This is `{}` in the pool at {}", pool.name, pool.kafka.brokers()),
        }
        Ok(Some(pool))
    }

    pub async fn leave(&self) {
        self.leaving.cancel(LEAVE_TIMEOUT);
        timeout(LEAVE_TIMEOUT, self.has_left.cancelled()).await.ok();
    }

    /// Returns None if the pool has never had the topology. Here and below, `topology` is a name with its owner.
    pub fn record(&self, topology: &str) -> Result<Option<TopologyRecord>> {
        if !self.metadata.has_been_read() {
            let error = format!("the pool's Kafka brokers at {} have not answered yet", self.kafka.brokers());
            return Err(ApiError::new(StatusCode::GATEWAY_TIMEOUT, error));
        }
        self.metadata.get(&record::key(topology)).map(|bytes| TopologyRecord::read(&bytes)).transpose()
    }

    /// Reads the metadata topic to its end, so that a change builds on the latest record.
    pub async fn refresh(self: &Arc<Self>) -> Result {
        let pool = self.clone();
        with_timeout(move |token| Ok(pool.metadata.connect(token).map(drop)?)).await
    }

    pub async fn publish(self: &Arc<Self>, topology: &str, record: &TopologyRecord) -> Result {
        let (pool, published) = (self.clone(), [(record::key(topology), Some(record.write()?))]);
        let outcome = with_timeout(move |token| Ok(pool.metadata.connect(token)?.publish(&published)?)).await;
        outcome.map_err(|error| error.help("`contextor status` will show whether it has taken effect."))
    }

    /// Deletes the topics with this prefix, once the other servers have stopped the topology's partitions.
    pub async fn delete_topics(self: &Arc<Self>, topology: &str, prefix: String) -> Result {
        let others_are_done = async {
            while self.reports(topology).iter().any(|it| it.id != self.id && !it.partitions.is_empty()) {
                sleep(watcher::POLL_INTERVAL).await;
            }
        };
        timeout(BROKER_TIMEOUT, others_are_done).await.ok();
        let pool = self.clone();
        with_timeout(move |token| Ok(pool.kafka.admin(Link::new("pool"), token)?.delete_topics(&prefix)?))
            .await
    }

    /// Makes the watcher look again at a topology that this server has removed, since the pool may still have it.
    pub fn check_again(&self, topology: &str) {
        self.rejected.lock().insert(topology.into(), "it is being looked at".into());
    }

    fn note_outcome(&self, topology: &str, outcome: Result) {
        let mut rejected = self.rejected.lock();
        match outcome.map_err(|error| error.to_string()) {
            Ok(()) => _ = rejected.remove(topology),
            Err(reason) if rejected.get(topology) == Some(&reason) => {}
            Err(reason) => {
                tracing::warn!("This server cannot take part in `{topology}`: {reason}");
                rejected.insert(topology.into(), reason);
            }
        }
    }
}

impl TopologyRecord {
    pub fn topic_prefix(&self, name: &str) -> String {
        StageGraph::prefix_for(name, Some(self.state_id))
    }
}
