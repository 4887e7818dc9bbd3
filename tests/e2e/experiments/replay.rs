use std::fs;
use std::net::TcpListener;
use std::time::Instant;

use serde_json::json;

use crate::harness::{Database, Folder, Outcome, Reading, System, WAYS_TO_RUN, column, post};
use crate::kafka::Topic;

const RECORD: &[&str] = &["--record", "tapes", "--no-state"];

fn replay(folder: &Folder, options: &[&str]) -> Outcome {
    folder.run(&[&["--replay", "tapes"], options].concat())
}

/// Its results depend on nothing but arrivals: timers, windows by arrival, and a merge of two live sources.
const TIMED: &str = "
vars: { after: 300ms, field: n }
sources:
  left: { http: { listen: 0 }, fields: { id: text, n: { type: int, from: '${field}' } }, key: id }
  right: { file: '-', format: json, fields: { id: text, n: int }, key: id }
nodes:
  both: { from: [left, right], use: count }
  silent: { from: both, use: silence, with: { after: '${after}' } }
  tenths: { from: both, window: { size: 100ms }, use: aggregate, with: { field: n, functions: [sum] } }
sinks:
  screen: { from: silent, file: '-', format: json }
  merged: { from: both, file: merged.jsonl }
  sums: { from: tenths, file: sums.jsonl }
  bad: { from: right.rejects, file: bad.jsonl }
";

/// With all that the live run printed.
fn recorded() -> (Folder, String) {
    let folder = Folder::with_topology(TIMED);
    let mut run = folder.start(RECORD);
    run.send("{\"id\":\"a\",\"n\":0}\n");
    let port = run.listening_port();
    let mut printed = run.line() + "\n";
    for n in 1..4 {
        post(port, &json!({ "id": "a", "n": n, "other": -n }).to_string()).unwrap();
        run.send(&format!("{{\"id\":\"b\",\"n\":{n}}}\nnonsense\n"));
        (0..if n == 1 { 3 } else { 4 }).for_each(|_| printed += &(run.line() + "\n"));
    }
    let rest = run.stop().succeeded().stdout;
    (folder, printed + &rest)
}

#[test]
fn a_replay_gives_what_the_live_run_gave_however_it_is_run_and_at_any_speed() {
    let (folder, printed) = recorded();
    let files =
        |within: &str| ["merged", "sums", "bad"].map(|name| folder.read(&format!("{within}{name}.jsonl")));
    let live = files("");
    assert_eq!([&printed, &live[0], &live[2]].map(|text| text.lines().count()), [12, 7, 3]);
    for options in WAYS_TO_RUN.into_iter().chain([&["--speed", "4"][..]]) {
        assert_eq!(
            (replay(&folder, &[options, &["--out", "again"]].concat()).succeeded().stdout, files("again/")),
            (printed.clone(), live.clone()),
            "{options:?}"
        );
    }

    // Four silences were waited out.
    let began = Instant::now();
    assert_eq!(replay(&folder, &["--speed", "0.5"]).succeeded().stdout, printed);
    assert!(began.elapsed().as_millis() >= 2400);
}

