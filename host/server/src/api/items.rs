//! What topologies, sources and destinations have in common: lists, revisions, shares and logs.

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use contextor_topology::masked;
use schemars::JsonSchema;
use serde::Deserialize;

use super::guard::{Caller, Target};
use super::json::{Json, Path, Query};
use super::route::{Needs, Route};
use super::{App, Shared};
use crate::host::Confirmed;
use crate::refusal::{Outcome, Refusal};
use crate::store::{Item, Kind, Wanted};
use crate::wire::{self, Access, Role};

pub fn routes(kind: Kind) -> Vec<Route> {
    let list = move |app, caller| list(app, caller, kind);
    let all = format!("The {} that one owns or that were shared with one", kind.plural());
    vec![
        Route::new(&format!("GET /api/{}", kind.plural()), Needs::Role(Role::Viewer), &all, list)
            .gives::<Vec<wire::Summary>>(),
        Route::of_item(kind, "GET /text", Access::View, "Its text, or an earlier revision's", text)
            .query::<Which>()
            .gives::<wire::Text>(),
        Route::of_item(kind, "GET /revisions", Access::View, "Its last 100 revisions", revisions)
            .gives::<Vec<wire::Revision>>(),
        Route::of_item(kind, "GET /logs", Access::View, "Its last 500 log lines", logs)
            .query::<After>()
            .gives::<Vec<wire::LogLine>>(),
        Route::of_item(kind, "GET /shares", Access::Own, "Whom it is shared with", shares)
            .gives::<Vec<wire::Share>>(),
        Route::of_item(kind, "PUT /shares/{user}", Access::Own, "Share it with a user", share)
            .takes::<wire::Sharing>(),
        Route::of_item(kind, "DELETE /shares/{user}", Access::Own, "Stop sharing it with a user", unshare)
            .confirming(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// The present one unless given.
    revision: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct After {
    /// Only the lines after the one with this number.
    after: Option<u64>,
}

#[derive(Deserialize)]
struct WithUser {
    user: String,
}

impl App {
    pub(super) fn summary(&self, item: &Item, access: Access) -> wire::Summary {
        let (state, failure) = match item.kind {
            Kind::Topology => match self.host.topology(item.id) {
                Ok(topology) => (topology.state(), topology.failure()),
                Err(_) => (wire::State::Starting, None),
            },
            Kind::Source | Kind::Destination => {
                match self.host.named(item.id).and_then(|named| named.defined()) {
                    Err(failure) => (wire::State::Failing, Some(failure.to_string())),
                    Ok(_) if item.wanted == Wanted::Running => (wire::State::Running, None),
                    Ok(_) => (wire::State::Stopped, None),
                }
            }
        };
        let (owner, name, revision) = (item.owner.clone(), item.name.clone(), item.revision);
        let (created, changed) = (wire::moment(item.created), wire::moment(item.changed));
        wire::Summary { owner, name, state, failure, revision, created, changed, access }
    }
}

async fn list(
    State(app): Shared,
    caller: Extension<Caller>,
    kind: Kind,
) -> Outcome<Json<Vec<wire::Summary>>> {
    Ok(Json(
        app.store
            .items_for(&caller.user, kind)?
            .iter()
            .map(|(item, access)| app.summary(item, *access))
            .collect(),
    ))
}

async fn text(
    State(app): Shared,
    target: Extension<Target>,
    Query(which): Query<Which>,
) -> Outcome<Json<wire::Text>> {
    let (revision, mut text) =
        app.store.text(target.item.id, which.revision.unwrap_or(target.item.revision))?;
    if target.access == Access::View {
        text.yaml = masked(&text.yaml);
        text.vars.values_mut().for_each(|value| *value = "****".into());
    }
    Ok(Json(wire::Text { revision, yaml: text.yaml, vars: text.vars }))
}

async fn revisions(State(app): Shared, target: Extension<Target>) -> Outcome<Json<Vec<wire::Revision>>> {
    app.store.revisions(target.item.id).map(Json)
}

async fn logs(
    State(app): Shared,
    target: Extension<Target>,
    Query(query): Query<After>,
) -> Outcome<Json<Vec<wire::LogLine>>> {
    let journal = match target.item.kind {
        Kind::Topology => app.host.topology(target.item.id)?.journal.clone(),
        Kind::Source | Kind::Destination => app.host.named(target.item.id)?.journal.clone(),
    };
    Ok(Json(journal.lines_after(query.after.unwrap_or(0))))
}

async fn shares(State(app): Shared, target: Extension<Target>) -> Outcome<Json<Vec<wire::Share>>> {
    app.store.shares(target.item.id).map(Json)
}

async fn share(
    State(app): Shared,
    target: Extension<Target>,
    Path(with): Path<WithUser>,
    Json(sharing): Json<wire::Sharing>,
) -> Outcome<StatusCode> {
    let user = app.host.user(&with.user)?;
    if sharing.access == Access::Own || user.id == target.item.owner_id {
        return Err(Refusal::invalid("it can be shared with somebody else, to `view` or to `edit`"));
    }
    app.store.share(target.item.id, user.id, sharing.access)?;
    app.host.plan_again(|topology| topology.owner.id == user.id && topology.state() == wire::State::Failing);
    Ok(StatusCode::NO_CONTENT)
}

async fn unshare(
    State(app): Shared,
    target: Extension<Target>,
    Extension(confirmed): Extension<Confirmed>,
    Path(with): Path<WithUser>,
) -> Outcome<StatusCode> {
    let user = app.host.user(&with.user)?;
    let keeps_access = user.role == Role::Admin || user.id == target.item.owner_id;
    let losses = app.host.losses_of_unsharing(user.id, |named| named.id == target.item.id && !keeps_access);
    confirmed.check(&app.host, losses)?;
    if !app.store.unshare(target.item.id, user.id)? {
        return Err(Refusal::missing(format_args!("it is not shared with `{}`", user.name)));
    }
    app.host.enforce(|topology| topology.owner.id == user.id).await;
    Ok(StatusCode::NO_CONTENT)
}
