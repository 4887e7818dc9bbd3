use serde_json::{Value, json};

use crate::harness::{Folder, Read, assert_refused, jsonl, try_read};
use crate::messages::decode;
use crate::streams::{
    assert_golden, assert_steady, every_type, fixture, fixture_path, payloads, write, written_rows,
};

pub fn format(mut settings: Value) -> Value {
    let schema = fixture_path(settings["schema"].as_str().unwrap_or("plant/report.proto"));
    settings["schema"] = json!(schema);
    json!({ "protobuf": settings })
}

fn reports(settings: Value, fields: Value) -> Result<Read, String> {
    try_read("in", fixture("reports.pb"), json!({ "format": format(settings), "fields": fields }))
}

#[test]
fn the_schema_gives_the_fields_and_their_types() {
    for schema in ["plant/report.proto", "report.desc"] {
        let read = reports(json!({ "schema": schema }), Value::Null).unwrap().clean();
        let fields = "id: text, n: int, value: float, ok: bool, at: time, raw: bytes, state: text, place.hall: text, \
                      place.floor: int, samples: text, limits: text, code: int, note: text";
        assert_eq!(read.schema(), fields);
        let full = json!({
            "id": "a", "n": 9007199254740993_i64, "value": 0.0, "ok": false, "at": "2024-03-10T08:00:00.250Z",
            "raw": "YWI=", "state": "RUNNING", "place.hall": "north", "place.floor": -1,
            "samples": r#"[{"offset":0,"level":21.3},{"offset":10,"level":-4.0}]"#,
            "limits": r#"{"alarm":95.5,"high":80.0,"low":0.1,"trip":99.0}"#, "code": 0, "note": null,
        });
        assert_eq!(read.objects()[0], full);
        assert_eq!(read.lines()[1], r#""",0,,,,"",IDLE,,,[],{},,"#);
    }
    assert_steady(fixture("reports.pb"), json!({ "format": format(json!({})) }));
}

#[test]
fn each_takes_a_repeated_field_or_a_map() {
    let read =
        reports(json!({ "each": "samples" }), json!({ "id": "text", "offset": "int", "level": "float" }));
    assert_eq!(read.unwrap().lines(), ["a,0,21.3", "a,10,-4.0", "c,5,0.0"]);
    let inferred = reports(json!({ "each": "samples" }), Value::Null).unwrap().schema();
    assert!(inferred.contains("offset: int, level: float") && inferred.contains("at: time"), "{inferred}");
    let fields = json!({ "name": { "type": "text", "from": "$key" }, "value": "float" });
    let read = reports(json!({ "each": "limits" }), fields).unwrap();
    assert_eq!(read.lines(), ["alarm,95.5", "high,80.0", "low,0.1", "trip,99.0"]);
}

#[test]
fn a_message_has_no_length_before_it() {
    let (report, fields) = (fixture("report.pb"), json!({ "id": "text", "place.floor": "int", "n": "int" }));
    let registered = [b"\0\0\0\0\x07\x02\x02", &report[..]].concat();
    let messages: [(_, &[u8]); 5] =
        [("t", &report), ("t", &registered), ("t", b""), ("cut", &report[..20]), ("other", b"\xf8\x01\x01")];
    let read = decode(json!({ "format": format(json!({})), "fields": fields }), &messages).unwrap();
    assert_eq!(read.lines(), ["a,-1,9007199254740993", "a,-1,9007199254740993", "\"\",,0"]);
    assert!(read.reasons()[0].starts_with("cut: it is not a `plant.Report`"));
    assert_eq!(
        read.reasons()[1],
        "other: it is not a `plant.Report`: it has only fields that the schema lacks"
    );
    let undeclared = decode(json!({ "format": format(json!({})) }), &messages[..1]).unwrap();
    let file = try_read("in", &report, json!({ "format": format(json!({ "delimited": false })) })).unwrap();
    assert_eq!(undeclared.clean().rows, file.clean().rows);
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    let bytes = fixture("reports.pb");
    let read = try_read("in", &bytes[..bytes.len() - 1], json!({ "format": format(json!({})) })).unwrap();
    assert_eq!(read.rows.num_rows(), 2);
    assert_eq!(
        read.causes(),
        ["it ends inside a record, so it was cut short, or it needs `delimited: false`"]
    );
}

#[test]
fn the_older_syntax_has_defaults_of_its_own_and_a_type_may_hold_itself() {
    let folder = Folder::new();
    let source = "syntax = 'proto2'; message Node { optional int32 a = 1 [default = 5]; optional double b = 2; \
                  optional Node next = 3; optional uint64 c = 4; }";
    let settings = json!({ "format": { "protobuf": { "schema": folder.file("node.proto", source) } } });
    let messages: [(_, &[u8]); 3] = [
        ("t", b"\x1a\x02\x08\x01"),
        ("t", b"\x11\0\0\0\0\0\0\xf8\x7f"),
        ("large", b"\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
    ];
    let read = decode(settings, &messages).unwrap();
    assert_eq!(read.lines(), [r#"5,,"{""a"":1}","#, "5,,,"]);
    assert!(read.reasons()[0].starts_with("large: `c`: `18446744073709551615`"));
}

#[test]
fn mistakes_in_the_schema_and_the_paths_are_found_at_planning() {
    assert_refused(reports(json!({}), json!({ "valeu": "float" })), &["no `valeu`", "`value`"]);
    assert_refused(reports(json!({ "each": "sample" }), Value::Null), &["`sample`"]);
    assert_refused(
        reports(json!({ "message": "Repot" }), Value::Null),
        &["format.protobuf.message", "`plant.Report`"],
    );
    assert_refused(reports(json!({ "schema": "absent.proto" }), Value::Null), &["cannot read"]);
    assert_refused(reports(json!({ "schema": "report.pb" }), Value::Null), &["is not a descriptor set"]);
    let folder = Folder::new();
    std::fs::create_dir(folder.path("inner")).unwrap();
    folder.file("outer.proto", "message Outer {}");
    for (source, phrase) in [
        ("message A {}\nmessage B { nonsense }".into(), "a.proto:2"),
        ("message A {} message B {}".into(), "one of `A`"),
        ("import '../outer.proto'; message A {}".into(), "a.proto:1"),
        ("message A {".repeat(10_000), "nested deeper"),
    ] {
        let schema = folder.file("inner/a.proto", source);
        assert_refused(reports(json!({ "schema": schema }), Value::Null), &[phrase]);
    }
}

#[test]
fn what_is_written_is_what_the_library_has_checked() {
    let (rows, settings) = (written_rows(), json!({ "format": format(json!({})), "fields": every_type() }));
    let read =
        try_read("in", assert_golden(format(json!({})), "written.pb"), settings.clone()).unwrap().clean();
    assert_eq!(read.lines(), [rows.lines()[0].clone(), rows.lines()[1].clone() + "\"\""]);
    let sent = payloads(format(json!({})), &rows);
    assert_eq!(decode(settings, &[("t", &sent[0]), ("t", &sent[1])]).unwrap().clean().rows, read.rows);
}

#[test]
fn a_row_that_does_not_fit_the_message_is_refused() {
    let text = r#"{"state":"RUNNING","place":{"floor":-1},"code":0}
{"state":"ASLEEP"}
{"place":{"floor":3000000000}}
{"code":1,"note":"x"}"#;
    let fields = json!({ "state": "text", "place.floor": "int", "code": "int", "note": "text" });
    let (file, refusals) = write(format(json!({})), &jsonl(text, json!({ "fields": fields }))).unwrap();
    assert_eq!(file, b"\x08\x38\x01\x42\x02\x10\x01\x58\x00");
    let reasons = [
        "1: `state` does not fit in `plant.Report.state`",
        "2: `place.floor` does not fit in `plant.Place.floor`",
        "3: `note` and another field of its `oneof` both have a value",
    ];
    assert_eq!(refusals, reasons);
    let misfits = jsonl("{}", json!({ "fields": { "other": "int", "n": "text", "samples": "float" } }));
    assert_refused(
        write(format(json!({})), &misfits),
        &["no place for the field `other`", "wants int", "a list"],
    );
}
