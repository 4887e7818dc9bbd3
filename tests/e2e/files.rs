//! Files as people have them, through the planner and the engine. The connectors' own tests cover each form.

mod exports;
mod formulas;
mod outputs;
mod parquet;
mod rotation;

use std::io::Write;

use serde_json::json;

use crate::harness::{Folder, column, wait_until};

fn copying(source: &str, sink: &str) -> Folder {
    Folder::with_topology(&format!("sources:\n  in: {{ {source} }}\nsinks:\n  out: {{ from: in, {sink} }}\n"))
}

/// Follows `in.csv`, which has a number and a site in each row.
fn following(sink: &str) -> Folder {
    let folder = copying("file: in.csv, follow: true, fields: { n: int, site: text }", sink);
    folder.write("in.csv", "n,site\n");
    folder
}

fn append(folder: &Folder, name: &str, text: &str) {
    std::fs::File::options()
        .append(true)
        .open(folder.path(name))
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

#[track_caller]
fn await_text(folder: &Folder, name: &str, text: &str) {
    let has_it = || std::fs::read_to_string(folder.path(name)).is_ok_and(|found| found.contains(text));
    wait_until(&format!("{name} has {text:?}"), has_it);
}

/// Every file below that folder, hidden ones too, in order.
fn files_in(folder: &Folder, name: &str) -> Vec<String> {
    let found = folder.shell(&format!("cd {name} && find . -type f | cut -c3- | LC_ALL=C sort")).succeeded();
    found.stdout.lines().map(String::from).collect()
}

const OFTEN: [&str; 4] = ["--state", "state", "--checkpoint-every", "20ms"];

#[test]
fn a_european_export_reads_clean_and_check_shows_why() {
    let folder =
        copying("file: in.csv, encoding: windows-1252, missing: -200, zone: Europe/Berlin", "file: '-'");
    folder.write("in.csv", b"Messwerte;;\r\n\r\nRaum;Zeit;\xb0C\r\n007;20.03.2024 08:00;21,5\r\n;;\r\n012;20.03.2024 08:05;-200,0\r\n");
    folder.check(&[]).succeeded().printed("semicolons").printed("windows-1252").printed("decimal comma");
    let expected = "Raum,Zeit,°C\n007,2024-03-20T07:00:00Z,21.5\n012,2024-03-20T07:05:00Z,\n";
    assert_eq!(folder.run(&[]).succeeded().stdout, expected);
}

#[test]
fn every_setting_gets_through_the_planner() {
    let folder = Folder::with_topology(
        r#"
sources:
  in:
    file: in.txt
    encoding: utf-8
    format: { csv: { delimiter: "\t", decimal: ",", header: false, skip: 1 } }
    fields:
      id: { type: text, from: 3, default: 0710 }
      at: { type: time, from: [0, 1], format: "%d/%m/%y %H:%M", zone: "+01:00" }
      value: { type: float, from: 2, missing: [-200, ERR] }
      open: { type: bool, from: 4, default: true }
sinks:
  out: { from: in, file: "-", format: { template: '{"text": "{id} at {at}", "value": {value}, "open": {open}}' } }
"#,
    );
    folder.write("in.txt", "title\n01/02/24\t08:00\t1.234,5\t\t\n01/02/24\t09:00\tERR\ta\"b\toff\n");
    let rows = folder.run(&[]).succeeded().json_lines();
    assert_eq!(rows[0], json!({ "text": "0710 at 2024-02-01T07:00:00Z", "value": 1234.5, "open": true }));
    assert_eq!(rows[1], json!({ "text": "a\"b at 2024-02-01T08:00:00Z", "value": null, "open": false }));
}

#[test]
fn doubtful_input_stops_the_run_before_any_output() {
    let folder = copying("file: in.csv, fields: { day: time, n: float }", "file: out.csv");
    folder.write("in.csv", "day;n\n01/02/2024;1,234\n");
    folder.run(&[]).exited_with(2).said("`01/02/2024`").said("`1,234`");
    assert!(!folder.path("out.csv").exists());
}

#[test]
fn rows_pass_through_every_format_unchanged() {
    let folder = copying("file: '${from}'", "file: '${to}'");
    let table = "id,value,count,open,at\n\"a,\"\"b\"\"\n\",22.0,-3,true,2024-03-20T08:00:00.000000001Z\n007,1e-7,,,\n";
    folder.write("first.csv", table);
    for step in ["first.csv", "a.jsonl.gz", "b/c.parquet", "d.tsv", "last.csv"].windows(2) {
        folder.run(&["--set", &format!("from={}", step[0]), "--set", &format!("to={}", step[1])]).succeeded();
    }
    assert_eq!(folder.read("last.csv"), table);
    assert!(std::fs::read(folder.path("b/c.parquet")).unwrap().starts_with(b"PAR1"));
}

#[test]
fn a_sink_may_not_write_into_a_sources_pattern() {
    let folder = copying("file: 'logs/*.csv'", "file: logs/all.csv");
    folder.write("logs/a.csv", "n\n1\n").run(&[]).exited_with(2).said("all.csv");
}

#[test]
fn standard_input_loses_nothing_to_inference() {
    let folder = copying("file: '-'", "file: '-', format: json");
    let mut run = folder.start(&[]);
    run.send("id;value\n007;21\n");
    assert_eq!(run.row(), json!({ "id": "007", "value": 21.0 }));
    run.send("008;21,5\n");
    assert_eq!(column(&run.finish().succeeded().json_lines(), "value"), json!([21.5]));
}

#[test]
fn a_column_missing_from_standard_input_fails_the_run() {
    let folder = copying("file: '-', fields: { valeu: float }", "file: '-'");
    let mut run = folder.start(&[]);
    run.send("id,value\na,1\n");
    run.finish().exited_with(1).said("Did you mean `value`?");
}

#[test]
fn a_followed_file_is_read_through_a_rotation_until_the_run_is_stopped() {
    let folder = copying("file: log.jsonl, follow: true, fields: { n: int }", "file: '-', format: json");
    let mut run = folder.write("log.jsonl", "{\"n\":1}\n").start(&[]);
    assert_eq!(run.row()["n"], 1);
    std::fs::rename(folder.path("log.jsonl"), folder.path("log.1")).unwrap();
    folder.write("log.jsonl", "{\"n\":2}\n");
    assert_eq!(run.row()["n"], 2);
    run.signal("INT");
    assert_eq!(run.wait().succeeded().stdout, "");
}

#[test]
fn a_format_with_empty_settings_is_its_short_form() {
    let topology = |format: &str| {
        let yaml = format!(
            "sources:\n  in: {{ file: in.dat, format: {{ csv: null }} }}\n\
             sinks:\n  out: {{ from: in, file: out.dat, format: {{ {format}: null }} }}\n"
        );
        let folder = Folder::with_topology(&yaml);
        folder.write("in.dat", "id,value\na,1\n");
        folder
    };
    let folder = topology("csv");
    folder.run(&[]).succeeded();
    assert_eq!(folder.read("out.dat"), "id,value\na,1\n");
    topology("template").run(&[]).exited_with(2).said("`format` must name exactly one format");
}
