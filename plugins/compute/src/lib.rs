use contextor_sdk::*;
use plugin_expression::Expression;

/// Adds or replaces fields with the values of SQL expressions.
///
/// A name in an expression means the input's field, even if that is being replaced. It may also be a new field
/// from higher up in `set`. The language is described in docs/reference/expressions.md.
///
/// # Adds
///
/// - Each name in `set`, with the type of its expression. A field that is replaced keeps its place.
///
/// # Example
///
/// ```yaml
/// use: compute
/// with:
///   set:
///     fahrenheit: "round(temperature * 1.8 + 32, 1)"
///     feels: "case when fahrenheit > 80 and humidity > 60 then 'muggy' else 'fine' end"
/// ```
#[params]
struct Compute {
    /// The fields, as `name: expression`.
    set: Entries<String>,

    #[param(skip)]
    expressions: Vec<(String, Expression)>,
    #[param(skip)]
    added: Vec<Added<Any>>,
}

fn mentions(source: &str, field: &str) -> bool {
    let mut words = source.split(|character: char| !character.is_alphanumeric() && character != '_');
    words.any(|word| word.eq_ignore_ascii_case(field)) || source.contains(&format!("\"{field}\""))
}

impl RowPlugin for Compute {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.set.0.is_empty() {
            bail!("set" => "it needs at least one `name: expression`");
        }
        for (position, (name, source)) in self.set.0.iter().enumerate() {
            match Expression::compile(source, &self.expressions, setup) {
                Ok(_) if name.is_empty() => bail!("set" => "a field's name cannot be empty"),
                Ok(expression) => {
                    self.added.push(setup.replace_as(name, expression.kind()));
                    self.expressions.push((name.clone(), expression));
                }
                // The rest may use this field, and would then be blamed for nothing.
                Err(error) if self.set.0[position + 1..].iter().any(|(_, later)| mentions(later, name)) => {
                    return Err(error.about(format!("set.{name}")));
                }
                Err(error) => setup.report(error.about(format!("set.{name}"))),
            }
        }
        Ok(())
    }

    fn look_ahead(&mut self, rows: Rows) {
        for position in 0..self.expressions.len() {
            let (earlier, rest) = self.expressions.split_at_mut(position);
            rest[0].1.evaluate(rows.clone(), earlier);
        }
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        for ((_, expression), added) in self.expressions.iter().zip(&self.added) {
            out.set(added, expression.value(row));
        }
        Ok(())
    }
}

export!(Compute);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_the_input_first_and_then_earlier_fields() {
        let set = json!({ "x": "x / 2.0", "old": "x", "next": "old + 1", "unit": "'kW'" });
        let outcome = Compute::trial(json!({ "set": set })).series("x", json!([3, null]));
        assert_eq!(outcome.rows[0].to_string(), r#"{"x":1.5,"old":3,"next":4,"unit":"kW"}"#);
        assert_eq!(outcome.rows[1].to_string(), r#"{"x":null,"old":null,"next":null,"unit":"kW"}"#);
    }

    #[test]
    fn reports_each_bad_expression_but_not_its_consequences() {
        let trial = Compute::trial(json!({ "set": { "a": "y", "b": "x +", "c": "b * 2" } }));
        assert_eq!(
            trial.problems(json!({ "x": 1 })),
            ["set.a: there is no field `y`", "set.b: after `x +`: expected a value"]
        );
    }
}
