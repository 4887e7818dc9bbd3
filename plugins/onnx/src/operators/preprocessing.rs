//! Scalers, imputers and encoders.

use contextor_sdk::{Result, bail};

use super::elementwise::{arithmetic, convert, zip};
use super::reduce::{max, sum_of_squares};
use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::{Element, Tensor, truth};

pub fn scaler(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.numbers(0)?;
    let mut x = if x.element == Element::Double { x.clone() } else { convert(builder, x, Element::Float)? };
    for (name, operator) in [("offset", "Sub"), ("scale", "Mul")] {
        if let Some(values) = node.list(name, builder)? {
            x = arithmetic(builder, operator, &x, &values)?;
        }
    }
    convert(builder, &x, Element::Float)
}

pub fn imputer(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, values) = (node.numbers(0)?, node.required_list("imputed_value", builder)?);
    let replaced = match values.element {
        Element::Int => node.int("replaced_value_int64", 0) as f64,
        _ => node.float("replaced_value_float", 0.0),
    };
    // A null is missing, whichever number stood for that in training.
    zip(builder, x, &values, x.element, move |x, value| if x.is_nan() | (x == replaced) { value } else { x })
}

pub fn binarizer(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, threshold) = (node.numbers(0)?, node.float("threshold", 0.0));
    builder.map(x, x.element, move |x| truth(x > threshold, x, threshold))
}

pub fn normalizer(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.features()?;
    let norm: fn(&[f64]) -> f64 = match node.choice("norm", &["MAX", "L1", "L2"])? {
        "MAX" => max,
        "L1" => |row| row.iter().map(|value| value.abs()).sum(),
        _ => |row| sum_of_squares(row).sqrt(),
    };
    builder.map_runs(
        &x,
        (x.shape[1], x.shape[1]),
        Element::Float,
        &node.input(0)?.shape,
        move |row, output| {
            let norm = Some(norm(row)).filter(|norm| *norm != 0.0).unwrap_or(1.0);
            output.iter_mut().zip(row).for_each(|(output, value)| *output = value / norm);
        },
    )
}

pub fn one_hot_encoder(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, categories) = (node.input(0)?, node.required_list("cats", builder)?);
    check_keys(x, &categories)?;
    let categories = categories.values().unwrap_or_default().to_vec();
    let (count, allows_unknown) = (categories.len(), node.int("zeros", 1) != 0);
    builder.map_runs(x, (1, count), Element::Float, &[&x.shape[..], &[count]].concat(), move |x, output| {
        let x = if allows_unknown || categories.contains(&x[0].trunc()) { x[0].trunc() } else { f64::NAN };
        output.iter_mut().zip(&categories).for_each(|(output, it)| *output = truth(x == *it, x, *it));
    })
}

fn check_keys(x: &Tensor, keys: &Tensor) -> Result<()> {
    if (x.element == Element::Text) != (keys.element == Element::Text) {
        bail!("the input and the categories must both be text, or both be numbers");
    }
    Ok(())
}

pub fn label_encoder(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (x, keys, values) =
        (node.input(0)?, node.required_list("keys", builder)?, node.required_list("values", builder)?);
    check_keys(x, &keys)?;
    if keys.size() != values.size() {
        bail!("it has {} keys, but {} values", keys.size(), values.size());
    }
    let given = node.list("default_tensor", builder)?.and_then(|it| it.values()?.first().copied());
    let default = given.unwrap_or_else(|| match values.element {
        Element::Text => {
            builder.texts.intern(node.attribute("default_string").map_or(b"_Unused", |it| &it.text))
        }
        Element::Int => node.int("default_int64", -1) as f64,
        _ => node.float("default_float", -0.0),
    });
    let [key_list, value_list] = [&keys, &values].map(|list| list.values().unwrap_or_default());
    let mut pairs: Vec<(f64, f64)> = key_list.iter().copied().zip(value_list.iter().copied()).collect();
    let missing = pairs.iter().find(|(key, _)| key.is_nan()).map_or(f64::NAN, |(_, value)| *value);
    pairs.retain(|(key, _)| !key.is_nan());
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let search = move |x: f64| match pairs.get(pairs.partition_point(|(key, _)| *key < x)) {
        _ if x.is_nan() => missing,
        Some((key, value)) if *key == x => *value,
        _ => default,
    };
    // An isolation forest looks up each tree's leaf by its number, so small ints have a table.
    let table: Vec<f64> = (0..builder.reserve(&[4, keys.size()])?).map(|key| search(key as f64)).collect();
    builder.map(x, values.element, move |x| match table.get(x as usize) {
        Some(value) if x as usize as f64 == x => *value,
        _ => search(x),
    })
}
