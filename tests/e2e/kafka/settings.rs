use crate::harness::{Folder, Outcome};

fn check(source: &str, sink: &str) -> Outcome {
    let outcome = Folder::with_topology(&format!(
        "sources:\n  in: {{ kafka: {{ {source} }}, fields: {{ id: text }}, parallelism: 2 }}\n\
         sinks:\n  out: {{ from: in, kafka: {{ {sink} }} }}"
    ))
    .check(&[]);
    Outcome { stderr: outcome.stderr + &outcome.stdout, ..outcome }
}

const GOOD: &str = "brokers: localhost, topic: a";

#[test]
fn check_says_what_is_read_and_written() {
    let source = "brokers: 'localhost:1, [::1]:2', topic: [b, a], group: g, start: 2024-01-01";
    check(source, "brokers: localhost, topic: 'x.{id}'")
        .succeeded()
        .said("Kafka topics `a`, `b` at localhost:1,[::1]:2, from the offsets of group `g` or else 2024-01-01T00")
        .said("Kafka topic `x.{id}` at localhost:9092, as JSON");
}

#[test]
fn a_password_leaves_this_machine_unencrypted_only_if_the_user_says_so() {
    let remote = "brokers: 'localhost, kafka.example', topic: a, username: me, password: pw";
    check(remote, GOOD).exited_with(2).said("would travel to kafka.example unencrypted");
    check(GOOD, remote).exited_with(2).said("`tls: false` allows it");
    for more in ["tls: false", "tls: true", "mechanism: scram-sha-256"] {
        check(&format!("{remote}, {more}"), GOOD).succeeded();
    }
    check(&remote.replace("kafka.example", "[::1]"), GOOD).succeeded();
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (source, message) in [
        ("brokers: 'localhost:port', topic: a", "must be hosts with their ports"),
        ("brokers: localhost, topic: a/b", "`a/b` cannot be a topic"),
        ("brokers: localhost, topic: []", "empty list"),
    ] {
        check(source, GOOD).exited_with(2).said(message);
    }
    for (more, message) in [
        ("start: lastest", "Did you mean `latest`?"),
        ("grop: g", "Did you mean `group`?"),
        ("username: me", "both a `username` and a `password`"),
        ("tls: { ca: absent.pem }", "cannot read"),
        ("properties: { enable.auto.commit: true }", "`enable.auto.commit` cannot be set"),
        ("properties: { plugin.library.paths: x }", "cannot load native code"),
        ("properties: { max.poll.recods: 1 }", "has no property `max.poll.recods`"),
        ("properties: { fetch.min.bytes: many }", "cannot have this value"),
        ("properties: { max.poll.interval.ms: 5 }", "does not take these properties together"),
    ] {
        check(&format!("{GOOD}, {more}"), GOOD).exited_with(2).said(message);
    }
    for (more, message) in [
        ("key: idd", "Did you mean `id`?"),
        ("headers: { h: '{nothing}' }", "nothing"),
        ("properties: { topic.acks: 1 }", "could be lost"),
    ] {
        check(GOOD, &format!("{GOOD}, {more}")).exited_with(2).said(message);
    }
}
