//! Each grouping's defining property, and what `check` says of those that would split state.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, WAYS_TO_RUN, assert_same_text, column};

const ROWS: u64 = 4000;

/// The keys follow Zipf's law, with an exponent of 1.3.
fn with_node(node: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ rows: {{ file: in.csv, fields: {{ id: int, n: int, x: float, task: int, at: {{ type: time, unit: s }} }}, key: id, time: at }} }}
nodes: {{ node: {{ {node} }} }}
sinks: {{ out: {{ from: node, file: out.jsonl }}, errors: {{ from: node.errors, file: errors.jsonl }} }}
"
    ));
    let weights: Vec<f64> = (1..=200).map(|rank| f64::from(rank).powf(-1.3)).collect();
    let row = |n: u64| {
        let mut draw = (n as f64 * 0.618_033_988_75).fract() * weights.iter().sum::<f64>();
        let id = weights.iter().take_while(|weight| (draw -= **weight, draw > 0.0).1).count();
        format!("{id},{n},{},{},{}\n", (n * n % 1009) as f64 / 7.0, n * n % 5, n / 3)
    };
    folder.write("in.csv", (0..ROWS).fold("id,n,x,task,at\n".to_owned(), |csv, n| csv + &row(n)));
    folder.install(&["instance-count"]);
    folder
}

fn loads(outcome: &Outcome) -> Vec<u64> {
    let (_, rest) = outcome.stderr.split_once("node: rows for each task: ").unwrap();
    rest.lines().next().unwrap().split("; ").map(|count| count.replace(',', "").parse().unwrap()).collect()
}

/// The rows, each with how many its task had seen by then, and the tasks' loads.
fn dealt(grouping: &str) -> (Vec<Value>, Vec<u64>) {
    let folder = with_node(&format!(
        "from: {{ node: rows, grouping: {grouping} }}, parallelism: 5, use: instance-count"
    ));
    let outcome = folder.run(&["--plugins=extra", "--batch-rows=64"]).succeeded();
    (folder.json_lines("out.jsonl"), loads(&outcome))
}

/// Whether rows of one class, and only those, met in a task.
fn meet_by(rows: &[Value], class: impl Fn(&Value) -> u64) -> bool {
    let mut counts = BTreeMap::new();
    rows.iter()
        .all(|row| row["seen"] == *counts.entry(class(row)).and_modify(|count| *count += 1).or_insert(1))
}

fn number(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap()
}

#[test]
fn shuffles_deal_in_turn() {
    for grouping in ["shuffle", "local-or-shuffle"] {
        let (rows, loads) = dealt(grouping);
        assert_eq!((column(&rows, "n"), loads), ((0..ROWS).collect(), vec![ROWS / 5; 5]));
        assert!(meet_by(&rows, |row| number(row, "n") % 5));
    }
}

#[test]
fn global_uses_the_first_task_and_all_uses_every_one() {
    let (rows, loads) = dealt("global");
    assert!(meet_by(&rows, |_| 0) && loads == [ROWS, 0, 0, 0, 0]);
    let (rows, loads) = dealt("all");
    assert_eq!(
        (column(&rows, "seen"), loads),
        ((0..5 * ROWS).map(|copy| copy / 5 + 1).collect(), vec![ROWS; 5])
    );
}

#[test]
fn none_leaves_it_to_the_engine() {
    let node = "parallelism: 3, use: count, from:";
    let [none, unset] =
        ["{ node: rows, grouping: none }", "rows"].map(|from| with_node(&format!("{node} {from}")));
    [&none, &unset].iter().for_each(|folder| _ = folder.run(&[]).succeeded());
    assert_same_text(&unset.read("out.jsonl"), &none.read("out.jsonl"), "none");
}

#[test]
fn a_field_or_a_plugin_names_the_task() {
    let (rows, loads) = dealt("direct");
    assert!(meet_by(&rows, |row| number(row, "task")));
    assert_eq!(loads, [800, 1600, 0, 0, 1600]);
    let (rows, loads) =
        dealt("{ custom: { use: compute, with: { set: { lane: 'floor(n / 1000)::int + 8' } } } }");
    assert!(meet_by(&rows, |row| number(row, "n") / 1000));
    assert_eq!(loads, [1000, 1000, 0, 1000, 1000]);

    let folder = with_node("from: { node: rows, grouping: { direct: task } }, parallelism: 2, use: pass");
    let outcome = folder.run(&[]).succeeded().said("it is for task 4, but the tasks are 0 to 1");
    assert_eq!(self::loads(&outcome), [800, 1600]);
    assert_eq!(
        column(&folder.json_lines("errors.jsonl"), "n"),
        (0..ROWS).filter(|n| n * n % 5 == 4).collect::<Value>()
    );
    assert_eq!(folder.json_lines("out.jsonl").len(), 2400);
}

