//! The RabbitMQ source and sink, against a real broker, with amqp-tools at the other end.

mod outages;
mod redelivery;
mod streams;

use std::ffi::OsStr;
use std::fs;
use std::net::TcpListener;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::harness::{Folder, Live, Outcome, Service, column};

const PASSWORD: &str = ">a #b\"c\\d$e";

/// For the tests that do not stop it.
pub static BROKER: LazyLock<Service> = LazyLock::new(|| {
    let user = |name, password| json!({ "name": name, "password": password, "tags": "" });
    let may =
        |user, vhost| json!({ "user": user, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*" });
    let queue = |name, arguments| json!({ "name": name, "vhost": "/", "durable": true, "auto_delete": false, "arguments": arguments });
    let bind = |queue, key| json!({ "source": "amq.topic", "vhost": "/", "destination": queue, "destination_type": "queue", "routing_key": key, "arguments": {} });
    let definitions = json!({
        "vhosts": [{ "name": "/" }, { "name": "plant" }],
        "users": [user("guest", "guest"), user("ada", PASSWORD), user("eve", "eve")],
        "permissions": [may("guest", "/"), may("ada", "plant"), may("eve", "/")],
        "topic_permissions": [{ "user": "guest", "vhost": "/", "exchange": "amq.topic", "write": "^(?!mixed.denied)", "read": ".*" }],
        "queues": [
            queue("short", json!({ "x-max-length": 3, "x-overflow": "reject-publish" })),
            queue("quorum", json!({ "x-queue-type": "quorum" })),
            queue("mixed", json!({})),
            queue("again-quorum", json!({ "x-queue-type": "quorum" })),
            queue("stream", json!({ "x-queue-type": "stream" })),
            queue("brief", json!({ "x-queue-type": "stream", "x-stream-max-segment-size-bytes": 1000, "x-max-length-bytes": 2000 })),
            queue("replaced", json!({ "x-queue-type": "stream" })),
        ],
        "bindings": [bind("mixed", "mixed.good"), bind("mixed", "mixed.denied")],
    });
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rabbitmq-definitions.json");
    fs::write(&file, definitions.to_string()).unwrap();
    Service::start(
        "rabbitmq",
        &[&format!("load_definitions = {}", file.display()), "max_message_size = 4096"],
    )
});

fn url(broker: &Service) -> String {
    format!("amqp://127.0.0.1:{}", broker.port)
}

#[track_caller]
fn tool(broker: &Service, name: &str, arguments: &[&str]) -> Outcome {
    Outcome::of(Command::new("timeout").args(["120", name, "--url", &url(broker)]).args(arguments))
}

/// A message for each number.
fn publish(broker: &Service, queue: &str, numbers: RangeInclusive<u64>) {
    let script = "seq \"$0\" \"$1\" | amqp-publish --url \"$2\" -r \"$3\" --persistent --line-buffered";
    let (first, last) = (numbers.start().to_string(), numbers.end().to_string());
    Outcome::of(Command::new("sh").args(["-c", script, &first, &last, &url(broker), queue])).succeeded();
}

fn consume(broker: &Service, queue: &str, count: usize) -> Vec<Value> {
    let arguments = ["-q", queue, "-p", "1", "-c", &count.to_string(), "--", "sh", "-c", "cat; echo"];
    tool(broker, "amqp-consume", &arguments).succeeded().json_lines()
}

#[track_caller]
fn assert_empty(broker: &Service, queue: &str) {
    tool(broker, "amqp-get", &["-q", queue]).exited_with(2);
}

fn reading(amqp: &str, fields: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ amqp: {{ {amqp} }}, fields: {{ {fields} }} }} }}\n\
         sinks: {{ out: {{ from: in, file: '-', format: json }} }}"
    ))
}

/// From `rows.csv`, with the refused rows on standard output.
fn writing(amqp: &str, rows: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "sources: {{ in: {{ file: rows.csv, format: {{ csv: {{ header: true, delimiter: ',' }} }} }} }}\n\
         sinks:\n  out: {{ from: in, amqp: {{ {amqp} }} }}\n  \
         refused: {{ from: out.errors, file: '-', format: json }}"
    ));
    folder.write("rows.csv", rows);
    folder
}

