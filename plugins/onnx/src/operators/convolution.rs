//! Convolution and pooling. Both gather the values under each position of the kernel, and then multiply or
//! reduce them.

use contextor_sdk::{Result, bail};

use super::elementwise::arithmetic;
use super::matmul::product;
use super::reduce::{along, max, sum};
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor, dimension, size_of};

/// How the kernel slides along one spatial axis.
struct Axis {
    input: i64,
    output: i64,
    kernel: i64,
    stride: i64,
    dilation: i64,
    before: i64,
    after: i64,
}

struct Geometry {
    axes: Vec<Axis>,
    transposed: bool,
    /// The sizes of the output's spatial axes.
    shape: Vec<usize>,
    positions: usize,
    taps: usize,
}

impl Geometry {
    fn new(node: &Node, x: &Tensor, kernel: &[i64]) -> Result<Self> {
        let rank = kernel.len();
        if rank == 0 || x.rank() != rank + 2 {
            bail!("a kernel of shape {kernel:?} needs an input with {} dimensions", rank + 2);
        }
        let setting = |name: &str, count: usize, at: usize, least: i64| match node.ints(name) {
            [] => Ok(least),
            list if list.len() == count && list[at] >= least => Ok(dimension(list[at])? as i64),
            list => bail!("`{name}` is {list:?}, but must be {count} numbers from {least} up"),
        };
        let auto_pad = node.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        let transposed = node.operator() == "ConvTranspose";
        let mut axes = Vec::new();
        for at in 0..rank {
            let (input, kernel) = (x.shape[at + 2] as i64, dimension(kernel[at])? as i64);
            let (stride, dilation) = (setting("strides", rank, at, 1)?, setting("dilations", rank, at, 1)?);
            let extent = (kernel - 1) * dilation + 1;
            let unpadded = (input - 1) * stride + extent + setting("output_padding", rank, at, 0)?;
            let wanted = node.ints("output_shape").iter().rev().nth(rank - 1 - at);
            let halves = |total: i64| {
                let (less, more) = (total.max(0) / 2, (total.max(0) + 1) / 2);
                if auto_pad == "SAME_UPPER" { (less, more) } else { (more, less) }
            };
            let (before, after) = match (wanted, auto_pad) {
                (Some(wanted), _) => halves(unpadded - dimension(*wanted)? as i64),
                (_, "NOTSET") => {
                    (setting("pads", 2 * rank, at, 0)?, setting("pads", 2 * rank, at + rank, 0)?)
                }
                (_, "VALID") => (0, 0),
                _ if transposed => halves(unpadded - input * stride),
                _ => halves((input - 1) / stride * stride + extent - input),
            };
            let room = input + before + after - extent;
            let output = if transposed {
                wanted.copied().unwrap_or(unpadded - before - after)
            } else if node.flag("ceil_mode") {
                // No window may start in the padding at the end.
                ((room + stride - 1).div_euclid(stride) + 1).min((input + before - 1) / stride + 1)
            } else {
                room.div_euclid(stride) + 1
            };
            if output < 1 || kernel < 1 {
                bail!("a kernel of {kernel} values does not fit axis {}, which has {input}", at + 2);
            }
            axes.push(Axis { input, output, kernel, stride, dilation, before, after });
        }
        let shape = axes.iter().map(|axis| dimension(axis.output)).collect::<Result<Vec<_>>>()?;
        let taps = size_of(&Vec::from_iter(axes.iter().map(|axis| axis.kernel as usize)))?;
        Ok(Geometry { positions: size_of(&shape)?, taps, axes, transposed, shape })
    }

    /// Where in one channel of the input a tap of the kernel is, for a position of the output. With `padded`,
    /// the padding counts as input.
    fn source(&self, position: usize, tap: usize, padded: bool) -> Option<usize> {
        let (mut position, mut tap, mut source, mut stride) = (position as i64, tap as i64, 0, 1);
        for axis in self.axes.iter().rev() {
            let (own, reach) = (position % axis.output, tap % axis.kernel * axis.dilation);
            let at = if self.transposed {
                Some(own + axis.before - reach).filter(|at| at % axis.stride == 0)? / axis.stride
            } else {
                own * axis.stride + reach - axis.before
            };
            let inside = if padded { -axis.before..axis.input + axis.after } else { 0..axis.input };
            source += inside.contains(&at).then_some(at)? * stride;
            (position, tap, stride) = (position / axis.output, tap / axis.kernel, stride * axis.input);
        }
        Some(source as usize)
    }
}

pub fn conv(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, weights, groups) = (node.numbers(0)?, node.numbers(1)?, dimension(node.int("group", 1))?);
    let [first, second, kernel @ ..] = &weights.shape[..] else {
        bail!("the weights have too few dimensions")
    };
    let geometry = Geometry::new(node, x, &Vec::from_iter(kernel.iter().map(|size| *size as i64)))?;
    let Geometry { positions, taps, transposed, .. } = geometry;
    if groups == 0 || first % groups != 0 || weights.size() == 0 {
        bail!("the weights cannot be divided into {groups} groups");
    }
    let (channels, filters) = if transposed { (first / groups, *second) } else { (*second, first / groups) };
    if x.shape[1] != groups * channels {
        bail!("the weights are for {} channels, but the input has {}", groups * channels, x.shape[1]);
    }
    let (batch, depth, channel_size) = (x.shape[0], channels * taps, x.stride(1));
    let patches = builder.select(x, &[batch, groups, positions, depth], 0.0, &|at| {
        let channel = at / depth / positions * channels + at % depth / taps;
        Some(channel * channel_size + geometry.source(at / depth % positions, at % taps, false)?)
    })?;
    let matrices = if transposed {
        builder.transpose(&weights.reshaped(&[groups, channels, filters, taps])?, &[0, 1, 3, 2])?
    } else {
        builder.transpose(&weights.reshaped(&[groups, filters, depth])?, &[0, 2, 1])?
    };
    let mut result = product(builder, &patches, &matrices.reshaped(&[groups, depth, filters])?)?;
    if let Some(bias) = node.optional(2) {
        result = arithmetic(builder, "Add", &result, &bias.reshaped(&[groups, 1, filters])?)?;
    }
    builder
        .transpose(&result, &[0, 1, 3, 2])?
        .reshaped(&[&[batch, groups * filters], &geometry.shape[..]].concat())
}

pub fn pool(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.numbers(0)?;
    let geometry = Geometry::new(node, x, node.ints("kernel_shape"))?;
    let (Geometry { positions, taps, .. }, is_max) = (&geometry, node.operator() == "MaxPool");
    let (fill, channel_size) = (if is_max { f64::NEG_INFINITY } else { 0.0 }, x.stride(1));
    let patches = builder.select(x, &[x.shape[0] * x.shape[1], *positions, *taps], fill, &|at| {
        Some(
            at / taps / positions * channel_size
                + geometry.source(at / taps % positions, at % taps, false)?,
        )
    })?;
    let result = if is_max {
        along(builder, &patches, &[2], false, x.element, max)?
    } else {
        builder.spend(*positions, *taps)?;
        let padded = node.flag("count_include_pad");
        let count = |at| (0..*taps).filter_map(|tap| geometry.source(at, tap, padded)).count() as f64;
        let sums = along(builder, &patches, &[2], false, x.element, sum)?;
        arithmetic(builder, "Div", &sums, &Tensor::list(Element::Int, (0..*positions).map(count).collect()))?
    };
    result.reshaped(&[&x.shape[..2], &geometry.shape[..]].concat())
}
