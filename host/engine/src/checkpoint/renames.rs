//! Recognises a node that has only been given another name, so that it keeps its state.

use std::collections::BTreeMap;

use super::signature::{ORDER_OF_INPUTS, Signature, Signatures};
use super::snapshot::{Checkpoint, Coverage, Snapshot};

/// Returns a map from old names to new names. A removed node and an added node are the same if they read the same
/// streams, their state is compatible, and neither has a second such match.
pub fn renamed_nodes(old: &Signatures, new: &Signatures) -> BTreeMap<String, String> {
    let (mut old, mut renames) = (old.clone(), BTreeMap::new());
    // A node is recognised only after the nodes that it reads have been.
    while let Some((before, now)) = only_pair(&old, new) {
        rename(&mut old, &before, &now);
        renames.insert(before, now);
    }
    renames
}

/// Renames nodes in the checkpoint, except those in `resets`. Returns each old name with its new name.
pub fn follow_renamed_nodes(
    checkpoint: &mut Checkpoint,
    new: &Signatures,
    resets: &[String],
) -> Vec<(String, String)> {
    let Checkpoint { header, snapshots } = checkpoint;
    let mut renames = Vec::from_iter(renamed_nodes(&header.signatures, new));
    renames.retain(|(before, _)| !resets.contains(before));
    for (before, now) in &renames {
        rename(&mut header.signatures, before, now);
        for (name, snapshot) in snapshots.iter_mut() {
            if name == before {
                name.clone_from(now);
                snapshot.set_coverage(Coverage::All);
            }
            if let Snapshot::InputGate(input_gate) = snapshot {
                let layouts = input_gate.waiting.iter_mut().chain(&mut input_gate.last_broadcasts);
                layouts.for_each(|(layout, _)| rename_stream(layout, before, now));
            }
        }
    }
    renames
}

fn only_pair(old: &Signatures, new: &Signatures) -> Option<(String, String)> {
    let nodes_only_in = |one: &'_ Signatures, other: &Signatures| -> Vec<(String, Signature)> {
        let nodes = one.iter().filter(|(name, it)| it.is_of_node() && !other.contains_key(*name));
        nodes.map(|(name, it)| (name.clone(), it.clone())).collect()
    };
    let (gone, added) = (nodes_only_in(old, new), nodes_only_in(new, old));
    let is_alike = |before: &Signature, now: &Signature| {
        streams(before).eq(streams(now)) && now.difference_from(before).is_none()
    };
    gone.iter().find_map(|(name, before)| {
        let successors: Vec<_> = added.iter().filter(|(_, now)| is_alike(before, now)).collect();
        let [(successor, now)] = successors[..] else { return None };
        (gone.iter().filter(|(_, other)| is_alike(other, now)).count() == 1)
            .then(|| (name.clone(), successor.clone()))
    })
}

fn streams(signature: &Signature) -> impl Iterator<Item = &str> {
    signature.inputs.iter().map(|layout| layout.split_once(" [").map_or(&**layout, |(name, _)| name))
}

fn rename(signatures: &mut Signatures, before: &str, now: &str) {
    if let Some(signature) = signatures.remove(before) {
        signatures.insert(now.into(), signature);
    }
    for Signature { inputs, aspects, .. } in signatures.values_mut() {
        inputs.iter_mut().for_each(|layout| rename_stream(layout, before, now));
        for (_, names) in aspects.iter_mut().filter(|(noun, _)| noun == ORDER_OF_INPUTS) {
            for end in ['`', '.'] {
                *names = names.replace(&format!("`{before}{end}"), &format!("`{now}{end}"));
            }
        }
    }
}

/// A layout begins with the stream's name, which is `node` or `node.output`.
fn rename_stream(layout: &mut String, before: &str, now: &str) {
    if layout.strip_prefix(before).is_some_and(|rest| rest.starts_with(" [") || rest.starts_with('.')) {
        layout.replace_range(..before.len(), now);
    }
}
