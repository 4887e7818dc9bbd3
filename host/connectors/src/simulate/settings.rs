//! The settings of the `simulate` source.

use std::collections::BTreeMap;

use contextor_formats::field::time::TimeReader;
use contextor_model::Problem;
use contextor_model::time::{SECOND, parse_duration};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// 2024-01-01T00:00:00Z
const DEFAULT_START: i64 = 1_704_067_200 * SECOND;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Made-up sensors with noise, drifts and spikes. Gives `id`, `value` and `timestamp`.
    pub simulate: Simulation,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Simulation {
    /// How many sensors report in turn.
    #[schemars(range(min = 1, max = 10_000_000))]
    pub sensors: u32,
    /// How many rows to make, of all sensors together. Without it there is no end.
    pub rows: Option<u64>,
    /// The same seed gives the same values.
    pub seed: u64,
    /// Rows a second, of all sensors together, stamped with the real time. Without it, flat out.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub rate: Option<f64>,
    /// Flat out: the time of the first readings. 2024-01-01T00:00:00Z unless given.
    pub start: Option<String>,
    /// Flat out: the time between two readings of one sensor. 1s unless given.
    #[schemars(extend("format" = "duration"))]
    pub every: Option<String>,
    /// The value of a healthy sensor.
    pub mean: f64,
    /// The standard deviation of the noise.
    #[schemars(range(min = 0))]
    pub sigma: f64,
    /// The chance that a reading begins a drift: 20 readings shifted up or down by 3 sigma.
    #[schemars(range(min = 0, max = 1))]
    pub drifts: f64,
    /// The chance that a reading is a spike of 8 sigma, up or down.
    #[schemars(range(min = 0, max = 1))]
    pub spikes: f64,
    /// More fields, each with the texts that its values are drawn from.
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    pub choices: Map<String, Value>,
    /// The only fields to give, in this order.
    #[schemars(length(min = 1))]
    pub keep: Option<Vec<String>>,
}

impl Default for Simulation {
    fn default() -> Self {
        Simulation {
            sensors: 10,
            rows: None,
            seed: 1,
            rate: None,
            start: None,
            every: None,
            mean: 50.0,
            sigma: 1.0,
            drifts: 0.001,
            spikes: 0.001,
            choices: Map::new(),
            keep: None,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Timing {
    Rate(f64),
    FlatOut { start: i64, every: i64 },
}

impl Simulation {
    pub fn timing(&self) -> Result<Timing, Problem> {
        if let Some(rate) = self.rate {
            return match [("start", &self.start), ("every", &self.every)].iter().find(|set| set.1.is_some()) {
                Some((name, _)) => Err(Problem::error("at a `rate`, timestamps follow the real time")
                    .cure(format!("Remove `{name}` or `rate`."))
                    .at([name])),
                None => Ok(Timing::Rate(rate)),
            };
        }
        let start = self.start.as_ref().map_or(Ok(DEFAULT_START), |start| {
            TimeReader::default().read(start.as_bytes()).map_err(|flaw| {
                Problem::error(format!("`{start}` {flaw}"))
                    .cure("Write it as `2024-01-01T00:00:00Z`.")
                    .at(["start"])
            })
        })?;
        let every = self.every.as_deref().map_or(Ok(SECOND), parse_duration);
        Ok(Timing::FlatOut { start, every: every.map_err(|message| Problem::error(message).at(["every"]))? })
    }
}
