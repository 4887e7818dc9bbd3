use serde_json::json;

use super::{STATE, Topic, broker_with_rights, sorted};
use crate::harness::{Folder, Outcome, Service, column};

fn writer(kafka: &str, beside: &str, csv: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "{beside}
sources:
  in: {{ file: in.csv, fields: {{ n: int, id: text, text: text }} }}
sinks:
  out: {{ from: in, kafka: {{ {kafka} }} }}
  errors: {{ from: out.errors, file: errors.jsonl }}"
    ));
    folder.write("in.csv", format!("n,id,text\n{csv}"));
    folder
}

#[test]
fn keys_go_to_the_partitions_that_java_would_choose() {
    // From the tests of Kafka's own murmur2.
    let hashes: [(&str, i32); 5] = [
        ("21", -973932308),
        ("foobar", -790332482),
        ("a-little-bit-long-string", -985981536),
        ("a-little-bit-longer-string", -1486304829),
        ("abc", 479470107),
    ];
    let topic = Topic::new("partitioned", 7);
    let csv: String = hashes.iter().map(|(key, _)| format!("1,{key},x\n")).collect();
    let kafka = format!("{}, key: id, headers: {{ about: 'is {{text}}', v: 1.10 }}", topic.address());
    writer(&kafka, "", &csv).run(&[]).succeeded();
    let mut found = topic.read("%k %p %h %s");
    let mut expected = hashes.map(|(key, hash)| {
        format!(r#"{key} {} about=is x,v=1.10 {{"n":1,"id":"{key}","text":"x"}}"#, (hash & i32::MAX) % 7)
    });
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_value_cannot_make_a_topic_that_is_none() {
    let kafka = Service::shared("kafka");
    let address = Topic { kafka, name: "site.{id}" }.address();
    for (delivery, options) in [("", &[][..]), ("delivery: exactly-once", STATE)] {
        let folder = writer(&address, delivery, "1,a,x\n2,b/c,x\n3,,x\n4,d,x\n5,é,x\n");
        folder.run(options).succeeded();
        assert_eq!(column(&folder.json_lines("errors.jsonl"), "n"), json!([2, 3, 5]));
        assert!(folder.read("errors.jsonl").contains("`site.b/c` cannot be a topic"));
    }
    assert_eq!(Topic { kafka, name: "site.a" }.numbers(), [1, 1]);
    assert_eq!(Topic { kafka, name: "site.d" }.numbers(), [4, 4]);
}

/// With compression only the broker can tell what is too large, and it refuses whole batches.
fn refuses_what_is_too_large(name: &str, delivery: &str, options: &[&str]) {
    let mut seed = 1_u64;
    let mut letter = || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        char::from(b'a' + ((seed >> 33) % 26) as u8)
    };
    let is_large = |n: &i64| [700, 701, 2500].contains(n);
    let mut text = |n| (0..if is_large(&n) { 40_000 } else { 20 }).map(|_| letter()).collect::<String>();
    let csv: String = (0..3000).map(|n| format!("{n},a,{}\n", text(n))).collect();
    for codec in ["none", "zstd"] {
        let name = format!("{name}-{codec}");
        let topic = Topic::on(Service::shared("kafka"), &name, 1, &["max.message.bytes=10000"]);
        let kafka = format!("{}, properties: {{ compression.type: {codec} }}", topic.address());
        let folder = writer(&kafka, delivery, &csv);
        folder.run(options).succeeded().said("too large");
        assert_eq!(column(&folder.json_lines("errors.jsonl"), "n"), json!([700, 701, 2500]), "{codec}");
        assert!(topic.numbers() == sorted((0..3000).filter(|n| !is_large(n))), "{codec}");
    }
}

#[test]
fn what_is_too_large_goes_to_errors() {
    refuses_what_is_too_large("small", "", &[]);
}

#[test]
fn what_is_too_large_goes_to_errors_and_the_rest_arrives_exactly_once() {
    refuses_what_is_too_large("small-once", "delivery: exactly-once", STATE);
}

#[test]
fn a_compacted_topic_takes_no_row_without_a_key() {
    let topic = Topic::on(Service::shared("kafka"), "compacted", 1, &["cleanup.policy=compact"]);
    let folder = writer(&format!("{}, key: '{{id}}'", topic.address()), "", "1,a,x\n2,,x\n3,b,x\n");
    folder.run(&[]).succeeded().said("is compacted");
    assert_eq!(topic.numbers(), [1, 3]);
}

#[test]
fn a_full_queue_only_slows_it() {
    let topic = Topic::new("queued", 1);
    let kafka = format!("{}, properties: {{ queue.buffering.max.messages: 50 }}", topic.address());
    writer(&kafka, "", &(0..2000).map(|n| format!("{n},a,x\n")).collect::<String>()).run(&[]).succeeded();
    assert!(topic.numbers() == sorted(0..2000));
}

#[test]
fn signs_in_over_tls_or_says_why_not() {
    let topic = Topic::new("secured", 1);
    let Service { secure_port, username, password, ca, .. } = topic.kafka;
    let run = |password: &str, more: &str| {
        let kafka = format!(
            "brokers: '127.0.0.1:{secure_port}', topic: secured, username: {username}, \
             password: '${{env.PW}}', {more}"
        );
        let writer = writer(&kafka, "", "1,a,x\n");
        let reader = Folder::with_topology(&format!(
            "sources:\n  in: {{ kafka: {{ {kafka}, until: end }}, fields: {{ n: int }} }}\n\
             sinks:\n  out: {{ from: in, file: '-', format: json }}"
        ));
        [writer, reader].map(|folder| {
            let outcome = Outcome::of(folder.command(&["run", "topology.yaml"]).env("PW", password));
            assert!(!outcome.stderr.contains(password), "{}", outcome.stderr);
            outcome
        })
    };
    let trusting = format!("tls: {{ ca: '{ca}' }}");
    for (count, mechanism) in [(1, "plain"), (2, "scram-sha-256")] {
        let [_, read] = run(password, &format!("{trusting}, mechanism: {mechanism}")).map(Outcome::succeeded);
        assert_eq!(read.json_lines(), vec![json!({ "n": 1 }); count]);
    }
    for outcome in run("not-the-password", &trusting) {
        outcome.exited_with(1).said("Invalid username or password");
    }
    for outcome in run(password, "tls: true") {
        outcome.exited_with(1).said("certificate is not trusted");
    }
    assert_eq!(topic.numbers(), [1, 1]);
}

#[test]
fn a_topic_that_may_only_be_read_fails_the_run_with_that_cause() {
    let kafka = broker_with_rights();
    for right in
        ["read topic out", "write topic other", "read group contextor-", "write transaction contextor-"]
    {
        kafka.order(&format!("allow {right}"));
    }
    // Once it has this topic, the broker has heard of the rights.
    let topic = Topic::on(&kafka, "out", 1, &[]);
    let csv: String = (0..20_000).map(|n| format!("{n},a,x\n")).collect();
    for delivery in ["", "delivery: exactly-once"] {
        let folder = writer(&topic.secure_address(), delivery, &csv);
        let mut run = folder.start(STATE);
        let line = run.await_said_any(&["cannot use", "cannot reach"]);
        assert!(line.contains("cannot use"), "{delivery}: {line}");
        run.wait().exited_with(1).said("Topic authorization failed");
    }
}
