//! Decides which of a checkpoint's snapshots a changed topology may keep.

use std::collections::BTreeMap;
use std::path::Path;

use contextor_model::plan::Plan;

use super::signature::{Signature, Signatures};
use super::snapshot::{Checkpoint, Coverage, Snapshot};

/// Moves the snapshot of a renamed sink to its new name, so that the sink does not begin its file anew.
pub fn follow_renamed_sinks(checkpoint: &mut Checkpoint, new: &Signatures) {
    let old = &mut checkpoint.header.signatures;
    for (name, snapshot) in checkpoint.snapshots.iter_mut().filter(|(name, _)| !new.contains_key(name)) {
        let Some(before) = old.get(name).filter(|before| before.file.is_some()).cloned() else { continue };
        let is_successor = |(name, now): &(&String, &Signature)| {
            now.file == before.file && old.get(*name).is_none_or(|it| *it == before)
        };
        if let Some((successor, _)) = new.iter().find(is_successor) {
            old.insert(successor.clone(), before);
            *name = successor.clone();
            snapshot.set_coverage(Coverage::All);
        }
    }
}

/// Drops the snapshots of removed parts, and of sources that have another connector. The user means to lose those.
pub fn drop_removed(checkpoint: &mut Checkpoint, new: &Signatures) {
    let old = &checkpoint.header.signatures;
    checkpoint.snapshots.retain(|(name, snapshot)| {
        let is_same = |now: &Signature| old.get(name).is_some_and(|before| before.aspects == now.aspects);
        new.get(name).is_some_and(|now| !matches!(snapshot, Snapshot::Source(_)) || is_same(now))
    });
}

/// Returns the reason for each part that would lose state or overwrite a file. `new` are the signatures of `plan`.
pub fn incompatible(checkpoint: &Checkpoint, plan: &Plan, new: &Signatures) -> BTreeMap<String, String> {
    let old = &checkpoint.header.signatures;
    let incompatibility = |(name, snapshot): &(String, Snapshot)| {
        let reason = conflict(snapshot, old.get(name)?, new.get(name))?;
        has_value(snapshot).then(|| (name.clone(), reason))
    };
    let would_overwrite = |(name, now): (&String, &Signature)| {
        let is_new = !old.is_empty() && old.get(name).is_none_or(|before| before.file.is_none());
        let has_content =
            |file: &&String| Path::new(file).metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        let file = now.file.as_ref().filter(|_| is_new && !plan.is_continuous()).filter(has_content)?;
        Some((name.clone(), format!("it is new, and would overwrite {file}")))
    };
    checkpoint
        .snapshots
        .iter()
        .filter_map(incompatibility)
        .chain(new.iter().filter_map(would_overwrite))
        .collect()
}

/// Whether the part would lose rows in flight, and nothing else.
pub fn loses_only_rows(checkpoint: &Checkpoint, new: &Signatures, part: &str) -> bool {
    let (Some(old), Some(new)) = (checkpoint.header.signatures.get(part), new.get(part)) else {
        return false;
    };
    let own = checkpoint.snapshots.iter().filter(|(name, _)| name == part).map(|(_, snapshot)| snapshot);
    let lost: Vec<_> =
        own.filter(|snapshot| has_value(snapshot) && conflict(snapshot, old, Some(new)).is_some()).collect();
    !lost.is_empty()
        && lost.iter().all(|snapshot| matches!(snapshot, Snapshot::InputGate(_) | Snapshot::Sink(_)))
}

pub fn drop_incompatible(checkpoint: &mut Checkpoint, new: &Signatures) {
    let old = &checkpoint.header.signatures;
    checkpoint.snapshots.retain_mut(|(name, snapshot)| {
        let (Some(old), Some(new)) = (old.get(name), new.get(name)) else { return false };
        let fits = conflict(snapshot, old, Some(new)).is_none();
        match snapshot {
            Snapshot::Source(_) | Snapshot::Keys(_) => return fits,
            Snapshot::InputGate(input_gate) => {
                [&mut input_gate.waiting, &mut input_gate.last_broadcasts]
                    .into_iter()
                    .for_each(|rows| rows.retain(|(input, _)| new.inputs.contains(input)));
                if old.aspects != new.aspects {
                    (input_gate.keys, input_gate.coverage) = (Vec::new(), Coverage::All);
                }
            }
            Snapshot::Sink(sink) => {
                sink.rows.take_if(|_| !fits);
                sink.offset.take_if(|_| old.aspects != new.aspects);
            }
        }
        true
    });
}

fn conflict(snapshot: &Snapshot, old: &Signature, new: Option<&Signature>) -> Option<String> {
    let Some(new) = new else { return Some("it is no longer in the topology".into()) };
    let holds_rows = |reason: &str| Some(format!("it holds rows that were on their way, and {reason}"));
    match snapshot {
        Snapshot::Source(_) | Snapshot::Keys(_) => new.difference_from(old),
        Snapshot::InputGate(input_gate)
            if input_gate.rows().any(|(input, _)| !new.inputs.contains(input)) =>
        {
            holds_rows("their input is gone or has other fields")
        }
        Snapshot::Sink(_) if old.rows != new.rows => holds_rows("its fields, key or delivery have changed"),
        Snapshot::InputGate(_) | Snapshot::Sink(_) => None,
    }
}

fn has_value(snapshot: &Snapshot) -> bool {
    match snapshot {
        Snapshot::Source(source) => source.offset.is_some() || source.backfill.is_some() && source.count > 0,
        Snapshot::InputGate(input_gate) => input_gate.rows().next().is_some(),
        Snapshot::Keys(operator) => operator.global.is_some() || !operator.keys.is_empty(),
        Snapshot::Sink(sink) => sink.rows.is_some(),
    }
}
