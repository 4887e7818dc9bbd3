//! `contextor check`: the plan, with the fields on every edge.

use crate::graph::Language;
use clap::Args;
use std::sync::Arc;

use contextor_model::Field;
use contextor_model::edge::Edge;
use contextor_model::plan::{NodePlan, Part, Plan, Stream, StreamId};
use contextor_model::plugin::Description;
use contextor_model::wording::excerpt;

use crate::arguments::TopologyArguments;
use crate::failure::Failure;
use crate::{cluster, graph, load, terminal};

#[derive(Args)]
pub struct CheckArguments {
    #[command(flatten)]
    pub topology: TopologyArguments,
    /// Print only the graph, for Mermaid or for Graphviz.
    #[arg(long, value_enum, value_name = "LANGUAGE", num_args = 0..=1, require_equals = true, default_missing_value = "mermaid")]
    pub graph: Option<Language>,
    /// Also show the stages and topics that it would have on a cluster. No broker is contacted.
    #[arg(long, value_name = "BROKERS", num_args = 0..=1, default_missing_value = "")]
    pub cluster: Option<String>,
}

pub fn check(arguments: &CheckArguments) -> Result<(), Failure> {
    let plan = Arc::new(load::plan(&arguments.topology)?);
    let stages =
        arguments.cluster.as_ref().map(|_| cluster::describe(plan.clone())).transpose()?.unwrap_or_default();
    if let Some(language) = arguments.graph {
        return terminal::print(&graph::draw(&plan, language));
    }
    let parts: Vec<String> = plan.parts.iter().map(|part| describe(&plan, part)).collect();
    terminal::print(&terminal::without_secrets(&format!(
        "{}\n{stages}`{}` is ready to run.\n",
        parts.join("\n"),
        plan.name
    )))
}

fn describe(plan: &Plan, part: &Part) -> String {
    let input = |(input, edge): (&StreamId, &Edge)| match (&plan.streams[*input].name, edge.to_string()) {
        (name, edge) if edge.is_empty() => name.clone(),
        (name, edge) => format!("{name} ({edge})"),
    };
    let from: Vec<String> = part.inputs().iter().zip(part.edges()).map(input).collect();
    let from = from.join(", ");
    let mut lines = match part {
        Part::Source(source) => {
            let mut lines = source.source.info().description.clone();
            let place = if lines.is_empty() { String::new() } else { lines.remove(0) };
            lines.insert(0, format!("source {}: {place}", source.name));
            lines.extend(source.describe_history());
            lines
        }
        Part::Node(node) => describe_node(node, &from),
        Part::Sink(sink) => {
            let delivery = if sink.exactly_once { ", exactly once" } else { "" };
            vec![format!(
                "sink {}: {}{delivery}, from {from}",
                sink.name,
                sink.sink.info().description.clone()
            )]
        }
    };
    let is_read = |stream: &StreamId| plan.parts.iter().any(|part| part.inputs().contains(stream));
    lines.extend(
        part.outputs().into_iter().filter(is_read).flat_map(|stream| describe_stream(&plan.streams[stream])),
    );
    lines.iter().map(|line| excerpt(line, usize::MAX)).collect::<Vec<_>>().join("\n  ") + "\n"
}

fn describe_node(node: &NodePlan, from: &str) -> Vec<String> {
    let Description { name, input_family, output_family, .. } = node.plugin.description();
    let title = match node.inserted {
        true if input_family == output_family => {
            format!("inserted grouping {}: {name}, from {from}", node.name)
        }
        true => format!(
            "inserted formatter {}: {name}, {input_family} to {output_family}, from {from}",
            node.name
        ),
        false => format!("node {}: {name}, from {from}", node.name),
    };
    let keeps = if node.shape.mergeable { "partial results" } else { "rows" };
    [title]
        .into_iter()
        .chain(node.window.as_ref().map(|window| format!("window: {window}; keeps {keeps}")))
        .chain(node.combines().then(|| "inserted combining step: merges its tasks' partial results".into()))
        .collect()
}

fn describe_stream(stream: &Stream) -> Vec<String> {
    let list = |fields: &[Field]| fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");
    let key: Vec<&str> = stream.key.iter().map(|field| field.name.as_str()).collect();
    let key = if key.is_empty() { String::new() } else { format!("  [key {}]", key.join(", ")) };
    if stream.is_rows() {
        let time = stream.tables[0].time.as_ref().map(|time| format!("  [time {time}]")).unwrap_or_default();
        return vec![format!("-> {}: {{ {} }}{key}{time}", stream.name, list(stream.fields()))];
    }
    let tables =
        stream.tables.iter().map(|table| format!("     {}: {{ {} }}", table.name, list(&table.fields)));
    [format!("-> {}: {} family{key}", stream.name, stream.family)].into_iter().chain(tables).collect()
}
