//! The Storm streams that the sinks emit to, which the bolt's Java class must declare.

use std::collections::BTreeSet;

use contextor_model::Problem;
use contextor_model::plan::{Plan, SinkPlan};
use contextor_model::wording::quoted_list;
use serde_json::Value;

use crate::multilang::{DEFAULT_STREAM, Handshake};

pub fn name_of<'a>(plan: &Plan, sink: &'a SinkPlan) -> &'a str {
    if plan.sinks().nth(1).is_some() { &sink.name } else { DEFAULT_STREAM }
}

fn fields_of<'a>(plan: &'a Plan, sink: &SinkPlan) -> Vec<&'a str> {
    plan.streams[sink.inputs[0]].fields().iter().map(|field| field.name.as_str()).collect()
}

/// Returns the Java statement that declares a sink's stream. Java's string literals are written like JSON's.
fn declaration(plan: &Plan, sink: &SinkPlan) -> String {
    let fields: Vec<_> =
        fields_of(plan, sink).into_iter().map(|name| Value::from(name).to_string()).collect();
    format!(
        "declarer.declareStream({}, new Fields({}));",
        Value::from(name_of(plan, sink)),
        fields.join(", ")
    )
}

pub fn announce(plan: &Plan) {
    for (_, sink) in plan.sinks() {
        tracing::info!("sink `{}` emits to Storm: {}", sink.name, declaration(plan, sink));
    }
}

/// Returns a problem for each sink whose stream is not declared as it is emitted. The bolt may give the fields other
/// names, but not the same names in another order, which would mix up the values unnoticed.
pub fn check_declared(plan: &Plan, handshake: &Handshake) -> Vec<Problem> {
    let Some(outputs) = &handshake.outputs else { return Vec::new() };
    let mut problems = Vec::new();
    for (_, sink) in plan.sinks() {
        let (stream, fields) = (name_of(plan, sink), fields_of(plan, sink));
        let known: BTreeSet<&str> = fields.iter().copied().collect();
        let fits =
            |(declared, field): (&String, &&str)| declared == field || !known.contains(declared.as_str());
        let mismatch = match outputs.get(stream) {
            Some(declared) if declared.len() == fields.len() && declared.iter().zip(&fields).all(fits) => {
                continue;
            }
            Some(declared) => {
                format!("the bolt declares {}", quoted_list(declared.iter().map(String::as_str)))
            }
            None => "the bolt declares no such stream".into(),
        };
        let (name, fields) = (&sink.name, quoted_list(fields));
        let problem =
            Problem::error(format!("sink `{name}` emits {fields} to stream `{stream}`, but {mismatch}"));
        problems.push(problem.cure(format!("In `declareOutputFields`, write: {}", declaration(plan, sink))));
    }
    problems
}
