//! Small input that unfolds into very much.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Folder, Live, post, repository, wait_until};

const MB: usize = 1_000_000;

fn reading(source: &str) -> Folder {
    Folder::with_topology(&format!(
        "
sources: {{ rows: {{ {source} }} }}
sinks:
  out: {{ from: rows, file: out.jsonl }}
  bad: {{ from: rows.rejects, file: '-', format: json }}
"
    ))
}

#[track_caller]
fn assert_peak_below(run: &Live, megabytes: usize) {
    let status = fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kilobytes: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kilobytes < megabytes * 1000, "it took {kilobytes} kB");
}

#[track_caller]
fn assert_rejected(reject: &Value, reason: &str) {
    assert!(reject["reason"].as_str().unwrap().contains(reason), "{}", reject["reason"]);
}

fn with_long_outer_field(elements: usize) -> String {
    json!({ "note": "x".repeat(MB), "r": vec![json!({ "v": 1 }); elements] }).to_string()
}

fn post_with_long_header(folder: &Folder, port: u16, body: &Value) {
    let header = format!("x-tag: {}", "x".repeat(8000));
    let line = format!("curl -sS --noproxy '*' -H '{header}' -d @body http://127.0.0.1:{port}/");
    folder.write("body", body.to_string()).shell(&line).succeeded();
}

#[test]
fn a_document_whose_elements_would_repeat_a_long_field_is_rejected_whole() {
    let folder = reading("file: in.jsonl, format: { json: { each: r } }");
    let text = [with_long_outer_field(100_000), with_long_outer_field(3)].join("\n");
    let rejects = folder.write("in.jsonl", text).run(&[]).succeeded().json_lines();
    assert_eq!((rejects.len(), folder.json_lines("out.jsonl").len()), (1, 3));
    assert_rejected(&rejects[0], "repeat more than the limit of 256 MiB");

    // Without that field, nothing is repeated.
    let folder = reading("file: in.json, format: { json: { each: r } }, fields: { v: int }");
    folder.write("in.json", with_long_outer_field(100_000)).run(&[]).succeeded().said("100,000");
}

#[test]
fn a_message_cannot_multiply_a_field_or_a_header() {
    let fields = "fields: { v: int, note: text, tag: { type: text, from: '$header[x-tag]' } }";
    let folder =
        reading(&format!("http: {{ listen: '127.0.0.1:0' }}, format: {{ json: {{ each: r }} }}, {fields}"));
    let mut run = folder.start(&[]);
    let port = run.listening_port();
    post(port, &with_long_outer_field(100_000)).unwrap();
    assert_rejected(&run.row(), "leave out the long field");

    post_with_long_header(&folder, port, &json!({ "r": vec![json!({}); 100_000] }));
    assert_rejected(&run.row(), "of its topic and headers");
    assert_peak_below(&run, 200);
    post(port, &with_long_outer_field(3)).unwrap();
    wait_until("an ordinary message is written", || folder.read("out.jsonl").matches('\n').count() == 3);
    run.stop().succeeded();
}

#[test]
fn a_senml_pack_cannot_multiply_a_base_field() {
    let pack = |first: Value| json!([vec![first], vec![json!({ "v": 1 }); 1000]].concat()).to_string();
    let long = "1".repeat(MB);
    let packs = ["bn", "bu", "bt", "vs"].map(|label| pack(json!({ label: long, "v": 1 })));
    let folder = reading("file: in.senml");
    let rejects = folder.write("in.senml", packs.join("\n")).run(&[]).succeeded().json_lines();
    assert_eq!((rejects.len(), folder.json_lines("out.jsonl").len()), (3, 1001));
    rejects.iter().for_each(|reject| assert_rejected(reject, "repeat more than the limit of 256 MiB"));
}

