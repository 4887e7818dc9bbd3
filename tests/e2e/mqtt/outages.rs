//! Brokers that come and go, and a topology that stands still.

use std::iter::repeat_with;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use super::*;

/// Field case 13
#[test]
fn data_resumes_whenever_a_broker_without_persistence_returns() {
    let broker = Service::stopped("mosquitto", &["persistence false"]);
    let folders = VERSIONS.map(|version| reader(&broker, &format!("topic: a, version: {version}")));
    let mut runs = folders.each_ref().map(|folder| folder.start(&[]));
    for n in 0..6 {
        runs.iter_mut().for_each(|run| drop(run.await_said("cannot reach")));
        broker.start_again();
        runs.iter_mut().for_each(|run| drop(run.await_said("is subscribed")));
        publish(&broker, "a", n);
        runs.iter_mut().for_each(|run| assert_eq!(next_numbers(run, 1), [n]));
        if n % 2 == 0 { broker.stop() } else { broker.kill() }
    }
    let began = Instant::now();
    runs.into_iter().for_each(|run| drop(run.stop().succeeded()));
    assert!(began.elapsed() < Duration::from_secs(10));
}

/// Lines of about 30 KB, far more in all than a run holds. Their rows soon fill a pipe.
fn bulky(numbers: Range<i64>) -> String {
    let (note, padding) = ("x".repeat(1000), "x".repeat(30_000));
    numbers.map(|n| format!("{{\"n\":{n},\"note\":\"{note}\",\"padding\":\"{padding}\"}}\n")).collect()
}

fn bulky_reader(broker: &Service, settings: &str) -> Folder {
    Folder::with_topology(&reading(broker.port, settings).replace("n: int", "n: int, note: text"))
}

/// Field case 14
#[test]
fn the_connection_holds_while_a_sink_is_blocked() {
    let hold = |version: &str, qos: u8| {
        let broker = Service::start("mosquitto", &["sys_interval 1"]);
        let folder =
            bulky_reader(&broker, &format!("topic: a, keep_alive: 5s, version: {version}, qos: {qos}"));
        let mut run = subscribed(&folder, NO_STATE);
        mosquitto_pub(broker.port, "-t a -q 1 -l", &bulky(0..2000));
        sleep(Duration::from_secs(20));
        let unsent = statistic(&broker, "bytes/received").saturating_sub(statistic(&broker, "bytes/sent"));
        assert!(unsent > 1_000_000, "the source was not held back");
        assert_eq!(next_numbers(&mut run, 2000), Vec::from_iter(0..2000));
        assert!(!log_of(&broker).contains("exceeded timeout"));
        let outcome = run.stop();
        assert!(!outcome.stderr.contains("cannot reach"), "{}", outcome.stderr);
    };
    scope(|scope| {
        for (version, qos) in [("5", 1), ("3.1.1", 1), ("5", 0)] {
            scope.spawn(move || hold(version, qos));
        }
    });
}

#[test]
fn a_restart_with_messages_in_flight_loses_none() {
    let broker = Service::start("mosquitto", &[]);
    let start = |(version, qos)| {
        let folder = bulky_reader(&broker, &format!("topic: a, version: {version}, qos: {qos}"));
        (subscribed(&folder, NO_STATE), folder)
    };
    let runs = [("5", 1), ("5", 2), ("3.1.1", 1), ("3.1.1", 2)].map(start);
    mosquitto_pub(broker.port, "-t a -q 2 -l", &bulky(0..1000));
    broker.restart();
    mosquitto_pub(broker.port, "-t a -q 2 -l", &numbered(1000..1100));
    for (mut run, _folder) in runs {
        assert_none_missing(repeat_with(|| next_numbers(&mut run, 1)[0]), 0..1100);
    }
}

#[test]
fn a_broker_that_falls_silent_is_noticed() {
    let broker = Service::start("mosquitto", &["pid_file {folder}/pid"]);
    let folder = reader(&broker, "topic: a, keep_alive: 1s");
    let mut run = subscribed(&folder, &[]);
    let pid = std::fs::read_to_string(broker.folder.join("pid")).unwrap();
    let signal =
        |name| Outcome::of(Command::new("sh").args(["-c", "kill -s $0 $1", name, pid.trim()])).succeeded();
    signal("STOP");
    run.await_said("has stopped answering");
    signal("CONT");
    publish(&broker, "a", 1);
    assert_eq!(next_numbers(&mut run, 1), [1]);
}

#[test]
fn a_sink_keeps_its_rows_until_the_broker_returns() {
    let broker = Service::start("mosquitto", &[]);
    for (version, qos) in [("5", 1), ("3.1.1", 2)] {
        let inbox = Inbox::new(&broker, version);
        let folder = writer(&broker, "-", &format!("topic: '{version}', version: {version}, qos: {qos}"));
        let mut run = folder.start(&[]);
        run.send(&numbered(0..1));
        run.await_said("is connected");
        run.send(&numbered(1..3000));
        broker.stop();
        run.send(&numbered(3000..3100));
        run.await_said("cannot reach");
        broker.start_again();
        assert_eq!(run.finish().succeeded().stdout, "");
        assert_none_missing(inbox.numbers_until(3099), 0..3100);
    }
}
