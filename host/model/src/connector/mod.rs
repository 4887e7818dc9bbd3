//! Where the engine meets the outside. A connector knows its transport and formats, and nothing of keys,
//! order, clocks, windows or checkpoints.

mod address;
mod bookmark;
mod deliveries;
mod feed;
mod link;
mod lookahead;
mod session;
mod sink;
mod source;
mod store;

use std::pin::Pin;
use std::sync::Arc;

pub use self::address::Address;
pub use self::bookmark::Bookmark;
pub use self::deliveries::{Deliveries, Gap};
pub use self::feed::{Feed, FeedParts, Input, Receipt, Slot, Stopped};
pub use self::link::{Connection, Link};
pub use self::lookahead::{Lookahead, LookaheadRequest};
pub use self::session::{SessionLog, SessionUpdate};
pub use self::sink::{
    Committer, Opening, Position, Positions, Refusal, Sink, Writer, Written, committer_of, nothing_to_do,
};
pub use self::source::{
    AmbiguousTime, Chunk, Decoded, Locate, Message, Origin, Recovery, Reject, Source, Trace, Usual,
};
pub use self::store::{Buckets, Excerpt, Store, bucket_fields, is_bucket_field};
use crate::{Field, Problem};

pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// One kind of outside system. Planning may look at local files, but opens no connection and writes nothing.
pub trait Connector: Send + Sync {
    /// The key that picks it in a source or a sink, such as `file`.
    fn key(&self) -> &'static str;

    /// A JSON Schema, without `$ref`, of an object that holds [`Self::key`] and the settings that may stand
    /// beside it. None if it cannot be a source.
    fn source_schema(&self) -> Option<serde_json::Value>;

    fn sink_schema(&self) -> Option<serde_json::Value>;

    /// `settings` fit the schema. A problem's path starts inside them.
    fn plan_source(&self, settings: serde_json::Value, context: SourceContext<'_>) -> Planned<dyn Source>;

    fn plan_sink(&self, settings: serde_json::Value, context: SinkContext<'_>) -> Planned<dyn Sink>;
}

/// A connector with the key and the settings of another, which plans them in its own way.
pub trait Wrapper: Send + Sync {
    fn wrapped(&self) -> &dyn Connector;

    fn source(&self, settings: serde_json::Value, context: SourceContext<'_>) -> Planned<dyn Source>;

    fn sink(&self, settings: serde_json::Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.wrapped().plan_sink(settings, context)
    }
}

impl<W: Wrapper> Connector for W {
    fn key(&self) -> &'static str {
        self.wrapped().key()
    }

    fn source_schema(&self) -> Option<serde_json::Value> {
        self.wrapped().source_schema()
    }

    fn sink_schema(&self) -> Option<serde_json::Value> {
        self.wrapped().sink_schema()
    }

    fn plan_source(&self, settings: serde_json::Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        self.source(settings, context)
    }

    fn plan_sink(&self, settings: serde_json::Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.sink(settings, context)
    }
}

/// In place of a file's path: standard input, or standard output.
pub const STANDARD: &str = "-";

pub type Planned<T> = Result<Arc<T>, Vec<Problem>>;

#[derive(Clone, Copy, Debug)]
pub struct SourceContext<'a> {
    /// None unless it is one of a topology's own `sources`.
    pub name: Option<&'a str>,
    /// The field that the topology takes event time from.
    pub time: Option<&'a str>,
}

impl<'a> SourceContext<'a> {
    pub fn unnamed(time: Option<&'a str>) -> Self {
        SourceContext { name: None, time }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SinkContext<'a> {
    pub fields: &'a [Field],
    /// Those of the fields that are the rows' key, and the one that is their time.
    pub key: &'a [Field],
    pub time: Option<&'a str>,
}

impl<'a> SinkContext<'a> {
    pub fn of(fields: &'a [Field]) -> Self {
        SinkContext { fields, key: &[], time: None }
    }
}

/// A [`SinkContext`] to keep.
#[derive(Clone, PartialEq)]
pub struct SinkInput {
    pub fields: Vec<Field>,
    key: Vec<Field>,
    time: Option<String>,
}

impl From<SinkContext<'_>> for SinkInput {
    fn from(SinkContext { fields, key, time }: SinkContext<'_>) -> Self {
        SinkInput { fields: fields.into(), key: key.into(), time: time.map(String::from) }
    }
}

impl SinkInput {
    pub fn context(&self) -> SinkContext<'_> {
        SinkContext { fields: &self.fields, key: &self.key, time: self.time.as_deref() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nobody reads the output any more, as after `| head`. That is no failure.
    #[error("the pipe was closed")]
    PipeClosed,
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: std::io::Error },
    /// The input as a whole cannot be read any further.
    #[error("{0}")]
    Input(String),
    /// The other side will not have us, and trying again would not help.
    #[error("{0}")]
    Refused(String),
    /// It cannot go on from its bookmark. Only a reset helps.
    #[error("{0}")]
    Changed(String),
    /// The destination holds the output of a later checkpoint than the one being committed.
    #[error("it holds output from after the checkpoint, which going on would repeat")]
    Ahead,
}

/// The schema of `T`, in the form that [`Connector::source_schema`] asks for.
pub fn settings_schema<T: schemars::JsonSchema>() -> serde_json::Value {
    let settings =
        schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}
