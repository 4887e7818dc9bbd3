//! A slow or absent server holds up neither checkpoints nor a stop.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::Value;

use super::server::{Server, answer};
use crate::harness::{Folder, column, wait_until};

fn calling(server: &Server, rows: usize) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ rows: {{ file: in.csv }} }}
sinks:
  hook: {{ from: rows, http: {{ url: '{}/{{n}}', timeout: 3s }} }}
  answered: {{ from: hook.replies, file: answered.jsonl, delivery: exactly-once }}
  refused: {{ from: hook.errors, file: refused.jsonl }}
",
        server.url
    ));
    folder.write("in.csv", (0..rows).fold("n\n".to_owned(), |csv, n| format!("{csv}{n}\n")));
    folder
}

#[test]
fn progress_is_kept_behind_a_server_that_stalls() {
    let limit = Arc::new(AtomicUsize::new(20));
    let known = limit.clone();
    let server = Server::start(move |request, _| {
        let is_served = request.path()[1..].parse::<usize>().unwrap() < known.load(SeqCst);
        answer(if is_served { "200 OK" } else { "503 Busy" }, "")
    });
    let folder = calling(&server, 60);
    let answered =
        || std::fs::read_to_string(folder.path("answered.jsonl")).unwrap_or_default().lines().count();

    let run = folder.start(&["--state=state"]);
    wait_until("a checkpoint has passed the stalled row", || answered() == 20);
    run.kill();
    limit.store(40, SeqCst);
    let run = folder.start(&["--state=state"]);
    wait_until("it has stalled again", || server.paths().contains(&"/40".into()));
    run.stop().succeeded().said("20 held for the next run");
    limit.store(60, SeqCst);
    folder.run(&["--state=state"]).succeeded();

    assert_eq!(column(&folder.json_lines("answered.jsonl"), "n"), (0..60).collect::<Value>());
    let paths = server.paths();
    let repeated: BTreeSet<_> =
        paths.iter().filter(|path| paths.iter().filter(|it| it == path).count() > 1).collect();
    assert_eq!(Vec::from_iter(repeated), ["/20", "/40"]);
}

#[test]
fn a_forbidden_row_right_after_a_restart_is_only_refused() {
    let server =
        Server::start(|request, _| answer(if request.path() == "/3" { "403 No" } else { "200 OK" }, ""));
    let folder = calling(&server, 5);
    folder.in_legs(&["run", "topology.yaml"], &[3]);
    assert_eq!(column(&folder.json_lines("refused.jsonl"), "n"), (3..4).collect::<Value>());
}
