//! Runs a plugin natively, for plain `cargo test`.

mod json;
mod run;

use std::collections::BTreeMap;

use self::json::inputs_of;
use self::run::Run;
use crate::__private::Erased;
use crate::contract::algorithm;
use crate::driver::Logic;
use crate::plugin::State;
use crate::saved::{Fittings, encode, layout_of};
use crate::{Json, json};

/// Gives every plugin type [`Tried::trial`].
pub trait Tried<Marker> {
    fn trial(parameters: Json) -> Trial;
}

impl<P: Logic<M>, M: 'static> Tried<M> for P {
    fn trial(parameters: Json) -> Trial {
        Trial {
            plugin: Erased::of::<P, M>(),
            parameters,
            key: Vec::new(),
            interrupted: true,
            is_live: false,
            old: None,
        }
    }
}

/// One key's run through a plugin. Rows are JSON objects, whose values give the fields their types; a field
/// named `time` is the event time, in seconds. Times come out in seconds too. With several inputs, each
/// row names its own, as in `"$from": "hall"`.
///
/// A trial runs twice, and panics unless both runs agree: once straight through, and once with the state moving
/// to a fresh instance after every row or window. Only the first run uses [`RowPlugin::batch`](crate::RowPlugin::batch).
///
/// Bounds such as `#[param(min = 1)]` are the host's to check, and are not checked here.
pub struct Trial {
    plugin: Erased,
    parameters: Json,
    key: Vec<String>,
    interrupted: bool,
    is_live: bool,
    /// The layout and the bytes of a state to start from.
    old: Option<(String, Vec<u8>)>,
}

/// What a [`Trial`] emitted.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The main output. A window is an object with a list of rows for each table.
    pub rows: Vec<Json>,
    /// The other outputs, by name.
    pub outputs: BTreeMap<String, Vec<Json>>,
    pub errors: Vec<String>,
}

impl Outcome {
    /// One field of the main output, as a list.
    pub fn column(&self, field: &str) -> Json {
        self.rows
            .iter()
            .map(|row| row.get(field).unwrap_or_else(|| panic!("no `{field}` in {row}")).clone())
            .collect()
    }
}

impl Trial {
    /// Tells the plugin that this field is part of the key. All rows still share one state.
    pub fn keyed_by(mut self, field: &str) -> Self {
        self.key.push(field.into());
        self
    }

    /// Starts from this state. If it is of an earlier version's type, it goes through the plugin's `migrate`.
    pub fn resuming<S: State>(self, state: S) -> Self {
        Trial { old: Some((layout_of::<S>(), encode(&(Fittings::default(), Some(state))))), ..self }
    }

    /// As on a live stream, where the timers of a plugin with `#[params(live_timers)]` run.
    pub fn live(self) -> Self {
        Trial { is_live: true, ..self }
    }

    /// Runs only straight through, which is far faster on many rows.
    pub fn uninterrupted(self) -> Self {
        Trial { interrupted: false, ..self }
    }

    /// What `check` would object to, given a row, or a list of rows, like this.
    pub fn problems(&self, rows: Json) -> Vec<String> {
        let rows = rows.as_array().map_or(std::slice::from_ref(&rows), Vec::as_slice);
        let problems = (self.plugin.plan)(self.setup(rows)).err().unwrap_or_default();
        let worded = |problem: algorithm::Problem| match problem.parameter {
            Some(parameter) => format!("{parameter}: {}", problem.message),
            None => problem.message,
        };
        problems.into_iter().map(worded).collect()
    }

    /// Feeds a list of rows. The stream's clock is the latest `time` so far.
    pub fn rows(&self, rows: Json) -> Outcome {
        self.rows_until(rows, f64::NEG_INFINITY)
    }

    /// Then moves the clock on to `seconds`, so that timers fire.
    pub fn rows_until(&self, rows: Json, seconds: f64) -> Outcome {
        let rows = list(&rows);
        self.run(rows, |run| run.rows(rows, (seconds * 1e9) as i64))
    }

    /// Feeds rows that have only this field, one for each of a list of values.
    pub fn series(&self, field: &str, values: Json) -> Outcome {
        self.rows(list(&values).iter().map(|value| json!({ field: value })).collect())
    }

    /// Feeds a list of windows, each a list of rows. A mergeable plugin gets each window as two partials.
    pub fn windows(&self, windows: Json) -> Outcome {
        let all: Vec<Json> = list(&windows).iter().flat_map(list).cloned().collect();
        self.run(&all, |run| list(&windows).iter().for_each(|rows| run.window(list(rows))))
    }

    pub fn window(&self, rows: Json) -> Outcome {
        self.windows(json!([rows]))
    }

    fn run(&self, rows: &[Json], feed: impl Fn(&mut Run)) -> Outcome {
        let outcome = |interrupted| {
            let mut run = Run::start(self.plugin, self.setup(rows), interrupted, self.is_live);
            if let Some((layout, saved)) = self.old.clone() {
                run.resume(layout, saved);
            }
            feed(&mut run);
            run.outcome
        };
        let straight = outcome(false);
        if self.interrupted {
            assert_eq!(
                straight,
                outcome(true),
                "the output changed when rows came one at a time, with the state exported and imported after each"
            );
        }
        straight
    }

    fn setup(&self, rows: &[Json]) -> algorithm::Setup {
        let inputs = inputs_of(rows);
        let key = inputs[0].fields.iter().filter(|field| self.key.contains(&field.name)).cloned().collect();
        algorithm::Setup { parameters: self.parameters.to_string(), inputs, key }
    }
}

fn list(json: &Json) -> &[Json] {
    json.as_array().unwrap_or_else(|| panic!("expected a list, not {json}"))
}
