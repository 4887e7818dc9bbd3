//! The decode task. It decodes a source's chunks on the worker pool, several at once, and sends them on in order, with
//! barriers between them.

use std::collections::VecDeque;

use contextor_model::connector::{Chunk, Decoded, Message, Offset, Recovery, Trace};
use contextor_model::plan::SourcePlan;
use tokio::task::JoinHandle;

use super::positions::PositionAssigner;
use crate::channel::{OutputGates, Signal};
use crate::checkpoint::{CheckpointHandle, Snapshot, SourceSnapshot};
use crate::data::{Arrival, Batch, EventReceiver, Payload, Position, SourceEvent, position_at};
use crate::error::{Error, Result, TaskError};
use crate::event_time::RepeatedHour;
use crate::runtime::{RunOptions, SourceAlignment, StopHandle};
use crate::storage::RecordingWriter;

/// A source event whose chunks are being decoded.
pub enum Pending {
    Rows {
        task: JoinHandle<Vec<Decoded>>,
        work: u64,
        offset: Option<Offset>,
        arrival: Arrival,
        trace: Option<Trace>,
        /// The raw messages, if the run is recorded.
        messages: Option<Vec<Message>>,
    },
    Backfill {
        task: JoinHandle<Vec<Decoded>>,
        offset: Option<Offset>,
        arrival: Arrival,
    },
    Cutover,
    Tick(Arrival),
    End(Option<Arrival>),
    /// The ingest task has failed, and reports the error.
    Disconnected,
}

pub struct DecodeTask {
    pub assigner: PositionAssigner,
    /// The gates of the source's rows and of its rejects.
    pub gates: OutputGates,
    pub checkpoints: CheckpointHandle,
    pub recording: Option<RecordingWriter>,
    pub alignment: SourceAlignment,
    pub stop_handle: StopHandle,
    pub options: RunOptions,
    pub decoders: usize,
    /// The snapshot for a barrier that came now, except for the backfill state, which `assigner` holds.
    pub snapshot: SourceSnapshot,
}

/// A source between two plans.
pub struct StoppedSource {
    /// None if the source's input has ended.
    pub events: Option<EventReceiver>,
    pub snapshot: SourceSnapshot,
}

impl DecodeTask {
    pub async fn run(mut self, mut events: Option<EventReceiver>) -> Result<StoppedSource> {
        match &mut events {
            Some(queue) => {
                let has_ended = self.forward_events(queue).await?;
                events.take_if(|_| has_ended);
            }
            None => self.finish(None).await?,
        }
        self.snapshot.backfill = self.assigner.backfill;
        Ok(StoppedSource { events, snapshot: self.snapshot })
    }

