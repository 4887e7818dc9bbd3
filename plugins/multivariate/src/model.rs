//! One chart for each field, and one for each field's residual where the other fields predict it well.

use contextor_sdk::state;
use plugin_statistics::detection::clip_and_centre;

use crate::chart::{Chart, LARGEST_RATIO};
use crate::relations::Relations;

const FEWEST_VALUES: usize = 10;
/// A residual is watched if it has less than this share of its field's variance, on rows that it has not learnt from.
const LARGEST_RESIDUAL: f64 = 0.5;
/// A regression is less sure far from where it was learnt. At this squared distance of the other fields, a residual's
/// variance counts double.
const LEVERAGE: f64 = 150.0;
/// An alarm ends below this share of the threshold.
const HYSTERESIS: f64 = 0.75;
/// A field is named beside the most abnormal one if its ratio is at least this share of that one's.
const BLAME: f64 = 0.8;
/// This share of the learning rows is taken to be sound. A row is left out if one of its residuals is so many times
/// as large as any of theirs.
const BULK: f64 = 0.97;
const OUTLIER: f64 = 4.0;
const MOST_CAUSES: usize = 3;

#[state]
struct Sensor {
    centre: f64,
    /// 0 for a field that was constant.
    sigma: f64,
    /// None for a field that is left out.
    own: Option<Chart>,
    residual: Option<Chart>,
}

#[state]
pub struct Model {
    sensors: Vec<Sensor>,
    relations: Relations,
    is_abnormal: bool,
}

fn mean_of(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.filter(|value| !value.is_nan()).fold((0.0, 0.0), |(s, n), value| (s + value, n + 1.0));
    sum / count
}

impl Sensor {
    /// Leaves the column in sigmas from its mean, or all 0 if the field can say nothing about the others.
    fn fit(column: &mut [f64]) -> Sensor {
        let median = clip_and_centre(column, 1.0 - BULK);
        let mean = mean_of(column.iter().copied());
        let sigma = mean_of(column.iter().map(|value| (value - mean).powi(2))).sqrt();
        let is_known = column.iter().filter(|value| !value.is_nan()).count() >= FEWEST_VALUES;
        if !is_known || sigma == 0.0 {
            column.fill(0.0);
            return Sensor {
                centre: median,
                sigma: 0.0,
                own: is_known.then(Chart::of_constant),
                residual: None,
            };
        }
        column.iter_mut().for_each(|value| *value = (*value - mean) / sigma);
        Sensor { centre: median + mean, sigma, own: Some(Chart::fit(column, column)), residual: None }
    }

    fn ratios(&self) -> [f64; 2] {
        [&self.own, &self.residual].map(|chart| chart.as_ref().map_or(0.0, Chart::ratio))
    }
}

/// The columns as rows, with each null filled in from the other fields.
fn filled_rows(columns: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let row_at = |at: usize| columns.iter().map(|column| column[at]).collect::<Vec<_>>();
    let mut last = vec![0.0; columns.len()];
    let mut rows = Vec::new();
    for at in 0..columns[0].len() {
        last.iter_mut()
            .zip(row_at(at))
            .filter(|(_, value)| !value.is_nan())
            .for_each(|(last, value)| *last = value);
        rows.push(last.clone());
    }
    if columns.iter().flatten().any(|value| value.is_nan()) {
        for _ in 0..3 {
            let relations = Relations::fit(&rows);
            for (at, row) in rows.iter_mut().enumerate() {
                *row = row_at(at);
                relations.fill(row);
            }
        }
    }
    rows
}

/// One wrong reading would make its field's relations look loose, even if it lies within the field's own range.
fn leave_out_outliers(columns: &mut [Vec<f64>]) {
    let mut standard = columns.to_vec();
    standard.iter_mut().for_each(|column| _ = Sensor::fit(column));
    let rows = filled_rows(&standard);
    let relations = Relations::fit(&rows);
    for (field, column) in standard.iter().enumerate() {
        let sizes: Vec<_> = rows.iter().map(|row| relations.residual(field, row).abs()).collect();
        let mut sorted: Vec<_> =
            (0..rows.len()).filter(|at| !column[*at].is_nan()).map(|at| sizes[at]).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let bulk = sorted[(BULK * sorted.len() as f64) as usize];
        for at in (0..rows.len()).filter(|at| sizes[*at] > OUTLIER * bulk) {
            columns.iter_mut().for_each(|column| column[at] = f64::NAN);
        }
    }
}

/// Returns the relations, and a chart for each field that the others predict well.
fn fit_residuals(columns: &[Vec<f64>]) -> (Relations, Vec<Option<Chart>>) {
    let rows = filled_rows(columns);
    let relations = Relations::fit(&rows);
    // Two fields that wander can seem related by chance. So each half is also judged by the other half's relations.
    let half = rows.len() / 2;
    let crossed = [Relations::fit(&rows[half..]), Relations::fit(&rows[..half])];
    let chart_of = |(field, column): (usize, &Vec<f64>)| {
        let residuals = |[early, late]: [&Relations; 2]| -> Vec<f64> {
            let of_row = |at: usize| if at < half { early } else { late }.residual(field, &rows[at]);
            (0..rows.len()).map(|at| if column[at].is_nan() { f64::NAN } else { of_row(at) }).collect()
        };
        let variance = |values: &[f64]| mean_of(values.iter().map(|value| value * value));
        let unseen = residuals([&crossed[0], &crossed[1]]);
        (variance(&unseen) < LARGEST_RESIDUAL * variance(column))
            .then(|| Chart::fit(&residuals([&relations; 2]), &unseen))
    };
    let charts = columns.iter().enumerate().map(chart_of).collect();
    (relations, charts)
}

