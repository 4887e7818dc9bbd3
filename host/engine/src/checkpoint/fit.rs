//! Which of a checkpoint's pieces a changed topology may keep.

use std::collections::BTreeMap;

use super::saved::{Checkpoint, Piece};
use super::signature::Signature;

/// A sink that has only been renamed must not begin its file anew.
pub fn follow_renamed_sinks(checkpoint: &mut Checkpoint, new: &BTreeMap<String, Signature>) {
    let old = &mut checkpoint.heading.signatures;
    for (name, _) in checkpoint.pieces.iter_mut().filter(|(name, _)| !new.contains_key(name)) {
        let Some(before) = old.get(name).filter(|before| before.file.is_some()).cloned() else { continue };
        let is_heir = |(name, now): &(&String, &Signature)| {
            now.file == before.file && old.get(*name).is_none_or(|it| *it == before)
        };
        if let Some((heir, _)) = new.iter().find(is_heir) {
            old.insert(heir.clone(), before);
            *name = heir.clone();
        }
    }
}

/// For each part that would lose something, says why.
pub fn misfits(checkpoint: &Checkpoint, new: &BTreeMap<String, Signature>) -> BTreeMap<String, String> {
    let misfit = |(name, piece): &(String, Piece)| {
        let reason = objection(piece, checkpoint.heading.signatures.get(name)?, new.get(name))?;
        has_value(piece).then(|| (name.clone(), reason))
    };
    checkpoint.pieces.iter().filter_map(misfit).collect()
}

pub fn drop_what_does_not_fit(checkpoint: &mut Checkpoint, new: &BTreeMap<String, Signature>) {
    let old = &checkpoint.heading.signatures;
    checkpoint.pieces.retain(|(name, piece)| {
        old.get(name).is_some_and(|old| objection(piece, old, new.get(name)).is_none())
    });
}

fn objection(piece: &Piece, old: &Signature, new: Option<&Signature>) -> Option<String> {
    let Some(new) = new else { return Some("it is no longer in the topology".into()) };
    let other_inputs = || {
        (old.inputs != new.inputs)
            .then(|| "it holds rows, and what it reads or does with them has changed".into())
    };
    match piece {
        Piece::Source(_) | Piece::Keys(_) => new.difference_from(old),
        Piece::Waiting(_) => other_inputs(),
        Piece::Sink(_) => new.difference_from(old).or_else(|| other_inputs().filter(|_| has_value(piece))),
    }
}

fn has_value(piece: &Piece) -> bool {
    match piece {
        Piece::Source(source) => source.bookmark.is_some(),
        Piece::Waiting(inputs) => inputs.iter().any(Option::is_some),
        Piece::Keys(share) => share.global.is_some() || !share.keys.is_empty(),
        Piece::Sink(sink) => sink.staged.is_some(),
    }
}
