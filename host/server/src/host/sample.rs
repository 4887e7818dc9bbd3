//! Tries a connection. Nothing that is seen is acknowledged, so a broker keeps it for the real reader.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use contextor_model::Field;
use contextor_model::connector::{
    Chunk, Connection, Feed, Input, Link, Planned, Sink, SinkContext, Source, SourceContext, WriterContext,
};
use contextor_model::wording::{counted, excerpt};
use contextor_topology::Definition;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::definition::fields_to_try;
use super::{Host, Named, Owner};
use crate::refusal::{Outcome, Refusal, blocking};
use crate::report::{json_of, json_texts};
use crate::store::Kind;
use crate::wire::{Sample, SampleSize};

const NAME: &str = "test";
const MOST_ROWS: usize = 1000;
const MOST_SECONDS: f64 = 50.0;
const MOST_REJECTS: usize = 5;
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct Limits {
    rows: usize,
    deadline: Instant,
}

impl Limits {
    fn of(sample_size: &SampleSize) -> Outcome<Self> {
        match (sample_size.rows.unwrap_or(5), sample_size.seconds.unwrap_or(10.0)) {
            (rows @ 1..=MOST_ROWS, seconds @ 0.0..=MOST_SECONDS) => {
                Ok(Limits { rows, deadline: Instant::now() + Duration::from_secs_f64(seconds) })
            }
            _ => Err(Refusal::invalid(format_args!(
                "a test takes 1 to {MOST_ROWS} rows, and up to {MOST_SECONDS} seconds"
            ))),
        }
    }
}

/// What a source gave.
#[derive(Default)]
struct Catch {
    batches: Vec<RecordBatch>,
    rejects: Vec<String>,
    /// Why it was not reached.
    failure: Option<String>,
}

impl Catch {
    fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    async fn add(&mut self, chunks: Vec<Chunk>) -> Outcome {
        for decoded in
            blocking(move || Ok(chunks.into_iter().map(|chunk| (chunk.decode)()).collect::<Vec<_>>())).await?
        {
            let rejects = decoded
                .rejects
                .iter()
                .map(|it| format!("{}: {}", excerpt(&it.reason, 400), excerpt(&it.origin.text, 160)));
            self.rejects.extend(rejects.take(MOST_REJECTS.saturating_sub(self.rejects.len())));
            self.batches.push(decoded.rows);
        }
        Ok(())
    }

    fn into_sample(self, fields: &[Field], most_rows: usize) -> Sample {
        let leading = self.batches.iter().map(|rows| rows.slice(0, rows.num_rows().min(most_rows)));
        let rows: Vec<Value> = leading
            .flat_map(|rows| json_texts(fields, &rows))
            .take(most_rows)
            .map(|it| json_of(&it))
            .collect();
        let outcome = match (&self.failure, rows.len(), self.rejects.len()) {
            (Some(failure), ..) => failure.clone(),
            (None, 0, 0) => "It was reached, but nothing came in time".into(),
            (None, 0, _) => "It was reached, but nothing that came could be read".into(),
            (None, count, _) => format!("It gave {}", counted(count as u64, "row")),
        };
        Sample {
            is_reached: self.failure.is_none(),
            outcome,
            fields: fields.into(),
            rows,
            rejects: self.rejects,
        }
    }
}

fn failure_of(link: &Link) -> Option<String> {
    match link.state() {
        Connection::Up | Connection::Unneeded => None,
        Connection::Connecting => Some("it does not answer".into()),
        Connection::Down(reason) | Connection::Refused(reason) => Some(reason),
    }
}

async fn listen(source: &Arc<dyn Source>, limits: Limits) -> Outcome<Catch> {
    let ((sender, mut inputs), stop, link) = (mpsc::channel(1), watch::Sender::new(false), Link::new(NAME));
    let feed = Feed::afresh(sender, stop.subscribe(), link.clone());
    let (mut running, mut connection) = (tokio::spawn(source.run(feed)), link.watch());
    let (mut catch, mut unanswered) = (Catch::default(), Vec::new());
    while catch.rows() < limits.rows && catch.rejects.len() < MOST_REJECTS {
        let input = tokio::select! {
            input = timeout_at(limits.deadline, inputs.recv()) => input.ok().flatten(),
            _ = connection.wait_for(|state| matches!(state, Connection::Down(_))) => None,
        };
        match input {
            Some(Input::Chunk(chunk)) => catch.add(vec![chunk]).await?,
            Some(Input::Messages(messages, _, tell)) => {
                unanswered.push(tell);
                catch.add(source.decode(&messages)).await?
            }
            Some(Input::End) | None => break,
        }
    }
    catch.failure = failure_of(&link);
    stop.send_replace(true);
    drop((inputs, unanswered));
    if let Ok(Ok(Err(error))) = timeout(FAREWELL, &mut running).await {
        catch.failure = Some(error.to_string());
    }
    running.abort();
    Ok(catch)
}

