//! Routes for named sources and destinations.

use axum::extract::State;
use axum::http::StatusCode;

use super::auth::{Caller, Target};
use super::extract::Json;
use super::route::{Permission, Route};
use super::{App, AppState};
use crate::error::Result;
use crate::host::{ConfirmedLosses, NamedItem, Topology, connection_test};
use crate::report;
use crate::store::{DesiredState, ItemKind, ItemText};
use contextor_api::{self as api, Access, Applied, Role};

pub fn routes(kind: ItemKind) -> Vec<Route> {
    let (all, editor) = (format!("/api/{}", kind.plural()), Permission::Role(Role::Editor));
    let create = move |app, caller, new| create(app, caller, kind, new);
    let try_text = move |app, caller, test| try_text(app, caller, kind, test);
    let (start, stop) = (|app, target| switch(app, target, true), |app, target| switch(app, target, false));
    vec![
        Route::new(&format!("POST {all}"), editor, create)
            .summary(&format!("Define a {kind}"))
            .takes::<api::NewDefinition>()
            .gives::<Applied>(),
        Route::new(&format!("POST {all}/test"), editor, try_text)
            .summary("Try a definition's connection, and store nothing")
            .takes::<api::ConnectionTest>()
            .gives::<api::Sample>(),
        Route::of_item(kind, "GET", Access::View, status)
            .summary("Its state, its fields, and who uses it")
            .gives::<api::NamedStatus>(),
        Route::of_item(kind, "PUT", Access::Edit, update)
            .summary("Change it, and with it the topologies that use it")
            .takes::<api::DefinitionChange>()
            .gives::<Applied>(),
        Route::of_item(kind, "DELETE", Access::Own, delete)
            .summary("Delete it, if nothing uses it")
            .confirming(),
        Route::of_item(kind, "POST /start", Access::Edit, start).summary("Start it").gives::<Applied>(),
        Route::of_item(kind, "POST /stop", Access::Edit, stop)
            .summary("Stop it; its topologies wait")
            .gives::<Applied>(),
        Route::of_item(kind, "POST /test", Access::Edit, try_stored)
            .summary("Try its connection")
            .takes::<api::SampleSize>()
            .gives::<api::Sample>(),
    ]
}

impl App {
    fn applied_to(&self, named: &NamedItem, access: Access, outcome: &str) -> Result<Json<Applied>> {
        let warnings = named.defined().map(|defined| defined.warnings.clone()).unwrap_or_default();
        Ok(Json(Applied {
            summary: self.summary(&self.store.item(named.id)?, access),
            outcome: outcome.into(),
            warnings,
        }))
    }
}

async fn create(
    State(app): AppState,
    caller: Caller,
    kind: ItemKind,
    Json(new): Json<api::NewDefinition>,
) -> Result<Json<Applied>> {
    let first = caller.revision(ItemText { yaml: new.yaml, ..ItemText::default() }, "defined".into());
    let wanted = if new.stopped { DesiredState::Paused } else { DesiredState::Running };
    let named = app.host.add_named(kind, &caller.user, &new.name, &first, wanted).await?;
    app.applied_to(&named, Access::Own, "defined")
}

async fn update(
    State(app): AppState,
    caller: Caller,
    target: Target,
    Json(change): Json<api::DefinitionChange>,
) -> Result<Json<Applied>> {
    let named = app.host.named(target.item.id)?;
    let revision = caller.revision(ItemText { yaml: change.yaml, ..ItemText::default() }, "updated".into());
    app.host.check_edit(&caller.user, &target.item, &revision.text).await?;
    named.update(&app.host, &revision, change.revision).await?;
    app.applied_to(&named, target.access, "updated")
}

async fn switch(State(app): AppState, target: Target, starts: bool) -> Result<Json<Applied>> {
    let named = app.host.named(target.item.id)?;
    named.set_started(&app.host, starts).await?;
    app.applied_to(&named, target.access, if starts { "started" } else { "stopped" })
}

async fn delete(State(app): AppState, target: Target, confirmed: ConfirmedLosses) -> Result<StatusCode> {
    app.host.named(target.item.id)?.delete(&app.host, &confirmed).await.map(|()| StatusCode::NO_CONTENT)
}

async fn try_text(
    State(app): AppState,
    caller: Caller,
    kind: ItemKind,
    Json(test): Json<api::ConnectionTest>,
) -> Result<Json<api::Sample>> {
    let text = ItemText { yaml: test.yaml, ..ItemText::default() };
    app.host.check_ports(&caller.user, kind, None, &text).await?;
    let owner = app.host.owner(&caller.user.name)?;
    connection_test::test_text(&app.host, &owner, kind, text.yaml, &test.sample_size).await.map(Json)
}

async fn try_stored(
    State(app): AppState,
    target: Target,
    Json(sample_size): Json<api::SampleSize>,
) -> Result<Json<api::Sample>> {
    connection_test::test_named(&app.host, &*app.host.named(target.item.id)?, &sample_size).await.map(Json)
}

async fn status(State(app): AppState, caller: Caller, target: Target) -> Result<Json<api::NamedStatus>> {
    let named = app.host.named(target.item.id)?;
    let (description, fields) =
        named.defined().map(|it| (it.description.clone(), it.fields.clone())).unwrap_or_default();
    let spool = named.shared_source().map(|shared| api::Spool {
        connection: report::connection(shared.link().state(), &named.log.secrets()),
        messages: shared.messages_collected(),
        bytes: shared.bytes_on_disk(),
        max_bytes: app.host.config.spool_bytes,
        notes: shared.link().deliveries().remarks(),
    });
    let show = |topology: &Topology| {
        let Topology { owner, name, .. } = topology;
        let is_visible = app.store.item_for(&caller.user, ItemKind::Topology, &owner.name, name).is_ok();
        let backlog_bytes = named.shared_source().and_then(|shared| topology.backlog_in(&shared));
        api::Use {
            owner: topology.owner.name.clone(),
            topology: is_visible.then(|| topology.name.clone()),
            backlog_bytes,
        }
    };
    let used_by = app.host.topologies().iter().filter(|it| it.uses(&named)).map(|it| show(it)).collect();
    Ok(Json(api::NamedStatus {
        summary: app.summary(&target.item, target.access),
        description,
        fields,
        spool,
        used_by,
    }))
}
