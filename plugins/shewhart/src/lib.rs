use contextor_sdk::*;
use plugin_statistics::{Moments, breach};

/// Flags a single reading that lies far from the mean.
///
/// The mean and the standard deviation, sigma, are those of all the key's readings so far, this one among
/// them, unless you fix them.
///
/// # Adds
///
/// - `shewhart` (int): 1 for a reading more than `k` sigmas above the mean, -1 for one as far below, else 0.
///
/// # Tuning
///
/// On normal noise, `k: 3` flags about one reading in 370, and `k: 4` one in 16,000. As a reading counts
/// towards its own limits, none of a key's first `k² + 1` can be flagged; `warmup` extends that. For a sensor
/// that hardly moves, set `min_sigma` to its resolution. If you know the healthy level, fix `mean` and `sigma`,
/// so that a long fault is never taken for normal. For a slow drift, use `cusum` or `ewma`.
///
/// # Example
///
/// ```yaml
/// use: shewhart
/// with: { field: value, k: 3, warmup: 20 }
/// ```
#[params(needs_every_row, per_device)]
struct Shewhart {
    /// The reading to watch.
    field: Field<f64>,
    /// How many sigmas the limits lie from the mean.
    #[param(default = 3, above = 0)]
    k: f64,
    /// How many of each key's first readings are never flagged.
    #[param(default = 0)]
    warmup: u32,
    /// The least sigma.
    #[param(default = 0, min = 0)]
    min_sigma: f64,
    /// A fixed mean, given with `sigma`.
    mean: Option<f64>,
    /// A fixed sigma, given with `mean`.
    #[param(above = 0)]
    sigma: Option<f64>,
    /// The name of the added field.
    #[param(rename = "as", default = "shewhart")]
    signal: Added<i64>,
}

impl Shewhart {
    /// Adds a reading to the moments, and returns the signal.
    #[inline(always)]
    fn add(&self, seen: &mut Moments, value: f64) -> i64 {
        seen.add(value);
        let judge = |mean, sigma: f64| breach(value, mean, self.k * sigma.max(self.min_sigma));
        match self.mean.zip(self.sigma) {
            _ if seen.count() <= f64::from(self.warmup) => 0,
            None if seen.is_well_within(value, self.k) => 0,
            None => judge(seen.mean(), seen.sigma()),
            Some((mean, sigma)) => judge(mean, sigma),
        }
    }
}

impl RowPlugin for Shewhart {
    type State = Moments;

    fn setup(&mut self, _: &mut Setup) -> Result<()> {
        match (self.mean, self.sigma) {
            (Some(_), None) => bail!("mean" => "a fixed `mean` needs a fixed `sigma` too"),
            (None, Some(_)) => bail!("sigma" => "a fixed `sigma` needs a fixed `mean` too"),
            _ => Ok(()),
        }
    }

    fn row(&self, seen: &mut Moments, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        out.set(&self.signal, self.add(seen, value));
        Ok(())
    }

    fn batch(&self, batch: Batch<Moments>) {
        batch.map(&self.field, &self.signal, |seen, value| self.add(seen, value));
    }
}

export!(Shewhart);

#[cfg(test)]
mod tests {
    use super::*;

    fn signals(mut parameters: Json, values: Json) -> Json {
        parameters["field"] = json!("x");
        Shewhart::trial(parameters).series("x", values).column("shewhart")
    }

    #[test]
    fn a_reading_counts_towards_its_own_limits() {
        assert_eq!(
            signals(json!({ "k": 1.5 }), json!([5, 5, null, 5, 9, -9])),
            json!([0, 0, null, 0, 1, -1])
        );
        assert_eq!(signals(json!({}), json!([5, 5, 5, 5, 600])), json!([0, 0, 0, 0, 0]));
    }

    #[test]
    fn warmup_and_min_sigma_keep_it_quiet() {
        assert_eq!(signals(json!({ "k": 1, "warmup": 3 }), json!([5, 5, 9, 20])), json!([0, 0, 0, 1]));
        assert_eq!(signals(json!({ "k": 1, "min_sigma": 3 }), json!([5, 5, 9, 20])), json!([0, 0, 0, 1]));
    }

    #[test]
    fn fixed_limits_hold_from_the_first_reading() {
        assert_eq!(signals(json!({ "mean": 10, "sigma": 1 }), json!([14, 13, 6])), json!([1, 0, -1]));
    }

    #[test]
    fn an_absurd_reading_is_flagged_and_forgotten() {
        assert_eq!(signals(json!({ "k": 1 }), json!([5, 5, 1e300, 5, 9])), json!([0, 0, 1, 0, 1]));
    }
}
