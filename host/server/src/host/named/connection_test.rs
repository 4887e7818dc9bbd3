//! Tests the connection of a source or a destination. No message is acknowledged, so a broker keeps it for the real
//! consumer.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use contextor_inspect::{Limits, Sample as Received, failure_of, take_sample};
use contextor_model::Field;
use contextor_model::connector::{
    Connection, Link, Planned, Sink, SinkContext, Source, SourceContext, WriterContext,
};
use contextor_model::wording::{counted, excerpt};
use contextor_topology::EndpointDefinition;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};

use super::definition::fields_to_try;
use crate::error::{ApiError, Result, blocking};
use crate::host::{Host, NamedItem, Owner};
use crate::report::{json_of, json_texts};
use crate::store::ItemKind;
use contextor_api::{Sample, SampleSize};

const NAME: &str = "test";
const MAX_ROWS: usize = 1000;
const MAX_SECONDS: f64 = 50.0;
const MAX_REJECTS: usize = 5;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

fn limits_of(sample_size: &SampleSize) -> Result<Limits> {
    match (sample_size.rows.unwrap_or(5), sample_size.seconds.unwrap_or(10.0)) {
        (rows @ 1..=MAX_ROWS, seconds @ 0.0..=MAX_SECONDS) => Ok(Limits {
            rows,
            rejects: MAX_REJECTS,
            deadline: Instant::now() + Duration::from_secs_f64(seconds),
        }),
        _ => Err(ApiError::invalid(format_args!(
            "a test takes 1 to {MAX_ROWS} rows, and up to {MAX_SECONDS} seconds"
        ))),
    }
}

fn shown(received: Received, fields: &[Field], max_rows: usize) -> Sample {
    let leading = received.batches.iter().map(|rows| rows.slice(0, rows.num_rows().min(max_rows)));
    let texts = leading.flat_map(|rows| json_texts(fields, &rows));
    let rows: Vec<Value> = texts.take(max_rows).map(|it| json_of(&it)).collect();
    let outcome = match (&received.failure, rows.len(), received.rejects.len()) {
        (Some(failure), ..) => failure.clone(),
        (None, 0, 0) => "It was reached, but nothing came in time".into(),
        (None, 0, _) => "It was reached, but nothing that came could be read".into(),
        (None, count, _) => format!("It gave {}", counted(count as u64, "row")),
    };
    Sample {
        is_reached: received.failure.is_none(),
        outcome,
        fields: fields.into(),
        rows,
        rejects: received.rejects,
    }
}

/// Samples a source of messages that declares no fields: reads the payloads as bytes, writes them to a file, and lets
/// the file connector infer the fields.
async fn infer_fields(
    host: &Host,
    definition: &EndpointDefinition,
    raw: &Arc<dyn Source>,
    limits: Limits,
) -> Result<Sample> {
    let received = take_sample(raw, limits).await;
    let columns = received.batches.iter().filter_map(|rows| rows.columns().first()?.as_binary_opt::<i32>());
    let payloads = columns.flatten().flatten();
    let lines: Vec<u8> =
        payloads.flat_map(|payload| payload.trim_ascii_end().iter().chain(b"\n")).copied().collect();
    if lines.is_empty() {
        return Ok(shown(received, &[], 0));
    }
    let file = tempfile::NamedTempFile::new_in(&host.config.data)?;
    std::fs::write(&file, &lines)?;
    let mut settings = definition.settings.clone();
    if let Some(settings) = settings.as_object_mut() {
        settings.retain(|key, _| ["format", "missing", "zone"].contains(&&**key));
    }
    settings["file"] = json!(file.path());
    settings["format"] = settings.get("format").cloned().unwrap_or(json!("json"));
    let inferred = blocking(move || {
        Ok(contextor_connectors::files().plan_source(settings, SourceContext::unnamed(None)))
    });
    match inferred.await? {
        Ok(source) => {
            let limits = Limits { deadline: Instant::now() + SHUTDOWN_TIMEOUT, ..limits };
            Ok(shown(take_sample(&source, limits).await, &source.info().fields, limits.rows))
        }
        Err(problems) => {
            let reason = problems.first().map_or("", |problem| &problem.message);
            let rejects = vec![format!("{reason}: {}", excerpt(&String::from_utf8_lossy(&lines), 160))];
            Ok(shown(Received { rejects, ..Received::default() }, &[], 0))
        }
    }
}

/// Writes no row and opens no file.
async fn test_sink(sink: &Arc<dyn Sink>, keeps_connection: bool, limits: Limits) -> Result<(), String> {
    let link = Link::new(NAME);
    let context = WriterContext {
        may_overwrite: false,
        link: link.clone(),
        identity: None,
        is_resumable: false,
        offset: None,
        commits: false,
        is_trial: true,
        lookahead: Default::default(),
    };
    sink.probe(&context).await.map_err(|error| error.to_string())?;
    if sink.info().file.is_some() || sink.info().addresses.is_empty() && !sink.info().can_commit {
        return Ok(());
    }
    if let Some(address) = sink.info().addresses.first().filter(|_| !keeps_connection) {
        let connected = timeout_at(limits.deadline, TcpStream::connect((&*address.host, address.port))).await;
        let connected = connected.map_err(|_| "it does not answer")?;
        return connected.map(drop).map_err(|error| format!("{address}: {error}"));
    }
    let (writer, mut connection) =
        (sink.open(context).await.map_err(|error| error.to_string())?, link.watch());
    let has_answered = |state: &Connection| !matches!(state, Connection::Connecting | Connection::Unneeded);
    let failure = match timeout_at(limits.deadline, connection.wait_for(has_answered)).await.is_ok() {
        true => failure_of(&link),
        false => Some("it does not answer".into()),
    };
    timeout(SHUTDOWN_TIMEOUT, writer.close()).await.ok();
    failure.map_or(Ok(()), Err)
}