#[test]
fn fields_keeps_a_key_in_one_task_and_partial_key_in_two_with_half_the_imbalance() {
    let imbalance = |grouping| *dealt(grouping).1.iter().max().unwrap() - ROWS / 5;
    let (by_key, by_two) = (imbalance("fields"), imbalance("partial-key"));
    assert!(2 * by_two < by_key, "{by_two} and {by_key}");
    for (grouping, tasks) in [("fields", 1), ("partial-key", 2)] {
        let folder =
            with_node(&format!("from: {{ node: rows, grouping: {grouping} }}, parallelism: 5, use: pass"));
        for id in 0..4 {
            folder.write("in.csv", format!("id,n,x,task,at\n{}", format!("{id},0,0,0,0\n").repeat(10)));
            assert_eq!(loads(&folder.run(&[]).succeeded()).iter().filter(|load| **load > 0).count(), tasks);
        }
    }
}

#[test]
fn a_mergeable_window_is_combined_to_the_same_results() {
    for window in [
        "{ size: 100s, slide: 30s }",
        "{ gap: 9s }",
        "{ count: 50, slide: 7 }",
        "{ since: start, every: 5m }",
    ] {
        let node = |from: &str| {
            format!(
                "from: {from}, window: {window}, use: aggregate, with: {{ field: x, functions: [count, mean, max, std] }}"
            )
        };
        let plain = with_node(&node("rows"));
        plain.run(&[]).succeeded();
        let expected = plain.json_lines("out.jsonl");
        for grouping in ["shuffle", "partial-key"] {
            let folder = with_node(&node(&format!("{{ node: rows, grouping: {grouping} }}")));
            folder.check(&[]).succeeded().printed("inserted combining step");
            let agrees = || {
                let actual = folder.json_lines("out.jsonl");
                assert_eq!(actual.len(), expected.len());
                for (a, b) in expected.iter().zip(&actual) {
                    let is_near = |(a, b): (f64, f64)| (a - b).abs() <= 1e-9 * a.abs().max(1.0);
                    let agrees = |(field, a): (&String, &Value)| {
                        *a == b[field] || a.as_f64().zip(b[field].as_f64()).is_some_and(is_near)
                    };
                    assert!(a.as_object().unwrap().iter().all(agrees), "{window}, {grouping}: {a} and {b}");
                }
            };
            assert!(
                loads(&folder.run(&["--parallelism=3", "--batch-rows=100"]).succeeded())
                    .iter()
                    .all(|load| *load > 1000)
            );
            agrees();
            folder.in_legs(&["run", "topology.yaml", "--move-state-every=500"], &[1234, 1111]);
            agrees();
        }
    }
}

#[test]
fn a_sample_of_one_key_from_several_tasks_favours_none() {
    let folder = with_node(
        "from: rows, key: [], parallelism: 4, window: { count: 8 }, use: sample-bernoulli, with: { size: 2 }",
    );
    assert_eq!(loads(&folder.run(&[]).succeeded()), [1000; 4]);
    let drawn: Vec<u64> = folder.json_lines("out.jsonl").iter().map(|row| number(row, "n")).collect();
    assert_eq!(drawn.iter().collect::<BTreeSet<_>>().len(), 1000);
    // Each place is drawn 125 times, give or take 10. Tasks with the same coins would draw neighbours together.
    assert!((0..8).all(|place| (85..165).contains(&drawn.iter().filter(|n| **n % 8 == place).count())));
    assert!((180..250).contains(&drawn.chunks(2).filter(|pair| pair[0] / 4 == pair[1] / 4).count()));
}

#[test]
fn all_reaches_every_key_and_those_that_come_later() {
    let folder = Folder::with_topology(
        "
sources:
  rows: { file: rows.csv, fields: { id: text, at: { type: time, unit: s } }, key: id, time: at }
  limits: { file: limits.csv, fields: { high: int, at: { type: time, unit: s } }, time: at }
nodes: { both: { from: [rows, { node: limits, grouping: all }], use: latest, with: { trigger: rows } } }
sinks: { out: { from: both, file: out.jsonl } }
",
    );
    folder
        .write("rows.csv", "id,at\na,1\na,3\nb,4\na,6\nb,7\nc,8\n")
        .write("limits.csv", "high,at\n10,2\n20,5\n");
    let highs = || column(&folder.json_lines("out.jsonl"), "limits_high");
    for options in WAYS_TO_RUN {
        folder.run(options).succeeded();
        assert_eq!(highs(), json!([null, 10, 10, 20, 20, 20]));
    }
    folder.in_legs(&["run", "topology.yaml"], &[1, 1, 1, 1]);
    assert_eq!(highs(), json!([null, 10, 10, 20, 20, 20]));
}

