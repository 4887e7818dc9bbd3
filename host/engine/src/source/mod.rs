//! Drives one source: decodes its chunks on the worker pool, several at once, and sends them on in order.

mod clock;
mod stamper;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::connector::{Chunk, Decoded, Feed, FeedParts, Input, Link};
use contextor_model::plan::SourcePlan;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub use self::clock::Clock;
use self::clock::{Arrival, TICK};
use self::stamper::Stamper;
use crate::edge::{Outlets, Signal};
use crate::error::{Error, Flow};
use crate::meter::Meter;
use crate::order::Stamp;

/// After a stop, how long a reading thread has to hand over what it holds.
const LAST_CALL: Duration = Duration::from_millis(20);

/// What the sources of one run share.
#[derive(Clone)]
pub struct Shared {
    pub io: Handle,
    pub started: i64,
    pub stop: watch::Receiver<bool>,
    /// How many barriers have been asked for. Every source sends each.
    pub barriers: watch::Sender<u64>,
    pub barrier_every: Option<u64>,
    /// A live source has sent rows, which a merge holds until the other live sources say what time it is.
    pub live_rows: watch::Sender<()>,
    pub decoders: usize,
}

struct Decoding {
    task: JoinHandle<Decoded>,
    arrival: Arrival,
    work: u64,
}

pub struct Driver {
    stamper: Stamper,
    outlets: Outlets,
    shared: Shared,
    decoding: VecDeque<Decoding>,
    barriers_sent: u64,
    rows_since_barrier: u64,
}

impl Driver {
    /// `outlets` are the rows' and the rejects'.
    pub fn new(
        plan: Arc<SourcePlan>,
        number: usize,
        meter: Arc<Meter>,
        outlets: Outlets,
        shared: Shared,
    ) -> Self {
        let clock = Clock::new(plan.source.is_live(), plan.time.is_some(), shared.started);
        let stamper = Stamper { plan, meter, clock, sequence: Stamp::first_sequence(number) };
        Driver {
            stamper,
            outlets,
            shared,
            decoding: VecDeque::new(),
            barriers_sent: 0,
            rows_since_barrier: 0,
        }
    }

    pub async fn run(mut self) -> Flow {
        let plan = self.stamper.plan.clone();
        let (sender, mut chunks) = mpsc::channel(2);
        let mut reading = self.shared.io.spawn(plan.source.run(Feed::new(FeedParts {
            inputs: sender,
            stop: self.shared.stop.clone(),
            link: Link::new(&plan.name),
            identity: None,
            bookmark: None,
            settled: watch::channel(None).1,
        })));
        let (mut barriers, mut live_rows) =
            (self.shared.barriers.subscribe(), self.shared.live_rows.subscribe());
        let outcome = loop {
            self.send_barriers().await?;
            let (listening, has_room) = (Instant::now(), self.decoding.len() < self.shared.decoders);
            let is_quiet = self.decoding.is_empty();
            let ticks = is_quiet && plan.source.is_live();
            tokio::select! {
                biased;
                Some(chunk) = chunks.recv(), if has_room => {
                    self.stamper.clock.has_waited(listening, is_quiet);
                    self.start_decoding(chunk);
                }
                Some(decoded) = first_of(&mut self.decoding), if !is_quiet => {
                    self.stamper.clock.has_waited(listening, false);
                    self.send(decoded?).await?;
                    live_rows.mark_unchanged();
                }
                outcome = &mut reading => break outcome?,
                _ = barriers.changed() => {}
                _ = live_rows.changed(), if ticks => self.tick(listening).await?,
                () = sleep(TICK), if ticks => self.tick(listening).await?,
            }
        };
        loop {
            while let Some(decoded) = first_of(&mut self.decoding).await {
                self.send(decoded?).await?;
            }
            let last_call = if *self.shared.stop.borrow() { LAST_CALL } else { Duration::ZERO };
            let next = match chunks.try_recv() {
                Err(_) if !last_call.is_zero() => timeout(last_call, chunks.recv()).await.ok().flatten(),
                waiting => waiting.ok(),
            };
            let Some(chunk) = next else { break };
            self.start_decoding(chunk);
        }
        outcome.map_err(|cause| Error::Source { name: plan.name.clone(), cause })?;
        self.stamper.clock.end();
        self.outlets.send(vec![None, None], Stamp::after(self.stamper.clock.now()), Some(Signal::End)).await
    }

    fn start_decoding(&mut self, input: Input) {
        match input {
            Input::Chunk(chunk) => self.decode(chunk),
            Input::Messages(messages, tell) => {
                self.stamper
                    .plan
                    .source
                    .chunks_of(&messages)
                    .into_iter()
                    .for_each(|chunk| self.decode(chunk));
                tell.send(()).ok();
            }
            Input::End => {}
        }
    }

    fn decode(&mut self, Chunk { work, decode, .. }: Chunk) {
        let task = tokio::spawn(async move { decode() });
        self.decoding.push_back(Decoding { task, arrival: self.stamper.clock.arrival(), work });
    }

    async fn send(&mut self, (decoded, arrival, work): (Decoded, Arrival, u64)) -> Flow {
        let since = Instant::now();
        let [rows, rejects] = self.stamper.stamp(decoded, arrival)?;
        self.stamper.meter.worked(work);
        match (self.shared.barrier_every, rows) {
            (Some(every), Some(rows)) if rejects.is_none() => {
                for piece in rows.pieces(every as usize) {
                    let (count, last) = (piece.len() as u64, crate::order::stamp_of(&piece, piece.len() - 1));
                    self.outlets.send(vec![Some(piece), None], last, None).await?;
                    self.ask_for_barrier_after(count, every);
                    self.send_barriers_at(last).await?;
                }
                self.outlets.send(vec![None, None], self.stamper.through(), None).await?;
            }
            (_, rows) => self.outlets.send(vec![rows, rejects], self.stamper.through(), None).await?,
        }
        self.stamper.clock.was_held_up(since);
        if self.stamper.plan.source.is_live() {
            self.shared.live_rows.send_replace(());
        }
        Ok(())
    }

    async fn tick(&mut self, listening: Instant) -> Flow {
        let clock = &mut self.stamper.clock;
        clock.has_waited(listening, true);
        clock.reach(clock.arrival());
        let since = Instant::now();
        self.outlets.send(vec![None, None], self.stamper.through(), None).await?;
        self.stamper.clock.was_held_up(since);
        Ok(())
    }

    fn ask_for_barrier_after(&mut self, rows: u64, every: u64) {
        self.rows_since_barrier += rows;
        if self.rows_since_barrier >= every {
            self.shared.barriers.send_modify(|asked| *asked = (*asked).max(self.barriers_sent + 1));
        }
    }

    async fn send_barriers(&mut self) -> Flow {
        self.send_barriers_at(self.stamper.through()).await
    }

    async fn send_barriers_at(&mut self, through: Stamp) -> Flow {
        while self.barriers_sent < *self.shared.barriers.borrow() {
            self.outlets.send(vec![None, None], through, Some(Signal::Barrier)).await?;
            (self.barriers_sent, self.rows_since_barrier) = (self.barriers_sent + 1, 0);
        }
        Ok(())
    }
}

/// Safe to cancel.
async fn first_of(decoding: &mut VecDeque<Decoding>) -> Option<Flow<(Decoded, Arrival, u64)>> {
    let decoded = (&mut decoding.front_mut()?.task).await;
    let Decoding { arrival, work, .. } = decoding.pop_front()?;
    Some(decoded.map(|decoded| (decoded, arrival, work)).map_err(Into::into))
}
