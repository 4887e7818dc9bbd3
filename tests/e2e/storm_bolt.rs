//! `contextor storm-bolt`, against Storm's multi-language protocol.

mod cluster;
mod shell;

use serde_json::{Value, json};

use self::shell::{Shell, framed, launch, tuple};
use crate::harness::{Folder, Live};

const HEARTBEAT: &str = r#"{"id":"9","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}"#;

const WORDS: &str = "
sources:
  lines: { file: '-', fields: { n: int, text: text } }
nodes:
  words: { from: lines, use: split, with: { field: text } }
  long: { from: words, use: filter, with: { where: \"text <> 'a'\" } }
sinks:
  out: { from: long, file: '-' }
";

fn inputs(streams: Value) -> Value {
    json!({ "source->stream->fields": streams })
}

#[test]
fn emits_are_anchored_to_their_cause_and_come_before_its_ack() {
    let folder = Folder::with_topology(WORDS);
    let mut shell = Shell::start(&folder, json!({}), &[]);
    shell.send("-1", "spout/default", json!([1, "one \"two\""]));
    shell.live.send(&(framed("[3, 4]") + &framed(HEARTBEAT)));
    shell.send("2", "spout/default", json!([2, "a"]));
    shell.send("tick", "__system/__tick", json!([5]));
    shell.send("3", "other/extra", "[\n3,\n\"end\"\n]");
    let expected = json!([[["-1"], [1, "one"]], [["-1"], [1, "\"two\""]], [["3"], [3, "end"]]]);
    assert_eq!(shell.settle().emits("default"), expected);
    assert_eq!((shell.all("ack").count(), shell.all("sync").count()), (4, 1));
    shell.logged(r#"declarer.declareStream("default", new Fields("n", "text"));"#);
    assert_eq!(shell.finish().succeeded().printed("finished in").stderr, "");
}

#[test]
fn values_are_found_by_name_and_what_cannot_be_read_is_logged_and_acked() {
    let folder = Folder::with_topology(
        "
sources:
  readings:
    mqtt: { url: 'mqtt://127.0.0.1:1', topic: 'a/+' }
    fields: { id: { type: text, from: '$topic[1]' }, heat: { type: float, from: 'body.t[1]' }, at: time }
    time: at
sinks:
  out: { from: readings, file: out.csv }",
    );
    let streams = json!({ "a": { "default": ["At", "body", "id"] }, "b": { "default": ["word"] } });
    let mut shell = Shell::start(&folder, inputs(streams), &[]);
    shell.send("warm", "a/default", json!([1_700_000_000, { "t": [0, "warm"] }, "x"]));
    shell.send("1", "a/default", json!([1_700_000_000_000_i64, { "t": [0, 2.5] }, "x"]));
    shell.send("timeless", "a/default", json!([null, {}, "x"]));
    shell.send("short", "a/default", json!([]));
    shell.send("foreign", "b/default", json!(["word"]));
    shell.send("2", "a/default", r#"[1700000000,{"t":[0,NaN]},"y"]"#);
    let at = "2023-11-14T22:13:20Z";
    assert_eq!(shell.settle().emits("default"), json!([[["1"], ["x", 2.5, at]], [["2"], ["y", null, at]]]));
    assert_eq!(shell.all("ack").count(), 6);
    for reason in ["`warm` is not a number", "has no time", "it has 0 values", "but the stream has `word`"] {
        shell.logged(reason);
    }
    shell.finish().succeeded();
    assert!(!folder.path("out.csv").exists());
}

#[test]
fn several_sources_and_sinks_go_by_their_names() {
    let folder = Folder::with_topology(
        "
sources:
  left: { file: left.csv }
  right: { file: absent.csv, fields: { n: int } }
nodes:
  odd: { from: [left, right], use: filter, with: { where: n % 2 = 1 } }
sinks:
  odds: { from: odd, file: odds.csv }
  rights: { from: right, file: rights.csv }",
    );
    folder.write("left.csv", "n\n77\n");
    let mut shell = Shell::start(&folder, json!({}), &["--threads", "2"]);
    shell.send("stray", "nobody/default", json!([1]));
    let mut expected = (Vec::new(), Vec::new());
    for n in 0..3000 {
        shell.send(&n.to_string(), if n % 3 == 0 { "left/right" } else { "left/default" }, json!([n]));
        let emit = json!([[n.to_string()], [n]]);
        expected.0.extend((n % 2 == 1).then(|| emit.clone()));
        expected.1.extend((n % 3 == 0).then_some(emit));
        if n % 300 == 0 {
            shell.settle();
        }
    }
    let mut odds = shell.settle().emits("odds").as_array().unwrap().clone();
    odds.sort_by_key(|emit| emit[1][0].as_i64());
    assert_eq!((json!(odds), shell.emits("rights")), (json!(expected.0), json!(expected.1)));
    shell.logged("the tuples of nobody/default are acknowledged and dropped");
}

#[test]
fn a_window_is_anchored_to_the_tuple_that_closed_it_and_holds_no_ack_back() {
    let folder = Folder::with_topology(
        "
sources:
  readings: { file: '-', fields: { at: time, n: int }, time: at }
nodes:
  sums: { from: readings, window: { size: 1h }, use: aggregate, with: { field: n, functions: [sum], as: sum } }
  brief: { from: sums, use: select, with: { keep: [sum] } }
sinks:
  out: { from: brief, file: '-' }",
    );
    let mut shell = Shell::start(&folder, json!({}), &[]);
    shell.send("1", "spout/default", json!(["2024-01-01T00:10:00Z", 1]));
    shell.send("2", "spout/default", json!(["2024-01-01T00:20:00Z", 2]));
    assert_eq!(shell.settle().emits("default"), json!([]));
    shell.send("3", "spout/default", json!(["2024-01-01T01:10:00Z", 4]));
    assert_eq!(shell.settle().emits("default"), json!([[["3"], [3]]]));
    shell.finish().succeeded().printed(r#""anchors":[],"need_task_ids":false,"tuple":[4]"#);
}

#[test]
fn acks_wait_for_rows_in_buffers_but_not_for_dropped_ones() {
    let folder = Folder::with_topology(
        "
sources:
  numbers: { file: '-', fields: { n: int } }
nodes:
  spread: { from: [{ node: numbers, grouping: shuffle }], parallelism: 3, use: pass }
sinks:
  kept: { from: [{ node: spread, buffer: { size: 2, overflow: spill } }], file: kept.csv }
  some: { from: [{ node: spread.input, buffer: { size: 2, overflow: drop-head } }], file: some.csv }",
    );
    let mut shell = Shell::start(&folder, json!({}), &["--threads", "2"]);
    (0..5000).for_each(|n| shell.send(&n.to_string(), "spout/default", json!([n])));
    let expected: Vec<Value> = (0..5000).map(|n| json!([[n.to_string()], [n]])).collect();
    assert_eq!(shell.settle().emits("kept"), json!(expected));
    let some = shell.emits("some").as_array().unwrap().clone();
    assert!(some.iter().all(|emit| *emit == expected[emit[1][0].as_u64().unwrap() as usize]));
    assert_eq!((some.last(), shell.all("ack").count()), (expected.last(), 5000));
}

#[test]
fn timers_fire_without_tuples_or_ticks() {
    let folder = Folder::with_topology(
        "
sources:
  readings: { file: '-', fields: { id: text }, key: id }
nodes:
  quiet: { from: readings, use: silence, with: { after: 100ms } }
sinks:
  out: { from: quiet, file: '-' }",
    );
    let mut shell = Shell::start(&folder, json!({}), &[]);
    shell.send("1", "spout/default", json!(["boiler"]));
    assert_eq!(shell.until("emit")["tuple"][0], "boiler");
    assert_eq!(shell.settle().all("ack").count(), 1);
}

fn stuck_on_13(settings: &str, timeout: &str) -> (Folder, Shell) {
    let folder = Folder::with_topology(&format!(
        "
sources:
  numbers: {{ file: '-', fields: {{ n: int, padding: text }} }}
nodes:
  odd: {{ from: numbers, use: misbehave, {settings} }}
sinks:
  out: {{ from: odd, file: '-' }}"
    ));
    folder.install(&["misbehave"]);
    let shell = Shell::start(&folder, json!({}), &["--plugins", "extra", "--plugin-timeout", timeout]);
    (folder, shell)
}

#[test]
fn a_busy_bolt_answers_heartbeats_and_a_full_one_syncs_unasked() {
    let (_folder, mut shell) = stuck_on_13("with: { field: n, by: looping }", "600");
    shell.send("13", "spout/default", json!([13, ""]));
    for _ in 0..3 {
        shell.live.send(&framed(HEARTBEAT));
        shell.until("sync");
    }
    // With the first, as many as it takes in hand.
    let flood: String = (1..16_384).map(|id| tuple(&format!("f{id}"), "spout/default", "[1,\"\"]")).collect();
    shell.live.send(&flood);
    shell.until("sync");
    assert_eq!(shell.all("ack").count(), 0);
}

#[test]
fn a_failed_run_reports_its_error_and_fails_what_is_in_hand() {
    let (_folder, mut shell) = stuck_on_13("on_error: fail, with: { field: n, by: failing }", "10");
    shell.send("12", "spout/default", json!([12, ""]));
    shell.settle().send("13", "spout/default", json!([13, ""]));
    assert!(shell.until("error")["msg"].as_str().unwrap().contains("13 is unlucky"));
    assert_eq!(shell.until("fail")["id"], "13");
    shell.live.wait().exited_with(1).said("13 is unlucky");
}

#[test]
fn invalid_input_ends_the_run_after_what_came_before_it() {
    let folder = Folder::with_topology(WORDS);
    for (text, reason) in [
        (framed("hello"), "neither a tuple nor a list of task ids"),
        (framed(r#"{"id": "2", "tuple": [1"#), "ends too soon"),
        (framed(r#"{"tuple": []}"#), "no `id`"),
        (framed(r#"{"id": "2", "tuple": 5}"#), "no `tuple`"),
        (HEARTBEAT.into(), "ends before its line `end`"),
    ] {
        let mut shell = Shell::start(&folder, json!({}), &[]);
        shell.send("1", "spout/default", json!([1, "word"]));
        shell.live.send(&text);
        let outcome = shell.finish().exited_with(1).said("message 3 breaks").said(reason);
        outcome.printed(r#"{"command":"ack","id":"1"}"#).printed(r#"{"command":"error""#);
    }
    let mut live = Live::start(folder.command(&["storm-bolt", "topology.yaml"]));
    live.send(&framed(HEARTBEAT));
    assert_eq!(live.finish().exited_with(1).said("no handshake").stdout, "");
    folder.contextor(&["storm-bolt", "topology.yaml"]).exited_with(1).said("before Storm's handshake");
}

#[test]
fn what_could_not_work_is_refused_before_the_handshake_is_answered() {
    let folder = Folder::with_topology(WORDS);
    for declared in [json!({}), json!({ "default": ["n"] }), json!({ "default": ["text", "n"] })] {
        let outcome = launch(&folder, json!({ "stream->outputfields": declared }), &[]).wait().exited_with(2);
        assert_eq!(outcome.said(r#"declareStream("default", new Fields("n", "text"))"#).stdout, "");
    }
    let renamed = json!({ "stream->outputfields": { "default": ["n", "word"] } });
    Shell::start(&folder, renamed, &[]).finish().succeeded();
    folder.write("topology.yaml", WORDS.replace(", fields: { n: int, text: text }", ""));
    folder
        .contextor(&["storm-bolt", "topology.yaml"])
        .exited_with(2)
        .said("what types a tuple's values have");
}
