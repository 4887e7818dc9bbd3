//! `publish: NAME`: a sink whose rows become the messages of a named source, as JSON.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_engine::SharedSource;
use contextor_formats::field::FieldSettings;
use contextor_formats::format::{MessageDecoder, Transport};
use contextor_formats::settings::parse as parse_settings;
use contextor_model::connector::{
    BoxFuture, Chunk, Committer, Connection, Error, Feed, Link, Message, Offset, Position, Positions, Sink,
    SinkInfo, SinkInput, Source, SourceInfo, Writer, WriterContext, Written, nothing_to_do, settings_schema,
};
use contextor_model::plan::Plan;
use contextor_model::{Field, Problem};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{OneWay, Way, must_be_true};
use crate::host::{Host, Named, Owner};
use crate::names;
use crate::report::json_texts;
use crate::store::Kind;

pub const PUBLISH: &str = "publish";
pub const PUBLISHED: &str = "published";

/// So that one write is no great share of a spool.
const ROWS_PER_WRITE: usize = 4096;

/// While the source takes nothing.
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// The name of a source that other topologies can read. It is made if it is not there.
    publish: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// Its rows are those that topologies `publish` under its name.
    published: bool,
    #[serde(flatten)]
    fields: FieldSettings,
}

/// A source as a sink would have it.
pub struct Publication<'a> {
    pub name: &'a str,
    pub fields: &'a [Field],
    pub yaml: String,
}

pub fn publications(plan: &Plan) -> impl Iterator<Item = Publication<'_>> {
    plan.sinks().filter(|(_, sink)| sink.connector == PUBLISH).filter_map(|(_, sink)| {
        let stream = &plan.streams[sink.inputs[0]];
        let fields = stream.fields();
        // A name in JSON is one in YAML too.
        let text = |name: &str| json!(name.replace("${", "$${")).to_string();
        let mut yaml = format!("{PUBLISHED}: true\nfields:\n");
        fields.iter().for_each(|field| yaml += &format!("  {}: {}\n", text(&field.name), field.kind));
        if !stream.key.is_empty() && stream.key.iter().all(|field| fields.contains(field)) {
            yaml += &format!(
                "key: [{}]\n",
                stream.key.iter().map(|it| text(&it.name)).collect::<Vec<_>>().join(", ")
            );
        }
        // Whether a time is too far ahead was for the first source to say.
        stream.tables[0]
            .time
            .iter()
            .for_each(|time| yaml += &format!("time: {}\nmax_ahead: 36500d\n", text(time)));
        Some(Publication { name: sink.transport.as_str()?, fields, yaml })
    })
}

pub(super) fn json_decoder(fields: &FieldSettings) -> Result<MessageDecoder, Vec<Problem>> {
    MessageDecoder::plan(None, fields, Transport { separator: '/', is_log: false })
}

pub(super) fn source() -> OneWay {
    let plan = |settings, _| {
        let SourceSettings { published, fields } = parse_settings(settings)?;
        must_be_true(PUBLISHED, published)?;
        let decoder = json_decoder(&fields)?;
        let info = SourceInfo {
            headers: None,
            ..decoder.source_info(vec!["the rows that topologies publish".into()], Vec::new())
        };
        Ok(Arc::new(Published { info, decoder }) as Arc<dyn Source>)
    };
    OneWay { key: PUBLISHED, schema: settings_schema::<SourceSettings>, way: Way::In(Box::new(plan)) }
}

pub(super) fn sink(host: &Arc<Host>, owner: &Arc<Owner>) -> OneWay {
    let (host, owner) = (host.clone(), owner.clone());
    let plan = move |settings, SinkInput { fields, .. }| {
        let name = parse_settings::<SinkSettings>(settings)?.publish;
        names::check("source", &name).map_err(|it| {
            vec![Problem { cure: it.body.help, ..Problem::error(it.body.error) }.at([PUBLISH])]
        })?;
        let info = SinkInfo {
            rows_per_write: ROWS_PER_WRITE,
            ..SinkInfo::new(format!("source `{name}`"), Vec::new())
        };
        Ok(Arc::new(Publisher { info, host: host.clone(), owner: owner.clone(), name, fields })
            as Arc<dyn Sink>)
    };
    OneWay { key: PUBLISH, schema: settings_schema::<SinkSettings>, way: Way::Out(Box::new(plan)) }
}

struct Published {
    info: SourceInfo,
    decoder: MessageDecoder,
}

impl Source for Published {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        self.decoder.chunks(messages)
    }

    /// Publishers deliver to its hub themselves.
    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            feed.link().up("takes the rows that topologies publish");
            feed.stopped().await;
            Ok(())
        })
    }
}

#[derive(Clone)]
struct Publisher {
    info: SinkInfo,
    host: Arc<Host>,
    owner: Arc<Owner>,
    name: String,
    fields: Vec<Field>,
}

impl Sink for Publisher {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, opening: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async {
            Ok(Box::new(Publishing { sink: self.clone(), link: opening.link, named: None }) as _)
        })
    }
}

/// The source is made, or gets new fields, only once its publisher has started. So this waits for it.
struct Publishing {
    sink: Publisher,
    link: Link,
    named: Option<Arc<Named>>,
}

impl Publishing {
    /// Or why it takes nothing now.
    fn hub(&mut self) -> Result<Arc<SharedSource>, String> {
        let Publisher { host, owner, name, fields, .. } = &self.sink;
        let found = self.named.take().map_or_else(|| host.find_named(owner, Kind::Source, name), Ok);
        let named = self.named.insert(found.map_err(|refusal| refusal.body.error)?);
        let defined = named.defined().map_err(|refusal| refusal.body.error)?;
        let hub = named.hub().filter(|_| fields.iter().all(|field| defined.fields.contains(field)));
        let hub = hub.ok_or_else(|| format!("source `{name}` has other fields"))?;
        match hub.link().state() {
            Connection::Down(reason) => Err(reason),
            _ => Ok(hub),
        }
    }

    async fn deliver(&mut self, messages: &[Message]) -> Result<(), String> {
        let hub = self.hub()?;
        let feed = hub.feed(None, watch::Sender::new(false).subscribe());
        let mut safe = std::pin::pin!(async { feed.collect(messages.into()).await.ok()?.await.ok() });
        loop {
            match timeout(LOOK_EVERY, &mut safe).await {
                Ok(outcome) => return outcome.ok_or_else(|| "the spool cannot be written".into()),
                Err(_) if hub.is_full() => {
                    self.link.hold(format_args!("the spool of `{}` is full", self.sink.name))
                }
                Err(_) => {}
            }
        }
    }
}

impl Writer for Publishing {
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
                sleep(LOOK_EVERY).await;
            }
            self.link.change_to(Connection::Unneeded);
            Ok(Written::default())
        })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        nothing_to_do()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        nothing_to_do()
    }
}
