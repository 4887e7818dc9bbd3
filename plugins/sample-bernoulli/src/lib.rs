use std::ops::Range;

use contextor_sdk::*;
use plugin_sampling::{Held, Holder};

/// Keeps a fixed number of each window's rows by binary Bernoulli sampling, which suits parallel tasks.
///
/// Each row tosses coins until one shows heads, and its level is the number of tails. Only the rows at or above
/// a floor are held, and the floor rises whenever `size` rows are above it. Samples from several tasks merge at
/// the highest floor, and a last draw leaves `size` rows, each as likely as any other. The method is by Cormode,
/// Muthukrishnan, Yi and Zhang (2010). The sample comes out in order of time.
///
/// # Example
///
/// ```yaml
/// window: { size: 1h }
/// use: sample-bernoulli
/// with: { size: 20 }
/// ```
#[params(samples, keeps_times)]
struct SampleBernoulli {
    /// How many rows to keep. A window that has fewer keeps them all.
    #[param(min = 1, max = 1000000)]
    size: usize,
    /// Another seed draws another sample.
    #[param(default = 0)]
    seed: u64,

    #[param(skip)]
    holder: Holder,
}

#[state]
struct Sample {
    floor: u32,
    /// Each with its level.
    rows: Vec<(u32, Held)>,
    above_floor: usize,
    seen: u64,
}

impl Sample {
    fn raise_floor(&mut self, floor: u32) {
        self.floor = floor;
        self.rows.retain(|(level, _)| *level >= floor);
        self.above_floor = self.rows.iter().filter(|(level, _)| *level > floor).count();
    }

    fn admit(&mut self, level: u32, size: usize, row: impl FnOnce() -> Held) {
        if level >= self.floor {
            self.rows.push((level, row()));
            self.above_floor += usize::from(level > self.floor);
            while self.above_floor >= size {
                self.raise_floor(self.floor + 1);
            }
        }
    }

    /// So many of its rows, each choice as likely as any other, in their order.
    fn draw(mut self, size: usize, random: &mut Random) -> Vec<Held> {
        self.rows.sort_unstable_by_key(|(_, row)| row.order());
        let (mut drawn, rows) = (Vec::new(), self.rows.len() as u64);
        for ((_, row), left) in self.rows.into_iter().zip((1..=rows).rev()) {
            if random.below(left) < (size - drawn.len()) as u64 {
                drawn.push(row);
            }
        }
        drawn
    }
}

impl MergeablePlugin for SampleBernoulli {
    type State = ();
    type Partial = Sample;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        setup.use_random(self.seed);
        setup.state_depends_on(self.size);
        self.holder = Holder::new(setup);
        Ok(())
    }

    fn add(&self, sample: &mut Sample, row: Row, random: &mut Random) -> Result<()> {
        let arrival = sample.seen;
        sample.admit(random.bits().leading_zeros(), self.size, || self.holder.hold(row, arrival));
        sample.seen += 1;
        Ok(())
    }

    fn merge(&self, sample: &mut Sample, later: &Sample) {
        let earlier_rows = sample.seen;
        sample.raise_floor(sample.floor.max(later.floor));
        for (level, row) in &later.rows {
            sample.admit(*level, self.size, || row.after(earlier_rows));
        }
        sample.seen += later.seen;
    }

    fn finish(&self, _: &mut (), sample: Sample, _: Range<Time>, out: &mut Out) -> Result<()> {
        for row in sample.draw(self.size, out.random()) {
            self.holder.emit(&row, out);
        }
        Ok(())
    }
}

export!(SampleBernoulli);

#[cfg(test)]
mod tests {
    use plugin_sampling::testing::{assert_uniform, assert_uniform_pairs, numbered, numbers};

    use super::*;

    #[test]
    fn every_pair_is_as_likely_across_merged_samples() {
        // With 3 rows one part's floor can rise and the other's cannot; with 15 both rise, seldom equally.
        for rows in [3, 15] {
            assert_uniform_pairs(SampleBernoulli::trial(json!({ "size": 2 })), rows);
        }
    }

    #[test]
    fn the_samples_of_unevenly_loaded_tasks_merge_into_a_uniform_one() {
        const SHARES: [u64; 4] = [28, 1, 8, 3];
        let sampler: SampleBernoulli = from_json(json!({ "size": 3 })).unwrap();
        let mut generators = [1, 2, 3, 4].map(Random::from_seed);
        let mut drawn = Vec::new();
        for _ in 0..4000 {
            let mut whole = Sample::default();
            for (rows, random) in SHARES.into_iter().zip(&mut generators) {
                let mut own = Sample { seen: rows, ..Sample::default() };
                (0..rows).for_each(|row| {
                    own.admit(random.bits().leading_zeros(), 3, || Held::default().after(row))
                });
                sampler.merge(&mut whole, &own);
            }
            drawn.extend(whole.draw(3, &mut generators[0]).iter().map(|row| row.order().1 as usize));
        }
        assert_eq!(drawn.len(), 3 * 4000);
        assert_uniform(drawn, 40);
    }

    #[test]
    fn a_small_window_is_kept_whole() {
        let outcome =
            SampleBernoulli::trial(json!({ "size": 5 })).windows(json!([numbered(4), numbered(500)]));
        assert_eq!((&numbers(&outcome)[..4], outcome.rows.len()), (&[0, 1, 2, 3][..], 9));
    }

    #[test]
    fn holds_about_twice_its_size() {
        let (mut sample, mut random) = (Sample::default(), Random::from_seed(1));
        for _ in 0..100_000 {
            sample.admit(random.bits().leading_zeros(), 100, Held::default);
            assert!(sample.rows.len() < 300);
        }
        assert!(sample.rows.len() >= 100);
    }
}
