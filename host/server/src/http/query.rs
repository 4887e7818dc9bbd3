//! Routes for queries, which are answered as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use tokio::time::timeout;

use super::auth::Caller;
use super::extract::Json;
use super::route::{Permission, Route};
use super::streams::{IDLE_CHECK_INTERVAL, OpenStream};
use super::{App, AppState};
use crate::error::{ApiError, Result};
use crate::host::{HostedQuery, RunningQuery};
use contextor_api::{self as api, Answer, Role};

pub fn routes() -> Vec<Route> {
    let editor = Permission::Role(Role::Editor);
    vec![
        Route::new("POST /api/query", editor, run_query)
            .summary("Run a query for as long as its events are read")
            .takes::<api::Question>()
            .gives_events::<Answer>(),
        Route::new("POST /api/query/explain", editor, explain)
            .summary("The topology that a query stands for")
            .takes::<api::Question>()
            .gives::<api::Explanation>(),
    ]
}

fn hosted_query(app: &Arc<App>, caller: &Caller) -> Result<HostedQuery> {
    Ok(HostedQuery::new(&app.host, app.host.owner(&caller.user.name)?))
}

async fn explain(
    State(app): AppState,
    caller: Caller,
    Json(question): Json<api::Question>,
) -> Result<Json<api::Explanation>> {
    hosted_query(&app, &caller)?.explain(&question).await.map(Json)
}

async fn run_query(
    State(app): AppState,
    caller: Caller,
    Json(question): Json<api::Question>,
) -> Result<impl IntoResponse> {
    let stream = OpenStream::admit(&app, caller.clone())?;
    let running = hosted_query(&app, &caller)?.start(&question).await?;
    Ok(Sse::new(futures_util::stream::unfold(Some((stream, running)), async |both| {
        let (stream, mut running) = both?;
        let answer = next(&stream, &mut running)
            .await
            .unwrap_or_else(|it| Some(Answer::End { failure: Some(it.body.error) }));
        let event = match &answer {
            Some(answer) => Event::default().data(serde_json::json!(answer).to_string()),
            None => Event::default().comment(""),
        };
        let is_last = matches!(answer, Some(Answer::End { .. }));
        Some((Ok::<_, Infallible>(event), (!is_last).then_some((stream, running))))
    })))
}

/// Returns the next answer, or None after an idle interval. Fails if the user has lost a right that the query needs.
async fn next(stream: &OpenStream, running: &mut RunningQuery) -> Result<Option<Answer>> {
    let answer = timeout(IDLE_CHECK_INTERVAL, running.answers.recv()).await.ok();
    if stream.user()?.role == Role::Viewer {
        return Err(ApiError::forbidden("a viewer cannot run a query"));
    }
    running.check()?;
    Ok(answer.map(|answer| running.redact(answer.unwrap_or(Answer::End { failure: None }))))
}