    /// Sends rows until the task stops. Returns true if no events remain for a next plan.
    async fn forward_events(&mut self, events: &mut EventReceiver) -> Result<bool> {
        let (mut pending, mut stop, plan) =
            (VecDeque::new(), self.stop_handle.watch(), self.assigner.plan.clone());
        let swap_signal = self.checkpoints.swap_signal();
        let mut swap = swap_signal.subscribe();
        let stop_after = self.options.stop_after.map(|rows| self.snapshot.sent.saturating_add(rows));
        self.send([None, None], self.assigner.frontier()).await?;
        loop {
            if self.checkpoints.is_barrier_pending() {
                self.on_barrier(Signal::Barrier, self.assigner.frontier()).await?;
            }
            let is_retiring = swap.borrow_and_update().as_ref().map(|it| it.retiring.contains(&plan.name));
            let is_stopping = is_retiring == Some(false);
            if is_stopping && pending.is_empty() {
                return self.on_barrier(Signal::Stop, self.assigner.frontier()).await.map(|()| false);
            }
            let receives =
                !is_stopping && !matches!(pending.back(), Some(Pending::End(_) | Pending::Disconnected));
            let is_ahead = !*stop.borrow_and_update() && is_retiring.is_none() && self.alignment.is_ahead();
            let (next, mut decoded) = tokio::select! {
                biased;
                event = events.recv(), if receives && pending.len() < self.decoders => {
                    pending.push_back(start_decoding(event, &plan, self.recording.is_some()));
                    continue;
                }
                Some(first) = first_of(&mut pending), if !is_ahead => first?,
                asked = self.checkpoints.barrier_pending() => {
                    asked?;
                    continue;
                }
                _ = swap.changed() => continue,
                () = self.alignment.moved(), if is_ahead => continue,
                _ = stop.changed(), if is_ahead => continue,
            };
            self.checkpoints.notify_activity();
            let mut repeated = RepeatedHour::default();
            if let Pending::Rows { arrival, .. } = next {
                let arrival = plan.source.info().is_live.then_some(arrival.as_time());
                decoded.iter_mut().try_for_each(|rows| {
                    self.snapshot.repeated_hour.resolve(&mut repeated, rows, &plan, arrival)
                })?;
            }
            self.record(&next, &decoded)?;
            match next {
                Pending::Rows { work, offset, arrival, mut trace, .. } => {
                    for decoded in decoded {
                        let rows = self.assigner.assign(decoded, arrival, trace.take())?;
                        if let Some(frontier) = self.send_chunk(rows, stop_after).await? {
                            self.stop_handle.stop();
                            return self.on_barrier(Signal::Stop, frontier).await.map(|()| true);
                        }
                    }
                    self.end_chunk(work);
                    self.snapshot.offset = offset;
                    self.snapshot.repeated_hour.extend(repeated);
                }
                Pending::Backfill { offset, arrival, .. } => {
                    for decoded in decoded {
                        let rows = self.assigner.assign_backfill(decoded, offset.clone(), arrival)?;
                        if let Some(frontier) = self.send_chunk(rows, stop_after).await? {
                            self.stop_handle.stop();
                            return self.on_barrier(Signal::Stop, frontier).await.map(|()| true);
                        }
                    }
                    self.end_chunk(0);
                }
                Pending::Cutover => {
                    self.assigner.end_backfill()?;
                    self.advance_frontier().await?;
                }
                Pending::Tick(arrival) => {
                    self.assigner.clock.reach(arrival);
                    self.assigner.meter.clear_lag();
                    self.advance_frontier().await?;
                }
                Pending::End(arrival) => return self.finish(arrival).await.map(|()| true),
                Pending::Disconnected => return Err(TaskError::Disconnected),
            }
        }
    }

    fn end_chunk(&mut self, work: u64) {
        self.assigner.meter.add_work(work);
        (self.snapshot.clock, self.snapshot.count) = (self.assigner.clock.saved(), self.assigner.count());
    }

    /// Tells the readers that the stream clock has moved without a row.
    async fn advance_frontier(&mut self) -> Result {
        self.snapshot.clock = self.assigner.clock.saved();
        self.send([None, None], self.assigner.frontier()).await
    }

    fn record(&mut self, next: &Pending, decoded: &[Decoded]) -> Result<(), Error> {
        let Some(recording) = &mut self.recording else { return Ok(()) };
        match next {
            Pending::Rows { arrival, messages, .. } => recording.rows(*arrival, messages.as_deref(), decoded),
            Pending::Backfill { arrival, .. } => recording.backfill(*arrival, decoded),
            Pending::Tick(arrival) => recording.tick(*arrival),
            Pending::End(arrival) => recording.end(*arrival),
            Pending::Cutover | Pending::Disconnected => Ok(()),
        }
    }

    /// Sends the last signal. That is `Stop`, which closes no window, if a later run or plan resumes the source.
    async fn finish(&mut self, arrival: Option<Arrival>) -> Result {
        self.assigner.meter.clear_lag();
        let is_retired = self.checkpoints.is_retiring(&self.assigner.plan.name);
        if is_retired || self.checkpoints.is_stateful() && self.stop_handle.is_stopping() {
            return self.on_barrier(Signal::Stop, self.assigner.frontier()).await;
        }
        arrival.inspect(|arrival| self.assigner.clock.end(*arrival));
        self.snapshot.clock = self.assigner.clock.saved();
        self.on_barrier(Signal::End, Position::after(self.assigner.clock.now())).await
    }

    async fn on_barrier(&mut self, signal: Signal, frontier: Position) -> Result {
        let backfill = self.assigner.backfill.as_ref().filter(|_| self.checkpoints.is_stateful()).cloned();
        let snapshot = SourceSnapshot { backfill, ..self.snapshot.clone() };
        self.checkpoints
            .acknowledge(signal, vec![(self.assigner.plan.name.clone(), Snapshot::Source(snapshot))]);
        self.gates.send(vec![None, None], frontier, Some(signal)).await
    }

