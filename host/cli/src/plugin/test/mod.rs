//! `contextor plugin test`: runs a project's topology several ways, and compares what the plugin emits.

mod collector;
mod harness;
mod spy;

use std::fs;
use std::path::{Path, PathBuf};

use contextor_model::plugin::Fault;
use contextor_model::wording::{counted, quoted_list};

use self::harness::{Harness, RunFailure, RunMode, RunResult};
use super::build::build;
use super::project::{ProjectArguments, language_of, not_a_project};
use crate::arguments::TopologyArguments;
use crate::failure::Failure;
use crate::load::Loader;
use crate::terminal::{failed, while_compiling, wrong_use};
use crate::terminal::{print, without_secrets};

const RUNS: &str = "the plugin runs on the sample";
const FIELDS: &str = "declared fields match the output";
const BATCHES: &str = "batch size changes nothing";
const STATE: &str = "state survives export and import";

const WHOLE: RunMode = RunMode { batch_rows: 8192, move_every: None };
const ROW_BY_ROW: RunMode = RunMode { batch_rows: 1, move_every: None };
const IN_SEVENS: RunMode = RunMode { batch_rows: 7, move_every: None };
/// Each move makes a new instance, so a long sample is not interrupted at every row.
const MAX_MOVES: u64 = 200;

/// What was seen, or what is wrong.
type Verdict = Result<String, String>;

pub fn test(arguments: &ProjectArguments) -> Result<(), Failure> {
    let component = match language_of(&arguments.folder) {
        Some(_) => build(arguments)?,
        None => only_component_in(&arguments.folder).ok_or_else(|| not_a_project(&arguments.folder))?,
    };
    let file = arguments.folder.join("topology.yaml");
    if !file.exists() {
        let cure = "Write one that gives the plugin some sample rows.";
        return Err(wrong_use(format_args!("there is no {}", file.display()), Some(cure)));
    }
    let mut sandbox = arguments.sandbox.clone();
    sandbox.folders.insert(0, component.clone());
    let mut loader = Loader::new(&TopologyArguments {
        file,
        assignments: Vec::new(),
        variable_files: Vec::new(),
        flux: Default::default(),
        sandbox,
    })?;
    let plugin = while_compiling(|| loader.environment.plugin_loader().load_and_keep(&component))
        .map_err(|fault| failed(format_args!("{} cannot be loaded: {fault}", component.display()), None))?;
    let plan = loader.plan().plan.ok_or(Failure::RunFailed)?;

    let verdicts = match Harness::new(plan, plugin.description(), arguments.sandbox.limits()) {
        Ok(harness) => verdicts(&harness),
        Err(reason) => vec![(RUNS, Err(reason))],
    };
    let line = |check: &str| match verdicts.iter().find(|(judged, _)| *judged == check) {
        Some((_, Ok(seen))) => format!("ok       {check}: {seen}\n"),
        Some((_, Err(wrong))) => format!("FAILED   {check}: {}\n", wrong.replace('\n', "\n           ")),
        None => format!("not run  {check}\n"),
    };
    print(&without_secrets(&[RUNS, FIELDS, BATCHES, STATE].map(line).concat()))?;
    match verdicts.iter().all(|(_, verdict)| verdict.is_ok()) {
        true => Ok(()),
        false => Err(failed(format_args!("`{}` did not pass", plugin.description().name), None)),
    }
}

/// For a plugin that was built some other way.
fn only_component_in(folder: &Path) -> Option<PathBuf> {
    let files = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let mut components = files.filter(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    components.next().filter(|_| components.next().is_none())
}

fn verdicts(harness: &Harness) -> Vec<(&'static str, Verdict)> {
    let whole = match harness.run(WHOLE) {
        Ok(result) => result,
        Err(failure @ RunFailure::Plugin(Fault::Malformed(_))) => {
            return vec![(FIELDS, Err(failure.to_string()))];
        }
        Err(failure) => return vec![(RUNS, Err(failure.to_string()))],
    };
    let runs = has_run(&whole);
    if runs.is_err() {
        return vec![(RUNS, runs)];
    }
    let row_by_row = harness.run(ROW_BY_ROW);
    let batches = agree(&whole, &row_by_row, ROW_BY_ROW)
        .and_then(|()| agree(&whole, &harness.run(IN_SEVENS), IN_SEVENS))
        .map(|()| format!("batches of 1, 7 and {} rows agree", WHOLE.batch_rows))
        .map_err(|wrong| wrong + harness.clock_hint());
    let mut verdicts = vec![(RUNS, runs), (FIELDS, Ok(fields_seen(&whole))), (BATCHES, batches)];
    // A move cuts batches too, so it is compared with a run that has the same ones.
    verdicts.extend(row_by_row.ok().map(|unmoved| (STATE, state_survives(harness, &unmoved))));
    verdicts
}

fn has_run(result: &RunResult) -> Verdict {
    if let Some(node) = &result.idle_node {
        return Err(format!("node `{node}` was given no rows{}", result.set_aside));
    }
    if result.rows_out == 0 {
        return Err(format!("it emitted nothing, so there is nothing to check{}", result.set_aside));
    }
    Ok(format!("{} in, {} out{}", counted(result.rows_in, "row"), result.rows_out, result.set_aside))
}

/// The sandbox has held every answer to the plan.
fn fields_seen(result: &RunResult) -> String {
    let outputs = || result.outputs.iter().filter(|output| !output.is_errors);
    let fields = counted(outputs().map(|output| output.fields.len() as u64).sum(), "field");
    let never_set: Vec<&str> = outputs().flat_map(|output| output.never_set()).collect();
    match never_set.is_empty() {
        true => fields,
        false => format!("{fields}; always null in this sample: {}", quoted_list(never_set)),
    }
}

fn state_survives(harness: &Harness, unmoved: &RunResult) -> Verdict {
    let mode = RunMode { move_every: Some(unmoved.longest_source.div_ceil(MAX_MOVES).max(1)), ..ROW_BY_ROW };
    let moved = harness.run(mode);
    let cure = "\nWhatever a plugin remembers must be in its state, and be saved with it.";
    agree(unmoved, &moved, mode).map_err(|wrong| wrong + if moved.is_ok() { cure } else { "" })?;
    Ok(match moved.map_or(0, |moved| moved.states_moved) {
        0 => "it has none, and new instances give the same rows".into(),
        states => format!("{} moved to new instances", counted(states, "state")),
    })
}

/// Fails with the first row that differs.
fn agree(expected: &RunResult, actual: &Result<RunResult, RunFailure>, mode: RunMode) -> Result<(), String> {
    let actual = actual.as_ref().map_err(|failure| format!("{mode}, {failure}"))?;
    for (one, other) in expected.outputs.iter().zip(&actual.outputs) {
        let rows = one.rows.len().max(other.rows.len());
        if let Some(row) = (0..rows).find(|row| one.rows.get(*row) != other.rows.get(*row)) {
            let modes = [expected.mode, mode].map(|mode| format!("{mode}:"));
            let width = modes[0].len().max(modes[1].len());
            let (stream, first, second) = (&one.stream, one.show(row), other.show(row));
            return Err(format!(
                "row {} of `{stream}` differs\n{:width$} {first}\n{:width$} {second}",
                row + 1,
                modes[0],
                modes[1]
            ));
        }
    }
    Ok(())
}
