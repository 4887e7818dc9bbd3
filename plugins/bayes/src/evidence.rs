//! From a row's values to variables' states.

use contextor_sdk::*;
use plugin_statistics::{check_bounds, class_of};

use crate::network::Variable;

#[params(untagged)]
pub enum Evidence {
    Named(Field<Any>),
    Classified(Classified),
}

#[params]
pub struct Classified {
    /// A number.
    field: Field<f64>,
    /// Where the variable's states meet, ascending, so one fewer than it has. A bound belongs to the state above.
    bounds: Vec<f64>,
}

impl Evidence {
    pub fn check(&self, variable: &Variable) -> Result<()> {
        let (name, states) = (&variable.name, variable.states.len());
        let parameter = format!("evidence.{name}");
        match self {
            Evidence::Classified(Classified { bounds, .. }) if bounds.len() + 1 != states => {
                bail!(parameter => "`{name}` has {states} states, so `bounds` must list {}, not {}", states - 1, bounds.len())
            }
            Evidence::Classified(Classified { bounds, .. }) => check_bounds(bounds, &parameter),
            Evidence::Named(field) => {
                let is_number = |state: &String| state.parse::<f64>().is_ok();
                if field.kind().is_number() && !variable.states.iter().any(is_number) {
                    bail!(parameter => "field `{0}` is a number, but the states of `{name}` are not; write `{{ field: {0}, bounds: [...] }}`", field.name());
                }
                Ok(())
            }
        }
    }

    /// None if the row does not say.
    pub fn state(&self, row: Row, variable: &Variable) -> Result<Option<u32>> {
        let state = match self {
            Evidence::Classified(Classified { field, bounds }) => {
                row.get(field).map(|value| class_of(value, bounds))
            }
            Evidence::Named(field) => {
                row.get(field).map(|value| state_named(&value, variable)).transpose()?
            }
        };
        Ok(state.map(|state| state as u32))
    }
}

fn state_named(value: &Value, variable: &Variable) -> Result<usize> {
    let states = || variable.states.iter().map(String::as_str);
    let any_case = |word: &str| states().position(|state| state.eq_ignore_ascii_case(word));
    let found = match value {
        Value::Text(text) => states().position(|state| state == text).or_else(|| any_case(text)),
        Value::Bool(true) => any_case("true").or_else(|| any_case("yes")),
        Value::Bool(false) => any_case("false").or_else(|| any_case("no")),
        Value::Int(_) | Value::Float(_) => states().position(|state| state.parse().ok() == value.as_float()),
        other => any_case(&other.to_string()),
    };
    found.ok_or_else(|| {
        Error::unknown(&value.to_string(), &format!("a state of `{}`", variable.name), states())
    })
}
