//! Holds rows back while a named source or destination is stopped. A run sees that as an outage.

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Committer, Connection, Error, Feed, Link, Offset, Position, Positions, Refusal, Writer,
    Written, committer_of,
};
use tokio::sync::{mpsc, watch};

use crate::host::NamedItem;

type Reading = BoxFuture<'static, Result<(), Error>>;

pub struct Suspension {
    is_started: watch::Receiver<bool>,
    link: Link,
    reason: String,
}

impl Suspension {
    pub fn new(named: &NamedItem, link: &Link) -> Self {
        let reason = format!("{} `{}` is stopped", named.kind, named.name);
        Suspension { is_started: named.is_started.subscribe(), link: link.clone(), reason }
    }

    pub async fn wait_until_started(&mut self) {
        let (held, mut before, mut connection) =
            (Connection::Down(self.reason.clone()), None, self.link.watch());
        // The connector may change the link's state meanwhile. Its last state is restored afterwards.
        while !*self.is_started.borrow_and_update() {
            before = Some(self.link.state()).filter(|state| *state != held).or(before);
            self.link.hold(&self.reason);
            tokio::select! {
                Ok(()) = self.is_started.changed() => {}
                _ = connection.wait_for(|state| *state != held) => {}
            }
        }
        if let Some(before) = before.filter(|_| self.link.state() == held) {
            self.link.change_to(before);
        }
    }

    /// Runs a source that can rewind. Input that is held back when the run stops is read again by the next run.
    pub fn run_source(mut self, read: impl FnOnce(Feed) -> Reading, feed: Feed) -> Reading {
        let (sender, mut inputs) = mpsc::channel(1);
        let reading = read(feed.with_sender(sender));
        let forwarding = async move {
            while let Some(input) = inputs.recv().await {
                tokio::select! {
                    biased;
                    () = self.wait_until_started() => {}
                    () = feed.stopped() => return,
                }
                if feed.forward(input).await.is_err() {
                    return;
                }
            }
        };
        Box::pin(async move { tokio::join!(reading, forwarding).0 })
    }

    pub fn wrap_writer(self, writer: Box<dyn Writer>) -> Box<dyn Writer> {
        Box::new(SuspendableWriter { suspension: self, writer })
    }
}

struct SuspendableWriter {
    suspension: Suspension,
    writer: Box<dyn Writer>,
}

impl Writer for SuspendableWriter {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async {
            self.suspension.wait_until_started().await;
            self.writer.write(rows, positions).await
        })
    }

    fn advance(&mut self, frontier: Position) -> BoxFuture<'_, Result<(), Error>> {
        self.writer.advance(frontier)
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        self.writer.flush()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        self.writer.sync()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        self.writer.committer().is_some().then_some(self)
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        self.writer.close()
    }
}

impl Committer for SuspendableWriter {
    fn validate(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        Box::pin(async { committer_of(&mut *self.writer)?.validate(rows).await })
    }

    fn commit(
        &mut self,
        checkpoint: u64,
        rows: Vec<RecordBatch>,
    ) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        Box::pin(async move {
            if !rows.is_empty() {
                self.suspension.wait_until_started().await;
            }
            committer_of(&mut *self.writer)?.commit(checkpoint, rows).await
        })
    }
}
