//! Chooses the fields that a model's outputs become.

use contextor_sdk::{Kind, Result, bail};

use crate::builder::Builder;
use crate::inputs::{Inputs, Layout, Settings};
use crate::operators::{concatenate, mean_squared_error};
use crate::tensor::{Element, Tensor};

const MAX_COLUMNS: usize = 1024;

pub struct Column {
    /// What follows `as` in the field's name.
    pub suffix: String,
    pub kind: Kind,
}

/// The columns, and one tensor with a value for each.
pub fn choose(
    outputs: &[(&str, Tensor)],
    inputs: &Inputs,
    settings: &Settings,
    autoencoder: Option<bool>,
    builder: &mut Builder,
) -> Result<(Vec<Column>, Tensor)> {
    let reconstruction = find_reconstruction(outputs, inputs, autoencoder)?;
    let (mut columns, mut parts) = (Vec::new(), Vec::new());
    let mut add = |tensor: &Tensor, suffix: &dyn Fn(usize) -> String| {
        if columns.len() + tensor.size() > MAX_COLUMNS {
            bail!("the model's outputs have more than {MAX_COLUMNS} values a row; export it with fewer");
        }
        let kind = match tensor.element {
            Element::Float | Element::Double => Kind::Float,
            Element::Int => Kind::Int,
            Element::Bool => Kind::Bool,
            Element::Text => Kind::Text,
        };
        columns.extend((0..tensor.size()).map(|at| Column { suffix: suffix(at), kind }));
        parts.push(tensor.flattened().retyped(Element::Double));
        Ok(())
    };
    for (position, (name, output)) in outputs.iter().enumerate() {
        if let Some((_, input)) = reconstruction.filter(|(found, _)| *found == position) {
            let (count, steps) = (settings.fields.len(), inputs.steps);
            let newest = builder.take(&output.flattened(), 0, count, &|field| match inputs.layout {
                Layout::ChannelsLast => (steps - 1) * count + field,
                Layout::ChannelsFirst => field * steps + steps - 1,
            })?;
            add(&newest, &|field| format!("_{}", settings.fields[field].0))?;
            add(&mean_squared_error(builder, input, output)?, &|_| "_error".into())?;
        } else if position == 1
            && let Some(labels) = class_labels(outputs, builder)
        {
            add(output, &|class| format!("_{}", labels[class]))?;
        } else {
            let stem = if position == 0 { String::new() } else { format!("_{name}") };
            add(output, &|at| if output.size() == 1 { stem.clone() } else { format!("{stem}_{at}") })?;
        }
    }
    if columns.is_empty() {
        bail!("the model has no output");
    }
    Ok((columns, concatenate(builder, &Vec::from_iter(&parts), 0)?))
}

/// The position of the output that reconstructs the input, and that input.
fn find_reconstruction<'a>(
    outputs: &[(&str, Tensor)],
    inputs: &'a Inputs,
    autoencoder: Option<bool>,
) -> Result<Option<(usize, &'a Tensor)>> {
    let is_float = |tensor: &Tensor| matches!(tensor.element, Element::Float | Element::Double);
    let input = inputs.tensors.values().next().filter(|input| inputs.tensors.len() == 1 && is_float(input));
    let found = input.and_then(|input| {
        let fits = |output: &Tensor| match autoencoder {
            Some(wanted) => wanted && output.size() == input.size(),
            // A classifier may have as many classes as features, but its label comes first.
            None => output.shape == input.shape && input.size() > 1 && is_float(&outputs[0].1),
        };
        Some((outputs.iter().position(|(_, output)| is_float(output) && fits(output))?, input))
    });
    if found.is_none() && autoencoder == Some(true) {
        bail!("autoencoder" => "an autoencoder has one input and an output of the same size, but this model has not");
    }
    Ok(found)
}

/// The labels, if the model gives a label and then a score for each class.
fn class_labels(outputs: &[(&str, Tensor)], builder: &Builder) -> Option<Vec<String>> {
    let ([(_, label), (_, scores), ..], Some(classes)) = (outputs, &builder.classes) else { return None };
    if label.size() != 1 || scores.size() != classes.size() {
        return None;
    }
    let spelled = |label: &f64| match classes.element {
        Element::Text => builder.texts.all.get(*label as usize).cloned(),
        _ => Some(label.to_string()),
    };
    classes.values()?.iter().map(spelled).collect()
}
