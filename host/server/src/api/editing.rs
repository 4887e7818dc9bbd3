//! What an editor needs: schemas, checks, previews, sweeps and examples.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use contextor_model::connector::Connector;
use serde_json::Value;

use super::files::Unfinished;
use super::guard::{Caller, check_access};
use super::json::{Json, Path};
use super::route::{Needs, Route};
use super::streams::OpenStream;
use super::{App, Shared};
use crate::host::{Owner, Planner, Topology};
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::{Kind, Text};
use crate::wire::{self, Access, Role};
use crate::{Embedded, ends, names};

pub fn routes() -> Vec<Route> {
    let (user, editor) = (Needs::Role(Role::Viewer), Needs::Role(Role::Editor));
    vec![
        Route::new("GET /api/catalog", user, "The schemas of connectors, sources, nodes and sinks", catalog)
            .gives::<wire::Catalog>()
            .internal(),
        Route::new("POST /api/check", editor, "Check a draft as if it were submitted", check)
            .takes::<wire::Draft>()
            .gives::<wire::Checked>(),
        Route::new("POST /api/preview", editor, "Run a draft for a moment, and write no sink", preview)
            .takes::<wire::Draft>()
            .gives::<wire::Preview>()
            .internal(),
        Route::new(
            "POST /api/sweep",
            editor,
            "Run a draft with many values of its variables, and rank them",
            sweep,
        )
        .changing_nothing()
        .takes::<wire::Sweep>()
        .gives::<wire::Swept>()
        .internal(),
        Route::new("GET /api/examples", user, "The example topologies", examples)
            .gives::<Vec<wire::Example>>()
            .internal(),
        Route::new(
            "POST /api/examples/{example}",
            editor,
            "Copy an example's files to one's workspace, unless they are there",
            copy_files,
        )
        .internal(),
    ]
}

async fn catalog(State(app): Shared, caller: Extension<Caller>) -> Outcome<Json<wire::Catalog>> {
    let connectors = ends::for_topology(&app.host, &app.host.owner(&caller.user.name)?, &Default::default());
    let all = |schema_of: fn(&dyn Connector) -> Option<Value>| {
        connectors
            .iter()
            .filter_map(|it| {
                Some(wire::ConnectorSchema { key: it.info().key.into(), schema: schema_of(&**it)? })
            })
            .collect()
    };
    let [source, history, node, sink] = contextor_topology::schemas_of_parts();
    let (source_connectors, sink_connectors) =
        (all(|it| it.info().source_schema()), all(|it| it.info().sink_schema()));
    Ok(Json(wire::Catalog { source_connectors, sink_connectors, source, history, node, sink }))
}

impl App {
    /// With the topology that it is a change of.
    async fn planner_for(
        &self,
        caller: &Caller,
        draft: &wire::Draft,
    ) -> Outcome<(Planner, Option<Arc<Topology>>)> {
        let planner =
            |owner: &Arc<Owner>, name: &str| Planner::new(&self.host, owner, name, &Default::default());
        let Some(reference) = &draft.topology else {
            return Ok((planner(&self.host.owner(&caller.user.name)?, "draft"), None));
        };
        let (owner, name) = reference.split_once('/').unwrap_or((names::ME, reference));
        let (item, access) =
            self.store.item_for(&caller.user, Kind::Topology, caller.resolve(owner), name)?;
        check_access(&item, access, Access::Edit)?;
        let (topology, rights) =
            (self.host.topology(item.id)?, self.host.editor_rights(&caller.user, &item).await?);
        Ok((planner(&topology.owner, &topology.name).for_editor(rights), Some(topology.clone())))
    }
}

async fn check(
    State(app): Shared,
    caller: Extension<Caller>,
    Json(draft): Json<wire::Draft>,
) -> Outcome<Json<wire::Checked>> {
    app.planner_for(&caller, &draft)
        .await?
        .0
        .check(&Text { yaml: draft.yaml, vars: draft.vars })
        .await
        .map(Json)
}

async fn preview(
    State(app): Shared,
    caller: Extension<Caller>,
    Json(draft): Json<wire::Draft>,
) -> Outcome<Json<wire::Preview>> {
    let (planner, running) = app.planner_for(&caller, &draft).await?;
    let text = Text { yaml: draft.yaml, vars: draft.vars };
    let changed = running.as_ref().map(|topology| app.store.item(topology.id)).transpose()?;
    app.host.check_ports(&caller.user, Kind::Topology, changed.as_ref(), &text).await?;
    app.host.preview(planner, &text, running).await.map(Json)
}

async fn sweep(
    State(app): Shared,
    Extension(caller): Extension<Caller>,
    Json(asked): Json<wire::Sweep>,
) -> Outcome<Json<wire::Swept>> {
    let (planner, running) = app.planner_for(&caller, &asked.draft).await?;
    let _counted = OpenStream::admit(&app, caller)?;
    app.host.sweep(planner, running, asked).await.map(Json)
}

fn examples_in(files: Embedded) -> impl Iterator<Item = wire::Example> {
    files.iter().filter_map(move |(path, text)| {
        let (name, yaml) = (path.strip_suffix(".yaml")?, String::from_utf8_lossy(text).into_owned());
        let (is_live, name) = name.strip_prefix("live/").map_or((false, name), |name| (true, name));
        let needed =
            files.iter().map(|(path, _)| *path).filter(|path| path.contains('/') && yaml.contains(path));
        (!name.contains('/')).then(|| wire::Example {
            name: name.into(),
            is_live,
            files: needed.map(String::from).collect(),
            yaml: yaml.clone(),
        })
    })
}

async fn examples(State(app): Shared) -> Json<Vec<wire::Example>> {
    Json(examples_in(app.host.config.examples).collect())
}

async fn copy_files(
    State(app): Shared,
    caller: Extension<Caller>,
    Path(name): Path<String>,
) -> Outcome<StatusCode> {
    let (files, owner) = (app.host.config.examples, app.host.owner(&caller.user.name)?);
    let example = examples_in(files)
        .find(|it| it.name == name)
        .ok_or_else(|| Refusal::missing("there is no such example"))?;
    blocking(move || {
        let is_wanted =
            |path: &str| example.files.iter().any(|it| it == path) && !owner.workspace.folder().exists(path);
        for (path, content) in files.iter().filter(|(path, _)| is_wanted(path)) {
            owner.charge_disk(content.len() as u64)?;
            let mut file = Unfinished::begin(owner.workspace.folder())?;
            file.add(content)?;
            file.finish(path.as_ref())?;
        }
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
