mod recent;

use contextor_sdk::*;

use crate::recent::Recent;

/// Adds statistics of the key's last readings to every row.
///
/// The row's own reading is among them. Until there are `count` readings, it uses those that there are.
///
/// # Adds
///
/// - `<field>_<function>` (float) for each function.
///
/// # Example
///
/// ```yaml
/// use: rolling
/// with: { field: value, functions: [mean, median], count: 5 }
/// ```
#[params(needs_order)]
struct Rolling {
    /// The reading.
    field: Field<f64>,
    /// What to work out.
    #[param(min_items = 1)]
    functions: Vec<Function>,
    /// How many readings. Without it, all so far, which `median` cannot do.
    #[param(min = 1, max = 1000000)]
    count: Option<usize>,
    /// The name of the added field, if there is only one.
    #[param(rename = "as")]
    name: Option<Added<f64>>,

    #[param(skip)]
    added: Vec<Added<f64>>,
    #[param(skip)]
    has_median: bool,
}

#[params]
#[derive(Debug, PartialEq)]
enum Function {
    Min,
    Max,
    Mean,
    Median,
    Sum,
}

impl RowPlugin for Rolling {
    type State = Recent;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.has_median = self.functions.contains(&Function::Median);
        if self.has_median && self.count.is_none() {
            bail!("functions" => "`median` needs a `count`, as it must keep the readings");
        }
        if self.name.is_some() && self.functions.len() > 1 {
            bail!("as" => "`as` names one field, but this adds several; rename them with `select`");
        }
        setup.state_depends_on((self.count, self.has_median));
        for (position, function) in self.functions.iter().enumerate() {
            let name = format!("{function:?}").to_ascii_lowercase();
            if self.functions[..position].contains(function) {
                bail!(format!("functions.{position}") => "`{name}` is there twice");
            }
            self.added.push(
                self.name.clone().unwrap_or_else(|| setup.add(&format!("{}_{name}", self.field.name()))),
            );
        }
        Ok(())
    }

    fn row(&self, recent: &mut Recent, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        match self.count {
            Some(count) => recent.add(value, count, self.has_median),
            None => recent.add_for_ever(value),
        }
        let totals = recent.totals();
        for (function, added) in self.functions.iter().zip(&self.added) {
            let result = match function {
                Function::Min => totals.min(),
                Function::Max => totals.max(),
                Function::Mean => totals.mean(),
                Function::Median => recent.median(),
                Function::Sum => totals.sum(),
            };
            out.set(added, result);
        }
        Ok(())
    }
}

export!(Rolling);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_sorting_the_last_readings() {
        let mut random = Random::from_seed(1);
        let values: Vec<f64> = (0..100).map(|_| random.below(10) as f64).collect();
        for count in [1, 2, 7] {
            let parameters =
                json!({ "field": "x", "functions": ["min", "max", "mean", "median"], "count": count });
            for (at, row) in Rolling::trial(parameters).series("x", json!(values)).rows.iter().enumerate() {
                let mut last = values[(at + 1).saturating_sub(count)..=at].to_vec();
                last.sort_by(f64::total_cmp);
                let n = last.len();
                let expected = json!({
                    "x": values[at], "x_min": last[0], "x_max": last[n - 1],
                    "x_mean": last.iter().sum::<f64>() / n as f64,
                    "x_median": (last[(n - 1) / 2] + last[n / 2]) / 2.0,
                });
                assert_eq!(*row, expected);
            }
        }
    }

    #[test]
    fn without_a_count_it_takes_all_so_far() {
        let outcome =
            Rolling::trial(json!({ "field": "x", "functions": ["sum"] })).series("x", json!([1, null, 2]));
        assert_eq!(outcome.column("x_sum"), json!([1.0, null, 3.0]));
    }

    #[test]
    fn a_huge_reading_leaves_no_trace() {
        let trial = Rolling::trial(json!({ "field": "x", "functions": ["mean"], "count": 2, "as": "m" }));
        assert_eq!(trial.series("x", json!([1e300, 1, 2])).column("m")[2], 1.5);
    }
}
