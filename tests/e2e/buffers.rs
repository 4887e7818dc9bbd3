//! Each overflow strategy's survivors, behind a server that holds its first request.

use std::sync::{Arc, RwLock};

use crate::harness::{Folder, Outcome, WAYS_TO_RUN, assert_same_text, wait_until};
use crate::http::server::{Server, answer};

/// Row 0 is held by the server while the others come, in groups of `together`, and reach a sibling. Returns
/// those that the server then gets.
fn survivors(buffer: &str, rows: u64, together: u64, options: &[&str]) -> (Vec<u64>, Outcome) {
    let gate = Arc::new(RwLock::new(()));
    let (closed, waiting) = (gate.write().unwrap(), gate.clone());
    let server = Server::start(move |_, _| waiting.read().map(|_open| answer("200 OK", "")).unwrap());
    let folder = Folder::with_topology(&format!(
        "
sources: {{ rows: {{ file: '-', format: json, fields: {{ n: int }} }} }}
sinks:
  slow: {{ from: {{ node: rows, buffer: {buffer} }}, http: {{ url: '{}/{{n}}' }} }}
  sibling: {{ from: rows, file: '-', format: json }}
",
        server.url
    ));
    let mut run = folder.start(options);
    run.send("{\"n\": 0}\n");
    run.row();
    wait_until("the first request has come", || server.paths().len() == 1);
    for first in (1..=rows).step_by(together as usize) {
        let numbers = first..=rows.min(first + together - 1);
        run.send(&numbers.clone().map(|n| format!("{{\"n\": {n}}}\n")).collect::<String>());
        numbers.for_each(|n| assert_eq!(run.row()["n"], n));
    }
    drop(closed);
    let outcome = run.finish().succeeded();
    (server.paths()[1..].iter().map(|path| path[1..].parse().unwrap()).collect(), outcome)
}

#[test]
fn each_strategy_has_its_survivors_and_holds_up_no_sibling() {
    let all: Vec<u64> = (1..=8).collect();
    for (overflow, expected) in [
        ("drop-head", &[6, 7, 8][..]),
        ("drop-tail", &[1, 2, 8]),
        ("drop-new", &[1, 2, 3]),
        ("drop-buffer", &[7, 8]),
        ("spill", &all),
    ] {
        for together in [1, 2, 8] {
            let (rows, outcome) =
                survivors(&format!("{{ size: 3, overflow: {overflow} }}"), 8, together, &[]);
            assert_eq!(rows, expected, "{overflow}, {together} together");
            let dropped = format!("slow: {} rows dropped by the buffer from `rows`", 8 - rows.len());
            assert_eq!(outcome.stderr.contains(&dropped), overflow != "spill", "{}", outcome.stderr);
        }
    }
    assert_eq!(survivors("{ size: 8 }", 8, 1, &[]).0, all);
}

#[test]
fn barriers_are_never_dropped() {
    let (rows, _) =
        survivors("{ size: 3, overflow: drop-head }", 300, 1, &["--state=state", "--checkpoint-every=1ms"]);
    assert!(rows.ends_with(&[298, 299, 300]) && rows.is_sorted() && rows.len() < 300, "{rows:?}");
}

/// The sink's pipe is not read, and its sibling shows how far the source has come.
#[test]
fn a_full_buffer_or_a_full_spill_holds_the_sender_back_and_loses_nothing() {
    for buffer in ["{ size: 5000 }", "{ size: 10, overflow: spill, limit: 1 }"] {
        let folder = Folder::with_topology(&format!(
            "
sources: {{ rows: {{ simulate: {{ rows: 200000 }} }} }}
sinks:
  slow: {{ from: {{ node: rows, buffer: {buffer} }}, file: '-' }}
  sibling: {{ from: rows, file: sibling.csv }}
"
        ));
        let mut run = folder.start(&["--batch-rows=1000"]);
        let read = || std::fs::read_to_string(folder.path("sibling.csv")).unwrap_or_default();
        wait_until("the buffer has filled", || read().lines().count() > 4000);
        let first: String = (0..20_000).map(|_| run.line() + "\n").collect();
        assert!(read().lines().count() < 70_000, "{buffer}");
        let rest = run.finish().succeeded().stdout;
        assert_same_text(&read(), &(first + &rest), buffer);
    }
}

#[test]
fn a_spill_gives_its_disk_space_back() {
    let folder = Folder::with_topology(
        "
sources: { rows: { simulate: { rows: 200000 } } }
sinks: { slow: { from: { node: rows, buffer: { size: 10, overflow: spill, limit: 1 } }, file: '-' } }
",
    );
    let mut run = folder.start(&["--batch-rows=1000"]);
    (0..100_000).for_each(|_| _ = run.line());
    let on_disk = || -> u64 {
        let open = std::fs::read_dir(format!("/proc/{}/fd", run.id())).unwrap().flatten().map(|it| it.path());
        let temporary =
            open.filter(|it| it.read_link().is_ok_and(|to| to.to_string_lossy().ends_with("(deleted)")));
        temporary.filter_map(|it| it.metadata().ok()).map(|it| it.len()).sum()
    };
    wait_until("the spill has filled again", || on_disk() > 800_000);
    assert!(on_disk() < 1_200_000, "{}", on_disk());
    run.finish().succeeded();
}

#[test]
fn buffers_that_drop_nothing_change_nothing_in_a_diamond() {
    let topology = |buffer: &str| {
        format!(
            "
sources: {{ rows: {{ simulate: {{ sensors: 5, rows: 3000 }}, key: id, time: timestamp }} }}
nodes:
  high: {{ from: {{ node: rows {buffer} }}, use: threshold, with: {{ field: value, above: 50 }} }}
  both: {{ from: [{{ node: high {buffer} }}, high.rest], window: {{ size: 20s }}, use: merge }}
sinks: {{ out: {{ from: {{ node: both {buffer} }}, formatter: nest, file: '-' }} }}
"
        )
    };
    let expected = Folder::with_topology(&topology("")).run(&[]).succeeded().stdout;
    for buffer in [", buffer: { size: 2 }", ", buffer: { size: 2, overflow: spill }"] {
        let folder = Folder::with_topology(&topology(buffer));
        for options in [WAYS_TO_RUN[0], WAYS_TO_RUN[4]] {
            assert_same_text(&expected, &folder.run(options).succeeded().stdout, buffer);
        }
        assert_same_text(&expected, &folder.in_legs(&["run", "topology.yaml"], &[700]).stdout, buffer);
    }
}

#[test]
fn input_does_not_wait_for_its_node() {
    let folder = Folder::with_topology(
        "
sources: { rows: { file: '-', format: json, fields: { n: int } } }
nodes:
  first: { from: rows, use: pass, parallelism: 1 }
  stuck: { from: first, use: misbehave, with: { field: n, by: looping } }
sinks:
  out: { from: stuck.input, file: '-', format: json }
  never: { from: stuck, file: never.csv }
",
    );
    let mut run = folder.install(&["misbehave"]).start(&["--plugins=extra", "--plugin-timeout=3600"]);
    for n in 13..60 {
        run.send(&format!("{{\"n\": {n}}}\n"));
        assert_eq!(run.row()["n"], n);
    }
}
