//! Runs one source. Its connector delivers to a listener, the listener to a driver, through a spool if the
//! source needs one, and the driver to the streams.

mod clock;
mod demand;
mod driver;
mod history;
mod hub;
mod intake;
mod listener;
mod pacing;
mod rows;
mod stamper;
mod standstill;

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::plan::{Part, Plan, SourcePlan};
use tokio::sync::watch;

pub use self::clock::Arrival;
use self::clock::{Clock, ListeningClock};
use self::demand::Merge;
pub use self::demand::{Deadline, Demand};
use self::driver::Driver;
pub use self::driver::HaltedSource;
pub use self::history::{Past, WarmUp};
use self::hub::Follower;
pub use self::hub::{SharedSource, Subscription, Unread};
use self::intake::Beginning;
pub use self::intake::Intake;
pub use self::listener::{Content, Heard};
pub use self::pacing::Pacing;
pub use self::rows::{Rows, TimeRule};
use self::stamper::Stamper;
use crate::checkpoint::{Checkpoint, Keeper, SavedSource};
use crate::edge::Outlets;
use crate::error::Error;
use crate::exchange;
use crate::order::Stamp;
use crate::recording::Playback;
use crate::run::Run;
use crate::spool::Seat;

/// What the sources of one plan share.
pub struct Sources<'a> {
    plan: &'a Plan,
    started: Arrival,
    /// Of the sources that have a history, by their places.
    pasts: BTreeMap<usize, Past>,
    /// None if no barriers flow.
    reached: Option<watch::Sender<Vec<Stamp>>>,
}

/// What one source has of its own.
pub struct Fittings {
    /// Among the plan's parts.
    pub place: usize,
    pub outlets: Outlets,
    pub keeper: Keeper,
    pub identity: Option<String>,
    pub saved: Option<SavedSource>,
    pub seat: Option<Seat>,
    /// If its intake is running already.
    pub halted: Option<HaltedSource>,
}

/// What one source asks of the others' clocks, for as long as its plan runs.
#[expect(dead_code, reason = "they work by being held")]
pub struct Claims(Option<Merge>, Option<Deadline>);

impl<'a> Sources<'a> {
    pub fn new(
        plan: &'a Plan,
        checkpoint: &Checkpoint,
        has_barriers: bool,
        playback: Option<&Playback>,
    ) -> Self {
        let reached = has_barriers.then(|| pacing::at_start(plan));
        let started = playback.map_or_else(Arrival::of_run, |playback| playback.started);
        let past = |(place, source): (usize, &Arc<SourcePlan>)| {
            Some((place, Past::of(source, checkpoint.source(&source.name), started.now)?))
        };
        Sources { plan, started, pasts: plan.sources().filter_map(past).collect(), reached }
    }

    pub fn history_began(&self, place: usize) -> Option<i64> {
        self.pasts.get(&place).map(|past| past.began)
    }

    pub fn pacing_for_sink(&self, place: usize) -> Option<Pacing> {
        self.reached.clone().map(|reached| Pacing::new(reached, place, Vec::new()))
    }

