//! Operators that pick, join or repeat values.

use contextor_sdk::{Result, bail};

use crate::builder::Builder;
use crate::node::Node;
use crate::program::Operands;
use crate::tensor::{MAX_VALUES, Tensor, dimension, dimensions, position};

pub fn concat(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let axis = node.input(0)?.axis(node.int("axis", 1))?;
    concatenate(builder, &Vec::from_iter(node.inputs.iter().flatten()), axis)
}

/// There must be a first part, and it must have the axis.
pub fn concatenate(builder: &mut Builder, parts: &[&Tensor], axis: usize) -> Result<Tensor> {
    let (first, mut shape) = (parts[0], parts[0].shape.clone());
    for part in &parts[1..] {
        if part.rank() != first.rank()
            || (0..first.rank()).any(|at| at != axis && part.shape[at] != shape[at])
        {
            bail!("shapes {:?} and {:?} cannot be joined along axis {axis}", first.shape, part.shape);
        }
        shape[axis] = shape[axis].saturating_add(part.shape[axis]);
    }
    let parts: Vec<&Tensor> = parts.iter().copied().filter(|part| part.size() > 0).collect();
    if let [only] = parts[..] {
        return only.reshaped(&shape);
    }
    let blocks: usize = shape[..axis].iter().product();
    let kernel = move |operands: Operands, output: &mut [f64]| {
        let (block_size, mut start) = (output.len() / operands.rows / blocks, 0);
        for part in (0..operands.inputs.len()).map(|input| operands.get(input)) {
            let length = part.size / blocks;
            for (block, values) in
                output.chunks_exact_mut(block_size).zip(part.values.chunks_exact(length).cycle())
            {
                match values {
                    [value] => block[start] = *value,
                    _ => block[start..][..length].copy_from_slice(values),
                }
            }
            start += length;
        }
    };
    builder.step(&parts, first.element, &shape, Box::new(kernel))
}

pub fn gather(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.input(0)?;
    pick(builder, x, x.axis(node.int("axis", 0))?, node.numbers(1)?)
}

pub fn extract_features(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, indices) = (node.input(0)?, node.numbers(1)?.flattened());
    if x.rank() != 1 {
        return pick(builder, x, x.axis(-1)?, &indices);
    }
    // This is how skl2onnx turns the best score's position into a label.
    if x.values().is_some() && indices.values().is_none() {
        builder.classes = Some(x.clone());
    }
    pick(builder, x, 0, &indices)?.reshaped(&[1, indices.size()])
}

pub fn pick(builder: &mut Builder, x: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    let (length, inner) = (x.shape[axis], x.stride(axis));
    let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
    let find = move |index: f64| position(index as i64, length).filter(|_| !index.is_nan());
    if let Some(indices) = indices.values() {
        builder.spend(indices.len(), 1)?;
        if let Some(index) = indices.iter().find(|index| find(**index).is_none()) {
            bail!("index {index} is outside axis {axis}, which has {length} values");
        }
        return builder.take(x, axis, indices.len(), &|at| find(indices[at]).unwrap_or(0))?.reshaped(&shape);
    }
    let kernel = move |operands: Operands, output: &mut [f64]| {
        let (x, indices, mut runs) = (operands.get(0), operands.get(1), output.chunks_exact_mut(inner));
        for row in 0..operands.rows {
            for block in x.row(row).chunks_exact(length * inner) {
                for (index, run) in indices.row(row).iter().zip(&mut runs) {
                    match find(*index) {
                        Some(at) => run.copy_from_slice(&block[at * inner..][..inner]),
                        None => run.fill(f64::NAN),
                    }
                }
            }
        }
    };
    builder.step(&[x, indices], x.element, &shape, Box::new(kernel))
}

pub fn slice(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let mut x = node.input(0)?.clone();
    let (starts, ends) = (node.required_setting("starts", 1)?, node.required_setting("ends", 2)?);
    let axes = node.setting("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = node.setting("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [&ends, &axes, &steps].iter().any(|list| list.len() != starts.len()) || steps.contains(&0) {
        bail!("it needs a start, an end and a step other than 0 for each axis");
    }
    for (at, axis) in axes.iter().enumerate() {
        let axis = x.axis(*axis)?;
        let (length, step) = (x.shape[axis] as i64, steps[at].clamp(-(MAX_VALUES as i64), MAX_VALUES as i64));
        let bound =
            |index: i64, least, most| (if index < 0 { index + length } else { index }).max(least).min(most);
        let (start, end) = match step {
            1.. => (bound(starts[at], 0, length), bound(ends[at], 0, length)),
            _ => (bound(starts[at], 0, length - 1), bound(ends[at], -1, length - 1)),
        };
        let count = ((end - start + step - step.signum()) / step).max(0) as usize;
        x = builder.take(&x, axis, count, &|at| (start + at as i64 * step) as usize)?;
    }
    Ok(x)
}

pub fn split(node: &Node, builder: &mut Builder) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let axis = x.axis(node.int("axis", 0))?;
    let (length, count) = (x.shape[axis], node.stored.outputs.len());
    let sizes = match node.setting("split", 1)? {
        Some(sizes) => dimensions(&sizes)?,
        None => {
            let each = length.div_ceil(count.max(1));
            (0..count).map(|part| each.min(length.saturating_sub(part * each))).collect()
        }
    };
    if sizes.len() != count || sizes.iter().copied().fold(0, usize::saturating_add) != length {
        bail!("{length} values cannot be split into {count} parts of {sizes:?}");
    }
    let mut end = 0;
    let part = |size: usize| {
        end += size;
        builder.take(x, axis, size, &|at| end - size + at)
    };
    sizes.into_iter().map(part).collect()
}

pub fn tile(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, repeats) = (node.input(0)?, dimensions(&node.required_setting("repeats", 1)?)?);
    if repeats.len() != x.rank() {
        bail!("it needs one number of repeats for each axis");
    }
    let shape = Vec::from_iter(x.shape.iter().zip(repeats).map(|(size, times)| size.saturating_mul(times)));
    builder.select_by_axis(x, &shape, 0.0, &|axis, at| Some(at % x.shape[axis] * x.stride(axis)))
}

pub fn pad(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, pads) = (node.numbers(0)?, node.required_setting("pads", 1)?);
    let mode = node.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    let fill = node.constant(2)?.and_then(<[f64]>::first).copied().unwrap_or(node.float("value", 0.0));
    let axes = node.setting("axes", 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    if pads.len() != 2 * axes.len() || x.size() == 0 {
        bail!("it needs values to pad, and two pads for each axis");
    }
    let (mut shape, mut before) = (x.shape.clone(), vec![0; x.rank()]);
    for (at, axis) in axes.iter().enumerate() {
        let axis = x.axis(*axis)?;
        before[axis] = pads[at];
        shape[axis] =
            dimension(pads[at].saturating_add(pads[at + axes.len()]).saturating_add(shape[axis] as i64))?;
    }
    builder.select_by_axis(x, &shape, fill, &|axis, at| {
        let (length, at) = (x.shape[axis] as i64, (at as i64).saturating_sub(before[axis]));
        let from = match mode {
            "edge" => at.clamp(0, length - 1),
            "wrap" => at.rem_euclid(length),
            "reflect" => length - 1 - (at.rem_euclid((2 * length - 2).max(1)) - (length - 1)).abs(),
            _ => at,
        };
        (0..length).contains(&from).then(|| from as usize * x.stride(axis))
    })
}
