//! Takes the place of sources' connectors and listeners. Arrivals come from a tape or a script, so the wall only
//! sets the pace.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use contextor_model::connector::{Chunk, Message};
use contextor_model::plan::SourcePlan;
use tokio::sync::{mpsc, watch};

use super::reader::Tape;
use crate::data::arrival::Arrival;
use crate::data::source_event::{Content, Heard};
use crate::error::{Error, Flow, Halt};
use crate::runtime::locked;

/// How often a paced source says what time it is.
const TICK: Duration = Duration::from_millis(20);

/// What a source is to deliver, and when.
#[derive(Default)]
pub struct Script(VecDeque<Heard>);

impl Script {
    pub(crate) fn of_messages(messages: Vec<(Arrival, Message)>) -> Self {
        let together = messages.chunk_by(|(one, _), (next, _)| one == next).map(|group| Heard::Rows {
            content: Content::Messages(group.iter().map(|(_, message)| message.clone()).collect()),
            offset: None,
            arrival: group[0].0,
        });
        Script(together.collect())
    }

    /// Times must not go back.
    pub fn deliver(&mut self, time: i64, chunk: Chunk) {
        self.0.push_back(Heard::Rows {
            content: Content::Chunk(chunk),
            offset: None,
            arrival: Arrival::at(time),
        });
    }

    pub fn wait_until(&mut self, time: i64) {
        self.0.push_back(Heard::Tick(Arrival::at(time)));
    }

    /// That of its first delivery.
    pub fn start(&self) -> Option<i64> {
        self.0.front().and_then(Heard::arrival).map(|arrival| arrival.now)
    }

    /// For another run. None if it has chunks, which can be decoded only once.
    pub fn again(&self) -> Option<Self> {
        let copy = |heard: &Heard| match heard {
            Heard::Rows { content: Content::Messages(messages), arrival, .. } => Some(Heard::Rows {
                content: Content::Messages(messages.clone()),
                offset: None,
                arrival: *arrival,
            }),
            Heard::Tick(arrival) => Some(Heard::Tick(*arrival)),
            _ => None,
        };
        self.0.iter().map(copy).collect::<Option<_>>().map(Script)
    }
}

pub(super) enum Reel {
    Tape(PathBuf),
    Script(Script),
}

/// For one run.
pub struct Playback {
    pub(crate) started: Arrival,
    /// By the names of sources.
    reels: Mutex<BTreeMap<String, Reel>>,
    /// None is flat out.
    speed: Option<f64>,
    /// On the wall.
    began: OnceLock<Instant>,
}

impl Playback {
    pub fn of_scripts(started: i64, scripts: impl IntoIterator<Item = (String, Script)>) -> Self {
        let reels = scripts.into_iter().map(|(name, script)| (name, Reel::Script(script)));
        Playback::of_reels(Arrival::at(started), reels)
    }

    pub(super) fn of_reels(started: Arrival, reels: impl Iterator<Item = (String, Reel)>) -> Self {
        Playback { started, reels: Mutex::new(reels.collect()), speed: None, began: OnceLock::new() }
    }

    /// So many times as fast as it happened.
    pub fn at_speed(self, speed: Option<f64>) -> Self {
        Playback { speed, ..self }
    }

    pub(crate) fn player_for(&self, plan: &Arc<SourcePlan>) -> Result<Option<Player>, Error> {
        let reel = locked(&self.reels).remove(&plan.name);
        let words: Words = match reel {
            None => return Ok(None),
            Some(Reel::Script(mut script)) => Box::new(move || Ok(script.0.pop_front())),
            Some(Reel::Tape(path)) => {
                let mut tape = Tape::open(path, plan.clone())?;
                Box::new(move || tape.next())
            }
        };
        let pace = self.speed.filter(|_| plan.source.info().is_live).map(|speed| Pace {
            speed,
            began: *self.began.get_or_init(Instant::now),
            started: self.started.now,
        });
        Ok(Some(Player { words, pace, last: self.started, is_in_history: plan.history.is_some() }))
    }
}

type Words = Box<dyn FnMut() -> Result<Option<Heard>, Error> + Send>;

#[derive(Clone, Copy)]
struct Pace {
    speed: f64,
    began: Instant,
    started: i64,
}

impl Pace {
    fn now(self) -> i64 {
        self.started.saturating_add((self.began.elapsed().as_nanos() as f64 * self.speed) as i64)
    }

    fn until(self, time: i64) -> Duration {
        Duration::from_nanos((time.saturating_sub(self.now()) as f64 / self.speed) as u64)
    }
}

/// Plays to one source's driver.
pub struct Player {
    words: Words,
    pace: Option<Pace>,
    last: Arrival,
    is_in_history: bool,
}

impl Player {
    pub async fn run(mut self, driver: mpsc::Sender<Heard>, stop: watch::Receiver<bool>) -> Flow {
        let tell = async |word| driver.send(word).await.map_err(|_| Halt::Unplugged);
        'words: while let Some(word) = (self.words)()?.filter(|_| !*stop.borrow()) {
            if let Some(arrival) = word.arrival().filter(|_| !matches!(word, Heard::Past { .. })) {
                if std::mem::take(&mut self.is_in_history) {
                    tell(Heard::Seam).await?;
                }
                while let Some(pace) = self.pace.filter(|pace| pace.now() < arrival.now) {
                    if *stop.borrow() {
                        break 'words;
                    }
                    self.last = self.last.later(Arrival::at(pace.now().min(arrival.now)));
                    tell(Heard::Tick(self.last)).await?;
                    tokio::time::sleep(pace.until(arrival.now).min(TICK)).await;
                }
                self.last = self.last.later(arrival);
            }
            tell(word).await?;
        }
        if self.is_in_history {
            tell(Heard::Seam).await?;
        }
        tell(Heard::End(Some(self.last))).await
    }
}
