//! A node's inputs and attributes, as an operator reads them.

use contextor_sdk::{Error, Result, bail};

use crate::builder::Builder;
use crate::tensor::{Element, Tensor};
use crate::{proto, weights};

/// The longest input that gives a shape, axes or the like.
const MAX_SETTING: usize = 1024;

pub struct Node<'a> {
    pub stored: &'a proto::Node,
    /// None for an optional input that is left out.
    pub inputs: Vec<Option<Tensor>>,
    pub opset: i64,
}

impl Node<'_> {
    pub fn operator(&self) -> &str {
        &self.stored.operator
    }

    pub fn optional(&self, input: usize) -> Option<&Tensor> {
        self.inputs.get(input)?.as_ref()
    }

    pub fn input(&self, input: usize) -> Result<&Tensor> {
        self.optional(input).ok_or_else(|| Error::new(format!("input {} is missing", input + 1)))
    }

    pub fn numbers(&self, input: usize) -> Result<&Tensor> {
        match self.input(input)? {
            Tensor { element: Element::Text, .. } => {
                bail!("input {} is text, but must be numbers", input + 1)
            }
            tensor => Ok(tensor),
        }
    }

    /// The first input as a matrix with the features in its columns.
    pub fn features(&self) -> Result<Tensor> {
        let x = self.numbers(0)?;
        match x.shape[..] {
            [width @ (1..)] => x.reshaped(&[1, width]),
            [_, (1..)] => Ok(x.clone()),
            _ => bail!("the input must be a matrix of features"),
        }
    }

    /// An optional input that must not depend on the row.
    pub fn constant(&self, input: usize) -> Result<Option<&[f64]>> {
        match self.optional(input).map(Tensor::values) {
            Some(None) => bail!("input {} depends on the row, but only a constant is supported", input + 1),
            Some(Some(values)) if values.len() > MAX_SETTING => {
                bail!("input {} has more than {MAX_SETTING} values", input + 1)
            }
            values => Ok(values.flatten()),
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&proto::Attribute> {
        self.stored.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.int)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.attribute(name).map_or(default, |attribute| attribute.float).into()
    }

    pub fn ints(&self, name: &str) -> &[i64] {
        self.attribute(name).map_or(&[], |attribute| &attribute.ints)
    }

    pub fn floats(&self, name: &str) -> Vec<f64> {
        self.attribute(name).iter().flat_map(|it| &it.floats).map(|value| f64::from(*value)).collect()
    }

    /// One of the `supported` words. The first is the default.
    pub fn choice(&self, name: &str, supported: &[&'static str]) -> Result<&'static str> {
        let Some(attribute) = self.attribute(name) else { return Ok(supported[0]) };
        let word = String::from_utf8_lossy(&attribute.text);
        match supported.iter().find(|known| **known == word) {
            Some(known) => Ok(known),
            None => bail!("`{name}` is `{word}`, but only `{}` can run", supported.join("`, `")),
        }
    }

    /// A list that was an attribute in early versions of the operator, and is an input in later ones.
    pub fn setting(&self, name: &str, input: usize) -> Result<Option<Vec<i64>>> {
        Ok(match self.attribute(name) {
            Some(attribute) => Some(attribute.ints.clone()),
            None => self.constant(input)?.map(|values| values.iter().map(|value| *value as i64).collect()),
        })
    }

    pub fn required_setting(&self, name: &str, input: usize) -> Result<Vec<i64>> {
        self.setting(name, input)?.ok_or_else(|| Error::new(format!("`{name}` is missing")))
    }

    /// The first attribute that starts with `prefix` and holds a tensor or a list of any type.
    pub fn list(&self, prefix: &str, builder: &mut Builder) -> Result<Option<Tensor>> {
        for attribute in self.stored.attributes.iter().filter(|attribute| attribute.name.starts_with(prefix))
        {
            let proto::Attribute { tensor, floats, ints, texts, .. } = attribute;
            let (element, values) = match tensor {
                Some(tensor) => return Ok(Some(weights::read(tensor, builder)?)),
                None if !floats.is_empty() => {
                    (Element::Float, floats.iter().map(|it| f64::from(*it)).collect())
                }
                None if ints.iter().any(|int| int.unsigned_abs() > 1 << 53) && prefix != "value" => {
                    bail!("`{}` has an integer beyond 2^53; use smaller ones, or text", attribute.name)
                }
                None if !ints.is_empty() => (Element::Int, ints.iter().map(|it| *it as f64).collect()),
                None if !texts.is_empty() => {
                    (Element::Text, texts.iter().map(|it| builder.texts.intern(it)).collect())
                }
                None => continue,
            };
            let list = Tensor::list(element, values);
            builder.reserve(&list.shape)?;
            return Ok(Some(list));
        }
        Ok(None)
    }

    pub fn required_list(&self, prefix: &str, builder: &mut Builder) -> Result<Tensor> {
        let list = self.list(prefix, builder)?.filter(|list| list.size() > 0);
        list.map(|list| list.flattened()).ok_or_else(|| Error::new(format!("`{prefix}` is missing")))
    }
}
