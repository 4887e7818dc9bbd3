//! Decodes the messages of a transport that delivers one payload at a time.

use std::sync::Arc;

use contextor_model::connector::{Address, Chunk, Message, Recovery, SourceInfo};
use contextor_model::time::timestamp;
use contextor_model::{Field, Problem};

use crate::decode::decoder::{Decoder, LABELS_REPEATED};
use crate::decode::layout::Layout;
use crate::decode::raw::{RawBatch, Segment};
use crate::field::number::Decimal;
use crate::field::{FieldSettings, Label, Rule, Rules, Selector};
use crate::json::JsonLayout;
use crate::json::time::with_times;
use crate::limits::{MIB, RECORD_BYTES, REJECT_TEXT_BYTES, REPEATED_BYTES_PER_CHUNK, REPEATS_PER_RECORD};
use crate::registry::SourceFormat;

const MESSAGES_PER_CHUNK: usize = 8192;

/// What a transport's messages have beside a payload.
#[derive(Clone, Copy, Debug)]
pub struct Transport {
    /// The character between the levels of a topic.
    pub separator: char,
    /// Messages have a key, a timestamp, a partition and an offset, as in Kafka.
    pub is_log: bool,
}

pub struct MessageDecoder {
    decoder: Arc<Decoder>,
    fields: Vec<Field>,
    labels: Vec<Label>,
    is_binary: bool,
    /// The format may count times from the message's own timestamp.
    has_relative_times: bool,
}

/// Collects messages into one chunk. The builder copies the payloads, and leaves the parsing to the chunk.
pub struct ChunkBuilder<'a> {
    decoder: &'a MessageDecoder,
    raw: RawBatch,
    /// The arrival time of the message that is being pushed.
    arrival: Option<i64>,
    /// The bytes of topics and labels that have been repeated for the documents of large arrays.
    repeated: usize,
}

impl MessageDecoder {
    /// Describes a live source whose messages this decoder reads, and which the engine must spool.
    pub fn source_info(&self, description: Vec<String>, addresses: Vec<Address>) -> SourceInfo {
        SourceInfo {
            is_live: true,
            reads_messages: true,
            headers: Some(self.headers()),
            ..SourceInfo::new(self.fields().into(), description, addresses, Recovery::Spools)
        }
    }

    /// Checks a source's settings. The format is JSON unless given.
    pub fn plan(
        format: Option<&SourceFormat>,
        settings: &FieldSettings,
        transport: Transport,
    ) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let rules = Rules::new(settings, &mut problems);
        problems.extend(
            rules.refuse(|from| *from == Selector::File, "`$file` is for files, and these are messages"),
        );
        let format = format.unwrap_or(&SourceFormat::JSON).stream_format();
        let is_lacking = |from: &Selector| match from {
            Selector::Label(Label::Header(_) | Label::Time) => false,
            Selector::Label(Label::Key) if format.as_ref().is_ok_and(|format| format.has_keys()) => false,
            from => !transport.is_log && matches!(from, Selector::Label(_)),
        };
        problems.extend(rules.refuse(is_lacking, "only Kafka's messages have that"));
        let lacks_time = format.as_ref().is_ok_and(|format| !format.has_time_member());
        let has_relative_times = format.as_ref().is_ok_and(|format| format.has_relative_times());
        let finds_time = |from: &Selector| lacks_time && *from == Selector::Label(Label::Time);
        problems.extend(rules.refuse(finds_time, "`$time` is for JSON without `each`"));
        let layout = match format.and_then(|format| format.of_messages().map_err(|it| it.at(["format"]))) {
            Ok(layout) => layout,
            Err(problem) => return Err([problems, vec![problem]].concat()),
        };
        let mut rules: Vec<Rule> = rules.declared.clone().unwrap_or_else(|| {
            let columns = layout.columns(&RawBatch::empty());
            columns.iter().filter_map(|column| Some(rules.inferred(&column.name, column.kind?))).collect()
        });
        if rules.is_empty() && problems.is_empty() {
            let problem = Problem::error("the fields of messages cannot be known before they arrive");
            problems.push(
                problem.cure(
                    "Name them, as in `fields: { temperature: float }`. `contextor inspect` finds them.",
                ),
            );
        }
        rules.iter_mut().for_each(|rule| rule.decimal = layout.decimal().unwrap_or(Decimal::Unknown));
        match Self::new(&*layout, rules, transport.separator, has_relative_times) {
            Ok(decoder) if problems.is_empty() => Ok(decoder),
            outcome => Err([problems, outcome.err().unwrap_or_default()].concat()),
        }
    }

    /// Returns a decoder of JSON payloads, for a caller that makes its own rules.
    pub fn of_json(rules: Vec<Rule>) -> Result<Self, Vec<Problem>> {
        Self::new(&JsonLayout::of_messages(None), rules, '/', false)
    }

    fn new(
        layout: &dyn Layout,
        rules: Vec<Rule>,
        separator: char,
        has_relative_times: bool,
    ) -> Result<Self, Vec<Problem>> {
        let fields = rules.iter().map(Rule::field).collect();
        let label =
            |from: &Selector| if let Selector::Label(label) = from { Some(label.clone()) } else { None };
        let labels = rules.iter().flat_map(|rule| &rule.from).filter_map(label);
        let labels = labels.chain(has_relative_times.then_some(Label::Timestamp)).collect();
        let mut decoder = Decoder::new(layout, rules)?;
        decoder.separator = separator;
        let (decoder, is_binary) = (Arc::new(decoder), layout.is_binary() || layout.transcoder().is_some());
        Ok(MessageDecoder { decoder, fields, labels, is_binary, has_relative_times })
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Returns the names of the headers that some field is taken from.
    pub fn headers(&self) -> Vec<String> {
        let name = |label: &Label| if let Label::Header(name) = label { Some(name.clone()) } else { None };
        self.labels.iter().filter_map(name).collect()
    }

    pub fn chunk_builder(&self) -> ChunkBuilder<'_> {
        ChunkBuilder { decoder: self, raw: RawBatch::default(), arrival: None, repeated: 0 }
    }

    pub fn chunks(&self, messages: &[Message]) -> Vec<Chunk> {
        self.chunks_by(messages, |builder, message| {
            builder.push(&message.topic, &message.payload, |label| {
                let Label::Header(wanted) = label else { return None };
                let header = message.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
                header.map(|(_, value)| value.to_vec())
            })
        })
    }

    pub fn chunks_by(&self, messages: &[Message], push: impl Fn(&mut ChunkBuilder, &Message)) -> Vec<Chunk> {
        let mut messages = messages.iter().peekable();
        let mut chunks = Vec::new();
        while messages.peek().is_some() {
            let mut builder = self.chunk_builder();
            while let Some(message) = messages.next_if(|_| !builder.is_full()) {
                builder.arrival = message.arrival;
                push(&mut builder, message);
            }
            chunks.push(builder.finish());
        }
        chunks
    }
}

