//! Topologies for this crate's tests.

use crate::stages::StageGraph;

/// Cuts a topology whose source is `readings`, and whose sink reads the node `last`.
pub fn graph(nodes: &str) -> StageGraph {
    let yaml = format!(
        "name: plant
sources:
  readings: {{ kafka: {{ brokers: k, topic: in }}, key: id, fields: {{ id: text, site: text, value: float }} }}
nodes: {{ {nodes} }}
sinks:
  out: {{ from: last, kafka: {{ brokers: k, topic: out }} }}"
    );
    let topology = contextor::Environment::new().unwrap().load_yaml(&yaml).unwrap();
    StageGraph::new(topology.plan, None).unwrap()
}

/// A node that keeps state for each key.
pub fn cusum(name: &str, settings: &str) -> String {
    let parameters = format!("field: value, target: 5, tolerance: 1, threshold: 8, as: {name}");
    format!("{name}: {{ {settings}, use: cusum, with: {{ {parameters} }} }},")
}
