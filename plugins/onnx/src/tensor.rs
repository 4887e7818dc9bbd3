//! Tensors as the planner sees them: a type, a shape for one row, and where the values come from.

use std::rc::Rc;

use contextor_sdk::{Error, Result, bail};

/// The most values in all of a model's tensors together.
pub const MAX_VALUES: usize = 1 << 24;
const MAX_RANK: usize = 8;

/// Values of every type are held as `f64`, so NaN can mark a missing int, bool or text too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    Float,
    Double,
    Int,
    Bool,
    /// A position in the model's table of texts.
    Text,
}

impl Element {
    pub fn from_code(code: i64) -> Result<Self> {
        Ok(match code {
            1 => Element::Float,
            2..=7 | 12 | 13 => Element::Int,
            8 => Element::Text,
            9 => Element::Bool,
            11 => Element::Double,
            10 | 16 => bail!("16-bit floats are not supported; export the model with 32-bit floats"),
            _ => bail!("data type {code} is not supported; export the model with 32-bit floats"),
        })
    }

    /// Brings results to this type's precision. For arithmetic on floats, that equals working in `f32`.
    pub fn round(self, values: &mut [f64]) {
        match self {
            Element::Float => values.iter_mut().for_each(|value| *value = f64::from(*value as f32)),
            Element::Int => values.iter_mut().for_each(|value| *value = value.trunc()),
            Element::Bool => values.iter_mut().for_each(|value| *value = truth(*value != 0.0, *value, 0.0)),
            Element::Double | Element::Text => {}
        }
    }
}

/// The result of a test on two values, which is missing if either is.
#[inline(always)]
pub fn truth(holds: bool, a: f64, b: f64) -> f64 {
    if a.is_nan() | b.is_nan() { f64::NAN } else { f64::from(u8::from(holds)) }
}

#[derive(Clone)]
pub enum Source {
    Constant(Rc<Vec<f64>>),
    /// The number of the buffer that holds the values of each row.
    Buffer(usize),
}

#[derive(Clone)]
pub struct Tensor {
    pub element: Element,
    pub shape: Vec<usize>,
    pub source: Source,
}

impl Tensor {
    pub fn list(element: Element, values: Vec<f64>) -> Self {
        Tensor { element, shape: vec![values.len()], source: Source::Constant(Rc::new(values)) }
    }

    pub fn scalar(element: Element, value: f64) -> Self {
        Tensor { shape: Vec::new(), ..Tensor::list(element, vec![value]) }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn values(&self) -> Option<&[f64]> {
        match &self.source {
            Source::Constant(values) => Some(values),
            Source::Buffer(_) => None,
        }
    }

    pub fn reshaped(&self, shape: &[usize]) -> Result<Tensor> {
        if size_of(shape)? != self.size() {
            bail!("shape {:?} cannot become {shape:?}", self.shape);
        }
        Ok(Tensor { shape: shape.into(), ..self.clone() })
    }

    pub fn flattened(&self) -> Tensor {
        Tensor { shape: vec![self.size()], ..self.clone() }
    }

    /// The same values, which must already fit the other type.
    pub fn retyped(&self, element: Element) -> Tensor {
        Tensor { element, ..self.clone() }
    }

    pub fn axis(&self, axis: i64) -> Result<usize> {
        position(axis, self.rank()).ok_or_else(|| Error::new(format!("there is no axis {axis}")))
    }

    /// How far apart the neighbours along an axis are.
    pub fn stride(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }
}

/// A negative index counts from the end.
pub fn position(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length as i64 } else { index }).ok().filter(|at| *at < length)
}

/// Checks that the product of any of the dimensions is within the limits.
pub fn size_of(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        bail!("a tensor has {} dimensions, and the limit is {MAX_RANK}", shape.len());
    }
    if shape.iter().fold(1, |size: usize, dim| size.saturating_mul(*dim.max(&1))) > MAX_VALUES {
        bail!("shape {shape:?} is over the limit of {MAX_VALUES} values");
    }
    Ok(shape.iter().product())
}

pub fn dimension(size: i64) -> Result<usize> {
    match usize::try_from(size) {
        Ok(size @ ..=MAX_VALUES) => Ok(size),
        _ => bail!("a size is {size}, but must be from 0 to {MAX_VALUES}"),
    }
}

pub fn dimensions(sizes: &[i64]) -> Result<Vec<usize>> {
    sizes.iter().map(|size| dimension(*size)).collect()
}

/// The shape that both broadcast to, as in NumPy.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let dim = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |at| shape[at]);
    let common = |axis| match (dim(a, axis), dim(b, axis)) {
        (1, size) | (size, 1) => Ok(size),
        (size, other) if size == other => Ok(size),
        _ => bail!("shapes {a:?} and {b:?} do not broadcast"),
    };
    let shape = (0..rank).map(common).collect::<Result<Vec<_>>>()?;
    size_of(&shape)?;
    Ok(shape)
}
