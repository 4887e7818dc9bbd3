//! Nothing is lost to a crash, a pause or an edit.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use super::{COUNTING, assert_counted, mqtt, numbers, publish, send, too_large};
use crate::harness::{Client, Server, Service, wait_until};

fn counting(source: &str, file: &str) -> String {
    format!(
        "
delivery: exactly-once
sources: {{ rows: {source} }}
nodes: {{ seen: {{ from: rows, use: count }} }}
sinks: {{ out: {{ from: seen, file: {file} }} }}"
    )
}

fn await_number(client: &Client, file: &str, last: i64) -> Vec<serde_json::Value> {
    wait_until(&format!("{file} has {last}"), || client.file(file).contains(&format!("\"n\":{last},")));
    client.await_rows(file, 1)
}

#[test]
fn killing_the_server_under_mqtt_load_loses_nothing() {
    let (server, broker) =
        (Server::start(&["--checkpoint-every=100ms", "--spool-size=1"]), Service::start("mosquitto", &[]));
    let (admin, source) =
        (server.admin(), format!("{{ {}, fields: {{ id: text, n: int }}, key: id }}", mqtt(&broker, "a")));
    admin.define("source", "shared", &source).succeeded();
    for (name, source) in [("own", &*source), ("named", "{ source: shared }")] {
        admin.submit(name, &counting(source, &format!("{name}.jsonl"))).succeeded();
        admin.await_connected(name, "rows");
    }

    let (sent, is_over) = (AtomicI64::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let killing = scope.spawn(|| {
            for _ in 0..std::env::var("CRASHES").map_or(4, |count| count.parse().unwrap()) {
                // It is at work on what was sent since it started.
                await_number(&admin, "named.jsonl", sent.load(Relaxed) + 100);
                server.kill();
                server.start_again();
            }
        });
        while !is_over.swap(killing.is_finished(), Relaxed) {
            let first = sent.load(Relaxed);
            publish(&broker, "a", first..first + 500);
            sent.store(first + 500, Relaxed);
        }
    });
    let sent = sent.into_inner();
    for name in ["own", "named"] {
        let rows = await_number(&admin, &format!("{name}.jsonl"), sent - 1);
        // A broker repeats what it had not heard acknowledged. From the spool on, nothing comes twice.
        let mut seen = BTreeSet::new();
        assert!(numbers(&rows).into_iter().filter(|n| seen.insert(*n)).eq(0..sent), "{name}");
        assert_counted(&rows);
    }
}

#[test]
fn pause_edit_and_resume_lose_nothing_though_the_broker_would() {
    // It keeps little for a client that is away.
    let (server, broker) = (Server::start(&[]), Service::start("mosquitto", &["max_queued_messages 100"]));
    let admin = server.admin();
    let topology = counting(
        &format!("{{ {}, fields: {{ id: text, n: int }}, key: id }}", mqtt(&broker, "a")),
        "out.jsonl",
    );
    admin.submit("a", &topology).succeeded();
    admin.await_connected("a", "rows");
    let collect = |numbers: std::ops::Range<i64>| {
        for first in numbers.step_by(50) {
            publish(&broker, "a", first..first + 50);
            let last = format!("\"n\":{}}}", first + 49);
            wait_until("they are in the spool", || spooled(&server).contains(&last));
        }
    };
    collect(0..100);
    admin.contextor("pause a").succeeded();
    let before = admin.file("out.jsonl");
    collect(100..400);
    let edited = topology
        .replace("from: seen", "from: kept")
        .replace("nodes: { ", "nodes: { kept: { from: seen, use: filter, with: { where: n <> 500 } }, ");
    admin.submit("a", &edited).succeeded().said("it is paused");
    server.stop();
    server.start_again();
    admin.await_connected("a", "rows");
    collect(400..700);
    assert_eq!((admin.status("a")["state"].as_str(), admin.file("out.jsonl")), (Some("paused"), before));
    assert!(admin.part("a", "rows")["backlog_bytes"].as_u64().unwrap() > 10_000);

    admin.contextor("resume a").succeeded();
    let rows = await_number(&admin, "out.jsonl", 699);
    assert_eq!(numbers(&rows), Vec::from_iter((0..700).filter(|n| *n != 500)));
    assert!(rows.iter().all(|row| row["count"] == row["n"].as_i64().unwrap() / 7 + 1));
}

