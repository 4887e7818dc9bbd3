use contextor_sdk::*;
use plugin_statistics::breach;

/// Smooths a reading with an exponentially weighted moving average, and flags when that drifts.
///
/// Each reading moves the average the share `lambda` of the way towards itself. The limits lie
/// `k · sigma · √(lambda / (2 − lambda))` either side of the target. To smooth only, leave out `sigma`.
///
/// # Adds
///
/// - `ewma` (float): the average.
/// - With `sigma`: `ewma_signal` (int), 1 above the upper limit, -1 below the lower one, else 0.
///
/// # Tuning
///
/// Take `target` and `sigma` from a healthy stretch of raw readings. A `lambda` of 0.1 to 0.3 finds a shift of
/// about one sigma within ten readings or so. A smaller one smooths more and finds smaller shifts, but later;
/// at 1 this is a Shewhart chart. Raise `k` for fewer false signals.
///
/// # Example
///
/// ```yaml
/// use: ewma
/// with: { field: value, lambda: 0.2, target: 50, sigma: 2 }
/// ```
#[params(per_device)]

struct Ewma {
    /// The reading to smooth.
    field: Field<f64>,
    /// The weight of the newest reading.
    #[param(above = 0, max = 1)]
    lambda: f64,
    /// The level that the reading should keep, and where the average starts. Without it, at the first reading.
    target: Option<f64>,
    /// The standard deviation of healthy readings.
    #[param(above = 0)]
    #[param(needs_every_row)]
    sigma: Option<f64>,
    /// How many of the average's own standard deviations the limits lie from the target.
    #[param(default = 3, above = 0)]
    k: f64,
    /// The name of the added field.
    #[param(rename = "as", default = "ewma")]
    average: Added<f64>,

    #[param(skip)]
    chart: Option<Chart>,
}

struct Chart {
    target: f64,
    reach: f64,
    signal: Added<i64>,
}

impl Ewma {
    /// Adds a reading, and returns the new average.
    #[inline(always)]
    fn add(&self, previous: &mut Option<f64>, value: f64) -> f64 {
        *previous.insert(match previous.or(self.target) {
            Some(average) => (self.lambda * value + (1.0 - self.lambda) * average).clamp(f64::MIN, f64::MAX),
            None => value,
        })
    }
}

impl RowPlugin for Ewma {
    type State = Option<f64>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let Some(sigma) = self.sigma else { return Ok(()) };
        let Some(target) = self.target else { bail!("sigma" => "limits need a `target` as well as `sigma`") };
        let reach = self.k * sigma * (self.lambda / (2.0 - self.lambda)).sqrt();
        self.chart =
            Some(Chart { target, reach, signal: setup.add(&format!("{}_signal", self.average.name())) });
        Ok(())
    }

    fn row(&self, previous: &mut Option<f64>, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        let average = self.add(previous, value);
        out.set(&self.average, average);
        if let Some(chart) = &self.chart {
            out.set(&chart.signal, breach(average, chart.target, chart.reach));
        }
        Ok(())
    }

    fn batch(&self, batch: Batch<Option<f64>>) {
        if self.chart.is_none() {
            batch.map(&self.field, &self.average, |previous, value| self.add(previous, value));
        }
    }
}

export!(Ewma);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_at_the_target_and_signals_both_ways() {
        // The limits are 10 ± √3.
        let trial = Ewma::trial(json!({ "field": "x", "lambda": 0.5, "target": 10, "sigma": 1 }));
        let outcome = trial.series("x", json!([13, null, 12, 4]));
        assert_eq!(outcome.column("ewma"), json!([11.5, null, 11.75, 7.875]));
        assert_eq!(outcome.column("ewma_signal"), json!([0, null, 1, -1]));
    }

    #[test]
    fn only_smooths_without_a_target() {
        let outcome = Ewma::trial(json!({ "field": "x", "lambda": 0.25 })).series("x", json!([8, 0]));
        assert_eq!(json!(outcome.rows), json!([{ "x": 8, "ewma": 8.0 }, { "x": 0, "ewma": 6.0 }]));
    }
}