impl ChunkBuilder<'_> {
    pub fn is_full(&self) -> bool {
        self.raw.bytes.len() >= MIB || self.raw.parts.len() >= MESSAGES_PER_CHUNK
    }

    /// Returns the chunk, whose work is its number of messages.
    pub fn finish(self) -> Chunk {
        let work = self.raw.parts.len() as u64;
        self.decoder.decoder.chunk(self.raw, work)
    }

    /// Adds a message that is rejected unread. The reject shows `shown` as its text.
    pub fn reject(&mut self, topic: &str, shown: &[u8], reason: &str) {
        self.push_whole(topic, shown, |_| None);
        if let Some(segment) = self.raw.parts.last_mut() {
            segment.refusal = Some(reason.into());
        }
    }

    /// Adds a message. `label` returns a label's text, and is called only for the labels that fields are taken from.
    pub fn push(&mut self, topic: &str, mut payload: &[u8], label: impl Fn(&Label) -> Option<Vec<u8>>) {
        if !self.decoder.is_binary {
            payload = without_padding(payload);
        }
        if !self.decoder.labels.contains(&Label::Time) || payload.len() > RECORD_BYTES {
            return self.push_whole(topic, payload, label);
        }
        // Each document gets its own copy of the labels.
        let documents = with_times(payload);
        if documents.len() > REPEATS_PER_RECORD {
            let labels = self.decoder.labels.iter().filter_map(&label).map(|it| it.len()).sum::<usize>();
            let repeated =
                self.repeated.saturating_add((topic.len() + labels).saturating_mul(documents.len()));
            if repeated > REPEATED_BYTES_PER_CHUNK {
                return self.reject(topic, payload, LABELS_REPEATED);
            }
            self.repeated = repeated;
        }
        for (document, time) in documents {
            match time {
                Ok(time) => self.push_whole(topic, &document, |it| {
                    if *it == Label::Time { time.clone() } else { label(it) }
                }),
                Err(reason) => self.reject(topic, &document, &reason),
            }
        }
    }

    fn push_whole(&mut self, topic: &str, mut payload: &[u8], label: impl Fn(&Label) -> Option<Vec<u8>>) {
        let (MessageDecoder { is_binary, labels, has_relative_times, .. }, raw) =
            (self.decoder, &mut self.raw);
        // Only Kafka gives a message a timestamp of its own.
        let arrival = self.arrival.filter(|_| *has_relative_times);
        let label = |wanted: &Label| {
            label(wanted).or_else(|| {
                Some(timestamp(arrival.filter(|_| *wanted == Label::Timestamp)?).to_string().into())
            })
        };
        let refusal = if payload.len() > RECORD_BYTES {
            payload = &payload[..REJECT_TEXT_BYTES];
            Some(format!("the message is larger than the limit of {} MiB", RECORD_BYTES / MIB))
        } else {
            (!is_binary && payload.trim_ascii().is_empty()).then(|| "the payload is empty".into())
        };
        let start = raw.bytes.len();
        let same_place = raw.parts.last().map(|last| &last.place).filter(|last| ***last == *topic).cloned();
        raw.bytes.extend_from_slice(payload);
        raw.parts.push(Segment {
            span: start..raw.bytes.len(),
            place: same_place.unwrap_or_else(|| topic.into()),
            first_line: None,
            refusal,
            state: None,
            labels: labels.iter().filter_map(|wanted| Some((wanted.clone(), label(wanted)?))).collect(),
        });
        raw.bytes.push(b'\n');
    }
}

/// Drops a byte order mark, and the closing zero that C firmware often sends along with a string.
pub(crate) fn without_padding(text: &[u8]) -> &[u8] {
    let text = text.strip_suffix(b"\0").unwrap_or(text);
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
