//! Softmax, and the normalization layers of neural networks.

use contextor_sdk::{Result, bail};

use super::elementwise::arithmetic;
use super::reduce::{log_sum_exp, max, mean, sum};
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::Tensor;

pub fn softmax_of(scores: &[f64], output: &mut [f64]) {
    let most = max(scores);
    output.iter_mut().zip(scores).for_each(|(output, score)| *output = (score - most).exp());
    let total = sum(output);
    output.iter_mut().for_each(|output| *output /= total);
}

fn log_softmax_of(scores: &[f64], output: &mut [f64]) {
    let total = log_sum_exp(scores);
    output.iter_mut().zip(scores).for_each(|(output, score)| *output = score - total);
}

pub fn softmax(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.numbers(0)?;
    let function: fn(&[f64], &mut [f64]) =
        if node.operator() == "Softmax" { softmax_of } else { log_softmax_of };
    if node.opset < 13 {
        let length = x.shape[x.axis(node.int("axis", 1))?..].iter().product();
        return builder.map_runs(x, (length, length), x.element, &x.shape, function);
    }
    let (axis, mut order) = (x.axis(node.int("axis", -1))?, Vec::from_iter(0..x.rank()));
    order.swap(axis, x.rank() - 1);
    let runs = builder.transpose(x, &order)?;
    let result = builder.map_runs(&runs, (x.shape[axis], x.shape[axis]), x.element, &runs.shape, function)?;
    builder.transpose(&result, &order)
}

pub fn batch(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, epsilon) = (node.numbers(0)?, node.float("epsilon", 1e-5));
    if node.flag("training_mode") {
        bail!("`training_mode` is set; export the model for inference");
    }
    let mut shape = vec![1; x.rank()];
    shape[x.axis(1)?] = x.shape[1];
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|input| node.numbers(input)?.reshaped(&shape));
    let sigma = builder.map(&variance?, x.element, move |variance| (variance + epsilon).sqrt())?;
    let factor = arithmetic(builder, "Div", &scale?, &sigma)?;
    let shift = arithmetic(builder, "Mul", &mean?, &factor)?;
    let offset = arithmetic(builder, "Sub", &bias?, &shift)?;
    let scaled = arithmetic(builder, "Mul", x, &factor)?;
    arithmetic(builder, "Add", &scaled, &offset)
}

pub fn layer(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, epsilon) = (node.numbers(0)?, node.float("epsilon", 1e-5));
    let length = x.shape[x.axis(node.int("axis", -1))?..].iter().product();
    let standard = builder.map_runs(x, (length, length), x.element, &x.shape, move |run, output| {
        let centre = mean(run);
        let variance = run.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / run.len() as f64;
        let sigma = (variance + epsilon).sqrt();
        output.iter_mut().zip(run).for_each(|(output, value)| *output = (value - centre) / sigma);
    })?;
    let scaled = arithmetic(builder, "Mul", &standard, node.numbers(1)?)?;
    node.optional(2).map_or(Ok(scaled.clone()), |bias| arithmetic(builder, "Add", &scaled, bias))
}
