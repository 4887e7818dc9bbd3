//! Request and reply: a source `call: true`, and sinks `reply: true`.
//!
//! Every row that an input row causes has the input row's position, and each sink is told its frontier. So a reply
//! needs no id in the rows, and is complete as soon as the frontier of every reply sink has passed the request.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use axum::body::Bytes;
use axum::http::StatusCode;
use contextor_formats::MessageDecoder;
use contextor_formats::field::FieldSettings;
use contextor_formats::settings::parse as parse_settings;
use contextor_model::Field;
use contextor_model::connector::{
    BoxFuture, Chunk, Error, Feed, Position, Positions, Recovery, Reject, Sink, SinkInfo, Source, SourceInfo,
    UnbufferedWriter, Writer, WriterContext, Written, nothing_to_do, settings_schema,
};
use contextor_model::plan::Plan;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::published::json_decoder;
use super::{CALL, FnConnector, REPLY, must_be_true};
use crate::error::{ApiError, Result, blocking};
use crate::report::{json_of, json_texts};

const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// Its rows are the JSON that `contextor call` sends.
    call: bool,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// The rows that a call causes here are its reply.
    reply: bool,
}

pub fn check_calls(plan: &Plan) -> Result {
    let calls = plan.sources().filter(|(_, source)| source.connector == CALL).count();
    match (calls, plan.sinks().any(|(_, sink)| sink.connector == REPLY)) {
        (0, false) | (1, true) => Ok(()),
        (0, true) => Err(ApiError::invalid("a sink has `reply`, but no source has `call: true`")),
        (1, false) => Err(ApiError::invalid("a source has `call`, but no sink has `reply: true`")),
        _ => Err(ApiError::invalid("only one source can have `call`")),
    }
}

/// Matches one topology's pending calls with the rows that reach its reply sinks.
#[derive(Default)]
pub struct CallRegistry(Mutex<CallState>);

#[derive(Default)]
struct CallState {
    source: Option<(Feed, Arc<MessageDecoder>)>,
    /// The frontier of each open reply sink, by the sink's number.
    sink_frontiers: BTreeMap<u64, Option<Position>>,
    sinks_opened: u64,
    /// The pending calls, by the source index and the row number of each call's first row.
    calls: BTreeMap<(usize, u64), Call>,
}

struct Call {
    end: Position,
    rows: Vec<Value>,
    bytes: usize,
    caller: oneshot::Sender<Result<Vec<Value>>>,
}

impl CallRegistry {
    /// Sends the rows in `body`, a JSON object or an array of objects, and returns the rows that they cause.
    pub async fn call(self: &Arc<Self>, body: Bytes) -> Result<Vec<Value>> {
        let interrupted =
            || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the topology stopped during the call");
        let (feed, decoder) = self.0.lock().source.clone().ok_or_else(interrupted)?;
        // Decoding comes first, so that no row of an array is sent if another row is invalid.
        let decoded = blocking(move || {
            let mut builder = decoder.chunk_builder();
            builder.push(CALL, &body, |_| None);
            Ok((builder.finish().decode)())
        })
        .await?;
        if let Some(Reject { rows_before, reason, .. }) = decoded.rejects.first() {
            let which = if decoded.rows.num_rows() > 0 {
                format!("row {}", rows_before + 1)
            } else {
                "the row".into()
            };
            return Err(ApiError::invalid(format_args!(
                "{which} was rejected, and nothing was sent: {reason}"
            )));
        }
        let ((caller, reply), registry) = (oneshot::channel(), self.clone());
        let trace = move |Range { start, end }: Range<Position>, reject: Option<String>| match reject {
            Some(reason) => {
                _ = caller.send(Err(ApiError::invalid(format_args!(
                    "a row was rejected, and any others went through: {reason}"
                ))))
            }
            None if start.row == end.row => _ = caller.send(Ok(Vec::new())),
            None => {
                _ = registry
                    .0
                    .lock()
                    .calls
                    .insert((start.source, start.row), Call { end, rows: Vec::new(), bytes: 0, caller })
            }
        };
        feed.send(Chunk { trace: Some(Box::new(trace)), ..Chunk::new(1, || decoded) }).await.ok();
        reply.await.map_err(|_| interrupted())?
    }
}

