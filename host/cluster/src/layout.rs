//! Cuts a plan into stages, where rows must go to the partition of their key or meet rows from elsewhere.

use std::collections::HashMap;
use std::sync::Arc;

use contextor_connectors::fabric::{Fabric, PREFIX, Partitioned};
use contextor_model::connector::Recovery;
use contextor_model::edge::Grouping;
use contextor_model::plan::{Part, Partitioning, Plan, SourcePlan, StreamId};
use contextor_model::plugin::Scope;
use contextor_model::{Field, Problem};
use xxhash_rust::xxh3::xxh3_64;

const LONGEST_NAME: usize = 60;

pub struct Layout {
    pub plan: Arc<Plan>,
    /// All its topics, groups and transactions begin so.
    pub prefix: String,
    /// Each comes after all that it reads.
    pub stages: Vec<Stage>,
}

pub struct Stage {
    /// That of its first part.
    pub name: String,
    pub width: Width,
    /// Their places in the plan.
    pub parts: Vec<usize>,
    pub imports: Vec<Crossing>,
    pub changelog: String,
    /// For a source that only one host at a time can listen to: the topic that takes its messages.
    pub feed: Option<String>,
}

/// What sets a stage's number of partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    /// The topics of its source.
    Source,
    /// The user. Rows come by their keys.
    Keys,
    One,
}

pub struct Crossing {
    pub stream: StreamId,
    /// The stage that makes it.
    pub from: usize,
    pub route: Partitioning,
    pub topic: String,
}

/// Where a stream is made, and whether all the rows of a key are in the partition of that key.
#[derive(Clone, Copy)]
struct Home {
    stage: usize,
    is_by_key: bool,
}

/// As a part of a topic's name. Different names stay different.
fn spelled(name: &str) -> String {
    let legal = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
    let plain: String = name.chars().take(LONGEST_NAME).map(legal).collect();
    if plain == name { plain } else { format!("{plain}-{:06x}", xxh3_64(name.as_bytes()) >> 40) }
}

impl Layout {
    /// Clusters of one name are apart if each has its own `life`.
    pub fn prefix_for(name: &str, life: Option<u32>) -> String {
        format!("{PREFIX}{}{}.", spelled(name), life.map(|life| format!("_{life:08x}")).unwrap_or_default())
    }

    /// It opens no connection.
    pub fn of(plan: Arc<Plan>, life: Option<u32>) -> Result<Layout, Vec<Problem>> {
        let problems: Vec<Problem> = plan.parts.iter().filter_map(objection).collect();
        if !problems.is_empty() {
            return Err(problems);
        }
        let (prefix, mut homes) = (Layout::prefix_for(&plan.name, life), HashMap::new());
        let mut layout = Layout { plan: plan.clone(), prefix, stages: Vec::new() };
        for (place, part) in plan.parts.iter().enumerate() {
            let home = layout.place(part, &homes);
            layout.stages[home.stage].parts.push(place);
            for stream in part.outputs() {
                let keeps_key = part.inputs().first().is_some_and(|input| {
                    new_key(part).unwrap_or(&plan.streams[*input].key) == plan.streams[stream].key
                });
                homes.insert(stream, Home { is_by_key: home.is_by_key && keeps_key, ..home });
            }
        }
        Ok(layout)
    }

    /// For the sinks that ask for more than they will get.
    pub fn warnings(&self, fabric: &Fabric) -> impl Iterator<Item = String> {
        const WHICH: &str =
            "a `kafka` sink that names the cluster's brokers and signs in as the cluster does";
        let short = self.plan.sinks().filter(|(_, sink)| sink.exactly_once && !fabric.reaches(&*sink.sink));
        short.map(|(_, sink)| format!("`{}` delivers at least once: only {WHICH} can do better", sink.name))
    }

    pub fn charter_topic(&self) -> String {
        format!("{}charter", self.prefix)
    }

    pub(crate) fn seat_topic(&self, seats: i32) -> String {
        format!("{}seats-{seats}", self.prefix)
    }

    fn topic(&self, stage: &str, kind: &str) -> String {
        format!("{}{}.{kind}", self.prefix, spelled(stage))
    }

