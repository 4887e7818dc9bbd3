//! Routes for editing a draft: schemas, checks, previews, sweeps and examples.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use contextor_lab::sweep::{self, Measure};
use contextor_model::connector::ConnectorInfo;
use serde_json::Value;

use super::auth::{Caller, check_access};
use super::extract::{Json, Path};
use super::files::AtomicFile;
use super::route::{Permission, Route};
use super::streams::OpenStream;
use super::{App, AppState};
use crate::config::Embedded;
use crate::error::{ApiError, Result, blocking};
use crate::host::{HostedPlanner, Owner, Topology};
use crate::store::{ItemKind, ItemText};
use contextor_api::{self as api, Access, Role};

pub fn routes() -> Vec<Route> {
    let (user, editor) = (Permission::Role(Role::Viewer), Permission::Role(Role::Editor));
    vec![
        Route::new("GET /api/catalog", user, catalog)
            .summary("The schemas of connectors, sources, nodes and sinks")
            .gives::<api::Catalog>()
            .internal(),
        Route::new("POST /api/check", editor, check)
            .summary("Check a draft as if it were submitted")
            .takes::<api::Draft>()
            .gives::<api::Checked>(),
        Route::new("POST /api/preview", editor, preview)
            .summary("Run a draft for a moment, and write no sink")
            .takes::<api::Draft>()
            .gives::<api::Preview>()
            .internal(),
        Route::new("POST /api/sweep", editor, sweep)
            .summary("Run a draft with many values of its variables, and rank them")
            .changing_nothing()
            .takes::<api::Sweep<Measure>>()
            .gives::<api::Swept<sweep::Outcome>>()
            .internal(),
        Route::new("GET /api/examples", user, examples)
            .summary("The example topologies")
            .gives::<Vec<api::Example>>()
            .internal(),
        Route::new("POST /api/examples/{example}", editor, copy_files)
            .summary("Copy an example's files to one's workspace, unless they are there")
            .internal(),
    ]
}

async fn catalog(State(app): AppState, caller: Caller) -> Result<Json<api::Catalog>> {
    let connectors = app.host.connectors_for(&app.host.owner(&caller.user.name)?, &Default::default());
    let all = |schema_of: fn(&ConnectorInfo) -> Option<Value>| {
        let describe = |info @ ConnectorInfo { key, has_history, .. }| {
            Some(api::ConnectorSchema { key: key.into(), schema: schema_of(&info)?, has_history })
        };
        connectors.iter().map(|it| it.info()).filter_map(describe).collect()
    };
    let [source, history, node, sink] = contextor_topology::schemas_of_parts();
    let (source_connectors, sink_connectors) =
        (all(ConnectorInfo::source_schema), all(ConnectorInfo::sink_schema));
    Ok(Json(api::Catalog { source_connectors, sink_connectors, source, history, node, sink }))
}

impl App {
    /// Returns the planner for a draft, and the stored topology that the draft changes, if any.
    async fn planner_for(
        &self,
        caller: &Caller,
        draft: &api::Draft,
    ) -> Result<(HostedPlanner, Option<Arc<Topology>>)> {
        let planner =
            |owner: &Arc<Owner>, name: &str| HostedPlanner::new(&self.host, owner, name, &Default::default());
        let Some(reference) = &draft.topology else {
            return Ok((planner(&self.host.owner(&caller.user.name)?, "draft"), None));
        };
        let (owner, name) = reference.split_once('/').unwrap_or((api::ME, reference));
        let (item, access) =
            self.store.item_for(&caller.user, ItemKind::Topology, caller.resolve(owner), name)?;
        check_access(&item, access, Access::Edit)?;
        let (topology, rights) =
            (self.host.topology(item.id)?, self.host.editor_rights(&caller.user, &item).await?);
        Ok((planner(&topology.owner, &topology.name).for_editor(rights), Some(topology.clone())))
    }
}

async fn check(
    State(app): AppState,
    caller: Caller,
    Json(draft): Json<api::Draft>,
) -> Result<Json<api::Checked>> {
    let (planner, _) = app.planner_for(&caller, &draft).await?;
    planner.check(&ItemText { yaml: draft.yaml, vars: draft.vars }).await.map(Json)
}

async fn preview(
    State(app): AppState,
    caller: Caller,
    Json(draft): Json<api::Draft>,
) -> Result<Json<api::Preview>> {
    let (planner, running) = app.planner_for(&caller, &draft).await?;
    let text = ItemText { yaml: draft.yaml, vars: draft.vars };
    let changed = running.as_ref().map(|topology| app.store.item(topology.id)).transpose()?;
    app.host.check_ports(&caller.user, ItemKind::Topology, changed.as_ref(), &text).await?;
    app.host.preview(planner, &text, running).await.map(Json)
}

async fn sweep(
    State(app): AppState,
    caller: Caller,
    Json(request): Json<api::Sweep<Measure>>,
) -> Result<Json<api::Swept<sweep::Outcome>>> {
    let (planner, running) = app.planner_for(&caller, &request.draft).await?;
    let _counted = OpenStream::admit(&app, caller)?;
    app.host.sweep(planner, running, request).await.map(Json)
}

fn examples_in(files: Embedded) -> impl Iterator<Item = api::Example> {
    files.iter().filter_map(move |(path, text)| {
        let (name, yaml) = (path.strip_suffix(".yaml")?, String::from_utf8_lossy(text).into_owned());
        let (is_live, name) = name.strip_prefix("live/").map_or((false, name), |name| (true, name));
        let needed =
            files.iter().map(|(path, _)| *path).filter(|path| path.contains('/') && yaml.contains(path));
        (!name.contains('/')).then(|| api::Example {
            name: name.into(),
            is_live,
            files: needed.map(String::from).collect(),
            yaml: yaml.clone(),
        })
    })
}

async fn examples(State(app): AppState) -> Json<Vec<api::Example>> {
    Json(examples_in(app.host.config.examples).collect())
}

async fn copy_files(State(app): AppState, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    let (files, owner) = (app.host.config.examples, app.host.owner(&caller.user.name)?);
    let example = examples_in(files)
        .find(|it| it.name == name)
        .ok_or_else(|| ApiError::not_found("there is no such example"))?;
    blocking(move || {
        let is_wanted =
            |path: &str| example.files.iter().any(|it| it == path) && !owner.workspace.folder().exists(path);
        for (path, content) in files.iter().filter(|(path, _)| is_wanted(path)) {
            owner.charge_disk(content.len() as u64)?;
            let mut file = AtomicFile::begin(owner.workspace.folder())?;
            file.add(content)?;
            file.finish(path.as_ref())?;
        }
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
