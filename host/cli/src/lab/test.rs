//! `contextor test`.

use std::time::Instant;

use clap::Args;
use contextor_lab::test::{Mismatch, Prepared, Test};
use contextor_model::wording::{counted, excerpt, quoted_list};
use contextor_model::{Problem, Severity};
use contextor_topology::{CheckedTopology, Diagnostic};

use super::planner::Planner;
use crate::arguments::TopologyArguments;
use crate::failure::Failure;
use crate::load::block_on;
use crate::terminal::{keep_secret, print, say, table, while_compiling, without_secrets};
use crate::{diagnostics, load};
use contextor::defaults;

const EXAMPLE: &str = "\
A topology's tests read like this:

  tests:
    - name: a hot boiler raises the alarm
      given:
        readings: [{ id: a, value: 70 }, { id: a, value: 95 }]
      expect:
        alarms: [{ id: a, alarm: raised }]";

#[derive(Args)]
#[command(after_help = EXAMPLE)]
pub struct TestArguments {
    #[command(flatten)]
    topology: TopologyArguments,
    /// Run only the tests that have this in their names.
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

pub fn run(arguments: &TestArguments) -> Result<(), Failure> {
    let (started, tests) = (Instant::now(), chosen(arguments)?);
    let planner = Planner::open(&arguments.topology)?;
    let prepared = prepare_all(&planner, &tests)?;
    let (threads, mut failed) = (defaults::threads(), 0);
    let options = defaults::run_options(threads, arguments.topology.sandbox.limits());
    block_on(threads, async |pools| {
        for (test, prepared) in tests.iter().zip(prepared) {
            let mismatches = prepared.run(options, pools).await;
            failed += usize::from(!mismatches.is_empty());
            print(&without_secrets(&verdict(test, &mismatches)))?;
        }
        Ok(())
    })?;
    let (all, seconds) = (counted(tests.len() as u64, "test"), started.elapsed().as_secs_f64());
    match failed {
        0 => say(format_args!("{all} passed in {seconds:.2} s.")),
        _ => say(format_args!("{failed} of {all} failed.")),
    }
    if failed == 0 { Ok(()) } else { Err(Failure::RunFailed) }
}

fn chosen(TestArguments { topology, only }: &TestArguments) -> Result<Vec<Test>, Failure> {
    let cases = load::parse(topology)?.tests().map_err(|faults| diagnostics::refuse(&faults))?;
    let (file, names) = (topology.file.display(), quoted_list(cases.iter().map(|case| &*case.name)));
    let problem = match only.as_ref().filter(|_| !cases.is_empty()) {
        Some(only) => {
            Problem::error(format!("no test has `{only}` in its name")).cure(format!("{file} has {names}."))
        }
        None => Problem::error(format!("{file} has no `tests`"))
            .cure("`contextor test --help` shows how to write one."),
    };
    let wanted = cases.into_iter().filter(|case| only.as_ref().is_none_or(|only| case.name.contains(only)));
    Some(wanted.map(Test::new).collect::<Vec<_>>())
        .filter(|tests| !tests.is_empty())
        .ok_or_else(|| diagnostics::refuse_for(problem))
}

/// No test runs while any is at fault. What several have in common is reported once.
fn prepare_all(planner: &Planner, tests: &[Test]) -> Result<Vec<Prepared>, Failure> {
    let (mut prepared, mut faults) = (Vec::new(), Vec::<Diagnostic>::new());
    for test in tests {
        match while_compiling(|| prepare(planner, test)) {
            Ok(test) => prepared.push(test),
            Err(mut found) => {
                found.retain(|new| {
                    faults.iter().all(|old| (&old.span, &old.problem) != (&new.span, &new.problem))
                });
                faults.extend(found.into_iter().filter(|it| it.problem.severity == Severity::Error));
            }
        }
    }
    if prepared.len() == tests.len() { Ok(prepared) } else { Err(diagnostics::refuse(&faults)) }
}

fn prepare(planner: &Planner, test: &Test) -> Result<Prepared, Vec<Diagnostic>> {
    let mut parsed =
        planner.parse(|variables| test.case().set_variables(variables)).map_err(|it| vec![*it])?;
    let connectors = test.adapt(&mut parsed, &planner.connectors)?;
    let CheckedTopology { plan, diagnostics, secrets, .. } = planner.check(parsed, &connectors);
    keep_secret(secrets);
    test.prepare(plan.ok_or(diagnostics)?)
}

fn verdict(test: &Test, mismatches: &[Mismatch]) -> String {
    let name = excerpt(&test.case().name, 200);
    if mismatches.is_empty() {
        return format!("ok      {name}\n");
    }
    let mut text = format!("FAILED  {name} ({})\n", test.case().location());
    for Mismatch { message, table: rows } in mismatches {
        let legend = if rows.is_empty() { "" } else { " (- expected, + came):" };
        let lines = format!("{message}{legend}\n{}", table(rows, &[]));
        text.extend(lines.lines().map(|line| format!("        {line}\n")));
    }
    text
}
