//! Operators that work value by value. NaN stays NaN through all but `IsNaN`, so that a missing reading never
//! becomes a made-up result.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use contextor_sdk::{Result, bail};

use crate::builder::Builder;
use crate::node::Node;
use crate::program::Operands;
use crate::tensor::{Element, Tensor, broadcast_shape, truth};

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn softplus(x: f64) -> f64 {
    greater(x, 0.0) + (-x.abs()).exp().ln_1p()
}

pub fn greater(a: f64, b: f64) -> f64 {
    if (a > b) | a.is_nan() { a } else { b }
}

pub fn lesser(a: f64, b: f64) -> f64 {
    if (a < b) | a.is_nan() { a } else { b }
}

pub fn unary(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let x = node.numbers(0)?;
    let alpha = |default| node.float("alpha", default);
    let function: Box<dyn Fn(f64) -> f64> = match node.operator() {
        "IsNaN" => return builder.map(x, Element::Bool, |x| u8::from(x.is_nan()).into()),
        // These have loops of their own, which the compiler vectorizes.
        "Relu" => return builder.map(x, x.element, |x| if x < 0.0 { 0.0 } else { x }),
        "LeakyRelu" => return arithmetic(builder, "PRelu", x, &Tensor::scalar(x.element, alpha(0.01))),
        "Abs" => Box::new(f64::abs),
        "Ceil" => Box::new(f64::ceil),
        "Cos" => Box::new(f64::cos),
        "Erf" => Box::new(libm::erf),
        "Exp" => Box::new(f64::exp),
        "Floor" => Box::new(f64::floor),
        "HardSwish" => Box::new(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        "Log" => Box::new(f64::ln),
        "Mish" => Box::new(|x| x * softplus(x).tanh()),
        "Neg" => Box::new(|x| -x),
        "Not" => Box::new(|x| 1.0 - x),
        "Reciprocal" => Box::new(f64::recip),
        "Round" => Box::new(f64::round_ties_even),
        "Sigmoid" => Box::new(sigmoid),
        "Sign" => Box::new(|x| if x == 0.0 { 0.0 } else { x.signum() }),
        "Sin" => Box::new(f64::sin),
        "Softplus" => Box::new(softplus),
        "Softsign" => Box::new(|x| x / (1.0 + x.abs())),
        "Sqrt" => Box::new(f64::sqrt),
        "Tanh" => Box::new(f64::tanh),
        "Celu" => exponential_unit(alpha(1.0), alpha(1.0), 1.0),
        "Elu" => exponential_unit(alpha(1.0), 1.0, 1.0),
        "Selu" => exponential_unit(alpha(1.673_263_2), 1.0, node.float("gamma", 1.050_701)),
        "Gelu" if node.choice("approximate", &["none", "tanh"])? == "tanh" => {
            Box::new(|x| 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044_715 * x * x * x)).tanh()))
        }
        "Gelu" => Box::new(|x| 0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2))),
        "HardSigmoid" => {
            let (alpha, beta) = (alpha(0.2), node.float("beta", 0.5));
            Box::new(move |x| (alpha * x + beta).clamp(0.0, 1.0))
        }
        other => bail!("`{other}` does not take one input"),
    };
    builder.map(x, x.element, function)
}

fn exponential_unit(alpha: f64, width: f64, scale: f64) -> Box<dyn Fn(f64) -> f64> {
    Box::new(move |x| scale * if x < 0.0 { alpha * (x / width).exp_m1() } else { x })
}

pub fn binary(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (a, b) = match node.operator() {
        "Equal" => (node.input(0)?, node.input(1)?),
        _ => (node.numbers(0)?, node.numbers(1)?),
    };
    let holds: fn(f64, f64) -> bool = match node.operator() {
        "And" => |a, b| a != 0.0 && b != 0.0,
        "Or" => |a, b| a != 0.0 || b != 0.0,
        "Xor" => |a, b| a != b,
        "GreaterOrEqual" => |a, b| a >= b,
        "LessOrEqual" => |a, b| a <= b,
        "Equal" => return compare(builder, a, b, |a, b| a == b),
        "Greater" => return compare(builder, a, b, |a, b| a > b),
        "Less" => return compare(builder, b, a, |a, b| a > b),
        operator => return arithmetic(builder, operator, a, b),
    };
    compare(builder, a, b, holds)
}

fn compare(
    builder: &mut Builder,
    a: &Tensor,
    b: &Tensor,
    holds: impl Fn(f64, f64) -> bool + 'static,
) -> Result<Tensor> {
    Ok(zip(builder, a, b, Element::Double, move |a, b| truth(holds(a, b), a, b))?.retyped(Element::Bool))
}

