//! Makes this version's files, once, as it is released.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::{count_on_cluster, reading, unpacked};
use crate::built_ins;
use crate::harness::{Folder, Server, Service, post, repository};

#[test]
#[ignore = "`make freeze` runs it"]
fn this_version() {
    fs::create_dir(destination("")).expect("a release is frozen only once");
    examples();
    every_built_in();
    plugins();
    server();
    cluster();
}

fn destination(archive: &str) -> PathBuf {
    repository().join("tests/releases").join(env!("CARGO_PKG_VERSION")).join(archive)
}

fn pack(folder: &Folder, archive: &str, what: &str) {
    let options = "--owner 0 --group 0 --numeric-owner --sort name";
    folder.shell(&format!("tar {options} -czf '{}' {what}", destination(archive).display())).succeeded();
}

/// The commands are tried on a copy, since they move the state on.
fn pack_with(folder: &Folder, archive: &str, commands: Vec<String>) {
    pack(folder, archive, "*");
    let copy = unpacked(&destination(archive));
    let printed = |command: String| json!([command, copy.shell(&command).succeeded().stdout]);
    folder.write("expected.json", json!(commands.into_iter().map(printed).collect::<Vec<_>>()).to_string());
    pack(folder, archive, "*");
}

/// Stops a run after so many rows, and gives the command that goes on, and fails if that starts afresh.
fn stopped(folder: &Folder, run: &str, state: &str, rows: usize) -> String {
    let run = format!("{run} --state state/{state}");
    folder.shell(&format!("{run} --stop-after {rows}")).succeeded().said("was stopped after");
    format!("{run} 2>log || cat log; grep -o 'Resuming from checkpoint' log")
}

fn examples() {
    let folder = Folder::new();
    let copy = format!("cp -r {}/topologies/{{*.yaml,data,parts,live}} .", repository().display());
    let names = folder.shell(&format!("{copy} && basename -s .yaml *.yaml")).succeeded().stdout;
    let mut commands =
        vec!["for file in live/*.yaml; do contextor check $file >/dev/null || exit; done".into()];
    for name in names.lines() {
        let writes_files = folder.read(&format!("{name}.yaml")).contains("${out}");
        let run = |out: &str| match writes_files {
            true => (
                format!("contextor run {name}.yaml --set out={out}/{name}"),
                format!(" && cat {out}/{name}/*"),
            ),
            false => (format!("contextor run {name}.yaml"), String::new()),
        };
        let ((whole, whole_files), (legs, legs_files)) = (run("whole"), run("legs"));
        commands.extend([whole + &whole_files, stopped(&folder, &legs, name, 2) + &legs_files]);
    }
    pack_with(&folder, "examples.tar.gz", commands);
}

fn every_built_in() {
    let folder = built_ins::folder_with_readings();
    let command = |(name, topology): (String, String)| {
        folder.write(&format!("{name}.yaml"), topology.replace("unused.csv", &format!("unused/{name}.csv")));
        stopped(&folder, &format!("contextor run {name}.yaml"), &name, 1350)
    };
    pack_with(&folder, "built-ins.tar.gz", built_ins::topologies().into_iter().map(command).collect());
}

fn plugins() {
    let folder = Folder::with_topology(
        "
plugins: [extra]
sources: { readings: { file: '${input}', format: csv, fields: { id: text, value: float, at: time }, key: id, time: at } }
nodes:
  smooth: { from: readings, use: moving-average, with: { field: value, count: 3 } }
  steps: { from: smooth, window: { size: 10s, slide: 5s }, use: largest-step, with: { field: average } }
sinks: { out: { from: steps, file: '-' } }",
    );
    let rows: String = (0..60)
        .map(|at| format!("{},{},{}\n", ["a", "b"][at % 2], at * at % 17, 1_767_225_600 + at))
        .collect();
    folder.install(&["moving-average", "largest-step"]).write("readings.csv", format!("id,value,at\n{rows}"));
    let (from_file, piped) =
        ("contextor run topology.yaml --set input=readings.csv", "contextor run topology.yaml --set input=-");
    folder.shell(&format!("cat readings.csv | {piped} --record recording")).succeeded();
    let replay = format!("{piped} --replay recording");
    pack_with(
        &folder,
        "plugins.tar.gz",
        vec![from_file.into(), stopped(&folder, from_file, "it", 33), replay],
    );
}

fn server() {
    let server = Server::start(&[]);
    server.install("moving-average");
    let (ada, _) = (server.user("ada", "editor"), server.user("bob", "viewer"));
    ada.api("PUT /api/secrets/pager", json!({ "value": "not a real one" })).done();
    ada.define("source", "posts", "{ http: { listen: 0 }, fields: { id: text, value: float }, key: id }")
        .succeeded();
    let port = server.port_of("posts");
    for count in [2, 3] {
        let topology = format!(
            "
sources: {{ readings: {{ source: posts }} }}
nodes: {{ smooth: {{ from: readings, use: moving-average, with: {{ field: value, count: {count} }} }} }}
sinks: {{ out: {{ from: smooth, file: smooth.jsonl }} }}"
        );
        ada.submit("smooth", &topology).succeeded();
    }
    ada.contextor("share smooth bob").succeeded();
    let send = |values: [u32; 2]| values.map(|value| assert_eq!(post(port, &reading(value)), Some(202)));
    send([1, 2]);
    ada.await_rows("smooth.jsonl", 2);
    ada.contextor("pause smooth").succeeded();
    send([3, 4]);
    server.stop();
    pack(server.folder.write("token", &ada.token), "server.tar.gz", "data token");
}

/// The broker's own files, since changelogs name offsets, which a copy of the messages would not keep.
fn cluster() {
    let folder = Folder::with_topology(
        "
name: kept
sources:
  rows: { kafka: { brokers: '${brokers}', topic: readings }, fields: { id: text, n: int, x: float }, key: id }
nodes: { work: { from: rows, use: count } }
sinks: { out: { from: work, kafka: { brokers: '${brokers}', topic: counts, key: id } } }",
    );
    let kafka = Service::start("kafka", &[]);
    kafka.create_topic("readings", 1, &[]);
    kafka.create_topic("counts", 1, &[]);
    count_on_cluster(&folder, &kafka, 0..100);
    kafka.stop();
    folder.shell(&format!("cp -r '{}' .", kafka.folder.join("data-1").display())).succeeded();
    pack(&folder, "cluster.tar.gz", "topology.yaml data-1");
}
