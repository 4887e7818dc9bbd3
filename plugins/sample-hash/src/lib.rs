use contextor_sdk::*;
use plugin_sampling::stable_hash;

/// Keeps all the rows of some of a field's values, such as one device in ten.
///
/// A hash of the value decides, so it gets the same verdict in every run and on every node with the same `seed`,
/// and a smaller sample is part of a larger one. The other rows, and those with a null, go to the output `.rest`.
///
/// # Example
///
/// ```yaml
/// use: sample-hash
/// with: { field: id, fraction: 0.5 }
/// ```
#[params]
struct SampleHash {
    /// The field whose values are sampled.
    field: Field<Any>,
    /// The share of its values to keep.
    #[param(min = 0, max = 1)]
    fraction: f64,
    /// Another seed chooses other values.
    #[param(default = 0)]
    seed: u64,

    #[param(skip)]
    rest: Output,
}

impl RowPlugin for SampleHash {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.rest = setup.output("rest");
        Ok(())
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let place = |value: Value| (stable_hash(&value, self.seed) >> 11) as f64 / (1u64 << 53) as f64;
        if !row.get(&self.field).is_some_and(|value| place(value) < self.fraction) {
            out.emit_to(self.rest);
        }
        Ok(())
    }
}

export!(SampleHash);

#[cfg(test)]
mod tests {
    use plugin_sampling::testing::{assert_uniform, numbered, numbers};

    use super::*;

    fn kept(fraction: f64, seed: u64) -> Vec<usize> {
        numbers(
            &SampleHash::trial(json!({ "field": "n", "fraction": fraction, "seed": seed }))
                .rows(numbered(5000)),
        )
    }

    #[test]
    fn keeps_its_share_evenly() {
        let sample = kept(0.2, 0);
        assert!((900..1100).contains(&sample.len()), "{}", sample.len());
        assert_uniform(sample.iter().map(|n| n % 10), 10);
        assert_uniform(sample.iter().map(|n| n / 500), 10);
        assert_eq!((kept(0.0, 0).len(), kept(1.0, 0).len()), (0, 5000));
    }

    #[test]
    fn samples_nest_unless_their_seeds_differ() {
        let larger = kept(0.2, 0);
        assert!(kept(0.1, 0).iter().all(|n| larger.contains(n)));
        assert!(!kept(0.1, 1).iter().all(|n| larger.contains(n)));
    }
}
