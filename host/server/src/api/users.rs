//! What only an admin does: users, sign-up and the allowed endpoints.

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::accounts::SIGN_UP;
use super::files::files_of;
use super::guard::Caller;
use super::json::{Json, Path, Query};
use super::route::{Needs, Route};
use super::{App, Shared};
use crate::host::{Confirmed, Loss, Named};
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::{Kind, User};
use crate::wire::{self, Role};

pub fn routes() -> Vec<Route> {
    let admin = Needs::Role(Role::Admin);
    vec![
        Route::new("GET /api/users", admin, "Every user, with limits and usage", users)
            .gives::<Vec<wire::User>>(),
        Route::new("POST /api/users", admin, "Add a user", add)
            .takes::<wire::NewUser>()
            .gives::<wire::User>(),
        Route::new("PATCH /api/users/{user}", admin, "Change a user's role, password or limits", change)
            .confirming()
            .takes::<wire::UserChange>()
            .gives::<wire::User>(),
        Route::new("DELETE /api/users/{user}", admin, "Remove a user, with their workspace", remove)
            .confirming(),
        Route::new("PUT /api/sign-up", admin, "Open or close sign-up", set_sign_up).takes::<wire::SignUp>(),
        Route::new(
            "GET /api/endpoints",
            Needs::Role(Role::Editor),
            "Where topologies may connect and listen",
            endpoints,
        )
        .gives::<Vec<wire::AllowedEndpoint>>(),
        Route::new("POST /api/endpoints", admin, "Allow an endpoint", allow).takes::<wire::Endpoint>(),
        Route::new(
            "DELETE /api/endpoints",
            admin,
            "Withdraw an endpoint, which stops what uses it",
            withdraw,
        )
        .confirming()
        .query::<Withdrawn>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Withdrawn {
    /// As the list has it.
    pattern: String,
}

impl App {
    pub(super) fn show_user(&self, user: &User) -> Outcome<wire::User> {
        let (owner, megabytes) = (self.host.owner(&user.name)?, |bytes: u64| bytes.div_ceil(1 << 20) as u32);
        Ok(wire::User {
            name: user.name.clone(),
            role: user.role,
            created: wire::moment(user.created),
            changed: wire::moment(user.changed),
            limits: user.limits(self.host.config.limits),
            usage: wire::Amounts {
                topologies: self.store.count_items(user.id, Kind::Topology)?,
                memory_mb: megabytes(owner.memory.used_bytes()),
                disk_mb: megabytes(owner.disk_used()),
            },
        })
    }
}

async fn users(State(app): Shared) -> Outcome<Json<Vec<wire::User>>> {
    blocking(move || app.store.users()?.iter().map(|user| app.show_user(user)).collect()).await.map(Json)
}

async fn add(State(app): Shared, Json(new): Json<wire::NewUser>) -> Outcome<Json<wire::User>> {
    app.show_user(&app.accounts.add_user(&new.name, new.role, new.password).await?).map(Json)
}

async fn change(
    State(app): Shared,
    caller: Extension<Caller>,
    Extension(confirmed): Extension<Confirmed>,
    Path(name): Path<String>,
    Json(mut change): Json<wire::UserChange>,
) -> Outcome<Json<wire::User>> {
    let before = app.host.user(caller.resolve(&name))?;
    if let Some(role) = change.role.filter(|role| *role < before.role) {
        let mut demoted = before.clone();
        demoted.role = role;
        let is_withdrawn =
            |it: &Named| app.store.item_for(&demoted, it.kind, &it.owner.name, &it.name).is_err();
        confirmed.check(&app.host, app.host.losses_of_unsharing(before.id, is_withdrawn))?;
    }
    let hash = match change.password.take() {
        Some(password) => Some(app.accounts.hasher.hash(password).await?),
        None => None,
    };
    let user = app.store.change_user(before.id, &change, hash.as_deref())?;
    hash.map(|_| app.store.remove_credentials(user.id)).transpose()?;
    app.host.owner(&user.name)?.set_limits(user.limits(app.host.config.limits));
    if user.role < before.role {
        app.host.enforce(|topology| topology.owner.id == user.id).await;
    }
    app.show_user(&user).map(Json)
}

async fn remove(
    State(app): Shared,
    caller: Extension<Caller>,
    Extension(confirmed): Extension<Confirmed>,
    Path(name): Path<String>,
) -> Outcome<StatusCode> {
    let user = app.host.user(caller.resolve(&name))?;
    blocking(move || {
        app.store.check_owns_nothing(user.id)?;
        let (files, secrets) = (files_of(&*app.host.owner(&user.name)?), app.store.secrets(user.id)?);
        confirmed.check(&app.host, Loss::of_workspace(&user.name, &files, &secrets))?;
        app.host.remove_user(&user).map(|()| StatusCode::NO_CONTENT)
    })
    .await
}

async fn set_sign_up(State(app): Shared, Json(sign_up): Json<wire::SignUp>) -> Outcome<StatusCode> {
    if sign_up.role == Some(Role::Admin) {
        return Err(Refusal::invalid("whoever signs up can be a viewer or an editor"));
    }
    app.store.set(SIGN_UP, &sign_up.role).map(|()| StatusCode::NO_CONTENT)
}

async fn endpoints(State(app): Shared) -> Json<Vec<wire::AllowedEndpoint>> {
    Json(app.host.allowed.list())
}

async fn allow(State(app): Shared, Json(endpoint): Json<wire::Endpoint>) -> Outcome<StatusCode> {
    app.host.allowed.change(&app.store, &endpoint.pattern, true)?;
    app.host.refresh_named(|named| named.defined().is_err()).await;
    app.host.plan_again(|topology| topology.state() == wire::State::Failing);
    Ok(StatusCode::NO_CONTENT)
}

async fn withdraw(
    State(app): Shared,
    Extension(confirmed): Extension<Confirmed>,
    Query(endpoint): Query<Withdrawn>,
) -> Outcome<StatusCode> {
    let pattern = endpoint.pattern.parse().map_err(Refusal::invalid)?;
    confirmed.check(&app.host, app.host.losses_of_withdrawing(&pattern))?;
    app.host.allowed.change(&app.store, &endpoint.pattern, false)?;
    app.host.enforce(|_| true).await;
    app.host.refresh_named(|_| true).await;
    Ok(StatusCode::NO_CONTENT)
}
