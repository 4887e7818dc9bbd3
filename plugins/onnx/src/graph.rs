//! Plans a graph's nodes, in an order in which each follows its inputs.

use std::collections::{BTreeMap, BTreeSet};

use contextor_sdk::{Error, Result, bail};

use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::Tensor;
use crate::{operators, proto, weights};

const MAX_NODES: usize = 100_000;

/// Names every operator and attribute that cannot run.
pub fn check_support(graph: &proto::Graph) -> Result<()> {
    if graph.nodes.len() > MAX_NODES {
        bail!("the model has more than {MAX_NODES} nodes; train a smaller model");
    }
    let mut unsupported = BTreeSet::new();
    for proto::Node { operator, domain, attributes, .. } in &graph.nodes {
        if !matches!(&**domain, "" | "ai.onnx" | "ai.onnx.ml") {
            unsupported.insert(format!("operator `{domain}.{operator}`"));
        } else if let Some((known, _)) = operators::find(operator) {
            let unknown = attributes.iter().filter(|it| !known.split(' ').any(|name| name == it.name));
            unsupported.extend(unknown.map(|it| format!("attribute `{}` of `{operator}`", it.name)));
        } else {
            unsupported.insert(format!("operator `{operator}`"));
        }
    }
    if !unsupported.is_empty() {
        let list = Vec::from_iter(unsupported).join(", ");
        bail!("the model uses what is not supported: {list}; the guide to models lists what is");
    }
    Ok(())
}

/// The graph's outputs, given its inputs by name.
pub fn plan<'a>(
    graph: &'a proto::Graph,
    opset: i64,
    mut tensors: BTreeMap<&'a str, Tensor>,
    builder: &mut Builder,
) -> Result<Vec<(&'a str, Tensor)>> {
    for stored in &graph.initializers {
        let in_tensor = |error| Error::new(format!("tensor `{}`: {error}", stored.name));
        tensors.insert(&stored.name, weights::read(stored, builder).map_err(in_tensor)?);
    }
    let find = |tensors: &BTreeMap<&str, Tensor>, name: &str| match tensors.get(name) {
        Some(tensor) => Ok(tensor.clone()),
        None => Err(Error::new(format!("nothing computes `{name}`; export the model again"))),
    };
    for stored in sorted(&graph.nodes)? {
        let input = |name: &String| (!name.is_empty()).then(|| find(&tensors, name)).transpose();
        let node = Node { stored, opset, inputs: stored.inputs.iter().map(input).collect::<Result<_>>()? };
        let outputs = operators::plan(&node, builder).map_err(|error| {
            let shapes =
                Vec::from_iter(node.inputs.iter().flatten().take(8).map(|it| format!("{:?}", it.shape)));
            let given =
                if shapes.is_empty() { String::new() } else { format!(", given {}", shapes.join(" and ")) };
            Error::new(format!("{}{given}: {error}", describe(stored)))
        })?;
        tensors.extend(stored.outputs.iter().map(String::as_str).zip(outputs));
    }
    graph.outputs.iter().map(|output| Ok((&*output.name, find(&tensors, &output.name)?))).collect()
}

fn describe(node: &proto::Node) -> String {
    let name = node.outputs.first().filter(|_| node.name.is_empty()).unwrap_or(&node.name);
    format!("node `{name}` ({})", node.operator)
}

fn sorted(nodes: &[proto::Node]) -> Result<Vec<&proto::Node>> {
    let mut producers = BTreeMap::new();
    for (position, node) in nodes.iter().enumerate() {
        for output in node.outputs.iter().filter(|name| !name.is_empty()) {
            if producers.insert(output, position).is_some() {
                bail!("two nodes compute `{output}`; export the model again");
            }
        }
    }
    let (mut waiting, mut readers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (position, node) in nodes.iter().enumerate() {
        for producer in node.inputs.iter().filter_map(|name| producers.get(name)) {
            waiting[position] += 1;
            readers[*producer].push(position);
        }
    }
    // Depth first, so that few results are alive at a time.
    let mut ready: Vec<usize> = (0..nodes.len()).rev().filter(|position| waiting[*position] == 0).collect();
    ready.sort_by_key(|position| nodes[*position].inputs.is_empty());
    let mut order = Vec::new();
    while let Some(position) = ready.pop() {
        order.push(&nodes[position]);
        for reader in readers[position].iter().rev() {
            waiting[*reader] -= 1;
            ready.extend((waiting[*reader] == 0).then_some(*reader));
        }
    }
    match waiting.iter().position(|inputs| *inputs > 0) {
        Some(stuck) => bail!("{} depends on a cycle; export the model again", describe(&nodes[stuck])),
        None => Ok(order),
    }
}
