//! `run --watch`: changes are applied in mid-stream, with no gap and no repeat, or refused.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Folder, Live, column, post};

const REFUSED: &str = "the old version runs on";

fn watch(folder: &Folder, options: &[&str]) -> Live {
    folder.start(&[&["--watch", "--plugins=extra"], options].concat())
}

fn edit(folder: &Folder, old: &str, new: &str) {
    let topology = folder.read("topology.yaml");
    assert!(topology.contains(old), "no `{old}` in {topology}");
    folder.write("topology.yaml", topology.replace(old, new));
}

#[track_caller]
fn swap(folder: &Folder, run: &mut Live, old: &str, new: &str) -> String {
    edit(folder, old, new);
    let line = run.await_said_any(&["Swapped", REFUSED]);
    assert!(line.contains("Swapped"), "{}", run.said_so_far());
    line
}

/// Sends a row with this `n`, and returns what comes of it.
fn through(run: &mut Live, n: i64) -> Value {
    run.send(&format!("{{\"id\": \"a\", \"n\": {n}, \"m\": 0}}\n"));
    run.row()
}

const PIPED: &str = "
sources: { rows: { file: '-', format: json, fields: { id: text, n: int, m: int }, key: id } }
nodes:
  seen: { from: rows, use: count }
  mean: { from: seen, use: moving-average, with: { field: n, count: 2 } }
sinks: { out: { from: mean, file: '-', format: json } }
";

#[test]
fn a_half_copied_and_an_unfit_plugin_are_refused_and_a_good_one_takes_over() {
    let folder = Folder::with_topology(PIPED);
    folder.install(&["moving-average-2", "fickle", "moving-average"]);
    let take = |name: &str| {
        let file = folder.path(&format!("extra/{name}.wasm"));
        fs::read(&file).inspect(|_| fs::remove_file(file).unwrap()).unwrap()
    };
    let (second, mut unfit) = (take("moving-average-2"), take("moving-average"));
    folder.write("extra/mean.wasm", &unfit);
    // The same plugin, but for the name of a parameter.
    (0..unfit.len() - 5).for_each(|at| {
        if unfit[at..].starts_with(b"count") {
            unfit[at + 4] = b'x'
        }
    });

    let (mut run, mut rows) = (watch(&folder, &[]), Vec::new());
    let changes =
        [(&second[..second.len() / 2], REFUSED), (&unfit[..], REFUSED), (&second[..], "changed `mean`")];
    for (quarter, change) in [None].into_iter().chain(changes.map(Some)).enumerate() {
        change.inspect(|(plugin, _)| _ = folder.write("extra/mean.wasm", plugin));
        for hundred in 0..25 {
            let first = 2500 * quarter + 100 * hundred;
            run.send(
                &(first..first + 100).map(|n| format!("{{\"id\": \"a\", \"n\": {n}}}\n")).collect::<String>(),
            );
            if let (12, Some((_, said))) = (hundred, change) {
                run.await_said(said);
            }
            rows.extend((0..100).map(|_| run.row()));
        }
    }
    run.finish().succeeded().said("mean.wasm is left out").said("has no parameter `count`");
    assert_eq!(column(&rows, "n"), (0..10_000).collect::<Value>());
    assert!((1..10_000).all(|n| rows[n]["count"] == n + 1 && rows[n]["average"] == n as f64 - 0.5));
    // The new version has migrated the two readings that the old one kept.
    let first_new = rows.iter().position(|row| row.get("seen").is_some()).unwrap();
    assert!(first_new >= 7500 && rows[first_new]["seen"] == 3);
}

#[test]
fn a_spoiled_file_holds_back_only_its_own_plugin() {
    let folder = Folder::with_topology(PIPED);
    let mut run = watch(folder.install(&["moving-average", "misbehave"]), &[]);
    through(&mut run, 0);
    folder.write("extra/misbehave.wasm", "junk");
    run.await_said("misbehave.wasm is left out");
    folder.install(&["moving-average-2"]);
    run.await_said("changed `mean`");
    folder.write("extra/moving-average-2.wasm", "junk");
    run.await_said("moving-average-2.wasm held a plugin that is running");
    assert_eq!(through(&mut run, 2)["seen"], 2);
    run.finish().succeeded();
}

