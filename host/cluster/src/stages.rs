//! Cuts a plan into stages. An exchange is needed wherever rows must reach the partition of their key, or meet rows
//! from another stage.

use std::collections::HashMap;
use std::sync::Arc;

use contextor_connectors::kafka::client::RESERVED_PREFIX;
use contextor_connectors::kafka::{self, KafkaSinkConfig, KafkaSourceConfig};
use contextor_model::connector::{Recovery, SinkContext};
use contextor_model::edge::Grouping;
use contextor_model::plan::{Part, Partitioning, Plan, SourcePlan, StreamId};
use contextor_model::plugin::Scope;
use contextor_model::{Field, Problem};
use xxhash_rust::xxh3::xxh3_64;

use crate::coordination::KafkaCoordination;

const MAX_NAME_LENGTH: usize = 60;

pub struct StageGraph {
    pub plan: Arc<Plan>,
    /// The prefix of all the cluster's topics, groups and transactional ids.
    pub prefix: String,
    /// In topological order.
    pub stages: Vec<Stage>,
    /// The settings of the `kafka` sinks, by their indices in the plan.
    pub(crate) kafka_sinks: HashMap<usize, Arc<KafkaSinkConfig>>,
}

pub struct Stage {
    /// The name of the stage's first part.
    pub name: String,
    pub partition_count: PartitionCount,
    /// Indices into the plan's parts.
    pub parts: Vec<usize>,
    pub inputs: Vec<ExchangeEdge>,
    pub changelog: String,
    /// The feed topic, if the stage's source cannot rewind. One host copies the source's messages there.
    pub feed: Option<String>,
    /// The settings of the stage's source, if it is a `kafka` source.
    pub(crate) kafka_source: Option<KafkaSourceConfig>,
}

/// What determines a stage's number of partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PartitionCount {
    /// The topics of the stage's source.
    Source,
    /// `--partitions`. Rows are partitioned by key.
    Keys,
    One,
}

/// A stream that passes from one stage to another through a topic.
pub struct ExchangeEdge {
    pub stream: StreamId,
    /// The index of the stage that produces the stream.
    pub from: usize,
    pub route: Partitioning,
    pub topic: String,
}

/// The stage that produces a stream, and whether the stream is partitioned by its key there.
#[derive(Clone, Copy)]
struct Origin {
    stage: usize,
    is_by_key: bool,
}

/// Makes a name fit into a topic's name. A hash keeps different names apart.
fn topic_safe(name: &str) -> String {
    let legal = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
    let plain: String = name.chars().take(MAX_NAME_LENGTH).map(legal).collect();
    if plain == name { plain } else { format!("{plain}-{:06x}", xxh3_64(name.as_bytes()) >> 40) }
}

impl StageGraph {
    /// Clusters with the same name but different `state_id`s share no topic.
    pub fn prefix_for(name: &str, state_id: Option<u32>) -> String {
        let suffix = state_id.map(|id| format!("_{id:08x}")).unwrap_or_default();
        format!("{RESERVED_PREFIX}{}{suffix}.", topic_safe(name))
    }

    /// Fails for sources and sinks that a cluster cannot run. Opens no connection.
    pub fn new(plan: Arc<Plan>, state_id: Option<u32>) -> Result<StageGraph, Vec<Problem>> {
        let problems: Vec<Problem> = plan.parts.iter().filter_map(why_unsupported).collect();
        if !problems.is_empty() {
            return Err(problems);
        }
        let (prefix, mut origins) = (StageGraph::prefix_for(&plan.name, state_id), HashMap::new());
        let mut graph =
            StageGraph { plan: plan.clone(), prefix, stages: Vec::new(), kafka_sinks: HashMap::new() };
        for (index, part) in plan.parts.iter().enumerate() {
            let origin = graph.assign_stage(part, &origins);
            graph.stages[origin.stage].parts.push(index);
            match part {
                Part::Source(it) if it.connector == kafka::KEY => {
                    graph.stages[origin.stage].kafka_source =
                        Some(KafkaSourceConfig::plan(it.settings.clone())?);
                }
                Part::Sink(it) if it.connector == kafka::KEY => {
                    let input = &plan.streams[it.inputs[0]];
                    let (fields, time) = (input.fields(), input.tables[0].time.as_deref());
                    let key: Vec<Field> =
                        input.key.iter().filter(|it| fields.contains(it)).cloned().collect();
                    let config =
                        KafkaSinkConfig::plan(it.settings.clone(), SinkContext { fields, key: &key, time })?;
                    graph.kafka_sinks.insert(index, Arc::new(config));
                }
                _ => {}
            }
            for stream in part.outputs() {
                let keeps_key = part.inputs().first().is_some_and(|input| {
                    new_key(part).unwrap_or(&plan.streams[*input].key) == plan.streams[stream].key
                });
                origins.insert(stream, Origin { is_by_key: origin.is_by_key && keeps_key, ..origin });
            }
        }
        Ok(graph)
    }

