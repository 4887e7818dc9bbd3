//! The feed topic, for a source that cannot rewind. One host copies the source's messages into the topic, and the
//! source's stage reads them from there.

mod record;
mod source;
mod writer;

pub use self::source::FeedSource;
pub use self::writer::FeedWriter;
