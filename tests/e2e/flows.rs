//! Flows: fragments that nodes use like plugins.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Folder, column, repository};

/// The nodes start on line 5.
fn using(nodes: &str, read: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "include: lib/flows.yaml
sources: {{ rows: {{ file: rows.csv, key: id }} }}
sinks: {{ out: {{ from: {read}, file: '-', format: json }} }}
nodes:
  {nodes}"
    ));
    folder.write("rows.csv", "id,n\na,1\nb,2\na,3\nb,4\na,5\n").write("lib/flows.yaml", FLOWS);
    folder
}

const FLOWS: &str = "flows:
  later:
    parameters:
      skip: { description: How many rows to leave out. }
      as: seen
    nodes:
      number: { from: input, use: count, with: { as: '${as}' } }
      keep: { from: number, use: filter, with: { where: '${as} > ${skip}' } }
      spare: { from: keep.rest, use: pass }
    outputs: { main: keep, rest: spare, raw: input }
  twice:
    nodes:
      first: { from: input, use: later, with: { skip: 1 } }
      second: { from: first, use: later, with: { skip: 1, as: again } }
    outputs: second
  pair:
    inputs: [left, right]
    nodes:
      both: { from: [left, right], use: merge, window: { count: 100 } }
      gap: { from: both, use: compute, with: { set: { n: left_n - right_n } } }
    outputs: gap
  mean:
    parameters: { weight: 1, as: { required: false } }
    nodes:
      only: { from: input, use: ewma, with: { field: n, lambda: '${weight}', as: '${as}' } }
    outputs: only
";

fn values(nodes: &str, read: &str, field: &str) -> Value {
    column(&using(nodes, read).run(&[]).succeeded().json_lines(), field)
}

#[test]
fn outputs_are_read_by_name_and_unread_ones_cost_nothing() {
    let node = "s: { from: rows, use: later, with: { skip: 1 } }";
    assert_eq!(values(node, "s", "n"), json!([3, 4, 5]));
    assert_eq!(values(node, "s.rest", "n"), json!([1, 2]));
    for whole in ["s.input", "s.raw", "s/number"] {
        assert_eq!(values(node, whole, "n"), json!([1, 2, 3, 4, 5]), "{whole}");
    }
    let plan = using(node, "s").check(&[]).succeeded().printed("node s/keep: filter, from s/number");
    assert!(!plan.stdout.contains("s/spare"));
}

#[test]
fn flows_nest_and_each_use_has_its_own_state() {
    let folder = using("t: { from: rows, use: twice }", "t");
    let outcome = folder.run(&["--state", "state"]).succeeded().said("t/second/number");
    assert_eq!(outcome.json_lines(), [json!({ "id": "a", "n": 5, "seen": 3, "again": 2 })]);
    folder.write("rows.csv", folder.read("rows.csv") + "a,6\na,7\n");
    let rows = folder.run(&["--state", "state", "--reset", "t/second/number"]).succeeded().json_lines();
    assert_eq!(rows, [json!({ "id": "a", "n": 7, "seen": 5, "again": 2 })]);
}

#[test]
fn the_using_node_hands_its_settings_down() {
    let node = "t: { from: rows, use: twice, key: [], parallelism: 1 }";
    assert_eq!(values(node, "t", "n"), json!([3, 4, 5]));
    let graph = using(node, "t").check(&["--graph"]).succeeded().stdout;
    assert_eq!(graph.matches("parallelism: 1").count(), 4, "{graph}");
}

#[test]
fn an_edges_settings_go_to_the_edges_inside() {
    let node = "t: { from: [{ node: rows, grouping: shuffle }], use: twice }";
    using(node, "t").check(&[]).exited_with(2).said("error: topology.yaml:5: ").said("`t/first/number`");
    let folder = using(node, "t");
    folder.write(
        "lib/flows.yaml",
        FLOWS.replace("first: { from: input", "first: { from: { node: input, grouping: fields }"),
    );
    folder
        .check(&[])
        .exited_with(2)
        .said("topology.yaml:5: this edge gets another `grouping` at lib/flows.yaml:13");
}

#[test]
fn a_uses_input_may_run_ahead_of_it() {
    let buffers = |read: &str| {
        let graph = using(
            "t: { from: rows, use: twice }\n  both: { from: [t, READ], use: merge, window: { count: 9 } }"
                .replace("READ", read)
                .as_str(),
            "both",
        )
        .check(&["--graph"])
        .succeeded()
        .stdout;
        graph.matches("buffer of 65,536 rows").count()
    };
    assert_eq!([buffers("rows"), buffers("t.input")], [0, 1]);
}

#[test]
fn several_inputs_keep_the_names_that_the_flow_gives_them() {
    let tenfold = "ten: { from: rows, use: compute, with: { set: { n: n * 10 } } }";
    for (from, gaps) in [("{ right: rows, left: ten }", [45, 36]), ("[rows, ten]", [-45, -36])] {
        let nodes = format!("{tenfold}\n  p: {{ from: {from}, use: pair }}");
        assert_eq!(values(&nodes, "p", "n"), json!(gaps));
    }
    let nodes =
        "m: { from: rows, use: mean }\n  both: { from: [m, rows], use: merge, window: { count: 100 } }";
    assert_eq!(values(nodes, "both", "m_n"), json!([5, 4]));
}

