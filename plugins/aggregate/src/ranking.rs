//! Exact quantiles of values that come and go, in logarithmic time for each value.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use contextor_sdk::state;
use plugin_statistics::{from_ordered, to_ordered};

use crate::quantile::between_ranks;

/// A sorted multiset. Each quantile has a cursor, which moves at most one place for each value that has come or gone.
#[state]
pub struct Ranking {
    counts: BTreeMap<i64, u64>,
    total: u64,
    cursors: Vec<Cursor>,
}

#[state]
struct Cursor {
    /// It need not be among the values.
    value: i64,
    /// How many values are less.
    below: u64,
}

impl Ranking {
    pub fn count(&self) -> u64 {
        self.total
    }

    pub fn extremes(&self) -> Option<(f64, f64)> {
        Some((
            from_ordered(*self.counts.first_key_value()?.0),
            from_ordered(*self.counts.last_key_value()?.0),
        ))
    }

    pub fn insert(&mut self, value: f64) {
        let value = to_ordered(value);
        *self.counts.entry(value).or_default() += 1;
        self.total += 1;
        self.cursors.iter_mut().for_each(|cursor| cursor.below += u64::from(value < cursor.value));
    }

    pub fn remove(&mut self, value: f64) {
        let value = to_ordered(value);
        let Entry::Occupied(mut count) = self.counts.entry(value) else { return };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
        self.total -= 1;
        self.cursors.iter_mut().for_each(|cursor| cursor.below -= u64::from(value < cursor.value));
    }

    /// Each `share` should always come with the same number of a `cursor`.
    pub fn quantile(&mut self, share: f64, cursor: usize) -> Option<f64> {
        if self.cursors.len() <= cursor {
            self.cursors.resize(cursor + 1, Cursor { value: i64::MIN, below: 0 });
        }
        let cursor = &mut self.cursors[cursor];
        between_ranks(self.total, share, |rank| cursor.move_to(rank, &self.counts).map(from_ordered))
    }
}

impl Cursor {
    fn move_to(&mut self, rank: u64, counts: &BTreeMap<i64, u64>) -> Option<i64> {
        let (value, _) = if rank < self.below {
            counts.range(..self.value).rfind(|(_, count)| {
                self.below -= **count;
                self.below <= rank
            })?
        } else {
            counts.range(self.value..).find(|(_, count)| {
                let holds_rank = rank < self.below + **count;
                self.below += if holds_rank { 0 } else { **count };
                holds_rank
            })?
        };
        self.value = *value;
        Some(*value)
    }
}

#[cfg(test)]
mod tests {
    use contextor_sdk::Random;

    use super::*;
    use crate::quantile::exact;

    #[test]
    fn gives_the_quantiles_that_sorting_gives() {
        let (mut random, mut ranking, mut values) = (Random::from_seed(1), Ranking::default(), Vec::new());
        for round in 0..3000 {
            for _ in 0..random.bits() % 4 {
                if random.bits() % 5 < if round / 300 % 2 == 0 { 3 } else { 2 } {
                    values.push(
                        [-0.0, 0.0, (random.bits() % 41) as f64 / 4.0 - 5.0]
                            [(random.bits() % 9).min(2) as usize],
                    );
                    ranking.insert(values[values.len() - 1]);
                } else if !values.is_empty() {
                    ranking.remove(values.swap_remove(random.bits() as usize % values.len()));
                }
            }
            for (cursor, share) in [0.0, 0.5, 0.951, 1.0].into_iter().enumerate() {
                let (found, expected) = (ranking.quantile(share, cursor), exact(&mut values, share));
                assert_eq!(found.map(f64::to_bits), expected.map(f64::to_bits));
            }
        }
    }
}
