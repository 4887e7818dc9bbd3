//! How one plan differs from another.

use std::fmt;
use std::sync::Arc;

use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan, SinkPlan, SourcePlan};
use contextor_model::wording::quoted_list;

use crate::chain::is_unchanged;
use crate::checkpoint::{renamed_nodes, signatures};

/// The names of the parts that differ.
#[derive(Debug, Default)]
pub struct PlanDiff {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    /// The old and new name of each renamed node. Such a node keeps its state.
    pub renamed: Vec<(String, String)>,
}

impl PlanDiff {
    /// A source or a sink counts as unchanged only if both plans hold the same `Arc` of it.
    pub fn between(old: &Plan, new: &Plan) -> Self {
        let names = |plan: &Plan, holds: &dyn Fn(&Part) -> bool| {
            plan.parts.iter().filter(|part| holds(part)).map(|part| part.name().into()).collect()
        };
        let differs =
            |part: &Part| old.part(part.name()).is_some_and(|before| !is_same((old, before), (new, part)));
        let renamed = renamed_nodes(&signatures(old), &signatures(new));
        PlanDiff {
            added: names(new, &|part| {
                old.part(part.name()).is_none() && !renamed.values().any(|it| it == part.name())
            }),
            changed: names(new, &differs),
            removed: names(old, &|part| {
                new.part(part.name()).is_none() && !renamed.contains_key(part.name())
            }),
            renamed: renamed.into_iter().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.changed.is_empty() && self.removed.is_empty() && self.renamed.is_empty()
    }
}

impl fmt::Display for PlanDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [("added", &self.added), ("changed", &self.changed), ("removed", &self.removed)];
        let list = |(verb, names): (&str, &Vec<String>)| {
            (!names.is_empty()).then(|| format!("{verb} {}", quoted_list(names.iter().map(String::as_str))))
        };
        let renamed = self.renamed.iter().map(|(before, now)| format!("renamed `{before}` to `{now}`"));
        f.write_str(&lists.into_iter().filter_map(list).chain(renamed).collect::<Vec<_>>().join("; "))
    }
}

/// Whether a swap keeps the connector running. A source of raw messages can change its decoding without reconnecting.
pub fn keeps_connection(old: &SourcePlan, new: &SourcePlan) -> bool {
    let is_same_transport = old.source.info().recovery == Recovery::Spools
        && (old.connector, &old.transport) == (new.connector, &new.transport);
    (Arc::ptr_eq(&old.source, &new.source) || is_same_transport)
        && has_same_history(old, new)
        && has_same_order(old, new)
}

/// A bounded source's rows are sorted before its ingest task, so a change to the sort restarts the connector.
fn has_same_order(old: &SourcePlan, new: &SourcePlan) -> bool {
    let order = |it: &SourcePlan| it.sorts.then_some((it.time, it.max_ahead, it.fills_in_time));
    old.source.info().is_live || order(old) == order(new)
}

fn has_same_history(old: &SourcePlan, new: &SourcePlan) -> bool {
    old.history == new.history && old.buckets() == new.buckets()
}

pub fn keeps_writer(old: &SinkPlan, new: &SinkPlan) -> bool {
    Arc::ptr_eq(&old.sink, &new.sink) && old.exactly_once == new.exactly_once
}

fn is_same((old_plan, old): (&Plan, &Part), (new_plan, new): (&Plan, &Part)) -> bool {
    let inputs = |plan: &Plan, part: &Part| {
        part.inputs().iter().map(|it| plan.streams[*it].name.clone()).collect::<Vec<_>>()
    };
    (inputs(old_plan, old), old.edges()) == (inputs(new_plan, new), new.edges())
        && match (old, new) {
            (Part::Source(old), Part::Source(new)) => {
                Arc::ptr_eq(&old.source, &new.source)
                    && (&old.key, old.time, old.max_ahead) == (&new.key, new.time, new.max_ahead)
                    && (old.fills_in_time, old.sorts) == (new.fills_in_time, new.sorts)
                    && has_same_history(old, new)
            }
            (Part::Node(old), Part::Node(new)) => {
                is_unchanged(old, new) && (old.parallelism, old.retention) == (new.parallelism, new.retention)
            }
            (Part::Sink(old), Part::Sink(new)) => keeps_writer(old, new),
            _ => false,
        }
}
