//! Sources and sinks of record batches in this process.

mod connector;
mod sink;
mod source;

pub(crate) use self::connector::MemoryConnector;
pub use self::sink::{BatchReceiver, MemorySink};
pub use self::source::BatchSender;
