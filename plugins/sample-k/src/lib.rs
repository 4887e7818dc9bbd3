use contextor_sdk::*;

/// Keeps a fixed share of each key's rows, drawn at random and spread evenly over the stream.
///
/// The rows fall into consecutive slots of about `1 / fraction` rows, and one row of each slot is kept, as soon
/// as it comes. So the sample grows with the stream and is never more than a row from its share. The last slot
/// yields nothing if the stream ends before its chosen row.
///
/// # Example
///
/// ```yaml
/// use: sample-k
/// with: { fraction: 0.1 }
/// ```
#[params(samples)]
struct SampleK {
    /// The share of the rows to keep.
    #[param(above = 0, max = 1)]
    fraction: f64,
    /// Another seed draws another sample.
    #[param(default = 0)]
    seed: u64,
}

/// Rows count from 1.
#[state]
struct Progress {
    rows: u64,
    slots: u64,
    last_of_slot: u64,
    chosen: u64,
}

impl RowPlugin for SampleK {
    type State = Progress;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.use_random(self.seed);
        setup.state_depends_on(self.fraction);
        Ok(())
    }

    fn row(&self, progress: &mut Progress, _: Row, out: &mut Out) -> Result<()> {
        progress.rows += 1;
        if progress.rows > progress.last_of_slot {
            progress.slots += 1;
            // Nudged up, as 7 / 0.07 falls just short of 100.
            let last = progress.slots as f64 / self.fraction * (1.0 + 2.0 * f64::EPSILON);
            progress.last_of_slot = (last as u64).max(progress.rows);
            progress.chosen = progress.rows + out.random().below(progress.last_of_slot - progress.rows + 1);
        }
        if progress.rows != progress.chosen {
            out.skip();
        }
        Ok(())
    }
}

export!(SampleK);

#[cfg(test)]
mod tests {
    use plugin_sampling::testing::{assert_uniform, numbered, numbers};

    use super::*;

    #[test]
    fn each_slot_yields_one_of_its_rows() {
        for percent in [7, 30, 100] {
            let kept =
                numbers(&SampleK::trial(json!({ "fraction": percent as f64 / 100.0 })).rows(numbered(300)));
            assert_eq!(kept.len(), 3 * percent);
            for (slot, n) in kept.into_iter().enumerate() {
                assert!(
                    (slot * 100 / percent..(slot + 1) * 100 / percent).contains(&n),
                    "row {n} in slot {slot}"
                );
            }
        }
    }

    #[test]
    fn positions_are_uniform_and_independent() {
        let kept =
            numbers(&SampleK::trial(json!({ "fraction": 0.2 })).uninterrupted().rows(numbered(20_000)));
        assert_uniform(kept.iter().map(|n| n % 5), 5);
        assert_uniform(kept.chunks(2).map(|pair| pair[0] % 5 * 5 + pair[1] % 5), 25);
    }
}
