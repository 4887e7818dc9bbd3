use contextor_sdk::*;
use plugin_statistics::{check_bounds, class_of};

/// Names the range that a reading falls in.
///
/// # Adds
///
/// - `class` (text): one of the labels.
///
/// # Example
///
/// ```yaml
/// use: classify
/// with: { field: temperature, bounds: [18, 26], labels: [cold, mild, hot] }
/// ```
#[params]
struct Classify {
    /// The reading to classify.
    field: Field<f64>,
    /// Where the ranges meet, ascending. A bound belongs to the range above it.
    #[param(min_items = 1)]
    bounds: Vec<f64>,
    /// The ranges' names from the lowest up, so one more than there are bounds.
    labels: Vec<String>,
    /// The name of the added field.
    #[param(rename = "as", default = "class")]
    class: Added<String>,
}

impl RowPlugin for Classify {
    type State = ();

    fn setup(&mut self, _: &mut Setup) -> Result<()> {
        check_bounds(&self.bounds, "bounds")?;
        let (needed, given) = (self.bounds.len() + 1, self.labels.len());
        if given != needed {
            bail!("labels" => "the bounds make {needed} ranges, so it needs {needed} labels, not {given}");
        }
        Ok(())
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let label = row.get(&self.field).map(|value| self.labels[class_of(value, &self.bounds)].as_str());
        out.set(&self.class, label);
        Ok(())
    }
}

export!(Classify);

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(bounds: Json) -> Trial {
        Classify::trial(json!({ "field": "x", "bounds": bounds, "labels": ["a", "b", "c"] }))
    }

    #[test]
    fn a_bound_belongs_to_the_class_above() {
        let outcome = trial(json!([1, 2])).series("x", json!([0.5, 1, 1.5, 2, null]));
        assert_eq!(outcome.column("class"), json!(["a", "b", "b", "c", null]));
    }

    #[test]
    fn bounds_must_ascend_and_match_the_labels() {
        let problems = |bounds| trial(bounds).problems(json!({ "x": 1 }));
        assert_eq!(problems(json!([2, 1])), ["bounds: bounds must ascend, but 1 comes after 2"]);
        assert_eq!(problems(json!([1])), ["labels: the bounds make 2 ranges, so it needs 2 labels, not 3"]);
    }
}
