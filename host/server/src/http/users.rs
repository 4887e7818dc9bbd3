//! Routes for administration: users, sign-up and the allowed endpoints.

use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::accounts::SIGN_UP;
use super::auth::Caller;
use super::extract::{Json, Path, Query};
use super::files::files_of;
use super::route::{Permission, Route};
use super::{App, AppState};
use crate::error::{ApiError, Result, blocking};
use crate::host::{ConfirmedLosses, NamedItem, PendingLoss};
use crate::store::{ItemKind, User};
use contextor_api::{self as api, Role};

pub fn routes() -> Vec<Route> {
    let admin = Permission::Role(Role::Admin);
    vec![
        Route::new("GET /api/users", admin, users)
            .summary("Every user, with limits and usage")
            .gives::<Vec<api::User>>(),
        Route::new("POST /api/users", admin, add)
            .summary("Add a user")
            .takes::<api::NewUser>()
            .gives::<api::User>(),
        Route::new("PATCH /api/users/{user}", admin, change)
            .summary("Change a user's role, password or limits")
            .confirming()
            .takes::<api::UserChange>()
            .gives::<api::User>(),
        Route::new("DELETE /api/users/{user}", admin, remove)
            .summary("Remove a user, with their workspace")
            .confirming(),
        Route::new("PUT /api/sign-up", admin, set_sign_up)
            .summary("Open or close sign-up")
            .takes::<api::SignUp>(),
        Route::new("GET /api/endpoints", Permission::Role(Role::Editor), endpoints)
            .summary("Where topologies may connect and listen")
            .gives::<Vec<api::AllowedEndpoint>>(),
        Route::new("POST /api/endpoints", admin, allow).summary("Allow an endpoint").takes::<api::Endpoint>(),
        Route::new("DELETE /api/endpoints", admin, withdraw)
            .summary("Withdraw an endpoint, which stops what uses it")
            .confirming()
            .query::<EndpointQuery>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct EndpointQuery {
    /// The endpoint, exactly as the list of allowed endpoints spells it.
    pattern: String,
}

impl App {
    pub(super) fn describe_user(&self, user: &User) -> Result<api::User> {
        let (owner, megabytes) = (self.host.owner(&user.name)?, |bytes: u64| bytes.div_ceil(1 << 20) as u32);
        Ok(api::User {
            name: user.name.clone(),
            role: user.role,
            created: api::format_time(user.created),
            changed: api::format_time(user.changed),
            limits: user.limits(self.host.config.limits),
            usage: api::Amounts {
                topologies: self.store.count_items(user.id, ItemKind::Topology)?,
                memory_mb: megabytes(owner.memory.used_bytes()),
                disk_mb: megabytes(owner.disk_used()),
            },
        })
    }
}

async fn users(State(app): AppState) -> Result<Json<Vec<api::User>>> {
    blocking(move || app.store.users()?.iter().map(|user| app.describe_user(user)).collect()).await.map(Json)
}

async fn add(State(app): AppState, Json(new): Json<api::NewUser>) -> Result<Json<api::User>> {
    app.describe_user(&app.accounts.add_user(&new.name, new.role, new.password).await?).map(Json)
}

async fn change(
    State(app): AppState,
    caller: Caller,
    confirmed: ConfirmedLosses,
    Path(name): Path<String>,
    Json(mut change): Json<api::UserChange>,
) -> Result<Json<api::User>> {
    let before = app.host.user(caller.resolve(&name))?;
    if let Some(role) = change.role.filter(|role| *role < before.role) {
        let mut demoted = before.clone();
        demoted.role = role;
        let is_withdrawn =
            |it: &NamedItem| app.store.item_for(&demoted, it.kind, &it.owner.name, &it.name).is_err();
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
    app.describe_user(&user).map(Json)
}

async fn remove(
    State(app): AppState,
    caller: Caller,
    confirmed: ConfirmedLosses,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    let user = app.host.user(caller.resolve(&name))?;
    blocking(move || {
        app.store.check_owns_nothing(user.id)?;
        let (files, secrets) = (files_of(&*app.host.owner(&user.name)?), app.store.secrets(user.id)?);
        confirmed.check(&app.host, PendingLoss::of_workspace(&user.name, &files, &secrets))?;
        app.host.remove_user(&user).map(|()| StatusCode::NO_CONTENT)
    })
    .await
}

async fn set_sign_up(State(app): AppState, Json(sign_up): Json<api::SignUp>) -> Result<StatusCode> {
    if sign_up.role == Some(Role::Admin) {
        return Err(ApiError::invalid("whoever signs up can be a viewer or an editor"));
    }
    app.store.set(SIGN_UP, &sign_up.role).map(|()| StatusCode::NO_CONTENT)
}

async fn endpoints(State(app): AppState) -> Json<Vec<api::AllowedEndpoint>> {
    Json(app.host.allowed.list())
}

async fn allow(State(app): AppState, Json(endpoint): Json<api::Endpoint>) -> Result<StatusCode> {
    app.host.allowed.change(&app.store, &endpoint.pattern, true)?;
    app.host.refresh_named(|named| named.defined().is_err()).await;
    app.host.plan_again(|topology| topology.state() == api::State::Failing);
    Ok(StatusCode::NO_CONTENT)
}

async fn withdraw(
    State(app): AppState,
    confirmed: ConfirmedLosses,
    Query(endpoint): Query<EndpointQuery>,
) -> Result<StatusCode> {
    let pattern = endpoint.pattern.parse().map_err(ApiError::invalid)?;
    confirmed.check(&app.host, app.host.losses_of_withdrawing(&pattern))?;
    app.host.allowed.change(&app.store, &endpoint.pattern, false)?;
    app.host.enforce(|_| true).await;
    app.host.refresh_named(|_| true).await;
    Ok(StatusCode::NO_CONTENT)
}
