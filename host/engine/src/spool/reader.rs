//! The reading end of a spool. It follows the collector without waiting for an fsync; a checkpoint does wait.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Bookmark;
use tokio::sync::{mpsc, watch};

use super::collector::Head;
use super::segment::{Found, MAGIC, Record, Segment};
use super::{Collector, Spool};
use crate::source::{Content, Heard};

/// After a stop, how long a backlog is still worked off. The rest waits for the next run.
const LAST_CALL: Duration = Duration::from_secs(1);

pub struct Reader {
    spool: Arc<Spool>,
    head: watch::Receiver<Head>,
    segment: Segment,
}

impl Reader {
    pub fn new(spool: Arc<Spool>, collector: &Collector) -> io::Result<Self> {
        let start = spool.files().starts.iter().copied().rfind(|start| *start <= spool.first_offset);
        let segment = Segment::open(&spool.folder, start.unwrap_or_default(), spool.first_offset)?;
        Ok(Reader { spool, head: collector.head.subscribe(), segment })
    }

    pub async fn run(
        mut self,
        heard: mpsc::Sender<Heard>,
        mut stop: watch::Receiver<bool>,
    ) -> io::Result<()> {
        let last_call = async {
            stop.wait_for(|stop| *stop).await.ok();
            tokio::time::sleep(LAST_CALL).await;
        };
        tokio::select! {
            outcome = self.follow(&heard) => return outcome,
            () = last_call => {}
        }
        heard.send(Heard::End(None)).await.ok();
        Ok(())
    }

    async fn follow(&mut self, heard: &mpsc::Sender<Heard>) -> io::Result<()> {
        loop {
            let head = *self.head.borrow_and_update();
            let mut is_silent = true;
            self.segment.forget_ahead()?;
            while let Some(Record { arrival, messages }) = self.next_before(head.end)? {
                let (content, bookmark) =
                    (Content::Messages(messages.into_owned()), Some(Bookmark::of(self.segment.offset)));
                if heard.send(Heard::Rows { content, bookmark, arrival }).await.is_err() {
                    return Ok(());
                }
                is_silent = head.clock != Some(arrival);
            }
            let word = match head.has_ended {
                true => Some(Heard::End(head.clock)),
                false => head.clock.filter(|_| is_silent).map(Heard::Tick),
            };
            let is_heard = match word {
                Some(word) => heard.send(word).await.is_ok(),
                None => true,
            };
            if !is_heard || head.has_ended || self.head.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    pub(super) fn next_before(&mut self, end: u64) -> io::Result<Option<Record<'static>>> {
        while self.segment.offset < end {
            match self.segment.next()? {
                Found::Record(record) => return Ok(Some(record)),
                Found::End if self.segment.offset > self.segment.start + MAGIC.len() as u64 => {
                    self.segment = Segment::open(&self.spool.folder, self.segment.offset, 0)?;
                }
                Found::End | Found::Torn => return Err(self.segment.damage()),
            }
        }
        Ok(None)
    }
}
