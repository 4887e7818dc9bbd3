//! The pauses between attempts to reach a server.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use contextor_model::time::wall_clock;

const MAX_PAUSE: Duration = Duration::from_secs(5);

/// Jitter lengthens each pause by up to 100 %, so the base pause stops at half of the maximum.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_millis(MAX_PAUSE.as_millis() as u64 / 2))
    .without_max_times()
    .with_jitter();

/// Pauses that double, from 50 to 100 ms at first up to 2.5 to 5 s. The jitter keeps many hosts from reconnecting
/// at the same moment.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        // Without its `std` feature, backon would use the same seed in every process.
        Backoff(PAUSES.with_jitter_seed(wall_clock().cast_unsigned()).build())
    }
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.0.next().unwrap_or(MAX_PAUSE)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    pub fn reset(&mut self) {
        *self = Backoff::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_five_seconds_and_begin_again_after_a_reset() {
        let mut backoff = Backoff::default();
        for base in [50, 100, 200, 400, 800, 1600].into_iter().chain([2500; 1000]) {
            let pause = backoff.next_pause();
            // backon multiplies in floating point.
            assert!((base - 1..=2 * base).contains(&pause.as_millis()), "{pause:?} for {base} ms");
        }
        backoff.reset();
        assert!(backoff.next_pause().as_millis() <= 100);
    }
}