/// The result has the type of `a`.
pub fn arithmetic(builder: &mut Builder, operator: &str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match operator {
        "Add" | "Sum" | "Mean" => zip(builder, a, b, a.element, |a, b| a + b),
        "Sub" => zip(builder, a, b, a.element, |a, b| a - b),
        "Mul" => zip(builder, a, b, a.element, |a, b| a * b),
        "Div" => zip(builder, a, b, a.element, |a, b| a / b),
        "Max" => zip(builder, a, b, a.element, greater),
        "Min" => zip(builder, a, b, a.element, lesser),
        "PRelu" => zip(builder, a, b, a.element, |x, slope| if x < 0.0 { x * slope } else { x }),
        "Pow" => {
            zip(builder, a, b, a.element, |a, b| if a.is_nan() | b.is_nan() { f64::NAN } else { a.powf(b) })
        }
        other => bail!("`{other}` does not take two inputs"),
    }
}

pub fn zip(
    builder: &mut Builder,
    a: &Tensor,
    b: &Tensor,
    element: Element,
    function: impl Fn(f64, f64) -> f64 + 'static,
) -> Result<Tensor> {
    let shape = broadcast_shape(&a.shape, &b.shape)?;
    if let Some(&[b]) = b.values() {
        return builder.map(a, element, move |a| function(a, b))?.reshaped(&shape);
    }
    let (a, b) = (builder.expand(a, &shape)?, builder.expand(b, &shape)?);
    let kernel = move |operands: Operands, output: &mut [f64]| {
        let (a, b) = (operands.get(0), operands.get(1));
        // One run through all the rows, or one for each row if an operand is a constant.
        let length = a.values.len().min(b.values.len());
        for (run, output) in output.chunks_exact_mut(length).enumerate() {
            let (a, b) = if length == a.size { (a.row(run), b.row(run)) } else { (a.values, b.values) };
            output.iter_mut().zip(a).zip(b).for_each(|((output, a), b)| *output = function(*a, *b));
        }
        element.round(output);
    };
    builder.step(&[&a, &b], element, &shape, Box::new(kernel))
}

pub fn variadic(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let mut result = node.numbers(0)?.clone();
    for input in 1..node.inputs.len() {
        result = arithmetic(builder, node.operator(), &result, node.numbers(input)?)?;
    }
    match node.operator() {
        "Mean" => {
            arithmetic(builder, "Div", &result, &Tensor::scalar(result.element, node.inputs.len() as f64))
        }
        _ => Ok(result),
    }
}

pub fn clip(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let mut x = node.numbers(0)?.clone();
    for (input, name, operator) in [(1, "min", "Max"), (2, "max", "Min")] {
        let attribute = node.attribute(name).map(|bound| Tensor::scalar(x.element, bound.float.into()));
        if let Some(bound) = attribute.as_ref().or(node.optional(input)) {
            x = arithmetic(builder, operator, &x, bound)?;
        }
    }
    Ok(x)
}

pub fn cast(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let element = match node.operator() {
        "CastLike" => node.input(1)?.element,
        _ => Element::from_code(node.int("to", 0))?,
    };
    convert(builder, node.input(0)?, element)
}

pub fn convert(builder: &mut Builder, x: &Tensor, element: Element) -> Result<Tensor> {
    match (x.element, element) {
        (from, to) if from == to => Ok(x.clone()),
        (Element::Text, _) | (_, Element::Text) => bail!("a cast between text and numbers is not supported"),
        (Element::Bool, _) | (_, Element::Double) => Ok(x.retyped(element)),
        _ => builder.map(x, element, |x| x),
    }
}

pub fn choose(node: &Node, builder: &mut Builder) -> Result<Tensor> {
    let (condition, yes, no) = (node.numbers(0)?, node.input(1)?, node.input(2)?);
    let shape = broadcast_shape(&condition.shape, &broadcast_shape(&yes.shape, &no.shape)?)?;
    let [condition, yes, no] = [condition, yes, no].map(|input| builder.expand(input, &shape));
    let (condition, yes, no) = (condition?, yes?, no?);
    let kernel = |operands: Operands, output: &mut [f64]| {
        let inputs = [0, 1, 2].map(|input| operands.get(input));
        for (row, output) in output.chunks_exact_mut(inputs[0].size).enumerate() {
            let [condition, yes, no] = inputs.map(|input| input.row(row));
            for (at, output) in output.iter_mut().enumerate() {
                *output = match condition[at] {
                    0.0 => no[at],
                    missing if missing.is_nan() => missing,
                    _ => yes[at],
                };
            }
        }
    };
    builder.step(&[&condition, &yes, &no], yes.element, &shape, Box::new(kernel))
}
