//! Chooses a window's default `lateness` and `idle` from the streams that it reads.

use contextor_model::Problem;
use contextor_model::time::SECOND;
use contextor_model::timing::{TimeOrder, Timing};
use contextor_model::window::{ALL_LATENESS, Window, WindowAssigner};

use super::time_order::default_lateness;
use crate::spec::WindowSpec;

/// Networks and devices send in bursts, however short the window is.
const MIN_DEFAULT_IDLE: i64 = 2 * SECOND;

/// Returns how long a healthy key may be silent downstream of this window.
pub fn delay(window: &Window, input: Timing) -> i64 {
    let waiting =
        window.assigner.span().unwrap_or(0).saturating_add(window.lateness).saturating_add(input.delay);
    waiting.max(window.idle.unwrap_or(0))
}

pub fn shared_watermark() -> Problem {
    Problem::warning(
        "after a change of key, several devices share one clock, and a fast one makes the others' rows late",
    )
    .cure("Set `lateness` to how far their clocks may differ; `0s` if they agree.")
}

pub struct WindowContext {
    pub timing: Timing,
    pub shares_watermark: bool,
    pub state_ttl: Option<i64>,
}

/// Fills in a window's defaults. Returns warnings, whose paths start at the node.
pub fn fit(window: &mut Window, spec: &WindowSpec, given: WindowContext) -> Vec<Problem> {
    let WindowContext { timing, shares_watermark, state_ttl } = given;
    let mut warnings = Vec::new();
    if !timing.live && window.idle.take().is_some() {
        let warning =
            Problem::warning("`idle` has no effect: a file's windows close by its own times, and at its end");
        warnings
            .push(warning.cure("Leave it out, or read the file with `follow: true`.").at(["window", "idle"]));
    }
    if !timing.live && timing.by_arrival && !matches!(window.assigner, WindowAssigner::Count { .. }) {
        let warning = Problem::warning(
            "these rows have no event time, so they all arrive at once, when the run starts",
        );
        warnings.push(warning.cure("Name the source's time field with `time`.").at(["window"]));
    }
    let Some(span) = window.assigner.span() else { return warnings };
    if spec.lateness.is_none() {
        window.lateness = default_lateness(timing);
    }
    if timing.live && !timing.by_arrival && window.lateness != ALL_LATENESS {
        // After this silence, a device with a correct clock is past all its open windows.
        let default = if window.punctual {
            window.lateness.saturating_add(timing.delay)
        } else if window.carry.is_some() {
            timing.delay
        } else {
            delay(window, timing)
        };
        window.idle = window.idle.or(Some(default.max(MIN_DEFAULT_IDLE)));
    }
    if shares_watermark
        && timing.order == TimeOrder::AsArrived
        && !timing.by_arrival
        && spec.lateness.is_none()
    {
        warnings.push(shared_watermark().at(["window"]));
    }
    if state_ttl.is_some_and(|ttl| ttl < span) {
        let warning = Problem::warning(
            "`state_ttl` is shorter than the window, so a pause can close a window early and give it two results",
        );
        warnings.push(warning.cure("Make it at least as long.").at(["state_ttl"]));
    }
    warnings
}
