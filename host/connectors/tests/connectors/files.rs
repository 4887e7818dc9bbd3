//! Where bytes come from: patterns, gzip, pipes and files that grow.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::harness::{
    Folder, Running, append, assert_refused, at, connector, csv, plan, run, try_read, try_run,
};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_is_known_by_its_first_bytes() {
    let packed = [gzip("id,n\na,1\n"), gzip("b,2\n")].concat();
    let read = csv(&packed, json!({}));
    assert_eq!((read.lines(), read.work), (vec!["a,1".into(), "b,2".into()], packed.len() as u64));
    assert_refused(try_read("in.csv.gz", &packed[..packed.len() - 9], json!({})), &["cannot read"]);
}

#[test]
fn a_long_files_work_is_its_size() {
    let text = format!("id,n\n{}", "a,1\n".repeat(100_000));
    assert_eq!(csv(&text, json!({})).work, text.len() as u64);
}

#[test]
fn a_format_that_needs_a_whole_file_is_not_followed() {
    assert_refused(try_read("in.parquet", "", json!({ "follow": true })), &["Parquet", "followed"]);
}

#[test]
fn a_followed_file_is_converted_though_a_write_ends_inside_a_character() {
    let folder = Folder::new();
    let bytes: Vec<u8> = "\u{feff}id,n\nü,1\n😀,2\nz,3\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let path = folder.file("log.csv", &bytes[..23]);
    let source = plan(at(&path, json!({ "follow": true, "fields": { "id": "text", "n": "int" } }))).unwrap();
    let mut running = Running::start(&*source);
    assert_eq!(running.take(1).clean().lines(), ["ü,1"]);
    append(&path, &bytes[23..30]);
    assert_eq!(running.take(1).clean().lines(), ["😀,2"]);
    let offset = running.offset.clone();
    running.stop().unwrap();

    append(&path, &bytes[30..]);
    let mut running = Running::resume(&*source, offset);
    assert_eq!(running.take(1).clean().lines(), ["z,3"]);
    running.stop().unwrap();
}

#[test]
fn a_pattern_reads_files_in_counting_order_each_by_its_own_header() {
    let folder = Folder::new();
    fs::create_dir(folder.path("logs [1]")).unwrap();
    folder.file("logs [1]/day-10.csv", "n;id\n2,5;b\n");
    folder.file("logs [1]/day-2.csv", "id,n\na,1\n");
    folder.file("logs [1]/day-3.csv", "");
    let pattern = folder.path("logs [1]/day-*.csv");
    let fields = json!({ "file": { "type": "text", "from": "$file" }, "id": "text", "n": "float" });
    assert_eq!(
        run(at(&pattern, json!({ "fields": fields }))).clean().lines(),
        ["day-2.csv,a,1.0", "day-10.csv,b,2.5"]
    );
    assert_eq!(run(at(&pattern, json!({}))).clean().lines(), ["a,1.0", "b,2.5"]);

    let source = plan(at(&pattern, json!({}))).unwrap();
    assert!(source.reads(&folder.path("logs [1]/new/../day-99.csv")));
    assert!(!source.reads(&folder.path("logs [1]/out.csv")));
    assert_refused(
        try_run(at(&pattern, json!({ "fields": { "id": "text", "x": "int" } }))),
        &["day-2.csv: there is no column `x`"],
    );
}

#[test]
fn what_cannot_be_read_is_found_at_planning() {
    let folder = Folder::new();
    let book = folder.file("readings.csv", b"PK\x03\x04\x14\0");
    let settings = json!({ "encoding": "klingon", "format": { "csv": { "delimiter": "ab" } } });
    let phrases =
        ["file: there is no file", "Did you mean `readings.csv`?", "encoding: ", "format.csv.delimiter: "];
    assert_refused(try_run(at(&folder.path("reading.csv"), settings)), &phrases);
    assert_refused(try_run(at(&folder.path("*.json"), json!({}))), &["no file matches"]);
    assert_refused(try_run(at(&folder.path(""), json!({}))), &["is a folder"]);
    assert_refused(try_run(at(&book, json!({}))), &["the workbook cannot be read", "Save it again"]);
    assert_refused(try_read("in.csv", "", json!({})), &["it is empty"]);
}

