//! Nearest-neighbour and linear resizing, one axis after another.

use contextor_sdk::{Result, bail};

use super::elementwise::arithmetic;
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor, dimension};

pub fn resize(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let mut x = node.numbers(0)?.clone();
    let is_early = node.opset < 11 || node.operator() == "Upsample";
    let scales = node.constant(if is_early { 1 } else { 2 })?.unwrap_or_default();
    let sizes = node.constant(3)?.unwrap_or_default();
    let axes =
        node.attribute("axes").map_or_else(|| (0..x.rank() as i64).collect(), |axes| axes.ints.clone());
    if scales.len().max(sizes.len()) != axes.len() || scales.len().min(sizes.len()) != 0 || x.size() == 0 {
        bail!("it needs values to resize, and either a scale or a size for each axis");
    }
    if node.flag("antialias") {
        bail!("`antialias` is not supported");
    }
    node.choice("keep_aspect_ratio_policy", &["stretch"])?;
    let is_linear = node.choice("mode", &["nearest", "linear"])? == "linear";
    let transforms =
        ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "tf_half_pixel_for_nn"];
    let transform =
        if is_early { "asymmetric" } else { node.choice("coordinate_transformation_mode", &transforms)? };
    let rounding =
        node.choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?;
    for (at, axis) in axes.iter().enumerate() {
        let axis = x.axis(*axis)?;
        // In `f32`, as in onnxruntime, so that a coordinate between two values rounds the same way.
        let length = x.shape[axis] as f32;
        let (scale, size) = match sizes.get(at) {
            Some(size) => (*size as f32 / length, dimension(*size as i64)?),
            None => (scales[at] as f32, dimension((scales[at] as f32 * length) as i64)?),
        };
        if size == 0 {
            bail!("axis {axis} would have no values");
        } else if scale == 1.0 {
            continue;
        }
        let coordinate = |at: usize| {
            let coordinate = match transform {
                "align_corners" | "pytorch_half_pixel" if size == 1 => 0.0,
                "align_corners" => at as f32 * (length - 1.0) / (size - 1) as f32,
                "asymmetric" => at as f32 / scale,
                "tf_half_pixel_for_nn" => (at as f32 + 0.5) / scale,
                _ => (at as f32 + 0.5) / scale - 0.5,
            };
            coordinate.clamp(0.0, length - 1.0)
        };
        let nearest = |at| match rounding {
            _ if is_early && scale < 1.0 => coordinate(at).ceil(),
            _ if is_early => coordinate(at).floor(),
            "floor" => coordinate(at).floor(),
            "ceil" => coordinate(at).ceil(),
            "round_prefer_ceil" => coordinate(at).round(),
            _ => (coordinate(at) - 0.5).ceil(),
        };
        x = match is_linear {
            true => interpolate(builder, &x, axis, size, &coordinate)?,
            false => builder.take(&x, axis, size, &|at| nearest(at) as usize)?,
        };
    }
    Ok(x)
}

fn interpolate(
    builder: &mut Builder,
    x: &Tensor,
    axis: usize,
    size: usize,
    coordinate: &dyn Fn(usize) -> f32,
) -> Result<Tensor> {
    let low = builder.take(x, axis, size, &|at| coordinate(at) as usize)?;
    let high = builder.take(x, axis, size, &|at| coordinate(at).ceil() as usize)?;
    let mut shape = vec![1; x.rank()];
    shape[axis] = size;
    let shares = Tensor::list(Element::Float, (0..size).map(|at| coordinate(at).fract().into()).collect());
    let rise = arithmetic(builder, "Sub", &high, &low)?;
    let rise = arithmetic(builder, "Mul", &rise, &shares.reshaped(&shape)?)?;
    arithmetic(builder, "Add", &low, &rise)
}
