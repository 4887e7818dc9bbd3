//! Authentication and authorization of requests. No handler runs, and no body is read, before these checks pass.

use std::sync::Arc;

use axum::extract::rejection::ExtensionRejection;
use axum::extract::{FromRequestParts, Query, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, RequestExt};
use tracing::Instrument;

use super::App;
use super::route::Permission;
use crate::accounts::is_csrf_token;
use crate::error::{ApiError, Result};
use crate::host::ConfirmedLosses;
use crate::store::{Credential, Item, ItemText, Revision, User};
use contextor_api::ME;
use contextor_api::{Access, Role};

pub const COOKIE: &str = "contextor_session";
/// The query parameter that is given once for each loss that the caller accepts.
pub const CONFIRM: &str = "confirm";
pub const CSRF_HEADER: &str = "x-csrf-token";

#[derive(Clone)]
pub struct Caller {
    pub user: User,
    pub credential: Credential,
    /// The bearer token, or the session from the cookie.
    pub token: String,
}

/// The item in the path, and the caller's access to it.
#[derive(Clone)]
pub struct Target {
    pub item: Item,
    pub access: Access,
}

/// Lets a handler take as arguments the values that [`admit`] has attached to the request.
macro_rules! extract_from_extensions {
    ($($type:ty),*) => {$(
        impl<S: Send + Sync> FromRequestParts<S> for $type {
            type Rejection = ExtensionRejection;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Self::Rejection> {
                Ok(Extension::<Self>::from_request_parts(parts, state).await?.0)
            }
        }
    )*};
}

extract_from_extensions!(Caller, Target, ConfirmedLosses);

impl Caller {
    pub fn revision(&self, text: ItemText, note: String) -> Revision {
        Revision { text, author: self.user.name.clone(), note }
    }

    /// Resolves `me` in a path to the caller's name.
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        if name == ME { &self.user.name } else { name }
    }

    pub fn check_role(&self, role: Role) -> Result {
        match role {
            _ if self.user.role >= role => Ok(()),
            Role::Admin => Err(ApiError::forbidden("only an admin may do that")),
            _ => {
                Err(ApiError::forbidden("a viewer may not do that").help("An admin can make you an editor."))
            }
        }
    }
}

pub async fn admit(
    State((app, permission, changes_nothing)): State<(Arc<App>, Permission, bool)>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let is_safe = request.method().is_safe();
    if matches!(permission, Permission::Public) {
        // A page of another site can post a form, but cannot send this content type.
        let is_json = text_of(request.headers(), header::CONTENT_TYPE.as_str())
            .is_some_and(|it| it.starts_with("application/json"));
        if !is_safe && !is_json {
            let error = "this route takes `Content-Type: application/json`";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
        }
    } else {
        let caller = identify(&app, request.headers(), is_safe)?;
        let parameters = request.extract_parts::<RawPathParams>().await;
        let parameters = parameters.map_err(|error| ApiError::new(error.status(), error.body_text()))?;
        let parameter =
            |wanted: &str| parameters.iter().find(|(name, _)| *name == wanted).map_or("", |(_, value)| value);
        let owner = caller.resolve(parameter("owner"));
        match permission {
            Permission::Public => {}
            Permission::Role(role) => caller.check_role(role)?,
            Permission::Access(kind, needed) => {
                let (item, access) = app.store.item_for(&caller.user, kind, owner, parameter("name"))?;
                check_access(&item, access, needed)?;
                request.extensions_mut().insert(Target { item, access });
            }
            Permission::Workspace => {
                caller.check_role(if owner == caller.user.name { Role::Editor } else { Role::Admin })?;
                request.extensions_mut().insert(app.host.owner(owner)?);
            }
        }
        let query = Query::<Vec<(String, String)>>::try_from_uri(request.uri()).map(|query| query.0);
        let names = query.into_iter().flatten().filter(|(key, _)| key == CONFIRM).map(|(_, name)| name);
        request.extensions_mut().insert(ConfirmedLosses::by(caller.user.clone(), names.collect()));
        request.extensions_mut().insert(caller);
    }
    if is_safe || changes_nothing {
        return Ok(next.run(request).await);
    }
    // A change is carried through even if the client hangs up.
    Ok(tokio::spawn(next.run(request).in_current_span()).await?)
}

pub fn check_access(item: &Item, access: Access, needed: Access) -> Result {
    match access {
        _ if access >= needed => Ok(()),
        Access::View => Err(ApiError::forbidden(format_args!("you may only view `{}`", item.name))),
        _ => Err(ApiError::forbidden(format_args!("only the owner of `{}` may do that", item.name))),
    }
}

fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn identify(app: &App, headers: &HeaderMap, is_safe: bool) -> Result<Caller> {
    let bearer = text_of(headers, header::AUTHORIZATION.as_str()).and_then(|value| {
        let (scheme, token) = value.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    });
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|it| it.to_str().ok()).flat_map(|it| it.split(';'));
    let cookie = cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')).next();
    let unknown = |error| {
        ApiError::new(StatusCode::UNAUTHORIZED, error).help("Use `contextor login`, or set CONTEXTOR_TOKEN.")
    };
    let token = bearer.or(cookie).ok_or_else(|| unknown("nobody is signed in"))?;
    let found = app.accounts.authenticate(token)?;
    let (user, credential) =
        found.ok_or_else(|| unknown("this token or session is wrong, revoked or over"))?;
    if bearer.is_none()
        && !is_safe
        && !text_of(headers, CSRF_HEADER).is_some_and(|offered| is_csrf_token(offered, token))
    {
        return Err(ApiError::forbidden("a change with a cookie needs the header `X-CSRF-Token`")
            .help("GET /api/session gives it."));
    }
    Ok(Caller { user, credential, token: token.into() })
}
