use contextor_sdk::*;

/// Passes the rows whose reading lies within bounds.
///
/// The other rows, and those without a reading, go to the output `.rest`.
///
/// # Example
///
/// ```yaml
/// use: threshold
/// with: { field: temperature, at_least: 18, below: 26 }
/// ```
#[params]
struct Threshold {
    /// The reading to compare.
    field: Field<f64>,
    /// A lower bound that does not pass itself.
    above: Option<f64>,
    /// A lower bound that passes.
    at_least: Option<f64>,
    /// An upper bound that does not pass itself.
    below: Option<f64>,
    /// An upper bound that passes.
    at_most: Option<f64>,

    #[param(skip)]
    least: f64,
    #[param(skip)]
    most: f64,
    #[param(skip)]
    rest: Output,
}

impl Threshold {
    #[inline(always)]
    fn passes(&self, row: Row) -> bool {
        row.get(&self.field).is_some_and(|value| (self.least..=self.most).contains(&value))
    }
}

impl RowPlugin for Threshold {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.rest = setup.output("rest");
        if self.above.and(self.at_least).is_some() {
            bail!("at_least" => "give `above` or `at_least`, not both");
        }
        if self.below.and(self.at_most).is_some() {
            bail!("at_most" => "give `below` or `at_most`, not both");
        }
        let least = self.above.map(f64::next_up).or(self.at_least);
        let most = self.below.map(f64::next_down).or(self.at_most);
        if least.or(most).is_none() {
            bail!("it needs a bound: `above`, `at_least`, `below` or `at_most`");
        }
        (self.least, self.most) = (least.unwrap_or(f64::MIN), most.unwrap_or(f64::MAX));
        if self.least > self.most {
            let upper = if self.below.is_some() { "below" } else { "at_most" };
            bail!(upper => "no reading lies within these bounds; for those outside a range, swap them and read `.rest`");
        }
        Ok(())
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

export!(Threshold);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_open_or_closed() {
        let run = |parameters| Threshold::trial(parameters).series("x", json!([1, 2, 3, null]));
        let outcome = run(json!({ "field": "x", "above": 1, "at_most": 3 }));
        assert_eq!(outcome.column("x"), json!([2, 3]));
        assert_eq!(json!(outcome.outputs["rest"]), json!([{ "x": 1 }, { "x": null }]));
        assert_eq!(run(json!({ "field": "x", "at_least": 1, "below": 3 })).column("x"), json!([1, 2]));
    }

    #[test]
    fn refuses_bounds_that_pass_nothing() {
        let trial = Threshold::trial(json!({ "field": "x", "above": 2, "below": 2 }));
        assert!(trial.problems(json!({ "x": 1 }))[0].starts_with("below: no reading lies within"));
    }
}
