//! Routes for the web console's static files.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::extract::Path;
use super::route::{Permission, Route};
use super::{App, AppState};
use crate::error::{ApiError, Result};

/// Allows nothing from other origins and nothing inline, so a name or a value cannot run even if it becomes markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /", Permission::Public, page).summary("The web console").gives_bytes("text/html"),
        Route::new("GET /setup", Permission::Public, page)
            .summary("The same, behind the set-up link")
            .gives_bytes("text/html"),
        Route::new("GET /assets/{file}", Permission::Public, asset)
            .summary("Its script, styles and icon")
            .gives_bytes("*/*")
            .internal(),
    ]
}

pub fn without_console(reason: &str) -> String {
    format!(
        "There is no web console, since {reason}. Install Node.js 20.19 or later with npm, and build again"
    )
}

impl App {
    fn console_file(&self, path: &str) -> Result<&'static [u8]> {
        let absent = |reason| ApiError::new(StatusCode::NOT_IMPLEMENTED, without_console(reason));
        let file = self.host.config.console.map_err(absent)?.iter().find(|(name, _)| *name == path);
        file.map(|(_, content)| *content).ok_or_else(|| ApiError::not_found("there is no such file"))
    }
}

async fn page(State(app): AppState) -> Result<impl IntoResponse> {
    let headers =
        [(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_SECURITY_POLICY, POLICY)];
    Ok((headers, app.console_file("index.html")?))
}

async fn asset(State(app): AppState, Path(file): Path<String>) -> Result<impl IntoResponse> {
    let media_type = match file.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    // An asset's name includes a hash of its content, so the asset never changes.
    let headers =
        [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "public, max-age=31536000, immutable")];
    Ok((headers, app.console_file(&format!("assets/{file}"))?))
}