pub(super) fn source(registry: &Arc<CallRegistry>) -> FnConnector {
    let registry = registry.clone();
    FnConnector::source(CALL, settings_schema::<SourceSettings>, move |settings, _| {
        let SourceSettings { call, fields } = parse_settings(settings)?;
        must_be_true(CALL, call)?;
        let decoder = Arc::new(json_decoder(&fields)?);
        let description = vec!["the rows of `contextor call`".into()];
        // Nothing needs to be spooled: a caller who gets no reply calls again.
        let info = SourceInfo::new(decoder.fields().into(), description, Vec::new(), Recovery::Rewinds);
        let info = SourceInfo { is_live: true, ..info };
        Ok(Arc::new(CallSource { info, registry: registry.clone(), decoder }))
    })
}

pub(super) fn sink(registry: &Arc<CallRegistry>) -> FnConnector {
    let registry = registry.clone();
    FnConnector::sink(REPLY, settings_schema::<SinkSettings>, move |settings, input| {
        must_be_true(REPLY, parse_settings::<SinkSettings>(settings)?.reply)?;
        let info = SinkInfo::new("the replies of `contextor call`".into(), Vec::new());
        Ok(Arc::new(ReplySink { info, registry: registry.clone(), fields: input.fields.into() }))
    })
}

struct CallSource {
    info: SourceInfo,
    registry: Arc<CallRegistry>,
    decoder: Arc<MessageDecoder>,
}

impl Source for CallSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let (registry, mut state) = (self.registry.clone(), self.registry.0.lock());
        // A restart after a failure reuses positions, which must not match the earlier run's calls.
        state.calls.clear();
        state.source = Some((feed.clone(), self.decoder.clone()));
        Box::pin(async move {
            feed.stopped().await;
            registry.0.lock().source.take_if(|(feed, _)| feed.check_running().is_err());
            Ok(())
        })
    }
}

struct ReplySink {
    info: SinkInfo,
    registry: Arc<CallRegistry>,
    fields: Vec<Field>,
}

impl Sink for ReplySink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, _: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let mut state = self.registry.0.lock();
        state.sinks_opened += 1;
        let number = state.sinks_opened;
        state.sink_frontiers.insert(number, None);
        let writer = ReplyWriter { registry: self.registry.clone(), fields: self.fields.clone(), number };
        Box::pin(async { Ok(Box::new(writer) as _) })
    }
}

struct ReplyWriter {
    registry: Arc<CallRegistry>,
    fields: Vec<Field>,
    number: u64,
}

impl UnbufferedWriter for ReplyWriter {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        let calls = &mut self.registry.0.lock().calls;
        let texts = if calls.is_empty() { Vec::new() } else { json_texts(&self.fields, &rows) };
        for (Position { source, row, .. }, text) in positions.zip(texts) {
            let nearest = calls.range_mut((source, 0)..=(source, row)).next_back();
            if let Some((_, call)) = nearest.filter(|(_, call)| row < call.end.row) {
                call.bytes += text.len();
                call.rows.extend((call.bytes <= MAX_REPLY_BYTES).then(|| json_of(&text)));
            }
        }
        nothing_to_do()
    }

    fn advance(&mut self, frontier: Position) -> BoxFuture<'_, Result<(), Error>> {
        let CallState { sink_frontiers, calls, .. } = &mut *self.registry.0.lock();
        sink_frontiers.insert(self.number, Some(frontier));
        let reached = sink_frontiers.values().min().copied().flatten();
        for (_, call) in calls.extract_if(.., |_, call| Some(call.end) <= reached || call.caller.is_closed())
        {
            let too_large = || {
                let limit = MAX_REPLY_BYTES >> 20;
                ApiError::invalid(format!("the reply is larger than the limit of {limit} MiB"))
            };
            call.caller
                .send(if call.bytes > MAX_REPLY_BYTES { Err(too_large()) } else { Ok(call.rows) })
                .ok();
        }
        nothing_to_do()
    }
}

impl Drop for ReplyWriter {
    fn drop(&mut self) {
        self.registry.0.lock().sink_frontiers.remove(&self.number);
    }
}
