//! Stands between a live source and its driver, and gives the history first.
//!
//! The history is read only once the live source misses nothing, so that no row falls between the two. Live rows
//! wait meanwhile: in the spool, where they can be read again, or else here.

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

use super::delayed_rows::Stragglers;
use crate::checkpoint::Past;
use crate::data::arrival::Arrival;
use crate::data::source_event::{Content, Heard};
use crate::error::{Error, Flow, Halt};
use crate::event_time::sort::{self, Sort};
use crate::runtime::meter::Meter;

/// Past this, messages wait at their broker.
const MOST_HELD_BYTES: usize = 64 << 20;

/// A store that has not answered by then is as good as out of reach.
const LONGEST_VERIFYING: Duration = Duration::from_secs(3);

/// The first pause before the store is asked for stragglers. The pauses double until `overlap` has passed.
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// After `overlap`, how long a store that is down is waited for.
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);

pub struct Prelude {
    pub plan: Arc<SourcePlan>,
    pub history: History,
    pub past: Past,
    pub sort: Option<Sort>,
    pub meter: Arc<Meter>,
    pub io: Handle,
    pub stop: watch::Receiver<bool>,
    pub run_stop: watch::Receiver<bool>,
    /// The next run can have the live rows that this one does not get to.
    pub is_kept: bool,
}

/// For a source whose messages would be lost if the history then turned out to be at fault.
pub async fn verify(history: &History) -> Result<(), connector::Error> {
    let Some(store) = history.source.store() else { return Ok(()) };
    tokio::time::timeout(LONGEST_VERIFYING, store.verify()).await.unwrap_or(Ok(())).map_err(of_history)
}

fn of_history(error: connector::Error) -> connector::Error {
    match error {
        connector::Error::Changed(reason) => connector::Error::Changed(format!("its history: {reason}")),
        other => connector::Error::Input(format!("its history: {other}")),
    }
}

/// What the live source has given so far.
struct Held {
    live: mpsc::Receiver<Heard>,
    words: VecDeque<Heard>,
    bytes_left: usize,
}

impl Held {
    /// Resolves only if the live source has failed. Safe to cancel.
    async fn collect(&mut self) -> Halt {
        while self.bytes_left > 0 {
            let Some(word) = self.live.recv().await else { return Halt::Unplugged };
            self.bytes_left = match &word {
                Heard::Rows { content: Content::Messages(messages), .. } => {
                    self.bytes_left.saturating_sub(messages.iter().map(|it| it.weight()).sum())
                }
                Heard::Tick(_) => self.bytes_left,
                _ => 0,
            };
            self.words.pop_back_if(|last| matches!(last, Heard::Tick(_)));
            self.words.push_back(word);
        }
        std::future::pending().await
    }

    async fn next(&mut self) -> Option<Heard> {
        match self.words.pop_front() {
            None => self.live.recv().await,
            held => held,
        }
    }
}

impl Prelude {
    pub fn run(self, live: mpsc::Receiver<Heard>, driver: mpsc::Sender<Heard>) -> impl Future<Output = Flow> {
        let link = Link::new(&format!("{}.history", self.plan.name));
        self.meter.reads_history(Some(link.clone()));
        self.exchange(link, live, driver)
    }

