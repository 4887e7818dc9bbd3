//! Routes for dead letters: the rows that a topology's sinks and plugins have set aside, where nothing reads their
//! `.errors`.

use std::collections::BTreeMap;
use std::convert::Infallible;

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use contextor_engine::DeadLetter;
use contextor_model::time::timestamp;
use contextor_topology::Secrets;
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Target;
use super::extract::{Json, Query};
use super::route::Route;
use super::{App, AppState};
use crate::error::{ApiError, Result, blocking};
use crate::report::{json_of, json_texts};
use crate::store::ItemKind;
use contextor_api::{self as api, Access};

const JSON_LINES: &str = "application/x-ndjson";
const MAX_LATEST: usize = 100;
const MAX_LATEST_BYTES: usize = 1 << 20;

pub fn routes() -> Vec<Route> {
    let kind = ItemKind::Topology;
    vec![
        Route::of_item(kind, "GET /dead-letters", Access::View, summarize)
            .summary("How many rows it has set aside, and the latest")
            .query::<PartFilter>()
            .gives::<api::DeadLetters>(),
        Route::of_item(kind, "GET /dead-letters/rows", Access::View, download)
            .summary("All of those rows, oldest first, each on a line")
            .query::<PartFilter>()
            .gives_bytes(JSON_LINES),
        Route::of_item(kind, "POST /dead-letters/send", Access::Edit, send)
            .summary("Give them to their part again, now or at the next start")
            .query::<PartFilter>()
            .gives::<api::RowCount>(),
        Route::of_item(kind, "DELETE /dead-letters", Access::Edit, clear)
            .summary("Remove them")
            .query::<PartFilter>()
            .gives::<api::RowCount>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct PartFilter {
    /// Only those of this node or sink.
    part: Option<String>,
}

fn rows_of(letter: &DeadLetter, secrets: &Secrets) -> Vec<api::DeadLetter> {
    let DeadLetter { part, at, fields, rows, reasons } = letter;
    let row = |(text, reason): (&Vec<u8>, &String)| api::DeadLetter {
        part: part.clone(),
        at: timestamp(*at).to_string(),
        error: secrets.hide(reason),
        row: json_of(text),
    };
    json_texts(fields, rows).iter().zip(reasons).map(row).collect()
}

impl App {
    /// Returns the dead letters, and the secrets to hide in their errors. Those are all the owner's secrets, since a
    /// topology that has ended has no plan to say which it used.
    async fn dead_letters(
        &self,
        target: &Target,
        part: Option<String>,
    ) -> Result<(Vec<DeadLetter>, Secrets)> {
        let topology = self.host.topology(target.item.id)?;
        let mut secrets = Secrets::default();
        secrets.extend(&topology.log.secrets());
        for (name, value) in self.store.secret_values(topology.owner.id)? {
            secrets.add(&value, format!("${{secret.{name}}}"));
        }
        blocking(move || Ok((topology.dead_letters.list(part.as_deref())?, secrets))).await
    }
}

async fn summarize(
    State(app): AppState,
    target: Target,
    Query(PartFilter { part }): Query<PartFilter>,
) -> Result<Json<api::DeadLetters>> {
    let (letters, secrets) = app.dead_letters(&target, part).await?;
    blocking(move || {
        let (mut counts, mut bytes) = (BTreeMap::new(), 0);
        letters.iter().for_each(|it| *counts.entry(it.part.clone()).or_default() += it.reasons.len() as u64);
        let newest_first =
            letters.iter().rev().flat_map(|letter| rows_of(letter, &secrets).into_iter().rev());
        let fits = |it: &api::DeadLetter| {
            bytes += it.row.to_string().len() + it.error.len();
            bytes <= MAX_LATEST_BYTES
        };
        Ok(Json(api::DeadLetters {
            counts,
            latest: newest_first.take(MAX_LATEST).take_while(fits).collect(),
        }))
    })
    .await
}

async fn download(
    State(app): AppState,
    target: Target,
    Query(PartFilter { part }): Query<PartFilter>,
) -> Result<impl IntoResponse> {
    let (letters, secrets) = app.dead_letters(&target, part).await?;
    let chunks = letters.into_iter().map(move |letter| {
        let lines = rows_of(&letter, &secrets).into_iter().map(|row| format!("{}\n", serde_json::json!(row)));
        Ok::<String, Infallible>(lines.collect())
    });
    let headers = [(header::CONTENT_TYPE, JSON_LINES), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, Body::from_stream(futures_util::stream::iter(chunks))))
}

async fn send(
    State(app): AppState,
    target: Target,
    Query(PartFilter { part }): Query<PartFilter>,
) -> Result<Json<api::RowCount>> {
    if target.item.tuning.is_pooled {
        let error =
            ApiError::conflict("a pool cannot take rows back, since each server has only some of the keys");
        return Err(error.help("Download them, and publish them to the topology's input again."));
    }
    let topology = app.host.topology(target.item.id)?;
    let rows = blocking(move || Ok(topology.dead_letters.send_again(part.as_deref())?)).await?;
    Ok(Json(api::RowCount { rows: rows as u64 }))
}

async fn clear(
    State(app): AppState,
    target: Target,
    Query(PartFilter { part }): Query<PartFilter>,
) -> Result<Json<api::RowCount>> {
    let topology = app.host.topology(target.item.id)?;
    let rows = blocking(move || Ok(topology.dead_letters.clear(part.as_deref())?)).await?;
    Ok(Json(api::RowCount { rows: rows as u64 }))
}
