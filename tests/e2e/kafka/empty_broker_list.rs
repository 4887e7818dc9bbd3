//! A broker that shuts down may answer with an empty list of brokers, and a race in librdkafka may then cancel its
//! recovery. Here an unregistered broker gives that answer, and the recovery is turned off, so every client is hit.

use std::collections::BTreeSet;

use super::Topic;
use crate::cluster::{QUICK, await_counted, pool, publish};
use crate::harness::{Folder, Server, Service, wait_until};

/// With the short interval, an idle client also gets the answer.
const PROPERTIES: [(&str, &str); 2] =
    [("metadata.recovery.strategy", "none"), ("topic.metadata.refresh.interval.ms", "100")];

fn counter(from: &Topic, group: &str, to: &Topic, delivery: &str) -> String {
    let properties = PROPERTIES.map(|(name, value)| format!("{name}: {value}")).join(", ");
    let [from, to] = [from, to].map(|topic| format!("{}, properties: {{ {properties} }}", topic.address()));
    format!(
        "{delivery}
sources:
  rows: {{ kafka: {{ {from}, {group} }}, fields: {{ id: text, n: int }}, key: id }}
nodes:
  work: {{ from: rows, use: count }}
sinks:
  out: {{ from: work, kafka: {{ {to}, key: id }} }}"
    )
}

#[test]
fn sources_sinks_and_pools_go_on_afterwards() {
    let kafka = Service::start("kafka", &[]);
    let [from, once, at_least, pooled] =
        ["in", "once", "at-least", "pooled"].map(|name| Topic::on(&kafka, name, 2, &[]));
    let folders =
        [counter(&from, "", &once, "delivery: exactly-once"), counter(&from, "group: member", &at_least, "")]
            .map(|yaml| Folder::with_topology(&yaml));
    let mut runs = folders.each_ref().map(|folder| folder.start(&[]));
    let [first, second] = PROPERTIES.map(|(name, value)| format!("--cluster-property={name}={value}"));
    let options = ["--cluster", &kafka.address, "--partitions=4", &first, &second];
    let server = Server::start(&[&options[..], &QUICK[..]].concat());
    let admin = server.admin();
    admin.submit("counts", &counter(&from, "", &pooled, "")).succeeded();
    let await_all = |count: i64| {
        await_counted(&once, count);
        await_counted(&pooled, count);
        wait_until("none is missing", || BTreeSet::from_iter(at_least.numbers()) == (0..count).collect());
    };
    publish(&from, 0..100);
    await_all(100);

    kafka.order("unregister");
    runs.iter_mut().for_each(|run| drop(run.await_said("`rows` cannot reach Kafka")));
    server.await_said("has lost");
    kafka.kill();
    kafka.start_again();

    publish(&from, 100..200);
    await_all(200);
    runs.into_iter().for_each(|run| drop(run.stop().succeeded()));
    // Another server sees what the first one reports through the pool's metadata topic.
    let other = pool::server(&kafka);
    pool::await_spread(&other.admin(), "admin/counts", 2);
}
