use std::collections::BTreeMap;

use contextor_sdk::*;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};
use plugin_statistics::Totals;

/// Compares a reading with what is usual at that time of day, or of the week.
///
/// Time is cut into seasons, such as days, and each season into steps, such as hours. What is expected of a
/// reading is the mean of the key's readings in the same step of the seasons before its own.
///
/// # Adds
///
/// - `expected` (float): null until an earlier season has a reading in this step.
/// - `ratio` (float): the reading over `expected`; null if that is zero.
///
/// # Tuning
///
/// Use `season: 7d` where weekends differ from working days. Let `over` cover four seasons or more, so that one
/// odd day does not become the norm, and set `zone` if the pattern follows people's clocks. Follow it with
/// `alarm` on a condition such as `ratio > 1.5`.
///
/// # Example
///
/// ```yaml
/// use: baseline
/// with: { field: value, season: 1d, step: 1h, over: 14d, zone: Europe/Berlin }
/// ```
#[params(needs_order, per_device)]
struct Baseline {
    /// The reading to compare.
    field: Field<f64>,
    /// How often the pattern repeats.
    season: Duration,
    /// The part of a season within which readings are alike.
    step: Duration,
    /// How far back to look, in whole seasons.
    over: Duration,
    /// The time zone whose clocks the steps follow.
    #[param(default = "UTC")]
    zone: String,
    /// The name of the added field. With another, the ratio is `<name>_ratio`.
    #[param(rename = "as", default = "expected")]
    expected: Added<f64>,

    #[param(skip)]
    ratio: Added<f64>,
    #[param(skip)]
    clocks: Option<TimeZone>,
}

/// For each step, its readings in each of the latest seasons, by their number.
type History = BTreeMap<i64, Vec<(i64, Totals)>>;

const MOST_SEASONS: i64 = 1000;

impl Baseline {
    fn season_and_step(&self, time: Time) -> (i64, i64) {
        let instant = Timestamp::from_duration(SignedDuration::from_nanos(time.0)).unwrap_or_default();
        let offset = self.clocks.as_ref().map_or(0, |zone| zone.to_offset(instant).seconds());
        let Time(local) = time + Duration(i64::from(offset) * Duration::SECOND.0);
        (local.div_euclid(self.season.0), local.rem_euclid(self.season.0) / self.step.0)
    }
}

impl RowPlugin for Baseline {
    type State = History;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.step <= Duration::ZERO || self.season < self.step || self.season.0 % self.step.0 != 0 {
            bail!("step" => "a `season` must be a whole number of steps, as `1d` is of `1h`");
        }
        if !(1..=MOST_SEASONS).contains(&(self.over.0 / self.season.0)) {
            bail!("over" => "`over` must cover from 1 to {MOST_SEASONS} seasons");
        }
        let Ok(zone) = TimeZoneDatabase::bundled().get(&self.zone) else {
            bail!("zone" => "`{}` is not a time zone such as `Europe/Berlin`", self.zone)
        };
        self.clocks = Some(zone);
        setup.state_depends_on((self.season, self.step, &self.zone));
        self.ratio = match self.expected.name() {
            "expected" => setup.add("ratio"),
            name => setup.add(&format!("{name}_ratio")),
        };
        Ok(())
    }

    fn row(&self, history: &mut History, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        let ((season, step), span) = (self.season_and_step(row.time()), self.over.0 / self.season.0);
        let seasons = history.entry(step).or_default();
        let mut usual = Totals::default();
        for (_, totals) in
            seasons.iter().filter(|(other, _)| (1..=span).contains(&season.saturating_sub(*other)))
        {
            usual.merge(totals);
        }
        out.set(&self.expected, usual.mean());
        out.set(&self.ratio, usual.mean().map(|expected| value / expected));
        match seasons.iter_mut().rfind(|(other, _)| *other == season) {
            Some((_, totals)) => totals.add(value),
            None => {
                // Only the farthest makes way, so one reading with a wrong date cannot wipe the history.
                seasons.sort_by_key(|(other, _)| other.abs_diff(season));
                seasons.truncate(span as usize + 1);
                seasons.push((season, Totals::from_iter([value])));
            }
        }
        Ok(())
    }
}

export!(Baseline);

#[cfg(test)]
mod tests {
    use super::*;

    /// Readings are a day since 1970, an hour in UTC, and a value.
    fn run(zone: &str, readings: &[(i64, i64, i64)]) -> Outcome {
        let rows = readings.iter().map(|(day, hour, x)| json!({ "time": (day * 24 + hour) * 3600, "x": x }));
        let parameters = json!({ "field": "x", "season": "1d", "step": "1h", "over": "2d", "zone": zone });
        Baseline::trial(parameters).rows(rows.collect())
    }

    #[test]
    fn expects_the_same_hour_of_the_days_before() {
        let outcome =
            run("UTC", &[(0, 8, 10), (0, 9, 0), (1, 8, 20), (1, 8, 30), (1, 9, 5), (2, 8, 40), (3, 8, 15)]);
        assert_eq!(outcome.column("expected"), json!([null, null, 10.0, 10.0, 0.0, 20.0, 30.0]));
        assert_eq!(outcome.column("ratio"), json!([null, null, 2.0, 3.0, null, 2.0, 0.5]));
    }

    #[test]
    fn steps_follow_the_zone_into_summer_time() {
        // Day 20,541 is 2026-03-29, when Berlin's clocks go forward.
        let readings = [(20_540, 6, 1), (20_540, 7, 2), (20_541, 6, 2)];
        assert_eq!(run("Europe/Berlin", &readings).rows[2]["expected"], 2.0);
        assert_eq!(run("UTC", &readings).rows[2]["expected"], 1.0);
    }

    #[test]
    fn a_wrong_date_leaves_the_history() {
        let outcome = run("UTC", &[(0, 8, 1), (1, 8, 2), (2, 8, 4), (40_000, 8, 99), (3, 8, 0)]);
        assert_eq!(outcome.rows[4]["expected"], 3.0);
    }
}
