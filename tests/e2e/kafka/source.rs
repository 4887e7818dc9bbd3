use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::{STATE, Topic, expect_rows, feed, number, sorted, stop_with_no_more_rows};
use crate::harness::{Folder, Service, column, wait_until};

#[test]
fn fields_come_from_the_key_the_headers_and_the_log() {
    let topic = Topic::new("plant.labels", 2);
    let mut kcat = topic.kcat(&["-P", "-p1", "-K|", "-Z", "-H", "unit=old", "-H", "unit=°C", "-H"]);
    feed(kcat.arg(OsStr::from_bytes(b"\xff=not UTF-8")), "a|{\"n\":1}\ngone|\nb|{\"n\":2}\n");
    let folder = Folder::with_topology(&format!(
        "sources:
  in:
    kafka: {{ {}, until: end }}
    fields:
      id: {{ type: text, from: $key }}
      unit: {{ type: text, from: '$header[unit]' }}
      absent: {{ type: text, from: '$header[absent]' }}
      part: {{ type: int, from: $partition }}
      offset: {{ type: int, from: $offset }}
      level: {{ type: text, from: '$topic[1]' }}
      ms: {{ type: int, from: $timestamp }}
      at: {{ type: time, from: $timestamp }}
sinks:
  out: {{ from: in, file: '-', format: json }}
  rejects: {{ from: in.rejects, file: rejects.jsonl }}",
        topic.address()
    ));
    let mut rows = folder.run(&[]).succeeded().json_lines();
    assert_eq!(column(&rows, "offset"), json!([0, 2]));
    let ms: u64 = topic.read("%T")[0].parse().unwrap();
    let clock = format!("T{:02}:{:02}:{:02}", ms / 3_600_000 % 24, ms / 60_000 % 60, ms / 1000 % 60);
    assert!(rows[0]["at"].take().as_str().unwrap().contains(&clock));
    let first = json!({
        "id": "a", "unit": "°C", "absent": null, "part": 1, "offset": 0, "level": "labels", "ms": ms, "at": null
    });
    assert_eq!(rows[0], first);
    let rejects = folder.read("rejects.jsonl");
    assert!(
        rejects.lines().count() == 1 && rejects.contains("tombstone") && rejects.contains("gone"),
        "{rejects}"
    );
}

#[test]
fn starts_at_the_earliest_at_a_time_or_at_the_latest() {
    let topic = Topic::new("starts", 3);
    topic.publish_numbers(0..10);
    let between = topic.read("%T").iter().map(|ms| ms.parse::<u64>().unwrap()).max().unwrap() + 1;
    topic.publish_numbers(10..12);
    for (start, expected) in
        [("earliest".into(), 0..12), (between.to_string(), 10..12), ("2200-01-01".into(), 0..0)]
    {
        let outcome = topic.printer(&format!("start: {start}, until: end"), "").run(&[]).succeeded();
        assert_eq!(sorted(outcome.json_lines().iter().map(number)), sorted(expected), "{start}");
    }
    let folder = topic.printer("start: latest", "");
    let mut run = folder.start(&[]);
    run.await_said("is reading");
    topic.publish_numbers(12..20);
    expect_rows(&mut run, 12..20);
    stop_with_no_more_rows(run);
}

#[test]
fn several_consumers_read_several_topics_once_and_in_order() {
    let (one, two) = (Topic::new("shared-1", 5), Topic::new("shared-2", 2));
    one.publish_numbers(0..60_000);
    two.publish_numbers(60_000..70_000);
    let folder = Folder::with_topology(&format!(
        "sources:
  in:
    kafka: {{ brokers: ['127.0.0.1:{}'], topic: [shared-1, shared-2], until: end }}
    parallelism: 3
    fields: {{ n: int, part: {{ type: text, from: [$topic, $partition] }} }}
sinks:
  out: {{ from: in, file: '-', format: json }}",
        one.kafka.port
    ));
    let mut rows = folder.run(&[]).succeeded().json_lines();
    assert!(sorted(rows.iter().map(number)) == sorted(0..70_000));
    rows.sort_by_cached_key(|row| row["part"].to_string());
    assert!(rows.chunk_by(|a, b| a["part"] == b["part"]).all(|part| part.is_sorted_by_key(number)));
}

#[test]
fn a_group_resumes_without_state() {
    let topic = Topic::new("grouped", 3);
    topic.publish_numbers(0..5);
    let folder = topic.printer("group: resuming, start: latest", "parallelism: 2");
    let mut run = folder.start(&["--no-state"]);
    run.await_said("is reading");
    stop_with_no_more_rows(run);
    for numbers in [5..50, 50..90] {
        topic.publish_numbers(numbers.clone());
        let mut run = folder.start(&["--no-state"]);
        expect_rows(&mut run, numbers);
        stop_with_no_more_rows(run);
    }
}

#[test]
fn copies_in_a_group_share_the_partitions() {
    let topic = Topic::new("divided", 2);
    let folder = topic.printer("group: sharing", "");
    let mut first = folder.start(&[]);
    topic.publish_numbers(0..10);
    expect_rows(&mut first, 0..10);
    folder.run(&[]).exited_with(1).said("another run is using it");
    let other_machine = topic.printer("group: sharing", "");
    let mut second = other_machine.start(&[]);
    second.await_said("is reading");
    topic.publish(&["-p0"], "{\"n\":10}\n");
    topic.publish(&["-p1"], "{\"n\":11}\n");
    assert_eq!(sorted([first.row(), second.row()].iter().map(number)), [10, 11]);
    stop_with_no_more_rows(first);
    topic.publish_numbers(12..30);
    expect_rows(&mut second, 12..30);
    stop_with_no_more_rows(second);
}

