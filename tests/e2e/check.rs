//! Each bad topology in `tests/fixtures/check` lies beside what `check` says about it.

use std::fs;

use crate::harness::{Folder, assert_golden, repository};

const READINGS: &str = "id,value,timestamp\na,1.5,2026-01-01T00:00:00Z\n";

#[test]
fn every_fixture_gets_its_message_and_run_touches_nothing() {
    let fixtures =
        fs::read_dir(repository().join("tests/fixtures/check")).unwrap().map(|entry| entry.unwrap().path());
    let fixtures: Vec<_> = fixtures.filter(|file| file.extension().unwrap() == "yaml").collect();
    assert!(fixtures.len() > 10);
    for fixture in fixtures {
        let folder = Folder::new();
        folder
            .write("topology.yaml", fs::read(&fixture).unwrap())
            .write("readings.csv", READINGS)
            .write("out.csv", "precious");
        let checked = folder.check(&[]);
        assert_golden(&fixture.with_extension("txt"), &format!("{}{}", checked.stderr, checked.stdout));
        if fixture.file_name().unwrap().to_str().unwrap().starts_with("good-") {
            checked.succeeded();
        } else {
            assert_eq!(folder.run(&[]).exited_with(2).stderr, checked.exited_with(2).stderr);
        }
        assert_eq!(
            (folder.read("out.csv"), folder.read("readings.csv")),
            ("precious".into(), READINGS.into())
        );
    }
}

#[test]
fn a_wrong_command_exits_with_2() {
    let folder =
        Folder::with_topology("sources: { a: { simulate: {} } }\nsinks: { b: { from: a, file: b.csv } }");
    folder.contextor(&["check", "missing.yaml"]).exited_with(2).said("missing.yaml: cannot read");
    folder.run(&["--batch-rows", "0"]).exited_with(2);
    folder.run(&["--set", "oops"]).exited_with(2).said("NAME=VALUE");
    folder.check(&["--plugins", "nowhere"]).exited_with(2).said("nowhere");
    folder.contextor(&["plugins", "cusun"]).exited_with(2).said("Did you mean `cusum`?");
}

#[test]
fn a_sink_cannot_overwrite_a_source_by_another_name() {
    let folder = Folder::with_topology(
        "sources: { a: { file: data/in.csv } }\nsinks: { b: { from: a, file: \"${out}\" } }",
    );
    folder.write("data/in.csv", READINGS);
    std::os::unix::fs::symlink("data", folder.path("link")).unwrap();
    fs::hard_link(folder.path("data/in.csv"), folder.path("twin.csv")).unwrap();
    for spelling in ["out=./data/../data/in.csv", "out=link/in.csv", "out=twin.csv", "out=new/../data/in.csv"]
    {
        folder.run(&["--set", spelling]).exited_with(2).said("would overwrite");
    }
    assert_eq!(folder.read("data/in.csv"), READINGS);
}

#[test]
fn a_detector_is_warned_of_a_missing_key_or_time() {
    let said = |source: &str, node: &str| {
        let folder = Folder::with_topology(&format!(
            "sources: {{ in: {{ file: in.csv, {source} }} }}\n\
             nodes: {{ odd: {{ from: in, {node} }} }}\n\
             sinks: {{ out: {{ from: odd, file: '-' }} }}"
        ));
        folder.write("in.csv", "message_id,deviceId,x\n1,a,0.5\n").check(&[]).succeeded().stderr
    };
    let detector = "use: anomaly, with: { field: x }";
    assert!(said("", detector).contains("Give the source `key: deviceId`"), "{}", said("", detector));
    assert!(said("", "use: shewhart, with: { field: x }").contains("looks like"));
    assert!(said("key: deviceId", "use: forecast, with: { field: x }").contains("no event time"));
    let learning =
        |learn: &str| said("", &format!("use: multivariate, with: {{ fields: [x], learn: {learn} }}"));
    assert!(learning("1h").contains("no event time") && !learning("400").contains("no event time"));
    let meant = format!("key: [], {detector}");
    for (source, node) in [("key: deviceId", detector), ("", &meant), ("", "use: count")] {
        assert!(!said(source, node).contains("looks like"), "{source} {node}");
    }
}
