//! The backfill reader. It sits between a live source's ingest task and its decode task, and sends the history first.
//!
//! The history is read only once the live source is connected, so that no row falls between the two. Live rows wait
//! meanwhile: in the spool, at a source that can read them again, or else in memory here.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::{
    self, Buckets, Chunk, Connection, Feed, FeedParts, Input, Link, Offset, Recovery, StoreQuery,
};
use contextor_model::plan::{History, SourcePlan};
use contextor_model::time::wall_clock;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::delayed_rows::DelayedRows;
use crate::checkpoint::BackfillState;
use crate::data::{Arrival, EventReceiver, EventSender, Payload, SourceEvent};
use crate::error::{Error, Result, TaskError};
use crate::event_time::sort::{self, Sort};
use crate::runtime::{Meter, StopSignal};

/// The most bytes of live messages that wait in memory. Further messages wait at their broker.
const MAX_HELD_BYTES: usize = 64 << 20;

/// A store that has not answered within this time counts as unreachable, which is no reason to refuse the start.
const VERIFY_TIMEOUT: Duration = Duration::from_secs(3);

/// The first pause before the store is queried for delayed rows. The pauses double until `overlap` has passed.
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// How long after `overlap` to wait for a store that is down.
const MAX_OUTAGE: Duration = Duration::from_secs(600);

pub struct BackfillReader {
    pub plan: Arc<SourcePlan>,
    pub history: History,
    pub backfill: BackfillState,
    pub sort: Option<Sort>,
    pub meter: Arc<Meter>,
    pub io: Handle,
    pub stop: StopSignal,
    pub run_stop: StopSignal,
    /// Whether the next run can still get the live rows that this run does not reach.
    pub is_kept: bool,
}

/// Checks the history before the source connects, for a source that would lose messages if the backfill then failed.
pub async fn verify(history: &History) -> Result<(), connector::Error> {
    let Some(store) = history.source.store() else { return Ok(()) };
    tokio::time::timeout(VERIFY_TIMEOUT, store.verify()).await.unwrap_or(Ok(())).map_err(of_history)
}

fn of_history(error: connector::Error) -> connector::Error {
    match error {
        connector::Error::Changed(reason) => connector::Error::Changed(format!("its history: {reason}")),
        other => connector::Error::Input(format!("its history: {other}")),
    }
}

/// The live source's events, which wait for the end of the backfill.
struct HeldEvents {
    live: EventReceiver,
    events: VecDeque<SourceEvent>,
    bytes_left: usize,
}

impl HeldEvents {
    /// Resolves only if the live source has failed. Safe to cancel.
    async fn collect(&mut self) -> TaskError {
        while self.bytes_left > 0 {
            let Some(event) = self.live.recv().await else { return TaskError::Disconnected };
            self.bytes_left = match &event {
                SourceEvent::Rows { payload: Payload::Messages(messages), .. } => {
                    self.bytes_left.saturating_sub(messages.iter().map(|it| it.weight()).sum())
                }
                SourceEvent::Tick(_) => self.bytes_left,
                _ => 0,
            };
            self.events.pop_back_if(|last| matches!(last, SourceEvent::Tick(_)));
            self.events.push_back(event);
        }
        std::future::pending().await
    }

    async fn next(&mut self) -> Option<SourceEvent> {
        match self.events.pop_front() {
            None => self.live.recv().await,
            held => held,
        }
    }
}

impl BackfillReader {
    pub fn run(self, live: EventReceiver, onward: EventSender) -> impl Future<Output = Result> {
        let link = Link::new(&format!("{}.history", self.plan.name));
        self.meter.set_backfill_link(Some(link.clone()));
        self.forward(link, live, onward)
    }

