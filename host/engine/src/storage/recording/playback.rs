//! Playback, which replaces the connectors and ingest tasks of sources. Arrivals come from a recording or a script, so
//! the wall clock only sets the speed.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use contextor_model::connector::{Chunk, Message};
use contextor_model::plan::SourcePlan;
use parking_lot::Mutex;

use super::reader::RecordingReader;
use crate::data::{Arrival, EventSender, Payload, SourceEvent};
use crate::error::{Error, Result, TaskError};
use crate::runtime::StopSignal;

/// How often a playback with a set speed sends a tick.
const TICK: Duration = Duration::from_millis(20);

/// What a source is to deliver, and when.
#[derive(Default)]
pub struct Script(VecDeque<SourceEvent>);

impl Script {
    pub(crate) fn of_messages(messages: Vec<(Arrival, Message)>) -> Self {
        let together = messages.chunk_by(|(one, _), (next, _)| one == next).map(|group| {
            SourceEvent::rows(
                Payload::Messages(group.iter().map(|(_, message)| message.clone()).collect()),
                group[0].0,
            )
        });
        Script(together.collect())
    }

    /// Adds a chunk that arrives at `time`. Times must not go back.
    pub fn deliver(&mut self, time: i64, chunk: Chunk) {
        self.0.push_back(SourceEvent::rows(Payload::Chunk(chunk), Arrival::at(time)));
    }

    pub fn wait_until(&mut self, time: i64) {
        self.0.push_back(SourceEvent::Tick(Arrival::at(time)));
    }

    /// Returns the time of the first delivery.
    pub fn start(&self) -> Option<i64> {
        self.0.front().and_then(SourceEvent::arrival).map(|arrival| arrival.now)
    }

    /// Returns a copy for another run. None if the script has chunks, which can be decoded only once.
    pub fn again(&self) -> Option<Self> {
        let copy = |event: &SourceEvent| match event {
            SourceEvent::Rows { payload: Payload::Messages(messages), arrival, .. } => {
                Some(SourceEvent::rows(Payload::Messages(messages.clone()), *arrival))
            }
            SourceEvent::Tick(arrival) => Some(SourceEvent::Tick(*arrival)),
            _ => None,
        };
        self.0.iter().map(copy).collect::<Option<_>>().map(Script)
    }
}

pub(super) enum PlaybackInput {
    File(PathBuf),
    Script(Script),
}

/// The input of one run's sources.
pub struct Playback {
    pub(crate) started: Arrival,
    /// By the name of the source.
    inputs: Mutex<BTreeMap<String, PlaybackInput>>,
    /// None plays as fast as possible.
    speed: Option<f64>,
    /// When the playback began, in real time.
    began: OnceLock<Instant>,
}

impl Playback {
    pub fn of_scripts(started: i64, scripts: impl IntoIterator<Item = (String, Script)>) -> Self {
        let inputs = scripts.into_iter().map(|(name, script)| (name, PlaybackInput::Script(script)));
        Playback::of_inputs(Arrival::at(started), inputs)
    }

    pub(super) fn of_inputs(started: Arrival, inputs: impl Iterator<Item = (String, PlaybackInput)>) -> Self {
        Playback { started, inputs: Mutex::new(inputs.collect()), speed: None, began: OnceLock::new() }
    }

    /// Plays `speed` times as fast as the events happened.
    pub fn at_speed(self, speed: Option<f64>) -> Self {
        Playback { speed, ..self }
    }

    pub(crate) fn player_for(&self, plan: &Arc<SourcePlan>) -> Result<Option<Player>, Error> {
        let input = self.inputs.lock().remove(&plan.name);
        let next_event: EventSource = match input {
            None => return Ok(None),
            Some(PlaybackInput::Script(mut script)) => Box::new(move || Ok(script.0.pop_front())),
            Some(PlaybackInput::File(path)) => {
                let mut reader = RecordingReader::open(path, plan.clone())?;
                Box::new(move || reader.next())
            }
        };
        let clock = self.speed.filter(|_| plan.source.info().is_live).map(|speed| PlaybackClock {
            speed,
            began: *self.began.get_or_init(Instant::now),
            started: self.started.now,
        });
        Ok(Some(Player { next_event, clock, last: self.started, is_in_backfill: plan.history.is_some() }))
    }
}

type EventSource = Box<dyn FnMut() -> Result<Option<SourceEvent>, Error> + Send>;

#[derive(Clone, Copy)]
struct PlaybackClock {
    speed: f64,
    began: Instant,
    started: i64,
}

impl PlaybackClock {
    fn now(self) -> i64 {
        self.started.saturating_add((self.began.elapsed().as_nanos() as f64 * self.speed) as i64)
    }

    fn until(self, time: i64) -> Duration {
        Duration::from_nanos((time.saturating_sub(self.now()) as f64 / self.speed) as u64)
    }
}

/// Plays events to one source's decode task.
pub struct Player {
    next_event: EventSource,
    clock: Option<PlaybackClock>,
    last: Arrival,
    is_in_backfill: bool,
}

impl Player {
    pub async fn run(mut self, onward: EventSender, stop: StopSignal) -> Result {
        let send = async |event| onward.send(event).await.map_err(|_| TaskError::Disconnected);
        'next_event: while let Some(event) = (self.next_event)()?.filter(|_| !*stop.borrow()) {
            if let Some(arrival) = event.arrival().filter(|_| !matches!(event, SourceEvent::Backfill { .. }))
            {
                if std::mem::take(&mut self.is_in_backfill) {
                    send(SourceEvent::Cutover).await?;
                }
                while let Some(clock) = self.clock.filter(|clock| clock.now() < arrival.now) {
                    if *stop.borrow() {
                        break 'next_event;
                    }
                    self.last = self.last.later(Arrival::at(clock.now().min(arrival.now)));
                    send(SourceEvent::Tick(self.last)).await?;
                    tokio::time::sleep(clock.until(arrival.now).min(TICK)).await;
                }
                self.last = self.last.later(arrival);
            }
            send(event).await?;
        }
        if self.is_in_backfill {
            send(SourceEvent::Cutover).await?;
        }
        send(SourceEvent::End(Some(self.last))).await
    }
}
