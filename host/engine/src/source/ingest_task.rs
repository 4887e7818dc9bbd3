//! Takes what a connector delivers, stamps its arrival, and says what time it is when nothing comes.

use std::time::{Duration, Instant};

use contextor_model::connector::{self, Connection, Input, Link, Message, Offset, SessionUpdate};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::clock::ListeningClock;
use crate::data::arrival::Arrival;
use crate::data::source_event::{Content, Heard};
use crate::error::{Error, Flow, Halt};
use crate::runtime::tick_demand::Demand;
use crate::storage::spool::Collector;

/// After a stop, how long a reading thread has to hand over what it holds.
const LAST_CALL: Duration = Duration::from_millis(20);

/// After the last checkpoint, how long a connector has to take its leave.
const FAREWELL: Duration = Duration::from_secs(5);

/// Messages that are waiting are taken together, up to so many bytes.
const GROUP_BYTES: usize = 1 << 20;

pub enum Onward {
    Driver(mpsc::Sender<Heard>),
    Spool(Collector),
}

pub struct Listener {
    pub is_live: bool,
    pub clock: ListeningClock,
    pub link: Link,
    pub onward: Onward,
    pub stop: watch::Receiver<bool>,

    pub demand: Demand,
    /// The headers to keep, as the plan that runs now has them.
    pub headers: watch::Receiver<Option<Vec<String>>>,
}

type Reading = JoinHandle<Result<(), connector::Error>>;

impl Listener {
    /// `settled` closes when the run is over.
    pub async fn run(
        mut self,
        mut inputs: mpsc::Receiver<Input>,
        reading: Reading,
        mut settled: watch::Receiver<Option<Offset>>,
    ) -> Flow {
        let mut reading = Some(reading);
        let outcome = self.listen(&mut inputs, &mut reading).await;
        let name = self.link.name().into();
        drop((self, inputs));
        let Some(mut reading) = reading.filter(|_| !matches!(outcome, Err(Halt::Failed(_)))) else {
            return outcome;
        };
        let too_late = async {
            while settled.changed().await.is_ok() {}
            sleep(FAREWELL).await;
        };
        tokio::select! {
            read = &mut reading => read?.map_err(|cause| Error::Source { name, cause })?,
            () = too_late => reading.abort(),
        }
        outcome
    }

    async fn listen(&mut self, inputs: &mut mpsc::Receiver<Input>, reading: &mut Option<Reading>) -> Flow {
        let (is_live, mut peers, mut earliest) = (self.is_live, self.demand.peers(), self.demand.earliest());
        let (mut outcome, mut connection) = (Ok(()), self.link.watch());
        while let Some(task) = reading {
            let is_connected =
                matches!(*connection.borrow_and_update(), Connection::Up | Connection::Unneeded);
            let wait = self.clock.wait(is_connected, *earliest.borrow_and_update());
            let (input, was_quiet) = tokio::select! {
                biased;
                Some(input) = inputs.recv() => (Some(input), false),
                read = task => {
                    (outcome, *reading) = (read?, None);
                    break;
                }
                () = peers.nudged(), if is_live => (None, false),
                _ = connection.changed(), if wait.is_doze() => (None, false),
                _ = earliest.changed(), if wait.is_doze() => (None, false),
                () = sleep(wait.length), if is_live => (None, true),
            };
            self.clock.has_waited(wait, was_quiet, self.demand.is_merged());
            let (since, arrival) = (Instant::now(), self.clock.arrival());
            let causes_rows = is_live && (peers.fires_at(arrival.now) || input.is_some());
            let goes_on = self.pass_on(input, inputs, arrival).await?;
            self.clock.was_held_up(since);
            if causes_rows {
                peers.nudge();
            }
            if !goes_on {
                return self.end().await;
            }
        }
        loop {
            let next = match inputs.try_recv() {
                Err(_) if *self.stop.borrow() => timeout(LAST_CALL, inputs.recv()).await.ok().flatten(),
                waiting => waiting.ok(),
            };
            let arrival = self.clock.arrival();
            if next.is_none() || !self.pass_on(next, inputs, arrival).await? {
                break;
            }
        }
        outcome.map_err(|cause| Error::Source { name: self.link.name().into(), cause })?;
        self.end().await
    }

    /// None is a tick. Says whether more may come.
    async fn pass_on(
        &mut self,
        input: Option<Input>,
        inputs: &mut mpsc::Receiver<Input>,
        arrival: Arrival,
    ) -> Flow<bool> {
        match (input, &self.onward) {
            (Some(Input::End), _) => return Ok(false),
            (Some(Input::Messages(messages, update, tell)), _) => {
                return self.collect(messages, update, tell, inputs, arrival).await;
            }
            (Some(Input::Chunk(mut chunk)), _) => {
                let offset = chunk.offset.take();
                self.tell_driver(Heard::Rows { content: Content::Chunk(chunk), offset, arrival }).await?
            }
            (None, Onward::Driver(_)) => self.tell_driver(Heard::Tick(arrival)).await?,
            (None, Onward::Spool(collector)) => collector.tick(arrival),
        }
        Ok(true)
    }

    /// A source that gives messages gives nothing else but its end.
    async fn collect(
        &mut self,
        mut messages: Vec<Message>,
        update: Option<SessionUpdate>,
        tell: oneshot::Sender<()>,
        inputs: &mut mpsc::Receiver<Input>,
        arrival: Arrival,
    ) -> Flow<bool> {
        let size = |messages: &[Message]| messages.iter().map(Message::weight).sum();
        let (mut tells, mut bytes, mut goes_on): (_, usize, _) = (vec![tell], size(&messages), true);
        let mut session = Vec::from_iter(update);
        while goes_on && bytes < GROUP_BYTES {
            match inputs.try_recv() {
                Ok(Input::Messages(more, update, tell)) => {
                    bytes += size(&more);
                    messages.extend(more);
                    session.extend(update);
                    tells.push(tell);
                }
                Ok(Input::Chunk(_) | Input::End) => goes_on = false,
                Err(_) => break,
            }
        }
        let headers = self.headers.borrow().clone();
        messages.iter_mut().for_each(|message| message.keep_headers(headers.as_deref()));
        if let Onward::Spool(collector) = &mut self.onward {
            let added = collector.add(&messages, &session, tells, arrival, &mut self.stop).await;
            let failed = |cause| Error::Spool { source_name: self.link.name().into(), cause };
            return Ok(added.map_err(failed)? && goes_on);
        }
        let word = match messages.is_empty() {
            true => Heard::Tick(arrival),
            false => Heard::Rows { content: Content::Messages(messages), offset: None, arrival },
        };
        self.tell_driver(word).await?;
        tells.into_iter().for_each(|tell| _ = tell.send(()));
        Ok(goes_on)
    }

    async fn tell_driver(&mut self, heard: Heard) -> Flow {
        let Onward::Driver(driver) = &self.onward else { return Err(Halt::Unplugged) };
        driver.send(heard).await.map_err(|_| Halt::Unplugged)
    }

    async fn end(&mut self) -> Flow {
        let arrival = self.clock.arrival();
        let Onward::Spool(collector) = &self.onward else {
            return self.tell_driver(Heard::End(Some(arrival))).await;
        };
        collector.tick(arrival);
        collector.end();
        Ok(())
    }
}
