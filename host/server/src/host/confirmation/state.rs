//! The losses caused by removing parts of a topology, or the whole topology.

use std::sync::Arc;

use contextor_engine::{Meter, PlanDiff};
use contextor_model::connector::{Connection, Recovery};
use contextor_model::plan::{Part, Plan, SourcePlan};
use contextor_model::wording::{counted, quoted_list};

use super::PendingLoss;
use crate::error::{Result, blocking};
use crate::host::Topology;

/// Returns the parts that are removed, and the sources that change connector. The engine drops their state without
/// asking.
pub fn parts_given_up(old: &Plan, new: &Plan) -> Vec<String> {
    let replaced = old.sources().map(|(_, source)| source).filter(
        |old| matches!(new.part(&old.name), Some(Part::Source(new)) if new.connector != old.connector),
    );
    PlanDiff::between(old, new).removed.into_iter().chain(replaced.map(|it| it.name.clone())).collect()
}

/// Whether the source has an offset worth keeping. A spool's unread messages are a loss of their own, a backlog.
pub fn has_offset(SourcePlan { source, .. }: &SourcePlan) -> bool {
    matches!(source.info().recovery, Recovery::Rereads | Recovery::Rewinds) && !source.info().is_simulated
}

/// Returns those of `parts` that may have state in a checkpoint.
pub fn parts_with_state(plan: &Plan, meters: &[Arc<Meter>], parts: &[String]) -> Vec<String> {
    let has_state = |(index, part): &(usize, &Part)| match part {
        Part::Source(source) => has_offset(source),
        Part::Node(node) => node.keeps_state(),
        // A disconnected sink holds the rows that it cannot write.
        Part::Sink(_) => meters.get(*index).is_some_and(|meter| {
            !matches!(meter.link().state(), Connection::Up | Connection::Unneeded) && meter.rows_in() > 0
        }),
    };
    let named = plan.parts.iter().enumerate().filter(|(_, part)| parts.iter().any(|it| it == part.name()));
    named.filter(has_state).map(|(_, part)| part.name().into()).collect()
}

/// Returns the backlogs that killing or deleting the topology would discard.
pub fn backlogs_given_up(topology: &Arc<Topology>) -> Vec<PendingLoss> {
    let loss = |(source, bytes): (String, u64)| PendingLoss {
        kind: "backlog",
        topology: Some(topology.clone()),
        message: format!(
            "it would never read {} of messages that wait at `{source}`",
            counted(bytes, "byte")
        ),
        subject: Some(source),
    };
    topology.backlogs(|_| true).into_iter().map(loss).collect()
}

/// Returns the dead letters that deleting the topology would discard.
pub async fn dead_letters_given_up(topology: &Arc<Topology>) -> Result<Vec<PendingLoss>> {
    let letters = topology.dead_letters.clone();
    // Unreadable dead letters must not prevent the deletion.
    let rows =
        blocking(move || Ok(letters.list(None).iter().flatten().map(|it| it.reasons.len() as u64).sum()))
            .await?;
    let message = format!("{} would be erased", counted(rows, "dead letter"));
    let loss = PendingLoss { kind: "dead-letters", topology: Some(topology.clone()), subject: None, message };
    Ok(Vec::from_iter((rows > 0).then_some(loss)))
}

impl PendingLoss {
    pub fn of_part(topology: &Arc<Topology>, part: String) -> Self {
        let message = format!("the state of `{part}` would be discarded");
        PendingLoss { kind: "state", topology: Some(topology.clone()), subject: Some(part), message }
    }

    /// `parts` are the parts that are known to have state.
    pub fn of_all_state(topology: &Arc<Topology>, parts: &[String]) -> Self {
        let message = match parts {
            [] => "its state would be discarded".into(),
            _ => format!("the state of {} would be discarded", quoted_list(parts.iter().map(String::as_str))),
        };
        PendingLoss { kind: "state", topology: Some(topology.clone()), subject: None, message }
    }
}
