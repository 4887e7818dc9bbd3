//! `publish: NAME`: a sink whose rows become the messages of a named source, as JSON.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_engine::SharedSource;

use contextor_formats::settings::parse as parse_settings;
use contextor_model::connector::{
    BoxFuture, Connection, Error, Link, Message, Positions, Sink, SinkInfo, UnbufferedWriter, Writer,
    WriterContext, Written, settings_schema,
};

use contextor_model::Field;
use schemars::JsonSchema;
use serde::Deserialize;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::connectors::{FnConnector, PUBLISH};
use crate::host::{Host, NamedItem, Owner};
use crate::names;
use crate::report::json_texts;
use crate::store::ItemKind;

/// Keeps each write small compared with a spool.
const ROWS_PER_WRITE: usize = 4096;

/// How often a writer checks again while the source accepts nothing.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// The name of a source that other topologies can read. It is made if it is not there.
    publish: String,
}

pub fn publish(host: &Arc<Host>, owner: &Arc<Owner>) -> FnConnector {
    let (host, owner) = (host.clone(), owner.clone());
    FnConnector::sink(PUBLISH, settings_schema::<SinkSettings>, move |settings, input| {
        let name = parse_settings::<SinkSettings>(settings)?.publish;
        names::check("source", &name).map_err(|it| vec![it.into_first_problem().at([PUBLISH])])?;
        let info = SinkInfo {
            rows_per_write: ROWS_PER_WRITE,
            ..SinkInfo::new(format!("source `{name}`"), Vec::new())
        };
        let fields = input.fields.into();
        Ok(Arc::new(PublishSink { info, host: host.clone(), owner: owner.clone(), name, fields }))
    })
}

#[derive(Clone)]
struct PublishSink {
    info: SinkInfo,
    host: Arc<Host>,
    owner: Arc<Owner>,
    name: String,
    fields: Vec<Field>,
}

impl Sink for PublishSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async {
            Ok(Box::new(PublishWriter { sink: self.clone(), link: context.link, named: None }) as _)
        })
    }
}

/// Waits for its source, which is created or given new fields only after the publishing topology has started.
struct PublishWriter {
    sink: PublishSink,
    link: Link,
    named: Option<Arc<NamedItem>>,
}

impl PublishWriter {
    /// Returns the shared source to write to, or the reason why it accepts nothing now.
    fn shared_source(&mut self) -> Result<Arc<SharedSource>, String> {
        let PublishSink { host, owner, name, fields, .. } = &self.sink;
        let found = self.named.take().map_or_else(|| host.find_named(owner, ItemKind::Source, name), Ok);
        let named = self.named.insert(found.map_err(|error| error.body.error)?);
        let defined = named.defined().map_err(|error| error.body.error)?;
        let shared =
            named.shared_source().filter(|_| fields.iter().all(|field| defined.fields.contains(field)));
        let shared = shared.ok_or_else(|| format!("source `{name}` has other fields"))?;
        match shared.link().state() {
            Connection::Down(reason) => Err(reason),
            _ => Ok(shared),
        }
    }

    async fn deliver(&mut self, messages: &[Message]) -> Result<(), String> {
        let shared = self.shared_source()?;
        let feed = shared.feed(None, watch::Sender::new(false).subscribe());
        let mut receipt = std::pin::pin!(async { feed.collect(messages.into()).await.ok()?.await.ok() });
        loop {
            match timeout(POLL_INTERVAL, &mut receipt).await {
                Ok(outcome) => return outcome.ok_or_else(|| "the spool cannot be written".into()),
                Err(_) if shared.is_full() => {
                    self.link.hold(format_args!("the spool of `{}` is full", self.sink.name))
                }
                Err(_) => {}
            }
        }
    }
}

impl UnbufferedWriter for PublishWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        let message = |payload: Vec<u8>| Message {
            topic: self.sink.name.clone(),
            headers: Vec::new(),
            payload: payload.into(),
            arrival: None,
        };
        let messages: Vec<Message> = json_texts(&self.sink.fields, &rows).into_iter().map(message).collect();
        Box::pin(async move {
            while let Err(reason) = self.deliver(&messages).await {
                self.link.hold(reason);
                sleep(POLL_INTERVAL).await;
            }
            self.link.change_to(Connection::Unneeded);
            Ok(Written::default())
        })
    }
}
