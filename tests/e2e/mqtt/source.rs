use serde_json::json;

use super::*;
use crate::harness::reserve_port;

#[test]
fn every_version_and_qos_delivers_in_order() {
    for version in VERSIONS {
        for qos in 0..=2 {
            let topic = format!("order/{version}/{qos}");
            let folder = reader(shared(), &format!("topic: {topic}, version: {version}, qos: {qos}"));
            let mut run = subscribed(&folder, &[]);
            mosquitto_pub(shared().port, &format!("-t {topic} -q {qos} -l"), &numbered(0..500));
            assert_eq!(next_numbers(&mut run, 500), Vec::from_iter(0..500));
            assert_eq!(run.stop().said(&format!("MQTT {version},")).stdout, "");
        }
    }
}

#[test]
fn fields_come_from_the_topic_and_from_user_properties() {
    let topology = reading(shared().port, "topic: [labels/+/a, 'labels/é/b/#']").replace(
        "n: int",
        "n: int, device: { type: text, from: '$topic[1]' }, unit: { type: text, from: '$header[unit]' }",
    );
    let folder = Folder::with_topology(&topology);
    let mut run = subscribed(&folder, &[]);
    let options = "-V 5 -t labels/pump/a -q 1 -s -D publish user-property unit bar";
    mosquitto_pub(shared().port, options, &numbered(1..2));
    publish(shared(), "labels/pump/c", 2);
    publish(shared(), "labels/é/b", 3);
    assert_eq!(run.row(), json!({ "n": 1, "device": "pump", "unit": "bar" }));
    assert_eq!(run.row(), json!({ "n": 3, "device": "é", "unit": null }));
}

#[test]
fn a_shared_subscription_divides_the_messages() {
    let folder = reader(shared(), "topic: '$share/group/divided/#'");
    let mut runs = [subscribed(&folder, NO_STATE), subscribed(&folder, NO_STATE)];
    mosquitto_pub(shared().port, "-t divided/a -q 1 -l", &numbered(0..20));
    let numbers: BTreeSet<_> = runs.iter_mut().flat_map(|run| next_numbers(run, 10)).collect();
    assert_eq!(numbers, (0..20).collect());
}

fn with_rejects(broker: &Service, settings: &str) -> Folder {
    let rejects = "\n  bad: { from: readings.rejects, file: rejects.jsonl }";
    Folder::with_topology(&(reading(broker.port, settings) + rejects))
}

/// Field case 9
#[test]
fn what_is_no_reading_is_rejected_under_its_topic() {
    let folder = with_rejects(shared(), "topic: 'mixed/#'");
    let mut run = subscribed(&folder, &[]);
    mosquitto_pub(shared().port, "-t mixed/status -q 1 -s", "online");
    mosquitto_pub(shared().port, "-t mixed/empty -q 1 -n", "");
    mosquitto_pub(shared().port, "-t mixed/list -q 1 -s", "[]");
    mosquitto_pub(shared().port, "-t mixed/status -q 1 -l", &"online\n".repeat(200));
    publish(shared(), "mixed/reading", 21);
    assert_eq!(next_numbers(&mut run, 1), [21]);
    let outcome = run.stop();
    assert_eq!(outcome.stdout, "");
    assert!(outcome.stderr.lines().count() < 30, "{}", outcome.stderr);
    let rejects = folder.json_lines("rejects.jsonl");
    assert_eq!(rejects.len(), 203);
    assert_eq!(
        crate::harness::column(&rejects[..3], "origin"),
        json!(["mixed/status", "mixed/empty", "mixed/list"])
    );
}

/// Field case 15
#[test]
fn large_messages_cost_no_connection() {
    let broker = Service::start("mosquitto", &[]);
    let padded = |n: i64, bytes: usize| format!(r#"{{"n":{n},"padding":"{}"}}"#, "x".repeat(bytes));
    mosquitto_pub(broker.port, "-t large/old -q 1 -r -s", &padded(1, 200_000));
    for version in VERSIONS {
        let folder = with_rejects(&broker, &format!("topic: 'large/#', retained: first, version: {version}"));
        let mut run = subscribed(&folder, &[]);
        mosquitto_pub(broker.port, "-t large/fits -q 1 -s", &padded(2, (16 << 20) - 100));
        mosquitto_pub(broker.port, "-t large/over -q 1 -s", &padded(0, 16 << 20));
        mosquitto_pub(broker.port, "-t large/far-over -q 1 -s", &padded(0, 40 << 20));
        publish(&broker, "large/small", 3);
        assert_eq!(next_numbers(&mut run, 3), [1, 2, 3]);
        let outcome = run.stop();
        assert!(!outcome.stderr.contains("cannot reach"), "{}", outcome.stderr);
        let rejects = folder.json_lines("rejects.jsonl");
        assert_eq!(crate::harness::column(&rejects, "origin"), json!(["large/over", "large/far-over"]));
        assert!(rejects.iter().all(|reject| reject["reason"].as_str().unwrap().contains("16 MiB")));
    }
}

/// Field case 16
#[test]
fn two_copies_of_a_relay_keep_their_connections() {
    let port = shared().port;
    let relay = format!(
        "\n  relay: {{ from: readings, mqtt: {{ url: 'mqtt://127.0.0.1:{port}', topic: twin/out }} }}"
    );
    for options in [[NO_STATE; 2], [&["--state", "a"], &["--state", "b"]]] {
        let folder = Folder::with_topology(&(reading(port, "topic: twin/in") + &relay));
        let runs = options.map(|options| subscribed(&folder, options));
        let inbox = Inbox::new(shared(), "twin/out");
        publish(shared(), "twin/in", 7);
        assert_eq!(inbox.take(2), [r#"twin/out {"n":7}"#; 2]);
        for run in runs {
            let outcome = run.stop();
            assert_eq!(outcome.json_lines(), [json!({ "n": 7 })]);
            assert!(!outcome.stderr.contains("cannot reach"), "{}", outcome.stderr);
        }
    }
}

#[test]
fn a_broker_without_version_5_is_spoken_to_in_3_1_1() {
    let (port, _holder) = reserve_port();
    let broker = Service::stopped("rabbitmq", &[&format!("mqtt.listeners.tcp.default = 127.0.0.1:{port}")]);
    std::fs::write(broker.folder.join("enabled_plugins"), "[rabbitmq_mqtt].\n").unwrap();
    broker.start_again();
    let folder = Folder::with_topology(&reading(port, "topic: old/+"));
    let mut run = folder.start(&[]);
    let line = run.await_said("is subscribed");
    // From 3.13 on, RabbitMQ speaks version 5.
    let speaks_5 = Outcome::of(&mut client("mosquitto_pub", port, "-V 5 -t probe -n")).code == Some(0);
    assert_eq!(line.contains("MQTT 3.1.1"), !speaks_5, "{line}");
    mosquitto_pub(port, "-t old/a -q 1 -l", &numbered(0..3));
    assert_eq!(next_numbers(&mut run, 3), [0, 1, 2]);
}
