//! Matrix products.

use std::cell::RefCell;
use std::ops::{Add, Mul};

use contextor_sdk::{Result, bail};

use super::elementwise::arithmetic;
use crate::builder::Builder;
use crate::node::Node;
use crate::program::{Kernel, Operands};
use crate::tensor::{Element, Tensor, broadcast_shape};

/// The part of the output whose sums fit in registers.
const TILE_ROWS: usize = 4;
const TILE_COLUMNS: usize = 8;

trait Number: Copy + Default + Add<Output = Self> + Mul<Output = Self> + Into<f64> + 'static {
    fn narrow(value: f64) -> Self;
}

impl Number for f32 {
    fn narrow(value: f64) -> f32 {
        value as f32
    }
}

impl Number for f64 {
    fn narrow(value: f64) -> f64 {
        value
    }
}

/// `count` products of a `rows` × `depth` matrix and a `depth` × `columns` one.
#[derive(Clone, Copy)]
struct Sizes {
    count: usize,
    rows: usize,
    depth: usize,
    columns: usize,
}

/// Lays out the right-hand matrices in the order in which tiles read them.
fn pack<T: Number>(matrices: &[f64], Sizes { depth, columns, .. }: Sizes) -> Vec<[T; TILE_COLUMNS]> {
    let mut packed = Vec::new();
    for matrix in matrices.chunks_exact(depth * columns) {
        for first in (0..columns).step_by(TILE_COLUMNS) {
            let part =
                |row: &[f64]| std::array::from_fn(|at| T::narrow(*row.get(first + at).unwrap_or(&0.0)));
            packed.extend(matrix.chunks_exact(columns).map(part));
        }
    }
    packed
}

/// Each sum runs in the same order whatever `ROWS` is, so a row's result does not depend on its batch.
#[inline(always)]
fn multiply_rows<T: Number, const ROWS: usize>(a: &[T], b: &[[T; TILE_COLUMNS]], output: &mut [f64]) {
    let (depth, columns) = (a.len() / ROWS, output.len() / ROWS);
    let a: [&[T]; ROWS] = std::array::from_fn(|row| &a[row * depth..][..depth]);
    for (tile, b) in b.chunks_exact(depth).enumerate() {
        let mut sums = [[T::default(); TILE_COLUMNS]; ROWS];
        for (at, b) in b.iter().enumerate() {
            for (sums, a) in sums.iter_mut().zip(a) {
                *sums = std::array::from_fn(|column| sums[column] + a[at] * b[column]);
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            let output = &mut output[row * columns..][tile * TILE_COLUMNS..columns];
            output.iter_mut().zip(sums).for_each(|(output, sum)| *output = (*sum).into());
        }
    }
}

fn multiply<T: Number>(
    a: &[T],
    b: &[[T; TILE_COLUMNS]],
    output: &mut [f64],
    Sizes { depth, columns, .. }: Sizes,
) {
    for (a, output) in a.chunks(TILE_ROWS * depth).zip(output.chunks_mut(TILE_ROWS * columns)) {
        if a.len() == TILE_ROWS * depth {
            multiply_rows::<T, TILE_ROWS>(a, b, output);
        } else {
            let rows = a.chunks_exact(depth).zip(output.chunks_exact_mut(columns));
            rows.for_each(|(a, output)| multiply_rows::<T, 1>(a, b, output));
        }
    }
}

/// Without `weights`, the right-hand matrices are the second operand.
fn kernel<T: Number>(weights: Option<&[f64]>, sizes: Sizes) -> Kernel {
    let Sizes { count, rows, depth, columns } = sizes;
    let (weights, narrowed) = (weights.map(|weights| pack::<T>(weights, sizes)), RefCell::new(Vec::new()));
    Box::new(move |operands: Operands, output: &mut [f64]| {
        let mut a = narrowed.borrow_mut();
        a.clear();
        a.extend(operands.get(0).values.iter().map(|value| T::narrow(*value)));
        if let (Some(weights), 1) = (&weights, count) {
            return multiply(&a, weights, output, sizes);
        }
        let mut pairs = a.chunks_exact(rows * depth).cycle().zip(output.chunks_exact_mut(rows * columns));
        for row in 0..operands.rows {
            let b = match &weights {
                Some(weights) => weights,
                None => &pack(operands.get(1).row(row), sizes),
            };
            for (b, (a, output)) in b.chunks_exact(b.len() / count).zip(&mut pairs) {
                multiply(a, b, output, sizes);
            }
        }
    })
}

/// As NumPy's `matmul`.
pub fn product(builder: &mut Builder, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (a_stack, rows, depth) = match &a.shape[..] {
        [stack @ .., rows, depth] => (stack, Some(*rows), *depth),
        _ => (&[][..], None, a.size()),
    };
    let (b_stack, b_depth, columns) = match &b.shape[..] {
        [stack @ .., depth, columns] => (stack, *depth, Some(*columns)),
        _ => (&[][..], b.size(), None),
    };
    if depth != b_depth || a.size() == 0 || b.size() == 0 {
        bail!("shapes {:?} and {:?} cannot be multiplied", a.shape, b.shape);
    }
    let stack = broadcast_shape(a_stack, b_stack)?;
    let shape = [&stack, rows.as_slice(), columns.as_slice()].concat();
    let (count, rows, columns) = (stack.iter().product(), rows.unwrap_or(1), columns.unwrap_or(1));
    let (sizes, a, b) = if b_stack.is_empty() {
        (Sizes { count: 1, rows: count * rows, depth, columns }, a.clone(), b.clone())
    } else {
        let a = builder.expand(a, &[&stack[..], &[rows, depth]].concat())?;
        let b = builder.expand(b, &[&stack[..], &[depth, columns]].concat())?;
        (Sizes { count, rows, depth, columns }, a, b)
    };
    builder.spend(a.size(), columns)?;
    // The packed matrices.
    builder.reserve(&[sizes.count, depth, columns.next_multiple_of(TILE_COLUMNS)])?;
    let kernel = match a.element {
        Element::Float => kernel::<f32>(b.values(), sizes),
        _ => kernel::<f64>(b.values(), sizes),
    };
    let inputs = [&a, &b];
    builder.step(&inputs[..if b.values().is_some() { 1 } else { 2 }], a.element, &shape, kernel)
}

pub fn matmul(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    product(builder, node.numbers(0)?, node.numbers(1)?)
}

pub fn gemm(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let order = |name| if node.flag(name) { [1, 0] } else { [0, 1] };
    let a = builder.transpose(node.numbers(0)?, &order("transA"))?;
    let b = builder.transpose(node.numbers(1)?, &order("transB"))?;
    let scaled = |builder: &mut Builder, x: &Tensor, name| match node.float(name, 1.0) {
        1.0 => Ok(x.clone()),
        factor => arithmetic(builder, "Mul", x, &Tensor::scalar(x.element, factor)),
    };
    let result = product(builder, &a, &b)?;
    let result = scaled(builder, &result, "alpha")?;
    let Some(bias) = node.optional(2) else { return Ok(result) };
    let bias = scaled(builder, bias, "beta")?;
    arithmetic(builder, "Add", &result, &bias)
}
