use std::collections::VecDeque;

use contextor_sdk::*;

/// The mean of each key's last few readings, and how many it has seen.
#[params]
struct MovingAverage {
    /// The reading to smooth.
    field: Field<f64>,
    /// How many readings.
    #[param(default = 10, min = 1)]
    count: usize,
    /// The name of the added field.
    #[param(rename = "as", default = "average")]
    average: Added<f64>,
    /// The name of the added count.
    #[param(default = "seen")]
    seen: Added<i64>,
}

#[state]
struct History {
    recent: VecDeque<f64>,
    seen: i64,
}

impl RowPlugin for MovingAverage {
    type State = History;

    fn row(&self, History { recent, seen }: &mut History, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        recent.truncate(self.count - 1);
        recent.push_front(value);
        *seen += 1;
        out.set(&self.average, recent.iter().sum::<f64>() / recent.len() as f64);
        out.set(&self.seen, *seen);
        Ok(())
    }

    fn migrate(&self, old: Old) -> Result<History> {
        let recent: VecDeque<f64> = old.read()?;
        Ok(History { seen: recent.len() as i64, recent })
    }
}

export!(MovingAverage);

#[test]
fn goes_on_from_the_first_versions_state() {
    let trial = MovingAverage::trial(json!({ "field": "x" })).resuming(VecDeque::from([2.0, 1.0]));
    assert_eq!(trial.series("x", json!([6.0])).rows, [json!({ "x": 6.0, "average": 3.0, "seen": 3 })]);
}
