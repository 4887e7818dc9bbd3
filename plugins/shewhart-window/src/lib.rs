use contextor_sdk::*;
use plugin_statistics::{Moments, breach};

/// Flags readings that lie far from the mean of the window before.
///
/// The limits are `k` standard deviations either side of the mean of the key's previous window, so they follow
/// a level that moves slowly. Nothing in a key's first window is flagged.
///
/// # Adds
///
/// - `shewhart` (int): 1 above the upper limit, -1 below the lower one, else 0. For a whole window, that of the
///   reading farthest from the mean.
///
/// # Tuning
///
/// Give a window 30 readings or more, or the limits will be noisy themselves. The more readings it has, the
/// likelier it is that one passes `k: 3` by chance, about one window in four at 100 readings; so use `k: 4` or
/// more with `emit: window`. Set `min_sigma` to the sensor's resolution, as any change would stand out against a
/// window of equal readings.
///
/// # Example
///
/// ```yaml
/// window: { count: 50 }
/// use: shewhart-window
/// with: { field: value, k: 4 }
/// ```
#[params(needs_every_row, per_device)]
struct ShewhartWindow {
    /// The reading to watch.
    field: Field<f64>,
    /// How many sigmas the limits lie from the mean.
    #[param(default = 3, above = 0)]
    k: f64,
    /// The least sigma.
    #[param(default = 0, min = 0)]
    min_sigma: f64,
    /// One verdict for each `window`, or all its `rows` with one each.
    #[param(default = "window")]
    emit: Emit,
    /// The name of the added field.
    #[param(rename = "as", default = "shewhart")]
    signal: Added<i64>,

    #[param(skip)]
    fields: Vec<Field<Any>>,
    #[param(skip)]
    copies: Vec<Added<Any>>,
}

#[params]
#[derive(PartialEq)]
enum Emit {
    Window,
    Rows,
}

impl WindowPlugin for ShewhartWindow {
    type State = Moments;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.emit == Emit::Rows {
            self.fields = setup.read_all(0);
            self.copies = setup.add_copies(Table::default(), &self.fields);
        }
        Ok(())
    }

    fn window(&self, previous: &mut Moments, window: Window, out: &mut Out) -> Result<()> {
        let (mean, reach) = (previous.mean(), self.k * previous.sigma().max(self.min_sigma));
        let judge = |value| if previous.count() > 0.0 { breach(value, mean, reach) } else { 0 };
        let values = || window.rows().values(&self.field);
        if self.emit == Emit::Window {
            let farthest = values().reduce(|a, b| if (b - mean).abs() > (a - mean).abs() { b } else { a });
            out.set(&self.signal, farthest.map(judge));
        } else {
            for row in window.rows() {
                out.copy(row, &self.fields, &self.copies);
                out.set(&self.signal, row.get(&self.field).map(judge));
                out.emit();
            }
        }
        let current: Moments = values().collect();
        if current.count() > 0.0 {
            *previous = current;
        }
        Ok(())
    }
}

export!(ShewhartWindow);

#[cfg(test)]
mod tests {
    use super::*;

    fn run(emit: &str) -> Outcome {
        let windows =
            json!([[{ "x": 9 }, { "x": 11 }], [{ "x": null }], [{ "x": 14 }, { "x": 13 }, { "x": 5 }]]);
        ShewhartWindow::trial(json!({ "field": "x", "emit": emit })).windows(windows)
    }

    #[test]
    fn a_window_takes_the_sign_of_its_worst_breach() {
        assert_eq!(run("window").column("shewhart"), json!([0, null, -1]));
    }

    #[test]
    fn each_row_can_have_its_own() {
        let outcome = run("rows");
        assert_eq!(outcome.column("shewhart"), json!([0, 0, null, 1, 0, -1]));
        assert_eq!(outcome.rows[3].to_string(), r#"{"x":14,"shewhart":1}"#);
    }
}
