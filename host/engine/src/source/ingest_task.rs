//! The ingest task. It takes what a connector delivers, stamps the arrival, and sends ticks while nothing comes.

use std::time::{Duration, Instant};

use contextor_model::connector::{self, Connection, Input, Link, Message, Offset, SessionUpdate};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::clock::IngestClock;
use crate::data::{Arrival, EventSender, Payload, SourceEvent};
use crate::error::{Error, Result, TaskError};
use crate::runtime::{StopSignal, TickDemand};
use crate::storage::SpoolWriter;

/// After a stop, how long a connector's thread has to hand over what it has read.
const DRAIN_TIME: Duration = Duration::from_millis(20);

/// After the last checkpoint, how long a connector has to shut down.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// Waiting messages are taken together, up to this many bytes.
const GROUP_BYTES: usize = 1 << 20;

pub enum Destination {
    DecodeTask(EventSender),
    Spool(SpoolWriter),
}

pub struct IngestTask {
    pub is_live: bool,
    pub clock: IngestClock,
    pub link: Link,
    pub destination: Destination,
    pub stop: StopSignal,

    pub demand: TickDemand,
    /// The headers that the running plan needs. Others are dropped.
    pub headers: watch::Receiver<Option<Vec<String>>>,
}

type Reading = JoinHandle<Result<(), connector::Error>>;

impl IngestTask {
    /// `committed` closes when the run is over.
    pub async fn run(
        mut self,
        mut inputs: mpsc::Receiver<Input>,
        reading: Reading,
        mut committed: watch::Receiver<Option<Offset>>,
    ) -> Result {
        let mut reading = Some(reading);
        let outcome = self.ingest(&mut inputs, &mut reading).await;
        let name = self.link.name().into();
        drop((self, inputs));
        let Some(mut reading) = reading.filter(|_| !matches!(outcome, Err(TaskError::Failed(_)))) else {
            return outcome;
        };
        let too_late = async {
            while committed.changed().await.is_ok() {}
            sleep(SHUTDOWN_TIMEOUT).await;
        };
        tokio::select! {
            read = &mut reading => read?.map_err(|cause| Error::Source { name, cause })?,
            () = too_late => reading.abort(),
        }
        outcome
    }

    async fn ingest(&mut self, inputs: &mut mpsc::Receiver<Input>, reading: &mut Option<Reading>) -> Result {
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
                () = peers.woken(), if is_live => (None, false),
                _ = connection.changed(), if wait.is_idle_wait() => (None, false),
                _ = earliest.changed(), if wait.is_idle_wait() => (None, false),
                () = sleep(wait.length), if is_live => (None, true),
            };
            self.clock.has_waited(wait, was_quiet, self.demand.is_merged());
            let (since, arrival) = (Instant::now(), self.clock.arrival());
            let causes_rows = is_live && (peers.fires_at(arrival.now) || input.is_some());
            let continues = self.forward(input, inputs, arrival).await?;
            self.clock.was_held_up(since);
            if causes_rows {
                peers.wake();
            }
            if !continues {
                return self.end().await;
            }
        }
        loop {
            let next = match inputs.try_recv() {
                Err(_) if *self.stop.borrow() => timeout(DRAIN_TIME, inputs.recv()).await.ok().flatten(),
                waiting => waiting.ok(),
            };
            let arrival = self.clock.arrival();
            if next.is_none() || !self.forward(next, inputs, arrival).await? {
                break;
            }
        }
        outcome.map_err(|cause| Error::of_source(self.link.name(), cause))?;
        self.end().await
    }

    /// Forwards an input, or a tick if `input` is None. Returns false at the end of the input.
    async fn forward(
        &mut self,
        input: Option<Input>,
        inputs: &mut mpsc::Receiver<Input>,
        arrival: Arrival,
    ) -> Result<bool> {
        match (input, &self.destination) {
            (Some(Input::End), _) => return Ok(false),
            (Some(Input::Messages(messages, update, receipt)), _) => {
                return self.collect(messages, update, receipt, inputs, arrival).await;
            }
            (Some(Input::Chunk(mut chunk)), _) => {
                let offset = chunk.offset.take();
                self.send(SourceEvent::Rows { payload: Payload::Chunk(chunk), offset, arrival }).await?
            }
            (None, Destination::DecodeTask(_)) => self.send(SourceEvent::Tick(arrival)).await?,
            (None, Destination::Spool(spool_writer)) => spool_writer.tick(arrival),
        }
        Ok(true)
    }

    /// Forwards these messages with any that wait behind them. A source of messages sends nothing else but its end.
    async fn collect(
        &mut self,
        mut messages: Vec<Message>,
        update: Option<SessionUpdate>,
        receipt: oneshot::Sender<()>,
        inputs: &mut mpsc::Receiver<Input>,
        arrival: Arrival,
    ) -> Result<bool> {
        let size = |messages: &[Message]| messages.iter().map(Message::weight).sum();
        let (mut receipts, mut bytes, mut continues): (_, usize, _) = (vec![receipt], size(&messages), true);
        let mut session = Vec::from_iter(update);
        while continues && bytes < GROUP_BYTES {
            match inputs.try_recv() {
                Ok(Input::Messages(more, update, receipt)) => {
                    bytes += size(&more);
                    messages.extend(more);
                    session.extend(update);
                    receipts.push(receipt);
                }
                Ok(Input::Chunk(_) | Input::End) => continues = false,
                Err(_) => break,
            }
        }
        let headers = self.headers.borrow().clone();
        messages.iter_mut().for_each(|message| message.keep_headers(headers.as_deref()));
        if let Destination::Spool(spool_writer) = &mut self.destination {
            let added = spool_writer.add(&messages, &session, receipts, arrival, &mut self.stop).await;
            let failed = |cause| Error::of_spool(self.link.name(), cause);
            return Ok(added.map_err(failed)? && continues);
        }
        let event = match messages.is_empty() {
            true => SourceEvent::Tick(arrival),
            false => SourceEvent::rows(Payload::Messages(messages), arrival),
        };
        self.send(event).await?;
        receipts.into_iter().for_each(|receipt| _ = receipt.send(()));
        Ok(continues)
    }

    async fn send(&mut self, events: SourceEvent) -> Result {
        let Destination::DecodeTask(decode_task) = &self.destination else {
            return Err(TaskError::Disconnected);
        };
        decode_task.send(events).await.map_err(|_| TaskError::Disconnected)
    }

    async fn end(&mut self) -> Result {
        let arrival = self.clock.arrival();
        let Destination::Spool(spool_writer) = &self.destination else {
            return self.send(SourceEvent::End(Some(arrival))).await;
        };
        spool_writer.tick(arrival);
        spool_writer.end();
        Ok(())
    }
}
