//! A sink whose broker is there, and takes nothing.

use super::*;

fn piping(amqp: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ file: '-', format: json, fields: {{ id: text, n: int }} }} }}\n\
         sinks:\n  out: {{ from: in, amqp: {{ {amqp} }} }}\n  \
         refused: {{ from: out.errors, file: '-', format: json }}"
    ))
}

fn send(run: &mut Live, numbers: RangeInclusive<u64>) {
    run.send(&numbers.map(|n| format!("{{\"id\": \"a\", \"n\": {n}}}\n")).collect::<String>());
}

#[test]
fn a_revoked_right_to_write_is_an_outage() {
    let folder = piping(&format!("url: '{}', queue: revoked, username: eve, password: eve", url(&BROKER)));
    // A channel remembers its rights for a while, so this takes them away before the first message.
    let mut run = folder.start(&[]);
    run.await_said("is publishing");
    BROKER.order("ctl set_permissions eve .* ^$ .*");
    send(&mut run, 1..=20);
    run.await_said("keeps trying: ACCESS_REFUSED");
    BROKER.order("ctl set_permissions eve .* .* .*");
    assert_eq!(run.finish().succeeded().stdout, "");
    assert_eq!(column(&consume(&BROKER, "revoked", 20), "n"), json!(Vec::from_iter(1..=20)));
}

#[test]
fn a_key_that_has_lost_its_queue_is_an_outage_unless_the_sink_says_otherwise() {
    let exchange = format!("url: '{}', exchange: amq.topic", url(&BROKER));
    let reader = reading(&format!("{exchange}, queue: fickle, routing_key: 'fickle.*'"), "n: int");
    let amqp = format!("{exchange}, routing_key: 'fickle.{{id}}'");
    let (folder, mut reading) = (piping(&amqp), subscribed(&reader));
    let mut run = folder.start(&[]);
    send(&mut run, 1..=1);
    assert_eq!(reading.row()["n"], 1);
    reading.stop();
    tool(&BROKER, "amqp-delete-queue", &["-q", "fickle"]).succeeded();
    send(&mut run, 2..=20);
    run.await_said("keeps trying: exchange `amq.topic` has no queue for `fickle.a`");

    let hasty = writing(&format!("{amqp}, unrouted: errors"), "id,n\na,0\n");
    hasty.run(&[]).succeeded().printed("has no queue for `fickle.a`");

    let mut reading = subscribed(&reader);
    (2..=20).for_each(|n| assert_eq!(reading.row()["n"], n));
    assert_eq!(run.finish().succeeded().stdout, "");
}
