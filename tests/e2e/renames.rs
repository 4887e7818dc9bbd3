//! A node that is given another name keeps its state.

use serde_json::json;

use crate::harness::{Folder, column};

const CHAIN: &str = "
sources: { rows: { file: in.csv, key: id } }
nodes:
  first: { from: rows, use: count }
  second: { from: first, use: delta, with: { field: n } }
sinks: { out: { from: second, file: '-', format: json } }
";

fn renamed(topology: &str) -> String {
    topology.replace("first", "one").replace("second", "two")
}

#[test]
fn across_a_restart_with_the_nodes_that_read_it() {
    let folder = Folder::with_topology(CHAIN);
    folder.write("in.csv", "id,n\na,1\na,3\na,7\na,15\n");
    let whole = folder.run(&[]).succeeded().stdout;
    let begun = folder.run(&["--state=state", "--stop-after=2"]).succeeded().stdout;
    folder.write("topology.yaml", renamed(&folder.read("topology.yaml")));
    let rest =
        folder.run(&["--state=state"]).succeeded().said("`two` was called `second`, and keeps its state");
    assert_eq!(begun + &rest.stdout, whole);
}

const PIPED: &str = "
sources: { rows: { file: '-', format: json, fields: { id: text }, key: id } }
nodes: { first: { from: rows, use: count } }
sinks: { out: { from: first, file: '-', format: json } }
";

#[test]
fn in_a_running_topology() {
    let folder = Folder::with_topology(PIPED);
    let mut run = folder.start(&["--watch"]);
    run.send("{\"id\": \"a\"}\n");
    assert_eq!(run.row()["count"], 1);
    folder.write("topology.yaml", renamed(PIPED));
    run.await_said("renamed `first` to `one`");
    run.send("{\"id\": \"a\"}\n");
    assert_eq!(run.row()["count"], 2);
}

#[test]
fn not_if_two_nodes_could_be_meant_or_it_is_reset() {
    let folder = Folder::with_topology(PIPED);
    let run = |options: &[&str]| {
        folder.contextor_given(
            "{\"id\": \"a\"}\n",
            &[&["run", "topology.yaml", "--state=state"], options].concat(),
        )
    };
    run(&[]).succeeded();
    let twins = renamed(PIPED).replace("nodes: {", "nodes: { twin: { from: rows, use: count },");
    folder.write("topology.yaml", twins.replace("from: one,", "from: [one, twin],"));
    run(&[]).exited_with(2).said("`first`: it is no longer in the topology");
    folder.write("topology.yaml", renamed(PIPED));
    assert_eq!(column(&run(&["--reset", "first"]).succeeded().json_lines(), "count"), json!([1]));
}
