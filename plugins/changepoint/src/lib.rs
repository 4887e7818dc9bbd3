use contextor_sdk::*;
use plugin_statistics::detection::{bounded, threshold_for};

mod hull;
mod segment;
mod spikes;

use segment::Segment;
use spikes::SpikeFilter;

/// Finds a lasting change in a reading's mean or variance, and estimates when it began.
///
/// It needs no target. At each row it weighs every earlier row as the possible start of a change, so it finds a large
/// change after eight rows and a small one once there is enough evidence. After a signal it starts afresh. It ignores
/// short spikes, and allows for readings that depend on the one before. A cycle or a trend is a
/// series of changes to it: use `anomaly` or `forecast` for those.
///
/// # Adds
///
/// - `changepoint` (int): 1 in the row where a change is found, else 0.
///
/// With each signal:
///
/// - `changepoint_reason` (text): `mean up`, `mean down`, `variance up` or `variance down`.
/// - `changepoint_start` (time): the time of the first row that had changed.
/// - `changepoint_delay` (int): how many readings ago that was.
///
/// # Example
///
/// ```yaml
/// use: changepoint
/// with: { field: value }
/// ```
#[params(needs_every_row, per_device)]
struct Changepoint {
    /// The reading to watch.
    field: Field<f64>,
    /// Higher finds changes sooner, and gives more false signals.
    #[param(default = 0.5, above = 0, below = 1)]
    sensitivity: f64,
    /// The name of the added field, with which the other names begin.
    #[param(rename = "as", default = "changepoint")]
    signal: Added<i64>,

    #[param(skip)]
    reason: Added<String>,
    #[param(skip)]
    start: Added<Time>,
    #[param(skip)]
    delay: Added<i64>,
    #[param(skip)]
    threshold: f64,
}

#[state]
struct Key {
    filter: SpikeFilter,
    segment: Segment,
}

impl RowPlugin for Changepoint {
    type State = Key;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let name = self.signal.name();
        self.reason = setup.add(&format!("{name}_reason"));
        self.start = setup.add(&format!("{name}_start"));
        self.delay = setup.add(&format!("{name}_delay"));
        self.threshold = threshold_for(self.sensitivity);
        Ok(())
    }

    fn row(&self, Key { filter, segment }: &mut Key, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        let change = filter.add(row.time(), bounded(value), segment.mean(), segment.sigma()).and_then(
            |(time, value)| {
                segment.add(time, value);
                segment.change(self.threshold, filter.resolution.get(), &filter.ahead())
            },
        );
        out.set(&self.signal, i64::from(change.is_some()));
        if let Some(change) = change {
            out.set(&self.reason, change.reason);
            out.set(&self.start, change.start);
            out.set(&self.delay, change.rows as i64 - 1 + spikes::DELAY as i64);
            *segment = Segment::default();
        }
        Ok(())
    }
}

export!(Changepoint);
