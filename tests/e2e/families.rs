//! Merging, and formatters between families.

use serde_json::{Value, json};

use crate::harness::{Folder, WAYS_TO_RUN, column};

fn merged(rest: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
sources:
  heat: {{ file: heat.csv, fields: {{ id: text, value: float, at: &at {{ type: time, unit: s }} }}, key: id, time: at }}
  door: {{ file: door.csv, fields: {{ at: *at, id: text, state: text, value: float }}, key: id, time: at }}
nodes:
  both: {{ from: [heat, door], window: {{ size: 10s }}, use: merge }}
{rest}"
    ));
    folder.write("heat.csv", "id,value,at\na,1,1\na,3,4\nb,7,5\na,5,12\n");
    folder.write("door.csv", "id,state,value,at\na,open,20,2\na,shut,40,9\na,open,60,25\n");
    folder
}

fn rows_of(folder: &Folder, fields: &[&str]) -> Value {
    let ways = WAYS_TO_RUN.map(|options| folder.run(options).succeeded().json_lines());
    assert!(ways.iter().all(|rows| *rows == ways[0]));
    ways[0]
        .iter()
        .map(|row| fields.iter().map(|field| row.get(field).expect(field).clone()).collect::<Value>())
        .collect()
}

#[test]
fn flatten_is_inserted_before_a_sink() {
    let folder = merged("sinks: { out: { from: both, file: '-', format: json } }");
    folder.check(&[]).succeeded().printed("inserted formatter out/flatten");
    // Key b is never at the door, so its window waits for that file's end.
    let expected = json!([["a", 3.0, "shut"], ["a", 5.0, null], ["b", 7.0, null], ["a", null, "open"]]);
    let rows = rows_of(&folder, &["id", "heat_value", "door_state"]);
    assert_eq!(rows, expected);
}

#[test]
fn a_node_can_name_another_formatter_and_its_parameters() {
    let folder = merged(
        "  pairs: { from: both, formatter: { use: flatten, with: { pick: pairs } }, use: filter, with: { where: door_value + heat_value > 0 } }
sinks: { out: { from: pairs, file: '-', format: json } }",
    );
    assert_eq!(
        rows_of(&folder, &["heat_value", "door_state"]),
        json!([[1.0, "open"], [1.0, "shut"], [3.0, "open"], [3.0, "shut"]])
    );
}

#[test]
fn pool_is_inserted_before_a_window_plugin() {
    let folder = merged(
        "  sums: { from: both, use: aggregate, with: { field: value, functions: [sum, last] } }
  of_a: { from: sums, use: filter, with: { where: id = 'a' } }
sinks: { out: { from: of_a, file: '-', format: json } }",
    );
    folder.check(&[]).succeeded().printed("inserted formatter sums/pool");
    assert_eq!(
        rows_of(&folder, &["value_sum", "value_last"]),
        json!([[64.0, 40.0], [5.0, 5.0], [60.0, 60.0]])
    );
}

#[test]
fn unwindow_is_inserted_between_a_window_and_a_row_plugin() {
    let folder = Folder::with_topology(
        "
sources: { a: { file: in.csv, fields: { at: { type: time, unit: s } }, time: at, order: file } }
nodes: { counted: { from: a, window: { size: 10s }, use: count } }
sinks: { out: { from: counted, file: '-', format: json }, late: { from: counted.late, file: late.jsonl } }
",
    );
    folder.write("in.csv", "at\n1\n11\n2\n");
    let expected = json!([["1970-01-01T00:00:10Z", 1], ["1970-01-01T00:00:20Z", 2]]);
    assert_eq!(rows_of(&folder, &["window_end", "count"]), expected);
    assert_eq!(column(&folder.json_lines("late.jsonl"), "at"), json!(["1970-01-01T00:00:02Z"]));
}

#[test]
fn a_new_family_and_its_formatter_chain_with_built_ins() {
    let folder = Folder::with_topology(
        "
sources: { a: { file: in.csv } }
nodes:
  banded: { from: a, window: { count: 3 }, use: frames, with: { field: x, limit: 5 } }
  busy: { from: banded, use: threshold, with: { field: readings, at_least: 2 } }
sinks: { out: { from: busy, file: '-', format: json } }
",
    );
    folder.write("in.csv", "x\n1\n9\n2\n7\n8\n9\n").install(&["frames"]);
    folder.check(&["--plugins", "extra"]).exited_with(2).said("add a formatter from `bands` to `row`");
    folder
        .install(&["unframe"])
        .check(&["--plugins", "extra"])
        .succeeded()
        .printed("busy/unframe: unframe, bands to row");
    let rows = folder.run(&["--plugins", "extra"]).succeeded().json_lines();
    assert_eq!((column(&rows, "band"), column(&rows, "readings")), (json!(["low", "high"]), json!([2, 3])));
}

#[test]
fn latest_gives_one_row_for_each_instant() {
    let folder = merged(
        "  now: { from: [heat, door], use: latest, with: { trigger: door } }
sinks: { out: { from: now, file: '-', format: json }, unused: { from: both, file: both.csv } }",
    );
    folder.write("door.csv", "id,state,value,at\na,open,0,4\na,ajar,0,4\na,shut,0,12\n");
    assert_eq!(rows_of(&folder, &["heat_value", "door_state"]), json!([[3.0, "ajar"], [5.0, "shut"]]));
}
