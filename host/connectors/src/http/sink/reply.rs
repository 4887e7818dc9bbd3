//! Turns responses into the columns of the `.replies` stream.

use std::io;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray, new_empty_array, new_null_array};
use bytes::Bytes;
use contextor_formats::field::FieldSettings;
use contextor_formats::limits::MIB;
use contextor_formats::{MessageDecoder, SourceFormat, Transport};
use contextor_model::connector::Message;
use contextor_model::{Field, Kind, Problem, index_of};
use reqwest::Response;
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_BYTES: usize = MIB;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplySettings {
    /// How answers are written. JSON unless given.
    format: Option<SourceFormat>,
    #[serde(flatten)]
    fields: FieldSettings,
}

pub struct HttpResponse {
    status: u16,
    message: Message,
    body: BodyState,
}

#[derive(PartialEq, Eq)]
enum BodyState {
    Complete,
    Truncated,
    Interrupted,
}

impl HttpResponse {
    /// Reads the body. This cannot fail, since the status has already decided the row's outcome.
    pub async fn read(mut response: Response) -> Self {
        let mut payload = Vec::new();
        let body = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => payload.extend_from_slice(&chunk),
                Ok(None) => break BodyState::Complete,
                Err(_) => break BodyState::Interrupted,
            }
            if payload.len() > MAX_BYTES {
                payload.truncate(MAX_BYTES);
                break BodyState::Truncated;
            }
        };
        let headers = response.headers().iter();
        let headers =
            headers.map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_bytes())));
        let message = Message {
            topic: String::new(),
            headers: headers.collect(),
            payload: payload.into(),
            arrival: None,
        };
        HttpResponse { status: response.status().as_u16(), message, body }
    }

    pub fn text(&self) -> Option<String> {
        (self.body != BodyState::Interrupted)
            .then(|| String::from_utf8_lossy(&self.message.payload).into_owned())
    }
}

pub enum ReplyDecoder {
    Plain([Field; 2]),
    Typed(Arc<MessageDecoder>),
}

impl ReplyDecoder {
    pub fn new(settings: Option<&ReplySettings>, row: &[Field]) -> Result<Self, Vec<Problem>> {
        let Some(ReplySettings { format, fields }) = settings else {
            let field = |name: &str, kind| {
                let mut name = name.to_owned();
                while index_of(row, &name).is_some() {
                    name.insert(0, '_');
                }
                Field::new(name, kind)
            };
            return Ok(ReplyDecoder::Plain([field("status", Kind::Int), field("reply", Kind::Text)]));
        };
        let decoder =
            MessageDecoder::plan(format.as_ref(), fields, Transport { separator: '/', is_log: false })?;
        let taken = decoder.fields().iter().filter(|field| index_of(row, &field.name).is_some());
        let clash = |Field { name, kind }: &Field| {
            Problem::error(format!("the rows have a field `{name}` already"))
                .cure(format!("Name it otherwise, as in `reply_{name}: {{ type: {kind}, from: {name} }}`."))
                .at(["fields", name])
        };
        let problems: Vec<Problem> = taken.map(clash).collect();
        if problems.is_empty() { Ok(ReplyDecoder::Typed(Arc::new(decoder))) } else { Err(problems) }
    }

    pub fn fields(&self) -> &[Field] {
        match self {
            ReplyDecoder::Plain(fields) => fields,
            ReplyDecoder::Typed(decoder) => decoder.fields(),
        }
    }

    pub async fn columns(&self, responses: Vec<HttpResponse>) -> io::Result<Vec<ArrayRef>> {
        match self {
            ReplyDecoder::Plain(_) => Ok(vec![
                Arc::new(responses.iter().map(|response| i64::from(response.status)).collect::<Int64Array>()),
                Arc::new(responses.iter().map(HttpResponse::text).collect::<StringArray>()),
            ]),
            ReplyDecoder::Typed(decoder) => {
                let decoder = decoder.clone();
                tokio::task::spawn_blocking(move || decode(&decoder, &responses)).await?
            }
        }
    }
}

/// Each response gives exactly one row: the first that it holds, or nulls.
fn decode(decoder: &MessageDecoder, responses: &[HttpResponse]) -> io::Result<Vec<ArrayRef>> {
    let rows_of = |response: &HttpResponse| {
        let chunk = decoder.chunks(std::slice::from_ref(&response.message)).pop()?;
        (response.body == BodyState::Complete)
            .then(|| (chunk.decode)().rows)
            .filter(|rows| rows.num_rows() > 0)
    };
    let decoded: Vec<Option<RecordBatch>> = responses.iter().map(rows_of).collect();
    let column = |(index, field): (usize, &Field)| {
        let (none, null) =
            (new_empty_array(&field.kind.data_type()), new_null_array(&field.kind.data_type(), 1));
        let value = |rows: &Option<RecordBatch>| {
            rows.as_ref().map_or(null.clone(), |it| it.column(index).slice(0, 1))
        };
        let values: Vec<ArrayRef> = [none].into_iter().chain(decoded.iter().map(value)).collect();
        let values: Vec<&dyn Array> = values.iter().map(AsRef::as_ref).collect();
        arrow_select::concat::concat(&values).map_err(io::Error::other)
    };
    decoder.fields().iter().enumerate().map(column).collect()
}
