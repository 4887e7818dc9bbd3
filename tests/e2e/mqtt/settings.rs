//! What `check` says.

use super::*;

fn check(source: &str, sink: &str) -> Outcome {
    let topology = format!(
        "sources:\n  a:\n    mqtt: {{ {source} }}\n    fields: {{ n: int }}\nsinks:\n  b:\n    from: a\n    mqtt: {{ {sink} }}"
    );
    Folder::with_topology(&topology).check(&[])
}

const GOOD: &str = "url: localhost, topic: a";

#[test]
fn check_says_where_rows_come_from_and_go() {
    let source = "url: 'mqtt://me:hidden@localhost', topic: [a/+, 'b/#'], qos: 2, version: 5";
    let outcome = check(source, "url: 'mqtts://localhost', topic: 'out/{n}', retain: true, version: 3.1.1")
        .succeeded()
        .printed("at mqtt://localhost:1883, QoS 2")
        .printed("retained messages are skipped")
        .printed("`out/{n}` at mqtts://localhost:8883, QoS 1, retained, as JSON");
    assert!(!outcome.stdout.contains("hidden") && !outcome.stderr.contains("twice"), "{outcome:?}");
}

#[test]
fn overlapping_filters_are_warned_of() {
    check("url: localhost, topic: [a/+/c, 'a/b/#']", GOOD).succeeded().said("may come twice");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, message) in [
        ("url: 'http://localhost', topic: a", "`url` must begin with"),
        ("url: 'mqtt://localhost/a', topic: a", "has no path"),
        ("url: localhost", "`topic`"),
        ("url: localhost, topic: ''", "the topic is empty"),
        ("url: localhost, topic: \"a\\tb\"", "which MQTT forbids"),
        ("url: localhost, topic: a, qos: 3", "at most 2"),
        ("url: localhost, topic: a, version: 4", "3.1.1"),
        ("url: localhost, topic: a, keep_alive: 100ms", "between 1s and 18h"),
        ("url: localhost, topic: a, client_id: ''", "`client_id` is empty"),
        ("url: localhost, topic: a, password: x", "needs a `username`"),
        ("url: localhost, topic: a, tls: { ca: absent.pem }", "cannot read"),
        ("url: localhost, topic: a, user_name: me", "Did you mean `username`?"),
    ] {
        check(settings, GOOD).exited_with(2).said(message).said("topology.yaml:3:");
        check(GOOD, settings).exited_with(2).said(message).said("topology.yaml:8:");
    }
}

#[test]
fn filters_and_topics_are_held_to_their_own_rules() {
    for (topic, message) in [
        ("[]", "must list from 1"),
        ("'a/#/b'", "`#` is not the last level"),
        ("[a, b/c+]", "only part of a level"),
        ("$share/a", "needs a group's name"),
    ] {
        check(&format!("url: localhost, topic: {topic}"), GOOD).exited_with(2).said(message);
    }
    check(GOOD, "url: localhost, topic: a/+").exited_with(2).said("a sink needs a topic");
    check(GOOD, "url: localhost, topic: 'a/{m}'").exited_with(2).said("the rows have `n`");
}
