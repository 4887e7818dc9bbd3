//! Kafka's messages on their way into a chunk.

use std::cell::Cell;
use std::ffi::CString;
use std::ops::Range;
use std::ptr;

use contextor_model::connector::Chunk;
use rdkafka::Message;
use rdkafka::bindings::{rd_kafka_header_get_last, rd_kafka_message_headers};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use crate::field::Label;
use crate::format::{Gathering, MessageDecoder};
use crate::limits::MIB;

/// From 1973 on. A `time` field would take other counts for seconds or microseconds.
const PLAIN_MILLISECONDS: Range<i64> = 100_000_000_000..100_000_000_000_000;

pub struct Intake<'a> {
    gathering: Gathering<'a>,
    label_bytes: Cell<usize>,
}

impl<'a> Intake<'a> {
    pub fn new(decoder: &'a MessageDecoder) -> Self {
        Intake { gathering: decoder.gather(), label_bytes: Cell::new(0) }
    }

    pub fn is_full(&self) -> bool {
        self.gathering.is_full() || self.label_bytes.get() >= MIB
    }

    pub fn push(&mut self, topic: &str, message: &BorrowedMessage) {
        let Some(payload) = message.payload() else {
            let reason = "the message is a tombstone: it has a key, but no value";
            return self.gathering.reject(topic, message.key().unwrap_or_default(), reason);
        };
        let count = |text: &Vec<u8>| self.label_bytes.set(self.label_bytes.get() + text.len());
        self.gathering.push(topic, payload, |wanted| label(message, wanted).inspect(count));
    }

    pub fn finish(self) -> Chunk {
        self.gathering.finish()
    }
}

fn label(message: &BorrowedMessage, label: &Label) -> Option<Vec<u8>> {
    let digits = |number: i64| itoa::Buffer::new().format(number).as_bytes().to_vec();
    match label {
        Label::Time => None,
        Label::Key => message.key().map(<[u8]>::to_vec),
        Label::Header(name) => header(message, name),
        Label::Partition => Some(digits(message.partition().into())),
        Label::Offset => Some(digits(message.offset())),
        Label::Timestamp => match message.timestamp().to_millis()? {
            count if PLAIN_MILLISECONDS.contains(&count) => Some(digits(count)),
            count => Some(jiff::Timestamp::from_millisecond(count).ok()?.to_string().into()),
        },
    }
}

/// The last of that name. rdkafka's safe way panics on a name that is not UTF-8, which any producer can send.
#[allow(unsafe_code)]
fn header(message: &BorrowedMessage, name: &str) -> Option<Vec<u8>> {
    let name = CString::new(name).ok()?;
    let (mut headers, mut value, mut size) = (ptr::null_mut(), ptr::null(), 0);
    // SAFETY: The message owns its headers and outlives this call. The value is read only if librdkafka has
    // set both its address and its size.
    unsafe {
        let is_found = rd_kafka_message_headers(message.ptr(), &mut headers) == NO_ERROR
            && rd_kafka_header_get_last(headers, name.as_ptr(), &mut value, &mut size) == NO_ERROR;
        (is_found && !value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec())
    }
}
