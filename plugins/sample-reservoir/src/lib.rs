use std::ops::Range;

use contextor_sdk::*;
use plugin_sampling::{Best, Holder};

/// Keeps a fixed number of each window's rows, each as likely as any other.
///
/// It holds no more than `size` rows for a tumbling window, however many arrive. Overlapping windows tend to
/// share sampled rows. The sample comes out in order of time.
///
/// # Example
///
/// ```yaml
/// window: { size: 1h }
/// use: sample-reservoir
/// with: { size: 20 }
/// ```
#[params(samples, keeps_times)]
struct SampleReservoir {
    /// How many rows to keep. A window that has fewer keeps them all.
    #[param(min = 1, max = 1000000)]
    size: usize,
    /// Another seed draws another sample.
    #[param(default = 0)]
    seed: u64,

    #[param(skip)]
    holder: Holder,
}

impl MergeablePlugin for SampleReservoir {
    type State = ();
    type Partial = Best;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.use_random(self.seed);
        setup.state_depends_on(self.size);
        self.holder = Holder::new(setup);
        Ok(())
    }

    fn add(&self, best: &mut Best, row: Row, random: &mut Random) -> Result<()> {
        best.offer(row, random.fraction(), 1.0, self.size, &self.holder);
        Ok(())
    }

    fn merge(&self, best: &mut Best, later: &Best) {
        best.merge(later, self.size);
    }

    fn finish(&self, _: &mut (), best: Best, _: Range<Time>, out: &mut Out) -> Result<()> {
        best.into_rows().iter().for_each(|kept| self.holder.emit(&kept.row, out));
        Ok(())
    }
}

export!(SampleReservoir);

#[cfg(test)]
mod tests {
    use plugin_sampling::testing::{assert_uniform_pairs, numbered, numbers};

    use super::*;

    #[test]
    fn every_pair_is_as_likely() {
        assert_uniform_pairs(SampleReservoir::trial(json!({ "size": 2 })), 9);
    }

    #[test]
    fn a_small_window_is_kept_whole() {
        let outcome =
            SampleReservoir::trial(json!({ "size": 5 })).windows(json!([numbered(4), numbered(50)]));
        assert_eq!((&numbers(&outcome)[..4], outcome.rows.len()), (&[0, 1, 2, 3][..], 9));
    }
}
