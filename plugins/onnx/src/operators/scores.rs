//! From a model's raw scores to its probabilities and its label.

use contextor_sdk::{Result, bail};

use super::elementwise::{convert, sigmoid};
use super::indexing::pick;
use super::normalization::softmax_of;
use super::reduce::{along, best_position};
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor};

pub fn post_transform(node: &Node) -> Result<&'static str> {
    node.choice("post_transform", &["NONE", "LOGISTIC", "SOFTMAX"])
}

/// `scores` is a matrix.
pub fn transform(node: &Node, builder: &mut Builder, scores: &Tensor) -> Result<Tensor> {
    let width = scores.shape[1];
    match post_transform(node)? {
        "LOGISTIC" => builder.map(scores, Element::Float, sigmoid),
        "SOFTMAX" => builder.map_runs(scores, (width, width), Element::Float, &scores.shape, softmax_of),
        _ => convert(builder, scores, Element::Float),
    }
}

/// Turns one column of scores for the second class into a column for each class, which add up to `total`.
pub fn both_classes(builder: &mut Builder, scores: &Tensor, total: f64) -> Result<Tensor> {
    builder.map_runs(scores, (1, 2), scores.element, &[scores.shape[0], 2], move |score, output| {
        (output[0], output[1]) = (total - score[0], score[0]);
    })
}

pub fn classes(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let classes = node.required_list("classlabels", builder)?;
    builder.classes = Some(classes.clone());
    Ok(classes)
}

/// The class with the first of the highest scores.
pub fn label(builder: &mut Builder, classes: &Tensor, scores: &Tensor) -> Result<Tensor> {
    if scores.shape[1] != classes.size() {
        bail!("it has {} classes, but scores for {}", classes.size(), scores.shape[1]);
    }
    let best = along(builder, scores, &[1], false, Element::Int, |run| best_position(run, |a, b| a > b))?;
    pick(builder, classes, 0, &best)
}

/// The scores stay a tensor, and the labels name their fields.
pub fn zip_map(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (classes, scores) = (classes(node, builder)?, node.features()?);
    if scores.shape[1] != classes.size() {
        bail!("it has {} classes, but scores for {}", classes.size(), scores.shape[1]);
    }
    Ok(scores)
}