    fn add_stage(&mut self, name: &str, width: Width, imports: Vec<Crossing>, feed: Option<String>) -> usize {
        let changelog = self.topic(name, "changelog");
        self.stages.push(Stage { name: name.into(), width, parts: Vec::new(), imports, changelog, feed });
        self.stages.len() - 1
    }

    fn place(&mut self, part: &Part, homes: &HashMap<StreamId, Home>) -> Home {
        if let Part::Source(source) = part {
            let feed = is_fed(source).then(|| self.topic(&source.name, "feed"));
            let width = if feed.is_some() { Width::One } else { Width::Source };
            return Home { stage: self.add_stage(&source.name, width, Vec::new(), feed), is_by_key: false };
        }
        let (keeps_state, is_indivisible) = match part {
            Part::Node(it) if it.keeps_state() => {
                (true, it.shape.scope == Scope::Global || it.setup.key.is_empty())
            }
            _ => (false, false),
        };
        let inputs: Vec<Home> = part.inputs().iter().map(|input| homes[input]).collect();
        // As in the engine, a row is for all keys only beside an input whose rows have their own.
        let is_for_all = |input: usize| part.edges()[input].grouping == Some(Grouping::All);
        let broadcasts =
            |input: usize| keeps_state && is_for_all(input) && !(0..part.edges().len()).all(is_for_all);
        let (stage, has_broadcast) = (inputs[0].stage, (0..inputs.len()).any(broadcasts));
        let is_by_key =
            inputs.iter().all(|input| input.is_by_key) && new_key(part).is_none() && !has_broadcast;
        // One host should not do all the keys' work only because one host listens.
        let is_alone =
            self.stages[stage].width == Width::One && (is_indivisible || self.stages[stage].feed.is_none());
        if inputs.iter().all(|input| input.stage == stage)
            && (!keeps_state || is_alone || is_by_key && !is_indivisible)
        {
            return Home { stage, is_by_key };
        }
        let mut imports: Vec<Crossing> = Vec::new();
        for (number, (stream, home)) in part.inputs().iter().zip(inputs).enumerate() {
            let route = new_key(part).map_or(Partitioning::OwnKey, |key| Partitioning::NewKey(key.into()));
            let route = if broadcasts(number) { Partitioning::Everywhere } else { route };
            let topic =
                self.topic(part.name(), &format!("from.{}", spelled(&self.plan.streams[*stream].name)));
            if imports.iter().all(|other| other.stream != *stream) {
                imports.push(Crossing { stream: *stream, from: home.stage, route, topic });
            }
        }
        let width = if is_indivisible { Width::One } else { Width::Keys };
        Home { stage: self.add_stage(part.name(), width, imports, None), is_by_key: true }
    }

    /// The streams that leave a stage, each with the stage that it goes to.
    pub fn exports(&self, stage: usize) -> impl Iterator<Item = (usize, &Crossing)> {
        let all = self
            .stages
            .iter()
            .enumerate()
            .flat_map(|(to, it)| it.imports.iter().map(move |crossing| (to, crossing)));
        all.filter(move |(_, crossing)| crossing.from == stage)
    }

    pub(crate) fn has_window(&self, stage: &Stage) -> bool {
        stage
            .parts
            .iter()
            .any(|place| matches!(&self.plan.parts[*place], Part::Node(it) if it.window.is_some()))
    }

    /// That of a stage which begins with one.
    pub fn source_of(&self, stage: &Stage) -> Option<&Arc<SourcePlan>> {
        if let Part::Source(source) = &self.plan.parts[stage.parts[0]] { Some(source) } else { None }
    }
}

fn new_key(part: &Part) -> Option<&[Field]> {
    if let Part::Node(node) = part { node.rekey.as_deref() } else { None }
}

fn is_fed(source: &SourcePlan) -> bool {
    source.source.info().recovery == Recovery::Spools
        && source.source.info().addresses.iter().any(|it| !it.listens)
}

fn objection(part: &Part) -> Option<Problem> {
    const OTHER_SOURCES: &str =
        "A cluster reads `kafka`, `mqtt` and `amqp`. A run of its own can copy these rows to Kafka.";
    let (kind, reason, cure) = match part {
        Part::Source(it) if it.history.is_some() => {
            ("source", "it has a `history`".into(), "Leave that out.")
        }
        Part::Source(it) if is_fed(it) => return None,
        Part::Source(it) if Partitioned::of(&*it.source).is_none() => {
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
