//! Forests and boosted trees, as regressors and as classifiers.

use contextor_sdk::{Result, bail};

use super::elementwise::arithmetic;
use super::ensemble::Ensemble;
use super::scores;
use crate::builder::Builder;
use crate::node::Node;
use crate::program::Operands;
use crate::tensor::{Element, Tensor, dimension};

fn sums(builder: &mut Builder, x: &Tensor, ensemble: Ensemble, outputs: usize) -> Result<Tensor> {
    let precision = if x.element == Element::Double { Element::Double } else { Element::Float };
    let features = x.shape[1];
    let kernel = move |operands: Operands, output: &mut [f64]| {
        ensemble.evaluate(operands.get(0).values, features, precision, output);
    };
    builder.step(&[x], precision, &[x.shape[0], outputs], Box::new(kernel))
}

fn add_base_values(node: &Node, builder: &mut Builder, sums: Tensor) -> Result<Tensor> {
    let Some(mut base) = node.list("base_values", builder)?.map(|base| base.flattened()) else {
        return Ok(sums);
    };
    // A binary classifier's one score is for its second class.
    if (base.size(), sums.shape[1]) == (2, 1) {
        base = builder.take(&base, 0, 1, &|_| 1)?;
    }
    if base.size() != sums.shape[1] {
        bail!("it has {} base values for {} outputs", base.size(), sums.shape[1]);
    }
    arithmetic(builder, "Add", &sums, &base)
}

pub fn regressor(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, outputs) = (node.features()?, dimension(node.int("n_targets", 1))?);
    let ensemble = Ensemble::read(node, builder, "target", x.shape[1], outputs)?;
    let count = Tensor::scalar(Element::Int, ensemble.trees() as f64);
    let mut sums = sums(builder, &x, ensemble, outputs)?;
    if node.choice("aggregate_function", &["SUM", "AVERAGE"])? == "AVERAGE" {
        sums = arithmetic(builder, "Div", &sums, &count)?;
    }
    if outputs == 1 {
        // Runtimes disagree on what a transform does to one score.
        node.choice("post_transform", &["NONE"])?;
    }
    let sums = add_base_values(node, builder, sums)?;
    scores::transform(node, builder, &sums)
}

pub fn classifier(node: &Node, builder: &mut Builder) -> Result<Vec<Tensor>> {
    let (x, classes) = (node.features()?, scores::classes(node, builder)?);
    let mut ensemble = Ensemble::read(node, builder, "class", x.shape[1], classes.size())?;
    let weights = &mut ensemble.weights;
    let has_one_score = classes.size() == 2 && weights.iter().all(|(class, _)| *class == weights[0].0);
    let is_probability =
        scores::post_transform(node)? == "NONE" && weights.iter().all(|(_, weight)| *weight >= 0.0);
    if has_one_score {
        weights.iter_mut().for_each(|(class, _)| *class = 0);
    }
    let sums = sums(builder, &x, ensemble, if has_one_score { 1 } else { classes.size() })?;
    let mut sums = add_base_values(node, builder, sums)?;
    if has_one_score {
        sums = scores::both_classes(builder, &sums, if is_probability { 1.0 } else { 0.0 })?;
    }
    Ok(vec![scores::label(builder, &classes, &sums)?, scores::transform(node, builder, &sums)?])
}
