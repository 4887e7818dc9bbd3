//! Routes for signing in, and for the caller's own password, tokens and secrets.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use contextor_model::wording::excerpt;

use super::auth::{COOKIE, Caller};
use super::extract::{Json, Path};
use super::route::{Permission, Route};
use super::{App, AppState};
use crate::accounts::{SESSION_DAYS, csrf_token_of};
use crate::error::{ApiError, Result, blocking};
use crate::names;
use crate::store::User;
use contextor_api::{self as api, Role};

pub const SIGN_UP: &str = "sign-up";
const MAX_SECRETS: usize = 200;
const MAX_SECRET_BYTES: usize = 64 << 10;

type Client = ConnectInfo<SocketAddr>;

pub fn routes() -> Vec<Route> {
    let (anybody, user, editor) =
        (Permission::Public, Permission::Role(Role::Viewer), Permission::Role(Role::Editor));
    vec![
        Route::new("POST /api/setup", anybody, set_up)
            .summary("Make the first admin, and sign in")
            .takes::<api::SetUp>()
            .gives::<api::Session>(),
        Route::new("GET /api/sign-up", anybody, sign_up_policy)
            .summary("Whether anybody may sign up")
            .gives::<api::SignUp>(),
        Route::new("POST /api/sign-up", anybody, sign_up)
            .summary("Make an account, and sign in")
            .takes::<api::Credentials>()
            .gives::<api::Session>(),
        Route::new("POST /api/session", anybody, sign_in)
            .summary("Sign in, for a cookie")
            .takes::<api::Credentials>()
            .gives::<api::Session>(),
        Route::new("POST /api/login", anybody, login)
            .summary("Sign in, for an API token")
            .takes::<api::Login>()
            .gives::<api::Token>(),
        Route::new("GET /api/session", user, session).summary("Who is signed in").gives::<api::Session>(),
        Route::new("DELETE /api/session", user, sign_out).summary("End this session, or revoke this token"),
        Route::new("PUT /api/password", user, change_password)
            .summary("Change one's password, and end one's other sessions")
            .takes::<api::PasswordChange>(),
        Route::new("GET /api/tokens", user, tokens)
            .summary("One's API tokens; for an admin, everybody's")
            .gives::<Vec<api::Token>>(),
        Route::new("POST /api/tokens", user, make_token)
            .summary("Make an API token")
            .takes::<api::NewToken>()
            .gives::<api::Token>(),
        Route::new("DELETE /api/tokens/{id}", user, revoke_token)
            .summary("Revoke one's API token; an admin, anybody's"),
        Route::new("GET /api/secrets", editor, secrets)
            .summary("The names of one's secrets")
            .gives::<Vec<api::Secret>>(),
        Route::new("PUT /api/secrets/{secret}", editor, set_secret)
            .summary("Store a secret")
            .takes::<api::SecretValue>(),
        Route::new("DELETE /api/secrets/{secret}", editor, remove_secret).summary("Remove a secret"),
    ]
}