impl Model {
    /// Takes each field's readings, with NaN for a null.
    pub fn fit(mut columns: Vec<Vec<f64>>) -> Model {
        leave_out_outliers(&mut columns);
        let mut sensors: Vec<_> = columns.iter_mut().map(|column| Sensor::fit(column)).collect();
        // A field that fits no other would only add its noise and its wandering to their residuals.
        let (relations, charts) = loop {
            let (relations, charts) = fit_residuals(&columns);
            let mut is_final = true;
            for (column, _) in columns.iter_mut().zip(&charts).filter(|(_, chart)| chart.is_none()) {
                is_final &= column.iter().all(|value| *value == 0.0);
                column.fill(0.0);
            }
            if is_final {
                break (relations, charts);
            }
        };
        sensors.iter_mut().zip(charts).for_each(|(sensor, chart)| sensor.residual = chart);
        Model { sensors, relations, is_abnormal: false }
    }

    pub fn left_out(&self) -> impl Iterator<Item = usize> {
        (0..self.sensors.len()).filter(|field| self.sensors[*field].own.is_none())
    }

    pub fn is_abnormal(&self) -> bool {
        self.is_abnormal
    }

    /// Returns the largest ratio of any chart. It overwrites the readings.
    pub fn add(&mut self, readings: &mut [f64], threshold: f64) -> f64 {
        for (sensor, reading) in self.sensors.iter_mut().zip(&mut *readings) {
            let (offset, is_null) = (*reading - sensor.centre, reading.is_nan());
            let value = if sensor.sigma > 0.0 { offset / sensor.sigma } else { f64::from(offset != 0.0) };
            *reading = if sensor.residual.is_some() { value } else { 0.0 };
            match &mut sensor.own {
                Some(chart) if is_null => chart.add_null(),
                Some(chart) => chart.add(value, (LARGEST_RATIO / chart.ratio_of(value)).min(1.0)),
                None => {}
            }
        }
        if self.sensors.iter().any(|sensor| sensor.residual.is_some()) {
            self.add_residuals(readings);
        }
        let ratio = self.sensors.iter().flat_map(Sensor::ratios).fold(0.0, f64::max);
        self.is_abnormal = ratio > threshold * if self.is_abnormal { HYSTERESIS } else { 1.0 };
        let charts = self.sensors.iter_mut().flat_map(|sensor| [&mut sensor.own, &mut sensor.residual]);
        charts.flatten().for_each(|chart| chart.end_row(self.is_abnormal));
        ratio
    }

    fn add_residuals(&mut self, row: &mut [f64]) {
        // Each field's residual, or NaN for a null, and how much it counts.
        let mut residuals: Vec<_> = row.iter().map(|value| (*value, 1.0)).collect();
        if row.iter().any(|value| value.is_nan()) {
            self.relations.fill(row);
        }
        let (distance, mut largest) = (self.relations.distance(row), LARGEST_RATIO);
        for (field, (sensor, (residual, share))) in self.sensors.iter().zip(&mut residuals).enumerate() {
            if let (Some(chart), false) = (&sensor.residual, residual.is_nan()) {
                *residual = self.relations.residual(field, row);
                let of_others = (distance - self.relations.distance_of(field, *residual)).max(0.0);
                *share = 1.0 / (1.0 + of_others / LEVERAGE).sqrt();
                largest = largest.max(chart.ratio_of(*residual) * *share);
            }
        }
        // One faulty field moves the residuals of its partners too, but less. Shrinking all alike keeps that order.
        for (sensor, (residual, share)) in self.sensors.iter_mut().zip(residuals) {
            match &mut sensor.residual {
                Some(chart) if residual.is_nan() => chart.add_null(),
                Some(chart) => chart.add(residual, share * LARGEST_RATIO / largest),
                None => {}
            }
        }
    }

    /// The fields that are beyond their own limits, or fit the others worst. The most to blame comes first.
    pub fn causes(&self, threshold: f64) -> impl Iterator<Item = usize> {
        let mut ratios: Vec<_> = self.sensors.iter().map(Sensor::ratios).enumerate().collect();
        let largest = ratios.iter().flat_map(|(_, ratios)| *ratios).fold(0.0, f64::max);
        ratios.retain(|(_, [own, residual])| *own > threshold || own.max(*residual) >= BLAME * largest);
        ratios.sort_by(|(_, a), (_, b)| (b[0] + b[1]).total_cmp(&(a[0] + a[1])));
        ratios.into_iter().take(MOST_CAUSES).map(|(field, _)| field)
    }
}
