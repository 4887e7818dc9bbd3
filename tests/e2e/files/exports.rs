//! Small made-up inputs in the shapes that loggers, meters and devices export, with default settings.

use serde_json::json;

use super::{append, copying, following};
use crate::harness::{Folder, Outcome, column, repository};

fn run(case: &str) -> Outcome {
    let topology = repository().join(format!("tests/fixtures/exports/{case}/t.yaml"));
    Folder::new().contextor(&["run", topology.to_str().unwrap()]).succeeded()
}

/// `first` are the header and the first rows.
#[track_caller]
fn assert_rows(case: &str, count: usize, first: &[&str]) {
    let outcome = run(case);
    let lines: Vec<&str> = outcome.stdout.lines().collect();
    assert_eq!((lines.len() - 1, &lines[..first.len()]), (count, first), "{outcome:?}");
    assert!(!outcome.stderr.contains("reject"), "{outcome:?}");
}

/// Returns these cells of every row.
fn cells(case: &str, names: &[&str]) -> Vec<String> {
    let outcome = run(case);
    let rows: Vec<Vec<&str>> = outcome.stdout.lines().map(|line| line.split(',').collect()).collect();
    let at = |name: &&str| rows[0].iter().position(|it| it == name).unwrap();
    rows[1..].iter().map(|row| names.iter().map(|name| row[at(name)]).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn formats_that_say_what_they_are() {
    assert_rows("labview", 4, &["X_Value,Voltage,Shake", "0.0,1.05,0.002", "0.001,1.15,0.012"]);
    let toa5 = [
        "TIMESTAMP,RECORD,BattV_Min,Rain_Tot,AirT_Avg,RH,WS_Avg,WindDir",
        "2026-03-02T10:00:00Z,0,12.9,0.2,5.0,80,2.5,270",
    ];
    assert_rows("toa5", 6, &toa5);
    assert_rows(
        "line-protocol",
        3,
        &["measurement,probe,temp,rh,time", "air,p1,20.5,41,2026-03-02T10:00:00Z"],
    );
    assert_rows("workbook", 2, &["time,kwh", "2026-03-02T10:00:00Z,1.5", "2026-03-02T11:00:00Z,2.5"]);
    let annotated = [
        "2026-03-02T10:00:00Z 20.5 p1 ",
        "2026-03-02T10:01:00Z 20.7 p1 ",
        "2026-03-02T10:00:00Z 7.0  t1",
        "2026-03-02T10:01:00Z 8.0  t1",
    ];
    assert_eq!(cells("annotated-csv", &["_time", "_value", "probe", "tank"]), annotated);
}

#[test]
fn tables_with_more_than_names_and_rows() {
    assert_rows(
        "units-line",
        6,
        &["YY,MM,DD,hh,mm,WDIR,WSPD,PRES,WTMP", "2026,3,2,10,50,250,7.0,1011.5,6.5"],
    );
    assert_rows("several-header-lines", 6, &["time,Yield.Total,Grid.Power", "2026-03-20T10:00:00Z,5000,600"]);
    assert_eq!(cells("totals-row", &["kwh_sum"]), ["11"]);
    run("totals-row").said("it is a line of totals");
}

#[test]
fn times_as_loggers_write_them() {
    assert_eq!(
        cells("day-numbers", &["window_start", "Temp_mean"]),
        ["2026-03-02T00:00:00Z 21.5", "2026-03-03T00:00:00Z 18.5"]
    );
    assert_eq!(
        cells("unpadded-time", &["t"]),
        ["00:05", "01:00", "01:35", "09:30", "13:05"].map(|it| format!("2026-03-02T{it}:00Z"))
    );
    assert_eq!(cells("offset-in-header", &["t"]), ["2026-06-14T12:00:00Z", "2026-06-14T13:00:00Z"]);
}

#[test]
fn rows_inside_json() {
    assert_rows(
        "keyed-json",
        4,
        &["key,temp,errors", "probe-a,20.5,0", "probe-b,18.0,2", "probe-a,20.6,0", "probe-c,4.0,0"],
    );
    let nested = [
        "gateway,id,t,v",
        "g1,a,2026-03-02T10:00:00Z,1.5",
        "g1,a,2026-03-02T10:01:00Z,2.5",
        "g1,b,2026-03-02T10:00:00Z,7.0",
    ];
    assert_rows("nested-arrays", 3, &nested);
    assert_eq!(cells("parallel-arrays", &["values_mean"]), ["20.5", "20.7", "21.0"]);
}

#[test]
fn key_time_and_field_find_a_column_in_any_case() {
    for source in ["", ", fields: { Probe: text, Stamp: time, Water Temp: float }"] {
        let folder = Folder::with_topology(&format!(
            "sources: {{ in: {{ file: in.csv, key: probe, time: STAMP{source} }} }}
nodes: {{ mean: {{ from: in, window: {{ size: 1h }}, use: aggregate, with: {{ field: water_temp, functions: [mean] }} }} }}
sinks: {{ out: {{ from: mean, file: '-', format: json }} }}"
        ));
        folder.write(
            "in.csv",
            "Probe,Stamp,Water Temp\na,2026-03-02 10:00,1.5\na,2026-03-02 10:01,2.5\nb,2026-03-02 10:02,7\n",
        );
        let rows = folder.run(&[]).succeeded().json_lines();
        assert_eq!(
            (column(&rows, "Probe"), column(&rows, "Water Temp_mean")),
            (json!(["a", "b"]), json!([2.0, 7.0]))
        );
    }
}

#[test]
fn a_run_fails_if_most_rows_are_rejected() {
    let folder = copying("file: in.csv, fields: { n: int }", "file: '-'");
    folder
        .write("in.csv", "n\n1\nx\ny\n")
        .run(&[])
        .exited_with(1)
        .said("most rows of source `in` were rejected");
    folder.write("in.csv", "n\n1\nx\n2\ny\n").run(&[]).succeeded();
}

#[test]
fn a_key_that_first_appears_late_is_reported_once() {
    let folder = copying("file: in.jsonl, follow: true", "file: '-', format: json");
    let mut run = folder.write("in.jsonl", "{\"t\":1.5}\n").start(&["--no-state"]);
    run.row();
    for _ in 0..2 {
        append(&folder, "in.jsonl", "{\"t\":2.5,\"battery\":90}\n");
        assert_eq!(run.row(), json!({ "t": 2.5 }));
    }
    assert_eq!(run.stop().succeeded().stderr.matches("has `battery`, which came after").count(), 1);
}

#[test]
fn a_row_that_line_protocol_cannot_express_is_set_aside() {
    for file in ["out.lp", "'{site}.lp'"] {
        let folder = Folder::with_topology(&format!(
            "sources: {{ in: {{ file: in.csv, key: n, time: at }} }}
sinks: {{ out: {{ from: in, file: {file} }}, bad: {{ from: out.errors, file: '-', format: json }} }}"
        ));
        folder.write("in.csv", "n,at,site,temp\n7,1772445600,out,1.5\n8,1772445660,\"a\nb\",2.5\n");
        assert_eq!(column(&folder.run(&[]).succeeded().json_lines(), "n"), json!([8]));
        assert_eq!(folder.read("out.lp"), "contextor,n=7 site=\"out\",temp=1.5 1772445600000000000\n");
    }
}

#[test]
fn zstandard_and_avro_are_appended_to_across_a_restart_and_read_back() {
    for file in ["out.csv.zst", "out.avro"] {
        let folder = following(&format!("file: {file}, delivery: exactly-once"));
        let back = |folder: &Folder| {
            let pattern = file.replace("out", "out*");
            let reading = format!(
                "{{ sources: {{ a: {{ file: '{pattern}' }} }}, sinks: {{ b: {{ from: a, file: '-' }} }} }}"
            );
            let mut lines: Vec<String> = folder
                .write("back.yaml", reading)
                .contextor(&["run", "back.yaml"])
                .stdout
                .lines()
                .map(String::from)
                .collect();
            lines.sort();
            lines
        };
        for n in 1..=2 {
            append(&folder, "in.csv", &format!("{n},north\n"));
            folder.run(&["--state", "state", "--stop-after", "1"]).succeeded();
        }
        assert_eq!(back(&folder), ["1,north", "2,north", "n,site"], "{file}");
    }
}

#[test]
fn a_file_that_unpacks_past_the_limit_is_refused_before_the_run() {
    let folder = copying("file: in.csv.gz", "file: '-'");
    folder.shell("head -c 10000000 <(yes a,1) | gzip -9 > part && for n in $(seq 100); do cat part; done > in.csv.gz").succeeded();
    folder.check(&[]).exited_with(2).said("unpacks past the limit");
}
