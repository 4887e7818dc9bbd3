//! Reads the tensors that a file holds.

use contextor_sdk::{Result, bail};

use crate::builder::Builder;
use crate::proto;
use crate::tensor::{Element, Tensor, dimensions};

pub fn read(stored: &proto::Tensor, builder: &mut Builder) -> Result<Tensor> {
    if stored.is_external {
        bail!("its weights are in another file; save the model as one file, without external data");
    }
    let (element, shape) = (Element::from_code(stored.data_type.into())?, dimensions(&stored.dims)?);
    let size = builder.reserve(&shape)?;
    let values: Vec<f64> = match stored.data_type {
        8 => stored.texts.iter().map(|text| builder.texts.intern(text)).collect(),
        code if !stored.raw.is_empty() => from_raw(&stored.raw, code)?,
        1 => stored.floats.iter().map(|value| f64::from(*value)).collect(),
        7 => stored.ints.iter().map(|value| *value as f64).collect(),
        11 => stored.doubles.clone(),
        _ => stored.small_ints.iter().map(|value| f64::from(*value)).collect(),
    };
    if values.len() != size {
        bail!("it has {} values, but its shape {shape:?} needs {size}", values.len());
    }
    Tensor::list(element, values).reshaped(&shape)
}

fn from_raw(raw: &[u8], code: i32) -> Result<Vec<f64>> {
    fn each<const N: usize>(raw: &[u8], value: fn([u8; N]) -> f64) -> Vec<f64> {
        raw.as_chunks().0.iter().map(|bytes| value(*bytes)).collect()
    }
    Ok(match code {
        1 => each(raw, |bytes| f32::from_le_bytes(bytes).into()),
        2 | 9 => each(raw, |[byte]| byte.into()),
        3 => each(raw, |bytes| i8::from_le_bytes(bytes).into()),
        6 => each(raw, |bytes| i32::from_le_bytes(bytes).into()),
        7 => each(raw, |bytes| i64::from_le_bytes(bytes) as f64),
        11 => each(raw, f64::from_le_bytes),
        _ => bail!("weights of data type {code} are not supported"),
    })
}
