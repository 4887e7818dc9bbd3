//! A planned model: a list of steps, each of which treats every row apart from the others.

use crate::tensor::{Source, Tensor};

/// How many values the buffers hold together, unless one row needs more.
const CHUNK_VALUES: usize = 1 << 16;
const MAX_CHUNK_ROWS: usize = 512;

/// Fills the output for all the rows of its operands.
pub type Kernel = Box<dyn Fn(Operands, &mut [f64])>;

pub struct Step {
    pub inputs: Vec<Tensor>,
    pub output: usize,
    /// The output's values for each row.
    pub size: usize,
    pub kernel: Kernel,
}

#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub inputs: &'a [Tensor],
    pub buffers: &'a [Vec<f64>],
    pub rows: usize,
}

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    /// One row after another. A constant has one row, which stands for all.
    pub values: &'a [f64],
    pub size: usize,
    stride: usize,
}

impl<'a> Operands<'a> {
    pub fn get(&self, input: usize) -> Operand<'a> {
        let size = self.inputs[input].size();
        match &self.inputs[input].source {
            Source::Constant(values) => Operand { values, size, stride: 0 },
            Source::Buffer(at) => {
                Operand { values: &self.buffers[*at][..size * self.rows], size, stride: size }
            }
        }
    }
}

impl<'a> Operand<'a> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [f64] {
        &self.values[row * self.stride..][..self.size]
    }
}

pub struct Program {
    steps: Vec<Step>,
    /// The first is the input's.
    buffers: Vec<Vec<f64>>,
    input_size: usize,
    result: [Tensor; 1],
    chunk_rows: usize,
}

impl Program {
    /// Step `n` writes buffer `n + 1`. This drops the steps that the result does not need, and has the others
    /// share buffers.
    pub fn new(input_size: usize, steps: Vec<Step>, mut result: Tensor) -> Self {
        let mut last_reader = last_readers(&steps, &result);
        let (mut assigned, mut sizes) = (vec![0; last_reader.len()], vec![input_size]);
        let (mut free, mut kept) = (Vec::new(), Vec::new());
        for mut step in steps {
            let own = step.output;
            if last_reader[own].is_none() {
                continue;
            }
            step.output = free.pop().unwrap_or(sizes.len());
            sizes.resize(sizes.len().max(step.output + 1), 0);
            sizes[step.output] = sizes[step.output].max(step.size);
            assigned[own] = step.output;
            for input in &mut step.inputs {
                if let Source::Buffer(at) = &mut input.source {
                    if last_reader[*at].take_if(|reader| *reader == own).is_some() {
                        free.push(assigned[*at]);
                    }
                    *at = assigned[*at];
                }
            }
            kept.push(step);
        }
        if let Source::Buffer(at) = &mut result.source {
            *at = assigned[*at];
        }
        let chunk_rows = (CHUNK_VALUES / sizes.iter().sum::<usize>()).clamp(1, MAX_CHUNK_ROWS);
        let buffers = sizes.iter().map(|size| vec![0.0; size * chunk_rows]).collect();
        Program { steps: kept, buffers, input_size, result: [result], chunk_rows }
    }

    /// Appends each row's result to `results`.
    pub fn run(&mut self, input: &[f64], results: &mut Vec<f64>) {
        for chunk in input.chunks(self.chunk_rows * self.input_size) {
            let rows = chunk.len() / self.input_size;
            self.buffers[0][..chunk.len()].copy_from_slice(chunk);
            for step in &self.steps {
                let mut output = std::mem::take(&mut self.buffers[step.output]);
                let operands = Operands { inputs: &step.inputs, buffers: &self.buffers, rows };
                (step.kernel)(operands, &mut output[..rows * step.size]);
                self.buffers[step.output] = output;
            }
            let result = Operands { inputs: &self.result, buffers: &self.buffers, rows }.get(0);
            (0..rows).for_each(|row| results.extend_from_slice(result.row(row)));
        }
    }
}

/// For each buffer, the output of the last step that reads it, or None if the result does not need it.
fn last_readers(steps: &[Step], result: &Tensor) -> Vec<Option<usize>> {
    let mut readers = vec![None; steps.len() + 1];
    if let Source::Buffer(at) = result.source {
        readers[at] = Some(usize::MAX);
    }
    for step in steps.iter().rev() {
        for input in &step.inputs {
            if let (Source::Buffer(at), Some(_)) = (&input.source, readers[step.output]) {
                readers[*at].get_or_insert(step.output);
            }
        }
    }
    readers
}
