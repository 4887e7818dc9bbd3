//! Runs a draft for a moment. No sink is opened, no state is kept, and no message is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Ending, Run, RunContext, RunOptions, SharedSource, Taps};
use contextor_lab::mute_sinks;
use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan, SourcePlan};
use contextor_model::wording::grouped;
use tokio::time::timeout;

use super::planning::Planned;
use super::{Host, Planner, Topology, hide_origins};
use crate::ends::Peek;
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::Text;
use crate::{report, wire};

const MOST_ROWS_READ: u64 = 100_000;
const LONGEST: Duration = Duration::from_secs(4);
const RECENT_MESSAGES: usize = 5000;
const ROWS_SHOWN: usize = 1000;

/// For all the streams together.
const MOST_BYTES_SHOWN: usize = 16 << 20;

struct Watched(Taps);

impl RunContext for Watched {
    fn taps(&self) -> Option<&Taps> {
        Some(&self.0)
    }
}

impl Planned {
    /// For one that was planned just now, and is to be changed.
    pub(super) fn take_plan(&mut self) -> Outcome<Plan> {
        Arc::into_inner(std::mem::take(&mut self.plan)).ok_or_else(|| Refusal::broken("a plan was shared"))
    }

    /// Where a source's messages are collected already. `running` is the topology that this is a change of.
    pub(super) fn hub_for(
        &self,
        source: &SourcePlan,
        running: Option<&Topology>,
    ) -> Option<Arc<SharedSource>> {
        self.named.get(&source.name).map_or_else(|| running?.hub_for(source), |named| named.hub())
    }
}

fn harmless(planned: &mut Planned, running: Option<&Topology>) -> Outcome<Plan> {
    let mut plan = planned.take_plan()?;
    mute_sinks(&mut plan, |_| true);
    for part in &mut plan.parts {
        if let Part::Source(source) = part
            && source.source.info().recovery == Recovery::Spools
        {
            let recent = planned.hub_for(source, running).map(|hub| hub.recent_messages(RECENT_MESSAGES));
            let recent = recent.transpose()?.or(planned.named.contains_key(&source.name).then(Vec::new));
            Arc::make_mut(source).source = Arc::new(Peek::new(source.source.clone(), recent));
        }
    }
    Ok(plan)
}

impl Host {
    pub async fn preview(
        &self,
        planner: Planner,
        text: &Text,
        running: Option<Arc<Topology>>,
    ) -> Outcome<wire::Preview> {
        let planner = planner.for_preview();
        let mut planned = planner.plan(text, &Default::default()).await?;
        let secrets = planned.secrets.clone();
        let plan = Arc::new(blocking(move || harmless(&mut planned, running.as_deref())).await?);
        let (_memory, taps) = (planner.reserve(&plan)?, Taps::default());
        let watchers: Vec<_> =
            plan.streams.iter().filter(|it| it.is_rows()).map(|it| (it, taps.watch(&it.name))).collect();

        let options = RunOptions { swaps: false, stop_after: Some(MOST_ROWS_READ), ..self.config.options };
        let started = Run::start_in(Arc::new(Watched(taps)), plan.clone(), options, &self.pools, None).await;
        let mut run = started.map_err(|error| Refusal::from(error).hiding(&secrets))?;
        let (meters, is_late) = (run.meters(), timeout(LONGEST, run.wait()).await.is_err());
        let parts_while_connected = report::parts(&plan, &meters, &secrets);
        if is_late {
            run.stop_handle().stop();
        }
        let outcome = match run.finish().await {
            Err(error) => secrets.hide(&format!("It failed: {error}")),
            Ok(Ending::InputEnded) => "It read all its input".into(),
            Ok(_) if is_late => format!("It ran for {} s", LONGEST.as_secs()),
            Ok(_) => format!("It read the first {} rows", grouped(MOST_ROWS_READ)),
        };

        let most_bytes = MOST_BYTES_SHOWN / watchers.len().max(1);
        let streams = watchers.into_iter().map(|(stream, mut watcher)| wire::PreviewStream {
            name: stream.name.clone(),
            fields: stream.fields().into(),
            rows: hide_origins(&stream.name, report::tapped(watcher.look(ROWS_SHOWN), most_bytes), &secrets),
        });
        let parts = report::parts(&plan, &meters, &secrets).into_iter().zip(parts_while_connected);
        let parts = parts
            .map(|(part, earlier)| wire::PartStatus { connection: earlier.connection, ..part })
            .collect();
        Ok(wire::Preview { outcome, parts, streams: streams.filter(|it| !it.rows.rows.is_empty()).collect() })
    }
}
