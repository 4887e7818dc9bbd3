use std::process::Command;

use super::{STATE, Topic, number, sorted};
use crate::harness::{Folder, Outcome, Service, wait_until};

fn copier(from: &Topic, to: &Topic, delivery: &str) -> Folder {
    Folder::with_topology(&format!(
        "{delivery}
sources:
  in: {{ kafka: {{ {} }}, fields: {{ n: int }} }}
sinks:
  out: {{ from: in, kafka: {{ {}, key: n }} }}",
        from.address(),
        to.address()
    ))
}

const EXACTLY_ONCE: &str = "delivery: exactly-once";

#[track_caller]
fn await_all(topic: &Topic, count: i64) {
    let mut numbers = Vec::new();
    wait_until("all have arrived", || {
        numbers = sorted(topic.numbers());
        numbers.len() as i64 >= count
    });
    assert!(numbers == sorted(0..count), "{} in place of {count}", numbers.len());
}

fn copy_state(from: &Folder, name: &str, to: &Folder, new_name: &str) {
    std::fs::remove_dir_all(to.path(new_name)).ok();
    Outcome::of(Command::new("cp").arg("-a").arg(from.path(name)).arg(to.path(new_name))).succeeded();
}

#[test]
fn a_stop_repeats_nothing_and_an_older_state_is_refused() {
    let (from, to) = (Topic::new("once-in", 2), Topic::new("once-out", 3));
    let folder = copier(&from, &to, EXACTLY_ONCE);
    for round in 1..=3 {
        from.publish_numbers((round - 1) * 1000..round * 1000);
        let run = folder.start(STATE);
        await_all(&to, round * 1000);
        run.stop();
        if round == 1 {
            copy_state(&folder, "state", &folder, "older");
        }
    }
    copy_state(&folder, "older", &folder, "state");
    folder.start(STATE).wait().exited_with(1).said("after the checkpoint");
    await_all(&to, 3000);
    // Each partition ends in a transaction's marker, which never comes as a message.
    let read = to.printer("until: end", "").start(&[]).wait().succeeded();
    assert!(sorted(read.json_lines().iter().map(number)) == sorted(0..3000));
}

#[test]
fn a_run_on_a_copy_of_the_state_shuts_out_the_first() {
    let (from, to) = (Topic::new("duel-in", 1), Topic::new("duel-out", 1));
    let (one, other) = (copier(&from, &to, EXACTLY_ONCE), copier(&from, &to, EXACTLY_ONCE));
    from.publish_numbers(0..10);
    let first = one.start(STATE);
    await_all(&to, 10);
    first.signal("STOP");
    copy_state(&one, "state", &other, "state");
    from.publish_numbers(10..20);
    let second = other.start(STATE);
    await_all(&to, 20);
    first.signal("CONT");
    first.wait().exited_with(1).said("another process");
    from.publish_numbers(20..30);
    await_all(&to, 30);
    second.stop();
}

#[test]
fn comes_through_a_broker_that_is_stopped_and_killed() {
    let kafka = Service::start("kafka", &[]);
    let [from, once, at_least] = ["in", "once", "at-least"].map(|name| Topic::on(&kafka, name, 3, &[]));
    let (exact, loose) = (copier(&from, &once, EXACTLY_ONCE), copier(&from, &at_least, ""));
    loose.write(
        "topology.yaml",
        loose.read("topology.yaml").replace("topic: 'in'", "topic: in, group: loose"),
    );
    let mut runs = [exact.start(STATE), loose.start(&[])];
    runs.iter_mut().for_each(|run| drop(run.await_said("is reading")));
    for (round, end) in [Service::kill, Service::stop].into_iter().enumerate() {
        let first = round as i64 * 100_000;
        // After a commit, the producer has cached its coordinator, which the outage then takes away.
        from.publish_numbers(first..first + 10);
        await_all(&once, first + 10);
        from.publish_numbers(first + 10..first + 100_000);
        end(&kafka);
        runs.iter_mut().for_each(|run| drop(run.await_said("`in` cannot reach Kafka")));
        kafka.start_again();
        runs.iter_mut().for_each(|run| drop(run.await_said("is reading")));
    }
    from.publish_numbers(200_000..200_100);
    await_all(&once, 200_100);
    wait_until("none is missing", || {
        at_least.numbers().into_iter().collect::<std::collections::BTreeSet<_>>().len() == 200_100
    });
    // A stop does not wait for a broker that is gone.
    kafka.kill();
    for run in runs {
        let outcome = run.stop();
        assert!(outcome.code.is_some(), "{}", outcome.stderr);
    }
}

#[test]
#[ignore = "for `make soak`"]
fn stops_cleanly_while_its_broker_is_gone() {
    let kafka = Service::start("kafka", &[]);
    let [from, to] = ["in", "out"].map(|name| Topic::on(&kafka, name, 1, &[]));
    for round in 0..5 {
        let folders = Vec::from_iter((0..40).map(|number| {
            let folder = copier(&from, &to, "");
            let group = format!("topic: in, group: g{round}-{number}");
            folder.write("topology.yaml", folder.read("topology.yaml").replace("topic: 'in'", &group));
            folder
        }));
        let mut runs = Vec::from_iter(folders.iter().map(|folder| folder.start(&[])));
        runs.iter_mut().for_each(|run| drop(run.await_said("is reading")));
        kafka.kill();
        runs.iter().for_each(|run| run.signal("TERM"));
        runs.into_iter().for_each(|run| drop(run.wait().succeeded()));
        kafka.start_again();
    }
}
