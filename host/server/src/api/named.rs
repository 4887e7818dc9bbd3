//! Named sources and destinations.

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;

use super::guard::{Caller, Target};
use super::json::Json;
use super::route::{Needs, Route};
use super::{App, Shared};
use crate::host::{Confirmed, Named, Topology, sample};
use crate::refusal::Outcome;
use crate::report;
use crate::store::{Kind, Text, Wanted};
use crate::wire::{self, Access, Applied, Role};

pub fn routes(kind: Kind) -> Vec<Route> {
    let (all, editor) = (format!("/api/{}", kind.plural()), Needs::Role(Role::Editor));
    let create = move |app, caller, new| create(app, caller, kind, new);
    let try_text = move |app, caller, test| try_text(app, caller, kind, test);
    let (start, stop) = (|app, target| switch(app, target, true), |app, target| switch(app, target, false));
    vec![
        Route::new(&format!("POST {all}"), editor, &format!("Define a {kind}"), create)
            .takes::<wire::NewDefinition>()
            .gives::<Applied>(),
        Route::new(
            &format!("POST {all}/test"),
            editor,
            "Try a definition's connection, and store nothing",
            try_text,
        )
        .takes::<wire::ConnectionTest>()
        .gives::<wire::Sample>(),
        Route::of_item(kind, "GET", Access::View, "Its state, its fields, and who uses it", status)
            .gives::<wire::NamedStatus>(),
        Route::of_item(
            kind,
            "PUT",
            Access::Edit,
            "Change it, and with it the topologies that use it",
            update,
        )
        .takes::<wire::DefinitionChange>()
        .gives::<Applied>(),
        Route::of_item(kind, "DELETE", Access::Own, "Delete it, if nothing uses it", delete).confirming(),
        Route::of_item(kind, "POST /start", Access::Edit, "Start it", start).gives::<Applied>(),
        Route::of_item(kind, "POST /stop", Access::Edit, "Stop it; its topologies wait", stop)
            .gives::<Applied>(),
        Route::of_item(kind, "POST /test", Access::Edit, "Try its connection", try_stored)
            .takes::<wire::SampleSize>()
            .gives::<wire::Sample>(),
    ]
}

impl App {
    fn applied_to(&self, named: &Named, access: Access, outcome: &str) -> Outcome<Json<Applied>> {
        let warnings = named.defined().map(|defined| defined.warnings.clone()).unwrap_or_default();
        Ok(Json(Applied {
            summary: self.summary(&self.store.item(named.id)?, access),
            outcome: outcome.into(),
            warnings,
        }))
    }
}

async fn create(
    State(app): Shared,
    caller: Extension<Caller>,
    kind: Kind,
    Json(new): Json<wire::NewDefinition>,
) -> Outcome<Json<Applied>> {
    let first = caller.revision(Text { yaml: new.yaml, ..Text::default() }, "defined".into());
    let wanted = if new.stopped { Wanted::Paused } else { Wanted::Running };
    app.applied_to(
        &*app.host.add_named(kind, &caller.user, &new.name, &first, wanted).await?,
        Access::Own,
        "defined",
    )
}

async fn update(
    State(app): Shared,
    caller: Extension<Caller>,
    target: Extension<Target>,
    Json(change): Json<wire::DefinitionChange>,
) -> Outcome<Json<Applied>> {
    let (named, revision) = (
        app.host.named(target.item.id)?,
        caller.revision(Text { yaml: change.yaml, ..Text::default() }, "updated".into()),
    );
    app.host.check_edit(&caller.user, &target.item, &revision.text).await?;
    named.update(&app.host, &revision, change.revision).await?;
    app.applied_to(&named, target.access, "updated")
}

async fn switch(State(app): Shared, target: Extension<Target>, starts: bool) -> Outcome<Json<Applied>> {
    let named = app.host.named(target.item.id)?;
    named.set_started(&app.host, starts).await?;
    app.applied_to(&named, target.access, if starts { "started" } else { "stopped" })
}

async fn delete(
    State(app): Shared,
    target: Extension<Target>,
    Extension(confirmed): Extension<Confirmed>,
) -> Outcome<StatusCode> {
    app.host.named(target.item.id)?.delete(&app.host, &confirmed).await.map(|()| StatusCode::NO_CONTENT)
}

async fn try_text(
    State(app): Shared,
    caller: Extension<Caller>,
    kind: Kind,
    Json(test): Json<wire::ConnectionTest>,
) -> Outcome<Json<wire::Sample>> {
    let text = Text { yaml: test.yaml, ..Text::default() };
    app.host.check_ports(&caller.user, kind, None, &text).await?;
    sample::of_text(&app.host, &app.host.owner(&caller.user.name)?, kind, text.yaml, &test.sample_size)
        .await
        .map(Json)
}

async fn try_stored(
    State(app): Shared,
    target: Extension<Target>,
    Json(sample_size): Json<wire::SampleSize>,
) -> Outcome<Json<wire::Sample>> {
    sample::of_named(&app.host, &*app.host.named(target.item.id)?, &sample_size).await.map(Json)
}

async fn status(
    State(app): Shared,
    caller: Extension<Caller>,
    target: Extension<Target>,
) -> Outcome<Json<wire::NamedStatus>> {
    let named = app.host.named(target.item.id)?;
    let (description, fields) =
        named.defined().map(|it| (it.description.clone(), it.fields.clone())).unwrap_or_default();
    let spool = named.hub().map(|hub| wire::Spool {
        connection: report::connection(hub.link().state(), &named.journal.secrets()),
        messages: hub.messages_collected(),
        bytes: hub.bytes_on_disk(),
        max_bytes: app.host.config.spool_bytes,
        notes: hub.link().deliveries().remarks(),
    });
    let show = |topology: &Topology| {
        let is_visible =
            app.store.item_for(&caller.user, Kind::Topology, &topology.owner.name, &topology.name).is_ok();
        let backlog_bytes = named.hub().and_then(|hub| topology.backlog_in(&hub));
        wire::Use {
            owner: topology.owner.name.clone(),
            topology: is_visible.then(|| topology.name.clone()),
            backlog_bytes,
        }
    };
    let used_by = app.host.topologies().iter().filter(|it| it.uses(&named)).map(|it| show(it)).collect();
    Ok(Json(wire::NamedStatus {
        summary: app.summary(&target.item, target.access),
        description,
        fields,
        spool,
        used_by,
    }))
}
