//! Sources. A connector delivers to an ingest task, which stamps arrivals. The ingest task sends to a decode task,
//! through a spool if the source cannot rewind. The decode task makes batches, and injects barriers.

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
use tokio::sync::watch;

use self::clock::{IngestClock, StreamClock};
use self::decode_task::DecodeTask;
pub use self::decode_task::StoppedSource;
use self::ingestion::IngestSetup;
pub use self::ingestion::Ingestion;
use self::positions::PositionAssigner;
use self::shared::SharedSourceReader;
pub use self::shared::{SharedSource, Subscription, WhenFull};
use crate::channel::OutputGates;
use crate::checkpoint::{BackfillState, Checkpoint, CheckpointHandle, SourceSnapshot};
use crate::data::{Arrival, EventReceiver, Position};
use crate::error::{Error, Result};
use crate::exchange;
use crate::runtime::{Deadline, MergeGuard, Meter, RunOptions, SourceAlignment, alignment};
use crate::storage::{Playback, Recorder, SpoolCursor};

/// Starts the sources of one plan.
pub struct SourceBuilder<'a> {
    plan: &'a Plan,
    options: RunOptions,
    playback: Option<&'a Playback>,
    recorder: Option<&'a Recorder>,
    started: Arrival,
    /// The state of each source that has a history, by the source's index among the plan's parts.
    backfills: BTreeMap<usize, BackfillState>,
    /// The frontier of each part, for source alignment. None if no barriers flow.
    reached: Option<watch::Sender<Vec<Position>>>,
}

/// What one source is started with.
pub struct SourceSetup {
    /// The source's index among the plan's parts.
    pub index: usize,
    pub meter: Arc<Meter>,
    pub gates: OutputGates,
    pub checkpoints: CheckpointHandle,
    pub identity: Option<String>,
    pub saved: Option<SourceSnapshot>,
    pub cursor: Option<SpoolCursor>,
    pub subscription: Option<Subscription>,
    /// What the previous plan left, if the source's ingest task is still running.
    pub stopped: Option<StoppedSource>,
}

impl SourceSetup {
    /// The arrival of the last message that an earlier run left in the spool.
    fn last_spooled(&self) -> Option<Arrival> {
        self.cursor.as_ref()?.spool.last_arrival
    }
}

/// Keeps the other live sources ticking for this source's merges, for as long as its plan runs.
#[expect(dead_code, reason = "these are guards, which release their requests when dropped")]
pub struct TickRequests(Option<MergeGuard>, Option<Deadline>);

