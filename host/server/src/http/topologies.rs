//! Routes for a topology's life cycle, and for calls to a topology.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use contextor_model::time::wall_clock;
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::{Caller, Target};
use super::extract::{Json, LimitedBody, MAX_JSON_BYTES, Query};
use super::route::{Permission, Route};
use super::{App, AppState};
use crate::connectors::CALL;
use crate::error::{ApiError, Result};
use crate::host::{Command, CommandResult, ConfirmedLosses};
use crate::report;
use crate::store::{DesiredState, ItemKind, ItemText};
use contextor_api::{self as api, Access, Applied, Role};

/// Below the minute after which an idle connection is closed.
const MAX_CALL_SECONDS: f64 = 50.0;

pub fn routes() -> Vec<Route> {
    let (kind, editor) = (ItemKind::Topology, Permission::Role(Role::Editor));
    vec![
        Route::new("POST /api/topologies", editor, create)
            .summary("Store a new topology, and start it")
            .confirming()
            .takes::<api::NewTopology>()
            .gives::<Applied>(),
        Route::of_item(kind, "GET", Access::View, status)
            .summary("Its state, its counts, and what keeps rows from coming out")
            .gives::<api::TopologyStatus>(),
        Route::of_item(kind, "PUT", Access::Edit, update)
            .summary("Give it a new revision, by a hot swap if it runs")
            .confirming()
            .takes::<api::TopologyChange>()
            .gives::<Applied>(),
        Route::of_item(kind, "DELETE", Access::Own, delete).summary("Kill it, and forget it").confirming(),
        Route::of_item(kind, "POST /rollback", Access::Edit, roll_back)
            .summary("Make an earlier revision the newest")
            .confirming()
            .takes::<api::Rollback>()
            .gives::<Applied>(),
        Route::of_item(kind, "POST /pause", Access::Edit, pause)
            .summary("Stop it at a checkpoint, while its sources collect")
            .gives::<Applied>(),
        Route::of_item(kind, "POST /resume", Access::Edit, resume)
            .summary("Go on, or start afresh if it has ended")
            .confirming()
            .takes::<api::Resumption>()
            .gives::<Applied>(),
        Route::of_item(kind, "POST /rebalance", Access::Edit, rebalance)
            .summary("Change nodes' parallelism or the number of servers, keeping all state")
            .takes::<api::Rebalance>()
            .gives::<Applied>(),
        Route::of_item(kind, "POST /kill", Access::Edit, kill)
            .summary("Stop it, and discard its state and its spools")
            .confirming()
            .gives::<Applied>(),
        Route::of_item(kind, "POST /call", Access::Edit, call)
            .summary("Send a row, or an array of them, and get what they cause")
            .query::<CallOptions>()
            .takes::<serde_json::Value>()
            .gives::<api::Reply>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct CallOptions {
    /// In seconds: 10 unless given, and at most 50.
    timeout: Option<f64>,
}

impl App {
    fn applied(
        &self,
        CommandResult { item, outcome, warnings }: CommandResult,
        access: Access,
    ) -> Json<Applied> {
        Json(Applied { summary: self.summary(&item, access), outcome, warnings })
    }

    async fn execute(
        &self,
        target: &Target,
        command: Command,
        confirmed: ConfirmedLosses,
    ) -> Result<Json<Applied>> {
        Ok(self
            .applied(self.host.topology(target.item.id)?.request(command, confirmed).await?, target.access))
    }
}

async fn create(
    State(app): AppState,
    caller: Caller,
    confirmed: ConfirmedLosses,
    Json(new): Json<api::NewTopology>,
) -> Result<Json<Applied>> {
    let first = caller.revision(ItemText { yaml: new.yaml, vars: new.vars }, "submitted".into());
    let wanted = if new.paused { DesiredState::Paused } else { DesiredState::Running };
    let done = app.host.add_topology(&caller.user, &new.name, &first, wanted, new.local, confirmed).await?;
    Ok(app.applied(done, Access::Own))
}

async fn status(State(app): AppState, target: Target) -> Result<Json<api::TopologyStatus>> {
    let topology = app.host.topology(target.item.id)?;
    let mut status = topology.status(app.summary(&target.item, target.access));
    app.host.add_pool_status(&topology, &mut status);
    Ok(Json(status))
}

async fn update(
    State(app): AppState,
    caller: Caller,
    target: Target,
    confirmed: ConfirmedLosses,
    Json(change): Json<api::TopologyChange>,
) -> Result<Json<Applied>> {
    let revision = caller.revision(ItemText { yaml: change.yaml, vars: change.vars }, "updated".into());
    app.host.check_edit(&caller.user, &target.item, &revision.text).await?;
    let command = match change.leave_stopped && change.reset.is_empty() {
        true => Command::Amend { revision, expected: change.revision },
        false => Command::Update { revision, expected: change.revision, resets: change.reset },
    };
    app.execute(&target, command, confirmed).await
}

async fn roll_back(
    State(app): AppState,
    caller: Caller,
    target: Target,
    confirmed: ConfirmedLosses,
    Json(back): Json<api::Rollback>,
) -> Result<Json<Applied>> {
    let present = target.item.revision;
    if back.revision.is_none() && present == 1 {
        return Err(ApiError::conflict("it has no earlier revision"));
    }
    let number = back.revision.unwrap_or(present - 1);
    let revision = caller
        .revision(app.store.text(target.item.id, number)?.1, format!("rolled back to revision {number}"));
    app.host.check_edit(&caller.user, &target.item, &revision.text).await?;
    app.execute(&target, Command::Update { revision, expected: Some(present), resets: back.reset }, confirmed)
        .await
}

async fn delete(State(app): AppState, target: Target, confirmed: ConfirmedLosses) -> Result<StatusCode> {
    app.execute(&target, Command::Delete, confirmed).await.map(|_| StatusCode::NO_CONTENT)
}

async fn pause(State(app): AppState, target: Target) -> Result<Json<Applied>> {
    app.execute(&target, Command::Pause, ConfirmedLosses::default()).await
}

async fn resume(
    State(app): AppState,
    target: Target,
    confirmed: ConfirmedLosses,
    Json(how): Json<api::Resumption>,
) -> Result<Json<Applied>> {
    app.execute(&target, Command::Resume { resets: how.reset }, confirmed).await
}

async fn rebalance(
    State(app): AppState,
    target: Target,
    Json(how): Json<api::Rebalance>,
) -> Result<Json<Applied>> {
    app.execute(&target, Command::Rebalance(how), ConfirmedLosses::default()).await
}

async fn kill(State(app): AppState, target: Target, confirmed: ConfirmedLosses) -> Result<Json<Applied>> {
    app.execute(&target, Command::Kill, confirmed).await
}

async fn call(
    State(app): AppState,
    target: Target,
    Query(options): Query<CallOptions>,
    body: Body,
) -> Result<Json<api::Reply>> {
    let (topology, seconds) = (app.host.topology(target.item.id)?, options.timeout.unwrap_or(10.0));
    if !(seconds > 0.0 && seconds <= MAX_CALL_SECONDS) {
        return Err(ApiError::invalid(format_args!(
            "a call's time-out is above 0 and at most {MAX_CALL_SECONDS} seconds"
        )));
    }
    if topology.state() != api::State::Running {
        return Err(ApiError::conflict(format_args!("`{}` is not running", topology.name))
            .help("`contextor status` says why."));
    }
    if topology.plan().sources().all(|(_, source)| source.connector != CALL) {
        return Err(ApiError::conflict(format_args!("`{}` takes no calls", topology.name))
            .help("Give it a source such as `{ call: true, fields: { value: float } }`, and a sink with `reply: true`."));
    }
    let (body, began) = (LimitedBody::new(body, MAX_JSON_BYTES)?.read_all().await?, wall_clock());
    let rows = tokio::time::timeout(Duration::from_secs_f64(seconds), topology.calls.call(body))
        .await
        .map_err(|_| {
            ApiError::new(StatusCode::GATEWAY_TIMEOUT, format_args!("no reply came within {seconds} s"))
                .help("The row may still be on its way. `contextor status` shows what holds it up.")
        })??;
    let (meters, secrets) =
        (if rows.is_empty() { topology.meters() } else { Vec::new() }, topology.log.secrets());
    let mut errors = meters.iter().filter_map(|meter| report::last_error(meter, &secrets));
    Ok(Json(api::Reply {
        rows,
        last_error: errors.find(|(at, _)| *at >= began).map(|(_, incident)| incident),
    }))
}
