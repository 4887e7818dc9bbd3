//! `published: true`: the named source that receives what topologies `publish`, and its generated definition.

use std::sync::Arc;

use contextor_formats::field::FieldSettings;
use contextor_formats::settings::parse as parse_settings;
use contextor_formats::{MessageDecoder, Transport};
use contextor_model::connector::{
    BoxFuture, Chunk, Error, Feed, Message, Source, SourceInfo, settings_schema,
};
use contextor_model::plan::Plan;
use contextor_model::{Field, Problem};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{FnConnector, PUBLISH, PUBLISHED, must_be_true};

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct SourceSettings {
    /// Its rows are those that topologies `publish` under its name.
    published: bool,
    #[serde(flatten)]
    fields: FieldSettings,
}

/// The named source that a `publish` sink requires, with the YAML that defines it.
pub struct Publication<'a> {
    pub name: &'a str,
    pub fields: &'a [Field],
    pub yaml: String,
}

pub fn publications(plan: &Plan) -> impl Iterator<Item = Publication<'_>> {
    plan.sinks().filter(|(_, sink)| sink.connector == PUBLISH).filter_map(|(_, sink)| {
        let stream = &plan.streams[sink.inputs[0]];
        let fields = stream.fields();
        // A JSON string is valid YAML too.
        let text = |name: &str| json!(name.replace("${", "$${")).to_string();
        let mut yaml = format!("{PUBLISHED}: true\nfields:\n");
        fields.iter().for_each(|field| yaml += &format!("  {}: {}\n", text(&field.name), field.kind));
        if !stream.key.is_empty() && stream.key.iter().all(|field| fields.contains(field)) {
            let key: Vec<_> = stream.key.iter().map(|it| text(&it.name)).collect();
            yaml += &format!("key: [{}]\n", key.join(", "));
        }
        // The publishing topology's own source has already rejected times that are too far ahead.
        if let Some(time) = &stream.tables[0].time {
            yaml += &format!("time: {}\nmax_ahead: 36500d\n", text(time));
        }
        Some(Publication { name: sink.transport.as_str()?, fields, yaml })
    })
}

pub(super) fn json_decoder(fields: &FieldSettings) -> Result<MessageDecoder, Vec<Problem>> {
    MessageDecoder::plan(None, fields, Transport { separator: '/', is_log: false })
}

pub(super) fn source() -> FnConnector {
    FnConnector::source(PUBLISHED, settings_schema::<SourceSettings>, |settings, _| {
        let SourceSettings { published, fields } = parse_settings(settings)?;
        must_be_true(PUBLISHED, published)?;
        let decoder = json_decoder(&fields)?;
        let info = SourceInfo {
            headers: None,
            ..decoder.source_info(vec!["the rows that topologies publish".into()], Vec::new())
        };
        Ok(Arc::new(PublishedSource { info, decoder }))
    })
}

struct PublishedSource {
    info: SourceInfo,
    decoder: MessageDecoder,
}

impl Source for PublishedSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        self.decoder.chunks(messages)
    }

    /// Delivers nothing: publishers write to the shared source themselves.
    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            feed.link().up("takes the rows that topologies publish");
            feed.stopped().await;
            Ok(())
        })
    }
}
