//! The route that shows what is in a file, a table or a topic, with the caller's own files, secrets and limits.

use axum::extract::State;
use contextor_api::{self as api, Role};
use contextor_inspect::Target;
use contextor_model::Problem;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::AppState;
use super::auth::Caller;
use super::extract::Json;
use super::route::{Permission, Route};
use crate::error::{ApiError, Result, blocking};
use crate::store::ItemKind;

const NAME: &str = "inspection";
const MAX_SECONDS: f64 = 50.0;

/// An inspection holds its rows in memory, so only a few run at once.
static RUNNING: Semaphore = Semaphore::const_new(2);

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("POST /api/inspect", Permission::Role(Role::Editor), inspect)
            .summary("Show what is in a file, a table or a topic, and write a topology that reads it")
            .takes::<api::InspectionRequest>()
            .gives::<api::Inspection>(),
    ]
}

async fn inspect(
    State(app): AppState,
    caller: Caller,
    Json(request): Json<api::InspectionRequest>,
) -> Result<Json<api::Inspection>> {
    let refused = |problems: Vec<Problem>, hide: &dyn Fn(&str) -> String| {
        let shown = |it: &Problem| {
            api::Problem::without_location(
                api::Severity::Error,
                hide(&it.message),
                it.cure.as_deref().map(hide),
            )
        };
        ApiError::from_problems(problems.iter().map(shown).collect())
    };
    let mut target = Target::parse(&request, MAX_SECONDS)
        .map_err(|problem| refused(vec![problem], &|text| text.into()))?;
    target.has_variables = true;
    let owner = app.host.owner(&caller.user.name)?;
    let (permit, runtime) = (RUNNING.acquire().await.map_err(ApiError::internal)?, Handle::current());
    blocking(move || {
        let (_permit, definition) =
            (permit, app.host.read_definition(&owner, ItemKind::Source, NAME, &target.definition())?);
        let (connector, mut settings) = (definition.connector.clone(), definition.settings.clone());
        contextor_connectors::remove_session_settings(&mut settings, &connector.info());
        let hide = |text: &str| definition.secrets.hide(text);
        let mut inspection = contextor_inspect::inspect(&target, connector, settings, &runtime)
            .map_err(|problems| refused(problems, &hide))?;
        for source in &mut inspection.sources {
            let topics = source.topics.iter_mut().map(|topic| &mut topic.name);
            source
                .description
                .iter_mut()
                .chain(&mut source.notes)
                .chain(&mut source.rejects)
                .chain(topics)
                .for_each(|line| *line = hide(line));
        }
        inspection.topology = hide(&inspection.topology);
        Ok(Json(inspection))
    })
    .await
}
