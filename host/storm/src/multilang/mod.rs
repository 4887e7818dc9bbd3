//! The bolt's side of Apache Storm's multi-language protocol: JSON messages, each followed by a line `end`.

mod commands;
mod messages;
mod tuples;

pub use self::commands::{Commands, Level};
pub use self::messages::{Handshake, Message, Messages, StreamName, Tuple};
pub use self::tuples::{TupleDecoder, TupleFields};

/// The stream that a component has if it names none.
pub const DEFAULT_STREAM: &str = "default";
