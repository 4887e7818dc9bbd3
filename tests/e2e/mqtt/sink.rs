use serde_json::{Value, json};

use super::*;
use crate::harness::column;

/// The rows that were refused.
#[track_caller]
fn write(broker: &Service, settings: &str, rows: &[Value]) -> Vec<Value> {
    let folder = writer(broker, "rows.jsonl", settings);
    folder.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    folder.run(&[]).succeeded().json_lines()
}

#[track_caller]
fn assert_refused(refused: &[Value], numbers: Value, reason: &str) {
    assert_eq!(column(refused, "n"), numbers);
    for error in refused.iter().map(|row| row["error"].as_str().unwrap()) {
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn every_version_and_qos_publishes_in_order() {
    let broker = Service::start("mosquitto", &["queue_qos0_messages true"]);
    let rows: Vec<_> = (0..5000).map(|n| json!({ "n": n })).collect();
    for version in VERSIONS {
        for qos in 0..=2 {
            let topic = format!("{version}/{qos}");
            let inbox = Inbox::new(&broker, &topic);
            let refused = write(&broker, &format!("topic: {topic}, version: {version}, qos: {qos}"), &rows);
            assert!(refused.is_empty());
            assert_eq!(inbox.numbers_until(4999), Vec::from_iter(0..5000));
        }
    }
}

#[test]
fn no_value_changes_the_structure_of_a_topic() {
    let inbox = Inbox::new(shared(), "+/escaped");
    let long = "x".repeat(70_000);
    let ids = ["a/b", "", "#", "+", &long, "$SYS", "50%", "\u{0}\u{ffff}", "é"];
    let rows: Vec<_> = ids.iter().zip(0..).map(|(id, n)| json!({ "id": id, "n": n })).collect();
    let refused = write(shared(), "topic: '{id}/escaped'", &rows);
    assert_refused(&refused[..1], json!([1]), "`id` is empty");
    assert_refused(&refused[1..], json!([4]), "topic is longer");
    let expected =
        [("a%2Fb", 0), ("%23", 2), ("%2B", 3), ("%24SYS", 5), ("50%25", 6), ("%00%EF%BF%BF", 7), ("é", 8)];
    assert_eq!(inbox.take(7), expected.map(|(level, n)| format!("{level}/escaped {n}")));
}

#[test]
fn retain_keeps_the_last_row_for_later_subscribers() {
    let rows = [json!({ "n": 1 }), json!({ "n": 2 })];
    write(shared(), "topic: last/plain", &rows);
    write(shared(), "topic: last/retained, retain: true", &rows);
    let mut later = client("mosquitto_sub", shared().port, "-t last/plain -t last/retained -v -C 1 -W 100");
    assert_eq!(Outcome::of(&mut later).succeeded().stdout, "last/retained 2\n");
}

#[test]
fn a_denied_row_is_refused_and_the_rest_flow() {
    let broker = Service::stopped("mosquitto", &["acl_file {folder}/acl"]);
    std::fs::write(broker.folder.join("acl"), "topic readwrite +/open\n").unwrap();
    broker.start_again();
    let id = |n| if n % 2 == 0 { "open" } else { "closed" };
    let rows: Vec<_> = (0..101).map(|n| json!({ "id": id(n), "n": n })).collect();
    for qos in 1..=2 {
        let inbox = Inbox::new(&broker, &format!("{qos}/open"));
        let refused = write(&broker, &format!("topic: '{qos}/{{id}}', qos: {qos}"), &rows);
        assert_refused(&refused, (1..101).step_by(2).collect(), "not authorized");
        assert_eq!(inbox.numbers_until(100), Vec::from_iter((0..101).step_by(2)));
    }
}

#[test]
fn a_revoked_right_is_an_outage_also_after_a_restart() {
    let broker = Service::stopped("mosquitto", &["acl_file {folder}/acl"]);
    let allow = |right| std::fs::write(broker.folder.join("acl"), format!("topic {right} +/#\n")).unwrap();
    let change_to = |right| {
        allow(right);
        broker.restart();
    };
    allow("readwrite");
    broker.start_again();
    for (name, topic) in [("fixed", "fixed/a"), ("each", "each/{n}")] {
        let inbox = Inbox::new(&broker, &format!("{name}/#"));
        let folder = writer(&broker, "rows.jsonl", &format!("topic: '{topic}'"));
        folder.write(
            "topology.yaml",
            folder
                .read("topology.yaml")
                .replace("format: json, fields", "follow: true, format: json, fields"),
        );
        let mut run = folder.write("rows.jsonl", numbered(0..1)).start(&["--state=state"]);
        assert_eq!(inbox.take(1).len(), 1);
        change_to("read");
        let mut rows = std::fs::File::options().append(true).open(folder.path("rows.jsonl")).unwrap();
        rows.write_all(numbered(1..100).as_bytes()).unwrap();
        run.await_said("keeps trying: the broker denies");
        assert_eq!(run.stop().succeeded().stdout, "");

        let mut run = folder.start(&["--state=state"]);
        run.await_said("keeps trying: the broker denies");
        change_to("readwrite");
        let mut live = Live::start(client("mosquitto_sub", broker.port, &inbox.options));
        let mut missing: BTreeSet<i64> = (1..100).collect();
        while !missing.is_empty() {
            missing.remove(&live.line().parse().unwrap());
        }
        assert_eq!(run.stop().succeeded().stdout, "");
    }
}

/// The rows behind it show that the broker takes others.
#[test]
fn a_denied_row_that_comes_alone_holds_up_no_later_one() {
    let broker = Service::stopped("mosquitto", &["acl_file {folder}/acl"]);
    std::fs::write(broker.folder.join("acl"), "topic readwrite open\n").unwrap();
    broker.start_again();
    let (inbox, folder) = (Inbox::new(&broker, "open"), writer(&broker, "-", "topic: '{id}'"));
    let mut run = folder.start(&[]);
    run.send("{\"id\": \"closed\", \"n\": 0}\n");
    run.await_said("the broker denies `closed`");
    (1..=3).for_each(|n| run.send(&format!("{{\"id\": \"open\", \"n\": {n}}}\n")));
    assert_refused(&[run.row()], json!([0]), "not authorized");
    run.finish().succeeded();
    assert_eq!(inbox.numbers_until(3), [1, 2, 3]);
}

/// In version 5 the broker states one limit and answers to the other. In 3.1.1 it hangs up.
#[test]
fn an_oversized_row_is_refused_and_the_rest_flow() {
    let note = |n| if n == 30 || n == 31 { "x".repeat(5000) } else { String::new() };
    let rows: Vec<_> = (0..100).map(|n| json!({ "n": n, "note": note(n) })).collect();
    for (limit, versions) in [("max_packet_size 1000", &VERSIONS[..]), ("message_size_limit 1000", &["5"])] {
        let broker = Service::start("mosquitto", &[limit]);
        for (version, qos) in versions.iter().flat_map(|version| [(version, 1), (version, 2)]) {
            let topic = format!("{version}/{qos}");
            let inbox = Inbox::new(&broker, &topic);
            let refused = write(&broker, &format!("topic: {topic}, version: {version}, qos: {qos}"), &rows);
            assert_refused(&refused, json!([30, 31]), "large");
            let closed_up = inbox.numbers_until(99).into_iter().map(|n| if n > 31 { n - 2 } else { n });
            assert_none_missing(closed_up, 0..98);
        }
    }
}

#[test]
fn a_broker_that_lacks_the_qos_fails_the_run() {
    let broker = Service::start("mosquitto", &["max_qos 1"]);
    let folder = writer(&broker, "rows.jsonl", "topic: a, qos: 2");
    folder.write("rows.jsonl", numbered(0..1));
    folder.run(&[]).exited_with(1).said("offers no more than `qos: 1`");
}
