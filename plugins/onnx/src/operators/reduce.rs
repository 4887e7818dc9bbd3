//! Operators that sum up the values along some axes.

use contextor_sdk::Result;

use super::elementwise::{greater, lesser, zip};
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor};

pub fn sum(values: &[f64]) -> f64 {
    values.iter().sum()
}

pub fn mean(values: &[f64]) -> f64 {
    sum(values) / values.len() as f64
}

pub fn max(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, greater)
}

pub fn sum_of_squares(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}

pub fn log_sum_exp(values: &[f64]) -> f64 {
    let most = max(values);
    most + values.iter().map(|value| (value - most).exp()).sum::<f64>().ln()
}

/// The position of the value that `beats` those before it, or NaN if any is missing.
pub fn best_position(values: &[f64], beats: impl Fn(f64, f64) -> bool) -> f64 {
    let best = (1..values.len()).fold(0, |best, at| if beats(values[at], values[best]) { at } else { best });
    if values.iter().any(|value| value.is_nan()) { f64::NAN } else { best as f64 }
}

pub fn along(
    builder: &mut Builder,
    x: &Tensor,
    axes: &[usize],
    keep_dims: bool,
    element: Element,
    function: impl Fn(&[f64]) -> f64 + 'static,
) -> Result<Tensor> {
    let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..x.rank()).partition(|axis| axes.contains(axis));
    let dim = |axis| if reduced.contains(&axis) { keep_dims.then_some(1) } else { Some(x.shape[axis]) };
    let shape: Vec<usize> = (0..x.rank()).filter_map(dim).collect();
    let length = reduced.iter().map(|axis| x.shape[*axis]).product();
    let runs = builder.transpose(x, &[kept, reduced].concat())?;
    builder.map_runs(&runs, (length, 1), element, &shape, move |run, output| output[0] = function(run))
}

pub fn reduce(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.numbers(0)?;
    let axes: Vec<usize> = match node.setting("axes", 1)?.unwrap_or_default() {
        axes if axes.is_empty() && !node.flag("noop_with_empty_axes") => (0..x.rank()).collect(),
        axes => axes.iter().map(|axis| x.axis(*axis)).collect::<Result<_>>()?,
    };
    let function: fn(&[f64]) -> f64 = match node.operator() {
        "ReduceL1" => |run| run.iter().map(|value| value.abs()).sum(),
        "ReduceL2" => |run| sum_of_squares(run).sqrt(),
        "ReduceLogSumExp" => log_sum_exp,
        "ReduceMax" => max,
        "ReduceMean" => mean,
        "ReduceMin" => |run| run.iter().copied().fold(f64::INFINITY, lesser),
        "ReduceProd" => |run| run.iter().product(),
        "ReduceSumSquare" => sum_of_squares,
        _ => sum,
    };
    along(builder, x, &axes, node.int("keepdims", 1) != 0, x.element, function)
}

pub fn arg_extreme(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.numbers(0)?;
    let beats: fn(f64, f64) -> bool = match (node.operator(), node.flag("select_last_index")) {
        ("ArgMax", false) => |a, b| a > b,
        ("ArgMax", true) => |a, b| a >= b,
        (_, false) => |a, b| a < b,
        (_, true) => |a, b| a <= b,
    };
    let (axis, keep_dims) = (x.axis(node.int("axis", 0))?, node.int("keepdims", 1) != 0);
    along(builder, x, &[axis], keep_dims, Element::Int, move |run| best_position(run, beats))
}

pub fn global_pool(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.numbers(0)?;
    let function: fn(&[f64]) -> f64 = if node.operator() == "GlobalMaxPool" { max } else { mean };
    along(builder, x, &Vec::from_iter(2..x.rank()), true, x.element, function)
}

pub fn mean_squared_error(builder: &mut Builder, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let squares = zip(builder, &a.flattened(), &b.flattened(), Element::Double, |a, b| (a - b) * (a - b))?;
    along(builder, &squares, &[0], true, Element::Double, mean)
}
