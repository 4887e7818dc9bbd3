use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);

/// The pauses between tries. They double, and vary so that many hosts do not return all at once.
pub struct Backoff {
    next: Duration,
    random: fastrand::Rng,
}

impl Default for Backoff {
    fn default() -> Self {
        let seed = contextor_model::time::wall_clock().cast_unsigned();
        Backoff { next: SHORTEST, random: fastrand::Rng::with_seed(seed) }
    }
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next * self.random.u32(50..=100) / 100;
        self.next = LONGEST.min(self.next * 2);
        pause
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    pub fn reset(&mut self) {
        self.next = SHORTEST;
    }
}
