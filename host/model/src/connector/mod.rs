//! Where the engine meets the outside. A connector knows its transport and formats, and nothing of keys,
//! order, clocks, windows or checkpoints.

mod address;
mod deliveries;
mod feed;
mod link;
mod lookahead;
mod offset;
mod session;
mod sink;
mod source;
mod store;

use std::pin::Pin;
use std::sync::Arc;

use serde_json::Value;

pub use self::address::Address;
pub use self::deliveries::{Deliveries, Gap};
pub use self::feed::{Feed, FeedParts, Input, Permit, Receipt, Stopped};
pub use self::link::{Connection, Link};
pub use self::lookahead::{Lookahead, LookaheadRequest};
pub use self::offset::Offset;
pub use self::session::{SessionLog, SessionUpdate};
pub use self::sink::{
    Committer, Position, Positions, Refusal, Sink, SinkInfo, UnbufferedWriter, Writer, WriterContext,
    Written, committer_of, nothing_to_do,
};
pub use self::source::{
    AmbiguousTime, Chunk, Decoded, Locate, Message, Origin, Recovery, Reject, Source, SourceDefaults,
    SourceInfo, Trace,
};
pub use self::store::{Buckets, Store, StoreQuery, bucket_fields, is_bucket_field};
use crate::{Field, Problem};

pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// One kind of outside system. Planning may look at local files, but opens no connection and writes nothing.
///
/// To change how a connector plans, wrap it in another that returns the same [`ConnectorInfo`].
pub trait Connector: Send + Sync {
    fn info(&self) -> ConnectorInfo;

    /// `settings` fit the source schema. A problem's path starts inside the settings.
    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source>;

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink>;
}

/// The facts about a connector. Other crates ask these, and so need not know any connector by name.
#[derive(Clone, Copy, Debug)]
pub struct ConnectorInfo {
    /// The YAML key that selects the connector in a source or a sink, such as `file`.
    pub key: &'static str,
    /// Makes a JSON Schema, without `$ref`, of an object that holds `key` and the settings that may stand beside
    /// it. None if the connector has no source.
    pub source_schema: Option<fn() -> Value>,
    pub sink_schema: Option<fn() -> Value>,
    /// The settings that say where rows come from or go to. Runs that differ in these keep separate state.
    pub address_settings: &'static [&'static str],
    /// The settings under `key` that name a session at the broker, such as a consumer group. A preview leaves them
    /// out, so that it takes no messages from the real reader.
    pub session_settings: &'static [&'static str],
    /// Whether the source can read the past, and so can be another source's `history`.
    pub has_history: bool,
}

impl ConnectorInfo {
    pub const fn new(key: &'static str) -> Self {
        ConnectorInfo {
            key,
            source_schema: None,
            sink_schema: None,
            address_settings: &[],
            session_settings: &[],
            has_history: false,
        }
    }

    pub fn source_schema(&self) -> Option<Value> {
        self.source_schema.map(|make| make())
    }

    pub fn sink_schema(&self) -> Option<Value> {
        self.sink_schema.map(|make| make())
    }
}

/// In place of a file's path: standard input, or standard output.
pub const STANDARD: &str = "-";

pub type Planned<T> = Result<Arc<T>, Vec<Problem>>;

#[derive(Clone, Copy, Debug)]
pub struct SourceContext<'a> {
    /// The source's name, if it is one of a topology's own `sources` and not, say, a history.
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
    /// The fields that are the rows' key, and the field that is their time.
    pub key: &'a [Field],
    pub time: Option<&'a str>,
}

impl<'a> SinkContext<'a> {
    pub fn of(fields: &'a [Field]) -> Self {
        SinkContext { fields, key: &[], time: None }
    }
}

/// An owned [`SinkContext`].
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
    /// The other system refuses this source or sink, and trying again would not help.
    #[error("{0}")]
    Refused(String),
    /// The input or the output has changed, so the offset no longer fits. Only a reset helps.
    #[error("{0}")]
    Changed(String),
    /// The destination holds the output of a later checkpoint than the one being committed.
    #[error("it holds output from after the checkpoint, which going on would repeat")]
    Ahead,
}

/// The schema of `T`, in the form that [`ConnectorInfo`] asks for.
pub fn settings_schema<T: schemars::JsonSchema>() -> Value {
    let settings =
        schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}
