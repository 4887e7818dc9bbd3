//! The reading side of a spool. It follows the writer without waiting for an fsync; a checkpoint does wait.

use std::io;
use std::time::Duration;

use tokio::sync::watch;

use super::segment::{MAGIC, Record, Segment};
use super::{LogEnd, SpoolCursor};
use crate::data::{EventSender, Payload, SourceEvent};
use crate::runtime::StopSignal;
use crate::storage::records::ReadOutcome;

/// After a stop, how long the reader goes on with a backlog. The rest waits for the next run.
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub struct SpoolReader {
    cursor: SpoolCursor,
    log_end: watch::Receiver<LogEnd>,
    segment: Segment,
}

impl SpoolReader {
    pub fn new(cursor: &SpoolCursor) -> io::Result<Self> {
        let SpoolCursor { spool, first_offset, .. } = cursor;
        let start = spool.files().starts.iter().copied().rfind(|start| start <= first_offset);
        let start = start.ok_or_else(|| super::missing_from(&spool.folder))?;
        let segment = Segment::open(&spool.folder, start, *first_offset)?;
        Ok(SpoolReader { cursor: cursor.clone(), log_end: spool.log_end.subscribe(), segment })
    }

    /// Reads a run's own spool. After a stop, it reads on until the writer has ended.
    pub async fn run(self, events: EventSender, stop: StopSignal) -> io::Result<()> {
        self.run_until(events, stop, None).await
    }

    /// Reads a shared spool. After a stop, it reads only what was there by then.
    pub async fn run_shared(self, events: EventSender, stop: StopSignal) -> io::Result<()> {
        self.run_until(events, stop.clone(), Some(stop)).await
    }

    async fn run_until(
        mut self,
        events: EventSender,
        mut stop: StopSignal,
        leave: Option<StopSignal>,
    ) -> io::Result<()> {
        let last_call = async {
            stop.wait_for(|stop| *stop).await.ok();
            tokio::time::sleep(DRAIN_TIME).await;
        };
        tokio::select! {
            outcome = self.follow(&events, leave) => return outcome,
            () = last_call => {}
        }
        events.send(SourceEvent::End(None)).await.ok();
        Ok(())
    }

    async fn follow(&mut self, events: &EventSender, leave: Option<StopSignal>) -> io::Result<()> {
        let (is_shared, staying) = (leave.is_some(), watch::Sender::new(false));
        let mut leave = leave.unwrap_or_else(|| staying.subscribe());
        loop {
            let leaves = *leave.borrow_and_update();
            let log_end = *self.log_end.borrow_and_update();
            let mut is_silent = true;
            self.segment.records.discard_buffer()?;
            while let Some(Record { arrival, messages, .. }) = self.next_before(log_end.end)? {
                // A record without messages is sent too, so that a checkpoint passes it and it can be trimmed.
                is_silent = messages.is_empty() || log_end.clock != Some(arrival);
                let (payload, offset) = (
                    Payload::Messages(messages.into_owned()),
                    Some(self.cursor.offset(self.segment.offset())),
                );
                if events.send(SourceEvent::Rows { payload, offset, arrival }).await.is_err() {
                    return Ok(());
                }
            }
            if is_shared && !leaves && (log_end.has_ended || log_end.is_abandoned) {
                return Err(io::Error::other("it is no longer written"));
            }
            let is_last = log_end.has_ended || leaves;
            let event = match is_last {
                true => Some(SourceEvent::End(log_end.clock)),
                false => log_end.clock.filter(|_| is_silent).map(SourceEvent::Tick),
            };
            let is_delivered = match event {
                Some(event) => events.send(event).await.is_ok(),
                None => true,
            };
            if !is_delivered || is_last || log_end.is_abandoned {
                return Ok(());
            }
            tokio::select! {
                _ = self.log_end.changed() => {}
                Ok(()) = leave.changed() => {}
            }
        }
    }

    pub(super) fn next_before(&mut self, end: u64) -> io::Result<Option<Record<'static>>> {
        while self.segment.offset() < end {
            match self.segment.next()? {
                ReadOutcome::Record(record) => return Ok(Some(record)),
                ReadOutcome::End if self.segment.offset() > self.segment.start + MAGIC.len() as u64 => {
                    self.segment = Segment::open(&self.cursor.spool.folder, self.segment.offset(), 0)?;
                }
                ReadOutcome::End | ReadOutcome::Torn => return Err(self.segment.records.damage()),
            }
        }
        Ok(None)
    }
}