/// A source of messages that declares no fields is read as bytes, and those are then surveyed as a file is.
async fn infer(
    host: &Host,
    definition: &Definition,
    raw: &Arc<dyn Source>,
    limits: Limits,
) -> Outcome<Sample> {
    let catch = listen(raw, limits).await?;
    let payloads = catch
        .batches
        .iter()
        .filter_map(|rows| rows.columns().first()?.as_binary_opt::<i32>())
        .flatten()
        .flatten();
    let lines: Vec<u8> =
        payloads.flat_map(|payload| payload.trim_ascii_end().iter().chain(b"\n")).copied().collect();
    if lines.is_empty() {
        return Ok(catch.into_sample(&[], 0));
    }
    let file = tempfile::NamedTempFile::new_in(&host.config.data)?;
    std::fs::write(&file, &lines)?;
    let mut settings = definition.settings.clone();
    settings
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|key, _| ["format", "missing", "zone"].contains(&&**key)));
    settings["file"] = json!(file.path());
    settings["format"] = settings.get("format").cloned().unwrap_or(json!("json"));
    let surveyed = blocking(move || {
        Ok(contextor_connectors::files().plan_source(settings, SourceContext::unnamed(None)))
    });
    match surveyed.await? {
        Ok(source) => {
            let limits = Limits { deadline: Instant::now() + FAREWELL, ..limits };
            Ok(listen(&source, limits).await?.into_sample(source.info().fields.as_slice(), limits.rows))
        }
        Err(problems) => {
            let reason = problems.first().map_or("", |problem| &problem.message);
            let rejects = vec![format!("{reason}: {}", excerpt(&String::from_utf8_lossy(&lines), 160))];
            Ok(Catch { rejects, ..Catch::default() }.into_sample(&[], 0))
        }
    }
}

/// No row is written, and no file is opened.
async fn knock(sink: &Arc<dyn Sink>, keeps_connection: bool, limits: Limits) -> Result<(), String> {
    let link = Link::new(NAME);
    let opening = WriterContext {
        may_overwrite: false,
        link: link.clone(),
        identity: None,
        is_continued: false,
        offset: None,
        commits: false,
        is_trial: true,
        lookahead: Default::default(),
    };
    sink.probe(&opening).await.map_err(|error| error.to_string())?;
    if sink.info().file.is_some() || sink.info().addresses.is_empty() && !sink.info().can_commit {
        return Ok(());
    }
    if let Some(address) = sink.info().addresses.first().filter(|_| !keeps_connection) {
        let connected = timeout_at(limits.deadline, TcpStream::connect((&*address.host, address.port))).await;
        return connected
            .map_err(|_| "it does not answer")?
            .map(drop)
            .map_err(|error| format!("{address}: {error}"));
    }
    let (writer, mut connection) =
        (sink.open(opening).await.map_err(|error| error.to_string())?, link.watch());
    let has_answered = |state: &Connection| !matches!(state, Connection::Connecting | Connection::Unneeded);
    let failure = match timeout_at(limits.deadline, connection.wait_for(has_answered)).await.is_ok() {
        true => failure_of(&link),
        false => Some("it does not answer".into()),
    };
    timeout(FAREWELL, writer.close()).await.ok();
    failure.map_or(Ok(()), Err)
}

enum Candidate {
    Source(Arc<dyn Source>),
    /// Its only field is the payload.
    Raw(Arc<dyn Source>),
    /// It can say which fields it has.
    Undeclared(Arc<dyn Source>),
    Sink(Arc<dyn Sink>),
}

fn with_fields(definition: &Definition, fields: &[Field]) -> Planned<dyn Source> {
    let mut settings = definition.settings.clone();
    settings["fields"] = fields.iter().map(|field| (field.name.clone(), json!(field.kind))).collect();
    definition.connector.plan_source(settings, SourceContext::unnamed(definition.usual.time.as_deref()))
}

