use std::ops::Range;

use contextor_sdk::*;
use plugin_sampling::{Best, Holder};

/// Keeps a fixed number of each window's rows, favouring the heavy ones, so that totals can be estimated.
///
/// A row's priority is its weight over a random number between 0 and 1, and the highest priorities are kept.
/// A row whose weight is null or zero is never kept. A negative weight sends its window to `.errors`.
///
/// # Adds
///
/// - `weight_estimate` (float): the weight that the row stands for. Summed over the sample, or over any part of
///   it, it is an unbiased estimate of the total weight of all such rows.
///
/// # Example
///
/// ```yaml
/// window: { size: 1h }
/// use: sample-priority
/// with: { size: 20, weight: energy }
/// ```
#[params(samples, keeps_times)]
struct SamplePriority {
    /// How many rows to keep. A window that has fewer keeps them all.
    #[param(min = 1, max = 1000000)]
    size: usize,
    /// The field that weighs a row. Without it, each weighs 1.
    weight: Option<Field<f64>>,
    /// Another seed draws another sample.
    #[param(default = 0)]
    seed: u64,
    /// The name of the added field.
    #[param(rename = "as", default = "weight_estimate")]
    estimate: Added<f64>,

    #[param(skip)]
    holder: Holder,
}

impl MergeablePlugin for SamplePriority {
    type State = ();
    type Partial = Best;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.use_random(self.seed);
        setup.state_depends_on((self.size, self.weight.as_ref().map(Field::name)));
        self.holder = Holder::new(setup);
        Ok(())
    }

    fn add(&self, best: &mut Best, row: Row, random: &mut Random) -> Result<()> {
        let weight = self.weight.as_ref().map_or(1.0, |field| row.get(field).unwrap_or(0.0));
        if weight < 0.0 {
            bail!("a weight cannot be negative, but the row at {} has {weight:?}", row.time());
        }
        if weight > 0.0 {
            best.offer(row, weight / (1.0 - random.fraction()), weight, self.size, &self.holder);
        }
        Ok(())
    }

    fn merge(&self, best: &mut Best, later: &Best) {
        best.merge(later, self.size);
    }

    fn finish(&self, _: &mut (), best: Best, _: Range<Time>, out: &mut Out) -> Result<()> {
        let threshold = best.highest_left_out();
        for kept in best.into_rows() {
            out.set(&self.estimate, kept.weight.max(threshold));
            self.holder.emit(&kept.row, out);
        }
        Ok(())
    }
}

export!(SamplePriority);

#[cfg(test)]
mod tests {
    use plugin_sampling::testing::assert_uniform_pairs;

    use super::*;

    fn weighed(weights: Json) -> Json {
        weights.as_array().unwrap().iter().enumerate().map(|(n, w)| json!({ "n": n, "w": w })).collect()
    }

    #[test]
    fn estimates_each_rows_weight_and_the_total_without_bias() {
        const WINDOWS: usize = 10_000;
        let weights = [1.0, 30.0, 2.0, 5.0, 3.0, 1.0, 8.0, 2.0, 4.0];
        let trial = SamplePriority::trial(json!({ "size": 4, "weight": "w" })).uninterrupted();
        let mut means = [0.0; 9];
        for row in trial.windows(json!(vec![weighed(json!(weights)); WINDOWS])).rows {
            means[row["n"].as_u64().unwrap() as usize] +=
                row["weight_estimate"].as_f64().unwrap() / WINDOWS as f64;
        }
        assert!((means.iter().sum::<f64>() - 56.0).abs() < 0.6, "{means:?}");
        assert!(means.iter().zip(weights).all(|(mean, weight)| (mean - weight).abs() < 0.3), "{means:?}");
    }

    #[test]
    fn without_weights_every_pair_is_as_likely() {
        assert_uniform_pairs(SamplePriority::trial(json!({ "size": 2 })), 9);
    }

    #[test]
    fn a_small_window_is_exact_and_a_negative_weight_is_an_error() {
        let windows = json!([weighed(json!([2, 0, null, 5])), weighed(json!([1, -1]))]);
        let outcome = SamplePriority::trial(json!({ "size": 2, "weight": "w" })).windows(windows);
        assert_eq!((outcome.column("weight_estimate"), outcome.errors.len()), (json!([2.0, 5.0]), 1));
    }
}
