use contextor_sdk::*;
use plugin_statistics::Moments;

/// Detects a small, lasting shift in a reading's level.
///
/// Two sums gather how far the readings lie above and below the target, less the tolerance. When one passes
/// its threshold, that is a signal.
///
/// # Adds
///
/// - `cusum` (int): 1 for a shift up, -1 for a shift down, else 0.
/// - With `sums`: `cusum_above` and `cusum_below` (float), the sums before any reset.
/// - With `learn`: `cusum_target` (float), null while it learns.
///
/// # Tuning
///
/// Set `tolerance` to half the smallest shift that matters, and `threshold` to four or five times the
/// readings' standard deviation. A higher threshold gives fewer false signals and later true ones. Where each
/// sensor has its own level, use `learn` with `tolerance: 0.5` and `threshold: 5`, and set `min_sigma` to the
/// least change that you care about: a quiet sensor otherwise signals on its last digit.
///
/// # Example
///
/// ```yaml
/// use: cusum
/// with: { field: value, target: 50, tolerance: 1, threshold: 8 }
/// ```
#[params(needs_every_row, per_device)]
struct Cusum {
    /// The reading to watch.
    field: Field<f64>,
    /// The level that the reading should keep.
    target: Option<f64>,
    /// In place of `target`: take each key's level and sigma from its first so many readings. Tolerances and
    /// thresholds are then in sigmas.
    #[param(min = 2)]
    learn: Option<u32>,
    /// The deviation that counts as noise.
    #[param(min = 0)]
    tolerance: Option<f64>,
    /// The tolerance above the target, if it differs.
    #[param(min = 0)]
    tolerance_above: Option<f64>,
    /// The tolerance below the target, if it differs.
    #[param(min = 0)]
    tolerance_below: Option<f64>,
    /// The sum that gives a signal.
    #[param(min = 0)]
    threshold: Option<f64>,
    /// The threshold above the target, if it differs.
    #[param(min = 0)]
    threshold_above: Option<f64>,
    /// The threshold below the target, if it differs.
    #[param(min = 0)]
    threshold_below: Option<f64>,
    /// Start both sums again after a signal.
    #[param(default = true)]
    reset: bool,
    /// Also add the two sums.
    #[param(default = false)]
    sums: bool,
    /// With `learn`: the least sigma.
    #[param(default = 0, min = 0)]
    min_sigma: f64,
    /// With `learn`: learn the new level after a signal.
    #[param(default = true)]
    relearn: bool,
    /// The name of the added field.
    #[param(rename = "as", default = "cusum")]
    signal: Added<i64>,

    #[param(skip)]
    above: Side,
    #[param(skip)]
    below: Side,
    #[param(skip)]
    added_sums: Option<[Added<f64>; 2]>,
    #[param(skip)]
    added_target: Added<f64>,
}

#[derive(Default)]
struct Side {
    tolerance: f64,
    threshold: f64,
}

#[state]
struct Sums {
    above: f64,
    below: f64,
    learnt: Moments,
}

/// It stays finite, so that a sum can come back. In this form each bound is one instruction, and no branch
/// that noise would make unpredictable.
#[inline(always)]
fn within(sum: f64, least: f64, most: f64) -> f64 {
    let sum = if sum < least { least } else { sum };
    if sum < most { sum } else { most }
}

/// A setting's values above and below the target.
fn both_sides(name: &str, shared: Option<f64>, own: [Option<f64>; 2], setup: &mut Setup) -> [f64; 2] {
    let sides = own.map(|own| own.or(shared));
    if sides.contains(&None) {
        setup.report(Error::new(format!("it needs `{name}`, or both `{name}_above` and `{name}_below`")));
    }
    sides.map(Option::unwrap_or_default)
}

impl Cusum {
    /// Adds a reading to the sums, and returns the signal.
    #[inline(always)]
    fn add(&self, sums: &mut Sums, value: f64, target: f64, unit: f64) -> i64 {
        sums.above = within(value - (target + self.above.tolerance * unit) + sums.above, 0.0, f64::MAX);
        sums.below = within(value - (target - self.below.tolerance * unit) + sums.below, f64::MIN, 0.0);
        if sums.above > self.above.threshold * unit {
            1
        } else {
            -i64::from(sums.below < -self.below.threshold * unit)
        }
    }

    #[inline(always)]
    fn restart_after(&self, signal: i64, sums: &mut Sums) {
        if signal != 0 && self.learn.is_some() && self.relearn {
            *sums = Sums::default();
        } else if signal != 0 && self.reset {
            (sums.above, sums.below) = (0.0, 0.0);
        }
    }
}

