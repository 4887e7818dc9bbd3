//! Asks for barriers, one at a time, and makes a checkpoint of what comes back.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::committer::Recorder;
use super::handle::{Keeper, Numbers, Pieces, Trigger, Word};
use super::store::Store;
use crate::error::{Flow, Halt};
use crate::runtime::meter::Meter;
use crate::runtime::stop::SwapSignal;
use crate::runtime::tasks::blocking;

/// A large state is saved less often, so that writing it takes at most one part in so many of the time.
const TIME_PER_WRITE: u32 = 10;

/// While nothing happens, it looks only once in so many intervals.
const INTERVALS_PER_REST: u32 = 30;

/// What one keeper has given.
#[derive(Default)]
struct Given {
    /// For the barrier under way.
    at_barrier: Option<Pieces>,
    /// For every barrier that it did not live to see.
    last: Option<Pieces>,
}

impl Given {
    fn pieces(&self) -> Option<&Pieces> {
        self.at_barrier.as_ref().or(self.last.as_ref())
    }
}

pub struct Coordinator {
    sender: mpsc::UnboundedSender<Word>,
    words: mpsc::UnboundedReceiver<Word>,
    numbers: watch::Sender<Numbers>,
    is_at_rest: Arc<AtomicBool>,
    saves: bool,
    given: Vec<Given>,
    swap: Option<SwapSignal>,
}

impl Coordinator {
    /// Its checkpoints come after `number`, which is None in a run without state.
    pub fn new(number: Option<u64>, swap: Option<SwapSignal>) -> Self {
        let (sender, words) = mpsc::unbounded_channel();
        let before = number.unwrap_or(0);
        let numbers = watch::Sender::new(Numbers { asked: before, complete: before });
        let (is_at_rest, given) = Default::default();
        Coordinator { sender, words, numbers, is_at_rest, saves: number.is_some(), given, swap }
    }

    pub fn saves(&self) -> bool {
        self.saves
    }

    /// None in a run without state.
    pub fn trigger(&self) -> Option<Trigger> {
        self.saves.then(|| Trigger { words: self.sender.clone(), numbers: self.numbers.subscribe() })
    }

    pub fn keeper(&mut self) -> Keeper {
        self.given.push(Given::default());
        Keeper {
            id: self.given.len() - 1,
            words: self.sender.clone(),
            numbers: self.numbers.subscribe(),
            passed: self.numbers.borrow().asked,
            is_at_rest: self.is_at_rest.clone(),
            saves: self.saves,
            is_done: false,
            swap: self.swap.clone(),
        }
    }

    /// With no `interval`, a barrier comes only when a keeper is in a hurry.
    pub async fn run(
        mut self,
        mut recorder: Recorder,
        interval: Option<Duration>,
        meters: Vec<Arc<Meter>>,
    ) -> Flow<(Option<Store>, Pieces)> {
        let activity = || meters.iter().map(|meter| meter.activity()).sum::<u64>();
        // A spool is trimmed to the checkpoint before the newest, so rest comes only after two that are equal.
        let mut activity_at_barriers = [u64::MAX; 2];
        let next_due = || Instant::now() + interval.unwrap_or_default();
        // After a swap, a crash should soon find a checkpoint of the new plan.
        let (mut due, mut is_hurried, mut is_under_way) =
            (next_due(), self.saves && self.swap.is_some(), false);
        loop {
            let is_over = self.given.iter().all(|given| given.last.is_some() && given.at_barrier.is_none());
            if !is_under_way && (is_over || is_hurried || interval.is_some() && due <= Instant::now()) {
                due = next_due();
                if take(&mut is_hurried) || is_over || activity_at_barriers[0] != activity() {
                    (activity_at_barriers, is_under_way) = ([activity_at_barriers[1], activity()], true);
                    self.numbers.send_modify(|numbers| numbers.asked += 1);
                } else if self.is_at_rest.swap(true, Relaxed) && meters.iter().all(|meter| meter.is_at_rest())
                {
                    due = Instant::now() + interval.unwrap_or_default() * INTERVALS_PER_REST;
                }
            }
            if is_under_way && self.given.iter().all(|given| given.pieces().is_some()) {
                let (began, effort);
                (began, (recorder, effort)) = (Instant::now(), self.complete(recorder).await?);
                if is_over {
                    let last = self.given.into_iter().filter_map(|given| given.last).flatten();
                    return Ok((recorder.store, last.collect()));
                }
                (due, is_under_way) = (due.max(began + effort * TIME_PER_WRITE), false);
                continue;
            }
            let word = tokio::select! {
                word = self.words.recv() => word,
                () = sleep_until(due), if interval.is_some() && !is_under_way => continue,
            };
            match word {
                Some(Word::Pieces { keeper, pieces, is_last: true }) => {
                    self.given[keeper].last = Some(pieces)
                }
                Some(Word::Pieces { keeper, pieces, .. }) => self.given[keeper].at_barrier = Some(pieces),
                Some(Word::Hurry) => is_hurried = true,
                Some(Word::Stir) => due = due.min(next_due()),
                Some(Word::Lost) | None => return Err(Halt::Unplugged),
            }
        }
    }

    async fn complete(&mut self, mut recorder: Recorder) -> Flow<(Recorder, Duration)> {
        let (number, mut given) = (self.numbers.borrow().asked, take(&mut self.given));
        let recording = move || -> Flow<_> {
            let effort =
                recorder.record(number, given.iter().filter_map(Given::pieces).flatten().collect())?;
            given.iter_mut().for_each(|given| given.at_barrier = None);
            Ok(((recorder, effort), given))
        };
        let recorded;
        (recorded, self.given) = blocking(&tokio::runtime::Handle::current(), recording).await?;
        self.numbers.send_modify(|numbers| numbers.complete = number);
        Ok(recorded)
    }
}
