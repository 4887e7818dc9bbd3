//! Status, taps, metrics and logs.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{COUNTING, mqtt, send};
use crate::harness::{Folder, Live, Server, Service, post, request, wait_until};

#[test]
fn status_says_why_nothing_comes_out() {
    let (server, broker) = (Server::start(&[]), Service::stopped("mosquitto", &[]));
    let admin = server.admin();
    let topology = format!(
        "
sources:
  rows: {{ http: {{ listen: 0 }}, fields: {{ n: int, at: {{ type: time, unit: s }} }}, time: at }}
nodes:
  large: {{ from: rows, use: filter, with: {{ where: n > 1000 }} }}
  sums: {{ from: rows, window: {{ size: 10s }}, use: aggregate, with: {{ field: n, functions: [sum] }} }}
sinks:
  kept: {{ from: large, file: large.csv }}
  windows: {{ from: sums, file: sums.csv }}
  pager: {{ from: {{ node: rows, buffer: {{ size: 2, overflow: drop-new }} }}, {} }}",
        mqtt(&broker, "a")
    );
    admin.submit("a", &topology).succeeded();
    let port = server.port_of("rows");
    admin.contextor("status a").printed("Nothing has reached `rows`");
    for payload in [r#"{"n": "first"}"#, r#"{"n": "\u001b[2Jlast", "at": 5}"#] {
        post(port, payload);
    }
    wait_until("both are rejected", || admin.part("a", "rows")["rejected"] == 2);
    let shown =
        admin.contextor("status a").printed("`rows` has rejected every row").printed(r#"2Jlast", "at": 5}"#);
    assert!(!shown.stdout.contains('\x1b'));

    let mut sent = 0;
    wait_until("the buffer drops rows", || {
        sent += 1;
        post(port, r#"{"n": 1, "at": 100}"#);
        admin.part("a", "pager")["dropped"].as_u64() > Some(0)
    });
    post(port, r#"{"n": 1, "at": 1}"#);
    wait_until("one is late", || {
        admin.part("a", "sums")["late"] == 1 && admin.part("a", "large")["rows_in"] == sent + 1
    });
    assert!(
        admin.part("a", "pager")["queued"].as_u64() > Some(0)
            && admin.part("a", "large")["plugin_seconds"].as_f64() > Some(0.0)
    );
    assert_eq!(admin.part("a", "rows")["last_time"], "1970-01-01T00:00:01Z");
    wait_until("the sink has tried", || admin.part("a", "pager")["connection"]["state"] == "down");
    let shown =
        admin.contextor("status a").printed("`large` has taken").printed("no window has given a result yet");
    shown.printed("`pager` is not connected");
    // What was set aside is still there to be seen.
    assert_eq!(admin.contextor("tap a sums.late -n 1").json_lines()[0]["at"], "1970-01-01T00:00:01Z");

    let metrics = admin.raw("GET /metrics", b"").body;
    for line in [
        "rows_rejected_total{owner=\"admin\",topology=\"a\",part=\"rows\"} 2",
        "connected{owner=\"admin\",topology=\"a\",part=\"pager\"} 0",
    ] {
        assert!(metrics.contains(&format!("\ncontextor_{line}\n")), "{metrics}");
    }
    // A sink that is out of reach does not keep it from being mended.
    let mended = topology.replace(&mqtt(&broker, "a"), "file: pager.csv");
    admin.submit("a", &mended).succeeded().said("restarted from a checkpoint");
}

#[test]
fn lag_shows_how_long_rows_have_waited() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.define("destination", "log --stopped", "file: out.jsonl").succeeded();
    admin.submit("a", &COUNTING.replace("file: out.jsonl", "destination: log")).succeeded();
    let (port, lag) = (server.port_of("rows"), || admin.part("a", "rows")["lag_seconds"].as_f64().unwrap());
    wait_until("the source is held up", || {
        send(port, 0..1);
        lag() > 1.0
    });
    admin.contextor("destination start log").succeeded();
    wait_until("it has caught up", || lag() == 0.0 && admin.part("a", "out")["queued"] == 0);
}

#[test]
fn a_tap_follows_a_stream_across_a_swap_and_ends_with_the_right_to_it() {
    let server = Server::start(&[]);
    let (admin, vic) = (server.admin(), server.user("vic", "viewer"));
    let topology = COUNTING.replace("sinks:", "  unread: { from: rows, use: filter, with: { where: n < 0 } }\nsinks:\n  none: { from: unread, file: none.csv }");
    admin.submit("a", &topology).succeeded();
    admin.contextor("share a vic").succeeded();
    let port = server.port_of("rows");
    vic.contextor("tap admin/a sene").exited_with(2).said("Did you mean `seen`?");

    let (mut tap, mut rest) =
        (Live::start(vic.command("tap admin/a seen")), Live::start(admin.command("tap a unread.rest -n 1")));
    send(port, 0..1);
    assert_eq!(tap.row(), json!({ "id": "k0", "n": 0, "count": 1 }));
    admin.contextor("rebalance a -e seen=2").succeeded();
    send(port, 7..8);
    assert_eq!(tap.row()["count"], 2);
    wait_until("a stream that nothing reads has been seen", || {
        send(port, 1..2);
        rest.has_ended()
    });
    admin.contextor("share a vic --remove").succeeded();
    tap.wait().exited_with(1).said("there is no topology");
}

#[test]
fn a_tap_that_is_not_read_does_not_hold_up_the_stream() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let topology =
        "{ sources: { rows: { simulate: { sensors: 10 } } }, sinks: { screen: { from: rows, file: '-' } } }";
    admin.submit("a", topology).succeeded();
    let open = |_| {
        let mut tap = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        let head = format!("Host: localhost\r\nAuthorization: Bearer {}", admin.token);
        write!(tap, "GET /api/topologies/me/a/tap?stream=rows&rows=1000 HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        tap.peek(&mut [0]).unwrap();
        tap
    };
    let mut tap = Live::start(admin.command("tap a rows"));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..1500).for_each(|_| _ = tap.row()));
    });
    tap.await_said("not shown");
    let _unread: Vec<_> = (0..31).map(open).collect();
    admin.raw("GET /api/topologies/me/a/tap?stream=rows", b"").refused(429, "32 taps");
    let delivered = || admin.part("a", "screen")["rows_out"].as_u64().unwrap();
    let before = delivered();
    wait_until("it has gone on", || delivered() > before + 2_000_000);
}

