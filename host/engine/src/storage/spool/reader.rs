//! The reading end of a spool. It follows the collector without waiting for an fsync; a checkpoint does wait.

use std::io;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::segment::{MAGIC, Record, Segment};
use super::{Head, Seat};
use crate::data::source_event::{Content, Heard};
use crate::storage::records::Found;

/// After a stop, how long a backlog is still worked off. The rest waits for the next run.
const LAST_CALL: Duration = Duration::from_secs(1);

pub struct Reader {
    seat: Seat,
    head: watch::Receiver<Head>,
    segment: Segment,
}

impl Reader {
    pub fn new(seat: &Seat) -> io::Result<Self> {
        let Seat { spool, first_offset, .. } = seat;
        let start = spool.files().starts.iter().copied().rfind(|start| start <= first_offset);
        let start = start.ok_or_else(|| super::missing_from(&spool.folder))?;
        let segment = Segment::open(&spool.folder, start, *first_offset)?;
        Ok(Reader { seat: seat.clone(), head: spool.head.subscribe(), segment })
    }

    /// After a stop, it waits for the collector's end.
    pub async fn run(self, heard: mpsc::Sender<Heard>, stop: watch::Receiver<bool>) -> io::Result<()> {
        self.run_until(heard, stop, None).await
    }

    /// After a stop, it reads only what was there by then.
    pub async fn run_beside_others(
        self,
        heard: mpsc::Sender<Heard>,
        stop: watch::Receiver<bool>,
    ) -> io::Result<()> {
        self.run_until(heard, stop.clone(), Some(stop)).await
    }

    async fn run_until(
        mut self,
        heard: mpsc::Sender<Heard>,
        mut stop: watch::Receiver<bool>,
        leave: Option<watch::Receiver<bool>>,
    ) -> io::Result<()> {
        let last_call = async {
            stop.wait_for(|stop| *stop).await.ok();
            tokio::time::sleep(LAST_CALL).await;
        };
        tokio::select! {
            outcome = self.follow(&heard, leave) => return outcome,
            () = last_call => {}
        }
        heard.send(Heard::End(None)).await.ok();
        Ok(())
    }

    async fn follow(
        &mut self,
        heard: &mpsc::Sender<Heard>,
        leave: Option<watch::Receiver<bool>>,
    ) -> io::Result<()> {
        let (is_shared, staying) = (leave.is_some(), watch::Sender::new(false));
        let mut leave = leave.unwrap_or_else(|| staying.subscribe());
        loop {
            let leaves = *leave.borrow_and_update();
            let head = *self.head.borrow_and_update();
            let mut is_silent = true;
            self.segment.records.forget_ahead()?;
            while let Some(Record { arrival, messages, .. }) = self.next_before(head.end)? {
                // A record without messages goes on too, so that a checkpoint passes it and it can be trimmed.
                is_silent = messages.is_empty() || head.clock != Some(arrival);
                let (content, offset) =
                    (Content::Messages(messages.into_owned()), Some(self.seat.offset(self.segment.offset())));
                if heard.send(Heard::Rows { content, offset, arrival }).await.is_err() {
                    return Ok(());
                }
            }
            if is_shared && !leaves && (head.has_ended || head.is_abandoned) {
                return Err(io::Error::other("it is no longer written"));
            }
            let is_last = head.has_ended || leaves;
            let word = match is_last {
                true => Some(Heard::End(head.clock)),
                false => head.clock.filter(|_| is_silent).map(Heard::Tick),
            };
            let is_heard = match word {
                Some(word) => heard.send(word).await.is_ok(),
                None => true,
            };
            if !is_heard || is_last || head.is_abandoned {
                return Ok(());
            }
            tokio::select! {
                _ = self.head.changed() => {}
                Ok(()) = leave.changed() => {}
            }
        }
    }

    pub(super) fn next_before(&mut self, end: u64) -> io::Result<Option<Record<'static>>> {
        while self.segment.offset() < end {
            match self.segment.next()? {
                Found::Record(record) => return Ok(Some(record)),
                Found::End if self.segment.offset() > self.segment.start + MAGIC.len() as u64 => {
                    self.segment = Segment::open(&self.seat.spool.folder, self.segment.offset(), 0)?;
                }
                Found::End | Found::Torn => return Err(self.segment.records.damage()),
            }
        }
        Ok(None)
    }
}
