//! The formats, for a transport that delivers one payload at a time.

use std::sync::Arc;

use contextor_model::connector::Chunk;
use contextor_model::{Field, Problem};

use super::decoder::Decoder;
use super::piece::{Part, Piece};
use super::{Format, SourceFormat};
use crate::field::number::Decimal;
use crate::field::{FieldSettings, Rule, Rules, Selector};
use crate::limits::{MIB, RECORD_BYTES, REJECT_TEXT_BYTES};

#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// Its levels are separated by `/`.
    pub topic: &'a str,
    pub payload: &'a [u8],
}

pub struct MessageDecoder {
    decoder: Arc<Decoder>,
    fields: Vec<Field>,
    is_binary: bool,
}

impl MessageDecoder {
    /// The format is JSON unless given.
    pub fn plan(format: Option<&SourceFormat>, settings: &FieldSettings) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let rules = Rules::new(settings, &mut problems);
        problems.extend(
            rules.refuse(|from| *from == Selector::File, "`$file` is for files, and these are messages"),
        );
        let format = format.map_or(Ok(Format::Json(None)), SourceFormat::check);
        let layout = match format.and_then(|format| format.of_messages().map_err(|it| it.at(["format"]))) {
            Ok(layout) => layout,
            Err(problem) => return Err([problems, vec![problem]].concat()),
        };
        let mut rules: Vec<Rule> = rules.declared.clone().unwrap_or_else(|| {
            let offers = layout.offers(&[]);
            offers.iter().filter_map(|offer| Some(rules.inferred(&offer.name, offer.kind?))).collect()
        });
        if rules.is_empty() && problems.is_empty() {
            let problem = Problem::error("the fields of messages cannot be known before they arrive");
            problems.push(problem.cure("Name them, as in `fields: { temperature: float }`."));
        }
        rules.iter_mut().for_each(|rule| rule.decimal = layout.decimal().unwrap_or(Decimal::Unknown));
        let fields = rules.iter().map(Rule::field).collect();
        match Decoder::new(&*layout, rules) {
            Ok(decoder) if problems.is_empty() => {
                Ok(MessageDecoder { decoder: Arc::new(decoder), fields, is_binary: layout.is_binary() })
            }
            outcome => Err([problems, outcome.err().unwrap_or_default()].concat()),
        }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Copies the payloads; the parsing is left to the chunks. Their work is a count of messages.
    pub fn chunks<'a>(&self, messages: impl IntoIterator<Item = Message<'a>>) -> Vec<Chunk> {
        let mut messages = messages.into_iter().peekable();
        let mut chunks = Vec::new();
        while messages.peek().is_some() {
            let mut piece = Piece { bytes: Vec::new(), parts: Vec::new() };
            while let Some(message) = messages.next_if(|_| piece.bytes.len() < MIB) {
                self.append(message, &mut piece);
            }
            let work = piece.parts.len() as u64;
            chunks.push(self.decoder.chunk(piece, work));
        }
        chunks
    }

    fn append(&self, Message { topic, mut payload }: Message, piece: &mut Piece) {
        if !self.is_binary {
            // C firmware often sends a string's closing zero along with it.
            payload = payload.strip_suffix(b"\0").unwrap_or(payload);
            payload = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
        }
        let refusal = if payload.len() > RECORD_BYTES {
            payload = &payload[..REJECT_TEXT_BYTES];
            Some(format!("the message is larger than the limit of {} MiB", RECORD_BYTES / MIB))
        } else {
            (!self.is_binary && payload.trim_ascii().is_empty()).then(|| "the payload is empty".into())
        };
        let start = piece.bytes.len();
        piece.bytes.extend_from_slice(payload);
        piece.parts.push(Part {
            span: start..piece.bytes.len(),
            place: topic.into(),
            first_line: None,
            refusal,
        });
        piece.bytes.push(b'\n');
    }
}
