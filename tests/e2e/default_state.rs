//! A run on live input keeps state without being told to.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Folder, Live, Outcome, Service, binary, column, post, wait_until};

const ALARMS: &str = "
vars: { limit: 10, out: alarms }
sources: { rows: { http: { listen: 0 }, fields: { id: text, room: text, value: float }, key: id } }
nodes:
  seen: { from: rows, use: count }
  high: { from: seen, use: filter, with: { where: 'value > ${limit}' } }
sinks: { log: { from: high, file: '${out}.csv' } }
";

fn lines(folder: &Folder, file: &str) -> Vec<String> {
    std::fs::read_to_string(folder.path(file)).unwrap_or_default().lines().map(String::from).collect()
}

/// One run that gets one reading, and writes it to `file`.
fn one_reading(folder: &Folder, options: &[&str], file: &str) -> Outcome {
    let mut run = folder.start(options);
    let port = run.listening_port();
    let before = lines(folder, file).len().max(1);
    assert_eq!(post(port, r#"{"id": "a", "room": "r", "value": 50}"#), Some(202));
    wait_until("the reading is written", || lines(folder, file).len() > before);
    run.stop().succeeded()
}

fn counts(folder: &Folder, file: &str) -> Vec<String> {
    lines(folder, file)[1..].iter().map(|line| line.rsplit(',').next().unwrap().into()).collect()
}

fn edit(folder: &Folder, old: &str, new: &str) {
    folder.write("topology.yaml", folder.read("topology.yaml").replace(old, new));
}

fn state_folders(folder: &Folder) -> Vec<std::path::PathBuf> {
    let entries = folder.path("state-home/contextor").read_dir().into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_run_on_mqtt_keeps_the_results_the_alarms_and_what_came_meanwhile() {
    let broker = Service::shared("mosquitto");
    let folder = Folder::with_topology(&format!(
        "sources: {{ rows: {{ mqtt: {{ url: 'mqtt://{}', topic: default-state }}, fields: {{ id: text, value: float }}, key: id }} }}\n\
         nodes: {{ hot: {{ from: rows, use: alarm, with: {{ raise: 'value > 10' }} }} }}\n\
         sinks: {{ log: {{ from: hot, file: alarms.jsonl }} }}",
        broker.address
    ));
    let publish = |value: i64| {
        let line = format!(
            "mosquitto_pub -p {} -q 1 -t default-state -m '{}'",
            broker.port,
            json!({ "id": "a", "value": value })
        );
        folder.shell(&line).succeeded()
    };
    let mut run = folder.start(&[]);
    assert!(run.await_said("keeping state in").contains("state-home/contextor/topology-"));
    run.await_said("is subscribed");
    publish(20);
    wait_until("the alarm is raised", || lines(&folder, "alarms.jsonl").len() == 1);
    run.stop().succeeded();

    publish(30);
    publish(5);
    let run = folder.start(&[]);
    wait_until("the alarm has changed again", || lines(&folder, "alarms.jsonl").len() >= 2);
    run.stop().succeeded().said("Resuming from checkpoint");
    assert_eq!(column(&folder.json_lines("alarms.jsonl"), "value"), json!([20.0, 5.0]));
    assert_eq!(state_folders(&folder)[0].metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn files_pipes_and_simulations_keep_none() {
    let sink = "sinks: { out: { from: rows, file: out.csv } }";
    for source in
        ["file: in.csv", "file: '-', follow: true, fields: { n: int }", "simulate: { rate: 1000, rows: 1 }"]
    {
        let folder = Folder::with_topology(&format!("sources: {{ rows: {{ {source} }} }}\n{sink}"));
        folder.write("in.csv", "n\n1\n");
        for _ in 0..2 {
            folder.contextor_given("n\n1\n", &["run", "topology.yaml"]).succeeded();
            assert_eq!(lines(&folder, "out.csv").len(), 2, "{source}");
        }
        assert!(state_folders(&folder).is_empty());
        folder.run(&["--reset", "out"]).exited_with(2).said("keeps no state");
    }
}

#[test]
fn without_state_the_results_are_still_added_to() {
    let folder = Folder::with_topology(ALARMS);
    for _ in 0..2 {
        one_reading(&folder, &["--no-state"], "alarms.csv");
    }
    assert!(state_folders(&folder).is_empty());
    one_reading(&folder, &[], "alarms.csv").said("Starting afresh");
    assert_eq!(counts(&folder, "alarms.csv"), ["1", "1", "1"]);
}

#[test]
fn the_folder_follows_edits_and_thresholds_but_other_ends_get_their_own() {
    let folder = Folder::with_topology(ALARMS);
    one_reading(&folder, &[], "alarms.csv");
    one_reading(&folder, &["--set", "limit=20"], "alarms.csv");
    one_reading(&folder, &["--set", "out=other"], "other.csv");
    edit(&folder, "sinks: {", "sinks: { all: { from: rows, file: '${out}.jsonl' },");
    one_reading(&folder, &["--set", "out=other"], "other.csv");
    one_reading(&folder, &[], "alarms.csv");
    assert_eq!(counts(&folder, "alarms.csv"), ["1", "2", "3"]);
    assert_eq!(counts(&folder, "other.csv"), ["1", "2"]);
    assert_eq!(state_folders(&folder).len(), 2);
}

#[test]
fn the_folder_goes_by_the_environment_in_addresses_and_by_nothing_that_is_found_there() {
    let folder = Folder::with_topology(
        "vars: { site: '${env.SITE}' }\n\
         sources: { rows: { file: '${site}/*.csv', follow: true, fields: { n: int } } }\n\
         sinks: { log: { from: rows, file: 'out-${site}.csv' } }",
    );
    let day = |site: &str, n: usize, topology: &str, output: &str| {
        folder.write(&format!("{site}/{n}.csv"), format!("n\n{n}\n"));
        let mut command = folder.command(&["run", topology]);
        command.env("SITE", site);
        let (run, output) = (Live::start(command), format!("{output}-{site}.csv"));
        wait_until("the new file is read", || lines(&folder, &output).contains(&n.to_string()));
        run.stop().succeeded();
        lines(&folder, &output)[1..].to_vec()
    };
    day("a", 1, "topology.yaml", "out");
    assert_eq!(day("a", 2, folder.path("topology.yaml").to_str().unwrap(), "out"), ["1", "2"]);
    assert_eq!(day("b", 11, "topology.yaml", "out"), ["11"]);
    edit(&folder, "out-", "new-");
    assert_eq!(day("b", 12, "topology.yaml", "new"), ["12"]);
    assert_eq!(day("a", 3, "topology.yaml", "new"), ["3"]);

    edit(&folder, "${site}", "a");
    edit(&folder, "${env.SITE}", "none");
    folder.run(&[]).exited_with(1).said("it could be in").said("--state DIR");
}

/// The node's key changes, and so do the columns of the file.
fn unfit() -> Folder {
    let folder = Folder::with_topology(ALARMS);
    one_reading(&folder, &[], "alarms.csv");
    edit(&folder, "key: id", "key: room");
    edit(&folder, "value: float", "value: float, spare: int");
    folder
}

#[test]
fn state_that_does_not_fit_is_refused_with_the_one_command_that_goes_on() {
    let folder = unfit();
    let refused = folder.run(&[]).exited_with(2).said("its key was").said("has other columns");
    let command = refused.stderr.lines().last().unwrap().trim();
    assert_eq!(command, format!("{} run topology.yaml --reset seen --reset log", binary().display()));
    one_reading(&folder, &["--reset", "seen", "--reset", "log"], "alarms.csv");
    assert_eq!(lines(&folder, "alarms.csv"), ["id,room,value,spare,count", "a,r,50.0,,1"]);
    assert_eq!(counts(&folder, "alarms~1.csv"), ["1"]);
}

/// Runs it on a terminal of its own. Its input is typed there.
fn on_terminal(folder: &Folder) -> Live {
    let script = "
import os, pty, sys, threading
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], [sys.argv[1], 'run', 'topology.yaml'])
def show():
    try:
        while True:
            print(os.read(terminal, 4096).decode(), file=sys.stderr, flush=True)
    except OSError:
        pass
threading.Thread(target=show, daemon=True).start()
for line in sys.stdin:
    os.write(terminal, line.encode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
";
    let mut command = folder.program("python3");
    command.args(["-c", script]).arg(binary()).env("TERM", "dumb");
    Live::start(command)
}

#[test]
fn on_a_terminal_it_asks() {
    let folder = unfit();
    let mut run = on_terminal(&folder);
    run.await_said("Start `seen`, `log` afresh");
    run.send("\n");
    run.finish().exited_with(2);
    assert_eq!(counts(&folder, "alarms.csv"), ["1"]);

    let mut run = on_terminal(&folder);
    run.await_said("[y/N]");
    run.send("y\n");
    run.await_said("is listening");
    run.send("\u{3}");
    run.finish().succeeded();
    assert_eq!(lines(&folder, "alarms.csv"), ["id,room,value,spare,count"]);
}

#[test]
fn closing_its_terminal_stops_a_run_cleanly() {
    let script = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], [sys.argv[1], 'run', 'topology.yaml'])
shown = b''
while b'connected' not in shown:
    shown += os.read(terminal, 4096)
os.close(terminal)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
";
    let folder = Folder::with_topology(ALARMS);
    let mut command = folder.program("python3");
    command.args(["-c", script]).arg(binary()).env("TERM", "xterm");
    Live::start(command).wait().succeeded();
}

#[test]
fn a_run_outlives_a_hangup_and_the_rotation_of_its_file() {
    let folder = Folder::with_topology(ALARMS);
    let mut run = folder.start(&[]);
    let port = run.listening_port();
    for round in ["1", "2"] {
        post(port, r#"{"id": "a", "value": 50}"#).unwrap();
        wait_until("the reading is written", || lines(&folder, "alarms.csv").len() == 2);
        assert_eq!(counts(&folder, "alarms.csv"), [round]);
        folder.shell(&format!("mv alarms.csv {round}.csv && gzip {round}.csv")).succeeded();
        run.signal("HUP");
    }
    run.stop().succeeded();
}

#[test]
fn a_reader_that_goes_away_ends_it_quietly() {
    let folder = Folder::with_topology(
        "sources: { rows: { file: in.csv, follow: true } }\nsinks: { out: { from: rows, file: '-', format: json } }",
    );
    folder.write("in.csv", (0..100_000).fold("n\n".to_owned(), |csv, n| csv + &format!("{n}\n")));
    let outcome = folder.shell("contextor run topology.yaml | head -1").succeeded();
    assert_eq!(outcome.json_lines(), [json!({ "n": 0.0 })]);
    assert!(!outcome.stderr.contains("error"), "{}", outcome.stderr);
}
