//! Inspects a source of a query: its fields, its time field and, for a file, its span of time.

use std::sync::Arc;
use std::time::Duration;

use crate::language::{Endpoint, QueryError, probe};
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use contextor_model::Problem;
use contextor_model::connector::{Error, Feed, Input, Link, STANDARD, Source};
use contextor_model::plan::SourcePlan;
use contextor_model::time::{HOUR, wall_clock};
use tokio::sync::{mpsc, watch};

use crate::context::{PrepareError, QueryContext};

/// If a database is slower than this, the fields' types are guessed from the query, and the run waits for the database.
const COLUMNS_TIMEOUT: Duration = Duration::from_secs(3);

async fn plan_source(
    endpoint: &Endpoint,
    context: &impl QueryContext,
) -> Result<Arc<SourcePlan>, PrepareError> {
    let planned = context.plan(&probe(endpoint), &endpoint.variables).await;
    let source = planned.and_then(|plan| {
        let source = plan.sources().next().map(|(_, source)| source.clone());
        source.ok_or_else(|| Problem::error("it has no source"))
    });
    Ok(source.map_err(|problem| QueryError::at(&endpoint.origin.span, problem))?)
}

/// Fills in what `endpoint` does not know about its source. `time` is the user's choice of the time field.
pub async fn inspect(
    endpoint: &mut Endpoint,
    context: &impl QueryContext,
    time: Option<&str>,
    is_only_source: bool,
) -> Result<(), PrepareError> {
    if endpoint.origin.system == "file" && endpoint.origin.names.iter().any(|(_, path)| path == STANDARD) {
        let problem = Problem::error("a query reads its file twice, so that cannot be a pipe");
        return Err(QueryError::at(&endpoint.origin.span, problem).into());
    }
    let plan = plan_source(endpoint, context).await?;
    let source = &plan.source;
    (endpoint.is_live, endpoint.is_store) = (source.info().is_live, source.store().is_some());
    endpoint.time = plan.time.map(|time| source.info().fields[time].name.clone());
    endpoint.columns = match source.store() {
        Some(store) => tokio::time::timeout(COLUMNS_TIMEOUT, store.columns())
            .await
            .unwrap_or(Ok(None))
            .map_err(PrepareError::Refused)?,
        None => {
            (endpoint.is_named() || endpoint.origin.system == "file").then(|| source.info().fields.clone())
        }
    };
    if is_only_source && !endpoint.is_live && !endpoint.is_store {
        endpoint.time = endpoint.time_column(time)?;
        let plan = plan_source(endpoint, context).await?;
        endpoint.times = first_and_last_time(&*plan.source, plan.time.unwrap_or_default())
            .await
            .map_err(PrepareError::Refused)?;
    }
    Ok(())
}

/// Reads the whole source, and returns its earliest and latest times, ignoring those in the future.
async fn first_and_last_time(source: &dyn Source, time: usize) -> Result<Option<(i64, i64)>, Error> {
    let span = |(first, last): (i64, i64), (from, to): (i64, i64)| (first.min(from), last.max(to));
    let ((sender, mut inputs), stop) = (mpsc::channel(1), watch::Sender::new(false));
    let (reading, latest) =
        (source.run(Feed::from_start(sender, stop.subscribe(), Link::new("file"))), wall_clock() + HOUR);
    let scanning = async {
        let mut times = None;
        while let Some(Input::Chunk(chunk)) = inputs.recv().await {
            let decoding = tokio::task::spawn_blocking(move || {
                let rows = (chunk.decode)().rows;
                let times = rows.column(time).as_primitive_opt::<TimestampNanosecondType>()?;
                times.iter().flatten().filter(|it| *it <= latest).map(|it| (it, it)).reduce(span)
            });
            times = times.into_iter().chain(decoding.await.ok().flatten()).reduce(span);
        }
        times
    };
    let (read, times) = tokio::join!(reading, scanning);
    read.map(|()| times)
}
