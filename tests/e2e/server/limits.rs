//! The caps on requests, topologies, memory and disk.

use serde_json::json;

use super::{COUNTING, send};
use crate::harness::Server;

#[test]
fn requests_and_topologies_past_their_caps_are_refused() {
    let server = Server::start(&["--user-topologies=1", "--upload-size=1"]);
    let (admin, ada) = (server.admin(), server.user("ada", "editor"));
    ada.api("POST /api/check", json!({ "yaml": "#".repeat(1 << 20) })).refused(413, "limit of 1 MB");
    ada.raw("PUT /api/files/me/large", &vec![0; (1 << 20) + 1]).refused(413, "limit of 1 MB");
    ada.raw("POST /api/topologies", b"{ nonsense").refused(400, "not what this route takes");
    ada.raw("GET /api/topologies/me/%FF", b"").refused(400, "error");
    assert_eq!(server.workspace_of("ada").read_dir().unwrap().count(), 0);

    ada.submit("a", COUNTING).succeeded();
    let second = COUNTING.replace("out.jsonl", "b.jsonl");
    ada.submit("b", &second).exited_with(1).said("limit on topologies, which is 1");
    admin.contextor("user set ada --topologies 2").succeeded();
    ada.submit("b", &second).succeeded();
    admin.contextor("user remove ada").exited_with(1).said("Delete those first");
}

#[test]
fn a_user_who_runs_out_of_memory_takes_none_from_others() {
    let server = Server::start(&["--user-memory=8"]);
    let (admin, ada) = (server.admin(), server.user("ada", "editor"));
    admin.submit("small", COUNTING).succeeded();
    let buffered = COUNTING.replace("from: rows", "from: { node: rows, buffer: { size: 1000000 } }");
    ada.submit("a", &buffered).exited_with(1).said("more than their 8 MB of memory");

    let hoarding = "
sources: { rows: { simulate: { sensors: 200000, rows: 200000 }, key: id } }
nodes: { means: { from: rows, use: shewhart, with: { field: value } } }
sinks: { out: { from: means.errors, file: errors.csv } }";
    ada.submit("a", hoarding).succeeded();
    assert!(
        ada.await_state("a", "failing")["failure"]
            .as_str()
            .unwrap()
            .contains("more than their 8 MB of memory")
    );
    send(server.port_of("rows"), 0..1);
    admin.await_rows("out.jsonl", 1);

    admin.contextor("user set ada --memory 200").succeeded();
    ada.await_state("a", "finished");
    assert_eq!(ada.file("errors.csv").lines().count(), 1);
    crate::harness::wait_until("all is given back", || {
        ada.get("/api/session")["user"]["usage"]["memory_mb"] == 0
    });
}

#[test]
fn a_spool_that_has_filled_the_disk_can_still_be_worked_off() {
    let server = Server::start(&["--user-disk=3"]);
    let admin = server.admin();
    let topology = COUNTING.replace("use: count", "use: filter, with: { where: n = 0 }");
    admin.submit("a --paused", &topology).succeeded();
    let port = server.port_of("rows");
    crate::harness::wait_until("it stops collecting", || {
        crate::harness::post(port, &json!({ "id": "a", "n": 0, "padding": "x".repeat(200_000) }).to_string());
        admin.contextor("status a").stdout.contains("no room left")
    });
    admin.contextor("resume a").succeeded();
    admin.await_rows("out.jsonl", 15);
    admin.await_connected("a", "rows");
}

#[test]
fn a_user_who_fills_their_disk_is_stopped_until_there_is_room() {
    let server = Server::start(&["--user-disk=4"]);
    let ada = server.user("ada", "editor");
    ada.upload("first", vec![0; 3 << 20]);
    ada.raw("PUT /api/files/me/second", &vec![0; 2 << 20]).refused(507, "4 MB of disk");
    ada.contextor("files remove first").succeeded();

    let flood = "{ sources: { rows: { simulate: { rate: 50000 } } }, sinks: { out: { from: rows, file: flood.csv } } }";
    ada.submit("quiet", COUNTING).succeeded();
    ada.submit("flood", flood).succeeded();
    for name in ["flood", "quiet"] {
        assert!(ada.await_state(name, "failing")["failure"].as_str().unwrap().contains("no room left"));
    }
    crate::harness::wait_until("it stops collecting", || {
        ada.part("quiet", "rows")["connection"]["state"] == "down"
    });
    ["delete flood", "files remove flood.csv"]
        .into_iter()
        .for_each(|order| _ = ada.contextor(order).succeeded());
    ada.await_state("quiet", "running");
    ada.await_connected("quiet", "rows");
}
