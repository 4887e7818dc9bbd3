//! What is said before anything runs.

use super::{await_counted, between, host, publish};
use crate::harness::{Folder, Live, Service, assert_golden, repository};
use crate::kafka::{Topic, broker_with_rights};

#[test]
fn check_shows_stages_and_topics() {
    let folder = Folder::new();
    let file = repository().join("tests/fixtures/cluster/stages.yaml");
    let printed = folder.contextor(&["check", file.to_str().unwrap(), "--cluster"]).succeeded().stdout;
    assert_golden(&file.with_extension("txt"), &printed[printed.find("stage ").unwrap()..]);
}

#[test]
fn what_cannot_be_shared_is_refused_without_a_broker() {
    let folder = Folder::with_topology(
        "sources:
  disk: { file: in.csv }
  web: { http: { listen: 0 }, fields: { n: int } }
  short: { kafka: { brokers: 'localhost:1', topic: a, until: end }, fields: { n: int } }
sinks:
  log: { from: [disk, web, short], file: out.csv }",
    );
    folder.write("in.csv", "n\n1\n");
    for outcome in [folder.check(&["--cluster"]), folder.run(&["--cluster=localhost:1"])] {
        let outcome =
            outcome.exited_with(2).said("source `disk` cannot run on a cluster: `file` cannot be shared");
        outcome.said("source `web` cannot").said("it has an end").said("sink `log` cannot run on a cluster");
    }
    assert!(!folder.path("out.csv").exists());
    folder.run(&["--cluster=localhost:1", "--watch"]).exited_with(2).said("cannot be used with");
}

#[test]
fn no_source_or_sink_may_name_what_belongs_to_a_cluster() {
    let folder = Folder::with_topology(
        "sources:
  a: { kafka: { brokers: localhost, topic: contextor._pool.board }, fields: { n: int } }
  b: { kafka: { brokers: localhost, topic: t, group: contextor.x.y.changelog }, fields: { n: int } }
sinks:
  c: { from: [a, b], file: '-' }",
    );
    folder
        .check(&[])
        .exited_with(2)
        .said("`contextor._pool.board` cannot be a topic")
        .said("belong to clusters");
}

#[test]
fn topics_that_are_missing_or_do_not_fit_are_named() {
    let (kafka, from, to) = (Service::shared("kafka"), Topic::new("unfit-in", 2), Topic::new("unfit-out", 1));
    let yaml = between("unfit", &from, "use: count", &to);
    let elsewhere = Folder::with_topology(&yaml.replace("unfit-in", "unfit-none"));
    host(&elsewhere, kafka, &[]).wait().exited_with(1).said("topic `unfit-none` does not exist");
    kafka.create_topic("contextor.unfit.work.changelog", 6, &[]);
    let outcome = host(&Folder::with_topology(&yaml), kafka, &[]).wait().exited_with(1);
    outcome.said("its `cleanup.policy` is `delete`, and must be `compact`");
    kafka.order("delete contextor.unfit.work.changelog");
    kafka.create_topic("contextor.unfit.work.changelog", 5, &["cleanup.policy=compact"]);
    let outcome = host(&Folder::with_topology(&yaml), kafka, &[]).wait().exited_with(2);
    outcome.said("topic `contextor.unfit.work.changelog` has 5 partitions, and stage `work` has 6");
}

fn signed_in(folder: &Folder, kafka: &Service) -> Live {
    let mut command = folder.command(&["run", "topology.yaml", "--partitions=1", "--checkpoint-every=100ms"]);
    command.arg(format!("--cluster=127.0.0.1:{}", kafka.secure_port));
    command.arg(format!("--cluster-property=username={}", kafka.username));
    command.arg(format!("--cluster-property=tls.ca={}", kafka.ca));
    command.env("CONTEXTOR_CLUSTER_PASSWORD", &kafka.password);
    Live::start(command)
}

#[test]
fn a_cluster_signs_in_by_itself_and_says_which_sinks_it_cannot_commit() {
    let (kafka, from, to) =
        (Service::shared("kafka"), Topic::new("signed-in", 1), Topic::new("signed-out", 1));
    let yaml = between("signed", &from, "use: count", &to);
    let folder = Folder::with_topology(&format!("delivery: exactly-once\n{yaml}"));
    let run = signed_in(&folder, kafka);
    publish(&from, 0..100);
    await_counted(&to, 100);
    let outcome = run.stop().succeeded().said("`out` delivers at least once");
    assert!(!outcome.stderr.contains(&kafka.password));
}

#[test]
fn missing_rights_are_an_error_and_those_in_the_manual_are_enough() {
    let kafka = broker_with_rights();
    let [from, to] = ["in", "out"].map(|name| Topic::on(&kafka, name, 1, &[]));
    let folder = Folder::with_topology(&between("barred", &from, "use: count", &to));
    let outcome = signed_in(&folder, &kafka).wait().exited_with(1);
    outcome.said("topic `contextor.barred.charter`").said("authorization failed");

    for right in ["create topic", "read topic", "write topic", "read group", "write transaction"] {
        kafka.order(&format!("allow {right} contextor."));
    }
    // With the last of those, the broker has heard of the others.
    kafka.create_topic("later", 1, &[]);
    let _running = signed_in(&folder, &kafka);
    publish(&from, 0..100);
    await_counted(&to, 100);
}

#[test]
fn rows_wait_while_the_right_to_write_a_sinks_topic_is_revoked() {
    let kafka = broker_with_rights();
    for right in ["create topic", "read topic", "write topic", "read group", "write transaction"] {
        kafka.order(&format!("allow {right} contextor."));
    }
    kafka.order("allow read topic out");
    kafka.order("allow write topic out");
    let [from, to] = ["in", "out"].map(|name| Topic::on(&kafka, name, 1, &[]));
    // With the cluster's own credentials, the sink writes within the cluster's transactions.
    let yaml = between("revoked", &from, "use: count", &to).replace(&to.address(), &to.secure_address());
    let folder = Folder::with_topology(&yaml);
    let mut run = signed_in(&folder, &kafka);
    publish(&from, 0..100);
    await_counted(&to, 100);

    kafka.order("revoke write topic out");
    // Once it has this topic, the broker has heard of the change.
    kafka.create_topic("later", 1, &[]);
    publish(&from, 100..5000);
    let warning = run.await_said("goes back to its last commit");
    assert!(warning.contains("Topic authorization failed"), "{warning}");
    kafka.order("allow write topic out");
    await_counted(&to, 5000);
    run.stop().succeeded();
}
