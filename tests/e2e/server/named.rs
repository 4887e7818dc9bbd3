//! Sources and destinations that topologies share.

use std::process::Command;

use serde_json::json;

use super::{assert_counted, mqtt, numbers, publish, rows, send, too_large};
use crate::harness::{Client, Outcome, Server, Service, post, wait_until};

const TAKING: &str = "{ http: { listen: 0 }, fields: { id: text, n: int }, key: id }";

fn reading(source: &str, sink: &str) -> String {
    format!(
        "{{ sources: {{ rows: {{ source: {source} }} }}, nodes: {{ seen: {{ from: rows, use: count }} }}, sinks: {{ out: {{ from: seen, {sink} }} }} }}"
    )
}

fn spool_bytes(client: &Client, source: &str) -> u64 {
    client.get(&format!("/api/sources/me/{source}"))["spool"]["bytes"].as_u64().unwrap()
}

#[test]
fn each_topology_reads_a_source_at_its_own_pace_and_the_spool_follows_the_slowest() {
    let server = Server::start(&["--spool-size=1", "--checkpoint-every=50ms"]);
    let admin = server.admin();
    admin.define("source", "feed", TAKING).succeeded();
    let port = server.port_of("feed");

    for name in ["fast", "slow"] {
        admin.submit(name, &reading("feed", &format!("file: {name}.jsonl"))).succeeded();
    }
    admin.contextor("pause slow").succeeded();
    (0..30).for_each(|turn| send(port, turn * 1000..(turn + 1) * 1000));
    admin.await_rows("fast.jsonl", 30_000);
    assert!(spool_bytes(&admin, "feed") > 600_000);
    admin.contextor("source status feed").printed("used by admin/slow, with a backlog of 6");
    admin.contextor("source delete feed").exited_with(1).said("used by `fast`, `slow`");
    admin
        .define("source", "feed", "simulate: { rate: 1 }")
        .exited_with(1)
        .said("cannot change its connector");

    admin.contextor("resume slow").succeeded();
    let rows = admin.await_rows("slow.jsonl", 30_000);
    assert_eq!(numbers(&rows), Vec::from_iter(0..30_000));
    assert_counted(&rows);
    wait_until("the spool is trimmed", || spool_bytes(&admin, "feed") < 200_000);

    admin.contextor("source stop feed").succeeded();
    admin.contextor("status fast").printed("`rows` is not connected: source `feed` is stopped");
    admin.contextor("source start feed").succeeded();
    send(server.port_of("feed"), 30_000..30_001);
    admin.await_rows("fast.jsonl", 30_001);
    ["kill fast", "delete slow", "source delete feed"]
        .into_iter()
        .for_each(|order| _ = admin.confirming(order).succeeded());
}

#[test]
fn what_nobody_has_read_waits_for_the_first_reader_but_holds_up_no_publisher() {
    let server = Server::start(&["--spool-size=1"]);
    let admin = server.admin();
    admin.define("source", "feed", TAKING).succeeded();
    let port = server.port_of("feed");
    send(port, 0..3);
    admin.submit("a", &reading("feed", "file: a.jsonl")).succeeded();
    admin.submit("b", &reading("feed", "file: b.jsonl")).succeeded();
    send(port, 3..4);
    assert_eq!(
        [("a.jsonl", 4), ("b.jsonl", 1)].map(|(file, count)| numbers(&admin.await_rows(file, count))),
        [vec![0, 1, 2, 3], vec![3]]
    );

    let flood = "{ sources: { rows: { simulate: { rows: 50000 } } }, sinks: { out: { from: rows, publish: flood } } }";
    admin.submit("flood", flood).succeeded();
    admin.await_state("flood", "finished");
    admin.submit("reader --paused", &reading("flood", "file: reader.jsonl")).succeeded();
    admin.contextor("resume flood").succeeded();
    wait_until("it is held up", || {
        admin.contextor("status flood").stdout.contains("the spool of `flood` is full")
    });
    admin.contextor("status reader").printed("The spool of `rows` is full");
    admin.contextor("resume reader").succeeded();
    admin.await_state("flood", "finished");
}

