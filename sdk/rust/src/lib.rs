//! Write a Contextor plugin: a parameter struct, a state, and one function over one row.
//!
//! ```
//! use contextor_sdk::*;
//! use std::collections::VecDeque;
//!
//! /// The mean of each key's last few readings.
//! #[params]
//! struct MovingAverage {
//!     /// The reading to smooth.
//!     field: Field<f64>,
//!     /// How many readings.
//!     #[param(default = 10, min = 1)]
//!     count: usize,
//!     /// The name of the added field.
//!     #[param(rename = "as", default = "average")]
//!     average: Added<f64>,
//! }
//!
//! impl RowPlugin for MovingAverage {
//!     type State = VecDeque<f64>;
//!
//!     fn row(&self, recent: &mut Self::State, row: Row, out: &mut Out) -> Result<()> {
//!         let Some(value) = row.get(&self.field) else { return Ok(()) };
//!         recent.truncate(self.count - 1);
//!         recent.push_front(value);
//!         out.set(&self.average, recent.iter().sum::<f64>() / recent.len() as f64);
//!         Ok(())
//!     }
//! }
//!
//! export!(MovingAverage);
//!
//! let outcome = MovingAverage::trial(json!({ "field": "x", "count": 2 }))
//!     .rows(json!([{ "x": 1.0 }, { "x": 2.0 }, { "x": 6.0 }]));
//! assert_eq!(outcome.column("average"), json!([1.0, 1.5, 4.0]));
//! ```
//!
//! The struct's name, in kebab case, is the plugin's. The first paragraph of its comment is the summary, and
//! the rest is its page in `contextor plugins`.

// For the attributes, in this crate's own tests.
#[cfg(test)]
extern crate self as contextor_sdk;

#[doc(hidden)]
#[path = "glue.rs"]
pub mod __private;
mod batch;
mod contract;
mod driver;
mod error;
mod input;
mod output;
mod parameter;
mod plugin;
mod random;
mod saved;
mod setup;
mod time;
#[cfg(not(target_arch = "wasm32"))]
mod trial;
mod value;

pub use batch::Batch;
/// Makes a struct or an enum a set of parameters: its comments, types and `#[param(...)]` options become the
/// schema that the host checks topologies against.
///
/// | Option | Meaning |
/// |---|---|
/// | `default = VALUE` | Optional, with this value, written as JSON. Bare `default` is the type's own. |
/// | `min`, `max`, `above`, `below` | Bounds on a number. |
/// | `min_items = N` | The shortest list. |
/// | `rename = "NAME"` | Its name in YAML. |
/// | `skip` | No parameter: it starts as its default, for `setup` to fill. |
///
/// An enum's variants are spelled in kebab case. `#[params(untagged)]` takes whichever variant's value fits.
/// `#[params(name = "NAME")]` names the plugin, in place of the struct's name.
///
/// Some options tell the host what it cannot see. In `#[params(...)]` one always holds; in `#[param(...)]` it holds
/// when the parameter is given, or with `= [VALUE, ...]` when it has one of those values.
///
/// | Option | The plugin |
/// |---|---|
/// | `samples` | passes on only a sample of its rows. |
/// | `needs_every_row` | misleads if rows are missing. |
/// | `needs_order` | needs each key's rows in order of time, and the host sends older ones to `.late`. For a plugin of windows: it must merge its partial results in the order of their rows. |
/// | `time_weighted` | takes each value to stand until the next: see [`MergeablePlugin::carry_over`]. `max_gap` marks the duration that says for how long. |
///
/// These go only in `#[params(...)]`:
///
/// | Option | The plugin |
/// |---|---|
/// | `takes_buckets` | can be fed by a store that sums up: see [`Setup::read_bucket`]. |
/// | `keeps_times` | gives the rows that it makes of a window their own times, with [`Out::emit_at`]. |
/// | `live_timers` | needs its timers only on a live stream: see [`Out::has_timers`]. |
/// | `migrates_fields` | takes over state that was saved for other fields: see [`Old::fields`]. |
/// | `retracts` | follows a sliding window row by row where it is not mergeable: see [`MergeablePlugin::append`]. |
/// | `per_device` | takes each key's rows to be one device's, so `check` warns of a missing key. |
/// | `watches_files` | refuses a half-written [`File`], so a running node may be swapped when its file changes. |
pub use contextor_sdk_macros::params;
/// Makes a struct or an enum fit to be state: `Default`, `Clone` and serializable. Saved state fits a new
/// version of the plugin if its layout is the same; see [`Old`] for when it is not.
pub use contextor_sdk_macros::state;
pub use contract::{debug, info, warn};
pub use error::{Error, Result};
pub use input::{Row, Rows, Window};
pub use output::Out;
pub use parameter::{Added, Entries, Field, File, Parameter};
pub use plugin::{MergeablePlugin, Role, RowPlugin, WindowPlugin};
pub use random::Random;
pub use saved::Old;
pub use serde_json::{Value as Json, from_value as from_json, json};
pub use setup::{Bucket, FieldInfo, Input, Output, Setup, Table};
pub use time::{Duration, Time};
#[cfg(not(target_arch = "wasm32"))]
pub use trial::{Outcome, Trial, Tried};
pub use value::{Any, FieldType, Kind, Value};