enum TestTarget {
    Source(Arc<dyn Source>),
    /// A source of messages without declared fields, planned with the payload as its only field.
    Raw(Arc<dyn Source>),
    /// A database without declared fields, which can be asked for its columns.
    Undeclared(Arc<dyn Source>),
    Sink(Arc<dyn Sink>),
}

fn with_fields(definition: &EndpointDefinition, fields: &[Field]) -> Planned<dyn Source> {
    let mut settings = definition.settings.clone();
    settings["fields"] = fields.iter().map(|field| (field.name.clone(), json!(field.kind))).collect();
    definition.connector.plan_source(settings, SourceContext::unnamed(definition.defaults.time.as_deref()))
}

async fn sample_store(
    definition: &EndpointDefinition,
    undeclared: &dyn Source,
    limits: Limits,
) -> Result<Sample> {
    let columns = async { undeclared.store()?.columns().await.transpose() };
    let (source, failure) = match timeout_at(limits.deadline, columns).await.ok().flatten() {
        Some(Ok(columns)) => (with_fields(definition, &columns).ok(), "its columns cannot be read".into()),
        Some(Err(error)) => (None, error.to_string()),
        None => (None, "it does not answer".into()),
    };
    let Some(source) = source else {
        return Ok(shown(Received { failure: Some(failure), ..Received::default() }, &[], 0));
    };
    Ok(shown(take_sample(&source, limits).await, &source.info().fields, limits.rows))
}

fn test_target(
    definition: &EndpointDefinition,
    kind: ItemKind,
) -> Result<TestTarget, Vec<contextor_model::Problem>> {
    let (connector, mut settings) = (&definition.connector, definition.settings.clone());
    contextor_connectors::remove_session_settings(&mut settings, &connector.info());
    if kind == ItemKind::Destination {
        return connector
            .plan_sink(settings, SinkContext::of(&fields_to_try(definition)))
            .map(TestTarget::Sink);
    }
    match connector.plan_source(settings.clone(), SourceContext::unnamed(definition.defaults.time.as_deref()))
    {
        Err(_) if settings.get("fields").is_none() && connector.info().key != "file" => {
            if let Ok(store) = with_fields(definition, &[Field::new("any", contextor_model::Kind::Text)])
                && store.store().is_some()
            {
                return Ok(TestTarget::Undeclared(store));
            }
            settings["format"] = json!("bytes");
            connector.plan_source(settings, SourceContext::unnamed(None)).map(TestTarget::Raw)
        }
        planned => planned.map(TestTarget::Source),
    }
}

pub async fn test_text(
    host: &Arc<Host>,
    owner: &Arc<Owner>,
    kind: ItemKind,
    yaml: String,
    sample_size: &SampleSize,
) -> Result<Sample> {
    let (limits, planning, owner) = (limits_of(sample_size)?, host.clone(), owner.clone());
    let (test_target, definition) = blocking(move || {
        let definition = planning.read_definition(&owner, kind, NAME, &yaml)?;
        let invalid = |problems| owner.invalid_text(&definition.locate(problems), NAME);
        Ok((test_target(&definition, kind).map_err(invalid)?, definition))
    })
    .await?;
    let mut sample = match test_target {
        TestTarget::Source(source) => {
            shown(take_sample(&source, limits).await, &source.info().fields, limits.rows)
        }
        TestTarget::Raw(raw) => infer_fields(host, &definition, &raw, limits).await?,
        TestTarget::Undeclared(store) => sample_store(&definition, &*store, limits).await?,
        TestTarget::Sink(sink) => {
            let tested = test_sink(&sink, definition.connector.info().key != "http", limits).await;
            let (is_reached, outcome) =
                (tested.is_ok(), tested.err().unwrap_or("It can be written to".into()));
            Sample {
                is_reached,
                outcome,
                fields: definition.fields.clone().unwrap_or_default(),
                ..Sample::default()
            }
        }
    };
    sample.outcome = definition.secrets.hide(&sample.outcome);
    Ok(sample)
}

/// Tests a stored definition. A source that is collecting shows the latest messages in its spool, since a second
/// connection could take its port or its messages.
pub async fn test_named(host: &Arc<Host>, named: &NamedItem, sample_size: &SampleSize) -> Result<Sample> {
    let (limits, is_started) = (limits_of(sample_size)?, *named.is_started.borrow());
    let source = named.defined()?.source.clone();
    let Some((shared, source)) = named.shared_source().zip(source).filter(|_| is_started) else {
        let (_, text) = host.store.text(named.id, host.store.item(named.id)?.revision)?;
        return test_text(host, &named.owner, named.kind, text.yaml, sample_size).await;
    };
    let is_waiting =
        || shared.messages_collected() == 0 && !matches!(shared.link().state(), Connection::Down(_));
    let recent = || {
        let shared = shared.clone();
        blocking(move || Ok(shared.recent_messages(limits.rows)?))
    };
    let mut messages = recent().await?;
    if messages.is_empty() {
        while is_waiting() && Instant::now() < limits.deadline {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        messages = recent().await?;
    }
    let failure = failure_of(shared.link()).map(|failure| named.log.secrets().hide(&failure));
    let received = Received { failure, ..Received::default() }.add_all(source.decode(&messages)).await;
    Ok(shown(received, &source.info().fields, limits.rows))
}
