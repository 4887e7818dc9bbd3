use contextor_sdk::*;

/// Keeps every n-th row of each key.
///
/// This is the cheapest way to thin a stream, but it misleads if the readings repeat with a period that shares a
/// factor with `every`. `sample-k` does not have that weakness.
///
/// # Example
///
/// ```yaml
/// use: sample-systematic
/// with: { every: 10 }
/// ```
#[params(samples)]
struct SampleSystematic {
    /// Keep one row in so many.
    #[param(min = 1)]
    every: u64,
    /// How many rows to skip before the first that is kept. Without it, each key draws a number below `every`.
    start: Option<u64>,
    /// Another seed draws other starts.
    #[param(default = 0)]
    seed: u64,
}

impl RowPlugin for SampleSystematic {
    /// How many rows are still to be skipped.
    type State = Option<u64>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.use_random(self.seed);
        Ok(())
    }

    fn row(&self, to_skip: &mut Option<u64>, _: Row, out: &mut Out) -> Result<()> {
        let left = to_skip.or(self.start).unwrap_or_else(|| out.random().below(self.every));
        if left > 0 {
            out.skip();
        }
        *to_skip = Some(left.checked_sub(1).unwrap_or(self.every - 1));
        Ok(())
    }
}

export!(SampleSystematic);

#[cfg(test)]
mod tests {
    use plugin_sampling::testing::{assert_uniform, numbered, numbers};

    use super::*;

    #[test]
    fn steps_from_its_start() {
        let outcome = SampleSystematic::trial(json!({ "every": 3, "start": 1 })).rows(numbered(8));
        assert_eq!(numbers(&outcome), [1, 4, 7]);
    }

    #[test]
    fn draws_every_start_equally_often() {
        let sample = |seed| SampleSystematic::trial(json!({ "every": 5, "seed": seed })).rows(numbered(5));
        assert_uniform((0..500).flat_map(|seed| numbers(&sample(seed))), 5);
    }
}
