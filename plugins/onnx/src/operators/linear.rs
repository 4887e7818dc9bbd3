//! Linear models.

use contextor_sdk::{Result, bail};

use super::elementwise::{arithmetic, convert};
use super::matmul::product;
use super::scores;
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor, dimension};

fn weighted_sums(node: &Node, builder: &mut Builder, count: usize) -> Result<Tensor> {
    let (x, weights) = (node.features()?, node.required_list("coefficients", builder)?);
    let width = x.shape[1];
    if weights.size() != count.saturating_mul(width) {
        bail!("it has {} coefficients, but needs {width} for each of {count} outputs", weights.size());
    }
    let x = convert(builder, &x, Element::Float)?;
    let weights = builder.transpose(&weights.reshaped(&[count, width])?, &[1, 0])?;
    let sums = product(builder, &x, &weights)?;
    match node.list("intercepts", builder)? {
        Some(intercepts) => arithmetic(builder, "Add", &sums, &intercepts.reshaped(&[count])?),
        None => Ok(sums),
    }
}

pub fn regressor(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    node.choice("post_transform", &["NONE"])?;
    weighted_sums(node, builder, dimension(node.int("targets", 1))?)
}

pub fn classifier(node: &Node, builder: &mut Builder) -> Result<Vec<Tensor>> {
    let classes = scores::classes(node, builder)?;
    let sums = weighted_sums(node, builder, classes.size())?;
    Ok(vec![scores::label(builder, &classes, &sums)?, scores::transform(node, builder, &sums)?])
}
