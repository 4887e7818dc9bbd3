//! Sources and sinks of record batches in this process.

mod channel;
mod columns;
mod connector;
mod sink;
mod source;

pub(crate) use self::channel::{ChannelUse, Claims};
pub(crate) use self::connector::MemoryConnector;
pub use self::sink::{BatchReceiver, MemorySink};
pub use self::source::BatchSender;