    /// A warning for each sink that asks for exactly-once delivery, and cannot have it on this cluster.
    pub fn warnings(&self, kafka: &KafkaCoordination) -> impl Iterator<Item = String> {
        const WHICH: &str =
            "a `kafka` sink that names the cluster's brokers and signs in as the cluster does";
        let is_transactional =
            |index: &usize| self.kafka_sinks.get(index).is_some_and(|it| kafka.can_write_for(it));
        let downgraded =
            self.plan.sinks().filter(move |(index, sink)| sink.exactly_once && !is_transactional(index));
        downgraded
            .map(|(_, sink)| format!("`{}` delivers at least once: only {WHICH} can do better", sink.name))
    }

    pub fn manifest_topic(&self) -> String {
        format!("{}charter", self.prefix)
    }

    /// An empty topic with one partition for each host that should be active.
    pub(crate) fn election_topic(&self, max_hosts: i32) -> String {
        format!("{}seats-{max_hosts}", self.prefix)
    }

    fn topic(&self, stage: &str, kind: &str) -> String {
        format!("{}{}.{kind}", self.prefix, topic_safe(stage))
    }

    fn add_stage(&mut self, name: &str, partition_count: PartitionCount, inputs: Vec<ExchangeEdge>) -> usize {
        let (changelog, name, parts) = (self.topic(name, "changelog"), name.into(), Vec::new());
        self.stages.push(Stage {
            name,
            partition_count,
            parts,
            inputs,
            changelog,
            feed: None,
            kafka_source: None,
        });
        self.stages.len() - 1
    }

    /// Puts the part into the stage of its inputs if it can, and otherwise into a new stage.
    fn assign_stage(&mut self, part: &Part, origins: &HashMap<StreamId, Origin>) -> Origin {
        if let Part::Source(source) = part {
            let feed = needs_feed(source).then(|| self.topic(&source.name, "feed"));
            let partition_count = if feed.is_some() { PartitionCount::One } else { PartitionCount::Source };
            let stage = self.add_stage(&source.name, partition_count, Vec::new());
            self.stages[stage].feed = feed;
            return Origin { stage, is_by_key: false };
        }
        let (keeps_state, is_global) = match part {
            Part::Node(it) if it.keeps_state() => {
                (true, it.shape.scope == Scope::Global || it.setup.key.is_empty())
            }
            _ => (false, false),
        };
        let origins: Vec<Origin> = part.inputs().iter().map(|input| origins[input]).collect();
        // As in the engine, the grouping `all` broadcasts only if another input is partitioned by key.
        let is_for_all = |input: usize| part.edges()[input].grouping == Some(Grouping::All);
        let broadcasts =
            |input: usize| keeps_state && is_for_all(input) && !(0..part.edges().len()).all(is_for_all);
        let (stage, has_broadcast) = (origins[0].stage, (0..origins.len()).any(broadcasts));
        let is_by_key =
            origins.iter().all(|input| input.is_by_key) && new_key(part).is_none() && !has_broadcast;
        // Keyed state after a feed gets its own stage, or the one host that listens would do the work for all keys.
        let is_alone = self.stages[stage].partition_count == PartitionCount::One
            && (is_global || self.stages[stage].feed.is_none());
        if origins.iter().all(|input| input.stage == stage)
            && (!keeps_state || is_alone || is_by_key && !is_global)
        {
            return Origin { stage, is_by_key };
        }
        let mut inputs: Vec<ExchangeEdge> = Vec::new();
        for (number, (stream, origin)) in part.inputs().iter().zip(origins).enumerate() {
            let route = new_key(part).map_or(Partitioning::OwnKey, |key| Partitioning::NewKey(key.into()));
            let route = if broadcasts(number) { Partitioning::Everywhere } else { route };
            let topic =
                self.topic(part.name(), &format!("from.{}", topic_safe(&self.plan.streams[*stream].name)));
            if inputs.iter().all(|other| other.stream != *stream) {
                inputs.push(ExchangeEdge { stream: *stream, from: origin.stage, route, topic });
            }
        }
        let partition_count = if is_global { PartitionCount::One } else { PartitionCount::Keys };
        Origin { stage: self.add_stage(part.name(), partition_count, inputs), is_by_key: true }
    }

