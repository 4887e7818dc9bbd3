use std::collections::VecDeque;

use contextor_sdk::*;

/// The mean of each key's last few readings.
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
}

impl RowPlugin for MovingAverage {
    type State = VecDeque<f64>;

    fn row(&self, recent: &mut Self::State, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        recent.truncate(self.count - 1);
        recent.push_front(value);
        out.set(&self.average, recent.iter().sum::<f64>() / recent.len() as f64);
        Ok(())
    }
}

export!(MovingAverage);