#[test]
fn open_windows_keep_their_kind_of_time() {
    let folder = Folder::with_topology(
        "
sources: { rows: { file: in.jsonl, follow: true, fields: { n: { type: time, unit: s } }, time: n } }
nodes: { daily: { from: rows, window: { size: 1d }, use: aggregate, with: { functions: [count] } } }
sinks: { out: { from: rows, file: '-', format: json }, days: { from: daily, file: days.jsonl } }
",
    );
    let mut run = folder.write("in.jsonl", "{\"n\": 1}\n").start(&["--watch"]);
    run.row();
    edit(&folder, ", time: n", "");
    run.await_said("its time was a field, and is now the rows' arrival");
    run.stop().succeeded();
}

#[test]
fn parameters_change_and_nodes_come_and_go() {
    let folder = Folder::with_topology(PIPED);
    let mut run = watch(folder.install(&["moving-average"]), &[]);
    assert_eq!(through(&mut run, 2)["average"], 2.0);
    assert_eq!(through(&mut run, 4)["average"], 3.0);
    assert!(swap(&folder, &mut run, "count: 2", "count: 3").ends_with("changed `mean`"));
    assert_eq!(through(&mut run, 9)["average"], 5.0);

    let doubling = "twice: { from: rows, use: compute, with: { set: { k: n * 2 } } }\n  seen: { from: twice";
    assert!(swap(&folder, &mut run, "seen: { from: rows", doubling).contains("added `twice`"));
    assert_eq!(
        through(&mut run, 2),
        json!({ "id": "a", "n": 2, "m": 0, "k": 4, "count": 4, "average": 5.0 })
    );

    let line = swap(
        &folder,
        &mut run,
        "seen: { from: twice, use: count }\n  mean: { from: seen",
        "mean: { parallelism: 3, from: twice",
    );
    assert!(line.contains("removed `seen`"));
    assert_eq!(through(&mut run, 1), json!({ "id": "a", "n": 1, "m": 0, "k": 2, "average": 4.0 }));
    run.finish().succeeded();
}

#[test]
fn a_bad_change_leaves_the_old_version_running_and_says_why() {
    let folder = Folder::with_topology(PIPED);
    let mut run = watch(folder.install(&["moving-average", "misbehave"]), &[]);
    through(&mut run, 0);
    assert!(std::process::Command::new("mkfifo").arg(folder.path("unread")).status().unwrap().success());
    let unprepared = "use: misbehave, with: { field: n, by: panicking, when: prepare }";
    for (n, (old, new, why)) in (1..).zip([
        ("count: 2", "count: [", "topology.yaml:"),
        ("field: n", "field: nn", "Did you mean `n`?"),
        ("field: n", "field: m", "`mean`: its choice of fields was"),
        ("use: moving-average, with: { field: n, count: 2 }", unprepared, "very unlucky"),
        ("m: int", "m: float", "it reads a pipe"),
        ("file: '-', format: json } }", "file: /proc/nowhere.csv } }", "cannot write"),
        ("file: '-', format: json } }", "file: unread, format: json } }", "it is a named pipe"),
        (
            "sinks:",
            "delivery: exactly-once\nsinks: { x: { from: mean, file: x.csv } }\n#",
            "Add `--state DIR`",
        ),
    ]) {
        folder.write("topology.yaml", PIPED.replace(old, new));
        run.await_said(why);
        run.await_said(REFUSED);
        let row = through(&mut run, n);
        assert_eq!((&row["count"], &row["average"]), (&json!(n + 1), &json!(n as f64 - 0.5)), "{why}");
    }
    run.finish().succeeded();
}

