//! Ties each stream and each sink in memory to one job, and ends it when that job has no more use for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use contextor_model::plan::Part;
use parking_lot::Mutex;

use crate::error::Error;

/// How many batches the reader of a channel may fall behind before its writer waits.
pub const QUEUED_BATCHES: usize = 16;

/// The queue between the program and a stream or a sink.
pub struct Channel {
    name: String,
    is_taken: AtomicBool,
    /// Drops the job's end of the queue, which the program's end then notices.
    close: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Channel {
    pub fn new(name: &str, close: impl FnOnce() + Send + 'static) -> Arc<Self> {
        let close = Mutex::new(Some(Box::new(close) as _));
        Arc::new(Channel { name: name.into(), is_taken: AtomicBool::new(false), close })
    }
}

/// A channel, and the source or the sink of a plan that uses it.
#[derive(Clone)]
pub struct ChannelUse {
    pub channel: Arc<Channel>,
    pub part: Part,
}

impl ChannelUse {
    /// Whether the engine hands the channel from `old` to this use in a swap. It restarts a source that has another
    /// name or another history, and a stream cannot be read twice.
    fn continues(&self, old: &ChannelUse) -> bool {
        Arc::ptr_eq(&self.channel, &old.channel)
            && match (&self.part, &old.part) {
                (Part::Source(new), Part::Source(old)) => new.name == old.name && new.history == old.history,
                _ => true,
            }
    }
}

/// The channels that one job has taken. Dropping this closes them.
#[derive(Default)]
pub struct Claims(Vec<ChannelUse>);

impl Claims {
    /// Takes the channels in `uses` that the job does not have yet: all of them, or none. Returns those.
    pub fn take(&self, uses: &[ChannelUse]) -> Result<Vec<ChannelUse>, Error> {
        let mut taken = Vec::new();
        for new in uses.iter().filter(|new| !self.0.iter().any(|old| new.continues(old))) {
            if new.channel.is_taken.swap(true, Relaxed) {
                Claims::give_back(taken);
                return Err(Error::Taken(new.channel.name.clone()));
            }
            taken.push(new.clone());
        }
        Ok(taken)
    }

    /// Undoes [`Self::take`], after a swap that was refused.
    pub fn give_back(taken: Vec<ChannelUse>) {
        taken.iter().for_each(|it| it.channel.is_taken.store(false, Relaxed));
    }

    /// Makes `uses` the job's channels, and closes the others that it had.
    pub fn replace(&mut self, uses: &[ChannelUse]) {
        for old in std::mem::replace(&mut self.0, uses.into()) {
            if !uses.iter().any(|new| new.continues(&old))
                && let Some(close) = old.channel.close.lock().take()
            {
                close();
            }
        }
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.replace(&[]);
    }
}