#[test]
fn a_replay_writes_only_where_it_is_told_to() {
    let folder = Folder::with_topology(
        "vars: { run: live }\n\
         sources: { rows: { http: { listen: 0 }, fields: { n: int } } }\n\
         sinks: { fixed: { from: rows, file: fixed.jsonl }, named: { from: rows, file: 'out/${run}.jsonl' } }",
    );
    let mut run = folder.start(&["--record", "tapes"]);
    post(run.listening_port(), r#"{"n": 1}"#).unwrap();
    run.stop().succeeded();
    let live = ["fixed.jsonl", "out/live.jsonl"];
    live.iter().for_each(|file| _ = folder.write(file, "precious"));
    replay(&folder, &[]).succeeded().said("only counts the rows for `fixed`, `named`").said("`--out DIR`");
    for options in [["--set", "run=live"], ["--out", "."], ["--set", "run=trial"], ["--out", "again"]] {
        replay(&folder, &options).succeeded();
    }
    assert_eq!(live.map(|file| folder.read(file)), ["precious"; 2]);
    for file in ["out/trial.jsonl", "again/fixed.jsonl", "again/out/live.jsonl"] {
        assert_eq!(folder.json_lines(file), [json!({ "n": 1 })]);
    }
}

#[test]
fn another_version_has_its_own_timers_and_reads_other_parts_of_the_messages() {
    let (folder, _) = recorded();
    assert_eq!(replay(&folder, &["--set", "after=1h"]).succeeded().stdout, "");
    let shown = replay(&folder, &["--set", "field=other", "--show", "left"]).succeeded().json_lines();
    assert_eq!(column(&shown, "n"), json!([-1, -2, -3]));

    let swept =
        "contextor sweep topology.yaml --replay tapes --vary after=300ms,1h --signals silent --format json";
    assert_eq!(column(&folder.shell(swept).succeeded().json_lines(), "signals"), json!([7, 0]));

    for (old, new, message) in [
        (
            "fields: { id: text, n: int }",
            "fields: { id: text, n: float }",
            "the recording of `right` has no field `n: float`",
        ),
        ("left", "west", "the recording has no source `west`"),
        ("http: { listen: 0 }", "file: a.csv", "`left` was recorded as messages"),
    ] {
        folder.write("topology.yaml", TIMED.replace(old, new));
        replay(&folder, &[]).exited_with(2).said(message);
    }
}

#[test]
fn kafka_is_recorded_whole_and_a_replay_reaches_no_broker() {
    let topic = Topic::new("recorded", 1);
    topic.publish(&["-K|", "-H", "site=old", "-H", "site=north"], "k1|{\"n\":1}\nk2|{\"n\":2}\n");
    topic.publish(&["-K|", "-Z"], "gone|\n");
    let topology = |address: &str, fields: &str| {
        format!(
            "sources: {{ in: {{ kafka: {{ {address}, until: end }}, fields: {{ {fields} }} }} }}\n\
             sinks: {{ out: {{ from: in, kafka: {{ {} }}, delivery: at-least-once }} }}",
            address.replace("recorded", "recorded-copy")
        )
    };
    let _copy = Topic::new("recorded-copy", 1);
    let folder = Folder::with_topology(&topology(&topic.address(), "n: int"));
    folder.run(RECORD).succeeded();

    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("brokers: '{}', topic: recorded", broker.local_addr().unwrap());
    let fields = "k: { type: text, from: $key }, site: { type: text, from: '$header[site]' }, at: { type: int, from: $offset }";
    folder.write("topology.yaml", topology(&address, fields));
    replay(&folder, &[]).succeeded().said("only counts the rows for `out`").said("tombstone");
    let shown = replay(&folder, &["--show", "out"]).succeeded().json_lines();
    assert_eq!(
        shown,
        [json!({ "k": "k1", "site": "north", "at": 0 }), json!({ "k": "k2", "site": "north", "at": 1 })]
    );
    broker.set_nonblocking(true).unwrap();
    assert!(broker.accept().is_err());
}

#[test]
fn a_history_is_recorded_as_rows_and_a_killed_run_leaves_a_recording() {
    let database = Database::on(System::Sqlite, None, "recorded");
    let reading = |n: i64| Reading { id: "a", at: crate::databases::START + n * 1000, value: Some(1.0), n };
    database.create("readings", &(0..100).map(reading).collect::<Vec<_>>());
    let folder = Folder::with_topology(&format!(
        "vars: {{ size: 1h }}
sources: {{ in: {{ http: {{ listen: 0 }}, {}, history: {{ {} }} }} }}
nodes: {{ all: {{ from: in, window: {{ size: '${{size}}' }}, use: aggregate, with: {{ field: value, functions: [count] }} }} }}
sinks: {{ out: {{ from: all, file: '-', format: json }} }}",
        crate::databases::FIELDS,
        database.connector("readings", "")
    ));
    let mut run = folder.start(RECORD);
    let port = run.listening_port();
    [99, 100, 7200].iter().for_each(|n| _ = post(port, &reading(*n).json().to_string()).unwrap());
    assert_eq!(run.row()["value_count"], 101);
    run.kill();
    drop(database);
    let counts = replay(&folder, &["--set", "size=50s"]).succeeded().json_lines();
    assert_eq!(column(&counts, "value_count"), json!([50, 50, 1, 1]));
}

#[test]
fn a_recording_goes_on_across_a_swap() {
    let topology = |fields| {
        format!(
            "sources: {{ in: {{ http: {{ listen: 0 }}, fields: {{ {fields} }} }} }}\nsinks: {{ out: {{ from: in, file: '-', format: json }} }}"
        )
    };
    let folder = Folder::with_topology(&topology("n: int"));
    let mut run = folder.start(&["--record", "tapes", "--watch"]);
    post(run.listening_port(), r#"{"n": 1}"#).unwrap();
    run.row();
    folder.write(
        "topology.yaml",
        topology("n: int")
            .replace("} } }\n", "} }, more: { http: { listen: 0 }, fields: { n: int } } }\n")
            .replace("from: in", "from: [in, more]"),
    );
    post(run.listening_port(), r#"{"n": 2}"#).unwrap();
    assert_eq!(run.row()["n"], 2);
    run.stop().succeeded();
    assert_eq!(column(&replay(&folder, &[]).succeeded().json_lines(), "n"), json!([1, 2]));
}

#[test]
fn what_cannot_be_recorded_or_replayed_is_refused() {
    let folder = Folder::with_topology(
        "vars: { in: '-' }\nsources: { in: { file: '${in}' } }\nsinks: { out: { from: in, file: '-', format: csv } }",
    );
    let command = ["run", "topology.yaml", "--record", "tapes"];
    let printed = folder.contextor_given("n,name\n1,é\n2,\n", &command).succeeded().stdout;
    assert_eq!(replay(&folder, &[]).succeeded().stdout, printed);
    folder.contextor_given("n\n1\n", &command).exited_with(2).said("cannot record in tapes: it is not empty");
    folder
        .write("a.csv", "n\n1\n")
        .run(&["--record", "b", "--set", "in=a.csv"])
        .exited_with(2)
        .said("nothing to record");
    folder.run(&["--replay", "."]).exited_with(2).said("there is no tape in it");
    replay(&folder, &["--state", "state"]).exited_with(2).said("cannot be used with");
    replay(&folder, &["--speed", "0"]).exited_with(2).said("expected a number");
    replay(&folder, &["--show", "inn"]).exited_with(2).said("Did you mean `in`?");

    let whole = fs::read(folder.path("tapes/1.tape")).unwrap();
    assert!(whole.starts_with(b"CXTAPE01"));
    folder.write("tapes/1.tape", &whole[..whole.len() - 3]);
    assert_eq!(replay(&folder, &[]).succeeded().stdout, printed);
    let mut damaged = whole.clone();
    damaged[whole.len() - 2] ^= 1;
    folder.write("tapes/1.tape", damaged);
    replay(&folder, &[]).exited_with(1).said("1.tape is damaged at byte");
}