#[test]
fn a_backlog_is_given_up_only_on_request_and_only_as_of_then() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("a --paused", COUNTING).succeeded();
    let port = server.port_of("rows");
    send(port, 0..3);
    admin.submit("a", &COUNTING.replace("rows", "input")).exited_with(2).said("--reset rows");
    admin.submit("a --reset rows", &too_large(COUNTING)).succeeded();
    send(port, 3..5);
    admin.contextor("resume a --reset rows").exited_with(1).said("memory");
    admin.submit("a", COUNTING).succeeded();
    admin.contextor("resume a").succeeded();
    assert_eq!(numbers(&admin.await_rows("out.jsonl", 2)), [3, 4]);

    admin.contextor("pause a").succeeded();
    send(port, 5..7);
    admin.contextor("resume a --reset rows").succeeded();
    send(port, 7..8);
    assert_eq!(numbers(&admin.await_rows("out.jsonl", 3)), [3, 4, 7]);
}

#[test]
fn a_topology_that_cannot_be_planned_after_a_restart_still_collects() {
    let server = Server::start(&[]);
    let (admin, bob) = (server.admin(), server.user("bob", "editor"));
    admin.define("source", "feed", "{ published: true, fields: { id: text, n: int }, key: id }").succeeded();
    admin.contextor("source share feed bob").succeeded();
    server.install("fickle");
    let fickle = COUNTING.replace("use: count", "use: fickle");
    admin.submit("a", &fickle).succeeded();
    bob.submit(
        "b",
        &fickle.replace("http: { listen: 0 }, fields: { id: text, n: int }", "source: admin/feed"),
    )
    .succeeded();
    server.stop();
    std::fs::remove_file(server.folder.path("data/plugins/fickle.wasm")).unwrap();
    server.start_again();

    send(server.port_of("rows"), 0..3);
    admin.contextor("source status feed").printed("used by bob/b");
    admin.confirming("source share feed bob --remove").succeeded();
    admin.contextor("source delete feed").succeeded();
    server.install("fickle");
    assert_eq!(numbers(&admin.await_rows("out.jsonl", 3)), [0, 1, 2]);
}

/// The spools of the first topology, as text.
fn spooled(server: &Server) -> String {
    let inside = |folder: std::path::PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = inside(server.workspace_of("admin").with_file_name("topologies/1/spools")).flat_map(inside);
    files.map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()).collect()
}

#[test]
fn a_pause_is_no_silence_and_rows_keep_their_arrival() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let topology = COUNTING.replace(
        "use: count",
        "window: { size: 200ms }, use: aggregate, with: { field: n, functions: [sum] }",
    );
    admin.submit("a --paused", &topology).succeeded();
    admin.submit("clock", &topology.replace("out.jsonl", "clock.jsonl")).succeeded();
    let (port, clock) = (server.port_of("rows"), server.port_of("rows"));
    for (windows, n) in [(1, 7), (2, 14), (3, 21)] {
        // Both take them, so it does not matter which port is whose.
        [port, clock].into_iter().for_each(|port| send(port, n..n + 1));
        admin.await_rows("clock.jsonl", windows);
        wait_until("a window's length has passed", {
            let began = std::time::Instant::now();
            move || began.elapsed().as_millis() > 200
        });
    }
    admin.contextor("resume a").succeeded();
    assert_eq!(
        crate::harness::column(&admin.await_rows("out.jsonl", 3), "n_sum"),
        serde_json::json!([7, 14, 21])
    );
}
