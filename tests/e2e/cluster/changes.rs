//! Hosts that come with something new.

use super::{KEYS, at_work, await_counted, await_rows, between, host, publish};
use crate::harness::{Folder, Service};
use crate::kafka::Topic;

#[test]
fn a_rolling_restart_upgrades_a_plugin_and_keeps_its_state() {
    let (kafka, from, to) =
        (Service::shared("kafka"), Topic::new("rolling-in", 2), Topic::new("rolling-out", 2));
    let yaml = between("rolling", &from, "use: moving-average, with: { field: x, count: 100 }", &to);
    let [old, new] = ["moving-average", "moving-average-2"].map(|plugin| {
        let folder = Folder::with_topology(&yaml);
        folder.install(&[plugin]);
        folder
    });
    let start = |folder| at_work(host(folder, kafka, &["--plugins=extra", "--partitions=4"]), "work");
    let mut hosts = vec![start(&old), start(&old)];
    for round in 1..=3 {
        publish(&from, (round - 1) * 10 * KEYS..round * 10 * KEYS);
        await_rows(&to, round * 10 * KEYS);
        if round < 3 {
            hosts.remove(0).stop().succeeded();
            hosts.push(start(&new));
        }
    }
    for row in await_rows(&to, 30 * KEYS) {
        let x = row["x"].as_f64().unwrap();
        assert_eq!(row["average"], x / 2.0, "{row}");
        assert!(x < 20.0 || row["seen"] == x as i64 + 1, "{row}");
    }
}

#[test]
fn a_host_whose_topology_does_not_fit_is_refused_and_the_others_go_on() {
    let (kafka, from, to) =
        (Service::shared("kafka"), Topic::new("misfit-in", 2), Topic::new("misfit-out", 1));
    let folder = Folder::with_topology(&between("misfit", &from, "use: count", &to));
    let running = at_work(host(&folder, kafka, &["--partitions=2"]), "work");
    let refused = |node: &str, options: &[&str]| {
        let other = Folder::with_topology(&between("misfit", &from, node, &to));
        host(&other, kafka, options).wait().exited_with(2).said("does not fit the one on the cluster")
    };
    refused("use: count, key: n", &[]).said("its key was [id: text], and is now [n: int]");
    refused("use: delta, with: { field: x }", &[]).said("its plugin was `count`, and is now `delta`");
    refused("use: pass", &[]).said("no stage begins at `work` any more");
    refused("use: count", &["--partitions=3"]).said("has 2 partitions there");
    let other = Folder::with_topology(&between("misfit", &to, "use: count", &from));
    host(&other, kafka, &[]).wait().exited_with(2).said("`rows` reads `misfit-in` there");
    publish(&from, 0..100);
    await_counted(&to, 100);
    assert!(!running.stop().succeeded().stderr.contains("has lost"));
}

#[test]
fn the_state_folder_only_shortens_a_restore() {
    let (kafka, from, to) =
        (Service::shared("kafka"), Topic::new("cached-in", 1), Topic::new("cached-out", 1));
    let folder = Folder::with_topology(&between("cached", &from, "use: count", &to));
    let changelog = Topic::existing(kafka, "contextor.cached.work.changelog");
    let mut count = 0;
    let mut changes_read = |more: i64| -> usize {
        let mut run = host(&folder, kafka, &["--partitions=1", "--state=cache"]);
        let line = run.await_said("of `work` runs here");
        publish(&from, count..count + more);
        count += more;
        await_counted(&to, count);
        run.stop().succeeded();
        line.split_once("after ").map_or(0, |(_, rest)| rest.split(' ').next().unwrap().parse().unwrap())
    };
    changes_read(5 * KEYS);
    let after_first_run = changelog.message_count();
    assert!(after_first_run > KEYS as usize);
    // A run leaves its copy as it starts, so the next reads what that run has written.
    assert_eq!(changes_read(1), after_first_run);
    let after_second_run = changelog.message_count();
    assert_eq!(changes_read(1), after_second_run - after_first_run);
    for file in folder.path("cache").read_dir().unwrap() {
        std::fs::write(file.unwrap().path(), "CXCACHE1 and then nonsense").unwrap();
    }
    let whole = changelog.message_count();
    assert_eq!(changes_read(KEYS), whole);
}

#[test]
fn partitions_that_are_added_to_a_source_are_read() {
    let (kafka, from, to) = (Service::shared("kafka"), Topic::new("grown-in", 2), Topic::new("grown-out", 1));
    let folder = Folder::with_topology(&between("grown", &from, "use: count", &to));
    let _running = host(&folder, kafka, &["--partitions=2"]);
    publish(&from, 0..100);
    await_counted(&to, 100);
    kafka.order("grow grown-in 5");
    publish(&from, 100..200);
    await_counted(&to, 200);
}