impl<'a> SourceBuilder<'a> {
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
        let backfill = |(index, source): (usize, &Arc<SourcePlan>)| {
            Some((index, BackfillState::of(source, checkpoint.source(&source.name), started.now)?))
        };
        SourceBuilder {
            plan,
            options,
            playback,
            recorder,
            started,
            backfills: plan.sources().filter_map(backfill).collect(),
            reached,
        }
    }

    pub fn backfill_began(&self, index: usize) -> Option<i64> {
        self.backfills.get(&index).map(|backfill| backfill.began)
    }

    pub fn alignment_for_sink(&self, index: usize) -> Option<SourceAlignment> {
        self.reached.clone().map(|reached| SourceAlignment::new(reached, index, Vec::new()))
    }

    /// Starts the source's ingest side unless it is running already, and returns its decode task.
    pub fn start(
        &self,
        ingestion: &mut Ingestion,
        source: &Arc<SourcePlan>,
        mut setup: SourceSetup,
    ) -> Result<impl Future<Output = Result<StoppedSource>> + use<>, Error> {
        let (index, is_live) = (setup.index, source.source.info().is_live);
        let live =
            |other: &usize| matches!(&self.plan.parts[*other], Part::Source(it) if it.source.info().is_live);
        let merged = alignment::merged_with(self.plan, index);
        // Nothing says when a file's rows are due at a merge with a live source, so the live source keeps ticking.
        let mut ticking = (!is_live && merged.iter().any(live)).then(|| ingestion.demand.deadline());
        ticking.iter_mut().for_each(|deadline| deadline.set(i64::MIN));
        let (also_live, aligned_with): (Vec<usize>, _) =
            merged.into_iter().partition(|other| is_live && live(other));
        ingestion
            .tick_requests
            .push(TickRequests((!also_live.is_empty()).then(|| ingestion.demand.merge()), ticking));

        let backfill = self.backfills.get(&index).cloned();
        if setup.stopped.is_none() && source.history.is_some() && backfill.is_none() {
            let name = &source.name;
            tracing::warn!(
                "`{name}` has given rows before it had a history, so that is not read until a reset"
            );
        }
        let player = self.playback.map(|it| it.player_for(source)).transpose()?.flatten();
        let recording = self.recorder.map(|it| it.writer_for(source, self.started)).transpose()?.flatten();
        // Rows that were spooled before the first checkpoint keep their arrival too.
        let starts_early = setup.last_spooled().is_some()
            || setup.subscription.is_some()
            || backfill.as_ref().is_some_and(|backfill| !backfill.is_read);
        let events = match (setup.stopped.take(), player) {
            (Some(stopped), _) => {
                ingestion.sources.get(&source.name).inspect(|ingest| ingest.keep_headers_for(source));
                stopped.events
            }
            (None, Some(player)) => Some(ingestion.play(source, player)),
            (None, None) => Some(self.start_connector(ingestion, source, &setup)?),
        };

        let SourceSetup { meter, gates, checkpoints, saved, .. } = setup;
        let first_clock =
            saved.as_ref().map(|saved| saved.clock).or(starts_early.then_some(Arrival::EARLIEST));
        let clock = StreamClock::new(is_live, source.time.is_some(), self.started, first_clock);
        let saved =
            SourceSnapshot { backfill: None, ..saved.unwrap_or(SourceSnapshot::unread(clock.saved())) };
        let mut assigner = PositionAssigner::new(source.clone(), meter, clock, index, saved.count, backfill);
        assigner.is_resumable = checkpoints.is_stateful();
        assigner.layout_hash =
            source.is_exchange.then(|| exchange::layout_hash(&self.plan.streams[source.output]));
        let decode_task = DecodeTask {
            assigner,
            gates,
            checkpoints,
            recording,
            alignment: match &self.reached {
                Some(reached) => SourceAlignment::new(reached.clone(), index, aligned_with),
                None => SourceAlignment::new(watch::Sender::new(Vec::new()), index, Vec::new()),
            },
            stop_handle: ingestion.stop_handle.clone(),
            options: self.options,
            decoders: ingestion.pools.workers.metrics().num_workers() + 1,
            snapshot: saved,
        };
        Ok(decode_task.run(events))
    }

    /// Runs the source's connector, or follows the shared source that runs it. Any backfill comes first.
    fn start_connector(
        &self,
        ingestion: &mut Ingestion,
        source: &Arc<SourcePlan>,
        setup: &SourceSetup,
    ) -> Result<EventReceiver, Error> {
        let SourceSetup { meter, saved, cursor, .. } = setup;
        let (backfill, offset) =
            (self.backfills.get(&setup.index), saved.as_ref().and_then(|saved| saved.offset.as_ref()));
        let live = if let Some(subscription) = setup.subscription.clone() {
            ingestion.follow(source, SharedSourceReader::new(subscription, offset, meter.link().clone())?)
        } else {
            let arrivals = saved.iter().map(|saved| saved.clock).chain(setup.last_spooled());
            let last_arrival = arrivals.reduce(Arrival::later).filter(|_| source.source.info().is_live);
            let ingest_setup = IngestSetup {
                meter: meter.clone(),
                clock: IngestClock::new(self.started, last_arrival)
                    .awaiting_connection(source.drives_reports),
                identity: setup.identity.clone(),
                offset: offset.filter(|_| cursor.is_none()).cloned(),
                verifies_history: backfill.is_some_and(|backfill| !backfill.is_read) && cursor.is_none(),
                sent_past_offset: saved.as_ref().map_or(0, |saved| saved.sent.saturating_sub(saved.count)),
                cursor: cursor.clone(),
                is_recorded: self.recorder.is_some(),
            };
            ingestion.start(source, ingest_setup)?
        };
        Ok(match backfill {
            Some(backfill) => ingestion.backfill_before(
                &source.name,
                backfill,
                meter.clone(),
                live,
                setup.checkpoints.is_stateful(),
            ),
            None => live,
        })
    }
}
