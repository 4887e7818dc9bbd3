use contextor_sdk::*;
use plugin_statistics::detection::{bounded, score_of, threshold_for};

mod chart;
mod model;
mod relations;
mod sample;

use model::Model;
use sample::Sample;

/// Learns how several sensors move together, and says when their state is abnormal and which are to blame.
///
/// Each key learns from its first rows, which must be normal and should cover the machine's usual ways of running.
/// After that, the state is abnormal if a field has shifted or become noisier, or no longer fits the other fields. It
/// looks at about the last 20 rows, so a single odd row gives no alarm. Units and offsets make no difference.
///
/// # Adds
///
/// - `multivariate` (int): 1 while the state is abnormal, else 0.
/// - `multivariate_score` (float): from 0 to 1. An alarm begins above 0.5, and ends below 0.24.
/// - `multivariate_cause` (text), while abnormal: up to three fields, the most to blame first, as in `flow, pressure`.
///
/// # Awkward fields
///
/// - A field that wanders during learning is followed as it wanders on, and is judged by how fast it moves.
/// - A field that is constant during learning is abnormal while it mostly has another value.
/// - A null is taken to be what the other fields suggest. A field with under ten values in learning is left out.
///
/// # Example
///
/// ```yaml
/// use: multivariate
/// with: { fields: [value, temperature, humidity], learn: 200 }
/// ```
#[params(needs_every_row, per_device)]
struct Multivariate {
    /// The readings to watch, at most 64.
    #[param(min_items = 1)]
    fields: Vec<Field<f64>>,
    /// How much of each key's first data is normal: a number of rows, or a duration. It learns from at least 30 rows.
    learn: Learn,
    /// Higher finds fainter faults, and gives more false alarms. An alarm needs a score above 1 minus this.
    #[param(default = 0.5, above = 0, below = 1)]
    sensitivity: f64,
    /// The name of the added field, with which the other two names begin.
    #[param(rename = "as", default = "multivariate")]
    alarm: Added<i64>,

    #[param(skip)]
    score: Added<f64>,
    #[param(skip)]
    cause: Added<String>,
    #[param(skip)]
    threshold: f64,
}

#[params(untagged)]
enum Learn {
    Rows(u32),
    Time(Duration),
}

const MOST_FIELDS: usize = 64;
const FEWEST_ROWS: u32 = 30;

#[state]
struct Key {
    start: Option<Time>,
    sample: Sample,
    model: Option<Model>,
}

impl Multivariate {
    fn has_learnt(&self, key: &mut Key, now: Time) -> bool {
        let (start, rows) = (*key.start.get_or_insert(now), key.sample.rows());
        match self.learn {
            Learn::Rows(needed) => rows >= needed.into(),
            Learn::Time(needed) => now - start >= needed && rows >= FEWEST_ROWS.into(),
        }
    }

    fn fit(&self, sample: Sample) -> Model {
        let model = Model::fit(sample.into_columns(self.fields.len()));
        for field in model.left_out() {
            warn(format!("`{}` is left out: it had too few values to learn from", self.fields[field].name()));
        }
        model
    }
}

impl RowPlugin for Multivariate {
    type State = Key;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let name = self.alarm.name();
        self.score = setup.add(&format!("{name}_score"));
        self.cause = setup.add(&format!("{name}_cause"));
        self.threshold = threshold_for(self.sensitivity);
        if self.fields.len() > MOST_FIELDS {
            bail!("fields" => "there are {} fields, but it takes at most {MOST_FIELDS}", self.fields.len());
        }
        for (at, field) in self.fields.iter().enumerate() {
            if self.fields[..at].iter().any(|earlier| earlier.name() == field.name()) {
                bail!("fields" => "`{}` is listed twice", field.name());
            }
        }
        match self.learn {
            Learn::Rows(rows) if rows < FEWEST_ROWS => {
                bail!("learn" => "it needs at least {FEWEST_ROWS} rows to learn from, and a few hundred are better")
            }
            Learn::Time(time) if time <= Duration::ZERO => bail!("learn" => "`learn` must be longer than 0"),
            Learn::Rows(rows) => setup.state_depends_on(rows),
            Learn::Time(time) => setup.state_depends_on(time),
        }
        Ok(())
    }

    fn row(&self, key: &mut Key, row: Row, out: &mut Out) -> Result<()> {
        let mut readings = [f64::NAN; MOST_FIELDS];
        let readings = &mut readings[..self.fields.len()];
        for (reading, field) in readings.iter_mut().zip(&self.fields) {
            *reading = row.get(field).map_or(f64::NAN, bounded);
        }
        if readings.iter().all(|reading| reading.is_nan()) {
            return Ok(());
        }
        if key.model.is_none() && self.has_learnt(key, row.time()) {
            key.model = Some(self.fit(std::mem::take(&mut key.sample)));
        }
        let Some(model) = &mut key.model else {
            key.sample.add(readings);
            out.set(&self.alarm, 0);
            out.set(&self.score, 0.0);
            return Ok(());
        };
        out.set(&self.score, score_of(model.add(readings, self.threshold)));
        out.set(&self.alarm, i64::from(model.is_abnormal()));
        if model.is_abnormal() {
            let names: Vec<_> = model.causes(self.threshold).map(|field| self.fields[field].name()).collect();
            out.set(&self.cause, names.join(", ").as_str());
        }
        Ok(())
    }
}

export!(Multivariate);
