//! Runs one plan on several hosts. As in Kafka Streams, the hosts coordinate only through Kafka.
//!
//! A [`StageGraph`] cuts the plan into stages at its exchanges. Each stage has a consumer group, which assigns the
//! stage's partitions to the [`ClusterHost`]s. A partition is an ordinary run of the engine, whose checkpoint is
//! committed to a changelog topic in one transaction with its output. The job manifest keeps out any host that has an
//! incompatible topology.
//!
//! The servers of a pool also share their topologies through a [`MetadataTopic`], and their plugins through a
//! [`PluginStore`].

mod assignment;
mod cancellation;
mod changelog;
mod context;
mod coordination;
mod error;
mod feed;
#[cfg(test)]
mod fixtures;
mod host;
mod manifest;
mod metadata;
mod meters;
mod partition_plan;
mod plugin_store;
mod progress;
mod runner;
mod stages;

pub use contextor_connectors::kafka::client::RESERVED_PREFIX;

pub use self::cancellation::CancellationToken;
pub use self::context::HostSettings;
pub use self::coordination::KafkaCoordination;
pub use self::error::Error;
pub use self::host::ClusterHost;
pub use self::manifest::KeyedPartitions;
pub use self::metadata::{MetadataClient, MetadataTopic};
pub use self::plugin_store::PluginStore;
pub use self::progress::{PartitionPhase, PartitionReport};
pub use self::stages::{ExchangeEdge, PartitionCount, Stage, StageGraph};
