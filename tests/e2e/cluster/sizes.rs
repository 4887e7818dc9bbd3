//! What does not fit in one of Kafka's messages or batches.

use super::{await_counted, await_rows, between, host, publish};
use crate::harness::{Folder, Service};
use crate::kafka::Topic;

#[test]
fn batches_shrink_until_a_topic_takes_them() {
    let (kafka, from) = (Service::shared("kafka"), Topic::new("narrow-in", 1));
    let to = Topic::on(kafka, "narrow-out", 1, &["max.message.bytes=20000"]);
    publish(&from, 0..5000);
    let folder = Folder::with_topology(&between("narrow", &from, "use: count", &to));
    let run = host(&folder, kafka, &["--partitions=1", "--cluster-property=linger.ms=50"]);
    await_counted(&to, 5000);
    let outcome = run.stop().succeeded().said("a topic does not take batches of 1,000,000 bytes");
    // An attempt that missed its cause would be repeated with the same batches.
    let mut retries = outcome.stderr.lines().filter(|line| line.contains("goes back to its last commit"));
    assert!(retries.all(|line| line.contains("does not take batches")), "{}", outcome.stderr);
}

#[test]
fn one_key_may_have_more_state_than_a_message_holds() {
    let [from, taken, to] = ["wide-in", "wide-taken", "wide-out"].map(|name| Topic::new(name, 1));
    // Behind `count`, what the window has taken is committed with the window, and not a stage before it.
    let yaml = between("wide", &from, "window: { count: 40 }, use: unwindow", &to)
        .replace("x: float", "x: text")
        .replace("work: { from: rows", "seen: { from: rows, use: count }\n  work: { from: seen");
    let folder = Folder::with_topology(&format!(
        "{yaml}\n  taken: {{ from: work.input, kafka: {{ {} }} }}",
        taken.address()
    ));
    let text = |n: i64| format!("{n:02}").repeat(250_000);
    for numbers in [0..39, 39..40] {
        let lines = numbers.clone().map(|n| format!("{{\"id\":\"a\",\"n\":{n},\"x\":\"{}\"}}\n", text(n)));
        from.publish(&[], &lines.collect::<String>());
        let run = host(&folder, Service::shared("kafka"), &["--partitions=1"]);
        await_rows(&taken, numbers.end);
        run.stop().succeeded();
    }
    assert!(await_rows(&to, 40).iter().zip(0..).all(|(row, n)| row["x"] == text(n)));
}
