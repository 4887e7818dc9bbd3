//! Each `cases/NAME.yaml` is a bad topology, and `cases/NAME.txt` has its diagnostics. To add a case, write the
//! YAML, run the tests with `UPDATE_GOLDEN=1`, and read the new text as a user would.

use std::path::{Path, PathBuf};
use std::{env, fs};

use contextor_topology::{Document, ParsedTopology, PlannerContext, Variables};

use crate::fakes;

/// Cargo runs tests in the crate's folder.
const CASES: &str = "tests/planner/cases/";

fn files_with(extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(CASES).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect();
    paths.sort();
    paths
}

fn diagnostics_of(topology: &Path) -> String {
    let context =
        PlannerContext { connectors: &fakes::connectors(), plugins: &fakes::plugins(), memory_budget: None };
    let parsed = Document::read(topology).and_then(|it| ParsedTopology::parse(it, &Variables::default()));
    let diagnostics = parsed.map_or_else(|error| vec![*error], |parsed| parsed.check(&context).diagnostics);
    diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n").replace(CASES, "")).collect()
}

#[test]
fn each_bad_topology_gets_its_diagnostics() {
    let mut failures = Vec::new();
    for topology in files_with("yaml") {
        let (actual, snapshot) = (diagnostics_of(&topology), topology.with_extension("txt"));
        if actual.is_empty() {
            failures.push(format!("{} has no diagnostic\n", topology.display()));
        } else if env::var_os("UPDATE_GOLDEN").is_some() {
            fs::write(&snapshot, actual).unwrap();
        } else if let expected = fs::read_to_string(&snapshot).unwrap_or_default()
            && expected != actual
        {
            failures.push(format!("{}\n--- expected\n{expected}--- actual\n{actual}", snapshot.display()));
        }
    }
    assert!(failures.is_empty(), "\n{}\nUPDATE_GOLDEN=1 rewrites the snapshots.", failures.join("\n"));
    let with_snapshots: Vec<_> = files_with("txt").iter().map(|it| it.with_extension("yaml")).collect();
    assert_eq!(with_snapshots, files_with("yaml"), "a snapshot has no topology");
}