#[test]
fn a_published_source_follows_its_publisher_but_not_a_refused_one() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let publisher = super::COUNTING.replace("file: out.jsonl", "publish: mid");
    admin.submit("p", &too_large(&publisher)).exited_with(1).said("memory");
    assert_eq!(admin.get("/api/sources"), json!([]));

    admin.submit("p", &publisher).succeeded();
    admin
        .submit(
            "q --paused",
            "{ sources: { rows: { source: mid } }, sinks: { out: { from: rows, file: q.jsonl } } }",
        )
        .succeeded();
    let renamed = publisher.replace("use: count", "use: count, with: { as: nth }");
    admin.submit("p", &too_large(&renamed)).exited_with(1).said("memory");
    send(server.port_of("rows"), 0..1);
    wait_until("it is published", || admin.part("p", "out")["rows_out"] == 1);
    admin.submit("p", &renamed).exited_with(1).said("would lose `count`");
    assert_eq!(admin.get("/api/sources")[0]["revision"], 1);

    admin.submit("p --reset seen", &publisher.replace("key: id", "key: n")).succeeded();
    wait_until("the reader has the new key", || admin.part("q", "rows")["outputs"][0]["key"] == json!(["n"]));
}

#[test]
fn a_source_whose_spool_failed_is_opened_again() {
    let server = Server::start(&["--spool-size=1"]);
    let admin = server.admin();
    admin.define("source", "feed", TAKING).succeeded();
    let (port, folder) = (server.port_of("feed"), server.workspace_of("admin").with_file_name("sources/1"));
    // In the way of its next file.
    std::fs::create_dir(folder.join("unfinished")).unwrap();
    send(port, 0..8000);
    wait_until("it fails", || {
        post(port, "{}");
        admin.get("/api/sources")[0]["state"] == "failing"
    });
    std::fs::remove_dir(folder.join("unfinished")).unwrap();
    send(server.port_of("feed"), 8000..8001);
    admin.submit("a", &reading("feed", "file: a.jsonl")).succeeded();
    assert_eq!(numbers(&admin.await_rows("a.jsonl", 8001)), Vec::from_iter(0..8001));
}

#[test]
fn a_test_leaves_a_named_mqtt_session_alone() {
    let (server, broker) = (Server::start(&[]), Service::shared("mosquitto"));
    let admin = server.admin();
    let definition = |topic| {
        format!("{{ {}, fields: {{ n: int }} }}", mqtt(broker, &format!("{topic}, client_id: hosted")))
    };
    admin.define("source", "feed", &definition("hosted/session")).succeeded();
    admin.submit("a", &reading("feed", "file: a.jsonl")).succeeded();
    admin.await_connected("a", "rows");
    admin.contextor("source stop feed").succeeded();
    publish(broker, "hosted/session", 0..3);
    server.folder.write("try.yaml", definition("hosted/elsewhere"));
    admin.contextor("source test try.yaml --timeout 500ms");
    admin.contextor("source start feed").succeeded();
    assert_eq!(numbers(&admin.await_rows("a.jsonl", 3)), [0, 1, 2]);
}

#[test]
fn one_topology_feeds_another_with_every_type_intact() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let line = r#"{"a b.c[0]":"x\"y\n","big":9007199254740993,"part":0.1,"is":true,"at":"2031-01-01T00:00:00.000000001Z","raw":"AP8=","none":null}"#;
    admin.upload("in.jsonl", format!("{line}\n"));
    let publisher = r#"
sources: { rows: { file: in.jsonl, key: big, time: at, fields: { "a b.c[0]": text, big: int, part: float, is: bool, at: time, raw: bytes, none: int } } }
sinks: { onward: { from: rows, publish: passed }, own: { from: rows, file: first.jsonl } }"#;
    admin.submit("first --paused", publisher).succeeded();
    admin
        .submit(
            "second",
            "{ sources: { rows: { source: passed } }, sinks: { out: { from: rows, file: second.jsonl } } }",
        )
        .succeeded();
    let stream = &admin.part("second", "rows")["outputs"][0];
    assert_eq!((&stream["key"], &stream["time"]), (&json!(["big"]), &json!("at")));
    admin.contextor("resume first").succeeded();
    admin.await_rows("second.jsonl", 1);
    assert_eq!([admin.file("first.jsonl").trim(), admin.file("second.jsonl").trim()], [line; 2]);

    admin.define("source", "feed", TAKING).succeeded();
    admin
        .submit("third", &reading("feed", "publish: feed"))
        .exited_with(1)
        .said("has a connector of its own");
    server.folder.check(&[]).exited_with(2).said("only a topology on a server can have `source`");
}

