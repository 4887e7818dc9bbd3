//! A thin layer over librdkafka: checked connection settings, errors sorted by what to do about them, queries for
//! offsets, a producer that counts its delivery reports, and a watchdog. Every call may block.

mod brokers;
mod error;
mod monitor;
mod producer;
mod properties;
mod queries;
mod watchdog;

pub use self::brokers::{BrokerConfig, RESERVED_PREFIX};
pub(super) use self::brokers::{BrokerSettings, TOPIC_RULE, invalid_topic, is_valid_topic};
pub use self::error::{ClientError, creation_failed, describe_code};
pub use self::monitor::{ConnectionMonitor, ErrorListener, MAX_TIMEOUT};
pub use self::producer::{Producer, Record};
pub use self::properties::ClientRole;
pub use self::queries::{BrokerQueries, TopicPartition, partition_list};
pub use self::watchdog::Watchdog;
