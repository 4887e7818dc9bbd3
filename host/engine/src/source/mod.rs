//! Runs one source. Its connector delivers to a listener, the listener to a driver, through a spool if the
//! source needs one, and the driver to the streams.

mod backfill;
mod clock;
mod decode_task;
mod ingest_task;
mod ingestion;
mod positions;
mod shared;
mod suspension;

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::plan::{Part, Plan, SourcePlan};
use tokio::sync::{mpsc, watch};

use self::clock::{Clock, ListeningClock};
use self::decode_task::Driver;
pub use self::decode_task::HaltedSource;
use self::ingestion::Beginning;
pub use self::ingestion::Ingestion;
use self::positions::Stamper;
use self::shared::Follower;
pub use self::shared::{SharedSource, Subscription, Unread};
use crate::channel::Outlets;
use crate::checkpoint::{Checkpoint, Keeper, Past, SavedSource};
use crate::data::arrival::Arrival;
use crate::data::order::Stamp;
use crate::data::source_event::Heard;
use crate::error::{Error, Flow};
use crate::exchange;
use crate::runtime::alignment::{self, Pacing};
use crate::runtime::meter::Meter;
use crate::runtime::options::RunOptions;
use crate::runtime::tick_demand::{Deadline, Merge};
use crate::storage::recording::{Playback, Recorder};
use crate::storage::spool::Seat;

/// What the sources of one plan share.
pub struct Sources<'a> {
    plan: &'a Plan,
    options: RunOptions,
    playback: Option<&'a Playback>,
    recorder: Option<&'a Recorder>,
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
    pub meter: Arc<Meter>,
    pub outlets: Outlets,
    pub keeper: Keeper,
    pub identity: Option<String>,
    pub saved: Option<SavedSource>,
    pub seat: Option<Seat>,
    pub subscription: Option<Subscription>,
    /// If its intake is running already.
    pub halted: Option<HaltedSource>,
}

impl Fittings {
    /// The arrival of the last message that an earlier run left in the spool.
    fn last_spooled(&self) -> Option<Arrival> {
        self.seat.as_ref()?.spool.last_arrival
    }
}

/// What one source asks of the others' clocks, for as long as its plan runs.
#[expect(dead_code, reason = "they work by being held")]
pub struct Claims(Option<Merge>, Option<Deadline>);

impl<'a> Sources<'a> {
    pub fn new(
        plan: &'a Plan,
        checkpoint: &Checkpoint,
        has_barriers: bool,
        options: RunOptions,
        playback: Option<&'a Playback>,
        recorder: Option<&'a Recorder>,
    ) -> Self {
        let reached = has_barriers.then(|| alignment::at_start(plan));
        let started = playback.map_or_else(Arrival::of_run, |playback| playback.started);
        let past = |(place, source): (usize, &Arc<SourcePlan>)| {
            Some((place, Past::of(source, checkpoint.source(&source.name), started.now)?))
        };
        Sources {
            plan,
            options,
            playback,
            recorder,
            started,
            pasts: plan.sources().filter_map(past).collect(),
            reached,
        }
    }

    pub fn history_began(&self, place: usize) -> Option<i64> {
        self.pasts.get(&place).map(|past| past.began)
    }

    pub fn pacing_for_sink(&self, place: usize) -> Option<Pacing> {
        self.reached.clone().map(|reached| Pacing::new(reached, place, Vec::new()))
    }