    async fn forward(self, link: Link, live: EventReceiver, onward: EventSender) -> Result {
        let holds = !self.is_kept && self.plan.source.info().recovery == Recovery::Spools;
        let mut held =
            HeldEvents { live, events: VecDeque::new(), bytes_left: if holds { MAX_HELD_BYTES } else { 0 } };
        let (mut connected, mut offset) = (0, self.backfill.offset.clone());
        let reading = async {
            let has_addresses = !self.plan.source.info().addresses.is_empty();
            let (mut states, mut stop) = (self.meter.link().watch(), self.stop.clone());
            tokio::select! {
                biased;
                _ = states.wait_for(|state| *state == Connection::Up || !has_addresses) => {}
                _ = stop.wait_for(|stop| *stop) => return Ok(false),
            }
            connected = wall_clock();
            let buckets = self.plan.buckets().and_then(|buckets| self.history.own(buckets));
            let arrival = Arrival::of_run();
            // A swap waits for the history, as the rows that are held here must not overtake it.
            let mut stop = if holds { self.run_stop.clone() } else { stop };
            tokio::select! {
                read = self.read(link.clone(), &mut offset, buckets, &onward, |chunk| SourceEvent::Backfill { chunk, arrival }) => read.map(|()| true),
                _ = stop.wait_for(|stop| *stop) => Ok(false),
            }
        };
        let is_whole = tokio::select! {
            is_whole = reading => is_whole?,
            error = held.collect() => return Err(error),
        };
        if is_whole {
            onward.send(SourceEvent::Cutover).await.map_err(|_| TaskError::Disconnected)?;
            if self.history.source.store().is_some() {
                let asking = (link, offset, connected);
                self.forward_with_delayed_rows(asking, &mut held, &onward).await?;
            }
        }
        let leaves_rows = !is_whole && self.is_kept;
        while let Some(event) = held.next().await {
            let event = match event {
                SourceEvent::End(_) if !is_whole => SourceEvent::End(None),
                _ if leaves_rows => continue,
                event => event,
            };
            if onward.send(event).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Forwards live events and delayed rows, until the last query of the store or the end of the live source.
    async fn forward_with_delayed_rows(
        &self,
        (link, mut offset, connected): (Link, Option<Offset>, i64),
        held: &mut HeldEvents,
        onward: &EventSender,
    ) -> Result {
        let (began, overlap) = (Instant::now(), Duration::from_nanos(self.history.overlap.unsigned_abs()));
        let (sender, mut stored) = mpsc::channel(1);
        let asking = async move {
            let mut pause = FIRST_PAUSE;
            loop {
                sleep_until(began + pause.min(overlap)).await;
                let read = self.read(link.clone(), &mut offset, None, &sender, |chunk| chunk).await;
                if let Err(TaskError::Failed(error)) = &read {
                    tracing::warn!("rows that reach the store late will be missed: {error}");
                }
                if read.is_err() || pause >= overlap {
                    return;
                }
                pause = 2 * pause.max(began.elapsed());
            }
        };
        let forwarding = async {
            let mut delayed = DelayedRows::new(self.plan.clone(), self.history.clone(), connected);
            while !delayed.is_full() {
                let event = tokio::select! {
                    chunk = stored.recv() => match chunk.map(|chunk| delayed.among(chunk)).transpose()? {
                        // Delayed rows go wherever the live rows have brought the stream clock.
                        Some(Some(chunk)) => SourceEvent::Backfill { chunk, arrival: Arrival::at(connected) },
                        Some(None) => continue,
                        None => break,
                    },
                    event = held.next() => match event {
                        Some(event @ (SourceEvent::Rows { .. } | SourceEvent::Tick(_))) => delayed.watch(event),
                        last => {
                            held.events.extend(last);
                            break;
                        }
                    },
                };
                if onward.send(event).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        // Only `forwarding` may end the select, so that no event is dropped on its way.
        let asking = async {
            tokio::time::timeout(overlap.saturating_add(MAX_OUTAGE), asking).await.ok();
            std::future::pending().await
        };
        tokio::select! {
            outcome = forwarding => outcome,
            never = asking => never,
        }
    }

    /// Sends the history's rows after `offset`, and advances `offset`.
    async fn read<T>(
        &self,
        link: Link,
        offset: &mut Option<Offset>,
        buckets: Option<Buckets>,
        sender: &mpsc::Sender<T>,
        wrap: impl Fn(Chunk) -> T,
    ) -> Result {
        let (inputs, mut chunks) = mpsc::channel(1);
        // The connector is stopped only by dropping this future, so a connector that returns has given all its rows.
        let never = watch::Sender::new(false);
        let feed = Feed::new(FeedParts {
            offset: offset.clone(),
            ..FeedParts::from_start(inputs, never.subscribe(), link)
        });
        let History { source, .. } = &self.history;
        let reading = match source.store() {
            Some(store) => {
                store.read(StoreQuery { since: self.history.since(self.backfill.began), buckets }, feed)
            }
            None => Box::pin(sort::read(source.clone(), feed, self.sort.clone())),
        };
        let reading = self.io.spawn(reading.in_current_span());
        while let Some(Input::Chunk(chunk)) = chunks.recv().await {
            offset.clone_from(&chunk.offset);
            sender.send(wrap(chunk)).await.map_err(|_| TaskError::Disconnected)?;
        }
        Ok(reading.await?.map_err(|cause| Error::of_source(&self.plan.name, of_history(cause)))?)
    }
}
