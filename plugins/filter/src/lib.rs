use contextor_sdk::*;
use plugin_expression::Condition;

/// Passes the rows for which a SQL condition is true.
///
/// Where it is false or null, the row goes to the output `.rest`. The language is described in
/// docs/reference/expressions.md.
///
/// # Example
///
/// ```yaml
/// use: filter
/// with: { where: "temperature > 20 and status <> 'off'" }
/// ```
#[params]
struct Filter {
    /// The condition.
    #[param(rename = "where")]
    condition: Condition,

    #[param(skip)]
    rest: Output,
}

impl Filter {
    #[inline(always)]
    fn passes(&self, row: Row) -> bool {
        self.condition.truth(row) == Some(true)
    }
}

impl RowPlugin for Filter {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.rest = setup.output("rest");
        Ok(())
    }

    fn look_ahead(&mut self, rows: Rows) {
        self.condition.evaluate(rows);
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        if !self.passes(row) {
            out.emit_to(self.rest);
        }
        Ok(())
    }

    fn batch(&self, batch: Batch<()>) {
        batch.filter(self.rest, |row| self.passes(row));
    }
}

export!(Filter);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn false_and_null_go_to_the_rest() {
        let outcome = Filter::trial(json!({ "where": "x > 1" })).series("x", json!([1, 2, null, 3]));
        assert_eq!(outcome.column("x"), json!([2, 3]));
        assert_eq!(json!(outcome.outputs["rest"]), json!([{ "x": 1 }, { "x": null }]));
    }

    #[test]
    fn a_constant_holds_for_every_row() {
        let outcome = Filter::trial(json!({ "where": "1 < 2" })).series("x", json!([1, 2, 3]));
        assert_eq!(outcome.column("x"), json!([1, 2, 3]));
    }

    #[test]
    fn needs_a_condition() {
        assert_eq!(
            Filter::trial(json!({ "where": "x + 1" })).problems(json!({ "x": 1 })),
            ["where: `x + 1` is int, but a condition is needed; compare it with something"]
        );
    }
}
