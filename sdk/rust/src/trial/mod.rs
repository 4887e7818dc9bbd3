//! Runs a plugin natively, for plain `cargo test`.

mod json;

use std::collections::BTreeMap;

use self::json::{TIME_FIELD, fields_of, rows_of, table_of, time_of};
use crate::contract::{algorithm, partials, timers, wire};
use crate::driver::{Driver, Logic};
use crate::glue::Erased;
use crate::{Json, json};

/// Gives every plugin type [`Tried::trial`].
pub trait Tried<Marker> {
    fn trial(parameters: Json) -> Trial;
}

impl<P: Logic<M>, M: 'static> Tried<M> for P {
    fn trial(parameters: Json) -> Trial {
        Trial { plugin: Erased::of::<P, M>(), parameters }
    }
}

/// One key's run through a plugin. Rows are JSON objects, whose values give the fields their types; a field
/// named `time` is the event time, in seconds. Times come out in seconds too.
///
/// The state moves to a fresh instance after every row or window, so a trial also shows that it survives
/// export and import. Bounds such as `#[param(min = 1)]` are the host's to check, and are not checked here.
pub struct Trial {
    plugin: Erased,
    parameters: Json,
}

/// What a [`Trial`] emitted.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// The main output. A window is an object with a list of rows for each table.
    pub rows: Vec<Json>,
    /// The other outputs, by name.
    pub streams: BTreeMap<String, Vec<Json>>,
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

    fn collect(&mut self, plan: &algorithm::Plan, answer: wire::Answer, cause: &Json) {
        self.errors.extend(answer.failures.into_iter().map(|failure| failure.message));
        for (output, emitted) in plan.outputs.iter().zip(answer.outputs) {
            let rows = rows_of(output, emitted, cause);
            match output.name.as_str() {
                "" => self.rows.extend(rows),
                name => self.streams.entry(name.into()).or_default().extend(rows),
            }
        }
    }
}

impl Trial {
    /// What `check` would object to, given rows like this one.
    pub fn problems(&self, row: Json) -> Vec<String> {
        let problems = (self.plugin.plan)(self.setup(&[row])).err().unwrap_or_default();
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

    /// Feeds rows that have only this field, one for each of a list of values.
    pub fn series(&self, field: &str, values: Json) -> Outcome {
        self.rows(list(&values).iter().map(|value| json!({ field: value })).collect())
    }

    /// Then moves the clock on to `seconds`, so that timers fire.
    pub fn rows_until(&self, rows: Json, seconds: f64) -> Outcome {
        let rows = list(&rows);
        let mut run = Run::start(self, rows);
        let mut clock = i64::MIN;
        for row in rows {
            clock = clock.max(time_of(row));
            let batch = run.batch(std::slice::from_ref(row), wire::Layout::Rows);
            let clocks = if run.plan.timers { vec![clock] } else { Vec::new() };
            let timers::TimedAnswer { answer, .. } = run.driver.execute(batch, &clocks);
            run.settle(answer, row);
        }
        if run.plan.timers {
            let until = clock.max((seconds * 1e9) as i64).saturating_add(1);
            let answer = run.driver.wake(&[0], &[until]).answer;
            run.settle(answer, &Json::Null);
        }
        run.outcome
    }

    /// Feeds a list of windows, each a list of rows. A mergeable plugin gets each window as two partials.
    pub fn windows(&self, windows: Json) -> Outcome {
        let all: Vec<Json> = list(&windows).iter().flat_map(list).cloned().collect();
        let mut run = Run::start(self, &all);
        for rows in list(&windows).iter().map(list) {
            let starts = vec![rows.iter().map(time_of).min().unwrap_or(0)];
            let ends = vec![rows.iter().map(time_of).max().unwrap_or(0)];
            let count = rows.len() as u32;
            let answer = if run.plan.mergeable {
                let adds = partials::Steps {
                    operations: vec![0; rows.len()],
                    handles: (0..count).map(|row| u32::from(row >= count / 2)).collect(),
                    operands: (0..count).collect(),
                };
                let none =
                    partials::FinishedWindows { slots: Vec::new(), starts: Vec::new(), ends: Vec::new() };
                run.driver.fold(run.batch(rows, wire::Layout::Rows), adds, none);
                run.move_state();
                let finish = partials::Steps {
                    operations: vec![1, 2, 3],
                    handles: vec![0, 0, 1],
                    operands: vec![1, 0, 0],
                };
                let window = partials::FinishedWindows { slots: vec![0], starts, ends };
                run.driver.fold(run.batch(&[], wire::Layout::Rows), finish, window)
            } else {
                let ranges = vec![wire::Ranges { firsts: vec![0], ends: vec![count] }];
                let batch = run.batch(rows, wire::Layout::Windows(wire::Windows { starts, ends, ranges }));
                run.driver.execute(wire::Batch { slots: vec![0], ..batch }, &[]).answer
            };
            run.settle(answer, &Json::Null);
        }
        run.outcome
    }

    pub fn window(&self, rows: Json) -> Outcome {
        self.windows(json!([rows]))
    }

    fn setup(&self, rows: &[Json]) -> algorithm::Setup {
        let fields = fields_of(rows);
        let time = fields.iter().any(|field| field.name == TIME_FIELD).then(|| TIME_FIELD.into());
        let inputs = vec![algorithm::Input { name: "input".into(), fields, time }];
        algorithm::Setup { parameters: self.parameters.to_string(), inputs, key: Vec::new() }
    }
}

fn list(json: &Json) -> &[Json] {
    json.as_array().unwrap_or_else(|| panic!("expected a list, not {json}"))
}

struct Run {
    plugin: Erased,
    setup: algorithm::Setup,
    plan: algorithm::Plan,
    driver: Box<dyn Driver>,
    outcome: Outcome,
}

impl Run {
    fn start(trial: &Trial, rows: &[Json]) -> Run {
        let (plugin, setup) = (trial.plugin, trial.setup(rows));
        let plan =
            (plugin.plan)(setup.clone()).unwrap_or_else(|problems| panic!("`setup` refused: {problems:?}"));
        let mut driver = prepare(plugin, &setup);
        driver.open(0, 0);
        Run { plugin, setup, plan, driver, outcome: Outcome::default() }
    }

    fn batch(&self, rows: &[Json], layout: wire::Layout) -> wire::Batch {
        let table = table_of(rows, &self.setup.inputs[0].fields, &self.plan.reads[0]);
        wire::Batch { slots: vec![0; rows.len()], tables: vec![table], layout }
    }

    fn settle(&mut self, answer: wire::Answer, cause: &Json) {
        let fields = &self.setup.inputs[0].fields;
        let carried =
            fields.iter().map(|field| cause.get(&field.name).cloned().unwrap_or_default()).collect();
        self.outcome.collect(&self.plan, answer, &Json::Array(carried));
        if self.plan.scope != algorithm::Scope::Stateless {
            self.move_state();
        }
    }

    fn move_state(&mut self) {
        let mut fresh = prepare(self.plugin, &self.setup);
        fresh.import_slot(0, &self.driver.export_slot(0)).expect("the state must import");
        for handle in 0..2 {
            fresh
                .import_partial(handle, &self.driver.export_partial(handle))
                .expect("the partial must import");
        }
        self.driver = fresh;
    }
}

fn prepare(plugin: Erased, setup: &algorithm::Setup) -> Box<dyn Driver> {
    (plugin.prepare)(setup.clone()).unwrap_or_else(|message| panic!("`prepare` failed: {message}"))
}
