//! Support vector machines.

use contextor_sdk::{Result, bail};

use super::elementwise::{arithmetic, convert};
use super::matmul::product;
use super::scores;
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor, dimension, dimensions, truth};

/// The kernel function of each row and each of `count` support vectors.
fn similarities(node: &Node, builder: &mut Builder, count: usize) -> Result<Tensor> {
    let x = convert(builder, &node.features()?, Element::Float)?;
    let (vectors, width) = (node.floats("support_vectors"), x.shape[1]);
    if count == 0 || vectors.len() != count.saturating_mul(width) {
        bail!("its support vectors have {} values, but must be {count} of {width} each", vectors.len());
    }
    let kernel = node.choice("kernel_type", &["LINEAR", "POLY", "RBF", "SIGMOID"])?;
    let parameters = node.floats("kernel_params");
    let [gamma, offset, degree] = [0, 1, 2].map(|at| parameters.get(at).copied().unwrap_or(0.0));
    builder.spend(x.size(), count)?;
    builder.map_runs(&x, (width, count), Element::Float, &[x.shape[0], count], move |x, output| {
        for (output, vector) in output.iter_mut().zip(vectors.chunks_exact(width)) {
            let dot = || x.iter().zip(vector).map(|(a, b)| a * b).sum::<f64>();
            *output = match kernel {
                "RBF" => (-gamma * x.iter().zip(vector).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()).exp(),
                "POLY" => (gamma * dot() + offset).powf(degree),
                "SIGMOID" => (gamma * dot() + offset).tanh(),
                _ => dot(),
            };
        }
    })
}

fn decisions(node: &Node, builder: &mut Builder, similarities: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let intercepts = node.required_list("rho", builder)?.reshaped(&weights.shape[1..])?;
    let sums = product(builder, &similarities.retyped(Element::Double), weights)?;
    let sums = arithmetic(builder, "Add", &sums, &intercepts)?;
    convert(builder, &sums, Element::Float)
}

pub fn regressor(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    node.choice("post_transform", &["NONE"])?;
    let similarities = match dimension(node.int("n_supports", 0))? {
        0 => node.features()?,
        count => similarities(node, builder, count)?,
    };
    let weights = node.required_list("coefficients", builder)?.reshaped(&[similarities.shape[1], 1])?;
    let scores = decisions(node, builder, &similarities, &weights)?;
    match node.flag("one_class") {
        true => builder.map(&scores, Element::Float, |score| 2.0 * truth(score > 0.0, score, 0.0) - 1.0),
        false => Ok(scores),
    }
}

/// Each pair of classes has a decision, which is a vote for one of the two.
pub fn classifier(node: &Node, builder: &mut Builder) -> Result<Vec<Tensor>> {
    node.choice("post_transform", &["NONE"])?;
    if !node.floats("prob_a").is_empty() {
        bail!("probabilities (`prob_a`) are not supported; train the model with `probability=False`");
    }
    let (classes, sizes) = (scores::classes(node, builder)?, dimensions(node.ints("vectors_per_class"))?);
    let (class_count, count) = (classes.size(), sizes.iter().copied().fold(0, usize::saturating_add));
    if sizes.len() != class_count || class_count < 2 {
        bail!("it needs two classes or more, and `vectors_per_class` for each");
    }
    let similarities = similarities(node, builder, count)?;
    let coefficients = node.required_list("coefficients", builder)?.reshaped(&[class_count - 1, count])?;
    builder.reserve(&[class_count, class_count])?;
    let pairs = Vec::from_iter((0..class_count).flat_map(|a| (a + 1..class_count).map(move |b| (a, b))));
    let owners = Vec::from_iter(sizes.iter().enumerate().flat_map(|(class, size)| vec![class; *size]));
    let weights = builder.select(&coefficients, &[count, pairs.len()], 0.0, &|at| {
        let (vector, (a, b)) = (at / pairs.len(), pairs[at % pairs.len()]);
        let row = if owners[vector] == a { b - 1 } else { (owners[vector] == b).then_some(a)? };
        Some(row * count + vector)
    })?;
    let decisions = decisions(node, builder, &similarities, &weights)?;
    let (runs, shape) = ((pairs.len(), class_count), [decisions.shape[0], class_count]);
    let votes = builder.map_runs(&decisions, runs, Element::Int, &shape, move |decisions, votes| {
        votes.fill(0.0);
        for (decision, (a, b)) in decisions.iter().zip(&pairs) {
            votes[*if *decision > 0.0 { a } else { b }] += truth(true, *decision, 0.0);
        }
    })?;
    let label = scores::label(builder, &classes, &votes)?;
    Ok(vec![
        label,
        if class_count == 2 { scores::both_classes(builder, &decisions, 0.0)? } else { decisions },
    ])
}
