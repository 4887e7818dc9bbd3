//! Runs a topology as far as the plugin under test, with taps in place of its sinks.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Meter, Run, RunOptions};
use contextor_model::connector::Recovery;
use contextor_model::plan::{NodePlan, Part, Plan, StreamId};
use contextor_model::plugin::{Description, Fault};
use contextor_model::wording::grouped;

use super::tap::{Output, Tap};
use super::witness::{Testimony, Witness};
use crate::{run, summary};

#[derive(Clone, Copy)]
pub struct Way {
    pub batch_rows: usize,
    pub move_every: Option<u64>,
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.move_every {
            Some(_) => f.write_str("with its state moved"),
            None => write!(f, "in batches of {}", self.batch_rows),
        }
    }
}

#[derive(Debug)]
pub enum Broken {
    Plugin(Fault),
    Other(String),
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Broken::Plugin(fault) => fault.fmt(f),
            Broken::Other(reason) => f.write_str(reason),
        }
    }
}

/// What came of one run.
pub struct Record {
    pub way: Way,
    pub outputs: Vec<Output>,
    /// Over all the nodes that use the plugin.
    pub rows_in: u64,
    pub rows_out: u64,
    pub idle_node: Option<String>,
    pub longest_source: u64,
    pub states_moved: u64,
    /// A line for each kind of row that was set aside on the way.
    pub asides: String,
}

pub struct Bench {
    plan: Arc<Plan>,
    digest: u64,
    taps: Vec<Tap>,
    testimony: Arc<Testimony>,
    plugin_memory: usize,
}

fn under_test(part: &Part, digest: u64) -> Option<&NodePlan> {
    if let Part::Node(node) = part {
        (node.plugin.description().digest == digest).then_some(node)
    } else {
        None
    }
}

impl Bench {
    pub fn new(mut plan: Plan, plugin: &Description, plugin_memory: usize) -> Result<Self, String> {
        let (digest, testimony) = (plugin.digest, Arc::<Testimony>::default());
        let (mut taps, mut needed) = (Vec::<Tap>::new(), HashSet::new());
        for node in plan.parts.iter().filter_map(|part| under_test(part, digest)) {
            let outputs = node.outputs.iter().flat_map(|output| nearest_rows(&plan, output.stream));
            for stream in outputs.chain([node.errors.stream]) {
                taps.extend(
                    needed.insert(stream).then(|| Tap::new(&plan, stream, stream == node.errors.stream)),
                );
            }
        }
        if taps.is_empty() {
            return Err(format!("no node of topology.yaml uses `{}` {}", plugin.name, plugin.version));
        }
        keep_what_feeds(&mut plan, needed)?;
        for part in &mut plan.parts {
            if under_test(part, digest).is_some()
                && let Part::Node(node) = part
            {
                let node = Arc::get_mut(node).ok_or("the plan is in use")?;
                node.plugin = Arc::new(Witness::new(node.plugin.clone(), &testimony));
            }
        }
        taps.iter().for_each(|tap| tap.attach(&mut plan));
        Ok(Bench { plan: Arc::new(plan), digest, taps, testimony, plugin_memory })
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

    pub fn run(&self, way: Way) -> Result<Record, Broken> {
        let ran = self.execute(way);
        let (fault, states_moved) = self.testimony.take();
        let outputs = self.taps.iter().map(Tap::take).collect();
        let meters = fault.map_or(ran.map_err(Broken::Other), |fault| Err(Broken::Plugin(fault)))?;

        let parts = || self.plan.parts.iter().zip(&meters);
        let nodes = || parts().filter_map(|(part, meter)| Some((under_test(part, self.digest)?, meter)));
        let sources = parts().filter(|(part, _)| matches!(part, Part::Source(_)));
        let asides = parts().flat_map(|(part, meter)| {
            meter.tallies().into_iter().map(|(aside, tally)| {
                let (count, first) = (grouped(tally.count), tally.example.replace('\n', "; "));
                format!("\n`{}`: {count} {}. The first: {first}", part.name(), summary::adjective(aside))
            })
        });
        Ok(Record {
            way,
            outputs,
            rows_in: nodes().map(|(_, meter)| meter.rows_in()).sum(),
            rows_out: nodes()
                .flat_map(|(node, meter)| (0..node.outputs.len()).map(|at| meter.rows_out(at)))
                .sum(),
            idle_node: nodes().find(|(_, meter)| meter.rows_in() == 0).map(|(node, _)| node.name.clone()),
            longest_source: sources.map(|(_, meter)| meter.rows_in()).max().unwrap_or(0),
            states_moved,
            asides: asides.collect(),
        })
    }

    fn execute(&self, way: Way) -> Result<Vec<Arc<Meter>>, String> {
        let options = RunOptions {
            batch_rows: way.batch_rows,
            parallelism: 1,
            window_memory: 64 << 20,
            plugin_memory: self.plugin_memory,
            checkpoint_every: Duration::from_secs(1),
            swaps: false,
            stop_after: None,
            barrier_every: way.move_every,
        };
        let meters = run::Threads::start(1).map_err(|_| "it has no thread to run on")?.run(async |pools| {
            let run = Run::start(self.plan.clone(), options, pools, None).await?;
            let meters = run.meters();
            run.finish().await.map(|_| meters)
        });
        meters.map_err(|error| error.to_string())
    }
}

/// The stream itself if it is rows. Only rows can be tapped, so windows are seen through what is made of them.
fn nearest_rows(plan: &Plan, stream: StreamId) -> Vec<StreamId> {
    if plan.streams[stream].is_rows() {
        return vec![stream];
    }
    let readers = plan.parts.iter().filter(|part| part.inputs().contains(&stream));
    readers.flat_map(Part::outputs).flat_map(|output| nearest_rows(plan, output)).collect()
}

/// This leaves out the topology's own sinks.
fn keep_what_feeds(plan: &mut Plan, mut needed: HashSet<StreamId>) -> Result<(), String> {
    let mut kept = Vec::new();
    for part in plan.parts.drain(..).rev() {
        if !part.outputs().iter().any(|output| needed.contains(output)) {
            continue;
        }
        match &part {
            Part::Sink(sink) => {
                return Err(format!("it is fed by sink `{}`, and a test writes to no sink", sink.name));
            }
            Part::Source(it)
                if it.source.info().is_live || it.source.info().recovery != Recovery::Rereads =>
            {
                return Err(format!(
                    "source `{}` cannot be read twice to its end; use a file of sample rows",
                    it.name
                ));
            }
            Part::Source(_) | Part::Node(_) => needed.extend(part.inputs()),
        }
        kept.push(part);
    }
    plan.parts = kept.into_iter().rev().collect();
    Ok(())
}