#[test]
fn parameters_have_defaults_or_leave_the_plugin_its_own() {
    assert_eq!(values("m: { from: rows, use: mean, with: { as: level } }", "m", "level")[4], 5.0);
    assert_eq!(values("m: { from: rows, use: mean, with: { weight: 0.5 } }", "m", "ewma")[4], 3.5);
}

#[test]
fn a_flow_of_one_node_has_that_nodes_errors() {
    using("m: { from: rows, use: mean }", "m.errors").check(&[]).succeeded().printed("from m/only.errors");
}

#[test]
fn a_flow_in_a_file_has_its_own_paths_and_may_have_sinks() {
    let folder = using("l: { from: rows, use: lib/label.yaml, with: { log: log.csv } }", "rows");
    folder.write("lib/rooms.csv", "id,room\na,hall\nb,attic\n").write(
        "lib/label.yaml",
        "
parameters: { log: }
nodes: { room: { from: input, use: lookup, with: { file: rooms.csv, on: id } } }
sinks: { log: { from: room, file: '${log}' } }",
    );
    folder.run(&[]).succeeded();
    assert!(folder.read("log.csv").starts_with("id,n,room\na,1,hall\nb,2,attic\n"));
}

#[test]
fn each_slip_is_reported_once_where_it_was_made() {
    let good = "from: rows, use: later, with: { skip: 1 }";
    let inside = "(in `s`, the use of flow `later` at topology.yaml:5)";
    for (node, read, place, said) in [
        ("from: rows, use: later", "s", "topology.yaml:5", "Add it under `with`. How many rows"),
        ("from: rows, use: later, with: { skpi: 1 }", "s", "topology.yaml:5", "Did you mean `skip`?"),
        ("from: rows, use: latre", "s", "topology.yaml:5", "Did you mean the flow `later`?"),
        ("from: rows, use: mean, with: { weight: few }", "s", "topology.yaml:5", "not `few`"),
        ("from: rows, use: later, with: { skip: m }", "s", "lib/flows.yaml:8", inside),
        ("from: rows, use: mean, window: { count: 2 }", "s", "topology.yaml:5", "takes no `window`"),
        ("from: rows, use: mean, key: di", "s", "topology.yaml:5", "keyed by field `di`"),
        ("from: rows, use: pair", "s", "topology.yaml:5", "from: { left: STREAM, right: STREAM }"),
        ("from: { left: rows, rihgt: rows }, use: pair", "s", "topology.yaml:5", "Did you mean `right`?"),
        ("from: s.raw, use: later, with: { skip: 1 }", "s", "topology.yaml:5", "cycle"),
        (good, "s.rets", "topology.yaml:3", "Did you mean `rest`?"),
        (good, "S", "topology.yaml:3", "Did you mean `s`?"),
        (good, "s.errors", "topology.yaml:3", "`s/number.errors`, `s/keep.errors`"),
        (good, "rows", "topology.yaml:5", "node `s` leads to no sink"),
    ] {
        let outcome = using(&format!("s: {{ {node} }}"), read).check(&[]).exited_with(2);
        let outcome = outcome.said(&format!("error: {place}: ")).said(said);
        assert_eq!(outcome.stderr.matches("error: ").count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn recursion_and_explosion_are_refused() {
    let levels = |body: &str| {
        let flow = |n: usize| format!("  f{n}: {}\n", body.replace("NEXT", &format!("f{}", n + 1)));
        format!("flows:\n{}  f14: {{ outputs: input }}", (0..14).map(flow).collect::<String>())
    };
    for (flows, said) in [
        (levels("{ nodes: { a: { from: input, use: f0 } }, outputs: a }"), "cannot use itself: f0 -> f0"),
        (levels("{ nodes: { a: &a { from: input, use: NEXT }, b: *a, c: *a }, outputs: a }"), "1000 parts"),
        (levels("{ nodes: { a: { from: input, use: NEXT } }, outputs: [a, a, a, a, a] }"), "200,000 values"),
    ] {
        let folder = using("s: { from: rows, use: f0 }", "s");
        folder.write("lib/flows.yaml", flows).check(&[]).exited_with(2).said(said);
    }
}

#[test]
fn the_manuals_example_runs() {
    let manual = fs::read_to_string(repository().join("docs/guides/composing.md")).unwrap();
    let folder = Folder::with_topology(manual.split("```yaml").nth(2).unwrap().split("```").next().unwrap());
    folder.write("readings.csv", "id,value\na,50\na,150\n").run(&[]).succeeded();
    assert!(folder.read("alarms.csv").contains("a,150,100") && folder.read("normal.csv").contains("a,50,"));
}
