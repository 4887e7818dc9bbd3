//! Gives a scalar the type that its schema expects.

use contextor_model::time::{parse_duration, parse_period};
use serde_json::{Number, Value};

use super::schema::{allows, constants};
use crate::yaml::{Scalar, truth};

/// Returns the value, and the choice that it fits. If only a bound is broken, the error describes that bound.
pub fn typed<'a>(
    scalar: &Scalar,
    is_null: bool,
    choices: &[&'a Value],
) -> Result<(Value, &'a Value), Option<String>> {
    let text = scalar.text.as_str();
    let guess = guessed(scalar);
    for choice in choices {
        let mut listed = constants(choice).into_iter().flatten();
        if let Some(constant) = listed.find(|constant| *constant == text || **constant == guess) {
            return Ok((constant.clone(), choice));
        }
    }
    if is_null {
        let is_nullable = |choice: &&&Value| {
            allows(choice, "null") || constants(choice).is_some_and(|all| all.contains(&Value::Null))
        };
        if let Some(choice) = choices.iter().find(is_nullable) {
            return Ok((Value::Null, choice));
        }
        if text.is_empty() {
            return Err(None);
        }
    }
    let open = || choices.iter().copied().filter(|choice| constants(choice).is_none());
    let as_text = open().find(|choice| allows(choice, "string") && has_format(text, choice));
    let mut breach = None;
    // Where text is allowed too, a scalar must plainly be a number or a truth value to count as one.
    if as_text.is_none() || !guess.is_string() {
        for choice in open() {
            if let Some(truth) = truth(text).filter(|_| allows(choice, "boolean")) {
                return Ok((truth.into(), choice));
            }
            if let Some(number) = number(text, choice) {
                breach = broken_bound(&number, choice);
                if breach.is_none() {
                    return Ok((number.into(), choice));
                }
            }
        }
    }
    match as_text {
        Some(choice) if breach.is_none() => Ok((text.into(), choice)),
        _ => Err(breach),
    }
}

/// Types a scalar where any type is allowed. A scalar that would lose its spelling as a number stays text.
pub fn guessed(scalar: &Scalar) -> Value {
    let text = scalar.text.as_str();
    match serde_json::from_str(text) {
        Ok(Value::Number(number)) if number.is_f64() && !text.contains(['.', 'e', 'E']) => text.into(),
        Ok(value @ (Value::Number(_) | Value::Bool(_))) if !scalar.quoted => value,
        _ => text.into(),
    }
}

fn has_format(text: &str, schema: &Value) -> bool {
    match schema["format"].as_str() {
        Some("duration") => parse_duration(text).is_ok(),
        Some("period") => parse_period(text).is_ok(),
        _ => true,
    }
}

fn number(text: &str, schema: &Value) -> Option<Number> {
    /// Up to here a float holds every whole number.
    const EXACT: f64 = (1u64 << 53) as f64;
    let text = text.replace('_', "");
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    let whole = text.parse::<i64>().map(Number::from).or(text.parse::<u64>().map(Number::from)).ok();
    if allows(schema, "number") {
        whole.or(Number::from_f64(float))
    } else if allows(schema, "integer") {
        whole.or((float.fract() == 0.0 && float.abs() <= EXACT).then(|| (float as i64).into()))
    } else {
        None
    }
}

fn broken_bound(number: &Number, schema: &Value) -> Option<String> {
    let value = number.as_f64()?;
    let max_of_type = match schema["format"].as_str() {
        Some("uint32") => u32::MAX.into(),
        Some("int32") => i32::MAX.into(),
        Some("int64") => i64::MAX.into(),
        _ => Value::Null,
    };
    let bounds = [
        (&schema["minimum"], "at least", f64::ge as fn(&f64, &f64) -> bool),
        (&schema["exclusiveMinimum"], "above", f64::gt),
        (&schema["maximum"], "at most", f64::le),
        (&schema["exclusiveMaximum"], "below", f64::lt),
        (&max_of_type, "at most", f64::le),
    ];
    let broken = bounds
        .into_iter()
        .find(|(bound, _, holds)| bound.as_f64().is_some_and(|bound| !holds(&value, &bound)));
    broken.map(|(bound, relation, _)| format!("must be {relation} {bound}"))
}
