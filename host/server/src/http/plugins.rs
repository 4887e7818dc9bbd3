//! Routes for plugins: the caller's, the server's and the built-in plugins.

use std::path::PathBuf;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;

use super::AppState;
use super::auth::Caller;
use super::extract::{Json, LimitedBody, Path, Query};
use super::files::AtomicFile;
use super::route::{Permission, Route};
use crate::error::{ApiError, Result, blocking};
use crate::host::{ConfirmedLosses, Host, Owner};
use contextor_api::{self as api, Role};

const MAX_PLUGIN_BYTES: u64 = 64 << 20;

pub fn routes() -> Vec<Route> {
    let editor = Permission::Role(Role::Editor);
    vec![
        Route::new("GET /api/plugins", Permission::Role(Role::Viewer), list)
            .summary("The plugins that one's topologies may use")
            .gives::<api::Plugins>(),
        Route::new("POST /api/plugins", editor, upload)
            .summary("Upload a plugin; running topologies that use its name swap to it")
            .confirming()
            .query::<PluginScope>()
            .takes_bytes("application/wasm")
            .gives::<api::File>(),
        Route::new("DELETE /api/plugins/{file}", editor, remove)
            .summary("Remove a plugin's file")
            .confirming()
            .query::<PluginScope>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct PluginScope {
    /// It is the server's, for every user. That takes an admin.
    #[serde(default)]
    for_all: bool,
}

impl PluginScope {
    fn check(&self, caller: &Caller) -> Result {
        caller.check_role(if self.for_all { Role::Admin } else { Role::Editor })
    }

    fn folder(&self, host: &Host, owner: &Owner) -> PathBuf {
        if self.for_all { host.plugin_folder() } else { owner.plugin_folder() }
    }
}

async fn list(State(app): AppState, caller: Caller) -> Result<Json<api::Plugins>> {
    blocking(move || app.host.plugins_of(&*app.host.owner(&caller.user.name)?)).await.map(Json)
}

async fn upload(
    State(app): AppState,
    caller: Caller,
    confirmed: ConfirmedLosses,
    Query(scope): Query<PluginScope>,
    body: Body,
) -> Result<Json<api::File>> {
    scope.check(&caller)?;
    let wasm = LimitedBody::new(body, MAX_PLUGIN_BYTES.min(app.host.config.upload_bytes))?.read_all().await?;
    blocking(move || {
        let (owner, name) = (app.host.owner(&caller.user.name)?, app.host.file_name_for(&wasm)?);
        let target = scope.folder(&app.host, &owner).join(&name);
        confirmed.check(&app.host, app.host.losses_of_replacing(&owner, &target, &*wasm))?;
        let mut file = if scope.for_all {
            AtomicFile::begin(&Dir::open_ambient_dir(&app.host.config.data, cap_std::ambient_authority())?)?
        } else {
            owner.charge_disk(wasm.len() as u64)?;
            AtomicFile::begin(owner.workspace.folder())?
        };
        file.add(&wasm)?;
        file.finish(&std::path::Path::new("plugins").join(name)).map(Json)
    })
    .await
}

async fn remove(
    State(app): AppState,
    caller: Caller,
    confirmed: ConfirmedLosses,
    Path(name): Path<String>,
    Query(scope): Query<PluginScope>,
) -> Result<StatusCode> {
    scope.check(&caller)?;
    if name.contains(std::path::is_separator) || !name.ends_with(".wasm") {
        return Err(ApiError::not_found("there is no such file of a plugin")
            .help("`contextor plugin hosted` lists them."));
    }
    blocking(move || {
        let owner = app.host.owner(&caller.user.name)?;
        let file = scope.folder(&app.host, &owner).join(name);
        confirmed.check(&app.host, app.host.losses_of_removing(&owner, &file))?;
        std::fs::remove_file(file).map_err(|error| {
            ApiError::not_found(format_args!("cannot remove that file: {error}")).help(
                "`contextor plugin hosted` lists the files. One that is for every user needs `--for-all`.",
            )
        })?;
        owner.measure_disk();
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
