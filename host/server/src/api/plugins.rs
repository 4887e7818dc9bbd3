//! Plugins: one's own, the server's and the built-in ones.

use std::path::PathBuf;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Shared;
use super::files::Unfinished;
use super::guard::Caller;
use super::json::{Json, Path, Query, Upload};
use super::route::{Needs, Route};
use crate::host::{Confirmed, Host, Owner};
use crate::refusal::{Outcome, Refusal, blocking};
use crate::wire::{self, Role};

const MOST_PLUGIN_BYTES: u64 = 64 << 20;

pub fn routes() -> Vec<Route> {
    let editor = Needs::Role(Role::Editor);
    vec![
        Route::new(
            "GET /api/plugins",
            Needs::Role(Role::Viewer),
            "The plugins that one's topologies may use",
            list,
        )
        .gives::<wire::Plugins>(),
        Route::new(
            "POST /api/plugins",
            editor,
            "Upload a plugin; running topologies that use its name swap to it",
            upload,
        )
        .confirming()
        .query::<Scope>()
        .takes_bytes("application/wasm")
        .gives::<wire::File>(),
        Route::new("DELETE /api/plugins/{file}", editor, "Remove a plugin's file", remove)
            .confirming()
            .query::<Scope>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Scope {
    /// It is the server's, for every user. That takes an admin.
    #[serde(default)]
    for_all: bool,
}

impl Scope {
    fn check(&self, caller: &Caller) -> Outcome {
        caller.check_role(if self.for_all { Role::Admin } else { Role::Editor })
    }

    fn folder(&self, host: &Host, owner: &Owner) -> PathBuf {
        if self.for_all { host.plugin_folder() } else { owner.plugin_folder() }
    }
}

async fn list(State(app): Shared, caller: Extension<Caller>) -> Outcome<Json<wire::Plugins>> {
    blocking(move || app.host.plugins_of(&*app.host.owner(&caller.user.name)?)).await.map(Json)
}

async fn upload(
    State(app): Shared,
    caller: Extension<Caller>,
    Extension(confirmed): Extension<Confirmed>,
    Query(scope): Query<Scope>,
    body: Body,
) -> Outcome<Json<wire::File>> {
    scope.check(&caller)?;
    let wasm = Upload::new(body, MOST_PLUGIN_BYTES.min(app.host.config.upload_bytes))?.whole().await?;
    blocking(move || {
        let (owner, name) = (app.host.owner(&caller.user.name)?, app.host.file_name_for(&wasm)?);
        let target = scope.folder(&app.host, &owner).join(&name);
        confirmed.check(&app.host, app.host.losses_of_replacing(&owner, &target, &*wasm))?;
        let mut file = if scope.for_all {
            Unfinished::begin(&Dir::open_ambient_dir(&app.host.config.data, cap_std::ambient_authority())?)?
        } else {
            owner.charge_disk(wasm.len() as u64)?;
            Unfinished::begin(owner.workspace.folder())?
        };
        file.add(&wasm)?;
        file.finish(&std::path::Path::new("plugins").join(name)).map(Json)
    })
    .await
}

async fn remove(
    State(app): Shared,
    caller: Extension<Caller>,
    Extension(confirmed): Extension<Confirmed>,
    Path(name): Path<String>,
    Query(scope): Query<Scope>,
) -> Outcome<StatusCode> {
    scope.check(&caller)?;
    if name.contains(std::path::is_separator) || !name.ends_with(".wasm") {
        return Err(Refusal::missing("there is no such file of a plugin")
            .help("`contextor plugin hosted` lists them."));
    }
    blocking(move || {
        let owner = app.host.owner(&caller.user.name)?;
        let file = scope.folder(&app.host, &owner).join(name);
        confirmed.check(&app.host, app.host.losses_of_removing(&owner, &file))?;
        std::fs::remove_file(file).map_err(|error| {
            Refusal::missing(format_args!("cannot remove that file: {error}")).help(
                "`contextor plugin hosted` lists the files. One that is for every user needs `--for-all`.",
            )
        })?;
        owner.measure_disk();
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
