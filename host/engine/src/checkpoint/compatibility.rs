//! Which of a checkpoint's pieces a changed topology may keep.

use std::collections::BTreeMap;
use std::path::Path;

use contextor_model::plan::Plan;

use super::signature::Signature;
use super::snapshot::{Checkpoint, Piece};

type Signatures = BTreeMap<String, Signature>;

/// A sink that has only been renamed must not begin its file anew.
pub fn follow_renamed_sinks(checkpoint: &mut Checkpoint, new: &Signatures) {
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

/// Whoever removes a part, or gives a source another connector, means to be rid of what it had.
pub fn drop_what_was_removed(checkpoint: &mut Checkpoint, new: &Signatures) {
    let old = &checkpoint.heading.signatures;
    checkpoint.pieces.retain(|(name, piece)| {
        let is_same = |now: &Signature| old.get(name).is_some_and(|before| before.aspects == now.aspects);
        new.get(name).is_some_and(|now| !matches!(piece, Piece::Source(_)) || is_same(now))
    });
}

/// For each part that would lose something, says why. `new` are the signatures of the `plan`.
pub fn misfits(checkpoint: &Checkpoint, plan: &Plan, new: &Signatures) -> BTreeMap<String, String> {
    let old = &checkpoint.heading.signatures;
    let misfit = |(name, piece): &(String, Piece)| {
        let reason = objection(piece, old.get(name)?, new.get(name))?;
        has_value(piece).then(|| (name.clone(), reason))
    };
    let would_overwrite = |(name, now): (&String, &Signature)| {
        let is_new = !old.is_empty() && old.get(name).is_none_or(|before| before.file.is_none());
        let has_content =
            |file: &&String| Path::new(file).metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        let file = now.file.as_ref().filter(|_| is_new && !plan.is_continuous()).filter(has_content)?;
        Some((name.clone(), format!("it is new, and would overwrite {file}")))
    };
    checkpoint.pieces.iter().filter_map(misfit).chain(new.iter().filter_map(would_overwrite)).collect()
}

/// Whether all that the part would lose is rows that were on their way.
pub fn only_rows_misfit(checkpoint: &Checkpoint, new: &Signatures, part: &str) -> bool {
    let (Some(old), Some(new)) = (checkpoint.heading.signatures.get(part), new.get(part)) else {
        return false;
    };
    let own = checkpoint.pieces.iter().filter(|(name, _)| name == part).map(|(_, piece)| piece);
    let lost: Vec<_> =
        own.filter(|piece| has_value(piece) && objection(piece, old, Some(new)).is_some()).collect();
    !lost.is_empty() && lost.iter().all(|piece| matches!(piece, Piece::Inlet(_) | Piece::Sink(_)))
}

pub fn drop_what_does_not_fit(checkpoint: &mut Checkpoint, new: &Signatures) {
    let old = &checkpoint.heading.signatures;
    checkpoint.pieces.retain_mut(|(name, piece)| {
        let (Some(old), Some(new)) = (old.get(name), new.get(name)) else { return false };
        let fits = objection(piece, old, Some(new)).is_none();
        match piece {
            Piece::Source(_) | Piece::Keys(_) => return fits,
            Piece::Inlet(inlet) => {
                [&mut inlet.waiting, &mut inlet.last_broadcasts]
                    .into_iter()
                    .for_each(|rows| rows.retain(|(input, _)| new.inputs.contains(input)));
                inlet.keys.retain(|_| old.aspects == new.aspects);
            }
            Piece::Sink(sink) => {
                sink.rows.take_if(|_| !fits);
                sink.offset.take_if(|_| old.aspects != new.aspects);
            }
        }
        true
    });
}

fn objection(piece: &Piece, old: &Signature, new: Option<&Signature>) -> Option<String> {
    let Some(new) = new else { return Some("it is no longer in the topology".into()) };
    let holds_rows = |reason: &str| Some(format!("it holds rows that were on their way, and {reason}"));
    match piece {
        Piece::Source(_) | Piece::Keys(_) => new.difference_from(old),
        Piece::Inlet(inlet) if inlet.rows().any(|(input, _)| !new.inputs.contains(input)) => {
            holds_rows("their input is gone or has other fields")
        }
        Piece::Sink(_) if old.rows != new.rows => holds_rows("its fields, key or delivery have changed"),
        Piece::Inlet(_) | Piece::Sink(_) => None,
    }
}

fn has_value(piece: &Piece) -> bool {
    match piece {
        Piece::Source(source) => source.offset.is_some() || source.past.is_some() && source.count > 0,
        Piece::Inlet(inlet) => inlet.rows().next().is_some(),
        Piece::Keys(share) => share.global.is_some() || !share.keys.is_empty(),
        Piece::Sink(sink) => sink.rows.is_some(),
    }
}
