//! The rule of event-time order: files are sorted, and on a live stream no plugin computes with an old row.

mod files;
mod live;
mod repeated_hour;

use serde_json::json;

use crate::harness::{Folder, WAYS_TO_RUN, column};

const FILE: &str = "file: in.csv";
const LIVE: &str = "file: '-', format: csv, follow: true";
const HEADER: &str = "id,n,at\n";
/// 2024-01-01T00:00:00Z
const NEW_YEAR: i64 = 1_704_067_200;
const YEAR_2099: i64 = 4_070_908_800;

/// The node `last` goes to standard output.
fn topology(source: &str, nodes: &str) -> Folder {
    topology_with_sinks(source, nodes, "")
}

fn topology_with_sinks(source: &str, nodes: &str, sinks: &str) -> Folder {
    Folder::with_topology(&format!(
        "
sources: {{ a: {{ {source}, fields: {{ id: text, n: int, at: time }}, key: id, time: at }} }}
nodes: {{ {nodes} }}
sinks: {{ out: {{ from: last, file: '-', format: json }}, {sinks} }}
"
    ))
}

/// One device's values, each with its seconds into the year.
fn readings(id: &str, values: impl IntoIterator<Item = (i64, i64)>) -> String {
    values.into_iter().map(|(n, second)| format!("{id},{n},{}\n", NEW_YEAR + second)).collect()
}

#[test]
fn a_computed_time_becomes_a_nodes_event_time() {
    // `n` is how many minutes before its upload each reading was taken.
    let folder = topology(
        FILE,
        "taken: { from: a, use: compute, with: { set: { taken: \"at - n * interval '1 minute'\" } } },
         change: { from: taken, time: taken, use: delta, with: { field: n } },
         last: { from: change, window: { size: 1h }, use: aggregate, with: { field: delta, functions: [count, sum] } }",
    );
    folder.write(
        "in.csv",
        HEADER.to_owned() + &readings("a", [(10, 7200), (100, 7201), (20, 7202), (90, 7203)]),
    );
    for options in WAYS_TO_RUN {
        let rows = folder.run(options).succeeded().json_lines();
        assert_eq!(column(&rows, "window_start"), json!(["2024-01-01T00:00:00Z", "2024-01-01T01:00:00Z"]));
        assert_eq!(column(&rows, "delta_count"), json!([1, 2]));
        assert_eq!(column(&rows, "delta_sum"), json!([-10.0, -80.0]));
    }
}

#[test]
fn a_row_that_a_node_dates_2099_fires_no_other_keys_timer() {
    let folder = Folder::with_topology(
        "
sources: { a: { file: in.csv, fields: { id: text, n: int, at: time }, key: id } }
nodes: { last: { from: a, time: at, use: alarm, with: { raise: n > 5, for: 1h } } }
sinks: { out: { from: last, file: '-', format: json } }
",
    );
    let rows = [("a", 9, 0), ("b", 9, 4000), ("c", 1, YEAR_2099 - NEW_YEAR), ("c", 1, 5000)];
    folder.write("in.csv", HEADER.to_owned() + &rows.map(|(id, n, at)| readings(id, [(n, at)])).concat());
    assert_eq!(column(&folder.run(&[]).succeeded().json_lines(), "id"), json!(["a"]));
}

#[test]
fn a_nodes_time_must_be_a_field_of_that_type() {
    let with_time = |time: &str| {
        topology(FILE, &format!("last: {{ from: a, time: {time}, use: delta, with: {{ field: n }} }}"))
            .write("in.csv", HEADER)
            .check(&[])
    };
    with_time("n").exited_with(2).said("field `n` is int, so it cannot be the event time");
    with_time("att").exited_with(2).said("Did you mean `at`?");
}

#[test]
fn unwindow_and_the_samplers_keep_each_rows_own_time() {
    for plugin in [
        "unwindow",
        "sample-bernoulli, with: { size: 10 }",
        "sample-reservoir, with: { size: 10 }",
        "sample-priority, with: { size: 10, weight: n }",
    ] {
        let folder = topology(
            FILE,
            &format!(
                "rows: {{ from: a, window: {{ size: 1h }}, use: {plugin} }},
                 last: {{ from: rows, use: delta, with: {{ field: n, per: 1m }} }}"
            ),
        );
        folder.write("in.csv", HEADER.to_owned() + &readings("a", [(1, 0), (3, 60), (9, 180)]));
        assert_eq!(
            column(&folder.run(&[]).succeeded().json_lines(), "delta"),
            json!([null, 2.0, 3.0]),
            "{plugin}"
        );
    }
}

#[test]
fn a_merge_of_rows_with_a_time_and_rows_without_is_refused() {
    let folder = Folder::with_topology(
        "
sources:
  timed: { file: in.csv, key: id, time: at }
  untimed: { file: in.csv, key: id }
nodes: { both: { from: [timed, untimed], window: { size: 1m }, use: merge } }
sinks: { out: { from: both, file: '-' } }
",
    );
    folder.write("in.csv", "id,n,at\na,1,2024-01-01 00:00\n");
    folder.check(&[]).exited_with(2).said("`timed` has a `time` and `untimed` has none");
}
