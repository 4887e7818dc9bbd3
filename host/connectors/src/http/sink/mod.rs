//! Makes a request for each row, and gives the answers to the `.replies` stream.

mod client;
mod delivery;
mod headers;
mod reply;
mod secrets;
mod url_template;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_formats::field::print::Values;
use contextor_formats::{Encoder, SinkFormat};
use contextor_model::Problem;
use contextor_model::connector::{
    BoxFuture, Committer, Error, Offset, Planned, Position, Positions, Refusal, Sink, SinkContext, SinkInfo,
    Writer, WriterContext, Written, nothing_to_do,
};
use contextor_model::time::{SECOND, parse_duration};
use contextor_model::wording::quoted_list;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use self::client::HttpRequest;
use self::delivery::{RowDelivery, RowOutcome};
use self::headers::HeaderTemplates;
use self::reply::{ReplyDecoder, ReplySettings};
use self::secrets::Redactor;
use self::url_template::UrlTemplate;
use crate::net::AccessSettings;

const METHODS: [Method; 5] = [Method::POST, Method::PUT, Method::PATCH, Method::GET, Method::DELETE];
const DEFAULT_TIMEOUT: i64 = 30 * SECOND;
const DEFAULT_ATTEMPTS: u32 = 6;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A server to call, with a request for each row. Its answers come out on `.replies`.
    http: RequestSettings,
    /// How a row is written as the body. JSON unless given.
    format: Option<SinkFormat>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct RequestSettings {
    /// Its path and query may hold fields, as in `https://example.com/alarms/{id}`.
    url: String,
    /// POST unless given; or PUT or PATCH; or GET or DELETE, which send no body.
    method: Option<String>,
    /// Names and values. A value may hold fields.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(flatten)]
    access: AccessSettings,
    /// How long one request may take. 30s unless given.
    #[schemars(extend("format" = "duration"))]
    timeout: Option<String>,
    /// How often a row must meet a server's error or the timeout before it can be set aside. 6 unless given.
    #[schemars(range(min = 1))]
    attempts: Option<u32>,
    /// How many requests may be under way at once. 1 unless given, which keeps their order.
    #[schemars(range(min = 1, max = 256))]
    concurrency: Option<usize>,
    /// The fields to read from each answer, in place of `status` and `reply`.
    reply: Option<ReplySettings>,
}

struct HttpSink {
    info: SinkInfo,
    webhook: Arc<Webhook>,
}

