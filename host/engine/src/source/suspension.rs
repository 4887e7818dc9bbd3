//! How long this process has stood still, as when it was suspended. A source that dozes cannot tell by itself.

use std::sync::{LazyLock, Mutex, Once};
use std::time::{Duration, Instant};

use crate::runtime::locked;

const BEAT: Duration = Duration::from_millis(100);

/// So long a gap between two beats is no mere delay.
const PAUSE: Duration = Duration::from_millis(300);

/// The last beat, and the sum of the pauses before it.
static PULSE: LazyLock<Mutex<(Instant, Duration)>> =
    LazyLock::new(|| Mutex::new((Instant::now(), Duration::ZERO)));

/// Since it was first asked.
pub fn so_far() -> Duration {
    static BEATING: Once = Once::new();
    BEATING.call_once(|| {
        let keep_beating = || {
            loop {
                std::thread::sleep(BEAT);
                beat();
            }
        };
        // Without the thread, every doze counts as a pause. That only delays the clock.
        std::thread::Builder::new().name("pulse".into()).spawn(keep_beating).ok();
    });
    beat()
}

fn beat() -> Duration {
    let (last, sum) = &mut *locked(&PULSE);
    let gap = std::mem::replace(last, Instant::now()).elapsed();
    *sum += if gap > PAUSE { gap } else { Duration::ZERO };
    *sum
}
