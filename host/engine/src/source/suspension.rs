//! Measures how long this process has been suspended. An idle source, which sends no ticks, cannot tell by itself.

use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const BEAT: Duration = Duration::from_millis(100);

/// A gap this long between two heartbeats counts as a suspension.
const PAUSE: Duration = Duration::from_millis(300);

/// The last heartbeat, and the total length of the suspensions before it.
static PULSE: LazyLock<Mutex<(Instant, Duration)>> =
    LazyLock::new(|| Mutex::new((Instant::now(), Duration::ZERO)));

/// Returns the total time suspended since the first call.
pub fn so_far() -> Duration {
    static BEATING: Once = Once::new();
    BEATING.call_once(|| {
        let keep_beating = || {
            loop {
                std::thread::sleep(BEAT);
                beat();
            }
        };
        // Without the thread, every idle wait counts as a suspension. That only delays the stream clock.
        std::thread::Builder::new().name("pulse".into()).spawn(keep_beating).ok();
    });
    beat()
}

fn beat() -> Duration {
    let (last, sum) = &mut *PULSE.lock();
    let gap = std::mem::replace(last, Instant::now()).elapsed();
    *sum += if gap > PAUSE { gap } else { Duration::ZERO };
    *sum
}