/// The checked settings of a sink.
struct Webhook {
    method: Method,
    target: UrlTemplate,
    headers: HeaderTemplates,
    /// The body's encoder, and the name of its format. None if requests have no body.
    body: Option<(Encoder, &'static str)>,
    timeout: Duration,
    attempts: u32,
    concurrency: usize,
    secrets: Redactor,
    replies: ReplyDecoder,
}

pub fn plan(Settings { http, format }: Settings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let within = |problem: Problem| vec![problem.at(["http"])];
    let fields = context.fields;
    let method = http.method().map_err(within)?;
    let format = match (matches!(method, Method::GET | Method::DELETE), format) {
        (false, format) => Some(format.unwrap_or(SinkFormat::JSON)),
        (true, None) => None,
        (true, Some(_)) => {
            let problem = Problem::error(format!("a {method} request has no body, so `format` has no use"));
            return Err(vec![problem.cure("Remove it, and put fields in the `url`.").at(["format"])]);
        }
    };
    let target = UrlTemplate::new(&http.url, &http.access, fields).map_err(within)?;
    let format = format.map(|format| format.for_rows(context));
    let media_type = format.as_ref().map(|format| format.media_type(fields));
    let headers =
        HeaderTemplates::new(&http.headers, &target.endpoint, media_type, fields).map_err(within)?;
    let body = format.map(|format| format.row_encoder(fields).map(|encoder| (encoder, format.describe())));
    let replies = ReplyDecoder::new(http.reply.as_ref(), fields).map_err(|problems| {
        problems.into_iter().map(|problem| problem.at(["http", "reply"])).collect::<Vec<_>>()
    })?;
    let webhook = Webhook {
        secrets: Redactor::new(&target, &headers),
        timeout: http.timeout().map_err(within)?,
        attempts: http.attempts.unwrap_or(DEFAULT_ATTEMPTS),
        concurrency: http.concurrency.unwrap_or(1),
        body: body.transpose()?,
        method,
        target,
        headers,
        replies,
    };
    let format = webhook.body.as_ref().map(|(_, format)| format!(", as {format}")).unwrap_or_default();
    let endpoint = &webhook.target.endpoint;
    let info = SinkInfo {
        reply_fields: webhook.replies.fields().into(),
        rows_per_write: webhook.concurrency,
        ..SinkInfo::new(format!("{} to {endpoint}{format}", webhook.method), vec![endpoint.address()])
    };
    Ok(Arc::new(HttpSink { info, webhook: Arc::new(webhook) }))
}

impl RequestSettings {
    fn method(&self) -> Result<Method, Problem> {
        let name = self.method.as_deref().unwrap_or("POST");
        METHODS.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Problem::error(format!("`{name}` is no method that a sink can use"))
                .cure(format!("Use one of {}.", quoted_list(METHODS.iter().map(Method::as_str))))
                .at(["method"])
        })
    }

    fn timeout(&self) -> Result<Duration, Problem> {
        match self.timeout.as_deref().map_or(Ok(DEFAULT_TIMEOUT), parse_duration) {
            Ok(timeout @ 1..) => Ok(Duration::from_nanos(timeout.unsigned_abs())),
            _ => Err(Problem::error("`timeout` must be longer than 0").cure("Try `30s`.").at(["timeout"])),
        }
    }
}

impl Sink for HttpSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async move {
            let delivery = RowDelivery::new(self.webhook.clone(), context)?;
            Ok(Box::new(HttpWriter { webhook: self.webhook.clone(), delivery }) as Box<dyn Writer>)
        })
    }
}

impl Webhook {
    /// Whether rows have URLs or headers of their own.
    fn has_fields_in_request(&self) -> bool {
        self.target.rest.has_fields() || self.headers.given.iter().any(|(_, value)| value.has_fields())
    }

    /// Returns each row's request, or the reason why the row has none.
    fn requests(&self, rows: &RecordBatch) -> Vec<Result<HttpRequest, String>> {
        let columns = Values::of_batch(rows);
        let request = |row| {
            let mut body = Vec::new();
            self.body.iter().try_for_each(|(encoder, _)| encoder.message(&columns, row, &mut body))?;
            Ok(HttpRequest {
                body: self.body.is_some().then(|| body.into()),
                method: self.method.clone(),
                url: self.target.url(&columns, row)?,
                headers: self.headers.of_row(&columns, row)?,
            })
        };
        (0..rows.num_rows()).map(request).collect()
    }
}

struct HttpWriter {
    webhook: Arc<Webhook>,
    delivery: RowDelivery,
}

impl Writer for HttpWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async move {
            let (requests, count) = (self.webhook.requests(&rows).into_iter().enumerate(), rows.num_rows());
            let deliveries: Vec<_> =
                requests.map(|(index, request)| self.delivery.deliver(request, index, count)).collect();
            let outcomes: Vec<_> =
                stream::iter(deliveries).buffered(self.webhook.concurrency).try_collect().await?;
            self.delivery.rows_before += count;
            let (mut responses, mut refusals) = (Vec::new(), Vec::new());
            for (row, outcome) in outcomes.into_iter().enumerate() {
                match outcome {
                    RowOutcome::Accepted(response) => responses.push(response),
                    RowOutcome::Refused(reason) => refusals.push(Refusal { row, reason }),
                }
            }
            let replies = self.webhook.replies.columns(responses).await;
            let replies = replies.map_err(|cause| Error::Io { action: "read the replies".into(), cause })?;
            Ok(Written { refusals, replies })
        })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        Box::pin(async { Ok(Some(Offset::of(self.delivery.has_ever_succeeded()))) })
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        nothing_to_do()
    }
}
