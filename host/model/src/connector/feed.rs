//! The queue through which a source delivers its input to the engine.

use tokio::sync::{mpsc, oneshot, watch};

use super::{Chunk, Link, Message, Offset, SessionLog, SessionUpdate};

/// A source's end of the bounded queue into the engine.
#[derive(Clone)]
pub struct Feed(FeedParts);

/// What the engine builds a [`Feed`] from. The feed's methods say what each field means.
#[derive(Clone)]
pub struct FeedParts {
    pub inputs: mpsc::Sender<Input>,
    pub stop: watch::Receiver<bool>,
    pub link: Link,
    pub identity: Option<String>,
    pub offset: Option<Offset>,
    pub committed: watch::Receiver<Option<Offset>>,
    pub is_recorded: bool,
    pub session: SessionLog,
}

impl FeedParts {
    pub fn from_start(inputs: mpsc::Sender<Input>, stop: watch::Receiver<bool>, link: Link) -> Self {
        let committed = watch::Sender::new(None).subscribe();
        let session = SessionLog::default();
        FeedParts { inputs, stop, link, identity: None, offset: None, committed, is_recorded: false, session }
    }
}

pub enum Input {
    Chunk(Chunk),
    /// The sender is told once the messages are safe. With an update, the list of messages may be empty.
    Messages(Vec<Message>, Option<SessionUpdate>, oneshot::Sender<()>),
    End,
}

/// The run is stopping, and the source should return. The chunk just sent was not lost.
#[derive(Debug)]
pub struct Stopped;

/// Resolves once the messages are safe and may be acknowledged, or fails if they never will be. Receipts
/// resolve in the order in which they were given.
pub type Receipt = oneshot::Receiver<()>;

/// Reserved room in the queue for one batch of messages.
pub struct Permit {
    queue: mpsc::OwnedPermit<Input>,
    session: SessionLog,
}

impl Permit {
    /// As [`Feed::collect`]. The update is stored if and only if the messages are.
    pub fn collect(self, messages: Vec<Message>, update: Option<SessionUpdate>) -> Receipt {
        let (tell, receipt) = oneshot::channel();
        update.iter().for_each(|update| self.session.push(update.clone()));
        self.queue.send(Input::Messages(messages, update, tell));
        receipt
    }
}

impl Feed {
    pub fn new(parts: FeedParts) -> Self {
        Feed(parts)
    }

    /// A feed for a source that is read from its start, and whose offset nobody keeps.
    pub fn from_start(inputs: mpsc::Sender<Input>, stop: watch::Receiver<bool>, link: Link) -> Self {
        Feed(FeedParts::from_start(inputs, stop, link))
    }

    /// A copy that delivers to `inputs`, for a source that wraps another.
    pub fn with_sender(&self, inputs: mpsc::Sender<Input>) -> Self {
        Feed(FeedParts { inputs, ..self.0.clone() })
    }

    /// Replaces the offset from which the source resumes.
    pub fn starting_at(self, offset: Option<Offset>) -> Self {
        Feed(FeedParts { offset, ..self.0 })
    }

    pub async fn forward(&self, input: Input) -> Result<(), Stopped> {
        self.0.inputs.send(input).await.map_err(|_| Stopped)
    }

    pub fn link(&self) -> &Link {
        &self.0.link
    }

    /// If the run keeps state: a name of at most 23 letters and digits that is this source's alone, and the
    /// same after a restart.
    pub fn identity(&self) -> Option<&str> {
        self.0.identity.as_deref()
    }

    /// Whether the run is being recorded, so that chunks must carry their [`Chunk::messages`].
    pub fn is_recorded(&self) -> bool {
        self.0.is_recorded
    }

    /// The offset from which to resume, or None to begin at the start.
    pub fn offset(&self) -> Option<&Offset> {
        self.0.offset.as_ref()
    }

    pub async fn send(&self, chunk: Chunk) -> Result<(), Stopped> {
        self.0.inputs.send(Input::Chunk(chunk)).await.map_err(|_| Stopped)?;
        self.check_running()
    }

    /// As [`Self::send`], for a source that reads on a thread of its own.
    pub fn blocking_send(&self, chunk: Chunk) -> Result<(), Stopped> {
        self.0.inputs.blocking_send(Input::Chunk(chunk)).map_err(|_| Stopped)?;
        self.check_running()
    }

    /// Delivers the messages of a source that cannot rewind. Waits while the engine has no room, which may be for hours. Several
    /// receipts may be outstanding, and they still resolve after a stop.
    pub async fn collect(&self, messages: Vec<Message>) -> Result<Receipt, Stopped> {
        Ok(self.reserve().await?.collect(messages, None))
    }

    /// Waits as [`Self::collect`] does, for a source that also has a session to update. It is safe to cancel.
    pub async fn reserve(&self) -> Result<Permit, Stopped> {
        let permit = self.0.inputs.clone().reserve_owned().await.map_err(|_| Stopped)?;
        Ok(Permit { queue: permit, session: self.0.session.clone() })
    }

    /// The updates that this source has given to [`Permit::collect`], in earlier runs too, since its last snapshot.
    pub fn session(&self) -> Vec<SessionUpdate> {
        self.0.session.updates()
    }

    /// Ends the input before [`super::Source::run`] returns, for a source that waits for [`Self::committed`].
    pub async fn end(&self) {
        self.0.inputs.send(Input::End).await.ok();
    }

    /// Waits for the next offset before which no input is needed again: those rows are in a checkpoint or, in a run
    /// without state, have passed every sink. Returns None once the run is over.
    pub async fn committed(&mut self) -> Option<Offset> {
        self.0.committed.changed().await.ok()?;
        self.0.committed.borrow_and_update().clone()
    }

    /// Fails if the run is stopping.
    pub fn check_running(&self) -> Result<(), Stopped> {
        if *self.0.stop.borrow() || self.0.inputs.is_closed() { Err(Stopped) } else { Ok(()) }
    }

    /// Resolves when the run is stopping. The input must then end soon, even if nothing comes.
    pub async fn stopped(&self) {
        let mut stop = self.0.stop.clone();
        tokio::select! {
            _ = stop.wait_for(|stop| *stop) => {}
            () = self.0.inputs.closed() => {}
        }
    }
}
