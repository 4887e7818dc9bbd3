//! The writing side of a spool. A receipt resolves only after an fsync, and one fsync serves all receipts that wait.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::connector::{Message, SessionUpdate};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::Spool;
use super::segment::Record;
use crate::data::Arrival;
use crate::runtime::{Meter, StopSignal};
use crate::storage::disk::{self, DiskFull};

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct SpoolWriter {
    spool: Arc<Spool>,
    meter: Arc<Meter>,

    to_sync: mpsc::UnboundedSender<Vec<oneshot::Sender<()>>>,
    syncing: JoinHandle<io::Result<()>>,
    warned: Option<Instant>,
    /// With no reader, a full spool drops its oldest messages rather than hold back its source.
    pub sheds_unread: bool,
}

impl SpoolWriter {
    pub fn new(spool: Arc<Spool>, meter: Arc<Meter>, threads: &tokio::runtime::Handle) -> Self {
        let (to_sync, waiting) = mpsc::unbounded_channel();

        let syncing = threads.spawn(sync(spool.clone(), waiting));
        SpoolWriter { spool, meter, to_sync, syncing, warned: None, sheds_unread: false }
    }

    /// Appends messages, and waits for room if need be. Returns false if the run stops first; the receipts then fail.
    pub async fn add(
        &mut self,
        messages: &[Message],
        session: &[SessionUpdate],
        receipts: Vec<oneshot::Sender<()>>,
        arrival: Arrival,
        stop: &mut StopSignal,
    ) -> io::Result<bool> {
        let record = Record { arrival, messages: Cow::Borrowed(messages), session: Cow::Borrowed(session) };
        let bytes = record.encode()?;
        let (mut disk_full, spool) = (DiskFull::default(), self.spool.clone());
        let end = loop {
            let appended = spool
                .roll_over()
                .and_then(|()| (!spool.is_full()).then(|| spool.append(&record, &bytes)).transpose());
            match appended {
                Ok(Some(end)) => break end,
                Ok(None) if self.sheds_unread && spool.shed_unread() => continue,
                Ok(None) => self.warn_of_cap(),
                Err(error)
                    if disk_full
                        .is_retryable(&error, &format!("the spool of `{}`", self.meter.link().name())) =>
                {
                    spool.files().is_disk_full = true
                }
                Err(error) => return Err(error),
            }
            // Only checkpoints make room, and none is taken while the meters show no activity.
            self.meter.add_work(0);
            tokio::select! {
                () = spool.trimmed.notified() => {}
                () = tokio::time::sleep(disk::RETRY_INTERVAL) => {}
                _ = stop.wait_for(|stop| *stop) => return Ok(false),
            }
        };
        spool.log_end.send_modify(|log_end| {
            (log_end.end, log_end.clock) = (end, Some(arrival));
            log_end.messages += messages.len() as u64;
        });
        match self.to_sync.send(receipts) {
            Ok(()) => Ok(true),
            Err(_) => (&mut self.syncing).await?.map(|()| false),
        }
    }

    pub fn tick(&self, clock: Arrival) {
        self.spool.log_end.send_modify(|log_end| log_end.clock = Some(clock));
    }

    pub fn end(&self) {
        self.spool.log_end.send_modify(|log_end| log_end.has_ended = true);
    }

    fn warn_of_cap(&mut self) {
        if self.warned.is_none_or(|warned| warned.elapsed() > WARNING_INTERVAL) {
            self.warned = Some(Instant::now());
            tracing::warn!(
                "The spool of `{}` is full, so the source is held back; see `--spool-size`",
                self.meter.link().name()
            );
        }
    }
}

impl Drop for SpoolWriter {
    fn drop(&mut self) {
        self.spool.log_end.send_modify(|log_end| log_end.is_abandoned = !log_end.has_ended);
    }
}

/// A failed fsync is final, since the system may have dropped what it could not write.
async fn sync(
    spool: Arc<Spool>,
    mut waiting: mpsc::UnboundedReceiver<Vec<oneshot::Sender<()>>>,
) -> io::Result<()> {
    let mut group = Vec::new();
    while waiting.recv_many(&mut group, usize::MAX).await > 0 {
        let spool = spool.clone();
        tokio::task::spawn_blocking(move || spool.sync()).await??;
        group.drain(..).flatten().for_each(|receipts| _ = receipts.send(()));
    }
    Ok(())
}
