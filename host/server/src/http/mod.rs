//! The HTTP API. Each route declares its permission and its request and response types. The router, the authorization
//! of every request and the OpenAPI document are all made from those declarations.

mod accounts;
mod auth;
mod console;
mod dead_letters;
mod editing;
mod extract;
mod files;
mod inspect;
mod items;
mod named;
mod openapi;
mod operations;
mod plugins;
mod query;
mod route;
mod streams;
mod tap;
mod topologies;
mod users;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;

pub use self::console::without_console;
pub use self::operations::serve_metrics;
use self::route::Route;
use crate::accounts::Accounts;
use crate::error::ApiError;
use crate::host::Host;
use crate::store::{ItemKind, Store};

pub struct App {
    host: Arc<Host>,
    store: Arc<Store>,
    accounts: Accounts,
    /// Whether the API is served over TLS.
    is_secure: bool,
    streams: streams::OpenCounts,
}

type AppState = State<Arc<App>>;

impl App {
    pub fn new(host: Arc<Host>, store: Arc<Store>, accounts: Accounts, is_secure: bool) -> Arc<Self> {
        Arc::new(App { host, store, accounts, is_secure, streams: Default::default() })
    }
}

fn routes() -> Vec<Route> {
    let of_items =
        [ItemKind::Topology, ItemKind::Source, ItemKind::Destination].into_iter().flat_map(items::routes);
    let of_named = [ItemKind::Source, ItemKind::Destination].into_iter().flat_map(named::routes);
    let groups = [
        accounts::routes(),
        users::routes(),
        console::routes(),
        editing::routes(),
        query::routes(),
        inspect::routes(),
        topologies::routes(),
        tap::routes(),
        dead_letters::routes(),
        files::routes(),
        plugins::routes(),
        operations::routes(),
    ];
    groups.into_iter().flatten().chain(of_items).chain(of_named).collect()
}

pub fn router(app: Arc<App>) -> Router {
    let add = |router: Router<Arc<App>>, route: Route| {
        let checks = from_fn_with_state((app.clone(), route.permission, route.changes_nothing), auth::admit);
        router.route(&route.path, route.handler.route_layer(checks))
    };
    routes()
        .into_iter()
        .fold(Router::new(), add)
        .fallback(async || {
            ApiError::not_found("there is no such route").help("/api/openapi.json lists them.")
        })
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(map_response(add_security_headers))
        .with_state(app.clone())
}

/// Many responses hold users' content, so browsers are told neither to run nor to cache them.
async fn add_security_headers(mut response: Response) -> Response {
    const HEADERS: [(header::HeaderName, &str); 4] = [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
