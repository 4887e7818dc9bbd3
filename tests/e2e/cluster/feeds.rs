//! Sources that cannot rewind.

use std::collections::BTreeSet;
use std::process::Command;
use std::thread;

use super::{at_work, host};
use crate::harness::{Folder, Outcome, Service, wait_until};
use crate::kafka::Topic;

#[test]
fn another_host_takes_over_mqtt_and_rabbitmq_and_each_message_counts_once() {
    let [kafka, mosquitto, rabbitmq] = ["kafka", "mosquitto", "rabbitmq"].map(Service::shared);
    let out = Topic::new("fed-out", 2);
    let folder = Folder::with_topology(&format!(
        "name: fed
sources:
  mqtt: {{ mqtt: {{ url: 'mqtt://{}', topic: fed/in }}, fields: {{ n: int }} }}
  amqp: {{ amqp: {{ url: 'amqp://{}', queue: fed }}, fields: {{ n: int }} }}
nodes:
  seen: {{ from: [mqtt, amqp], key: n, use: compute, with: {{ set: {{ m: n }} }} }}
sinks:
  out: {{ from: seen, kafka: {{ {} }} }}",
        mosquitto.address,
        rabbitmq.address,
        out.address()
    ));
    let publish = |first: u64| {
        let script = r#"rows() { seq $1 $(($1 + 199)) | sed 's/.*/{"n":&}/'; }
            rows $0 | mosquitto_pub -h 127.0.0.1 -p $1 -t fed/in -q 1 -l &&
            rows $(($0 + 200)) | amqp-publish --url amqp://$2 -r fed --persistent --line-buffered"#;
        let arguments = [first.to_string(), mosquitto.port.to_string(), rabbitmq.address.clone()];
        Outcome::of(Command::new("sh").args(["-c", script]).args(arguments)).succeeded();
    };
    let await_all = |count: u64| {
        let numbers = || out.rows().iter().map(|row| row["n"].as_u64().unwrap()).collect::<BTreeSet<_>>();
        wait_until("none is missing", || numbers() == (0..count).collect());
    };

    let mut first = host(&folder, kafka, &["--partitions=2"]);
    (0..2).for_each(|_| _ = first.await_said_any(&["`mqtt` is subscribed", "`amqp` is reading queue"]));
    let client_id =
        first.said_so_far().split_once("client id ").unwrap().1.split_once(')').unwrap().0.to_owned();
    let second = at_work(host(&folder, kafka, &[]), "seen");
    publish(0);
    await_all(400);
    thread::scope(|scope| {
        scope.spawn(|| publish(400));
        first.kill();
    });
    publish(800);
    await_all(1200);
    second.stop().succeeded().said("Partition 0 of `mqtt` runs here");
    assert_eq!(out.rows().len(), 1200);

    // The session is in the feed, so a later host knows of it.
    let forget =
        ["-h", "127.0.0.1", "-p", &mosquitto.port.to_string(), "-t", "fed/none", "-n", "-i", &client_id];
    Outcome::of(Command::new("mosquitto_pub").args(forget)).succeeded();
    host(&folder, kafka, &[]).await_said("`mqtt` has a gap");
}

#[test]
fn a_record_that_release_1_0_left_in_a_feed_is_read() {
    let [kafka, mosquitto] = ["kafka", "mosquitto"].map(Service::shared);
    let out = Topic::new("old-feed-out", 1);
    let folder = Folder::with_topology(&format!(
        "name: old-feed
sources:
  mqtt:
    mqtt: {{ url: 'mqtt://{}', topic: old-feed/+ }}
    fields: {{ n: int, id: {{ type: text, from: $topic }} }}
sinks:
  out: {{ from: mqtt, kafka: {{ {} }} }}",
        mosquitto.address,
        out.address()
    ));
    let _host = at_work(host(&folder, kafka, &["--partitions=1"]), "mqtt");
    // A topic, no headers, a payload, and that it is not too large.
    let entry = |n| format!("\x03a/b\x00\x07{{\"n\":{n}}}\x00");
    let feed = Topic::existing(kafka, "contextor.old-feed.mqtt.feed");
    feed.publish(&[], &format!("CXFEED01{}{}\n", entry(1), entry(2)));
    wait_until("both are read", || out.rows().len() == 2);
    assert_eq!(out.rows(), [1, 2].map(|n| serde_json::json!({ "n": n, "id": "a/b" })));
}