#[test]
fn untouched_nodes_keep_their_instances_and_windows_stay_open() {
    let folder = Folder::with_topology(
        "
sources: { rows: { file: '-', format: json, fields: { id: text, n: int }, key: id } }
nodes:
  quiet: { from: rows, use: brittle, with: { field: n, after: 1d } }
  same: { from: rows, window: { count: 4 }, use: trace, with: { field: n, mergeable: true } }
  other: { from: rows, window: { count: 4 }, use: trace, with: { field: n, mergeable: false, held: was } }
  chained: { from: rows, use: count }
  kept: { from: chained, use: filter, with: { where: n > 0 } }
sinks:
  out: { from: kept, file: '-', format: json }
  a: { from: same, file: a.jsonl }
  b: { from: other, file: b.jsonl }
  c: { from: quiet, file: c.jsonl }
",
    );
    let mut run = watch(folder.install(&["brittle", "trace"]), &["--parallelism=2"]);
    (1..=6).for_each(|n| _ = through(&mut run, n));
    swap(&folder, &mut run, "held: was", "held: is");
    swap(&folder, &mut run, "n > 0", "n > 1");
    assert_eq!([7, 8].map(|n| through(&mut run, n)["count"].clone()), [7, 8]);
    assert_eq!(run.finish().succeeded().stderr.matches("quiet: prepared").count(), 2);
    assert_eq!(column(&folder.json_lines("a.jsonl"), "held"), json!(["[1,2,3,4]", "[5,6,7,8]"]));
    let other = folder.json_lines("b.jsonl");
    assert_eq!((&other[0]["was"], &other[1]["is"]), (&json!("[1,2,3,4]"), &json!("[5,6,7,8]")));
}

#[test]
fn a_source_stays_connected_through_a_change_of_fields_and_the_state_follows() {
    let folder = Folder::with_topology(
        "
delivery: exactly-once
sources:
  posts: { http: { listen: 0 }, fields: { id: text }, key: id }
  more: { http: { listen: 0, path: /more }, fields: { id: text }, key: id }
nodes: { seen: { from: [posts, more], use: count } }
sinks:
  out: { from: seen, file: '-', format: json, delivery: at-least-once }
  log: { from: seen, file: log.jsonl }
",
    );
    folder.write("extra/none", "");
    let listening =
        |run: &mut Live| run.await_said("`posts` is listening").rsplit(':').next().unwrap().parse().unwrap();
    let ask =
        |run: &mut Live, port| (assert_eq!(post(port, r#"{"id": "a", "n": 7}"#), Some(202)), run.row()).1;
    let mut run = watch(&folder, &["--state=state"]);
    let port = listening(&mut run);
    assert_eq!(ask(&mut run, port), json!({ "id": "a", "count": 1 }));
    swap(&folder, &mut run, "{ id: text }", "{ id: text, n: int }");
    assert_eq!(ask(&mut run, port), json!({ "id": "a", "n": 7, "count": 2 }));
    swap(
        &folder,
        &mut run,
        "  more: { http: { listen: 0, path: /more }, fields: { id: text, n: int }, key: id }\nnodes: { seen: { from: [posts, more]",
        "nodes: { seen: { from: posts",
    );
    assert_eq!(ask(&mut run, port)["count"], 3);
    assert_eq!(run.stop().succeeded().stderr.matches("is listening").count(), 2);

    let mut run = watch(&folder, &["--state=state"]);
    let port = listening(&mut run);
    assert_eq!(ask(&mut run, port)["count"], 4);
    run.stop().succeeded();
    assert_eq!(column(&folder.json_lines("log.jsonl"), "count"), json!([1, 2, 3, 4]));
}

#[test]
fn a_followed_file_is_read_on_with_other_fields_and_a_csv_header_is_protected() {
    let folder = Folder::with_topology(
        "
sources: { rows: { file: in.csv, follow: true, fields: { n: int } } }
sinks: { out: { from: rows, file: '-', format: json }, log: { from: rows, file: log.csv } }
",
    );
    let mut run = watch(folder.write("in.csv", "n,m\n1,2\n").write("extra/none", ""), &[]);
    assert_eq!(run.row(), json!({ "n": 1 }));
    edit(&folder, "n: int", "n: int, m: int");
    run.await_said("`log.csv` has other columns");
    run.await_said(REFUSED);
    let append = |line: &str| {
        std::io::Write::write_all(
            &mut fs::OpenOptions::new().append(true).open(folder.path("in.csv")).unwrap(),
            line.as_bytes(),
        )
        .unwrap()
    };
    append("3,4\n");
    assert_eq!(run.row(), json!({ "n": 3 }));
    swap(&folder, &mut run, "log.csv", "wider.csv");
    append("5,6\n");
    assert_eq!(run.row(), json!({ "n": 5, "m": 6 }));
    run.stop().succeeded();
    assert_eq!([folder.read("log.csv"), folder.read("wider.csv")], ["n\n1\n3\n", "n,m\n5,6\n"]);
}
