//! Follows one key: it gathers the first readings, and then passes each through the features and their limits.

use contextor_sdk::{Duration, Time, state};
use plugin_statistics::detection::clip_and_centre;

use crate::events::Ratios;
use crate::features::{COUNT, FEATURES, Features, Kind, SUDDEN};
use crate::limits::{BLOCK, Limits};
use crate::smoothing::larger;
use crate::stuck::Stuck;

const FIRST_ROWS: usize = 2 * BLOCK as usize;
const WEEK: Duration = Duration(7 * 86_400 * Duration::SECOND.0);
/// No ratio is larger. A reading that has never changed has limits of no width.
const LARGEST_RATIO: f64 = 1000.0;

#[state]
pub struct Detector {
    stuck: Stuck,
    first: Vec<(Time, f64)>,
    model: Option<Box<Model>>,
}

#[state]
struct Model {
    /// Readings are taken from here, so that a large offset costs no precision.
    origin: f64,
    /// Since when the weekly features have had a week to compare with.
    weekly_since: Option<Time>,
    features: Features,
    limits: Limits,
}

/// What is known about one row.
pub struct Finding {
    pub ratios: Ratios,
    /// None for a stuck reading, and while the first readings are gathered.
    values: Option<[f64; COUNT]>,
}

impl Detector {
    #[inline]
    pub fn judge(&mut self, time: Time, reading: f64) -> Finding {
        let run = self.stuck.add(reading, self.model.is_none());
        let mut finding = Finding { ratios: Ratios { largest: run, sudden: run }, values: None };
        match &mut self.model {
            // Nothing is learnt from a stuck sensor, so that its recovery is no surprise.
            Some(_) if run > 1.0 => {}
            Some(model) => {
                let reading = reading - model.origin;
                let values = model.features.add(time, reading, model.limits.clip(reading));
                let ratios = model.limits.ratios(&values);
                let sudden = ratios[..SUDDEN].iter().fold(run, |a, b| larger(a, *b)).min(LARGEST_RATIO);
                let largest = ratios[SUDDEN..].iter().fold(sudden, |a, b| larger(a, *b)).min(LARGEST_RATIO);
                finding = Finding { ratios: Ratios { largest, sudden }, values: Some(values) };
            }
            None => self.gather(time, reading),
        }
        finding
    }

    /// Call it after [`Self::judge`] and [`Self::reason`], as it may move the limits.
    #[inline]
    pub fn learn(&mut self, time: Time, finding: &Finding) {
        if let (Some(model), Some(values)) = (&mut self.model, &finding.values) {
            model.learn(time, values);
        }
    }

    #[cold]
    fn gather(&mut self, time: Time, reading: f64) {
        self.first.push((time, reading));
        if self.first.len() == FIRST_ROWS {
            self.model = Some(Box::new(Model::from_first(&std::mem::take(&mut self.first))));
        }
    }

    /// Names the event that a row begins.
    #[cold]
    pub fn reason(&self, finding: &Finding, threshold: f64) -> &'static str {
        let stuck = "stuck at one value";
        let (Some(model), Some(values)) = (&self.model, &finding.values) else { return stuck };
        let ratios = model.limits.ratios(values);
        // A single reading that stands out is a spike, even if it also breaks a pattern.
        let spike = (0..3).find(|at| ratios[*at] > threshold);
        let at = spike.or((0..COUNT).max_by(|a, b| ratios[*a].total_cmp(&ratios[*b]))).unwrap_or_default();
        // A change of variance disturbs the measures of shape too.
        let is_shape = matches!(FEATURES[at].0, Kind::Shape | Kind::ErrorSize);
        let is_rough = |at: &usize| FEATURES[*at].0 == Kind::Roughness && ratios[*at] > threshold / 2.0;
        let (ratio, at) = (ratios[at], (0..COUNT).find(is_rough).filter(|_| is_shape).unwrap_or(at));
        let is_up = model.limits.is_above_mean(at, values[at]);
        let either = |up, down| if is_up { up } else { down };
        match FEATURES[at] {
            _ if ratio <= threshold => stuck,
            (Kind::Roughness, _) => either("more variance", "less variance"),
            (Kind::Shape | Kind::ErrorSize, _) => "change of shape",
            (Kind::Weekly, _) if model.features.has_daily_pattern() => "break in the weekly pattern",
            (Kind::Daily, _) if model.features.has_daily_pattern() => "break in the daily pattern",
            (_, 1.0) => either("spike up", "spike down"),
            _ => either("level shift up", "level shift down"),
        }
    }
}

impl Model {
    fn from_first(rows: &[(Time, f64)]) -> Model {
        let mut readings: Vec<_> = rows.iter().map(|(_, reading)| *reading).collect();
        let origin = clip_and_centre(&mut readings, 0.1);
        let features = Features::like(&readings);
        let limits = Limits::around(features.clone().add(rows[0].0, readings[0], readings[0]));
        let mut model = Model { origin, weekly_since: None, features, limits };
        for ((time, _), reading) in rows.iter().zip(readings) {
            let values = model.features.add(*time, reading, reading);
            model.learn(*time, &values);
        }
        model
    }

    #[inline(always)]
    fn learn(&mut self, time: Time, values: &[f64; COUNT]) {
        if self.features.knows_last_week && self.weekly_since.is_none() {
            self.weekly_since = Some(time);
        }
        if self.limits.add(values) {
            self.limits
                .end_block(&self.features, self.weekly_since.is_some_and(|since| time - since >= WEEK));
        }
    }
}
