use contextor_sdk::*;

/// Gives the change since the key's previous reading, or its rate.
///
/// # Adds
///
/// - `delta` (float): null for a key's first reading. With `per`, also null for a reading whose time is not
///   after the previous one's.
///
/// # Example
///
/// Kilowatts from a meter that counts kilowatt-hours:
///
/// ```yaml
/// use: delta
/// with: { field: energy, per: 1h, counter: true, as: power }
/// ```
#[params(needs_every_row)]
struct Delta {
    /// The reading that changes.
    field: Field<f64>,
    /// Give the change for each such length of event time.
    per: Option<Duration>,
    /// The reading only grows, so a fall means that it has started again from 0.
    #[param(default = false)]
    counter: bool,
    /// The name of the added field.
    #[param(rename = "as", default = "delta")]
    delta: Added<f64>,
}

impl RowPlugin for Delta {
    type State = Option<(Time, f64)>;

    fn setup(&mut self, _: &mut Setup) -> Result<()> {
        if self.per.is_some_and(|per| per <= Duration::ZERO) {
            bail!("per" => "`per` must be longer than zero");
        }
        Ok(())
    }

    fn row(&self, previous: &mut Self::State, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        if let Some((time, before)) = *previous {
            let change = if self.counter && value < before { value } else { value - before };
            match (self.per, (row.time() - time).0) {
                (None, _) => out.set(&self.delta, change),
                (Some(per), elapsed @ 1..) => out.set(&self.delta, change * (per.0 as f64 / elapsed as f64)),
                // The change has no rate yet, so the next reading accounts for it.
                (Some(_), 0) => return Ok(()),
                (Some(_), _) => {}
            }
        }
        *previous = Some((row.time(), value));
        Ok(())
    }
}

export!(Delta);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_falls_has_restarted() {
        let run = |counter| {
            let trial = Delta::trial(json!({ "field": "x", "counter": counter }));
            trial.series("x", json!([10, null, 15, 2])).column("delta")
        };
        assert_eq!(run(false), json!([null, null, 5.0, -13.0]));
        assert_eq!(run(true), json!([null, null, 5.0, 2.0]));
    }

    #[test]
    fn a_rate_needs_time_to_have_passed() {
        let readings = [(0, 0), (30, 1), (30, 2), (60, 4), (10, 5), (70, 6)];
        let rows = readings.iter().map(|(time, x)| json!({ "time": time, "x": x })).collect();
        let outcome = Delta::trial(json!({ "field": "x", "per": "1m" })).rows(rows);
        assert_eq!(outcome.column("delta"), json!([null, 2.0, null, 6.0, null, 1.0]));
    }
}
