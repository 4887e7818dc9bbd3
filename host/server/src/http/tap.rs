//! The route that sends a stream's rows as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use contextor_engine::TapReader;
use contextor_model::Problem;
use contextor_model::plan::{Part, Plan};

use contextor_model::wording::{excerpt, quoted_list};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::AppState;
use super::auth::{Caller, Target};
use super::extract::Query;
use super::route::Route;
use super::streams::{IDLE_CHECK_INTERVAL, OpenStream};
use crate::error::{ApiError, Result};
use crate::host::redact_origins;
use crate::report::tapped;
use crate::store::ItemKind;
use contextor_api::{self as api, Access};

const EVENT_INTERVAL: Duration = Duration::from_millis(100);
const MAX_ROWS: usize = 1000;
const MAX_EVENT_BYTES: usize = 1 << 20;

pub fn routes() -> Vec<Route> {
    let summary = "A stream's latest rows, and then its new ones, as `rows` events, until an `end` event";
    vec![
        Route::of_item(ItemKind::Topology, "GET /tap", Access::View, tap)
            .summary(summary)
            .query::<TapOptions>()
            .gives_events::<api::Tapped>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct TapOptions {
    /// As `from` spells it, such as `alarms` or `readings.rejects`. A sink's name stands for its input.
    stream: String,
    /// The most in one event, of which there are ten a second: 100 unless given, and at most 1,000.
    rows: Option<usize>,
}

struct Tap {
    open: OpenStream,
    target: Target,
    stream: String,
    watcher: TapReader,
    max_rows: usize,
    has_started: bool,
}

fn stream_in(plan: &Plan, name: &str) -> Result<String> {
    let of_sink =
        plan.part(name).filter(|part| matches!(part, Part::Sink(_))).and_then(|sink| match sink.inputs() {
            [only] => Some(&plan.streams[*only]),
            _ => None,
        });
    match of_sink.or_else(|| plan.streams.iter().find(|stream| stream.name == name)) {
        Some(stream) if stream.is_rows() => Ok(stream.name.clone()),
        Some(stream) => Err(ApiError::invalid(format_args!(
            "`{name}` is of the {} family, and only rows can be shown",
            stream.family
        ))
        .help("Tap the node or the formatter that reads it.")),
        None => {
            let known = || plan.streams.iter().map(|stream| stream.name.as_str());
            let problem =
                Problem::error("").suggest(name, known(), format!("It has {}.", quoted_list(known())));
            Err(ApiError::not_found(format_args!("there is no stream `{}`", excerpt(name, 80)))
                .help(problem.cure.unwrap_or_default()))
        }
    }
}

async fn tap(
    State(app): AppState,
    caller: Caller,
    target: Target,
    Query(options): Query<TapOptions>,
) -> Result<impl IntoResponse> {
    let (topology, max_rows) = (app.host.topology(target.item.id)?, options.rows.unwrap_or(100));
    if !(1..=MAX_ROWS).contains(&max_rows) {
        return Err(ApiError::invalid(format_args!("an event has 1 to {MAX_ROWS} rows")));
    }
    let stream = stream_in(&topology.plan(), &options.stream)?;
    let tap = Tap {
        open: OpenStream::admit(&app, caller)?,
        watcher: topology.taps.watch(&stream),
        target,
        stream,
        max_rows,
        has_started: false,
    };
    Ok(Sse::new(futures_util::stream::unfold(Some(tap), async |tap| {
        let mut tap = tap?;
        Some(match tap.next().await {
            Ok(event) => (Ok::<_, Infallible>(event), Some(tap)),
            Err(error) => {
                (Ok(Event::default().event("end").data(serde_json::json!(error.body).to_string())), None)
            }
        })
    })))
}

impl Tap {
    async fn next(&mut self) -> Result<Event> {
        let is_first = !std::mem::replace(&mut self.has_started, true);
        if !is_first {
            sleep(EVENT_INTERVAL).await;
        }
        let has_rows = is_first || timeout(IDLE_CHECK_INTERVAL, self.watcher.offered()).await.is_ok();
        self.check()?;
        if !has_rows {
            return Ok(Event::default().comment(""));
        }
        let secrets = self.open.app.host.topology(self.target.item.id)?.log.secrets();
        let rows =
            redact_origins(&self.stream, tapped(self.watcher.look(self.max_rows), MAX_EVENT_BYTES), &secrets);
        Ok(Event::default().event("rows").data(serde_json::json!(rows).to_string()))
    }

    fn check(&self) -> Result {
        let (app, item) = (&self.open.app, &self.target.item);
        app.store.item_for(&self.open.user()?, item.kind, &item.owner, &item.name)?;
        stream_in(&app.host.topology(item.id)?.plan(), &self.stream).map(drop)
    }
}