#[test]
fn all_reaches_more_keys_than_a_batch_holds() {
    let folder = Folder::with_topology(
        "
sources:
  rows: { file: rows.csv, fields: { id: int, at: { type: time, unit: s } }, key: id, time: at }
  limits: { file: limits.csv, fields: { high: int, at: { type: time, unit: s } }, time: at }
nodes: { both: { from: [rows, { node: limits, grouping: all }], use: latest, with: { trigger: rows } } }
sinks: { out: { from: both, file: out.jsonl } }
",
    );
    folder.write(
        "rows.csv",
        (0..600).fold("id,at\n".to_owned(), |csv, n| csv + &format!("{},{}\n", n % 150, 2 * n + 1)),
    );
    folder.write(
        "limits.csv",
        (0..600).fold("high,at\n".to_owned(), |csv, n| csv + &format!("{n},{}\n", 2 * n)),
    );
    for batch in ["--batch-rows=100", "--batch-rows=4096"] {
        folder.run(&[batch]).succeeded();
        assert_eq!(column(&folder.json_lines("out.jsonl"), "limits_high"), (0..600).collect::<Value>());
    }
}

#[test]
fn what_would_split_state_is_refused_with_what_would_work() {
    let cusum = "use: cusum, with: { field: x, target: 0, tolerance: 1, threshold: 8 }";
    let grouped = |grouping: &str| format!("from: {{ node: rows, grouping: {grouping} }}");
    for grouping in ["shuffle", "local-or-shuffle", "partial-key", "all", "direct"] {
        let outcome = with_node(&format!("{}, {cusum}", grouped(grouping))).check(&[]).exited_with(2);
        outcome.said("would split the state of a key of `node`").said("`grouping: fields`");
    }
    with_node(&format!("{}, parallelism: 1, {cusum}", grouped("shuffle"))).run(&[]).succeeded();
    with_node(&format!("{}, parallelism: 4, {cusum}", grouped("global"))).run(&[]).succeeded();
    let window = |functions| {
        format!(
            "{}, window: {{ size: 1m }}, use: aggregate, with: {{ field: x, functions: {functions} }}",
            grouped("shuffle")
        )
    };
    for (node, said) in [
        (
            format!("from: rows, key: [], parallelism: 4, {cusum}"),
            "4 tasks would split the state of `node`, as it has no key",
        ),
        (window("[mean, last]"), "`last` depends on the order of rows"),
        (window("[median]"), "would split the state"),
        (format!("{}, key: [], use: pass", grouped("fields")), "`node` has none"),
        (format!("{}, use: pass", grouped("direct")), "Give it a `parallelism`"),
        (format!("{}, use: pass", grouped("all")), "Give it a `parallelism`"),
        (format!("{}, parallelism: 2, use: pass", grouped("{ direct: x }")), "field `x` is float"),
        (format!("{}, use: pass", grouped("{ custom: pass }")), "`pass` cannot serve as a grouping"),
        (format!("{}, use: pass", grouped("shufle")), "Did you mean `shuffle`?"),
    ] {
        with_node(&node).check(&[]).exited_with(2).said(said);
    }
}

#[test]
fn a_detector_on_a_thinned_stream_gets_a_warning() {
    let delta = "use: delta, with: { field: x }";
    let sampled = format!(
        "from: same, {delta} }}, same: {{ from: few, use: pass }}, few: {{ from: rows, use: sample-systematic, with: {{ every: 5 }}"
    );
    with_node(&sampled)
        .check(&[])
        .succeeded()
        .said("`delta` needs every row, but `few` passes on only a sample");
    let smoothed = |with| {
        with_node(&sampled.replace(delta, &format!("use: ewma, with: {{ field: x, lambda: 0.5 {with} }}")))
            .check(&[])
    };
    smoothed(", target: 0, sigma: 1").succeeded().said("`ewma` with `sigma` needs every row");
    assert_eq!(smoothed("").succeeded().stderr, "");
    let buffered = |overflow| {
        with_node(&format!("from: {{ node: rows, buffer: {{ size: 9, overflow: {overflow} }} }}, {delta}"))
            .check(&[])
    };
    buffered("drop-new").succeeded().said("the buffer of `node` may drop some");
    assert_eq!(buffered("spill").succeeded().stderr, "");
}
