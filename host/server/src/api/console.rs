//! The web console's own files.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::json::Path;
use super::route::{Needs, Route};
use super::{App, Shared};
use crate::refusal::{Outcome, Refusal};

/// Nothing from elsewhere, and nothing inline, so no name or value could run even if it became markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /", Needs::Nothing, "The web console", page).gives_bytes("text/html"),
        Route::new("GET /setup", Needs::Nothing, "The same, behind the set-up link", page)
            .gives_bytes("text/html"),
        Route::new("GET /assets/{file}", Needs::Nothing, "Its script, styles and icon", asset)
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
    fn console_file(&self, path: &str) -> Outcome<&'static [u8]> {
        let files = self
            .host
            .config
            .console
            .map_err(|reason| Refusal::new(StatusCode::NOT_IMPLEMENTED, without_console(reason)))?;
        files
            .iter()
            .find(|(name, _)| *name == path)
            .map(|(_, content)| *content)
            .ok_or_else(|| Refusal::missing("there is no such file"))
    }
}

async fn page(State(app): Shared) -> Outcome<impl IntoResponse> {
    let headers =
        [(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_SECURITY_POLICY, POLICY)];
    Ok((headers, app.console_file("index.html")?))
}

async fn asset(State(app): Shared, Path(file): Path<String>) -> Outcome<impl IntoResponse> {
    let media_type = match file.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    // Its name has a hash of its content.
    let headers =
        [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "public, max-age=31536000, immutable")];
    Ok((headers, app.console_file(&format!("assets/{file}"))?))
}
