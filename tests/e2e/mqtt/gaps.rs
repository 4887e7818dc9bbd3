//! A broker that has forgotten the session.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;

use super::scripted::Scripted;
use super::*;
use crate::harness::request;

/// When it began and ended, in milliseconds.
#[track_caller]
fn next_gap(run: &mut Live) -> [i64; 2] {
    let line = run.await_said("has a gap");
    let times = line.split_once("has a gap").unwrap().1.split(' ').filter_map(|word| word.parse().ok());
    times.map(Timestamp::as_millisecond).collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn a_gap_is_reported_with_its_times_also_across_a_restart() {
    let (broker, now) =
        (Service::start("mosquitto", &["persistence false"]), || Timestamp::now().as_millisecond());
    for version in VERSIONS {
        let folder = reader(&broker, &format!("topic: a, version: {version}"));
        assert!(!subscribed(&folder, &["--state=state"]).stop().stderr.contains("gap"));
        let run = subscribed(&folder, &["--state=state"]);
        let stopping = now();
        assert!(!run.stop().stderr.contains("gap"));
        let stopped = now();
        broker.restart();

        let starting = now();
        let mut run = folder.start(&["--state=state", "--metrics=0"]);
        let port = run.await_said("Metrics are at").rsplit(':').next().unwrap().replace("/metrics", "");
        let [began, ended] = next_gap(&mut run);
        assert!([stopping, began, stopped, starting, ended, now()].is_sorted());

        let publishing = now();
        publish(&broker, "a", 1);
        assert_eq!(next_numbers(&mut run, 1), [1]);
        broker.stop();
        let down = now();
        broker.start_again();
        let [began, ended] = next_gap(&mut run);
        assert!([publishing, began, down, ended, now()].is_sorted());

        run.await_said("is subscribed");
        let metrics = request(port.parse().unwrap(), "GET /metrics", &[], b"").body;
        let value = |name: &str| -> f64 {
            let line = metrics.lines().find(|line| line.starts_with(&format!("contextor_{name}{{")));
            line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
        };
        assert_eq!(value("gaps_total"), 2.0);
        assert!(value("gap_seconds_total") * 1000.0 > (ended - began) as f64);
        assert!((value("last_gap_start_timestamp_seconds") - began as f64 / 1000.0).abs() < 1.0);
        assert!((value("last_gap_end_timestamp_seconds") - ended as f64 / 1000.0).abs() < 1.0);
        run.stop().said("readings: 2 gaps, the last from 20");
    }
}

#[test]
fn a_short_session_expiry_is_announced_and_explains_a_gap() {
    const ONE_SECOND: &[u8] = &[0x11, 0, 0, 0, 1];
    let broker = Scripted::new();
    let folder = Folder::with_topology(&reading(broker.port(), "topic: a, version: 5"));
    let run = folder.start(&["--state=state"]);
    let mut peer = broker.accept(false, ONE_SECOND);
    peer.deliver(false, &[(1, 1)]);
    run.kill().said("keeps the session of `readings` for only 1s");
    // The downtime itself.
    sleep(Duration::from_millis(1100));
    let mut run = folder.start(&["--state=state"]);
    let _peer = broker.accept(false, ONE_SECOND);
    run.await_said("because the broker keeps a session for only 1s");
}