impl RowPlugin for Cusum {
    type State = Sums;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let tolerances =
            both_sides("tolerance", self.tolerance, [self.tolerance_above, self.tolerance_below], setup);
        let thresholds =
            both_sides("threshold", self.threshold, [self.threshold_above, self.threshold_below], setup);
        [self.above, self.below] =
            [0, 1].map(|side| Side { tolerance: tolerances[side], threshold: thresholds[side] });
        let name = self.signal.name();
        if self.sums {
            self.added_sums = Some(["above", "below"].map(|side| setup.add(&format!("{name}_{side}"))));
        }
        setup.state_depends_on(self.learn);
        match (self.target, self.learn) {
            (None, None) => bail!("it needs a `target`, or `learn` to find one"),
            (Some(_), Some(_)) => bail!("learn" => "`learn` finds the target, so leave out `target`"),
            (Some(_), None) if self.min_sigma > 0.0 => {
                bail!("min_sigma" => "`min_sigma` is for `learn`; with a `target`, nothing is in sigmas")
            }
            (None, Some(_)) => self.added_target = setup.add(&format!("{name}_target")),
            (Some(_), None) => {}
        }
        Ok(())
    }

    fn row(&self, sums: &mut Sums, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        let (target, unit) = match self.learn {
            None => (self.target.unwrap_or_default(), 1.0),
            Some(needed) if sums.learnt.count() < f64::from(needed) => {
                sums.learnt.add(value);
                out.set(&self.signal, 0);
                return Ok(());
            }
            Some(_) => {
                out.set(&self.added_target, sums.learnt.mean());
                (sums.learnt.mean(), sums.learnt.sigma().max(self.min_sigma))
            }
        };
        let signal = self.add(sums, value, target, unit);
        if let Some([above, below]) = &self.added_sums {
            out.set(above, sums.above);
            out.set(below, sums.below);
        }
        out.set(&self.signal, signal);
        self.restart_after(signal, sums);
        Ok(())
    }

    fn batch(&self, batch: Batch<Sums>) {
        if let (Some(target), false) = (self.target, self.sums) {
            batch.map(&self.field, &self.signal, |sums, value| {
                let signal = self.add(sums, value, target, 1.0);
                self.restart_after(signal, sums);
                signal
            });
        }
    }
}

export!(Cusum);

#[cfg(test)]
mod tests {
    use super::*;

    fn run(mut parameters: Json, values: Json) -> Outcome {
        parameters["field"] = json!("x");
        Cusum::trial(parameters).series("x", values)
    }

    #[test]
    fn signals_both_ways_and_resets() {
        let parameters = json!({ "target": 10, "tolerance": 1, "threshold": 3, "sums": true });
        let outcome = run(parameters, json!([13, null, 13, 13, 4]));
        assert_eq!(outcome.column("cusum"), json!([0, null, 1, 0, -1]));
        assert_eq!(outcome.column("cusum_above"), json!([2.0, null, 4.0, 2.0, 0.0]));
        assert_eq!(outcome.column("cusum_below"), json!([0.0, null, 0.0, 0.0, -5.0]));
    }

    #[test]
    fn learns_the_new_level_after_a_signal() {
        let parameters = json!({ "learn": 2, "min_sigma": 1, "tolerance": 0.5, "threshold": 5 });
        let outcome = run(parameters, json!([5, 5, 6, 20, 20, 20, 20]));
        assert_eq!(outcome.column("cusum"), json!([0, 0, 0, 1, 0, 0, 0]));
        assert_eq!(outcome.column("cusum_target"), json!([null, null, 5.0, 5.0, null, null, 20.0]));
    }

    #[test]
    fn an_absurd_reading_is_not_learnt() {
        let outcome =
            run(json!({ "learn": 2, "tolerance": 0.5, "threshold": 5 }), json!([4, 1e300, 6, 5, 20]));
        assert_eq!(outcome.column("cusum"), json!([0, 0, 0, 0, 1]));
    }

    #[test]
    fn each_side_can_have_its_own_settings() {
        let parameters = json!({ "target": 0, "tolerance": 1, "tolerance_below": 4, "threshold_above": 9, "threshold_below": 1 });
        assert_eq!(run(parameters, json!([6, 6, -5, -5])).column("cusum"), json!([0, 1, 0, -1]));
    }

    #[test]
    fn needs_a_target() {
        let trial = Cusum::trial(json!({ "field": "x", "tolerance": 1, "threshold": 3 }));
        assert_eq!(trial.problems(json!({ "x": 1 })), ["it needs a `target`, or `learn` to find one"]);
    }
}