#[test]
fn a_file_with_no_records_gives_no_rows() {
    for text in ["", "\n", "id,n\n", "id,n"] {
        assert_eq!(csv(text, json!({ "fields": { "id": "text", "n": "int" } })).clean().rows.num_rows(), 0);
    }
}

#[test]
fn a_followed_file_may_grow_be_rotated_and_be_emptied() {
    let folder = Folder::new();
    let path = folder.file("log.csv", "id,n\na,1\nb,");
    let source = plan(at(&path, json!({ "follow": true }))).unwrap();
    assert!(source.info().is_live);
    let mut running = Running::start(&*source);
    assert_eq!(running.take(1).lines(), ["a,1.0"]);
    append(&path, "2.5\n");
    assert_eq!(running.take(1).lines(), ["b,2.5"]);

    fs::rename(&path, folder.path("log.1")).unwrap();
    append(&folder.path("log.1"), "c,3\n");
    folder.file("log.csv", "n,id\n4,d\n");
    assert_eq!(running.take(2).clean().lines(), ["c,3.0", "d,4.0"]);

    folder.file("log.csv", "id,n\nlonger than before,5\n");
    assert_eq!(running.take(1).clean().lines(), ["longer than before,5.0"]);
    running.stop().unwrap();
}

#[test]
fn a_followed_file_may_begin_empty() {
    let folder = Folder::new();
    let path = folder.file("log", "");
    let mut running =
        Running::start(&*plan(at(&path, json!({ "follow": true, "fields": { "n": "int" } }))).unwrap());
    append(&path, "{\"n\":1}\n");
    assert_eq!(running.take(1).lines(), ["1"]);
    running.stop().unwrap();
}

#[cfg(unix)]
#[test]
fn a_pipe_gives_each_row_as_it_comes_and_does_not_hold_up_a_stop() {
    for settings in [json!({ "fields": { "id": "text", "n": "float" } }), json!({})] {
        let folder = Folder::new();
        let path = crate::harness::named_pipe(folder.path("pipe"));
        let mut pipe = File::options().read(true).write(true).open(&path).unwrap();
        pipe.write_all(b"id;n\na;1\nb;").unwrap();
        let mut running = Running::start(&*plan(at(&path, settings)).unwrap());
        assert_eq!(running.take(1).lines(), ["a,1.0"]);
        pipe.write_all(b"2,5\n").unwrap();
        assert_eq!(running.take(1).lines(), ["b,2.5"]);
        running.stop().unwrap();
    }
}

#[test]
fn standard_input_is_bounded_only_if_it_has_event_time() {
    let is_live = |mut settings: serde_json::Value| {
        settings["fields"] = json!({ "t": "time" });
        plan(at(Path::new("-"), settings)).unwrap().info().is_live
    };
    assert!(is_live(json!({})));
    assert!(!is_live(json!({ "time": "t" })));
    assert!(is_live(json!({ "time": "t", "follow": true })));
}

#[test]
fn schemas_stand_alone_and_explain_every_setting() {
    let (file, simulate) = (connector(&json!({ "file": 0 })), connector(&json!({ "simulate": 0 })));
    for schema in [file.info().source_schema(), file.info().sink_schema(), simulate.info().source_schema()]
        .map(Option::unwrap)
    {
        assert!(!schema.to_string().contains("$ref"));
        assert_eq!(schema["additionalProperties"], false, "{schema:#}");
        assert!(
            schema["properties"]
                .as_object()
                .unwrap()
                .values()
                .all(|setting| setting["description"].is_string())
        );
    }
}

#[test]
fn one_files_decimal_mark_does_not_hold_for_a_file_of_another_kind() {
    let folder = Folder::new();
    folder.file("0.csv", "id,v\na,1.250\n");
    folder.file("1.csv", "id;v\nc;1,5\n");
    assert_refused(try_run(at(&folder.path("*.csv"), json!({}))), &["1.250", "decimal"]);
}
