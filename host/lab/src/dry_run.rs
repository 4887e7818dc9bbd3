//! Changes a plan so that it writes nothing outside, and runs it.

use std::sync::Arc;

use contextor::MemorySink;
use contextor_engine::{Meter, Run, RunContext, RunOptions, ThreadPools};
use contextor_model::Problem;
use contextor_model::connector::{STANDARD, Sink, SinkContext};
use contextor_model::edge::Overflow;
use contextor_model::plan::{Part, Plan, SinkPlan, StreamId};
use contextor_model::wording::quoted_list;
use serde_json::json;

/// A sink that takes every row, and does nothing with it.
pub fn discarding_sink() -> Arc<dyn Sink> {
    Arc::new(MemorySink::for_each("whoever taps it", |_, _| {}))
}

/// Makes the chosen sinks discard their rows, and returns their names. Turns exactly-once delivery off in all sinks.
pub fn mute_sinks(plan: &mut Plan, is_chosen: impl Fn(&SinkPlan) -> bool) -> Vec<String> {
    let mut muted = Vec::new();
    for part in &mut plan.parts {
        let Part::Sink(sink) = part else { continue };
        sink.exactly_once = false;
        if is_chosen(sink) {
            sink.sink = discarding_sink();
            muted.push(sink.name.clone());
        }
    }
    muted
}

/// Makes buffers block where they would drop rows. At full speed, they would drop rows that the real run did not.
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

/// Finds the stream of rows with this name, or the inputs of the sink with this name.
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

/// Adds a sink that prints the named stream to standard output, as JSON.
pub fn show_stream(plan: &mut Plan, name: &str) -> Result<(), Problem> {
    let inputs = streams_named(plan, name)?;
    let context = SinkContext::of(plan.streams[inputs[0]].fields());
    let sink =
        contextor_connectors::files().plan_sink(json!({ "file": STANDARD, "format": "json" }), context);
    let sink =
        sink.map_err(|problems| problems.into_iter().next().unwrap_or(Problem::error("it cannot be shown")))?;
    plan.add_sink(format!("--show {name}"), inputs, sink);
    Ok(())
}

/// A plan that has run to its end.
pub struct DryRun {
    pub plan: Arc<Plan>,
    pub meters: Vec<Arc<Meter>>,
}

/// Runs the plan to its end. Only its observers get rows; every other sink discards them.
pub async fn dry_run(
    mut plan: Plan,
    context: Arc<dyn RunContext>,
    options: RunOptions,
    pools: &ThreadPools,
) -> Result<DryRun, contextor_engine::Error> {
    mute_sinks(&mut plan, |sink| !sink.sink.info().takes_hidden_columns);
    unbuffer(&mut plan);
    let plan = Arc::new(plan);
    let run = Run::start_in(context, plan.clone(), options, pools, None).await?;
    let meters = run.meters();
    run.finish().await.map(|_| DryRun { plan, meters })
}
