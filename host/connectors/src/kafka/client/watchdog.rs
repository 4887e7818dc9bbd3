//! Notices a librdkafka client that will never connect again, so that its owner can replace it.
//!
//! A broker that is shutting down, or has lost its controller, may answer with an empty list of brokers. librdkafka
//! then forgets all the brokers that it knew. Usually it goes back to the bootstrap servers. But if it sees the
//! connection close before it has handled that answer, the answer cancels this recovery, and no error is reported.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use super::{ErrorListener, MAX_TIMEOUT};
use crate::kafka::spawn;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A healthy client connects within this time after the brokers are back. It exceeds `reconnect.backoff.max.ms`.
const RECONNECT_TIME: Duration = Duration::from_secs(3);
/// An older success of a probe may be from before the present outage.
const MAX_PROBE_AGE: Duration = MAX_TIMEOUT.saturating_mul(2);

/// Tells a stranded client from an outage, by whether a new client can connect. Unlike the other calls, it never
/// blocks.
pub struct Watchdog {
    config: ClientConfig,
    checked: Instant,
    /// Gets the time at which the new client has succeeded, and closes if it has failed.
    probe: Option<mpsc::Receiver<Instant>>,
}

impl Watchdog {
    pub fn new(config: &ClientConfig) -> Self {
        let mut config = config.clone();
        config.remove("group.id");
        Watchdog { config, checked: Instant::now(), probe: None }
    }

    /// Notes that the client has just worked, or is new.
    pub fn reset(&mut self) {
        (self.checked, self.probe) = (Instant::now(), None);
    }

    /// Whether `client` has no connection although the brokers can be reached. Call this repeatedly while the client
    /// makes no progress. A connected client asks for the metadata of `topic`, or else of all topics.
    pub fn is_stranded(&mut self, client: &Client<impl ClientContext>, topic: Option<&str>) -> bool {
        if self.checked.elapsed() < CHECK_INTERVAL {
            return false;
        }
        let probe = self.probe.take();
        self.reset();
        let answer = client.fetch_metadata(topic, Duration::ZERO);
        if !matches!(answer, Err(KafkaError::MetadataFetch(Code::BrokerTransportFailure))) {
            return false;
        }
        match probe.as_ref().map(mpsc::Receiver::try_recv) {
            Some(Ok(succeeded)) if succeeded.elapsed() < MAX_PROBE_AGE => {
                tracing::debug!("a Kafka client has lost all its brokers, and is replaced");
                return true;
            }
            Some(Err(mpsc::TryRecvError::Empty)) => self.probe = probe,
            _ => self.probe = self.start_probe(),
        }
        false
    }

    fn start_probe(&self) -> Option<mpsc::Receiver<Instant>> {
        let (config, (sender, receiver)) = (self.config.clone(), mpsc::channel());
        let probe = move || {
            let consumer: Result<BaseConsumer<_>, _> = config.create_with_context(ErrorListener::default());
            if consumer.is_ok_and(|consumer| consumer.client().fetch_cluster_id(MAX_TIMEOUT).is_some()) {
                std::thread::sleep(RECONNECT_TIME);
                sender.send(Instant::now()).ok();
            }
        };
        spawn("kafka-probe", probe).ok().map(|()| receiver)
    }
}
