//! Collects a program's steps, folds those whose inputs are constant, and keeps the model within the limits.

use std::collections::BTreeMap;

use contextor_sdk::{Result, bail};

use crate::program::{Kernel, Operands, Program, Step};
use crate::tensor::{Element, MAX_VALUES, Source, Tensor, size_of};

const MAX_OPERATIONS: u64 = 50_000_000;

#[derive(Default)]
pub struct Texts {
    pub all: Vec<String>,
    positions: BTreeMap<String, usize>,
}

impl Texts {
    pub fn intern(&mut self, text: &[u8]) -> f64 {
        let position =
            self.positions.entry(String::from_utf8_lossy(text).into()).or_insert_with_key(|text| {
                self.all.push(text.clone());
                self.all.len() - 1
            });
        *position as f64
    }

    /// A text that the model does not know equals none that it does.
    pub fn find(&self, text: &str) -> f64 {
        self.positions.get(text).map_or(-1.0, |position| *position as f64)
    }
}

#[derive(Default)]
pub struct Builder {
    steps: Vec<Step>,
    values: usize,
    operations: u64,
    pub texts: Texts,
    /// The labels of the last classifier, in the order of its scores.
    pub classes: Option<Tensor>,
}

impl Builder {
    /// What [`Program::run`] is given for each row.
    pub fn input(size: usize) -> Tensor {
        Tensor { element: Element::Double, shape: vec![size], source: Source::Buffer(0) }
    }

    pub fn finish(self, input: &Tensor, result: Tensor) -> (Program, Texts) {
        (Program::new(input.size(), self.steps, result), self.texts)
    }

    /// Counts a tensor against the limit, before it is allocated.
    pub fn reserve(&mut self, shape: &[usize]) -> Result<usize> {
        let size = size_of(shape)?;
        self.values += size;
        if self.values > MAX_VALUES {
            bail!("the model's tensors are over the limit of {MAX_VALUES} values; train a smaller model");
        }
        Ok(size)
    }

    /// Counts `times` × `each` operations for a row against the limit.
    pub fn spend(&mut self, times: usize, each: usize) -> Result<()> {
        self.operations = self.operations.saturating_add((times as u64).saturating_mul(each as u64));
        if self.operations > MAX_OPERATIONS {
            bail!("the model is over the limit of {MAX_OPERATIONS} operations a row; train a smaller model");
        }
        Ok(())
    }

    /// A kernel never sees an empty input or output.
    pub fn step(
        &mut self,
        inputs: &[&Tensor],
        element: Element,
        shape: &[usize],
        kernel: Kernel,
    ) -> Result<Tensor> {
        let size = self.reserve(shape)?;
        if size == 0 {
            return Tensor::list(element, Vec::new()).reshaped(shape);
        }
        for input in inputs {
            if input.size() == 0 {
                bail!("an input is empty");
            }
            self.spend(input.size(), 1)?;
        }
        let inputs: Vec<Tensor> = inputs.iter().copied().cloned().collect();
        if inputs.iter().all(|input| input.values().is_some()) {
            let mut values = vec![0.0; size];
            kernel(Operands { inputs: &inputs, buffers: &[], rows: 1 }, &mut values);
            return Tensor::list(element, values).reshaped(shape);
        }
        let output = self.steps.len() + 1;
        self.steps.push(Step { inputs, output, size, kernel });
        Ok(Tensor { element, shape: shape.into(), source: Source::Buffer(output) })
    }

    /// Turns each run of `from` values into a run of `to` values.
    pub fn map_runs(
        &mut self,
        x: &Tensor,
        (from, to): (usize, usize),
        element: Element,
        shape: &[usize],
        function: impl Fn(&[f64], &mut [f64]) + 'static,
    ) -> Result<Tensor> {
        let kernel = move |operands: Operands, output: &mut [f64]| {
            let runs = operands.get(0).values.chunks_exact(from).zip(output.chunks_exact_mut(to));
            runs.for_each(|(input, output)| function(input, output));
            element.round(output);
        };
        self.step(&[x], element, shape, Box::new(kernel))
    }

    pub fn map(
        &mut self,
        x: &Tensor,
        element: Element,
        function: impl Fn(f64) -> f64 + 'static,
    ) -> Result<Tensor> {
        let kernel = move |operands: Operands, output: &mut [f64]| {
            output.iter_mut().zip(operands.get(0).values).for_each(|(output, x)| *output = function(*x));
            element.round(output);
        };
        self.step(&[x], element, &x.shape, Box::new(kernel))
    }

    /// Takes each value of the output from the position in `x` that `source` gives, or else is `fill`.
    pub fn select(
        &mut self,
        x: &Tensor,
        shape: &[usize],
        fill: f64,
        source: &dyn Fn(usize) -> Option<usize>,
    ) -> Result<Tensor> {
        let size = size_of(shape)?;
        self.spend(size, 1)?;
        let sources: Vec<u32> = (0..size).map(|at| source(at).map_or(u32::MAX, |from| from as u32)).collect();
        if size == x.size() && sources.iter().copied().eq(0..size as u32) {
            return x.reshaped(shape);
        }
        let kernel = move |operands: Operands, output: &mut [f64]| {
            let x = operands.get(0);
            for (input, output) in x.values.chunks_exact(x.size).zip(output.chunks_exact_mut(size)) {
                for (output, from) in output.iter_mut().zip(&sources) {
                    *output = input.get(*from as usize).copied().unwrap_or(fill);
                }
            }
        };
        self.step(&[x], x.element, shape, Box::new(kernel))
    }

    /// As [`Self::select`], where the position in `x` is a sum of one `offset(axis, coordinate)` for each axis.
    pub fn select_by_axis(
        &mut self,
        x: &Tensor,
        shape: &[usize],
        fill: f64,
        offset: &dyn Fn(usize, usize) -> Option<usize>,
    ) -> Result<Tensor> {
        self.select(x, shape, fill, &|mut at| {
            let mut sum = 0;
            for (axis, size) in shape.iter().enumerate().rev() {
                sum += offset(axis, at % size)?;
                at /= size;
            }
            Some(sum)
        })
    }

    /// Replaces one axis by `size` of its own coordinates.
    pub fn take(
        &mut self,
        x: &Tensor,
        axis: usize,
        size: usize,
        from: &dyn Fn(usize) -> usize,
    ) -> Result<Tensor> {
        let mut shape = x.shape.clone();
        shape[axis] = size;
        self.select_by_axis(x, &shape, 0.0, &|own, at| {
            Some(x.stride(own) * if own == axis { from(at) } else { at })
        })
    }

    pub fn transpose(&mut self, x: &Tensor, order: &[usize]) -> Result<Tensor> {
        if order.len() != x.rank() || (0..x.rank()).any(|axis| !order.contains(&axis)) {
            bail!("{order:?} is not an order of {} axes", x.rank());
        }
        let shape: Vec<usize> = order.iter().map(|axis| x.shape[*axis]).collect();
        self.select_by_axis(x, &shape, 0.0, &|axis, at| Some(at * x.stride(order[axis])))
    }

    /// `x` must broadcast to `shape`.
    pub fn expand(&mut self, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        if x.size() == size_of(shape)? {
            return x.reshaped(shape);
        }
        self.select_by_axis(x, shape, 0.0, &|axis, at| {
            let own = (axis + x.rank()).checked_sub(shape.len()).filter(|own| x.shape[*own] != 1);
            Some(own.map_or(0, |own| at * x.stride(own)))
        })
    }
}
