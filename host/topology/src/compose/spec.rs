//! What an included file and a flow may say. The comments are shown to users.

#![expect(dead_code, reason = "these give only schemas: composing works on the tree")]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;

type Named = Option<BTreeMap<String, Value>>;

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct IncludedSpec {
    name: Option<String>,
    description: Option<String>,
    include: Option<Vec<String>>,
    vars: Named,
    plugins: Option<Vec<String>>,
    flows: Named,
    sources: Named,
    nodes: Named,
    sinks: Named,
    /// They stay its own.
    tests: Option<Value>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct FlowSpec {
    /// What the flow is for.
    description: Option<String>,
    /// What `with` may give, each under a name.
    parameters: Named,
    /// The names by which its nodes read what `from` gives. By default, `input`.
    inputs: Option<Vec<String>>,
    /// What is done with the rows, each under a name.
    nodes: Named,
    /// Where rows go, each under a name.
    sinks: Named,
    /// A stream, or streams under the names of outputs, of which `main` is the main one.
    outputs: Option<Value>,
    /// Folders of plugins, or single .wasm files.
    plugins: Option<Vec<String>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ParameterSpec {
    /// What the parameter is for.
    description: Option<String>,
    /// Its value if none is given.
    default: Option<Value>,
    /// By default, a parameter is required if it has no default.
    required: Option<bool>,
}
