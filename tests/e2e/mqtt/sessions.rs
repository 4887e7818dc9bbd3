//! What a broker keeps for a source: retained messages, and sessions.

use super::*;
use crate::harness::wait_until;

const WITH_STATE: &[&str] = &["--state", "state"];

/// How many of four runs read the one retained message.
fn replays_in_four_runs(name: &str, settings: &str, options: &[&str]) -> usize {
    mosquitto_pub(shared().port, &format!("-t {name}/old -q 1 -r -s"), &numbered(0..1));
    let folder = reader(shared(), &format!("topic: '{name}/#', {settings}"));
    let replays = (1..=4).map(|n| {
        let mut run = subscribed(&folder, options);
        publish(shared(), &format!("{name}/new"), n);
        let before: Vec<_> =
            std::iter::repeat_with(|| next_numbers(&mut run, 1)[0]).take_while(|it| *it != n).collect();
        run.stop();
        assert!(before.iter().all(|n| *n == 0), "{before:?}");
        before.len()
    });
    replays.sum()
}

/// Field case 12
#[test]
fn restarts_do_not_repeat_a_retained_reading() {
    for version in VERSIONS {
        let settings = format!("version: {version}");
        assert_eq!(replays_in_four_runs(&format!("skip-{version}"), &settings, NO_STATE), 0);
        assert_eq!(replays_in_four_runs(&format!("skip-state-{version}"), &settings, WITH_STATE), 0);
    }
}

#[test]
fn retained_readings_are_read_when_asked_for() {
    for version in VERSIONS {
        for (retained, expected) in [("first", 1), ("all", 4)] {
            let settings = format!("version: {version}, retained: {retained}");
            assert_eq!(
                replays_in_four_runs(&format!("{retained}-{version}"), &settings, WITH_STATE),
                expected
            );
        }
    }
}

#[test]
fn what_is_published_with_the_retain_flag_is_a_reading_even_between_runs() {
    for version in VERSIONS {
        for qos in 1..=2 {
            let topic = format!("kept/{version}/{qos}");
            let retain = |numbers| {
                mosquitto_pub(shared().port, &format!("-t {topic} -q {qos} -r -l"), &numbered(numbers))
            };
            let folder = reader(shared(), &format!("topic: {topic}, version: {version}, qos: {qos}"));
            let mut run = subscribed(&folder, WITH_STATE);
            retain(0..50);
            assert_eq!(next_numbers(&mut run, 50), Vec::from_iter(0..50));
            run.stop();
            retain(50..100);
            let mut run = subscribed(&folder, WITH_STATE);
            retain(100..101);
            assert_eq!(next_numbers(&mut run, 51), Vec::from_iter(50..101));
        }
    }
}

#[test]
fn the_subscriptions_of_an_earlier_topology_bring_nothing() {
    for version in VERSIONS {
        let topology =
            |filter| reading(shared().port, &format!("topic: 'was-{version}/{filter}', version: {version}"));
        let send = |level: &str, n| publish(shared(), &format!("was-{version}/{level}"), n);
        let folder = Folder::with_topology(&topology("#"));
        subscribed(&folder, WITH_STATE).stop();
        send("a/humidity", -1);
        send("a/temperature", 1);
        folder.write("topology.yaml", topology("+/temperature"));
        let mut run = subscribed(&folder, WITH_STATE);
        assert_eq!(next_numbers(&mut run, 1), [1]);
        send("b/humidity", -2);
        send("b/temperature", 2);
        send("c/temperature", 3);
        assert_eq!(next_numbers(&mut run, 2), [2, 3]);
    }
}

#[test]
fn a_run_without_state_leaves_no_session_behind() {
    let broker = Service::start("mosquitto", &["sys_interval 1"]);
    for version in VERSIONS {
        let folder = reader(&broker, &format!("topic: a, version: {version}"));
        let run = subscribed(&folder, NO_STATE);
        // The one who asks has a subscription too, which may be counted.
        let others = || statistic(&broker, "subscriptions/count");
        wait_until("the subscription is counted", || others() >= 1);
        run.stop();
        wait_until("the session is gone", || others() == 0);
    }
}
