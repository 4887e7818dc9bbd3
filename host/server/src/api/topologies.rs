//! A topology's life, and calls to it.

use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use contextor_model::time::wall_clock;
use schemars::JsonSchema;
use serde::Deserialize;

use super::guard::{Caller, Target};
use super::json::{Json, MOST_JSON_BYTES, Query, Upload};
use super::route::{Needs, Route};
use super::{App, Shared};
use crate::ends::CALL;
use crate::host::{Confirmed, Done, Order};
use crate::refusal::{Outcome, Refusal};
use crate::report;
use crate::store::{Kind, Text, Wanted};
use crate::wire::{self, Access, Applied, Role};

/// A connection on which nothing moves for a minute is closed.
const LONGEST_CALL_SECONDS: f64 = 50.0;

pub fn routes() -> Vec<Route> {
    let (kind, editor) = (Kind::Topology, Needs::Role(Role::Editor));
    vec![
        Route::new("POST /api/topologies", editor, "Store a new topology, and start it", create)
            .confirming()
            .takes::<wire::NewTopology>()
            .gives::<Applied>(),
        Route::of_item(
            kind,
            "GET",
            Access::View,
            "Its state, its counts, and what keeps rows from coming out",
            status,
        )
        .gives::<wire::TopologyStatus>(),
        Route::of_item(kind, "PUT", Access::Edit, "Give it a new revision, by a hot swap if it runs", update)
            .confirming()
            .takes::<wire::TopologyChange>()
            .gives::<Applied>(),
        Route::of_item(kind, "DELETE", Access::Own, "Kill it, and forget it", delete).confirming(),
        Route::of_item(
            kind,
            "POST /rollback",
            Access::Edit,
            "Make an earlier revision the newest",
            roll_back,
        )
        .confirming()
        .takes::<wire::Rollback>()
        .gives::<Applied>(),
        Route::of_item(
            kind,
            "POST /pause",
            Access::Edit,
            "Stop it at a checkpoint, while its sources collect",
            pause,
        )
        .gives::<Applied>(),
        Route::of_item(kind, "POST /resume", Access::Edit, "Go on, or start afresh if it has ended", resume)
            .confirming()
            .takes::<wire::Resumption>()
            .gives::<Applied>(),
        Route::of_item(
            kind,
            "POST /rebalance",
            Access::Edit,
            "Change nodes' parallelism or the number of servers, keeping all state",
            rebalance,
        )
        .takes::<wire::Rebalance>()
        .gives::<Applied>(),
        Route::of_item(
            kind,
            "POST /kill",
            Access::Edit,
            "Stop it, and discard its state and its spools",
            kill,
        )
        .confirming()
        .gives::<Applied>(),
        Route::of_item(
            kind,
            "POST /call",
            Access::Edit,
            "Send a row, or an array of them, and get what they cause",
            call,
        )
        .query::<CallOptions>()
        .takes::<serde_json::Value>()
        .gives::<wire::Reply>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct CallOptions {
    /// In seconds: 10 unless given, and at most 50.
    timeout: Option<f64>,
}

impl App {
    fn applied(&self, Done { item, outcome, warnings }: Done, access: Access) -> Json<Applied> {
        Json(Applied { summary: self.summary(&item, access), outcome, warnings })
    }

    async fn order(&self, target: &Target, order: Order, confirmed: Confirmed) -> Outcome<Json<Applied>> {
        Ok(self.applied(self.host.topology(target.item.id)?.ask(order, confirmed).await?, target.access))
    }
}

async fn create(
    State(app): Shared,
    caller: Extension<Caller>,
    Extension(confirmed): Extension<Confirmed>,
    Json(new): Json<wire::NewTopology>,
) -> Outcome<Json<Applied>> {
    let first = caller.revision(Text { yaml: new.yaml, vars: new.vars }, "submitted".into());
    let wanted = if new.paused { Wanted::Paused } else { Wanted::Running };
    let done = app.host.add_topology(&caller.user, &new.name, &first, wanted, new.local, confirmed).await?;
    Ok(app.applied(done, Access::Own))
}

async fn status(State(app): Shared, target: Extension<Target>) -> Outcome<Json<wire::TopologyStatus>> {
    let topology = app.host.topology(target.item.id)?;
    let mut status = topology.status(app.summary(&target.item, target.access));
    app.host.add_pool_status(&topology, &mut status);
    Ok(Json(status))
}

async fn update(
    State(app): Shared,
    caller: Extension<Caller>,
    target: Extension<Target>,
    Extension(confirmed): Extension<Confirmed>,
    Json(change): Json<wire::TopologyChange>,
) -> Outcome<Json<Applied>> {
    let revision = caller.revision(Text { yaml: change.yaml, vars: change.vars }, "updated".into());
    app.host.check_edit(&caller.user, &target.item, &revision.text).await?;
    let order = match change.leave_stopped && change.reset.is_empty() {
        true => Order::Amend { revision, expected: change.revision },
        false => Order::Update { revision, expected: change.revision, resets: change.reset },
    };
    app.order(&target, order, confirmed).await
}

async fn roll_back(
    State(app): Shared,
    caller: Extension<Caller>,
    target: Extension<Target>,
    Extension(confirmed): Extension<Confirmed>,
    Json(back): Json<wire::Rollback>,
) -> Outcome<Json<Applied>> {
    let present = target.item.revision;
    if back.revision.is_none() && present == 1 {
        return Err(Refusal::conflict("it has no earlier revision"));
    }
    let number = back.revision.unwrap_or(present - 1);
    let revision = caller
        .revision(app.store.text(target.item.id, number)?.1, format!("rolled back to revision {number}"));
    app.host.check_edit(&caller.user, &target.item, &revision.text).await?;
    app.order(&target, Order::Update { revision, expected: Some(present), resets: back.reset }, confirmed)
        .await
}

async fn delete(
    State(app): Shared,
    target: Extension<Target>,
    Extension(confirmed): Extension<Confirmed>,
) -> Outcome<StatusCode> {
    app.order(&target, Order::Delete, confirmed).await.map(|_| StatusCode::NO_CONTENT)
}

async fn pause(State(app): Shared, target: Extension<Target>) -> Outcome<Json<Applied>> {
    app.order(&target, Order::Pause, Confirmed::default()).await
}

async fn resume(
    State(app): Shared,
    target: Extension<Target>,
    Extension(confirmed): Extension<Confirmed>,
    Json(how): Json<wire::Resumption>,
) -> Outcome<Json<Applied>> {
    app.order(&target, Order::Resume { resets: how.reset }, confirmed).await
}

async fn rebalance(
    State(app): Shared,
    target: Extension<Target>,
    Json(how): Json<wire::Rebalance>,
) -> Outcome<Json<Applied>> {
    app.order(&target, Order::Rebalance(how), Confirmed::default()).await
}

async fn kill(
    State(app): Shared,
    target: Extension<Target>,
    Extension(confirmed): Extension<Confirmed>,
) -> Outcome<Json<Applied>> {
    app.order(&target, Order::Kill, confirmed).await
}

async fn call(
    State(app): Shared,
    target: Extension<Target>,
    Query(options): Query<CallOptions>,
    body: Body,
) -> Outcome<Json<wire::Reply>> {
    let (topology, seconds) = (app.host.topology(target.item.id)?, options.timeout.unwrap_or(10.0));
    if !(seconds > 0.0 && seconds <= LONGEST_CALL_SECONDS) {
        return Err(Refusal::invalid(format_args!(
            "a call's time-out is above 0 and at most {LONGEST_CALL_SECONDS} seconds"
        )));
    }
    if topology.state() != wire::State::Running {
        return Err(Refusal::conflict(format_args!("`{}` is not running", topology.name))
            .help("`contextor status` says why."));
    }
    if topology.plan().sources().all(|(_, source)| source.connector != CALL) {
        return Err(Refusal::conflict(format_args!("`{}` takes no calls", topology.name))
            .help("Give it a source such as `{ call: true, fields: { value: float } }`, and a sink with `reply: true`."));
    }
    let (body, began) = (Upload::new(body, MOST_JSON_BYTES)?.whole().await?, wall_clock());
    let rows = tokio::time::timeout(Duration::from_secs_f64(seconds), topology.desk.call(body))
        .await
        .map_err(|_| {
            Refusal::new(StatusCode::GATEWAY_TIMEOUT, format_args!("no reply came within {seconds} s"))
                .help("The row may still be on its way. `contextor status` shows what holds it up.")
        })??;
    let (meters, secrets) =
        (if rows.is_empty() { topology.meters() } else { Vec::new() }, topology.journal.secrets());
    let mut errors = meters.iter().filter_map(|meter| report::last_error(meter, &secrets));
    Ok(Json(wire::Reply {
        rows,
        last_error: errors.find(|(at, _)| *at >= began).map(|(_, incident)| incident),
    }))
}
