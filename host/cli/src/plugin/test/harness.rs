//! Runs a topology as far as the plugin under test, with collectors in place of its sinks.

use contextor::{Limits, Workers, defaults};
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use contextor_engine::{Meter, Run, RunOptions};
use contextor_model::connector::Recovery;
use contextor_model::plan::{NodePlan, Part, Plan, StreamId};
use contextor_model::plugin::{Description, Fault};
use contextor_model::wording::grouped;

use super::collector::{Collector, Output};
use super::spy::{Spy, SpyLog};
use crate::summary;

#[derive(Clone, Copy)]
pub struct RunMode {
    pub batch_rows: usize,
    pub move_every: Option<u64>,
}

impl fmt::Display for RunMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.move_every {
            Some(_) => f.write_str("with its state moved"),
            None => write!(f, "in batches of {}", self.batch_rows),
        }
    }
}

#[derive(Debug)]
pub enum RunFailure {
    Plugin(Fault),
    Other(String),
}

impl fmt::Display for RunFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RunFailure::Plugin(fault) => fault.fmt(f),
            RunFailure::Other(reason) => f.write_str(reason),
        }
    }
}

/// The outputs and the counts of one run.
pub struct RunResult {
    pub mode: RunMode,
    pub outputs: Vec<Output>,
    /// Over all the nodes that use the plugin.
    pub rows_in: u64,
    pub rows_out: u64,
    pub idle_node: Option<String>,
    pub longest_source: u64,
    pub states_moved: u64,
    /// A line for each kind of row that was set aside on the way.
    pub set_aside: String,
}

pub struct Harness {
    plan: Arc<Plan>,
    digest: u64,
    collectors: Vec<Collector>,
    log: Arc<SpyLog>,
    limits: Limits,
}

fn under_test(part: &Part, digest: u64) -> Option<&NodePlan> {
    if let Part::Node(node) = part {
        (node.plugin.description().digest == digest).then_some(node)
    } else {
        None
    }
}

impl Harness {
    pub fn new(mut plan: Plan, plugin: &Description, limits: Limits) -> Result<Self, String> {
        let (digest, log) = (plugin.digest, Arc::<SpyLog>::default());
        let (mut collectors, mut needed) = (Vec::<Collector>::new(), HashSet::new());
        for node in plan.parts.iter().filter_map(|part| under_test(part, digest)) {
            let outputs = node.outputs.iter().flat_map(|output| nearest_rows(&plan, output.stream));
            for stream in outputs.chain([node.errors.stream]) {
                collectors.extend(
                    needed
                        .insert(stream)
                        .then(|| Collector::new(&plan, stream, stream == node.errors.stream)),
                );
            }
        }
        if collectors.is_empty() {
            return Err(format!("no node of topology.yaml uses `{}` {}", plugin.name, plugin.version));
        }
        plan.prune(&Vec::from_iter(needed));
        plan.parts.iter().rev().try_for_each(check_repeatable)?;
        for part in &mut plan.parts {
            if under_test(part, digest).is_some()
                && let Part::Node(node) = part
            {
                let node = Arc::get_mut(node).ok_or("the plan is in use")?;
                node.plugin = Arc::new(Spy::new(node.plugin.clone(), &log));
            }
        }
        collectors.iter().for_each(|collector| collector.attach(&mut plan));
        Ok(Harness { plan: Arc::new(plan), digest, collectors, log, limits })
    }

    pub fn clock_hint(&self) -> &'static str {
        match self.plan.parts.iter().any(|part| matches!(part, Part::Source(source) if source.time.is_none()))
        {
            true => {
                "\nA source has no `time`, so its rows' times are those of their arrival, and differ in each run."
            }
            false => "",
        }
    }

    pub fn run(&self, mode: RunMode) -> Result<RunResult, RunFailure> {
        let ran = self.execute(mode);
        let (fault, states_moved) = self.log.take();
        let outputs = self.collectors.iter().map(Collector::take).collect();
        let meters = fault.map_or(ran.map_err(RunFailure::Other), |fault| Err(RunFailure::Plugin(fault)))?;

        let parts = || self.plan.parts.iter().zip(&meters);
        let nodes = || parts().filter_map(|(part, meter)| Some((under_test(part, self.digest)?, meter)));
        let sources = parts().filter(|(part, _)| matches!(part, Part::Source(_)));
        let set_aside = parts().flat_map(|(part, meter)| {
            meter.set_aside_counts().into_iter().map(|(aside, tally)| {
                let (count, first) = (grouped(tally.count), tally.example.replace('\n', "; "));
                format!("\n`{}`: {count} {}. The first: {first}", part.name(), summary::adjective(aside))
            })
        });
        Ok(RunResult {
            mode,
            outputs,
            rows_in: nodes().map(|(_, meter)| meter.rows_in()).sum(),
            rows_out: nodes()
                .flat_map(|(node, meter)| (0..node.outputs.len()).map(|at| meter.rows_out(at)))
                .sum(),
            idle_node: nodes().find(|(_, meter)| meter.rows_in() == 0).map(|(node, _)| node.name.clone()),
            longest_source: sources.map(|(_, meter)| meter.rows_in()).max().unwrap_or(0),
            states_moved,
            set_aside: set_aside.collect(),
        })
    }

    fn execute(&self, mode: RunMode) -> Result<Vec<Arc<Meter>>, String> {
        let options = RunOptions {
            batch_rows: mode.batch_rows,
            barrier_every: mode.move_every,
            ..defaults::run_options(1, self.limits)
        };
        let meters = Workers::start(1).and_then(|workers| {
            workers.block_on(async |pools| {
                let run = Run::start(self.plan.clone(), options, pools, None).await?;
                let meters = run.meters();
                run.finish().await.map(|_| meters)
            })
        });
        meters.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }
}

/// Only rows can be collected. For a stream of windows, returns the nearest streams of rows that are made from it.
fn nearest_rows(plan: &Plan, stream: StreamId) -> Vec<StreamId> {
    if plan.streams[stream].is_rows() {
        return vec![stream];
    }
    let readers = plan.parts.iter().filter(|part| part.inputs().contains(&stream));
    readers.flat_map(Part::outputs).flat_map(|output| nearest_rows(plan, output)).collect()
}

fn check_repeatable(part: &Part) -> Result<(), String> {
    match part {
        Part::Sink(sink) => Err(format!("it is fed by sink `{}`, and a test writes to no sink", sink.name)),
        Part::Source(it) if it.source.info().is_live || it.source.info().recovery != Recovery::Rereads => {
            Err(format!("source `{}` cannot be read twice to its end; use a file of sample rows", it.name))
        }
        Part::Source(_) | Part::Node(_) => Ok(()),
    }
}
