//! Runs a draft for a moment. No sink is opened, no state is kept, and no message is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Ending, Run, RunContext, RunOptions, SharedSource, Taps};
use contextor_lab::mute_sinks;
use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan, SourcePlan};
use contextor_model::wording::grouped;
use tokio::time::timeout;

use super::planning::PlannedTopology;
use super::{Host, HostedPlanner, Topology, redact_origins};
use crate::connectors::PreviewSource;
use crate::error::{ApiError, Result, blocking};
use crate::report;
use crate::store::ItemText;
use contextor_api as api;

const MAX_ROWS_READ: u64 = 100_000;
const MAX_DURATION: Duration = Duration::from_secs(4);
const RECENT_MESSAGES: usize = 5000;
const ROWS_SHOWN: usize = 1000;

/// The limit for all streams together.
const MAX_BYTES_SHOWN: usize = 16 << 20;

struct TapContext(Taps);

impl RunContext for TapContext {
    fn taps(&self) -> Option<&Taps> {
        Some(&self.0)
    }
}

impl PlannedTopology {
    /// Takes the plan in order to change it. Works only while the plan is not yet shared.
    pub(super) fn take_plan(&mut self) -> Result<Plan> {
        Arc::into_inner(std::mem::take(&mut self.plan)).ok_or_else(|| ApiError::internal("a plan was shared"))
    }

    /// Returns the shared source that already collects a source's messages. `running` is the topology that the draft
    /// changes.
    pub(super) fn shared_source_for(
        &self,
        source: &SourcePlan,
        running: Option<&Topology>,
    ) -> Option<Arc<SharedSource>> {
        self.named
            .get(&source.name)
            .map_or_else(|| running?.shared_source_for(source), |named| named.shared_source())
    }
}

fn without_side_effects(planned: &mut PlannedTopology, running: Option<&Topology>) -> Result<Plan> {
    let mut plan = planned.take_plan()?;
    mute_sinks(&mut plan, |_| true);
    for part in &mut plan.parts {
        if let Part::Source(source) = part
            && source.source.info().recovery == Recovery::Spools
        {
            let recent = planned
                .shared_source_for(source, running)
                .map(|shared| shared.recent_messages(RECENT_MESSAGES));
            let recent = recent.transpose()?.or(planned.named.contains_key(&source.name).then(Vec::new));
            Arc::make_mut(source).source = Arc::new(PreviewSource::new(source.source.clone(), recent));
        }
    }
    Ok(plan)
}

impl Host {
    pub async fn preview(
        &self,
        planner: HostedPlanner,
        text: &ItemText,
        running: Option<Arc<Topology>>,
    ) -> Result<api::Preview> {
        let planner = planner.for_preview();
        let mut planned = planner.plan(text, &Default::default()).await?;
        let secrets = planned.secrets.clone();
        let plan = Arc::new(blocking(move || without_side_effects(&mut planned, running.as_deref())).await?);
        let (_memory, taps) = (planner.reserve(&plan)?, Taps::default());
        let watchers: Vec<_> =
            plan.streams.iter().filter(|it| it.is_rows()).map(|it| (it, taps.watch(&it.name))).collect();

        let options = RunOptions { swaps: false, stop_after: Some(MAX_ROWS_READ), ..self.config.options };
        let started =
            Run::start_in(Arc::new(TapContext(taps)), plan.clone(), options, &self.pools, None).await;
        let mut run = started.map_err(|error| ApiError::from(error).redact(&secrets))?;
        let (meters, is_late) = (run.meters(), timeout(MAX_DURATION, run.wait()).await.is_err());
        let parts_while_connected = report::parts(&plan, &meters, &secrets);
        if is_late {
            run.stop_handle().stop();
        }
        let outcome = match run.finish().await {
            Err(error) => secrets.hide(&format!("It failed: {error}")),
            Ok(Ending::InputEnded) => "It read all its input".into(),
            Ok(_) if is_late => format!("It ran for {} s", MAX_DURATION.as_secs()),
            Ok(_) => format!("It read the first {} rows", grouped(MAX_ROWS_READ)),
        };

        let max_bytes = MAX_BYTES_SHOWN / watchers.len().max(1);
        let streams = watchers.into_iter().map(|(stream, mut watcher)| api::PreviewStream {
            name: stream.name.clone(),
            fields: stream.fields().into(),
            rows: redact_origins(&stream.name, report::tapped(watcher.look(ROWS_SHOWN), max_bytes), &secrets),
        });
        let parts = report::parts(&plan, &meters, &secrets).into_iter().zip(parts_while_connected);
        let parts =
            parts.map(|(part, earlier)| api::PartStatus { connection: earlier.connection, ..part }).collect();
        Ok(api::Preview { outcome, parts, streams: streams.filter(|it| !it.rows.rows.is_empty()).collect() })
    }
}
