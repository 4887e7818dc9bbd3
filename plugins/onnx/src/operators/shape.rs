//! Constants, and operators that read or change a tensor's shape.

use contextor_sdk::{Result, bail};

use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor, broadcast_shape, dimension, dimensions, position, size_of};

pub fn constant(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    Ok(match (node.list("value", builder)?, node.attribute("value_int"), node.attribute("value_float")) {
        (Some(tensor), ..) => tensor,
        (_, Some(value), _) => Tensor::scalar(Element::Int, value.int as f64),
        (_, _, Some(value)) => Tensor::scalar(Element::Float, value.float.into()),
        _ => Tensor::list(Element::Int, Vec::new()),
    })
}

pub fn constant_of_shape(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let value = node.list("value", builder)?.unwrap_or(Tensor::scalar(Element::Float, 0.0));
    builder.expand(&value.reshaped(&[])?, &dimensions(&node.required_setting("shape", 0)?)?)
}

pub fn identity(node: &Node, _: &mut Builder) -> Result<Tensor> {
    if node.constant(2)?.is_some_and(|training| training != [0.0]) {
        bail!("it is in training mode; export the model for inference");
    }
    node.input(0).cloned()
}

pub fn shape(node: &Node, _: &mut Builder) -> Result<Tensor> {
    let shape = &node.input(0)?.shape;
    let rank = shape.len() as i64;
    let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let dims = shape.iter().take(bound(node.int("end", rank))).skip(bound(node.int("start", 0)));
    Ok(Tensor::list(Element::Int, dims.map(|dim| *dim as f64).collect()))
}

pub fn reshape(node: &Node, _: &mut Builder) -> Result<Tensor> {
    let (x, wanted) = (node.input(0)?, node.required_setting("shape", 1)?);
    let size = |(axis, size): (usize, &i64)| match size {
        -1 => Ok(1),
        0 if !node.flag("allowzero") && axis < x.rank() => Ok(x.shape[axis]),
        _ => dimension(*size),
    };
    let mut shape = wanted.iter().enumerate().map(size).collect::<Result<Vec<_>>>()?;
    if let Some(free) = wanted.iter().position(|size| *size == -1) {
        shape[free] = x.size() / size_of(&shape)?.max(1);
    }
    x.reshaped(&shape)
}

pub fn flatten(node: &Node, _: &mut Builder) -> Result<Tensor> {
    let (x, axis) = (node.input(0)?, node.int("axis", 1));
    let (outer, inner) = x.shape.split_at(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
    x.reshaped(&[outer.iter().product(), inner.iter().product()])
}

pub fn squeeze(node: &Node, _: &mut Builder) -> Result<Tensor> {
    let x = node.input(0)?;
    let axes: Vec<usize> = match node.setting("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes.iter().map(|axis| x.axis(*axis)).collect::<Result<_>>()?,
        None => (0..x.rank()).filter(|axis| x.shape[*axis] == 1).collect(),
    };
    x.reshaped(&Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis])))
}

pub fn unsqueeze(node: &Node, _: &mut Builder) -> Result<Tensor> {
    let (x, axes) = (node.input(0)?, node.required_setting("axes", 1)?);
    let mut shape = vec![None; x.rank() + axes.len()];
    for axis in &axes {
        match position(*axis, shape.len()) {
            Some(at) if shape[at].is_none() => shape[at] = Some(1),
            _ => bail!("axis {axis} cannot be added"),
        }
    }
    let mut own = x.shape.iter().copied();
    x.reshaped(&Vec::from_iter(shape.into_iter().filter_map(|added| added.or_else(|| own.next()))))
}

pub fn transpose(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.input(0)?;
    let order = match node.ints("perm") {
        [] => (0..x.rank()).rev().collect(),
        order => dimensions(order)?,
    };
    builder.transpose(x, &order)
}

pub fn expand(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.input(0)?;
    builder.expand(x, &broadcast_shape(&x.shape, &dimensions(&node.required_setting("shape", 1)?)?)?)
}
