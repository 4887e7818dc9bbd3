use contextor_sdk::*;
use plugin_statistics::detection::bounded;

mod ensemble;
mod filter;
mod season;

use ensemble::{Ensemble, Estimate, FIRST_ROWS};

/// Forecasts a reading from its level, trend and season, with an interval, and says when it will reach a limit.
///
/// For each key it runs several Kalman filters, from quick to steady, with and without the season. It uses the one
/// that has lately forecast best, so there is nothing to tune. Readings may come at uneven times. It skips one or two
/// odd readings, and takes three in a row as a new level with the old trend, as when a tank is filled.
///
/// # Adds
///
/// All are floats, and null for a key's first nine readings.
///
/// - `forecast`: the reading that is expected `ahead` of this row's time.
/// - `forecast_low` and `forecast_high`: the interval that should hold that reading. Its width is checked against
///   what came of earlier forecasts.
/// - `forecast_level`: the reading now, without noise and season.
/// - `forecast_trend`: the level's change in the time `per`.
/// - `forecast_season`: what the season adds now. It is 0 for the first two seasons, and wherever it does not help.
/// - With `limit`: `forecast_time_to_limit`, in units of `per`. It is 0 at or beyond the limit, and null if the
///   reading is not clearly heading there.
///
/// # Example
///
/// ```yaml
/// use: forecast
/// with: { field: value, ahead: 1h, limit: 100, per: 1h }
/// ```
#[params(needs_order, per_device)]
struct Forecast {
    /// The reading to forecast.
    field: Field<f64>,
    /// How far to look ahead. By default, to the next reading.
    ahead: Option<Duration>,
    /// The time after which the reading's pattern repeats, if it has one.
    #[param(default = "1d")]
    season: Duration,
    /// The share of readings that the interval should hold.
    #[param(default = 0.95, min = 0.5, max = 0.999)]
    confidence: f64,
    /// The value whose time of arrival is wanted.
    limit: Option<f64>,
    /// Which kind of limit that is. By default, an upper one for a key that starts below it, and else a lower one.
    side: Option<Side>,
    /// The unit of time, for the trend and the time to the limit.
    #[param(default = "1s")]
    per: Duration,
    /// The name of the added field, with which the other names begin.
    #[param(rename = "as", default = "forecast")]
    forecast: Added<f64>,

    #[param(skip)]
    parts: [Added<f64>; 5],
    #[param(skip)]
    time_to_limit: Added<f64>,
    #[param(skip)]
    sigmas: f64,
}

#[params]
enum Side {
    Upper,
    Lower,
}

#[state]
struct Key {
    first: Vec<(Time, f64)>,
    ensemble: Option<Ensemble>,
    first_level: Option<f64>,
}

/// How many sigmas on each side hold this share of a normal distribution. Abramowitz and Stegun 26.2.23, good to 0.0005.
fn sigmas_for(share: f64) -> f64 {
    let t = (-2.0 * ((1.0 - share) / 2.0).ln()).sqrt();
    t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
}

impl RowPlugin for Forecast {
    type State = Key;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let name = self.forecast.name();
        self.parts =
            ["low", "high", "level", "trend", "season"].map(|part| setup.add(&format!("{name}_{part}")));
        if self.limit.is_some() {
            self.time_to_limit = setup.add(&format!("{name}_time_to_limit"));
        } else if self.side.is_some() {
            bail!("side" => "`side` is for a `limit`");
        }
        for (name, duration) in
            [("ahead", self.ahead), ("season", Some(self.season)), ("per", Some(self.per))]
        {
            if duration.is_some_and(|duration| duration <= Duration::ZERO) {
                setup.report(Error::new(format!("`{name}` must be longer than 0")).about(name));
            }
        }
        self.sigmas = sigmas_for(self.confidence);
        setup.state_depends_on((self.season, self.ahead));
        Ok(())
    }

    fn row(&self, key: &mut Key, row: Row, out: &mut Out) -> Result<()> {
        let Some(value) = row.get(&self.field) else { return Ok(()) };
        let ahead = self.ahead.map(Duration::seconds);
        let (ensemble, estimate) = match &mut key.ensemble {
            Some(ensemble) => {
                let estimate = ensemble.add(row.time(), bounded(value), ahead);
                (ensemble, estimate)
            }
            None => {
                key.first.drain(..key.first.len().saturating_sub(FIRST_ROWS - 1));
                key.first.push((row.time(), bounded(value)));
                if key.first.len() < FIRST_ROWS || row.time() <= key.first[0].0 {
                    return Ok(());
                }
                let first = std::mem::take(&mut key.first);
                let (ensemble, estimate) = Ensemble::from_first(&first, self.season.seconds(), ahead);
                (key.ensemble.insert(ensemble), estimate)
            }
        };
        let Estimate { forecast, sigma, level, trend, season } = estimate;
        out.set(&self.forecast, forecast);
        let (reach, per) = (self.sigmas * sigma, self.per.seconds());
        for (part, value) in
            self.parts.iter().zip([forecast - reach, forecast + reach, level, trend * per, season])
        {
            out.set(part, value);
        }
        let first_level = *key.first_level.get_or_insert(level);
        if let Some(limit) = self.limit {
            let is_upper = self.side.as_ref().map_or(first_level < limit, |side| matches!(side, Side::Upper));
            let seconds = ensemble.time_to(limit, if is_upper { 1.0 } else { -1.0 });
            out.set(&self.time_to_limit, seconds.map(|seconds| seconds / per));
        }
        Ok(())
    }
}

export!(Forecast);
