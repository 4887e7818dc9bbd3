//! Generates the readings of simulated sensors.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Float64Array, TimestampNanosecondArray};
use fastrand::Rng;

use super::settings::Simulation;

const DRIFT_READINGS: i8 = 20;
const DRIFT_SIGMAS: f64 = 3.0;
const SPIKE_SIGMAS: f64 = 8.0;

pub struct Sensors {
    simulation: Simulation,
    random: Rng,
    /// For each sensor, the readings that remain of its drift; negative if it drifts down.
    drifts: Vec<i8>,
    /// Values are rounded as an instrument rounds them: to a thousandth of sigma's order of magnitude.
    steps_per_unit: f64,
}

pub struct Readings {
    sensors: Vec<usize>,
    values: Vec<f64>,
    times: Vec<i64>,
}

impl Sensors {
    pub fn new(simulation: &Simulation) -> Self {
        let decimals = (3.0 - simulation.sigma.log10().floor()).clamp(0.0, 12.0);
        Sensors {
            simulation: simulation.clone(),
            random: Rng::with_seed(simulation.seed),
            drifts: vec![0; simulation.sensors.max(1) as usize],
            steps_per_unit: 10_u64.pow(decimals as u32) as f64,
        }
    }

    pub fn read(&mut self, rows: Range<u64>, time_of: impl Fn(u64) -> i64) -> Readings {
        let count = self.drifts.len() as u64;
        let sensors: Vec<usize> = rows.clone().map(|row| (row % count) as usize).collect();
        let values = sensors.iter().map(|&sensor| self.value(sensor)).collect();
        Readings { sensors, values, times: rows.map(time_of).collect() }
    }

    fn value(&mut self, sensor: usize) -> f64 {
        let mut sigmas = self.noise();
        if self.drifts[sensor] == 0 {
            self.drifts[sensor] = DRIFT_READINGS * self.direction_by_chance(self.simulation.drifts);
        }
        let drift = self.drifts[sensor].signum();
        self.drifts[sensor] -= drift;
        sigmas += DRIFT_SIGMAS * f64::from(drift);
        sigmas += SPIKE_SIGMAS * f64::from(self.direction_by_chance(self.simulation.spikes));
        let value = self.simulation.mean + self.simulation.sigma * sigmas;
        ((value * self.steps_per_unit).round() / self.steps_per_unit).clamp(f64::MIN, f64::MAX)
    }

    fn direction_by_chance(&mut self, chance: f64) -> i8 {
        match self.uniform() {
            draw if draw >= chance => 0,
            draw if draw >= chance / 2.0 => 1,
            _ => -1,
        }
    }

    /// Returns a standard normal value, by Marsaglia's polar method.
    fn noise(&mut self) -> f64 {
        loop {
            let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                return x * (-2.0 * square.ln() / square).sqrt();
            }
        }
    }

    fn uniform(&mut self) -> f64 {
        (self.random.u64(..) >> 11) as f64 / (1_u64 << 53) as f64
    }
}

impl Readings {
    pub fn into_columns(self) -> [ArrayRef; 3] {
        let mut ids = StringBuilder::with_capacity(self.sensors.len(), self.sensors.len() * 12);
        let mut id = String::from("sensor-");
        let prefix = id.len();
        for sensor in self.sensors {
            id.replace_range(prefix.., itoa::Buffer::new().format(sensor));
            ids.append_value(&id);
        }
        [
            Arc::new(ids.finish()),
            Arc::new(Float64Array::from(self.values)),
            Arc::new(TimestampNanosecondArray::from(self.times)),
        ]
    }
}
