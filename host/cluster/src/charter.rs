//! What all hosts must agree on: the stages, their partitions, the rows between them and what state depends on.
//!
//! It is the first message of its topic, in JSON. So of two hosts that start at once, both find the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use contextor_connectors::fabric::{Admin, Fabric, Keeping, Partitioned, Recall};
use contextor_engine::{Signature, layout_of, signatures};
use contextor_model::Problem;
use contextor_model::connector::Link;
use contextor_model::plan::{Part, Partitioning};
use contextor_model::time::wall_clock;
use contextor_model::wording::{counted, quoted_list};
use serde::{Deserialize, Serialize};

use crate::{Error, Layout, Stage, Width};

const FORMAT: u32 = 1;
const USUAL_PARTITIONS: i32 = 6;

/// Unless the user asks for more. Each has threads and connections, and the tasks of a wider source read several partitions.
const MOST_TASKS: i32 = 128;

/// Of the stages that go by keys.
#[derive(Clone, Copy)]
pub enum Partitions {
    IfNew(i32),
    Exactly(i32),
}

#[derive(Serialize, Deserialize)]
pub struct Charter {
    format: u32,
    /// Tells this cluster from an earlier one of its name.
    pub id: u64,
    stages: BTreeMap<String, Outline>,
}

#[derive(Serialize, Deserialize)]
struct Outline {
    partitions: i32,
    /// Its source's. A host without one of them would drop its offsets.
    topics: BTreeSet<String>,
    imports: BTreeSet<String>,
    /// Of the source and of the nodes that keep state.
    keepers: BTreeMap<String, Signature>,
}

impl Charter {
    pub fn partitions_of(&self, stage: &Stage) -> i32 {
        self.stages[&stage.name].partitions
    }

    /// Finds or founds the cluster, and sees to its topics.
    pub fn agree(
        layout: &Layout,
        asked: Option<Partitions>,
        fabric: &Fabric,
        recall: &Recall,
    ) -> Result<Self, Error> {
        let count = asked.map(|(Partitions::IfNew(count) | Partitions::Exactly(count))| count);
        let (own, topic) = (Charter::draft(layout, count, recall)?, layout.charter_topic());
        let insists = matches!(asked, Some(Partitions::Exactly(_)));
        let mut admin = fabric.admin(Link::new(&layout.plan.name), recall)?;
        admin.provide(&topic, 1, Keeping::Forever)?;
        let agreed = loop {
            let mut first = None;
            admin.replay((&topic, 0), 0, |_, _, value| {
                _ = first.get_or_insert_with(|| value.unwrap_or_default().to_vec())
            })?;
            if let Some(text) = first {
                break serde_json::from_slice::<Charter>(&text).ok().filter(|it| it.format == FORMAT);
            }
            let mut appender = fabric.appender(recall)?;
            appender.send((&topic, 0), None, serde_json::to_vec(&own).ok().as_deref())?;
            appender.flush()?;
        };
        let agreed = agreed.ok_or_else(|| {
            let problem =
                Problem::error(format!("topic `{topic}` is in a format that this version does not read"));
            Error::Unfit(problem.cure("Use the version that wrote it, or a later one."))
        })?;
        if let Some(difference) = own.difference_from(&agreed, layout, insists) {
            let problem = Problem::error(format!(
                "`{}` does not fit the one on the cluster: {difference}",
                layout.plan.name
            ));
            let cure = format!(
                "Undo the change. Or start afresh: under another `name`, or with all hosts stopped and the topics `{}*` deleted.",
                layout.prefix
            );
            return Err(Error::Unfit(problem.cure(cure)));
        }
        layout.stages.iter().try_for_each(|stage| agreed.provide_topics(stage, &mut admin))?;
        Ok(agreed)
    }

