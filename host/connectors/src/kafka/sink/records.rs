//! Rows to Kafka's records.

use std::borrow::Cow;

use arrow_array::RecordBatch;
use contextor_model::wording::excerpt;

use crate::kafka::cluster::{TOPIC_RULE, is_topic};
use crate::net::Pattern;
use contextor_formats::field::print::Values;
use contextor_formats::format::Encoder;

pub struct Recipe {
    topic: Pattern,
    /// The topic, if no field is in it.
    pub only_topic: Option<String>,
    key: Option<Pattern>,
    headers: Vec<(String, Pattern)>,
    encoder: Encoder,
}

pub struct Record<'a> {
    pub topic: Cow<'a, str>,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<(&'a str, Vec<u8>)>,
    /// None is a tombstone.
    pub payload: Option<&'a [u8]>,
    /// None leaves it to the key.
    pub partition: Option<i32>,
}

/// The rows of several batches.
pub struct Rows<'a>(Vec<(Vec<Values<'a>>, usize)>);

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [Values<'a>], usize);

impl<'a> Rows<'a> {
    pub fn of(batches: &'a [RecordBatch]) -> Self {
        Rows(batches.iter().map(|batch| (Values::of_batch(batch), batch.num_rows())).collect())
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, count)| count).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.0.iter().flat_map(|(columns, count)| (0..*count).map(move |row| Row(columns, row)))
    }
}

impl Recipe {
    pub fn new(
        topic: Pattern,
        key: Option<Pattern>,
        headers: Vec<(String, Pattern)>,
        encoder: Encoder,
    ) -> Self {
        Recipe { only_topic: (!topic.has_fields()).then(|| topic.sample("")), topic, key, headers, encoder }
    }

    /// Whether some row might go there.
    pub fn could_name(&self, topic: &str) -> bool {
        let sample = self.topic.sample("*");
        let (first, last) = (sample.split('*').next(), sample.rsplit('*').next());
        !topic.starts_with("__")
            && topic.starts_with(first.unwrap_or_default())
            && topic.ends_with(last.unwrap_or_default())
    }

    pub fn topic(&self, Row(columns, row): Row) -> Result<Cow<'_, str>, String> {
        if let Some(topic) = &self.only_topic {
            return Ok(topic.into());
        }
        match self.topic.address(columns, row, |_| false)? {
            topic if topic.starts_with("__") => Err("topics that begin with `__` are Kafka's own".into()),
            topic if is_topic(&topic) => Ok(topic.into()),
            other => Err(format!("`{}` cannot be a topic: {TOPIC_RULE}", excerpt(&other, 80))),
        }
    }

    /// `payload` is only a buffer.
    pub fn record<'a>(&'a self, row: Row, payload: &'a mut Vec<u8>) -> Result<Record<'a>, String> {
        let (topic, Row(columns, row)) = (self.topic(row)?, row);
        payload.clear();
        self.encoder.message(columns, row, payload);
        let key = self.key.as_ref().map(|key| key.text(columns, row)).filter(|key| !key.is_empty());
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.text(columns, row)));
        Ok(Record { topic, key, headers: headers.collect(), payload: Some(payload), partition: None })
    }
}

impl Record<'_> {
    /// The least that a broker will count for it, in a batch of its own and uncompressed.
    pub fn size(&self) -> usize {
        const FRAMING: usize = 68;
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len() + 2).sum();
        FRAMING + self.key.as_ref().map_or(0, Vec::len) + headers + self.payload.map_or(0, <[u8]>::len)
    }
}