    pub fn spawn(&self, run: &mut Run, source: &Arc<SourcePlan>, own: Fittings) -> Result<(), Error> {
        let Fittings { place, outlets, keeper, identity, saved, seat, halted } = own;
        let (meter, is_live) = (run.meters[place].clone(), source.source.info().is_live);
        let live =
            |other: &usize| matches!(&self.plan.parts[*other], Part::Source(it) if it.source.info().is_live);
        let merged = pacing::merged_with(self.plan, place);
        // Nothing says when the rows of a file are due at a merge with a live source, so that one keeps ticking.
        let ticking = (!is_live && merged.iter().any(live)).then(|| run.demand.deadline());
        let (also_live, paced_by): (Vec<usize>, _) =
            merged.into_iter().partition(|other| is_live && live(other));
        let mut claims = Claims((!also_live.is_empty()).then(|| run.demand.merge()), ticking);
        claims.1.iter_mut().for_each(|deadline| deadline.set(i64::MIN));
        run.claims.push(claims);
        let subscription = run.surroundings.subscription(source);
        let is_followed = subscription.is_some();
        let saved_clock = saved.as_ref().map(|saved| saved.clock);
        let spooled = seat.as_ref().and_then(|seat| seat.spool.last_arrival);
        let (past, is_new) = (self.pasts.get(&place).cloned(), halted.is_none());
        let has_unread_history = past.as_ref().is_some_and(|past| !past.is_read);
        if is_new && source.history.is_some() && past.is_none() {
            let name = &source.name;
            tracing::warn!(
                "`{name}` has given rows before it had a history, so that is not read until a reset"
            );
        }
        let player = run.surroundings.playback().map(|it| it.player_for(source)).transpose()?.flatten();
        let taping =
            run.surroundings.recorder().map(|it| it.tape_for(source, self.started)).transpose()?.flatten();
        let needs_prelude = is_new && player.is_none();
        let mut heard = match (halted, player, subscription) {
            (Some(halted), ..) => {
                run.intakes.get(&source.name).inspect(|intake| intake.keep_headers_for(source));
                halted.heard
            }
            (None, Some(player), _) => {
                let (intake, heard) = Intake::play(run, source, player);
                run.intakes.insert(source.name.clone(), intake);
                Some(heard)
            }
            (None, None, Some(subscription)) => {
                let offset = saved.as_ref().and_then(|saved| saved.offset.as_ref());
                let follower = Follower::new(subscription, offset, meter.link().clone())?;
                let (intake, heard) = Intake::follow(run, source, follower);
                run.intakes.insert(source.name.clone(), intake);
                Some(heard)
            }
            (None, None, None) => {
                let last_arrival =
                    saved_clock.into_iter().chain(spooled).reduce(Arrival::later).filter(|_| is_live);
                let beginning = Beginning {
                    meter: meter.clone(),
                    clock: ListeningClock::new(self.started, last_arrival)
                        .awaiting_connection(source.drives_reports),
                    identity,
                    offset: saved.as_ref().filter(|_| seat.is_none()).and_then(|saved| saved.offset.clone()),
                    verifies_history: has_unread_history && seat.is_none(),
                    sent_past_offset: saved
                        .as_ref()
                        .map_or(0, |saved| saved.sent.saturating_sub(saved.count)),
                    seat,
                };
                let (intake, heard) = Intake::start(run, source, beginning)?;
                run.intakes.insert(source.name.clone(), intake);
                Some(heard)
            }
        };
        if let Some(past) = past.as_ref().filter(|_| needs_prelude)
            && let Some(intake) = run.intakes.remove(&source.name)
        {
            heard = heard.map(|live| intake.after_history(run, past, meter.clone(), live, keeper.saves()));
            run.intakes.insert(source.name.clone(), intake);
        }
        // Rows that were spooled before the first checkpoint keep their arrival too.
        let starts_early = spooled.is_some() || is_followed || has_unread_history;
        let first_clock = saved_clock.or(starts_early.then_some(Arrival::EARLIEST));
        let clock = Clock::new(is_live, source.time.is_some(), self.started, first_clock);
        let unread = SavedSource::unread(clock.saved());
        let saved = SavedSource { past: None, ..saved.unwrap_or(unread) };
        let mut stamper = Stamper::new(source.clone(), meter, clock, place, saved.count, past);
        stamper.is_resumable = keeper.saves();
        stamper.seal = source.is_exchange.then(|| exchange::seal_of(&self.plan.streams[source.output]));
        let driver = Driver {
            stamper,
            outlets,
            keeper,
            taping,
            pacing: match &self.reached {
                Some(reached) => Pacing::new(reached.clone(), place, paced_by),
                None => Pacing::new(watch::Sender::new(Vec::new()), place, Vec::new()),
            },
            stop_handle: run.stop_handle(),
            options: run.options,
            decoders: run.pools.workers.metrics().num_workers() + 1,
            place: saved,
        };
        run.tasks.spawn_on(driver.run(heard), &run.pools.workers);
        Ok(())
    }
}
