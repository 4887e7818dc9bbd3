//! Encodes rows as Kafka records.

use std::borrow::Cow;

use arrow_array::RecordBatch;
use contextor_formats::Encoder;
use contextor_formats::field::print::Values;
use contextor_model::wording::excerpt;

use crate::kafka::client::{Record, TOPIC_RULE, is_valid_topic};
use crate::net::FieldTemplate;

/// Makes a record's topic, key, headers and payload from a row.
pub struct RecordEncoder {
    topic: FieldTemplate,
    /// The topic, if its name does not depend on the row.
    pub(super) fixed_topic: Option<String>,
    key: Option<FieldTemplate>,
    headers: Vec<(String, FieldTemplate)>,
    format: Encoder,
}

/// The rows of several batches.
pub struct Rows<'a>(Vec<(Vec<Values<'a>>, usize)>);

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [Values<'a>], usize);

impl<'a> Rows<'a> {
    pub fn of(batches: &'a [RecordBatch]) -> Self {
        Rows(batches.iter().map(|batch| (Values::of_batch(batch), batch.num_rows())).collect())
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(|(_, count)| count).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.0.iter().flat_map(|(columns, count)| (0..*count).map(move |row| Row(columns, row)))
    }
}

impl RecordEncoder {
    pub(super) fn new(
        topic: FieldTemplate,
        key: Option<FieldTemplate>,
        headers: Vec<(String, FieldTemplate)>,
        format: Encoder,
    ) -> Self {
        RecordEncoder {
            fixed_topic: (!topic.has_fields()).then(|| topic.sample("")),
            topic,
            key,
            headers,
            format,
        }
    }

    /// Whether some row could be sent to `topic`.
    pub(super) fn could_name(&self, topic: &str) -> bool {
        let sample = self.topic.sample("*");
        let (first, last) = (sample.split('*').next(), sample.rsplit('*').next());
        !topic.starts_with("__")
            && topic.starts_with(first.unwrap_or_default())
            && topic.ends_with(last.unwrap_or_default())
    }

    pub(super) fn topic(&self, Row(columns, row): Row) -> Result<Cow<'_, str>, String> {
        if let Some(topic) = &self.fixed_topic {
            return Ok(topic.into());
        }
        match self.topic.address(columns, row, |_| false)? {
            topic if topic.starts_with("__") => Err("topics that begin with `__` are Kafka's own".into()),
            topic if is_valid_topic(&topic) => Ok(topic.into()),
            other => Err(format!("`{}` cannot be a topic: {TOPIC_RULE}", excerpt(&other, 80))),
        }
    }

    /// Encodes a row, or returns the reason to refuse it. `payload` is a buffer to reuse.
    pub(super) fn record<'a>(&'a self, row: Row, payload: &'a mut Vec<u8>) -> Result<Record<'a>, String> {
        let (topic, Row(columns, row)) = (self.topic(row)?, row);
        payload.clear();
        self.format.message(columns, row, payload)?;
        let key = self.key.as_ref().map(|key| key.text(columns, row)).filter(|key| !key.is_empty());
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.text(columns, row)));
        Ok(Record { topic, key, headers: headers.collect(), payload: Some(payload), partition: None })
    }
}