#[test]
fn a_stopped_destination_or_file_source_holds_rows_back_and_loses_none() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.upload("in.jsonl", rows(0..100));
    admin.define("source", "past", "{ file: in.jsonl, key: ib }").exited_with(2).said("Did you mean `id`?");
    admin.define("source", "past --stopped", "{ file: in.jsonl, key: id }").succeeded();
    admin.define("destination", "log", "{ file: log.jsonl, fields: { id: text, n: int } }").succeeded();
    let topology = reading("past", "destination: log");
    admin.submit("a", &topology).exited_with(2).said("it takes { id: text, n: int }");
    admin.define("destination", "log", "file: log.jsonl").succeeded();
    admin.contextor("destination stop log").succeeded();

    admin.submit("a", &topology).succeeded().said("source `past`: it is stopped");
    wait_until("it waits", || admin.contextor("status a").stdout.contains("source `past` is stopped"));
    ["pause a", "resume a", "source start past"]
        .into_iter()
        .for_each(|order| _ = admin.contextor(order).succeeded());
    wait_until("it waits", || admin.contextor("status a").stdout.contains("destination `log` is stopped"));
    assert_eq!(admin.file("log.jsonl"), "");
    admin.contextor("destination start log").succeeded();
    admin.await_state("a", "finished");
    assert_eq!(numbers(&admin.await_rows("log.jsonl", 100)), Vec::from_iter(0..100));
}

#[test]
fn a_shared_source_serves_others_until_that_is_withdrawn() {
    let (server, broker) = (Server::start(&[]), Service::shared("mosquitto"));
    let (ada, bob) = (server.user("ada", "editor"), server.user("bob", "editor"));
    let definition =
        format!("{{ {}, fields: {{ id: text, n: int }}, key: id }}", mqtt(broker, "hosted/shared"));
    ada.define("source", "feed", &definition).succeeded();
    let topology = reading("ada/feed", "file: out.jsonl");
    bob.submit("b", &topology).exited_with(2).said("there is no source `ada/feed`");
    ada.contextor("source share feed bob").succeeded();
    bob.submit("b", &topology).succeeded();
    bob.await_connected("b", "rows");
    publish(broker, "hosted/shared", 0..3);
    bob.await_rows("out.jsonl", 3);
    assert_eq!(ada.get("/api/sources/me/feed")["used_by"][0]["topology"], json!(null));
    ada.contextor("source test feed").succeeded().printed(r#"{"id":"k2","n":2}"#);

    ada.confirming("source share feed bob --remove").succeeded();
    assert_eq!(bob.status("b")["failure"], "there is no source `ada/feed`");
    ada.confirming("source delete feed").succeeded();
}

#[test]
fn a_test_infers_fields_and_leaves_the_messages_with_the_broker() {
    let (server, broker) = (Server::start(&[]), Service::shared("rabbitmq"));
    let (admin, url) = (server.admin(), format!("amqp://guest:guest@127.0.0.1:{}", broker.port));
    let amqp = |tool: &str, options: &[&str]| {
        Outcome::of(Command::new(tool).args(["-u", &url]).args(options)).succeeded()
    };
    amqp("amqp-declare-queue", &["-d", "-q", "hosted-test"]);
    let payload = r#"{"id": "a", "reading": {"celsius": 21.5}, "at": "2024-01-01T00:00:00Z"}"#;
    amqp("amqp-publish", &["-r", "hosted-test", "-b", payload]);

    server.folder.write("try.yaml", format!("amqp: {{ url: '{url}', queue: hosted-test }}"));
    let tried = admin
        .contextor("source test try.yaml -n 1")
        .succeeded()
        .said("id: text")
        .said("celsius: float")
        .said("at: time");
    assert_eq!(tried.json_lines()[0]["id"], "a");
    let waiting =
        || Outcome::of(Command::new("amqp-get").args(["-u", &url, "-q", "hosted-test"])).stdout == payload;
    wait_until("the message is back in its queue", waiting);

    admin.contextor("destination test try.yaml").succeeded().said("It can be written to");
    let stopped = Service::stopped("mosquitto", &[]);
    server.folder.write("try.yaml", mqtt(&stopped, "a"));
    for kind in ["source", "destination"] {
        admin.contextor(&format!("{kind} test try.yaml")).exited_with(1).said("refused");
    }
}