#[test]
fn a_member_goes_on_from_its_checkpoint_after_a_crash() {
    let topic = Topic::new("member-crash", 2);
    let quick = "properties: { session.timeout.ms: 1500, heartbeat.interval.ms: 300 }";
    let folder = topic.printer(&format!("group: crashing, {quick}"), "");
    folder.write(
        "topology.yaml",
        folder.read("topology.yaml").replace("'-'", "out.jsonl, delivery: exactly-once"),
    );
    for end in [100, 200, 300] {
        topic.publish_numbers(end - 100..end);
        let run = folder.start(&[]);
        let written = || std::fs::read_to_string(folder.path("out.jsonl")).unwrap_or_default();
        crate::harness::wait_until("the new rows are written", || written().lines().count() >= end as usize);
        run.kill();
    }
    assert_eq!(sorted(folder.json_lines("out.jsonl").iter().map(number)), sorted(0..300));
}

#[test]
fn a_member_that_is_held_back_still_makes_room_for_another() {
    let topic = Topic::new("held-back", 2);
    let padding = "x".repeat(1000);
    let lines: String = (0..60_000).map(|n| format!("{n}|{{\"n\":{n},\"pad\":\"{padding}\"}}\n")).collect();
    topic.publish(&["-K|", "-z", "lz4"], &lines);
    let folder = topic.printer("group: held", "");
    // Nobody reads its output for now.
    let mut stuck = folder.start(&[]);
    let mut seen = std::collections::BTreeSet::from([number(&stuck.row())]);
    let other = topic.printer("group: held", "");
    other.write("topology.yaml", other.read("topology.yaml").replace("'-'", "out.jsonl"));
    let mut free = other.start(&[]);
    free.await_said("is reading");
    free.stop();
    seen.extend(other.json_lines("out.jsonl").iter().map(number));
    while seen.len() < 60_000 {
        seen.insert(number(&stuck.row()));
    }
}

#[test]
fn state_resumes_and_finds_new_partitions() {
    let topic = Topic::new("resumed", 2);
    topic.publish_numbers(0..5);
    let folder = topic.printer("start: latest, group: onlookers", "parallelism: 2");
    let mut run = folder.start(STATE);
    run.await_said("is reading");
    run.kill();
    topic.publish_numbers(5..40);
    let mut run = folder.start(STATE);
    expect_rows(&mut run, 5..40);
    topic.kafka.order("grow resumed 3");
    topic.publish(&["-p2"], "{\"n\":40}\n");
    expect_rows(&mut run, 40..41);
    stop_with_no_more_rows(run);

    topic.kafka.order("grow resumed 4");
    topic.publish_numbers(41..80);
    let unread = topic.printer("group: onlookers, start: latest, until: end", "").run(&[]).succeeded();
    assert_eq!(sorted(unread.json_lines().iter().map(number)), sorted(41..80));
    let mut run = folder.start(STATE);
    expect_rows(&mut run, 41..80);
    stop_with_no_more_rows(run);
}

#[test]
fn the_end_is_that_of_the_first_start() {
    let topic = Topic::new("bounded", 2);
    topic.publish_numbers(0..200_000);
    let folder = topic.printer("until: end", "");
    let mut run = folder.start(STATE);
    let mut numbers = vec![number(&run.row())];
    numbers.extend(run.stop().json_lines().iter().map(number));
    topic.publish_numbers(200_000..200_010);
    numbers.extend(folder.run(STATE).succeeded().json_lines().iter().map(number));
    assert!(sorted(numbers) == sorted(0..200_000));
}

#[test]
fn removed_messages_and_a_new_topic_are_never_passed_over_in_silence() {
    let topic = Topic::new("changing", 1);
    topic.publish_numbers(0..3);
    let folder = topic.printer("", "");
    let mut run = folder.start(STATE);
    expect_rows(&mut run, 0..3);
    stop_with_no_more_rows(run);

    topic.publish_numbers(3..10);
    topic.kafka.order("trim changing 8");
    let mut run = folder.start(STATE);
    run.await_said("has lost up to 5 messages");
    expect_rows(&mut run, 8..10);
    stop_with_no_more_rows(run);

    topic.kafka.order("delete changing");
    let topic = Topic::new("changing", 1);
    folder.start(STATE).wait().exited_with(1).said("ends at offset 0, and had reached 10");
    topic.publish_numbers(0..30);
    let outcome = folder.start(STATE).wait().exited_with(1).said("has another message at offset 9");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_missing_topic_is_waited_for_and_read_whole() {
    let topic = Topic { kafka: Service::shared("kafka"), name: "not-yet" };
    let folder = topic.printer("start: latest", "");
    let mut run = folder.start(&[]);
    run.await_said("topic `not-yet` does not exist");
    run.signal("STOP");
    Topic::new("not-yet", 2).publish_numbers(0..10);
    run.signal("CONT");
    expect_rows(&mut run, 0..10);
    topic.kafka.order("delete not-yet");
    run.await_said("topic `not-yet` does not exist");
    Topic::new("not-yet", 2);
    wait_until("the run has failed", || run.has_ended());
    run.wait().exited_with(1).said("created anew");
}
