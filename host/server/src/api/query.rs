//! Queries, answered as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use tokio::time::timeout;

use super::guard::Caller;
use super::json::Json;
use super::route::{Needs, Route};
use super::streams::{OpenStream, QUIET};
use super::{App, Shared};
use crate::host::{Asking, Running};
use crate::refusal::{Outcome, Refusal};
use crate::wire::{self, Answer, Role};

pub fn routes() -> Vec<Route> {
    let editor = Needs::Role(Role::Editor);
    vec![
        Route::new("POST /api/query", editor, "Run a query for as long as its events are read", ask)
            .takes::<wire::Question>()
            .gives_events::<Answer>(),
        Route::new("POST /api/query/explain", editor, "The topology that a query stands for", explain)
            .takes::<wire::Question>()
            .gives::<wire::Explanation>(),
    ]
}

fn asking(app: &Arc<App>, caller: &Caller) -> Outcome<Asking> {
    Ok(Asking::new(&app.host, app.host.owner(&caller.user.name)?))
}

async fn explain(
    State(app): Shared,
    caller: Extension<Caller>,
    Json(question): Json<wire::Question>,
) -> Outcome<Json<wire::Explanation>> {
    asking(&app, &caller)?.explain(&question).await.map(Json)
}

async fn ask(
    State(app): Shared,
    Extension(caller): Extension<Caller>,
    Json(question): Json<wire::Question>,
) -> Outcome<impl IntoResponse> {
    let stream = OpenStream::admit(&app, caller.clone())?;
    let running = asking(&app, &caller)?.start(&question).await?;
    Ok(Sse::new(futures_util::stream::unfold(Some((stream, running)), async |both| {
        let (stream, mut running) = both?;
        let answer = next(&stream, &mut running)
            .await
            .unwrap_or_else(|it| Some(Answer::End { failure: Some(it.body.error) }));
        let event = match &answer {
            Some(answer) => Event::default().data(serde_json::json!(answer).to_string()),
            None => Event::default().comment(""),
        };
        Some((
            Ok::<_, Infallible>(event),
            (!matches!(answer, Some(Answer::End { .. }))).then_some((stream, running)),
        ))
    })))
}

/// None after a while without one.
async fn next(stream: &OpenStream, running: &mut Running) -> Outcome<Option<Answer>> {
    let answer = timeout(QUIET, running.answers.recv()).await.ok();
    if stream.user()?.role == Role::Viewer {
        return Err(Refusal::forbidden("a viewer cannot run a query"));
    }
    running.check()?;
    Ok(answer.map(|answer| running.hiding_secrets(answer.unwrap_or(Answer::End { failure: None }))))
}