#[test]
fn documents_with_their_own_times_cannot_multiply_a_header() {
    let fields = "fields: { at: { type: time, from: $time }, tag: { type: text, from: '$header[x-tag]' } }";
    let folder = reading(&format!("http: {{ listen: '127.0.0.1:0' }}, {fields}"));
    let mut run = folder.start(&[]);
    post_with_long_header(&folder, run.listening_port(), &json!(vec![json!({}); 100_000]));
    assert_rejected(&run.row(), "of its topic and headers");
    assert_peak_below(&run, 200);
}

#[test]
fn keys_that_are_data_are_not_made_into_fields() {
    let text: String = (0..100_000).map(|row| format!("{{\"k{}\":{row}}}\n", row % 19_000)).collect();
    let folder = reading("file: in.jsonl");
    folder.write("in.jsonl", &text).check(&[]).exited_with(2).said("a row has fewer than 1 in 100 of them");
    let folder = reading("file: in.jsonl, fields: { document: { type: text, from: $ } }");
    folder.write("in.jsonl", text).run(&[]).succeeded();
    assert_eq!(folder.read("out.jsonl").lines().count(), 100_000);
}

#[test]
fn short_rows_under_a_very_wide_header_are_read_in_small_pieces() {
    let folder =
        reading("file: '-', format: { csv: { delimiter: ',', header: true, skip: 0 } }, fields: { n: int }");
    let mut run = folder.start(&[]);
    run.send(&format!("n{}\n{}end\n", ",".repeat(19_000), "1\n".repeat(5000)));
    assert_eq!(run.row()["line"], 5002);
    assert_peak_below(&run, 400);
    run.finish().succeeded();
    assert_eq!(folder.json_lines("out.jsonl").len(), 5000);
}

/// `tests/fixtures/parquet/make.py` wrote the files.
fn parquet(name: &str) -> String {
    repository().join("tests/fixtures/parquet").join(name).display().to_string()
}

#[test]
fn long_texts_in_parquet_are_read_a_few_at_a_time() {
    for name in ["dictionary", "delta", "plain"] {
        // Each file has 8 rows with short texts, and then 992 with 1 MB. The idle source keeps the process there.
        let folder = Folder::with_topology(&format!(
            "
sources: {{ rows: {{ file: '{}', fields: {{ n: int, text: text }} }}, idle: {{ file: '-', fields: {{ n: int }} }} }}
nodes: {{ short: {{ from: rows, use: select, with: {{ keep: [n] }} }} }}
sinks: {{ out: {{ from: short, file: '-', format: json }}, none: {{ from: idle, file: none.csv }} }}
",
            parquet(&format!("{name}.parquet"))
        ));
        let mut run = folder.start(&["--threads", "2"]);
        (0..1000).for_each(|number| assert_eq!(run.row()["n"], number, "{name}"));
        assert_peak_below(&run, 600);
        run.finish().succeeded();
    }
}

#[test]
fn parquet_resumes_between_batches_that_have_become_shorter() {
    // The texts are 5 bytes long, but for one of 50,000 in the second row group.
    let folder = reading(&format!("file: '{}'", parquet("outlier.parquet")));
    folder.in_legs(&["run", "topology.yaml"], &[9000, 4000, 5001]);
    let rows = folder.json_lines("out.jsonl");
    assert!(rows.iter().map(|row| row["n"].as_u64().unwrap()).eq(0..20_000));
    assert_eq!([12_344, 12_345].map(|row| rows[row]["text"].as_str().unwrap().len()), [5, 50_000]);
}

#[test]
fn a_legacy_timestamp_in_a_struct_does_not_wrap_around() {
    let folder = reading(&format!("file: '{}'", parquet("int96.parquet")));
    assert_rejected(&folder.run(&[]).succeeded().json_lines()[0], "`valid.until`");
    assert_eq!(folder.json_lines("out.jsonl"), [json!({ "valid.until": "2024-03-10T00:00:00Z" })]);
}

#[test]
fn a_parquet_page_that_unpacks_to_too_much_is_refused() {
    let folder = reading(&format!("file: '{}'", parquet("one-page.parquet")));
    folder
        .run(&[])
        .exited_with(1)
        .said("at column `text`, its pages unpack to more than the limit of 256 MiB");
}
