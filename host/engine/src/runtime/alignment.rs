//! Source alignment: keeps a source from running ahead of the sources that it is merged with.
//!
//! A merge holds such a source back by itself, but must read up to each barrier. Without alignment, every checkpoint
//! would add to the rows that wait there. A sink that barriers overtake holds its sources back in the same way.

use std::collections::{BTreeSet, HashMap};

use contextor_model::plan::{Part, Plan};
use tokio::sync::watch;

use crate::data::Position;

const FINISHED: Position = Position { now: i64::MAX, sequence: u64::MAX };

/// Returns the indices of the other sources that this source is merged with, and of the sinks that may hold it back.
pub fn merged_with(plan: &Plan, source: usize) -> BTreeSet<usize> {
    let (mut fed_by, mut met) = (HashMap::<_, BTreeSet<usize>>::new(), BTreeSet::new());
    // The streams whose readers can make this source wait.
    let mut held_back = BTreeSet::new();
    for (index, part) in plan.parts.iter().enumerate() {
        let mut sources: BTreeSet<usize> =
            part.inputs().iter().flat_map(|input| &fed_by[input]).copied().collect();
        sources.extend(matches!(part, Part::Source(_)).then_some(index));
        let mut edges = part.inputs().iter().zip(part.edges());
        if index == source || edges.any(|(input, edge)| held_back.contains(input) && !edge.is_loose()) {
            met.extend(matches!(part, Part::Sink(_)).then_some(index));
            held_back.extend(part.outputs());
        }
        if sources.contains(&source) {
            met.extend(sources.iter().filter(|other| **other != source));
        }
        fed_by.extend(part.outputs().into_iter().map(|output| (output, sources.clone())));
    }
    met
}

/// Returns the initial frontier of each of the plan's parts.
pub fn at_start(plan: &Plan) -> watch::Sender<Vec<Position>> {
    let reached = |part: &Part| if matches!(part, Part::Source(_)) { Position::START } else { FINISHED };
    watch::Sender::new(plan.parts.iter().map(reached).collect())
}

pub struct SourceAlignment {
    reached: watch::Sender<Vec<Position>>,
    watching: watch::Receiver<Vec<Position>>,
    own: usize,
    others: Vec<usize>,
}

impl SourceAlignment {
    pub fn new(reached: watch::Sender<Vec<Position>>, own: usize, others: Vec<usize>) -> Self {
        SourceAlignment { watching: reached.subscribe(), reached, own, others }
    }

    pub fn has_reached(&self, position: Position) {
        if !self.others.is_empty() {
            self.reached.send_modify(|reached| reached[self.own] = position);
        }
    }

    /// Lets a sink pause or resume the sources that feed it.
    pub fn hold_sources(&self, holds: bool) {
        self.reached
            .send_modify(|reached| reached[self.own] = if holds { Position::START } else { FINISHED });
    }

    pub fn is_ahead(&mut self) -> bool {
        let reached = self.watching.borrow_and_update();
        self.others.iter().any(|other| reached[*other] < reached[self.own])
    }

    /// Resolves when [`Self::is_ahead`] may have changed.
    pub async fn moved(&mut self) {
        self.watching.changed().await.ok();
    }
}

impl Drop for SourceAlignment {
    fn drop(&mut self) {
        self.has_reached(FINISHED);
    }
}
