//! Storm's Flux files: run, checked and imported.

mod brokers;
mod problems;
mod verdicts;

use std::collections::HashMap;

use serde_json::Value;

use crate::harness::{Folder, Live, Outcome};

const LOG: &str = "{ id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }";
const WORDS: &str = "{ id: words, className: org.apache.storm.testing.TestWordSpout }";

/// Words into a bolt `it` with these settings, and from there to the log.
fn words_into(bolt: &str, grouping: &str) -> String {
    format!(
        "spouts: [{WORDS}]
bolts:
  - {{ id: it, {bolt} }}
  - {LOG}
streams:
  - {{ from: words, to: it, grouping: {{ {grouping} }} }}
  - {{ from: it, to: log, grouping: {{ type: SHUFFLE }} }}
"
    )
}

fn import(folder: &Folder, options: &[&str]) -> Outcome {
    folder.contextor(&[&["import", "topology.yaml"], options].concat())
}

fn first_rows(run: &mut Live, count: usize) -> Vec<Value> {
    (0..count).map(|_| run.row()).collect()
}

/// The first rows of the Flux file, which its import must give too.
fn rows_of_both(folder: &Folder, options: &[&str], count: usize) -> Vec<Value> {
    let native = Folder::with_topology(&import(folder, options).succeeded().stdout);
    let (mut direct, mut imported) = (folder.start(options), native.start(&[]));
    let rows = first_rows(&mut direct, count);
    assert_eq!(first_rows(&mut imported, count), rows);
    rows
}

#[track_caller]
fn assert_running_counts(rows: &[Value]) {
    let mut counts = HashMap::new();
    for row in rows {
        let count = counts.entry(row["word"].as_str().unwrap()).and_modify(|count| *count += 1).or_insert(1);
        assert_eq!(*row, serde_json::json!({ "word": row["word"], "count": count }));
    }
    assert!((2..rows.len()).contains(&counts.len()), "{counts:?}");
}

#[test]
fn words_are_counted() {
    let counter = "className: org.apache.storm.testing.TestWordCounter, parallelism: 3";
    let folder = Folder::with_topology(&words_into(counter, "type: FIELDS, args: [word]"));
    assert_running_counts(&rows_of_both(&folder, &[], 12));
}

#[test]
fn a_counter_takes_the_first_field_whatever_else_there_is() {
    let counter = "className: org.apache.storm.testing.TestWordCounter";
    let flux = words_into(counter, "type: SHUFFLE").replace("from: words, to: it", "from: first, to: it");
    let flux = flux.replace("bolts:\n", "bolts:\n  - { id: first, className: Count }\n");
    let folder =
        Folder::with_topology(&(flux + "  - { from: words, to: first, grouping: { type: GLOBAL } }"));
    assert_running_counts(&rows_of_both(&folder, &[], 8));
}

#[test]
fn a_class_names_a_plugin_and_a_stream_id_its_output() {
    let folder = Folder::with_topology(&format!(
        "spouts: [{WORDS}]
components:
  - {{ id: bound, className: lab.THRESHOLDAlgorithm, properties: [{{ name: field, value: n }}, {{ name: atMost, value: ${{most}} }}] }}
bolts:
  - {{ id: number.rows, className: lab.CountBolt, configMethods: [{{ name: setAs, args: [n] }}] }}
  - {LOG}
fusion-bolts:
  - id: few
    className: lab.GenericBolt
    configMethods:
      - {{ name: setAlgorithm, args: [ref: bound] }}
      - {{ name: declareStreamWithFields, args: [rest, [word, n]] }}
      - {{ name: declareStreamWithFields, args: [kept, word, n] }}
streams:
  - {{ from: words, to: number.rows, grouping: {{ type: GLOBAL }} }}
  - {{ from: number.rows, to: few, grouping: {{ type: LOCAL_OR_SHUFFLE, streamId: default }} }}
  - {{ from: few, to: log, grouping: {{ type: NONE, streamId: '${{stream}}' }} }}"
    ));
    folder.write("values.txt", "most = 2\n");
    for (stream, first) in [("stream=kept", 1), ("stream=rest", 3)] {
        let rows = rows_of_both(&folder, &["--filter", "values.txt", "--set", stream], 2);
        assert_eq!([&rows[0]["n"], &rows[1]["n"]], [first, first + 1]);
    }
}

#[test]
fn a_window_of_rows_spans_all_words() {
    let bolt = "className: org.apache.storm.flux.examples.TestWindowBolt, \
                configMethods: [{ name: withWindow, args: [ref: four, 3] }]";
    let four =
        "components: [{ id: four, className: 'a.BaseWindowedBolt$Count', factory: of, factoryArgs: [4] }]";
    let folder = Folder::with_topology(&(words_into(bolt, "type: FIELDS, args: [word]") + four));
    let rows = first_rows(&mut folder.start(&[]), 3);
    assert_eq!(crate::harness::column(&rows, "count"), serde_json::json!([3, 4, 4]));
    assert!(rows[0].get("word").is_none());
}

#[test]
fn custom_groupings_are_storms_or_plugins() {
    for (class, native) in [
        (
            "className: org.apache.storm.grouping.PartialKeyGrouping, constructorArgs: [[word]]",
            "grouping: partial-key",
        ),
        (
            "className: a.ComputeGrouping, properties: [{ name: set, value: { task: length(word) } }]",
            "use: compute",
        ),
    ] {
        let flux = words_into(
            "className: Pass, parallelism: 2",
            &format!("type: CUSTOM, customClass: {{ {class} }}"),
        );
        import(&Folder::with_topology(&flux), &[]).succeeded().printed(native).printed("parallelism: 2");
    }
}

#[test]
fn an_include_replaces_only_with_override() {
    let including = |overrides: bool| {
        let include =
            format!("includes: [{{ file: parts/more.yaml, override: {overrides} }}]\nname: first\n");
        let folder = Folder::with_topology(&(include + &words_into("className: Pass", "type: SHUFFLE")));
        folder.write("parts/more.yaml", "name: second\nbolts:\n  - { id: it, className: Count }\n");
        import(&folder, &[]).succeeded()
    };
    including(true).printed("name: second").printed("use: count");
    including(false).printed("name: first").printed("use: pass").said("more.yaml:3: `it` is defined already");
}

#[test]
fn text_stays_text_in_an_import() {
    let text = "a\"b\\ #c: {d} $${e} ${f \u{2028}é";
    let set = r#"{ name: set, value: { 'x: y': "'${text}'", '007': "'${list[1]}'" } }"#;
    let folder = Folder::with_topology(&words_into(
        &format!("className: Compute, properties: [{set}]"),
        "type: SHUFFLE",
    ));
    let rows = rows_of_both(&folder, &["--set", &format!("text={text}"), "--set", "list=[p, q]"], 1);
    assert_eq!([&rows[0]["x: y"], &rows[0]["007"]], [text, "q"]);
}