#[test]
fn logs_can_be_json_and_name_their_topology() {
    let server = Server::start(&["--log-format=json"]);
    server.admin().submit("a", COUNTING).succeeded();
    server.port_of("rows");
    assert_eq!(request(server.port, "GET /healthz", &[], b"").status, 200);
    let lines: Vec<Value> =
        server.stop().stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["message"].as_str().unwrap().contains("is listening")).unwrap();
    assert_eq!((&line["level"], &line["topology"]), (&json!("info"), &json!("admin/a")));
}

#[test]
fn a_run_without_a_server_has_metrics_too() {
    let folder = Folder::with_topology(
        "{ name: 'a \"b\"', sources: { rows: { file: '-', format: json, fields: { n: int } } }, sinks: { out: { from: rows, file: '-', format: json } } }",
    );
    let mut run = folder.start(&["--metrics=0"]);
    let said = run.await_said("Metrics are at http://127.0.0.1:");
    let port = said.rsplit(':').next().unwrap().trim_end_matches("/metrics").parse().unwrap();
    run.send("{\"n\": 1}\n");
    run.row();
    let expected = "# TYPE contextor_rows_in_total counter\ncontextor_rows_in_total{topology=\"a \\\"b\\\"\",part=\"rows\"} 1\n";
    wait_until("the row is counted", || request(port, "GET /metrics", &[], b"").body.contains(expected));
    folder.run(&[&format!("--metrics={port}")]).exited_with(1).said("cannot listen");
}
