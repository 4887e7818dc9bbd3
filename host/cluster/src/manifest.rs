//! The job manifest: what all hosts must agree on. It has the stages, their numbers of partitions, the rows that pass
//! between them, and the settings that their state depends on.
//!
//! The manifest is the first message of its topic, in JSON. So two hosts that start at once still find the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use contextor_engine::{Signature, layout_of, signatures};
use contextor_model::Problem;
use contextor_model::connector::{self, Link};
use contextor_model::plan::{Part, Partitioning};
use contextor_model::time::wall_clock;
use contextor_model::wording::{counted, quoted_list};
use serde::{Deserialize, Serialize};

use crate::cancellation::CancellationToken;
use crate::coordination::{KafkaCoordination, TopicAdmin, TopicRetention};
use crate::error::Error;
use crate::stages::{PartitionCount, Stage, StageGraph};

const FORMAT: u32 = 1;
const DEFAULT_PARTITIONS: i32 = 6;

/// The most partitions that a source's stage gets, since each needs threads and connections. Beyond that, one partition
/// of the stage reads several of the topic.
const MAX_SOURCE_PARTITIONS: i32 = 128;

/// The number of partitions of the stages that are partitioned by key.
#[derive(Clone, Copy)]
pub enum KeyedPartitions {
    /// An existing cluster keeps its own number.
    IfNew(i32),
    Exactly(i32),
}

#[derive(Serialize, Deserialize)]
pub struct JobManifest {
    format: u32,
    /// Distinguishes this cluster from an earlier one with the same name.
    pub id: u64,
    stages: BTreeMap<String, StageManifest>,
}

#[derive(Serialize, Deserialize)]
struct StageManifest {
    partitions: i32,
    /// The topics of the stage's source. A host that lacked one would drop that topic's offsets.
    topics: BTreeSet<String>,
    /// The fields and the partitioning of each exchange into the stage.
    #[serde(rename = "imports")]
    inputs: BTreeSet<String>,
    /// The signatures of the source and of the nodes that keep state.
    #[serde(rename = "keepers")]
    stateful_parts: BTreeMap<String, Signature>,
}

impl JobManifest {
    pub fn partitions_of(&self, stage: &Stage) -> i32 {
        self.stages[&stage.name].partitions
    }

    /// Reads the cluster's manifest, or writes it for a new cluster. Checks `graph` against the manifest, and creates
    /// the stages' topics.
    pub fn agree(
        graph: &StageGraph,
        asked: Option<KeyedPartitions>,
        kafka: &KafkaCoordination,
        token: &CancellationToken,
    ) -> Result<Self, Error> {
        let count = asked.map(|(KeyedPartitions::IfNew(count) | KeyedPartitions::Exactly(count))| count);
        let counts = graph.stages.iter().map(|stage| source_partitions(stage, token));
        let (own, topic) =
            (JobManifest::new(graph, counts.collect::<Result<_, _>>()?, count), graph.manifest_topic());
        let is_exact = matches!(asked, Some(KeyedPartitions::Exactly(_)));
        let mut admin = kafka.admin(Link::new(&graph.plan.name), token)?;
        admin.ensure_topic(&topic, 1, TopicRetention::Forever)?;
        let agreed = loop {
            let mut first = None;
            admin.read_to_end((&topic, 0), 0, |_, _, value| {
                _ = first.get_or_insert_with(|| value.unwrap_or_default().to_vec())
            })?;
            if let Some(text) = first {
                break serde_json::from_slice::<JobManifest>(&text).ok().filter(|it| it.format == FORMAT);
            }
            let mut producer = kafka.producer(token)?;
            producer.send((&topic, 0), None, serde_json::to_vec(&own).ok().as_deref())?;
            producer.flush()?;
        };
        let agreed = agreed.ok_or_else(|| {
            let problem =
                Problem::error(format!("topic `{topic}` is in a format that this version does not read"));
            Error::Incompatible(problem.cure("Use the version that wrote it, or a later one."))
        })?;
        if let Some(difference) = own.difference_from(&agreed, graph, is_exact) {
            let problem = Problem::error(format!(
                "`{}` does not fit the one on the cluster: {difference}",
                graph.plan.name
            ));
            let cure = format!(
                "Undo the change. Or start afresh: under another `name`, or with all hosts stopped and the topics `{}*` deleted.",
                graph.prefix
            );
            return Err(Error::Incompatible(problem.cure(cure)));
        }
        graph.stages.iter().try_for_each(|stage| agreed.ensure_topics(stage, &mut admin))?;
        Ok(agreed)
    }

    /// `counts` has the number of partitions of each stage's source.
    fn new(graph: &StageGraph, counts: Vec<i32>, asked: Option<i32>) -> Self {
        let for_keys = asked.unwrap_or(counts.iter().copied().fold(DEFAULT_PARTITIONS, i32::max));
        let (plan, mut all) = (&graph.plan, signatures(&graph.plan));
        let describe = |(stage, count): (&Stage, i32)| {
            let inputs = stage.inputs.iter();
            let inputs = inputs
                .map(|it| format!("{} {}", layout_of(&plan.streams[it.stream]), describe_route(&it.route)));
            let stateful_parts =
                stage.parts.iter().map(|index| &plan.parts[*index]).filter(|part| match part {
                    Part::Node(node) => node.keeps_state(),
                    other => matches!(other, Part::Source(_)),
                });
            let stateful_parts = stateful_parts.filter_map(|part| all.remove_entry(part.name())).collect();
            let partitions = if stage.partition_count == PartitionCount::Keys { for_keys } else { count };
            let topics = stage.kafka_source.iter().flat_map(|it| &it.topics).cloned().collect();
            let inputs = inputs.collect();
            (stage.name.clone(), StageManifest { partitions, topics, inputs, stateful_parts })
        };
        let stages = graph.stages.iter().zip(counts).map(describe).collect();
        JobManifest { format: FORMAT, id: RandomState::new().hash_one(wall_clock()), stages }
    }

