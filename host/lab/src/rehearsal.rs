//! Changes to a plan, so that it can be run without effect and watched.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_engine::{Meter, Run, RunContext, RunOptions, ThreadPools};
use contextor_model::Problem;
use contextor_model::connector::{
    BoxFuture, Committer, Error, Offset, Position, Positions, STANDARD, Sink, SinkContext, SinkInfo,
    Writer, WriterContext, Written, nothing_to_do,
};
use contextor_model::edge::{Edge, Overflow};
use contextor_model::plan::{Part, Plan, SinkPlan, Stream, StreamId};
use contextor_model::wording::quoted_list;
use serde_json::json;

/// A sink that takes every row, and does nothing with it.
pub struct Mute;

impl Sink for Mute {
    fn info(&self) -> &SinkInfo {
        static INFO: std::sync::LazyLock<SinkInfo> =
            std::sync::LazyLock::new(|| SinkInfo::new("whoever taps it".into(), Vec::new()));
        &INFO
    }

    fn open(&self, _: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async { Ok(Box::new(Mute) as _) })
    }
}

impl Writer for Mute {
    fn write(&mut self, _: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async { Ok(Written::default()) })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        nothing_to_do()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        nothing_to_do()
    }
}

/// Returns the names of those that were meant. No sink waits for a checkpoint afterwards.
pub fn mute_sinks(plan: &mut Plan, is_meant: impl Fn(&SinkPlan) -> bool) -> Vec<String> {
    let mut muted = Vec::new();
    for part in &mut plan.parts {
        let Part::Sink(sink) = part else { continue };
        sink.exactly_once = false;
        if is_meant(sink) {
            sink.sink = Arc::new(Mute);
            muted.push(sink.name.clone());
        }
    }
    muted
}

/// What a buffer drops depends on the pace, and flat out it would drop what it never did.
pub fn unbuffer(plan: &mut Plan) {
    for part in &mut plan.parts {
        let edges = match part {
            Part::Source(_) => continue,
            Part::Node(node) => &mut Arc::make_mut(node).edges,
            Part::Sink(sink) => &mut sink.edges,
        };
        let buffers = edges.iter_mut().filter_map(|edge| edge.buffer.as_mut());
        buffers.filter(|buffer| buffer.overflow.drops()).for_each(|buffer| buffer.overflow = Overflow::Block);
    }
}

/// A stream of rows, or those that a sink of this name would write.
pub fn streams_named(plan: &Plan, name: &str) -> Result<Vec<StreamId>, Problem> {
    let of_flows = || plan.flows.iter().flat_map(|used| &used.outputs);
    if let Some((_, behind)) = of_flows().find(|(output, behind)| output == name && !behind.is_empty()) {
        let streams = behind.iter().map(|name| streams_named(plan, name)).collect::<Result<Vec<_>, _>>();
        let unread = || Problem::error(format!("nothing reads `{name}`, so the nodes behind it do not run"));
        let streams =
            streams.map_err(|_| unread().cure(format!("Add a sink with `from: {name}`.")))?.concat();
        let are_alike =
            streams.iter().all(|it| plan.streams[*it].fields() == plan.streams[streams[0]].fields());
        let unlike = || Problem::error(format!("`{name}` stands for streams with different fields"));
        return if are_alike { Ok(streams) } else { Err(unlike()) };
    }
    let made = || plan.parts.iter().flat_map(Part::outputs).map(|id| (id, &plan.streams[id]));
    match (made().find(|(_, stream)| stream.name == name), plan.part(name)) {
        (Some((id, stream)), _) if stream.is_rows() => Ok(vec![id]),
        (Some((_, stream)), _) => {
            let problem = Problem::error(format!("`{name}` is a stream of the family `{}`", stream.family));
            Err(problem.cure("Name a stream of rows, such as that of a node which reads it."))
        }
        (None, Some(Part::Sink(sink))) => Ok(sink.inputs.clone()),
        (None, _) => {
            let parts = || plan.parts.iter().map(Part::name);
            let known = made()
                .map(|(_, stream)| &*stream.name)
                .chain(parts())
                .chain(of_flows().map(|(output, _)| &**output));
            let problem = Problem::error(format!("the topology has no stream or sink `{name}`"));
            Err(problem.suggest(name, known, format!("It has {}.", quoted_list(parts()))))
        }
    }
}

pub fn add_sink(plan: &mut Plan, name: String, inputs: Vec<StreamId>, sink: Arc<dyn Sink>) {
    let errors = plan.streams.len();
    plan.streams.push(Stream { name: format!("{name}.errors"), ..plan.streams[inputs[0]].clone() });
    plan.parts.push(Part::Sink(Box::new(SinkPlan {
        name,
        connector: "",
        transport: serde_json::Value::Null,
        sink,
        edges: vec![Edge::default(); inputs.len()],
        inputs,
        errors,
        replies: None,
        exactly_once: false,
        exchange: None,
    })));
}

/// Has it written to standard output, as JSON.
pub fn show_stream(plan: &mut Plan, name: &str) -> Result<(), Problem> {
    let inputs = streams_named(plan, name)?;
    let context = SinkContext::of(plan.streams[inputs[0]].fields());
    let sink =
        contextor_connectors::files().plan_sink(json!({ "file": STANDARD, "format": "json" }), context);
    let sink =
        sink.map_err(|problems| problems.into_iter().next().unwrap_or(Problem::error("it cannot be shown")))?;
    add_sink(plan, format!("--show {name}"), inputs, sink);
    Ok(())
}

/// Leaves only the parts that these streams depend on.
pub fn prune(plan: &mut Plan, streams: &[StreamId]) {
    let mut needed: HashSet<StreamId> = streams.iter().copied().collect();
    let mut kept = Vec::new();
    for part in std::mem::take(&mut plan.parts).into_iter().rev() {
        if part.outputs().iter().any(|output| needed.contains(output)) {
            needed.extend(part.inputs());
            kept.push(part);
        }
    }
    plan.parts.extend(kept.into_iter().rev());
}

/// A plan that has run to its end.
pub struct Rehearsed {
    pub plan: Arc<Plan>,
    pub meters: Vec<Arc<Meter>>,
}

/// With no sink written but its observers.
pub async fn rehearse(
    mut plan: Plan,
    surroundings: Arc<dyn RunContext>,
    options: RunOptions,
    pools: &ThreadPools,
) -> Result<Rehearsed, contextor_engine::Error> {
    mute_sinks(&mut plan, |sink| !sink.sink.info().takes_hidden_columns);
    unbuffer(&mut plan);
    let plan = Arc::new(plan);
    let run = Run::start_in(surroundings, plan.clone(), options, pools, None).await?;
    let meters = run.meters();
    run.finish().await.map(|_| Rehearsed { plan, meters })
}
