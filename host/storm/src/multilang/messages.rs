//! Reads the messages that Storm sends to a bolt.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, Read};
use std::ops::Range;
use std::path::PathBuf;

use contextor_formats::field::{Flaw, shown};
use contextor_formats::json::Scanner;
use contextor_formats::limits::{MIB, RECORD_BYTES};
use contextor_model::connector::Error;
use contextor_model::wording::grouped;
use serde::Deserialize;

use super::DEFAULT_STREAM;

/// Above the limit for a record, so that a somewhat oversized tuple is rejected and does not end the bolt.
const MESSAGE_BYTES: usize = 4 * RECORD_BYTES;

pub struct Handshake {
    pub pid_folder: PathBuf,
    /// The field names of each stream that the bolt subscribes to. Storm before 0.10 gives none.
    pub inputs: BTreeMap<StreamName, Vec<String>>,
    /// The field names of each stream that the bolt has declared.
    pub outputs: Option<Streams>,
}

type Streams = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
struct Setup {
    #[serde(rename = "pidDir")]
    pid_folder: PathBuf,
    context: Option<Context>,
}

#[derive(Default, Deserialize)]
struct Context {
    #[serde(rename = "source->stream->fields")]
    inputs: Option<BTreeMap<String, Streams>>,
    #[serde(rename = "stream->outputfields")]
    outputs: Option<Streams>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamName {
    pub component: String,
    pub stream: String,
}

impl StreamName {
    /// Whether the stream carries ticks or metrics. Storm reserves these names.
    pub fn is_system(&self) -> bool {
        self.component.starts_with("__") || self.stream.starts_with("__")
    }
}

impl fmt::Display for StreamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", shown(self.component.as_bytes()), shown(self.stream.as_bytes()))
    }
}

pub enum Message {
    Heartbeat,
    /// The tasks that an emit went to.
    TaskIds,
    Tuple {
        id: String,
        from: StreamName,
        tuple: Tuple,
    },
}

pub struct Tuple {
    /// A JSON array.
    pub(super) text: Vec<u8>,
    pub(super) values: usize,
}

impl Tuple {
    pub fn bytes(&self) -> usize {
        self.text.len()
    }
}

pub struct Messages<R> {
    input: R,
    /// The last message read. Messages are numbered from 1.
    text: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Messages<R> {
    pub fn new(input: R) -> Self {
        Messages { input, text: Vec::new(), number: 0 }
    }

    pub fn handshake(&mut self) -> Result<Handshake, Error> {
        if !self.advance()? {
            return Err(Error::Input("the input ended before Storm's handshake".into()));
        }
        let Setup { pid_folder, context } = serde_json::from_slice(&self.text)
            .map_err(|error| self.invalid(format_args!("it is no handshake ({error})")))?;
        let Context { inputs, outputs } = context.unwrap_or_default();
        let inputs = inputs.into_iter().flatten().flat_map(|(component, streams)| {
            let name = move |stream| StreamName { component: component.clone(), stream };
            streams.into_iter().map(move |(stream, fields)| (name(stream), fields))
        });
        Ok(Handshake { pid_folder, inputs: inputs.collect(), outputs })
    }

    /// None at the end of the input.
    pub fn read(&mut self) -> Result<Option<Message>, Error> {
        self.advance()?.then(|| parse(&self.text).map_err(|flaw| self.invalid(flaw))).transpose()
    }

    fn advance(&mut self) -> Result<bool, Error> {
        self.text.clear();
        self.number += 1;
        loop {
            let start = self.text.len();
            let mut limited = (&mut self.input).take((MESSAGE_BYTES + 1 - start) as u64);
            let read = (limited.read_until(b'\n', &mut self.text))
                .map_err(|cause| Error::Io { action: "read from Storm".into(), cause })?;
            if self.text.len() > MESSAGE_BYTES {
                return Err(
                    self.invalid(format_args!("it is larger than the limit of {} MiB", MESSAGE_BYTES / MIB))
                );
            } else if self.text[start..].trim_ascii() == b"end" {
                self.text.truncate(start);
                return Ok(true);
            } else if read == 0 && self.text.trim_ascii().is_empty() {
                return Ok(false);
            } else if read == 0 {
                return Err(self.invalid("the input ends before its line `end`"));
            }
        }
    }

    fn invalid(&self, reason: impl fmt::Display) -> Error {
        // The first message is not shown: a handshake has the cluster's configuration, with its passwords.
        let text =
            if self.number > 1 { format!(": `{}`", shown(self.text.trim_ascii())) } else { String::new() };
        Error::Input(format!(
            "message {} breaks Storm's multi-language protocol: {reason}{text}",
            grouped(self.number)
        ))
    }
}

/// A strict JSON parser would not do, since Storm writes a float that is no number as a bare `NaN`.
fn parse(text: &[u8]) -> Result<Message, Flaw> {
    let mut scanner = Scanner::new(text, 0..text.len());
    match scanner.peek() {
        Some(b'[') => return scanner.skip().and_then(|()| scanner.finish()).map(|()| Message::TaskIds),
        Some(b'{') => {}
        _ => return Err("it is neither a tuple nor a list of task ids"),
    }
    let (mut id, mut component, mut stream, mut tuple) = (None, None, None, None);
    scanner.members(|scanner, key| {
        let (first, start, mut values) = (scanner.peek(), scanner.at, 0);
        match first {
            Some(b'[') => scanner.items(|scanner, before| scanner.skip().map(|()| values = before + 1))?,
            _ => scanner.skip()?,
        }
        let span = start..scanner.at;
        match key {
            b"id" => id = name_at(text, span),
            b"comp" => component = name_at(text, span),
            b"stream" => stream = name_at(text, span),
            b"tuple" if first == Some(b'[') => tuple = Some(Tuple { text: text[span].into(), values }),
            _ => {}
        }
        Ok(())
    })?;
    scanner.finish()?;
    let stream = stream.unwrap_or_else(|| DEFAULT_STREAM.into());
    if stream == "__heartbeat" {
        return Ok(Message::Heartbeat);
    }
    Ok(Message::Tuple {
        id: id.ok_or("it has no `id` that is a string")?,
        from: StreamName { component: component.unwrap_or_default(), stream },
        tuple: tuple.ok_or("it has no `tuple` that is a list")?,
    })
}

fn name_at(text: &[u8], span: Range<usize>) -> Option<String> {
    serde_json::from_slice(&text[span]).ok()
}