fn numbered(count: u64) -> String {
    (1..=count).fold("n\n".into(), |rows, n| format!("{rows}{n}\n"))
}

fn subscribed(folder: &Folder) -> Live {
    let mut run = folder.start(&["--no-state"]);
    run.await_said("is reading queue");
    run
}

#[test]
fn a_bound_queue_gives_rows_with_their_keys_and_headers() {
    let amqp =
        format!("url: '{}', queue: bound, exchange: amq.topic, routing_key: [hall.*, yard.#]", url(&BROKER));
    let fields =
        "id: { type: text, from: '$topic[1]' }, unit: { type: text, from: '$header[unit]' }, t: float";
    let folder = reading(&amqp, fields);
    folder.check(&[]).succeeded().printed("bound to exchange `amq.topic` by `hall.*`");
    let mut run = subscribed(&folder);
    let send = |key, body| {
        tool(&BROKER, "amqp-publish", &["-e", "amq.topic", "-r", key, "-H", "unit: C", "-b", body])
    };
    send("roof.x", r#"{"t": 0}"#).succeeded();
    send("hall.a", r#"{"t": 21.5}"#).succeeded();
    assert_eq!(run.row(), json!({ "id": "a", "unit": "C", "t": 21.5 }));
    send("hall.a", "online").succeeded();
    send("yard.b.c", r#"{"t": 3}"#).succeeded();
    assert_eq!(run.row()["id"], "b");
    run.stop().said("hall.a");
    assert_empty(&BROKER, "bound");
}

#[test]
fn names_that_are_not_utf8_block_nothing() {
    let amqp = format!("url: '{}', queue: latin, exchange: amq.topic, routing_key: 'latin.#'", url(&BROKER));
    let fields = "key: { type: text, from: $topic }, unit: { type: text, from: '$header[unit]' }, n: int";
    let folder = reading(&amqp, fields);
    let mut run = subscribed(&folder);
    let long = [&b"latin."[..], &[0xff; 100]].concat();
    for (key, shown) in
        [(&b"latin.K\xfcche"[..], "latin.K%FCche"), (&long, &format!("latin.{}", "?".repeat(100)))]
    {
        let arguments = [&b"-r"[..], key, b"-H", b"gr\xf6\xdfe: 1", b"-H", b"unit: C", b"-C", b"text/\xe4"];
        let mut command = Command::new("amqp-publish");
        command.args(["--url", &url(&BROKER), "-e", "amq.topic", "-b", "{\"n\": 1}"]);
        Outcome::of(command.args(arguments.map(OsStr::from_bytes))).succeeded();
        assert_eq!(run.row(), json!({ "key": shown, "unit": "C", "n": 1 }));
    }
    assert!(!run.stop().stderr.contains("cannot reach"));
}

#[test]
fn a_queue_of_another_kind_is_written_and_read_in_order_past_the_prefetch() {
    let amqp = format!("url: ['amqp://127.0.0.1:{}', '{}'], queue: quorum", BROKER.secure_port, url(&BROKER));
    writing(&amqp, &numbered(5000)).run(&[]).succeeded();
    let mut run = subscribed(&reading(&format!("{amqp}, prefetch: 100"), "n: int"));
    (1..=5000).for_each(|n| assert_eq!(run.row()["n"], n));
    assert_eq!(run.stop().stdout, "");
    assert_empty(&BROKER, "quorum");
}

#[test]
fn tls_and_credentials_are_checked_and_never_shown() {
    let secure = |rest: &str| {
        format!(
            "url: 'amqps://localhost:{}/plant', queue: q, username: ada, password: '${{env.PW}}'{rest}",
            BROKER.secure_port
        )
    };
    let run = |folder: &Folder, password| {
        let mut command = folder.command(&["run", "topology.yaml", "--verbose"]);
        command.env("PW", password);
        Live::start(command)
    };
    let trusting = secure(&format!(", tls: {{ ca: '{}' }}", BROKER.ca));
    run(&writing(&trusting, "n\n7\n"), PASSWORD).wait().succeeded();
    let folder = reading(&trusting, "n: int");
    let mut reader = run(&folder, PASSWORD);
    assert_eq!(reader.row()["n"], 7);
    assert!(!reader.stop().stderr.contains(PASSWORD));

    for (amqp, password, complaint) in [
        (trusting.clone(), "not-the-one", "the username or the password is wrong"),
        (secure(""), PASSWORD, "its certificate is not trusted"),
        (trusting.replace("/plant", ""), PASSWORD, "NOT_ALLOWED"),
    ] {
        for folder in [reading(&amqp, "n: int"), writing(&amqp, "n\n1\n")] {
            let said = run(&folder, password).wait().exited_with(1).said(complaint).stderr;
            assert!(!said.contains(password) && !said.contains("ProtocolError"), "{said}");
        }
    }
}

#[test]
fn what_the_broker_will_never_take_is_refused_and_the_rest_arrives() {
    let (long, large) = ("k".repeat(250), "x".repeat(5000));
    let kinds = [("good", "-"), ("nowhere", "-"), ("good", "-"), ("good", &large), ("", "-"), (&long, "-")];
    let row = |(n, (id, text)): (usize, &(&str, &str))| format!("{n},{id},a{text}\n");
    let rows: String = kinds.iter().cycle().take(30).enumerate().map(row).collect();
    let amqp = format!("url: '{}', exchange: amq.topic, routing_key: 'mixed.{{id}}'", url(&BROKER));
    let refused = writing(&amqp, &format!("n,id,text\n{rows}")).run(&[]).succeeded().json_lines();
    let (good, bad): (Vec<_>, Vec<_>) = (0..30).partition(|n| matches!(n % 6, 0 | 2));
    assert_eq!(column(&refused, "n"), json!(bad));
    let reasons = ["no queue for `mixed.nowhere`", "larger than", "`id` is empty", "255 bytes"];
    for (row, reason) in refused.iter().zip(reasons.iter().cycle()) {
        assert!(row["error"].as_str().unwrap().contains(reason), "{}", row["error"]);
    }
    assert_eq!(column(&consume(&BROKER, "mixed", good.len()), "n"), json!(good));
    assert_empty(&BROKER, "mixed");

    let refused = writing(&amqp, "n,id\n1,denied\n2,good\n").run(&[]).succeeded().printed("ACCESS_REFUSED");
    assert_eq!(column(&refused.json_lines(), "n"), json!([1]));
    assert_eq!(consume(&BROKER, "mixed", 1)[0]["n"], 2);
}

#[test]
fn a_value_cannot_add_a_level_to_the_routing_key() {
    let exchange = format!("url: '{}', exchange: amq.topic", url(&BROKER));
    let folder = reading(
        &format!("{exchange}, queue: levels, routing_key: 'level.*'"),
        "key: { type: text, from: $topic }",
    );
    let mut run = subscribed(&folder);
    writing(&format!("{exchange}, routing_key: 'level.{{id}}'"), "id\na.b\nx#*\n").run(&[]).succeeded();
    assert_eq!(column(&[run.row(), run.row()], "key"), json!(["level.a%2Eb", "level.x%23%2A"]));
}

#[test]
fn a_full_queue_holds_the_sink_back() {
    let folder = writing(&format!("url: '{}', queue: short", url(&BROKER)), &numbered(12));
    let mut run = folder.start(&[]);
    run.await_said("as when a queue is full");
    let mut numbers: Vec<_> =
        consume(&BROKER, "short", 12).iter().map(|row| row["n"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(1..=12));
    assert_eq!(run.wait().succeeded().stdout, "");
}

#[test]
fn a_deleted_queue_is_made_again() {
    let mut run = subscribed(&reading(&format!("url: '{}', queue: doomed", url(&BROKER)), "n: int"));
    tool(&BROKER, "amqp-delete-queue", &["-q", "doomed"]).succeeded();
    run.await_said("it ended the subscription");
    run.await_said("had no queue `doomed`");
    run.await_said("is reading queue");
    publish(&BROKER, "doomed", 1..=1);
    assert_eq!(run.row()["n"], 1);
}

#[test]
fn a_missing_exchange_fails_the_run() {
    let amqp = format!("url: '{}', exchange: typo", url(&BROKER));
    writing(&amqp, "n\n1\n").run(&[]).exited_with(1).said("no exchange 'typo'");
    reading(&format!("{amqp}, queue: unbound"), "n: int").run(&[]).exited_with(1).said("no exchange 'typo'");
}

#[test]
fn the_connection_outlasts_a_blocked_sink() {
    let folder = reading(
        &format!("url: '{}', queue: held, heartbeat: 1s, prefetch: 10", url(&BROKER)),
        "n: int, a: { type: text, from: $topic }",
    );
    let mut run = subscribed(&folder);
    publish(&BROKER, "held", 1..=20_000);
    // Nobody reads the output for several heartbeats.
    std::thread::sleep(std::time::Duration::from_secs(5));
    (1..=20_000).for_each(|n| assert_eq!(run.row()["n"], n));
    let said = run.stop().stderr;
    assert!(!said.contains("cannot reach"), "{said}");
}

#[test]
fn both_ends_wait_for_the_broker_and_outlast_an_alarm_and_a_restart() {
    const ALARM: &str = "disk_free_limit.absolute = 1000000GB";
    let broker = Service::stopped("rabbitmq", &[ALARM]);
    let amqp = format!("url: '{}', queue: relay", url(&broker));
    let (source, sink) = (
        reading(&amqp, "n: int"),
        Folder::with_topology(&format!(
            "sources: {{ in: {{ file: '-', format: json, fields: {{ n: int }} }} }}\n\
         sinks: {{ out: {{ from: in, amqp: {{ {amqp} }} }} }}"
        )),
    );
    let (mut reader, mut writer) = (source.start(&[]), sink.start(&[]));
    writer.send("{\"n\": 1}\n");
    reader.await_said("cannot reach");
    writer.await_said("cannot reach");

    broker.start_again();
    reader.await_said("is reading queue");
    writer.await_said("it blocks publishers: low on disk");
    let configuration = broker.folder.join("rabbitmq.conf");
    fs::write(&configuration, fs::read_to_string(&configuration).unwrap().replace(ALARM, "")).unwrap();
    broker.kill();
    reader.await_said("cannot reach");
    writer.send("{\"n\": 2}\n");

    broker.start_again();
    assert_eq!(column(&[reader.row(), reader.row()], "n"), json!([1, 2]));
    writer.finish().succeeded();
    broker.stop();
    reader.await_said("cannot reach");
    reader.stop().succeeded();
}

#[test]
fn a_stop_during_a_handshake_is_clean() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = reading(&format!("url: 'amqps://{}', queue: q", mute.local_addr().unwrap()), "n: int");
    let run = folder.start(&[]);
    let _connection = mute.accept().unwrap();
    let said = run.stop().succeeded().stderr;
    assert!(!said.contains("panicked"), "{said}");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let long = "q".repeat(256);
    for (amqp, complaint) in [
        ("url: 'mqtt://ada:hunter22@localhost', queue: q", "must begin with one of"),
        ("url: [], queue: q", "names no node"),
        ("url: 'amqp://localhost?heartbeat=5', queue: q", "nothing after `?`"),
        ("url: localhost, queue: ''", "`queue` is empty"),
        (&format!("url: localhost, queue: {long}"), "255 bytes"),
        ("url: localhost, queue: q, heartbeat: 10ms", "from 1s to 1h"),
        ("url: localhost, queue: q, password: hunter22", "needs a `username`"),
        ("url: localhost, queue: q, usrname: ada", "Did you mean `username`?"),
    ] {
        reading(amqp, "n: int").check(&[]).exited_with(2).said(complaint);
        writing(amqp, "n\n1\n").check(&[]).exited_with(2).said(complaint);
    }
    reading("url: localhost, queue: q, routing_key: a", "n: int")
        .check(&[])
        .exited_with(2)
        .said("none is named");
    for (amqp, complaint) in [
        ("url: localhost", "either a `queue`"),
        ("url: localhost, queue: 'q.{n}'", "cannot hold a field"),
        ("url: localhost, exchange: e, routing_key: '{m}'", "the rows have `n`"),
    ] {
        writing(amqp, "n\n1\n").check(&[]).exited_with(2).said(complaint);
    }
    let checked = writing("url: 'amqps://ada:hunter22@localhost/plant', queue: q", "n\n1\n").check(&[]);
    checked.succeeded().printed("queue `q` at amqps://localhost:5671/plant, as JSON");
}
