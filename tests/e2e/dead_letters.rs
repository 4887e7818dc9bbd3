//! Rows that a live run sets aside, where nothing reads `.errors`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::harness::{Folder, column, post, wait_until};
use crate::http::server::{Server, answer};

fn letters(folder: &Folder, options: &[&str]) -> Vec<Value> {
    folder
        .contextor(&[&["dead-letters", "topology.yaml", "--plugins=."], options].concat())
        .succeeded()
        .json_lines()
}

fn send_again(folder: &Folder) {
    folder
        .contextor(&["dead-letters", "topology.yaml", "--plugins=.", "--send"])
        .succeeded()
        .said("will be sent again");
}

fn calling(server: &Server, more: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ rows: {{ http: {{ listen: 0 }}, fields: {{ n: int, text: text }} }} }}\n\
         sinks: {{ hook: {{ from: rows, http: {{ url: '{}' }} }}, {more} }}",
        server.url
    ))
}

#[test]
fn a_sinks_rows_are_logged_at_once_kept_across_a_crash_and_sent_again() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let known = is_mended.clone();
    let server = Server::start(move |_, _| {
        if known.load(SeqCst) { answer("200 OK", "") } else { answer("422 No", "unknown unit") }
    });
    let folder = calling(&server, "");
    let mut run = folder.start(&[]);
    let port = run.listening_port();
    post(port, r#"[{"n": 0}, {"n": 1}, {"n": 2}]"#).unwrap();
    let line = run.await_said("`hook` set 1 row aside");
    assert!(line.contains("unknown unit (n=0)") && line.contains("contextor dead-letters "), "{line}");
    wait_until("all are kept", || letters(&folder, &[]).len() == 3);
    let stopped = run.stop().succeeded();
    assert_eq!(stopped.stderr.matches("aside: ").count(), 1, "{}", stopped.stderr);
    let mut run = folder.start(&[]);
    run.listening_port();
    run.kill();

    let kept = letters(&folder, &["--part", "hook"]);
    assert_eq!(column(&kept, "row"), json!([0, 1, 2].map(|n| json!({ "n": n, "text": null }))));
    assert!(kept[0]["error"].as_str().unwrap().contains("422"));
    assert!(letters(&folder, &["--part", "other"]).is_empty());

    // Asked for while it is not running, and refused once more.
    send_again(&folder);
    let mut run = folder.start(&[]);
    run.await_said("Sent 3 dead letters again");
    wait_until("they are back", || server.requests().len() == 6 && letters(&folder, &[]).len() == 3);
    is_mended.store(true, SeqCst);
    send_again(&folder);
    run.await_said("Sent 3 dead letters again");
    wait_until("they have arrived", || server.requests().len() == 9);
    run.stop().succeeded();
    let bodies: Vec<Value> =
        server.requests()[6..].iter().map(|it| serde_json::from_str(&it.body).unwrap()).collect();
    assert_eq!(column(&bodies, "n"), json!([0, 1, 2]));
    assert!(letters(&folder, &[]).is_empty());
}

#[test]
fn a_plugins_rows_go_back_into_that_node_alone_once_it_is_mended() {
    let topology = "
sources: { rows: { http: { listen: 0 }, fields: { id: text }, key: id } }
nodes:
  before: { from: rows, use: count }
  picky: { from: before, use: fickle, with: { flaw: refuses-all } }
sinks:
  all: { from: before, file: all.jsonl }
  out: { from: picky, file: '-', format: json }
";
    for parallelism in ["1", "3"] {
        let folder = Folder::with_topology(topology);
        std::fs::rename(folder.install(&["fickle"]).path("extra/fickle.wasm"), folder.path("fickle.wasm"))
            .unwrap();
        let mut run = folder.start(&["--watch", "--plugins=.", "--parallelism", parallelism]);
        let port = run.listening_port();
        post(port, r#"[{"id": "a"}, {"id": "b"}, {"id": "a"}]"#).unwrap();
        wait_until("all are kept", || letters(&folder, &[]).len() == 3);
        folder.write("topology.yaml", topology.replace("refuses-all", "none"));
        run.await_said("Swapped");
        send_again(&folder);
        // The plugin counted each row before it refused it.
        let mut rows = [run.row(), run.row(), run.row()];
        rows.sort_by_key(|row| row["id"].to_string());
        assert_eq!([column(&rows, "id"), column(&rows, "seen")], [json!(["a", "a", "b"]), json!([3, 4, 2])]);
        run.await_said("Sent 3 dead letters again");
        assert_eq!(run.stop().succeeded().stdout, "");
        assert_eq!(folder.json_lines("all.jsonl").len(), 3);
    }
}

#[test]
fn none_are_kept_where_the_errors_are_read() {
    let server = Server::start(|_, _| answer("400 No", ""));
    let folder = calling(&server, "bad: { from: hook.errors, file: '-', format: json }");
    let mut run = folder.start(&[]);
    post(run.listening_port(), r#"{"n": 7}"#).unwrap();
    assert_eq!(run.row()["n"], 7);
    assert!(!run.stop().succeeded().stderr.contains("dead-letters"));
    assert!(letters(&folder, &[]).is_empty());
}

#[test]
fn the_oldest_make_room_and_the_rest_can_be_cleared() {
    let folder = Folder::with_topology(
        "sources: { rows: { http: { listen: 0 }, fields: { n: int, text: text, id: text } } }\n\
         sinks: { hook: { from: rows, http: { url: 'http://127.0.0.1:1/{id}' } } }",
    );
    let mut run = folder.start(&["--no-state"]);
    let port = run.listening_port();
    // Without an `id` they make no URL, so no request is sent.
    for n in 0..8 {
        post(port, &format!(r#"{{"n": {n}, "text": "{}"}}"#, "x".repeat(10 << 20))).unwrap();
    }
    run.stop().succeeded().said("the oldest 3 rows made room");
    folder
        .contextor(&["dead-letters", "topology.yaml", "--clear"])
        .succeeded()
        .said("Removed 5 dead letters");
    assert!(letters(&folder, &[]).is_empty());
}
