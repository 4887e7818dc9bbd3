//! Routes for the server's operator: health, metrics and the OpenAPI document.

use std::io;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use contextor_connectors::{HttpListener, TimeoutPolicy};
use serde_json::Value;
use tokio::net::TcpListener;

use super::auth::Caller;
use super::extract::Json;
use super::route::{Permission, Route};
use super::{AppState, openapi};
use crate::error::{ApiError, Result, blocking};
use crate::report::{CONTENT_TYPE, Metrics};
use crate::store::ItemKind;
use contextor_api::{self as api, Role};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /healthz", Permission::Public, async || health())
            .summary("Whether the server answers")
            .gives::<api::Health>(),
        Route::new("GET /readyz", Permission::Public, ready)
            .summary("Whether it has taken up its topologies, and is not stopping")
            .gives::<api::Health>(),
        Route::new("GET /metrics", Permission::Role(Role::Viewer), metrics)
            .summary("Prometheus metrics of what the caller may see")
            .gives_bytes("text/plain"),
        Route::new("GET /api/openapi.json", Permission::Public, document)
            .summary("This document")
            .gives::<Value>(),
    ]
}

fn health() -> Json<api::Health> {
    Json(api::Health { version: env!("CARGO_PKG_VERSION").into() })
}

async fn ready(State(app): AppState) -> Result<Json<api::Health>> {
    let unready = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is starting or stopping");
    app.host.is_ready().then(health).ok_or_else(unready)
}

async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| openapi::document(&super::routes()));
    Json(&DOCUMENT)
}

fn exposition(metrics: &Metrics) -> impl IntoResponse + use<> {
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], metrics.to_string())
}

async fn metrics(State(app): AppState, caller: Caller) -> Result<impl IntoResponse> {
    blocking(move || {
        let mut metrics = Metrics::default();
        for (item, _) in app.store.items_for(&caller.user, ItemKind::Topology)? {
            let Ok(topology) = app.host.topology(item.id) else { continue };
            let labels = [("owner", &*item.owner), ("topology", &item.name)];
            let (is_running, failures) = (topology.state() == api::State::Running, topology.failures());
            metrics.add("topology_running", "1 if a topology is running.", &labels, u8::from(is_running));
            metrics.add("topology_failures_total", "How often a topology has failed.", &labels, failures);
            metrics.add_parts(&labels, &topology.parts());
        }
        for (item, _) in app.store.items_for(&caller.user, ItemKind::Source)? {
            let Some(shared) = app.host.named(item.id).ok().and_then(|named| named.shared_source()) else {
                continue;
            };
            let labels = [("owner", &*item.owner), ("source", &item.name)];
            let (messages, bytes) = (shared.messages_collected(), shared.bytes_on_disk());
            let help = "Messages that a named source has collected.";
            metrics.add("source_messages_total", help, &labels, messages);
            metrics.add("source_spool_bytes", "The size of a named source's spool.", &labels, bytes);
        }
        Ok(exposition(&metrics))
    })
    .await
}

/// Serves `/metrics` without authentication, for a run that has no server.
pub async fn serve_metrics(
    socket: TcpListener,
    metrics: impl Fn() -> Metrics + Send + Sync + 'static,
) -> io::Result<()> {
    let metrics = Arc::new(metrics);
    let router = Router::new().route("/metrics", get(async move || exposition(&metrics())));
    axum::serve(HttpListener::new(socket, None, TimeoutPolicy::Fixed), router).await
}
