//! Stream queues, which keep no place for their readers.

use super::*;
use crate::harness::wait_until;

#[track_caller]
fn expect(run: &mut Live, numbers: RangeInclusive<u64>) {
    numbers.for_each(|n| assert_eq!(run.row()["n"], n));
}

#[test]
fn a_stream_is_read_on_from_its_saved_offset() {
    let amqp = format!("url: '{}', queue: stream, prefetch: 7", url(&BROKER));
    let append = |numbers: RangeInclusive<u64>| {
        writing(
            &amqp.replace(", prefetch: 7", ""),
            &numbers.fold("n\n".into(), |rows: String, n| format!("{rows}{n}\n")),
        )
        .run(&[])
        .succeeded()
    };
    let (all, latest) = (reading(&amqp, "n: int"), reading(&format!("{amqp}, start: latest"), "n: int"));
    append(1..=20);
    let (mut run, mut late) = (all.start(&["--state=state"]), latest.start(&["--state=state"]));
    expect(&mut run, 1..=20);
    late.await_said("is reading queue");
    append(21..=21);
    for mut run in [run, late] {
        expect(&mut run, 21..=21);
        assert_eq!(run.stop().succeeded().stdout, "");
    }

    append(22..=40);
    for folder in [&all, &latest] {
        let mut run = folder.start(&["--state=state"]);
        expect(&mut run, 22..=40);
        assert_eq!(run.stop().succeeded().stdout, "");
    }
}

#[test]
fn a_stream_that_was_made_anew_is_read_from_its_start() {
    let amqp = format!("url: '{}', queue: replaced, heartbeat: 1s", url(&BROKER));
    let folders = [3, 10].map(|count| {
        let folder = reading(&amqp, "n: int");
        publish(&BROKER, "replaced", if count == 3 { 1..=3 } else { 4..=10 });
        let mut run = folder.start(&["--state=state"]);
        expect(&mut run, 1..=count);
        run.stop().succeeded();
        folder
    });
    tool(&BROKER, "amqp-delete-queue", &["-q", "replaced"]).succeeded();
    let stream = json!({ "name": "replaced", "vhost": "/", "durable": true, "auto_delete": false, "arguments": { "x-queue-type": "stream" } });
    folders[0].write("stream.json", json!({ "queues": [stream] }).to_string());
    BROKER.order(&format!("ctl import_definitions {}", folders[0].path("stream.json").display()));
    wait_until("the stream is there", || {
        !tool(&BROKER, "amqp-get", &["-q", "replaced"]).stderr.contains("NOT_FOUND")
    });
    publish(&BROKER, "replaced", 101..=105);
    // One offset is within the new stream, and one is past its end.
    for mut run in folders.each_ref().map(|folder| folder.start(&["--state=state"])) {
        run.await_said("the stream was replaced");
        expect(&mut run, 101..=105);
    }
}

#[test]
fn what_retention_removed_unread_is_a_gap() {
    let amqp = format!("url: '{}', queue: brief", url(&BROKER));
    let (folder, append) =
        (reading(&amqp, "n: int"), |count| writing(&amqp, &numbered(count)).run(&[]).succeeded());
    append(1);
    let mut run = folder.start(&["--state=state"]);
    expect(&mut run, 1..=1);
    run.stop().succeeded();
    wait_until("the first messages are gone", || {
        append(200);
        // Retention may leave nothing of a large batch.
        append(1);
        let oldest = reading(&amqp, "offset: { type: int, from: '$header[x-stream-offset]' }");
        subscribed(&oldest).row()["offset"].as_u64().unwrap() > 1
    });
    folder.start(&["--state=state"]).await_said("because the stream no longer had");
}