    async fn send(&mut self, rows: [Option<Batch>; 2], frontier: Position) -> Result {
        self.gates.send(rows.into(), frontier, None).await?;
        self.alignment.has_reached(frontier);
        Ok(())
    }

    /// Sends a chunk's rows, except those that an earlier run has sent. `barrier_every` and `stop_after` can split the
    /// chunk. Returns the frontier if the source is to stop there.
    async fn send_chunk(
        &mut self,
        mut rows: [Option<Batch>; 2],
        stop_after: Option<u64>,
    ) -> Result<Option<Position>> {
        let end = self.assigner.count();
        if self.snapshot.sent > self.snapshot.count {
            self.assigner.split_before(&mut rows, self.snapshot.sent);
        }
        let SourcePlan { source, history, .. } = &*self.assigner.plan;
        let can_cut = !self.checkpoints.is_stateful()
            || source.info().recovery == Recovery::Rereads && history.is_none();
        let next_barrier = |sent: u64| self.options.barrier_every.map(|every| (sent / every + 1) * every);
        let next_cut =
            |sent| next_barrier(sent).into_iter().chain(stop_after).min().filter(|cut| *cut <= end);
        let cuts: Vec<u64> = std::iter::successors(next_cut(self.snapshot.sent), |cut| {
            next_cut(*cut).filter(|next| next > cut)
        })
        .collect();
        for cut in cuts.into_iter().filter(|_| can_cut) {
            let leading = self.assigner.split_before(&mut rows, cut);
            let Some(frontier) = leading.iter().flatten().map(|it| position_at(it, it.len() - 1)).max()
            else {
                continue;
            };
            self.send(leading, frontier).await?;
            self.snapshot.sent = cut;
            if stop_after == Some(cut) {
                return Ok(Some(frontier));
            }
            self.checkpoints.request_barrier();
            self.checkpoints.barrier_pending().await?;
            self.on_barrier(Signal::Barrier, frontier).await?;
        }
        self.snapshot.sent = self.snapshot.sent.max(end);
        if stop_after.is_some_and(|max| end >= max) {
            self.stop_handle.stop();
        }
        self.send(rows, self.assigner.frontier()).await.map(|()| None)
    }
}

fn start_decoding(event: Option<SourceEvent>, plan: &SourcePlan, is_recorded: bool) -> Pending {
    match event {
        Some(SourceEvent::Rows { payload: Payload::Chunk(chunk), offset, arrival }) => {
            let Chunk { work, decode, trace, messages, .. } = chunk;
            let task = tokio::spawn(async move { vec![decode()] });
            Pending::Rows { task, work, offset, arrival, trace, messages }
        }
        Some(SourceEvent::Rows { payload: Payload::Messages(mut messages), offset, arrival }) => {
            messages.iter_mut().for_each(|message| message.arrival = Some(arrival.as_time()));
            let (source, work) = (plan.source.clone(), messages.len() as u64);
            let recorded = is_recorded.then(|| messages.clone());
            let decoding =
                async move { source.decode(&messages).into_iter().map(|it| (it.decode)()).collect() };
            let task = tokio::spawn(decoding);
            Pending::Rows { task, work, offset, arrival, trace: None, messages: recorded }
        }
        Some(SourceEvent::Backfill { chunk: Chunk { decode, offset, .. }, arrival }) => {
            Pending::Backfill { task: tokio::spawn(async move { vec![decode()] }), offset, arrival }
        }
        Some(SourceEvent::Cutover) => Pending::Cutover,
        Some(SourceEvent::Tick(arrival)) => Pending::Tick(arrival),
        Some(SourceEvent::End(arrival)) => Pending::End(arrival),
        None => Pending::Disconnected,
    }
}

/// Removes the oldest event once its chunks are decoded. Safe to cancel.
async fn first_of(pending: &mut VecDeque<Pending>) -> Option<Result<(Pending, Vec<Decoded>)>> {
    let decoded = match pending.front_mut()? {
        Pending::Rows { task, .. } | Pending::Backfill { task, .. } => task.await,
        _ => Ok(Vec::new()),
    };
    let first = pending.pop_front()?;
    Some(decoded.map(|decoded| (first, decoded)).map_err(Into::into))
}
