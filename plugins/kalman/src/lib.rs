use contextor_sdk::*;

/// Estimates the true value behind a noisy reading, with a Kalman filter.
///
/// The `level` model expects the value to wander by a random step at each row. The `velocity` model expects it
/// to keep its rate of change but for random acceleration, and steps by event time, so it follows a ramp without
/// lag. A row whose time is not after the previous one's takes no step.
///
/// # Adds
///
/// - `kalman` (float): the estimate.
/// - With `model: velocity`: `kalman_velocity` (float), its change per second.
///
/// # Tuning
///
/// Set `r` to the square of the sensor's noise. Then `q` trades smoothness for speed: with `level`, a `q` of
/// `r / 100` averages over about ten readings, and `r / 10000` over about a hundred.
///
/// # Example
///
/// ```yaml
/// use: kalman
/// with: { field: temperature, q: 0.01, r: 1 }
/// ```
#[params(per_device)]
struct Kalman {
    /// The reading to follow.
    field: Field<f64>,
    /// The variance that the level gains at each row, or with `velocity`, that the rate gains each second.
    #[param(min = 0)]
    q: f64,
    /// The variance of the sensor's noise.
    #[param(above = 0)]
    r: f64,
    /// The variance of the first estimate: the first reading, at a rate of zero.
    #[param(default = 1, min = 0)]
    p0: f64,
    /// How the true value moves.
    #[param(default = "level", needs_order = ["velocity"])]
    model: Model,
    /// The name of the added field.
    #[param(rename = "as", default = "kalman")]
    level: Added<f64>,

    #[param(skip)]
    velocity: Option<Added<f64>>,
}

#[params]
#[derive(PartialEq)]
enum Model {
    Level,
    Velocity,
}

#[state]
#[derive(Copy)]
struct Estimate {
    time: Time,
    level: f64,
    rate: f64,
    level_variance: f64,
    rate_variance: f64,
    covariance: f64,
}

impl Kalman {
    fn start(&self, level: f64, time: Time) -> Estimate {
        Estimate { time, level, rate: 0.0, level_variance: self.p0, rate_variance: self.p0, covariance: 0.0 }
    }

    #[inline]
    fn predict(&self, from: Estimate, time: Time) -> Estimate {
        if self.model == Model::Level {
            return Estimate { level_variance: from.level_variance + self.q, ..from };
        }
        let step = (time - from.time).max(Duration::ZERO).seconds();
        let noise = self.q * step;
        Estimate {
            time,
            level: from.level + from.rate * step,
            rate: from.rate,
            level_variance: from.level_variance
                + step * (2.0 * from.covariance + step * (from.rate_variance + noise / 3.0)),
            covariance: from.covariance + step * (from.rate_variance + noise / 2.0),
            rate_variance: from.rate_variance + noise,
        }
    }

    #[inline]
    fn update(&self, prior: Estimate, reading: f64) -> Estimate {
        let (surprise, spread) = (reading - prior.level, prior.level_variance + self.r);
        let (level_gain, rate_gain) = (prior.level_variance / spread, prior.covariance / spread);
        Estimate {
            time: prior.time,
            level: prior.level + level_gain * surprise,
            rate: prior.rate + rate_gain * surprise,
            level_variance: level_gain * self.r,
            covariance: rate_gain * self.r,
            // After a very long gap, rounding could take it below zero.
            rate_variance: (prior.rate_variance - rate_gain * prior.covariance).abs(),
        }
    }
}

impl RowPlugin for Kalman {
    type State = Option<Estimate>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.state_depends_on(json!({ "velocity": self.model == Model::Velocity }));
        if self.model == Model::Velocity {
            self.velocity = Some(setup.add(&format!("{}_velocity", self.level.name())));
        }
        Ok(())
    }

    fn row(&self, state: &mut Option<Estimate>, row: Row, out: &mut Out) -> Result<()> {
        let Some(reading) = row.get(&self.field) else { return Ok(()) };
        let start = self.start(reading, row.time());
        let next = self.update(self.predict(state.unwrap_or(start), row.time()), reading);
        let overflowed = !(next.level + next.rate + next.rate_variance).is_finite();
        let estimate = state.insert(if overflowed { start } else { next });
        out.set(&self.level, estimate.level);
        if let Some(velocity) = &self.velocity {
            out.set(velocity, estimate.rate);
        }
        Ok(())
    }
}

export!(Kalman);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_reading_is_an_update_too() {
        // After it the variance is 2 · 2 / (2 + 2) = 1, so the next gain is again a half.
        let outcome = Kalman::trial(json!({ "field": "x", "q": 1, "r": 2 })).series("x", json!([4, null, 8]));
        assert_eq!(outcome.column("kalman"), json!([4.0, null, 6.0]));
    }

    #[test]
    fn one_step_of_the_velocity_model() {
        // Two seconds on from certainty, the level's variance is 3 · 8 / 3 and the covariance 3 · 4 / 2.
        let trial = Kalman::trial(json!({ "field": "x", "q": 3, "r": 8, "p0": 0, "model": "velocity" }));
        let outcome = trial.rows(json!([{ "time": 0, "x": 0 }, { "time": 2, "x": 16 }]));
        assert_eq!(outcome.rows[1], json!({ "time": 2, "x": 16, "kalman": 8.0, "kalman_velocity": 6.0 }));
    }

    #[test]
    fn follows_a_ramp_read_at_uneven_times() {
        let rows = (0..60).map(|step| step * 3 + step % 3).map(|time| json!({ "time": time, "x": time * 2 }));
        let trial = Kalman::trial(json!({ "field": "x", "q": 0.01, "r": 1, "model": "velocity" }));
        let last = trial.rows(rows.collect()).rows.pop().unwrap();
        assert!((last["kalman"].as_f64().unwrap() - last["x"].as_f64().unwrap()).abs() < 1e-6);
        assert!((last["kalman_velocity"].as_f64().unwrap() - 2.0).abs() < 1e-6);
    }

    #[test]
    fn starts_again_after_an_overflow() {
        let trial = Kalman::trial(json!({ "field": "x", "q": 1, "r": 1 }));
        assert_eq!(trial.series("x", json!([1e308, -1e308])).column("kalman"), json!([1e308, -1e308]));
    }
}
