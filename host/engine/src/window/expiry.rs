//! The rule for forgetting a key whose windows have all closed.
//!
//! The plan says after what silence, or after how many rows, that is so. The key router therefore removes such keys as
//! it does for `state_ttl`, and no result depends on batch size or parallelism.
//!
//! All that remains of such a key is its watermark. In event time the watermark still matters: if the device returns
//! with rows for a window that has been reported, they are late, and must not give that window a second result. So the
//! keys that closed last are kept, up to a fixed number.

use contextor_model::plan::{NodePlan, Retention};
use contextor_model::plugin::Scope;
use contextor_model::window::{ALL_LATENESS, WindowAssigner};

/// How many keys without an open window keep their watermark. Results depend on this, so it is not an option.
const KEPT_WATERMARKS: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyExpiry {
    /// A key has no open window once the stream clock is more than `silence` past the arrival of its last row. Beyond
    /// `kept` such keys, the key that has been silent longest is forgotten.
    AfterSilence { silence: i64, kept: usize },
    /// A key has no open window whenever the count of its rows is a multiple of this.
    AfterRows(i64),
}

impl KeyExpiry {
    /// None if the node's keys have other state, or if `state_ttl` or `max_keys` says when to forget them.
    pub fn of(node: &NodePlan) -> Option<Self> {
        let window = node.window.as_ref().filter(|window| window.carry.is_none())?;
        if node.shape.scope == Scope::Keyed
            || node.setup.key.is_empty()
            || node.retention != Retention::default()
        {
            return None;
        }
        let after = |silence, kept| Some(KeyExpiry::AfterSilence { silence, kept });
        let span = match (&window.assigner, window.idle) {
            // On a bounded stream, a key's last window stays open until the input ends.
            (WindowAssigner::Time { .. } | WindowAssigner::Session { .. }, _) if node.timing.live => {
                window.assigner.span()?
            }
            (&WindowAssigner::Count { count, slide }, Some(idle)) if count == Some(slide) => {
                return after(idle, 0);
            }
            // A node with a `time` of its own may reject a row that the router has counted.
            (&WindowAssigner::Count { count: Some(count), slide }, None)
                if count <= slide && node.retime.is_none() =>
            {
                return Some(KeyExpiry::AfterRows(slide));
            }
            // The other kinds keep rows for the key's next window.
            _ => return None,
        };
        let by_clock = (window.lateness != ALL_LATENESS).then(|| span.saturating_add(window.lateness));
        match (node.timing.by_arrival, window.punctual) {
            (true, _) => after(by_clock?, 0),
            (false, true) => after(by_clock?.saturating_add(window.idle?), KEPT_WATERMARKS),
            (false, false) => after(window.idle?, KEPT_WATERMARKS),
        }
    }
}