    async fn exchange(self, link: Link, live: mpsc::Receiver<Heard>, driver: mpsc::Sender<Heard>) -> Flow {
        let holds = !self.is_kept && self.plan.source.info().recovery == Recovery::Spools;
        let mut held =
            Held { live, words: VecDeque::new(), bytes_left: if holds { MOST_HELD_BYTES } else { 0 } };
        let (mut connected, mut offset) = (0, self.past.offset.clone());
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
                read = self.read(link.clone(), &mut offset, buckets, &driver, |chunk| Heard::Past { chunk, arrival }) => read.map(|()| true),
                _ = stop.wait_for(|stop| *stop) => Ok(false),
            }
        };
        let is_whole = tokio::select! {
            is_whole = reading => is_whole?,
            halt = held.collect() => return Err(halt),
        };
        if is_whole {
            driver.send(Heard::Seam).await.map_err(|_| Halt::Unplugged)?;
            if self.history.source.store().is_some() {
                let asking = (link, offset, connected);
                self.relay_with_stragglers(asking, &mut held, &driver).await?;
            }
        }
        let leaves_rows = !is_whole && self.is_kept;
        while let Some(word) = held.next().await {
            let word = match word {
                Heard::End(_) if !is_whole => Heard::End(None),
                _ if leaves_rows => continue,
                word => word,
            };
            if driver.send(word).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Passes the live words on until the store has been asked for the last time, or the live source ends.
    async fn relay_with_stragglers(
        &self,
        (link, mut offset, connected): (Link, Option<Offset>, i64),
        held: &mut Held,
        driver: &mpsc::Sender<Heard>,
    ) -> Flow {
        let (began, overlap) = (Instant::now(), Duration::from_nanos(self.history.overlap.unsigned_abs()));
        let (sender, mut stored) = mpsc::channel(1);
        let asking = async move {
            let mut pause = FIRST_PAUSE;
            loop {
                sleep_until(began + pause.min(overlap)).await;
                let read = self.read(link.clone(), &mut offset, None, &sender, |chunk| chunk).await;
                if let Err(Halt::Failed(error)) = &read {
                    tracing::warn!("rows that reach the store late will be missed: {error}");
                }
                if read.is_err() || pause >= overlap {
                    return;
                }
                pause = 2 * pause.max(began.elapsed());
            }
        };
        let relaying = async {
            let mut stragglers = Stragglers::new(self.plan.clone(), self.history.clone(), connected);
            while !stragglers.is_full() {
                let word = tokio::select! {
                    chunk = stored.recv() => match chunk.map(|chunk| stragglers.among(chunk)).transpose()? {
                        // They take their place on the clock where the live rows have got to.
                        Some(Some(chunk)) => Heard::Past { chunk, arrival: Arrival::at(connected) },
                        Some(None) => continue,
                        None => break,
                    },
                    word = held.next() => match word {
                        Some(word @ (Heard::Rows { .. } | Heard::Tick(_))) => stragglers.watch(word),
                        last => {
                            held.words.extend(last);
                            break;
                        }
                    },
                };
                if driver.send(word).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        // Only the relaying ends it, so that no word is dropped on its way.
        let asking = async {
            tokio::time::timeout(overlap.saturating_add(LONGEST_OUTAGE), asking).await.ok();
            std::future::pending().await
        };
        tokio::select! {
            outcome = relaying => outcome,
            never = asking => never,
        }
    }

    /// Sends what the history has after `offset`, and moves that on.
    async fn read<T>(
        &self,
        link: Link,
        offset: &mut Option<Offset>,
        buckets: Option<Buckets>,
        onward: &mpsc::Sender<T>,
        wrap: impl Fn(Chunk) -> T,
    ) -> Flow {
        let (inputs, mut chunks) = mpsc::channel(1);
        // It is stopped by the end of this future, so one that returns has given everything.
        let never = watch::Sender::new(false);
        let feed = Feed::new(FeedParts {
            offset: offset.clone(),
            ..FeedParts::afresh(inputs, never.subscribe(), link)
        });
        let History { source, .. } = &self.history;
        let reading = match source.store() {
            Some(store) => {
                store.read(StoreQuery { since: self.history.since(self.past.began), buckets }, feed)
            }
            None => Box::pin(sort::read(source.clone(), feed, self.sort.clone())),
        };
        let reading = self.io.spawn(reading.in_current_span());
        while let Some(Input::Chunk(chunk)) = chunks.recv().await {
            offset.clone_from(&chunk.offset);
            onward.send(wrap(chunk)).await.map_err(|_| Halt::Unplugged)?;
        }
        Ok(reading
            .await?
            .map_err(|cause| Error::Source { name: self.plan.name.clone(), cause: of_history(cause) })?)
    }
}
