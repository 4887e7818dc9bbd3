use contextor_sdk::*;
use plugin_statistics::detection::{bounded, score_of, threshold_for};

mod detector;
mod events;
mod features;
mod limits;
mod peaks;
mod predictor;
mod season;
mod smoothing;
mod stuck;

use detector::Detector;
use events::Events;

/// Finds unusual events in a reading, without tuning.
///
/// It learns what is usual for each key, and signals once for each event: a spike, a level shift, a change of variance
/// or of shape, a stuck sensor, or a break in a daily or weekly pattern. Whatever keeps happening becomes usual. The
/// reading's unit and offset make no difference.
///
/// # Adds
///
/// - `anomaly` (int): 1 in the row where an event is found, else 0.
/// - `anomaly_score` (float): how unusual the row is, from 0 to 1. It may stay high during an event.
/// - `anomaly_reason` (text), with each signal: `spike up`, `spike down`, `level shift up`, `level shift down`,
///   `more variance`, `less variance`, `change of shape`, `stuck at one value`, `break in the daily pattern` or
///   `break in the weekly pattern`. A large and sudden change of any kind looks like a spike in its first row.
///
/// # Learning
///
/// A key's first 128 readings give no signal. A daily pattern takes three days to learn, and a weekly one two weeks.
/// Both go by the rows' times, so give the source its `time`. A key's state is about 20 kB.
///
/// # Example
///
/// ```yaml
/// use: anomaly
/// with: { field: value }
/// ```
#[params(needs_every_row, per_device)]
struct Anomaly {
    /// The reading to watch.
    field: Field<f64>,
    /// Higher finds fainter events, and gives more false signals. A signal needs a score above 1 minus this.
    #[param(default = 0.5, above = 0, below = 1)]
    sensitivity: f64,
    /// The name of the added field, with which the other two names begin.
    #[param(rename = "as", default = "anomaly")]
    signal: Added<i64>,

    #[param(skip)]
    score: Added<f64>,
    #[param(skip)]
    reason: Added<String>,
    #[param(skip)]
    threshold: f64,
}

#[state]
struct Key {
    detector: Detector,
    events: Events,
}

impl RowPlugin for Anomaly {
    type State = Key;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let name = self.signal.name();
        self.score = setup.add(&format!("{name}_score"));
        self.reason = setup.add(&format!("{name}_reason"));
        self.threshold = threshold_for(self.sensitivity);
        Ok(())
    }

    fn row(&self, key: &mut Key, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        let finding = key.detector.judge(row.time(), bounded(value));
        let (ratio, is_signal) = key.events.add(row.time(), &finding.ratios, self.threshold);
        out.set(&self.signal, i64::from(is_signal));
        out.set(&self.score, score_of(ratio));
        if is_signal {
            out.set(&self.reason, key.detector.reason(&finding, self.threshold));
        }
        key.detector.learn(row.time(), &finding);
        Ok(())
    }
}

export!(Anomaly);
