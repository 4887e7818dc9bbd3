//! Finds out what one end of a query has.

use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use contextor_model::Problem;
use contextor_model::connector::{Error, Feed, Input, Link, STANDARD, Source};
use contextor_model::plan::SourcePlan;
use contextor_model::time::{HOUR, wall_clock};
use contextor_topology::query::{End, Fault, probe};
use tokio::sync::{mpsc, watch};

use super::{QueryContext, Unanswerable, only_source};

/// A store that is slower than this is left for the run to wait for, and the query's words give the types.
const LONGEST_SURVEY: Duration = Duration::from_secs(3);

async fn planned(
    end: &End,
    surroundings: &impl QueryContext,
) -> Result<std::sync::Arc<SourcePlan>, Unanswerable> {
    let planned = surroundings.plan(&probe(end), &end.variables).await;
    let source =
        planned.and_then(|plan| only_source(&plan).ok_or_else(|| Problem::error("it has no source")));
    Ok(source.map_err(|problem| Fault::at(&end.origin.span, problem))?)
}

/// `time` is the user's choice of the time field.
pub async fn survey(
    end: &mut End,
    surroundings: &impl QueryContext,
    time: Option<&str>,
    is_alone: bool,
) -> Result<(), Unanswerable> {
    if end.origin.system == "file" && end.origin.names.iter().any(|(_, path)| path == STANDARD) {
        return Err(Fault::at(
            &end.origin.span,
            Problem::error("a query reads its file twice, so that cannot be a pipe"),
        )
        .into());
    }
    let plan = planned(end, surroundings).await?;
    let source = &plan.source;
    (end.is_live, end.is_store) = (source.info().is_live, source.store().is_some());
    end.time = plan.time.map(|time| source.info().fields[time].name.clone());
    end.columns = match source.store() {
        Some(store) => tokio::time::timeout(LONGEST_SURVEY, store.columns())
            .await
            .unwrap_or(Ok(None))
            .map_err(Unanswerable::Refused)?,
        None => (end.is_named() || end.origin.system == "file").then(|| source.info().fields.clone()),
    };
    if is_alone && !end.is_live && !end.is_store {
        end.time = end.time_column(time)?;
        let plan = planned(end, surroundings).await?;
        end.times = first_and_last_time(&*plan.source, plan.time.unwrap_or_default())
            .await
            .map_err(Unanswerable::Refused)?;
    }
    Ok(())
}

/// Of the times that are not in the future.
async fn first_and_last_time(source: &dyn Source, time: usize) -> Result<Option<(i64, i64)>, Error> {
    let span = |(first, last): (i64, i64), (from, to): (i64, i64)| (first.min(from), last.max(to));
    let ((sender, mut inputs), stop) = (mpsc::channel(1), watch::Sender::new(false));
    let (reading, latest) =
        (source.run(Feed::afresh(sender, stop.subscribe(), Link::new("file"))), wall_clock() + HOUR);
    let looking = async {
        let mut times = None;
        while let Some(Input::Chunk(chunk)) = inputs.recv().await {
            let decoding = tokio::task::spawn_blocking(move || {
                let rows = (chunk.decode)().rows;
                rows.column(time)
                    .as_primitive_opt::<TimestampNanosecondType>()?
                    .iter()
                    .flatten()
                    .filter(|it| *it <= latest)
                    .map(|it| (it, it))
                    .reduce(span)
            });
            times = times.into_iter().chain(decoding.await.ok().flatten()).reduce(span);
        }
        times
    };
    let (read, times) = tokio::join!(reading, looking);
    read.map(|()| times)
}
