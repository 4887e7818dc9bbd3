//! What each release wrote and accepted, from `tests/releases`. Those files never change: if a test here fails, mend
//! the product.

mod freeze;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cluster::{await_counted, host, publish};
use crate::harness::{
    ANY_LOCAL_PORT, Client, Folder, Server, Service, assert_same_text, column, post, repository,
};
use crate::kafka::Topic;

fn releases() -> Vec<PathBuf> {
    let all = fs::read_dir(repository().join("tests/releases")).unwrap().map(|entry| entry.unwrap().path());
    let all: Vec<_> = all.collect();
    assert!(!all.is_empty());
    all
}

fn unpacked(archive: &Path) -> Folder {
    let folder = Folder::new();
    folder.shell(&format!("tar -xzf '{}'", archive.display())).succeeded();
    folder
}

/// `expected.json` has shell commands, each with what it printed.
fn repeats_its_commands(archive: &str) {
    for release in releases() {
        let folder = unpacked(&release.join(archive));
        let commands: Vec<(String, String)> = serde_json::from_str(&folder.read("expected.json")).unwrap();
        assert!(!commands.is_empty());
        for (command, printed) in commands {
            let what = format!("`{command}` of {}", release.display());
            assert_same_text(&printed, &folder.shell(&command).succeeded().stdout, &what);
        }
    }
}

#[test]
fn their_examples_run_and_resume_as_they_did() {
    repeats_its_commands("examples.tar.gz");
}

#[test]
fn every_built_in_goes_on_from_the_state_that_they_saved() {
    repeats_its_commands("built-ins.tar.gz");
}

#[test]
fn their_built_plugins_run_and_their_recordings_replay() {
    repeats_its_commands("plugins.tar.gz");
}

#[test]
fn their_servers_data_opens_whole() {
    for release in releases() {
        let server = Server::in_folder(unpacked(&release.join("server.tar.gz")), &ANY_LOCAL_PORT);
        let ada = Client { server: &server, token: server.folder.read("token") };
        let port = server.port_of_stored("posts");
        assert_eq!(ada.status("smooth")["state"], "paused");
        assert!(ada.get("/api/secrets").to_string().contains("pager"));
        ada.contextor("revisions smooth 1").succeeded().printed("count: 2");
        server.login("bob").contextor("status ada/smooth").succeeded();

        // Two rows are in the plugin's state and in the file, and two wait in the spool.
        ada.contextor("resume smooth").succeeded();
        assert_eq!(post(port, &reading(5)), Some(202));
        let averages: Value = column(&ada.await_rows("smooth.jsonl", 5), "average");
        assert_eq!(averages, json!([1.0, 1.5, 2.0, 3.0, 4.0]));
    }
}

#[test]
fn their_clusters_go_on_from_their_topics() {
    for release in releases() {
        let folder = unpacked(&release.join("cluster.tar.gz"));
        let kafka = Service::stopped("kafka", &["log.retention.ms=-1"]);
        let storage = kafka.folder.join("data-1");
        folder.shell(&format!("rm -rf '{0}' && mv data-1 '{0}'", storage.display())).succeeded();
        kafka.start_again();

        // With the first hundred rows gone, only the changelogs can know their counts.
        kafka.order("trim readings 100");
        count_on_cluster(&folder, &kafka, 100..200);
    }
}

fn count_on_cluster(folder: &Folder, kafka: &Service, numbers: Range<i64>) {
    let running = host(folder, kafka, &["--partitions=2", "--set", &format!("brokers={}", kafka.address)]);
    publish(&Topic::existing(kafka, "readings"), numbers.clone());
    await_counted(&Topic::existing(kafka, "counts"), numbers.end);
    running.stop().succeeded();
}

fn reading(value: u32) -> String {
    json!({ "id": "a", "value": value }).to_string()
}