async fn survey(definition: &Definition, undeclared: &dyn Source, limits: Limits) -> Outcome<Sample> {
    let asking = async { undeclared.store()?.columns().await.transpose() };
    let (source, failure) = match timeout_at(limits.deadline, asking).await.ok().flatten() {
        Some(Ok(columns)) => (with_fields(definition, &columns).ok(), "its columns cannot be read".into()),
        Some(Err(error)) => (None, error.to_string()),
        None => (None, "it does not answer".into()),
    };
    let Some(source) = source else {
        return Ok(Catch { failure: Some(failure), ..Catch::default() }.into_sample(&[], 0));
    };
    Ok(listen(&source, limits).await?.into_sample(source.info().fields.as_slice(), limits.rows))
}

fn candidate(definition: &Definition, kind: Kind) -> Result<Candidate, Vec<contextor_model::Problem>> {
    let (connector, mut settings) = (&definition.connector, definition.settings.clone());
    contextor_connectors::make_anonymous(&mut settings, &connector.info());
    if kind == Kind::Destination {
        return connector
            .plan_sink(settings, SinkContext::of(&fields_to_try(definition)))
            .map(Candidate::Sink);
    }
    match connector.plan_source(settings.clone(), SourceContext::unnamed(definition.usual.time.as_deref())) {
        Err(_) if settings.get("fields").is_none() && connector.info().key != "file" => {
            if let Ok(store) = with_fields(definition, &[Field::new("any", contextor_model::Kind::Text)])
                && store.store().is_some()
            {
                return Ok(Candidate::Undeclared(store));
            }
            settings["format"] = json!("bytes");
            connector.plan_source(settings, SourceContext::unnamed(None)).map(Candidate::Raw)
        }
        planned => planned.map(Candidate::Source),
    }
}

pub async fn of_text(
    host: &Arc<Host>,
    owner: &Arc<Owner>,
    kind: Kind,
    yaml: String,
    sample_size: &SampleSize,
) -> Outcome<Sample> {
    let (limits, planning, owner) = (Limits::of(sample_size)?, host.clone(), owner.clone());
    let (candidate, definition) = blocking(move || {
        let definition = planning.read_definition(&owner, kind, NAME, &yaml)?;
        Ok((
            candidate(&definition, kind).map_err(|problems| owner.refuse(&definition, NAME, problems))?,
            definition,
        ))
    })
    .await?;
    let mut sample = match candidate {
        Candidate::Source(source) => {
            listen(&source, limits).await?.into_sample(source.info().fields.as_slice(), limits.rows)
        }
        Candidate::Raw(raw) => infer(host, &definition, &raw, limits).await?,
        Candidate::Undeclared(store) => survey(&definition, &*store, limits).await?,
        Candidate::Sink(sink) => {
            let knocked = knock(&sink, definition.connector.info().key != "http", limits).await;
            let (is_reached, outcome) =
                (knocked.is_ok(), knocked.err().unwrap_or("It can be written to".into()));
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

/// One that is collecting shows the latest of what it has. A second connection could take its port or its messages.
pub async fn of_named(host: &Arc<Host>, named: &Named, sample_size: &SampleSize) -> Outcome<Sample> {
    let (limits, is_started) = (Limits::of(sample_size)?, *named.is_started.borrow());
    let source = named.defined()?.source.clone();
    let Some((hub, source)) = named.hub().zip(source).filter(|_| is_started) else {
        let (_, text) = host.store.text(named.id, host.store.item(named.id)?.revision)?;
        return of_text(host, &named.owner, named.kind, text.yaml, sample_size).await;
    };
    let is_waiting = || hub.messages_collected() == 0 && !matches!(hub.link().state(), Connection::Down(_));
    let recent = || {
        let hub = hub.clone();
        blocking(move || Ok(hub.recent_messages(limits.rows)?))
    };
    let mut messages = recent().await?;
    if messages.is_empty() {
        while is_waiting() && Instant::now() < limits.deadline {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        messages = recent().await?;
    }
    let failure = failure_of(hub.link()).map(|failure| named.journal.secrets().hide(&failure));
    let mut catch = Catch { failure, ..Catch::default() };
    catch.add(source.decode(&messages)).await?;
    Ok(catch.into_sample(source.info().fields.as_slice(), limits.rows))
}