    /// The exchanges that leave a stage, each with the index of the stage that it goes to.
    pub(crate) fn outputs(&self, stage: usize) -> impl Iterator<Item = (usize, &ExchangeEdge)> {
        let all =
            self.stages.iter().enumerate().flat_map(|(to, it)| it.inputs.iter().map(move |edge| (to, edge)));
        all.filter(move |(_, edge)| edge.from == stage)
    }

    pub(crate) fn has_window(&self, stage: &Stage) -> bool {
        let has_window = |part: &Part| matches!(part, Part::Node(it) if it.window.is_some());
        stage.parts.iter().any(|index| has_window(&self.plan.parts[*index]))
    }

    /// The source with which the stage begins, if any.
    pub(crate) fn source_of(&self, stage: &Stage) -> Option<&Arc<SourcePlan>> {
        if let Part::Source(source) = &self.plan.parts[stage.parts[0]] { Some(source) } else { None }
    }
}

fn new_key(part: &Part) -> Option<&[Field]> {
    if let Part::Node(node) = part { node.rekey.as_deref() } else { None }
}

/// Whether the source is a broker that cannot rewind, such as MQTT.
fn needs_feed(source: &SourcePlan) -> bool {
    source.source.info().recovery == Recovery::Spools
        && source.source.info().addresses.iter().any(|it| !it.listens)
}

fn why_unsupported(part: &Part) -> Option<Problem> {
    const OTHER_SOURCES: &str =
        "A cluster reads `kafka`, `mqtt` and `amqp`. A run of its own can copy these rows to Kafka.";
    let (kind, reason, cure) = match part {
        Part::Source(it) if it.history.is_some() => {
            ("source", "it has a `history`".into(), "Leave that out.")
        }
        Part::Source(it) if needs_feed(it) => return None,
        Part::Source(it) if it.connector != kafka::KEY => {
            ("source", format!("`{}` cannot be shared among hosts", it.connector), OTHER_SOURCES)
        }
        Part::Source(it) if !it.source.info().is_live => {
            ("source", "it has an end".into(), "Leave out `until`.")
        }
        Part::Sink(it) if it.sink.info().file.is_some() || it.sink.info().addresses.is_empty() => (
            "sink",
            "it writes to this machine, where the other hosts cannot".into(),
            "Write to a broker, a database server or a webhook.",
        ),
        _ => return None,
    };
    Some(Problem::error(format!("{kind} `{}` cannot run on a cluster: {reason}", part.name())).cure(cure))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{cusum, graph};

    fn stages(nodes: &str) -> Vec<String> {
        let graph = graph(nodes);
        let names = |stage: &Stage| Vec::from_iter(stage.parts.iter().map(|it| graph.plan.parts[*it].name()));
        graph.stages.iter().map(|stage| names(stage).join(" ")).collect()
    }

    #[test]
    fn a_stage_begins_only_where_state_needs_other_partitions() {
        assert_eq!(
            stages("last: { from: readings, use: filter, with: { where: value > 0 } }"),
            ["readings last out"]
        );
        let after_first = |settings| stages(&(cusum("first", "from: readings") + &cusum("last", settings)));
        assert_eq!(after_first("from: first"), ["readings", "first last out"]);
        assert_eq!(after_first("from: first, key: site"), ["readings", "first", "last out"]);
    }

    #[test]
    fn topic_names_are_stable_and_distinct() {
        let graph = graph(&cusum("last", "from: readings"));
        assert_eq!(graph.stages[1].changelog, "contextor.plant.last.changelog");
        assert_eq!(graph.stages[1].inputs[0].topic, "contextor.plant.last.from.readings");
        assert_eq!(StageGraph::prefix_for("plant", Some(26)), "contextor.plant_0000001a.");
        assert_ne!(topic_safe("a.b"), topic_safe("a_b"));
    }
}
