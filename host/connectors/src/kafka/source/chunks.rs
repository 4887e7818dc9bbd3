//! Collects Kafka messages into a chunk for the engine.

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;
use std::ptr;

use bytes::Bytes;
use contextor_formats::field::Label;
use contextor_formats::limits::MIB;
use contextor_formats::{ChunkBuilder, MessageDecoder};
use contextor_model::connector::{self, Chunk};
use rdkafka::Message;
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

/// The timestamps, from 1973 on, that a `time` field recognizes as milliseconds. It would take other numbers for
/// seconds or microseconds, so those are written as text.
const PLAIN_MILLISECONDS: Range<i64> = 100_000_000_000..100_000_000_000_000;

const NO_VALUE: &str = "the message is a tombstone: it has a key, but no value";

/// The headers in which a recording keeps the parts of a Kafka message other than its topic and payload.
const TOMBSTONE: &str = "$tombstone";
static LABELS: [(&str, Label); 4] = [
    ("$key", Label::Key),
    ("$partition", Label::Partition),
    ("$offset", Label::Offset),
    ("$timestamp", Label::Timestamp),
];

pub struct KafkaChunkBuilder<'a> {
    builder: ChunkBuilder<'a>,
    label_bytes: Cell<usize>,
    /// Copies of the messages, if the run is being recorded.
    messages: Option<Vec<connector::Message>>,
}

impl<'a> KafkaChunkBuilder<'a> {
    pub fn new(decoder: &'a MessageDecoder, is_recorded: bool) -> Self {
        KafkaChunkBuilder {
            builder: decoder.chunk_builder(),
            label_bytes: Cell::new(0),
            messages: is_recorded.then(Vec::new),
        }
    }

    pub fn is_full(&self) -> bool {
        self.builder.is_full() || self.label_bytes.get() >= MIB
    }

    pub fn push(&mut self, topic: &str, message: &BorrowedMessage) {
        self.messages.iter_mut().for_each(|messages| messages.push(recorded(topic, message)));
        let Some(payload) = message.payload() else {
            return self.builder.reject(topic, message.key().unwrap_or_default(), NO_VALUE);
        };
        let count = |text: &Vec<u8>| self.label_bytes.set(self.label_bytes.get() + text.len());
        self.builder.push(topic, payload, |wanted| label(message, wanted).inspect(count));
    }

    pub fn finish(self) -> Chunk {
        Chunk { messages: self.messages, ..self.builder.finish() }
    }
}

fn recorded(topic: &str, message: &BorrowedMessage) -> connector::Message {
    let labels = LABELS.iter().filter_map(|(name, it)| Some((name.to_string(), label(message, it)?.into())));
    let tombstone = message.payload().is_none().then(|| (TOMBSTONE.into(), Bytes::new()));
    let own = headers(message)
        .map(|(name, value)| (name.to_string_lossy().into(), value.map(Bytes::copy_from_slice)));
    let mut headers: Vec<(String, Bytes)> = Vec::new();
    for (name, value) in own {
        // Of several headers with one name the last counts, even if its value is null.
        headers.retain(|(earlier, _)| *earlier != name);
        headers.extend(value.map(|value| (name, value)));
    }
    headers.extend(labels.chain(tombstone));
    let payload = Bytes::copy_from_slice(message.payload().unwrap_or_default());
    connector::Message { topic: topic.into(), headers, payload, arrival: None }
}

/// Decodes messages that [`recorded`] has made.
pub fn decode(decoder: &MessageDecoder, messages: &[connector::Message]) -> Vec<Chunk> {
    decoder.chunks_by(messages, |builder, message| {
        let header =
            |wanted: &str| Some(message.headers.iter().rfind(|(name, _)| name == wanted)?.1.to_vec());
        let label = |wanted: &Label| match wanted {
            Label::Header(name) => header(name),
            _ => header(LABELS.iter().find(|(_, label)| label == wanted)?.0),
        };
        match header(TOMBSTONE) {
            Some(_) => builder.reject(&message.topic, &label(&Label::Key).unwrap_or_default(), NO_VALUE),
            None => builder.push(&message.topic, &message.payload, label),
        }
    })
}

fn label(message: &BorrowedMessage, label: &Label) -> Option<Vec<u8>> {
    let digits = |number: i64| itoa::Buffer::new().format(number).as_bytes().to_vec();
    match label {
        Label::Time => None,
        Label::Key => message.key().map(<[u8]>::to_vec),
        Label::Header(wanted) => {
            let named = headers(message).filter(|(name, _)| name.to_bytes() == wanted.as_bytes());
            named.last()?.1.map(<[u8]>::to_vec)
        }
        Label::Partition => Some(digits(message.partition().into())),
        Label::Offset => Some(digits(message.offset())),
        Label::Timestamp => match message.timestamp().to_millis()? {
            count if PLAIN_MILLISECONDS.contains(&count) => Some(digits(count)),
            count => Some(jiff::Timestamp::from_millisecond(count).ok()?.to_string().into()),
        },
    }
}

/// The message's headers. rdkafka's safe accessor panics on a name that is not UTF-8, which any producer can send.
#[allow(unsafe_code)]
fn headers<'a>(message: &'a BorrowedMessage) -> impl Iterator<Item = (&'a CStr, Option<&'a [u8]>)> {
    let mut headers = ptr::null_mut();
    // SAFETY: The message is alive, and owns its headers.
    let has_any = unsafe { rd_kafka_message_headers(message.ptr(), &mut headers) } == NO_ERROR;
    (0..).map_while(move |index| {
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: What is returned cannot outlive the message. It is read only if librdkafka has set its address.
        unsafe {
            let is_found = has_any
                && rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size) == NO_ERROR;
            let value = || (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size));
            is_found.then(|| (CStr::from_ptr(name), value()))
        }
    })
}
