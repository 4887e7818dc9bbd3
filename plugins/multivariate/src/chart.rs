//! A control chart for one series: an exponentially weighted mean against a baseline, and the size of the steps.

use contextor_sdk::state;

use crate::sample::RUN;

/// The mean reduces noise as much as a plain mean of this many rows.
const WIDTH: f64 = 20.0;
const MEAN_WEIGHT: f64 = 2.0 / (WIDTH + 1.0);
const STEP_WEIGHT: f64 = 2.0 / 33.0;
/// How many sigmas the mean may lie from the baseline. Chance alone would need fewer, but a healthy machine is never
/// quite as it was during learning.
const SIGMAS: f64 = 7.0;
/// Steps may be this many times their usual size.
const STEP_LIMIT: f64 = 2.75;
/// A row counts as at most this many times the limit, so that one row gives no alarm, and an alarm ends soon after its cause.
pub const LARGEST_RATIO: f64 = 4.0;
/// A series wanders if its means vary more than its noise explains. The baseline begins to follow at the first of
/// these factors, and from the second it follows at the greatest rate.
const WANDERING: [f64; 2] = [1.25, 3.25];
const GREATEST_RATE: f64 = 1.0 / 40.0;
/// A series that wanders at all may wander more than it did during learning. While its mean has, over so many normal
/// rows, been this share of its limit from the baseline, the rate rises.
const STRAYING_ROWS: f64 = 200.0;
const STRAYING: f64 = 0.3;
/// A short sample understates how far a series wanders, so its sigma is raised, by at most this factor.
const LARGEST_ALLOWANCE: f64 = 3.0;
/// How fast the doubt about a baseline that stood still during an alarm goes away.
const DOUBT_DECAY: f64 = 0.97;

#[state]
pub struct Chart {
    mean: f64,
    baseline: f64,
    rate: f64,
    straying: f64,
    /// The limit of the mean's distance from the baseline.
    limit: f64,
    /// A baseline stands still during an alarm, while the series may wander on. This widens the limit to match.
    doubt: f64,
    last: f64,
    usual_step: f64,
    /// As a multiple of the usual step.
    steps: f64,
}

/// The variance of the mean around a baseline that follows at this rate, and the last baseline.
fn follow(series: &[f64], rate: f64) -> (f64, f64) {
    let known = || series.iter().copied().filter(|value| !value.is_nan());
    let (first, rest) = (known().count().min(2 * WIDTH as usize) / 2, known().count() as f64);
    let mut mean = known().take(first).sum::<f64>() / first as f64;
    let (mut baseline, mut squares) = (mean * (200.0 * rate).min(1.0), 0.0);
    for value in known().skip(first) {
        mean += (value - mean) * MEAN_WEIGHT;
        squares += (mean - baseline).powi(2);
        baseline += (mean - baseline) * rate;
    }
    (squares / (rest - first as f64), baseline)
}

impl Chart {
    /// `series` has a mean of 0, and NaN for a null. `unseen` is the same series as a model that has not learnt from it
    /// would give it, and decides the limit if it varies more.
    pub fn fit(series: &[f64], unseen: &[f64]) -> Chart {
        let mut steps = Vec::new();
        for run in series.chunks(RUN) {
            let known: Vec<_> = run.iter().filter(|value| !value.is_nan()).collect();
            steps.extend(known.windows(2).map(|pair| (pair[1] - pair[0]).abs()));
        }
        let count = steps.len().max(1) as f64;
        // The series has a sigma of about 1 or less, so this is next to nothing.
        let noise = (steps.iter().map(|step| step * step).sum::<f64>() / count / 2.0).max(1e-12);
        let variance_at = |rate| follow(series, rate).0.max(follow(unseen, rate).0).max(noise / WIDTH);
        let excess = |variance: f64| (variance * WIDTH / noise).sqrt();
        let wandering = (excess(variance_at(0.0)) - WANDERING[0]) / (WANDERING[1] - WANDERING[0]);
        let rate = wandering.clamp(0.0, 1.0).powi(2) * GREATEST_RATE;
        let (variance, baseline) = (variance_at(rate), follow(series, rate).1);
        Chart {
            mean: baseline,
            baseline,
            rate,
            straying: 0.0,
            limit: SIGMAS * variance.sqrt() * excess(variance).sqrt().min(LARGEST_ALLOWANCE),
            doubt: 0.0,
            last: f64::NAN,
            // Where most steps are 0, their mean says too little about their size.
            usual_step: (steps.iter().sum::<f64>() / count).max(noise.sqrt()),
            steps: 1.0,
        }
    }

    /// For a series that is 0, or else 1. It is at its limit when half of its rows are 1.
    pub fn of_constant() -> Chart {
        Chart { limit: 0.5, last: f64::NAN, usual_step: f64::INFINITY, ..Chart::default() }
    }

    fn limit(&self) -> f64 {
        self.limit * (1.0 + self.doubt).sqrt()
    }

    /// How far one value lies from the baseline, as a share of the limit.
    pub fn ratio_of(&self, value: f64) -> f64 {
        (value - self.baseline).abs() / self.limit()
    }

    /// The value's distance from the baseline is multiplied by `share`.
    pub fn add(&mut self, value: f64, share: f64) {
        let value = self.baseline + (value - self.baseline) * share;
        self.mean += (value - self.mean) * MEAN_WEIGHT;
        let step = (value - std::mem::replace(&mut self.last, value)).abs() / self.usual_step;
        if !step.is_nan() {
            self.steps += (step.min(LARGEST_RATIO * STEP_LIMIT) - self.steps) * STEP_WEIGHT;
        }
    }

    /// A row without a value is no evidence of a fault, so the chart drifts back to normal.
    pub fn add_null(&mut self) {
        self.mean += (self.baseline - self.mean) * MEAN_WEIGHT / 4.0;
        self.steps += (1.0 - self.steps) * STEP_WEIGHT / 4.0;
    }

    pub fn ratio(&self) -> f64 {
        self.ratio_of(self.mean).max((self.steps - 1.0) / (STEP_LIMIT - 1.0))
    }

    pub fn end_row(&mut self, is_abnormal: bool) {
        if is_abnormal {
            self.doubt += self.rate;
        } else {
            self.doubt *= DOUBT_DECAY;
            self.straying += (self.ratio_of(self.mean).powi(2) - self.straying) / STRAYING_ROWS;
            if self.rate > 0.0 && self.straying > STRAYING * STRAYING {
                self.rate += (GREATEST_RATE - self.rate) / STRAYING_ROWS;
            }
            self.baseline += (self.mean - self.baseline) * self.rate;
        }
    }
}