    fn draft(layout: &Layout, asked: Option<i32>, recall: &Recall) -> Result<Self, Error> {
        let count = |stage: &Stage| {
            let count = |source: Partitioned| source.partition_count(Link::new(&stage.name), recall);
            kafka_source(layout, stage).map_or(Ok(1), count).map(|count| count.min(MOST_TASKS))
        };
        let counts = layout.stages.iter().map(count).collect::<Result<Vec<i32>, _>>()?;
        let for_keys = asked.unwrap_or(counts.iter().copied().fold(USUAL_PARTITIONS, i32::max));
        let (plan, mut all) = (&layout.plan, signatures(&layout.plan));
        let outline = |(stage, count): (&Stage, i32)| {
            let imports = stage.imports.iter();
            let imports =
                imports.map(|it| format!("{} {}", layout_of(&plan.streams[it.stream]), spelled(&it.route)));
            let keepers = stage.parts.iter().map(|place| &plan.parts[*place]).filter(|part| match part {
                Part::Node(node) => node.keeps_state(),
                other => matches!(other, Part::Source(_)),
            });
            let keepers = keepers.filter_map(|part| all.remove_entry(part.name())).collect();
            let partitions = if stage.width == Width::Keys { for_keys } else { count };
            let topics = kafka_source(layout, stage).iter().flat_map(Partitioned::topics).cloned().collect();
            (stage.name.clone(), Outline { partitions, topics, imports: imports.collect(), keepers })
        };
        let stages = layout.stages.iter().zip(counts).map(outline).collect();
        Ok(Charter { format: FORMAT, id: RandomState::new().hash_one(wall_clock()), stages })
    }

    fn difference_from(
        &self,
        agreed: &Charter,
        layout: &Layout,
        insists_on_partitions: bool,
    ) -> Option<String> {
        let gone = agreed.stages.keys().find(|name| !self.stages.contains_key(*name));
        gone.map(|name| format!("no stage begins at `{name}` any more")).or_else(|| {
            layout.stages.iter().find_map(|Stage { name, width, .. }| {
                let Some(old) = agreed.stages.get(name) else {
                    return Some(format!("a new stage begins at `{name}`"));
                };
                let (new, had) = (&self.stages[name], counted(old.partitions as u64, "partition"));
                match width {
                    Width::Source if new.topics != old.topics => Some(format!(
                        "`{name}` reads {} there",
                        quoted_list(old.topics.iter().map(String::as_str))
                    )),
                    Width::Source if new.partitions < old.partitions => {
                        Some(format!("the topics of `{name}` had {had}, and have fewer"))
                    }
                    Width::Keys if insists_on_partitions && new.partitions != old.partitions => {
                        Some(format!("`{name}` has {had} there, and `--partitions` cannot change that"))
                    }
                    _ => new.difference_from(old, name),
                }
            })
        })
    }

    fn provide_topics(&self, stage: &Stage, admin: &mut Admin) -> Result<(), Error> {
        let needed = self.partitions_of(stage);
        let passing = stage
            .imports
            .iter()
            .map(|it| &it.topic)
            .chain(&stage.feed)
            .map(|topic| (topic, Keeping::SourceDefaults));
        for (topic, keeping) in passing.chain([(&stage.changelog, Keeping::LastOfEachKey)]) {
            let found = admin.provide(topic, needed, keeping)?;
            if found != needed {
                let (found, name) = (counted(found as u64, "partition"), &stage.name);
                let problem =
                    Problem::error(format!("topic `{topic}` has {found}, and stage `{name}` has {needed}"));
                return Err(Error::Unfit(problem.cure(
                    "If the topic has never been used, delete it. Else start afresh under another `name`.",
                )));
            }
        }
        Ok(())
    }
}

/// As charters store it.
fn spelled(route: &Partitioning) -> String {
    match route {
        Partitioning::OwnKey => "to its key".into(),
        Partitioning::NewKey(key) => {
            format!("to {}", key.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
        }
        Partitioning::Everywhere => "to all".into(),
    }
}

fn kafka_source<'a>(layout: &'a Layout, stage: &Stage) -> Option<Partitioned<'a>> {
    Partitioned::of(&*layout.source_of(stage)?.source)
}

impl Outline {
    fn difference_from(&self, old: &Outline, stage: &str) -> Option<String> {
        let change = |name: &String| match (self.keepers.get(name), old.keepers.get(name)) {
            (Some(new), Some(old)) => {
                new.difference_from(old).map(|change| format!("for `{name}`, {change}"))
            }
            (Some(_), None) => Some(format!("`{name}` is new, and keeps state")),
            (None, _) => Some(format!("`{name}` is gone, and kept state")),
        };
        let other_rows = || {
            (self.imports != old.imports).then(|| {
                format!("the rows that go to `{stage}` have another origin, other fields or another key")
            })
        };
        old.keepers.keys().chain(self.keepers.keys()).find_map(change).or_else(other_rows)
    }
}