    /// Says why this host cannot join. `is_exact` is set if the user has asked for a number of partitions.
    fn difference_from(&self, agreed: &Self, graph: &StageGraph, is_exact: bool) -> Option<String> {
        let gone = agreed.stages.keys().find(|name| !self.stages.contains_key(*name));
        gone.map(|name| format!("no stage begins at `{name}` any more")).or_else(|| {
            graph.stages.iter().find_map(|Stage { name, partition_count, .. }| {
                let Some(old) = agreed.stages.get(name) else {
                    return Some(format!("a new stage begins at `{name}`"));
                };
                let (new, had) = (&self.stages[name], counted(old.partitions as u64, "partition"));
                match partition_count {
                    PartitionCount::Source if new.topics != old.topics => Some(format!(
                        "`{name}` reads {} there",
                        quoted_list(old.topics.iter().map(String::as_str))
                    )),
                    PartitionCount::Source if new.partitions < old.partitions => {
                        Some(format!("the topics of `{name}` had {had}, and have fewer"))
                    }
                    PartitionCount::Keys if is_exact && new.partitions != old.partitions => {
                        Some(format!("`{name}` has {had} there, and `--partitions` cannot change that"))
                    }
                    _ => new.difference_from(old, name),
                }
            })
        })
    }

    fn ensure_topics(&self, stage: &Stage, admin: &mut TopicAdmin) -> Result<(), Error> {
        let needed = self.partitions_of(stage);
        let transient = stage.inputs.iter().map(|it| &it.topic).chain(&stage.feed);
        let transient = transient.map(|topic| (topic, TopicRetention::BrokerDefault));
        for (topic, retention) in transient.chain([(&stage.changelog, TopicRetention::Compacted)]) {
            let found = admin.ensure_topic(topic, needed, retention)?;
            if found != needed {
                let (found, name) = (counted(found as u64, "partition"), &stage.name);
                let problem =
                    Problem::error(format!("topic `{topic}` has {found}, and stage `{name}` has {needed}"));
                return Err(Error::Incompatible(problem.cure(
                    "If the topic has never been used, delete it. Else start afresh under another `name`.",
                )));
            }
        }
        Ok(())
    }
}

/// Manifests store this text, so it must not change.
fn describe_route(route: &Partitioning) -> String {
    match route {
        Partitioning::OwnKey => "to its key".into(),
        Partitioning::NewKey(key) => {
            format!("to {}", key.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
        }
        Partitioning::Everywhere => "to all".into(),
    }
}

/// The most partitions of any topic that the stage's source reads. One for a stage without a `kafka` source.
fn source_partitions(stage: &Stage, token: &CancellationToken) -> Result<i32, connector::Error> {
    let Some(source) = &stage.kafka_source else { return Ok(1) };
    let mut admin = TopicAdmin::new(&source.brokers, Link::new(&stage.name), token)?;
    source.topics.iter().try_fold(0, |max, topic| match admin.partition_count(topic)? {
        0 => Err(connector::Error::Refused(format!(
            "topic `{topic}` does not exist, so its partitions cannot be shared out"
        ))),
        count => Ok(count.min(MAX_SOURCE_PARTITIONS).max(max)),
    })
}

impl StageManifest {
    fn difference_from(&self, old: &StageManifest, stage: &str) -> Option<String> {
        let change = |name: &String| match (self.stateful_parts.get(name), old.stateful_parts.get(name)) {
            (Some(new), Some(old)) => {
                new.difference_from(old).map(|change| format!("for `{name}`, {change}"))
            }
            (Some(_), None) => Some(format!("`{name}` is new, and keeps state")),
            (None, _) => Some(format!("`{name}` is gone, and kept state")),
        };
        let other_rows = || {
            (self.inputs != old.inputs).then(|| {
                format!("the rows that go to `{stage}` have another origin, other fields or another key")
            })
        };
        old.stateful_parts.keys().chain(self.stateful_parts.keys()).find_map(change).or_else(other_rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{cusum, graph};

    #[test]
    fn a_host_is_refused_only_if_state_or_partitioning_would_break() {
        let (old, rekeyed) =
            (graph(&cusum("last", "from: readings")), graph(&cusum("last", "from: readings, key: site")));
        let json = serde_json::to_value(JobManifest::new(&old, vec![3, 1], None)).unwrap();
        let stored_names = Vec::from_iter(json["stages"]["last"].as_object().unwrap().keys());
        assert_eq!(stored_names, ["partitions", "topics", "imports", "keepers"]);

        let agreed: JobManifest = serde_json::from_value(json).unwrap();
        let difference = |graph, source_partitions, asked: Option<i32>| {
            JobManifest::new(graph, vec![source_partitions, 1], asked).difference_from(
                &agreed,
                graph,
                asked.is_some(),
            )
        };
        assert_eq!(difference(&old, 3, Some(6)), None);
        assert_eq!(difference(&old, 12, None), None);
        assert!(difference(&old, 2, None).unwrap().contains("had 3 partitions"));
        assert!(difference(&old, 3, Some(8)).unwrap().contains("`--partitions` cannot change"));
        assert!(difference(&rekeyed, 3, None).unwrap().contains("its key was"));
    }
}