    /// Starts the source's ingest side unless it is running already, and returns its decode task.
    pub fn start(
        &self,
        ingestion: &mut Ingestion,
        source: &Arc<SourcePlan>,
        mut setup: Fittings,
    ) -> Result<impl Future<Output = Flow<HaltedSource>> + use<>, Error> {
        let (place, is_live) = (setup.place, source.source.info().is_live);
        let live =
            |other: &usize| matches!(&self.plan.parts[*other], Part::Source(it) if it.source.info().is_live);
        let merged = alignment::merged_with(self.plan, place);
        // Nothing says when the rows of a file are due at a merge with a live source, so that one keeps ticking.
        let mut ticking = (!is_live && merged.iter().any(live)).then(|| ingestion.demand.deadline());
        ticking.iter_mut().for_each(|deadline| deadline.set(i64::MIN));
        let (also_live, paced_by): (Vec<usize>, _) =
            merged.into_iter().partition(|other| is_live && live(other));
        ingestion.claims.push(Claims((!also_live.is_empty()).then(|| ingestion.demand.merge()), ticking));

        let past = self.pasts.get(&place).cloned();
        if setup.halted.is_none() && source.history.is_some() && past.is_none() {
            let name = &source.name;
            tracing::warn!(
                "`{name}` has given rows before it had a history, so that is not read until a reset"
            );
        }
        let player = self.playback.map(|it| it.player_for(source)).transpose()?.flatten();
        let taping = self.recorder.map(|it| it.tape_for(source, self.started)).transpose()?.flatten();
        // Rows that were spooled before the first checkpoint keep their arrival too.
        let starts_early = setup.last_spooled().is_some()
            || setup.subscription.is_some()
            || past.as_ref().is_some_and(|past| !past.is_read);
        let heard = match (setup.halted.take(), player) {
            (Some(halted), _) => {
                ingestion.intakes.get(&source.name).inspect(|intake| intake.keep_headers_for(source));
                halted.heard
            }
            (None, Some(player)) => Some(ingestion.play(source, player)),
            (None, None) => Some(self.start_connector(ingestion, source, &setup)?),
        };

        let Fittings { meter, outlets, keeper, saved, .. } = setup;
        let first_clock =
            saved.as_ref().map(|saved| saved.clock).or(starts_early.then_some(Arrival::EARLIEST));
        let clock = Clock::new(is_live, source.time.is_some(), self.started, first_clock);
        let saved = SavedSource { past: None, ..saved.unwrap_or(SavedSource::unread(clock.saved())) };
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
            stop_handle: ingestion.stop_handle.clone(),
            options: self.options,
            decoders: ingestion.pools.workers.metrics().num_workers() + 1,
            place: saved,
        };
        Ok(driver.run(heard))
    }

    /// Runs the source's connector, or follows the shared source that runs it. Any backfill comes first.
    fn start_connector(
        &self,
        ingestion: &mut Ingestion,
        source: &Arc<SourcePlan>,
        setup: &Fittings,
    ) -> Result<mpsc::Receiver<Heard>, Error> {
        let Fittings { meter, saved, seat, .. } = setup;
        let (past, offset) =
            (self.pasts.get(&setup.place), saved.as_ref().and_then(|saved| saved.offset.as_ref()));
        let live = if let Some(subscription) = setup.subscription.clone() {
            ingestion.follow(source, Follower::new(subscription, offset, meter.link().clone())?)
        } else {
            let arrivals = saved.iter().map(|saved| saved.clock).chain(setup.last_spooled());
            let last_arrival = arrivals.reduce(Arrival::later).filter(|_| source.source.info().is_live);
            let beginning = Beginning {
                meter: meter.clone(),
                clock: ListeningClock::new(self.started, last_arrival)
                    .awaiting_connection(source.drives_reports),
                identity: setup.identity.clone(),
                offset: offset.filter(|_| seat.is_none()).cloned(),
                verifies_history: past.is_some_and(|past| !past.is_read) && seat.is_none(),
                sent_past_offset: saved.as_ref().map_or(0, |saved| saved.sent.saturating_sub(saved.count)),
                seat: seat.clone(),
                is_recorded: self.recorder.is_some(),
            };
            ingestion.start(source, beginning)?
        };
        Ok(match past {
            Some(past) => {
                ingestion.after_history(&source.name, past, meter.clone(), live, setup.keeper.saves())
            }
            None => live,
        })
    }
}
