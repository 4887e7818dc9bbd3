//! Routes that topologies, sources and destinations have in common: lists, revisions, shares and logs.

use axum::extract::State;
use axum::http::StatusCode;
use contextor_topology::masked;
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::{Caller, Target};
use super::extract::{Json, Path, Query};
use super::route::{Permission, Route};
use super::{App, AppState};
use crate::error::{ApiError, Result};
use crate::host::ConfirmedLosses;
use crate::store::{DesiredState, Item, ItemKind};
use contextor_api::{self as api, Access, Role};

pub fn routes(kind: ItemKind) -> Vec<Route> {
    let list = move |app, caller| list(app, caller, kind);
    let all = format!("The {} that one owns or that were shared with one", kind.plural());
    vec![
        Route::new(&format!("GET /api/{}", kind.plural()), Permission::Role(Role::Viewer), list)
            .summary(&all)
            .gives::<Vec<api::Summary>>(),
        Route::of_item(kind, "GET /text", Access::View, text)
            .summary("Its text, or an earlier revision's")
            .query::<RevisionQuery>()
            .gives::<api::Text>(),
        Route::of_item(kind, "GET /revisions", Access::View, revisions)
            .summary("Its last 100 revisions")
            .gives::<Vec<api::Revision>>(),
        Route::of_item(kind, "GET /logs", Access::View, logs)
            .summary("Its last 500 log lines")
            .query::<LogQuery>()
            .gives::<Vec<api::LogLine>>(),
        Route::of_item(kind, "GET /shares", Access::Own, shares)
            .summary("Whom it is shared with")
            .gives::<Vec<api::Share>>(),
        Route::of_item(kind, "PUT /shares/{user}", Access::Own, share)
            .summary("Share it with a user")
            .takes::<api::Sharing>(),
        Route::of_item(kind, "DELETE /shares/{user}", Access::Own, unshare)
            .summary("Stop sharing it with a user")
            .confirming(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct RevisionQuery {
    /// The present one unless given.
    revision: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct LogQuery {
    /// Only the lines after the one with this number.
    after: Option<u64>,
}

#[derive(Deserialize)]
struct UserPath {
    user: String,
}

impl App {
    pub(super) fn summary(&self, item: &Item, access: Access) -> api::Summary {
        let (state, failure) = match item.kind {
            ItemKind::Topology => match self.host.topology(item.id) {
                Ok(topology) => (topology.state(), topology.failure()),
                Err(_) => (api::State::Starting, None),
            },
            ItemKind::Source | ItemKind::Destination => {
                match self.host.named(item.id).and_then(|named| named.defined()) {
                    Err(failure) => (api::State::Failing, Some(failure.to_string())),
                    Ok(_) if item.wanted == DesiredState::Running => (api::State::Running, None),
                    Ok(_) => (api::State::Stopped, None),
                }
            }
        };
        let (owner, name, revision) = (item.owner.clone(), item.name.clone(), item.revision);
        let (created, changed) = (api::format_time(item.created), api::format_time(item.changed));
        api::Summary { owner, name, state, failure, revision, created, changed, access }
    }
}

async fn list(State(app): AppState, caller: Caller, kind: ItemKind) -> Result<Json<Vec<api::Summary>>> {
    let items = app.store.items_for(&caller.user, kind)?;
    Ok(Json(items.iter().map(|(item, access)| app.summary(item, *access)).collect()))
}

async fn text(
    State(app): AppState,
    target: Target,
    Query(query): Query<RevisionQuery>,
) -> Result<Json<api::Text>> {
    let (revision, mut text) =
        app.store.text(target.item.id, query.revision.unwrap_or(target.item.revision))?;
    if target.access == Access::View {
        text.yaml = masked(&text.yaml);
        text.vars.values_mut().for_each(|value| *value = "****".into());
    }
    Ok(Json(api::Text { revision, yaml: text.yaml, vars: text.vars }))
}

async fn revisions(State(app): AppState, target: Target) -> Result<Json<Vec<api::Revision>>> {
    app.store.revisions(target.item.id).map(Json)
}

async fn logs(
    State(app): AppState,
    target: Target,
    Query(query): Query<LogQuery>,
) -> Result<Json<Vec<api::LogLine>>> {
    let log = match target.item.kind {
        ItemKind::Topology => app.host.topology(target.item.id)?.log.clone(),
        ItemKind::Source | ItemKind::Destination => app.host.named(target.item.id)?.log.clone(),
    };
    Ok(Json(log.lines_after(query.after.unwrap_or(0))))
}

async fn shares(State(app): AppState, target: Target) -> Result<Json<Vec<api::Share>>> {
    app.store.shares(target.item.id).map(Json)
}

async fn share(
    State(app): AppState,
    target: Target,
    Path(path): Path<UserPath>,
    Json(sharing): Json<api::Sharing>,
) -> Result<StatusCode> {
    let user = app.host.user(&path.user)?;
    if sharing.access == Access::Own || user.id == target.item.owner_id {
        return Err(ApiError::invalid("it can be shared with somebody else, to `view` or to `edit`"));
    }
    app.store.share(target.item.id, user.id, sharing.access)?;
    app.host.plan_again(|topology| topology.owner.id == user.id && topology.state() == api::State::Failing);
    Ok(StatusCode::NO_CONTENT)
}

async fn unshare(
    State(app): AppState,
    target: Target,
    confirmed: ConfirmedLosses,
    Path(path): Path<UserPath>,
) -> Result<StatusCode> {
    let user = app.host.user(&path.user)?;
    let keeps_access = user.role == Role::Admin || user.id == target.item.owner_id;
    let losses = app.host.losses_of_unsharing(user.id, |named| named.id == target.item.id && !keeps_access);
    confirmed.check(&app.host, losses)?;
    if !app.store.unshare(target.item.id, user.id)? {
        return Err(ApiError::not_found(format_args!("it is not shared with `{}`", user.name)));
    }
    app.host.enforce(|topology| topology.owner.id == user.id).await;
    Ok(StatusCode::NO_CONTENT)
}
