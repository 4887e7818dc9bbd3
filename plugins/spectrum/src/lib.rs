use std::cell::RefCell;
use std::sync::Arc;

use contextor_sdk::*;
use plugin_statistics::Totals;
use rustfft::algorithm::{BluesteinsAlgorithm, Radix4};
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection};

/// Finds the strongest vibration in each window, with a Fourier transform.
///
/// The readings must be evenly spaced; `resample` makes them so. Their mean is taken off first, and a null
/// counts as the mean. The window may have any length, and is neither padded nor tapered.
///
/// # Adds
///
/// - `peak_frequency` (float): in hertz; null if the readings do not vary.
/// - `peak_amplitude` (float): of the sine wave at that frequency, in the reading's unit.
///
/// # Tuning
///
/// Frequencies come in steps of one over the window's length in seconds, up to half the sample rate. A
/// vibration that falls between two steps shows up to 36% weaker than it is.
///
/// # Example
///
/// ```yaml
/// window: { count: 256 }
/// use: spectrum
/// with: { field: value, sample_rate: 1000 }
/// ```
#[params(needs_every_row)]
struct Spectrum {
    /// The reading.
    field: Field<f64>,
    /// Readings a second. Without it, the rate is worked out from each window's event times.
    #[param(above = 0)]
    sample_rate: Option<f64>,
    /// What the added fields' names begin with.
    #[param(rename = "as", default = "peak")]
    prefix: String,

    #[param(skip)]
    frequency: Added<f64>,
    #[param(skip)]
    amplitude: Added<f64>,
    /// For the length of the latest window.
    #[param(skip)]
    transform: RefCell<Option<Arc<dyn Fft<f64>>>>,
}

/// The library's planner would find faster ways for some lengths, but brings in every algorithm it has.
fn transform_for(length: usize) -> Arc<dyn Fft<f64>> {
    if length.is_power_of_two() {
        Arc::new(Radix4::new(length, FftDirection::Forward))
    } else {
        Arc::new(BluesteinsAlgorithm::new(length, transform_for((2 * length).next_power_of_two())))
    }
}

fn measured_rate(rows: Rows) -> Option<f64> {
    let times = rows.map(|row| row.time());
    Some((times.len() - 1) as f64 / (times.clone().max()? - times.min()?).seconds())
}

impl Spectrum {
    /// How many times the strongest wave fits into the signal, and its amplitude.
    fn peak(&self, mut signal: Vec<Complex64>) -> Option<(usize, f64)> {
        let length = signal.len();
        let mut transform = self.transform.borrow_mut();
        transform.take_if(|transform| transform.len() != length);
        transform.get_or_insert_with(|| transform_for(length)).process(&mut signal);
        // Each wave has a mirror image that holds half of it, but for the fastest possible.
        let images = |cycles: usize| if 2 * cycles == length { 1.0 } else { 2.0 };
        let waves =
            (1..=length / 2).map(|cycles| (cycles, signal[cycles].norm() * images(cycles) / length as f64));
        waves.reduce(|best, other| if other.1 > best.1 { other } else { best })
    }
}

impl WindowPlugin for Spectrum {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        self.frequency = setup.add(&format!("{}_frequency", self.prefix));
        self.amplitude = setup.add(&format!("{}_amplitude", self.prefix));
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        let totals: Totals = window.rows().values(&self.field).collect();
        let Some(mean) = totals.mean().filter(|_| totals.min() != totals.max()) else {
            out.set(&self.amplitude, (totals.count() > 1).then_some(0.0));
            return Ok(());
        };
        let signal = window.rows().map(|row| row.get(&self.field).map_or(0.0, |value| value - mean).into());
        let peak = self.peak(signal.collect()).filter(|(_, amplitude)| amplitude.is_finite());
        let rate = self.sample_rate.or_else(|| measured_rate(window.rows()));
        let frequency =
            peak.zip(rate).map(|((cycles, _), rate)| cycles as f64 * rate / window.rows().len() as f64);
        out.set(&self.frequency, frequency);
        out.set(&self.amplitude, peak.map(|(_, amplitude)| amplitude));
        Ok(())
    }
}

export!(Spectrum);

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    /// One second of a level of 100, a wave of 3 at 5 Hz and a weaker one at 9 Hz.
    fn second_of(readings: usize) -> Json {
        let row = |time: f64| json!({ "time": time, "x": 100.0 + 3.0 * (TAU * 5.0 * time + 1.0).sin() + (TAU * 9.0 * time).sin() });
        (0..readings).map(|reading| row(reading as f64 / readings as f64)).collect()
    }

    #[test]
    fn finds_the_strongest_wave_at_any_length() {
        let outcome =
            Spectrum::trial(json!({ "field": "x" })).windows([64, 100, 37, 64].map(second_of).into());
        assert_eq!(outcome.rows.len(), 4);
        for row in outcome.rows {
            assert!((row["peak_frequency"].as_f64().unwrap() - 5.0).abs() < 1e-6, "{row}");
            assert!((row["peak_amplitude"].as_f64().unwrap() - 3.0).abs() < 1e-9, "{row}");
        }
    }

    #[test]
    fn short_and_flat_windows() {
        let windows =
            json!([[{ "x": 1 }, { "x": 5 }], [{ "x": 2 }, { "x": 2 }], [{ "x": 2 }], [{ "x": null }]]);
        let outcome = Spectrum::trial(json!({ "field": "x", "sample_rate": 10 })).windows(windows);
        assert_eq!(outcome.column("peak_frequency"), json!([5.0, null, null, null]));
        assert_eq!(outcome.column("peak_amplitude"), json!([2.0, 0.0, null, null]));
    }
}