impl App {
    fn cookie(&self, session: &str, days: i64) -> [(header::HeaderName, String); 1] {
        let (seconds, secure) = (days * 86_400, if self.is_secure { "; Secure" } else { "" });
        let cookie =
            format!("{COOKIE}={session}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
        [(header::SET_COOKIE, cookie)]
    }

    fn signed_in(&self, user: &User) -> Result<impl IntoResponse + use<>> {
        let session = self.accounts.start_session(user)?;
        let body =
            api::Session { user: self.describe_user(user)?, csrf_token: Some(csrf_token_of(&session)) };
        Ok((self.cookie(&session, SESSION_DAYS), Json(body)))
    }

    /// Makes the user's sources and topologies reconnect with the secrets' new values.
    async fn apply_secrets_of(self: &Arc<Self>, user: &User) {
        self.host.refresh_named(|named| named.owner.id == user.id).await;
        self.host.plan_again(|topology| topology.owner.id == user.id);
    }
}

async fn set_up(State(app): AppState, Json(set_up): Json<api::SetUp>) -> Result<impl IntoResponse> {
    app.signed_in(&app.accounts.set_up(set_up).await?)
}

async fn sign_up_policy(State(app): AppState) -> Result<Json<api::SignUp>> {
    Ok(Json(api::SignUp { role: app.store.setting(SIGN_UP)? }))
}

async fn sign_up(
    State(app): AppState,
    client: Client,
    Json(credentials): Json<api::Credentials>,
) -> Result<impl IntoResponse> {
    let role = app.store.setting::<Option<Role>>(SIGN_UP)?;
    let role =
        role.ok_or_else(|| ApiError::forbidden("sign-up is closed").help("Ask an admin for an account."))?;
    app.signed_in(&app.accounts.sign_up(client.ip(), role, credentials).await?)
}

async fn sign_in(
    State(app): AppState,
    client: Client,
    Json(given): Json<api::Credentials>,
) -> Result<impl IntoResponse> {
    app.signed_in(&app.accounts.verify(client.ip(), &given.name, given.password).await?)
}

async fn login(
    State(app): AppState,
    client: Client,
    Json(given): Json<api::Login>,
) -> Result<Json<api::Token>> {
    let user = app.accounts.verify(client.ip(), &given.name, given.password).await?;
    app.accounts.make_token(&user, &given.label).map(Json)
}

async fn session(State(app): AppState, caller: Caller) -> Result<Json<api::Session>> {
    let csrf_token = caller.credential.is_session.then(|| csrf_token_of(&caller.token));
    Ok(Json(api::Session { user: app.describe_user(&caller.user)?, csrf_token }))
}

async fn sign_out(State(app): AppState, caller: Caller) -> Result<impl IntoResponse> {
    app.store.remove_token(caller.credential.id, None)?;
    Ok((StatusCode::NO_CONTENT, app.cookie("", 0)))
}

async fn change_password(
    State(app): AppState,
    client: Client,
    caller: Caller,
    Json(change): Json<api::PasswordChange>,
) -> Result<StatusCode> {
    let verified = app.accounts.verify(client.ip(), &caller.user.name, change.old_password).await;
    let user = verified.map_err(|error| match error.status {
        StatusCode::UNAUTHORIZED => ApiError::forbidden("the old password is wrong"),
        _ => error,
    })?;
    let hash = app.accounts.hasher.hash(change.new_password).await?;
    app.store.change_user(user.id, &api::UserChange::default(), Some(&hash))?;
    app.store.remove_sessions_but(user.id, caller.credential.id)?;
    Ok(StatusCode::NO_CONTENT)
}

/// Returns the id of the user whose tokens the caller may see, or None for an admin, who sees all.
fn owner_filter(caller: &Caller) -> Option<i64> {
    (caller.user.role != Role::Admin).then_some(caller.user.id)
}

async fn tokens(State(app): AppState, caller: Caller) -> Result<Json<Vec<api::Token>>> {
    app.store.tokens(owner_filter(&caller)).map(Json)
}

async fn make_token(
    State(app): AppState,
    caller: Caller,
    Json(new): Json<api::NewToken>,
) -> Result<Json<api::Token>> {
    app.accounts.make_token(&caller.user, &new.label).map(Json)
}

async fn revoke_token(State(app): AppState, caller: Caller, Path(id): Path<i64>) -> Result<StatusCode> {
    let is_revoked = app.store.remove_token(id, owner_filter(&caller))?;
    is_revoked
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| ApiError::not_found(format_args!("there is no token {id}")))
}

async fn secrets(State(app): AppState, caller: Caller) -> Result<Json<Vec<api::Secret>>> {
    app.store.secrets(caller.user.id).map(Json)
}

async fn set_secret(
    State(app): AppState,
    caller: Caller,
    Path(name): Path<String>,
    Json(secret): Json<api::SecretValue>,
) -> Result<StatusCode> {
    names::check("secret", &name)?;
    let others = app.store.secrets(caller.user.id)?.iter().filter(|other| other.name != name).count();
    if others >= MAX_SECRETS || secret.value.len() > MAX_SECRET_BYTES {
        let size = MAX_SECRET_BYTES >> 10;
        let error = format!("a user may have {MAX_SECRETS} secrets, of up to {size} KiB each");
        return Err(ApiError::invalid(error));
    }
    app.store.set_secret(caller.user.id, &name, &secret.value)?;
    app.apply_secrets_of(&caller.user).await;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove_secret(State(app): AppState, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    let (host, owner, secret) = (app.host.clone(), caller.user.clone(), name.clone());
    if let Some(item) = blocking(move || host.user_of_secret(&owner, &secret)).await? {
        return Err(ApiError::conflict(format_args!("{} `{}` uses that secret", item.kind, item.name)));
    }
    if !app.store.remove_secret(caller.user.id, &name)? {
        return Err(ApiError::not_found(format_args!("there is no secret `{}`", excerpt(&name, 80))));
    }
    app.apply_secrets_of(&caller.user).await;
    Ok(StatusCode::NO_CONTENT)
}
