//! CBOR and MessagePack.

use contextor_formats::infer_payloads;
use serde_json::json;

use crate::harness::try_read;
use crate::messages::decode;
use crate::streams::{assert_golden, assert_steady, every_type, fixture, payloads, written_rows};

const FILES: [(&str, &str); 3] =
    [("documents.cbor", "cbor"), ("compact.cbor", "cbor"), ("documents.msgpack", "msgpack")];

#[test]
fn the_libraries_files_read_with_the_paths_of_json() {
    let fields = json!({ "id": "text", "at": "time", "env.t": "float", "env.ok": "bool", "raw": "bytes", "samples[0].v": "int" });
    for (name, format) in FILES {
        let read = try_read(name, fixture(name), json!({ "fields": fields })).unwrap().clean();
        let rows =
            ["a,2024-03-10T08:00:00.250Z,21.5,true,YWI=,1", "ü,1969-12-31T23:59:59.500Z,,false,,70000"];
        assert_eq!(read.lines(), rows, "{name}");
        let each =
            json!({ "format": { format: { "each": "samples" } }, "fields": { "id": "text", "v": "int" } });
        assert_eq!(
            try_read("in", fixture(name), each.clone()).unwrap().clean().lines(),
            ["a,1", "a,-2", "ü,70000"]
        );
        assert_steady(fixture(name), each);
        let inferred = try_read(name, fixture(name), json!({})).unwrap().clean().schema();
        assert!(inferred.contains("at: time") && inferred.contains("env.t: float"), "{inferred}");
    }
}

#[test]
fn tags_singles_and_numbered_keys_read_as_what_they_stand_for() {
    let fields = json!({ "price": "float", "large": "text", "day": "time", "7": "text" });
    let read = try_read("in.cbor", fixture("tagged.cbor"), json!({ "fields": fields })).unwrap().clean();
    assert_eq!(read.lines(), ["273.15,-1180591620717411303424,2024-03-10T00:00:00Z,seven"]);
    let read = try_read("in.msgpack", fixture("single.msgpack"), json!({})).unwrap().clean();
    assert_eq!(read.objects(), [json!({ "t": 21.3, "7": "seven" })]);
}

#[test]
fn cbor_may_leave_lengths_open_and_a_time_unknown() {
    let item =
        b"\xbf\x61a\x9f\x01\x82\x02\x9f\xff\xff\x61s\x7f\x61x\x61y\xff\x61t\xc1\xf9\x7e\x00\xff".repeat(2);
    let settings = json!({ "format": "cbor", "fields": { "a": "text", "s": "text", "t": "time" } });
    assert_eq!(try_read("in", &item, settings.clone()).unwrap().clean().lines(), ["\"[1,[2,[]]]\",xy,"; 2]);
    assert_steady(item, settings);
}

#[test]
fn what_is_written_is_what_the_libraries_have_checked() {
    for format in ["cbor", "msgpack"] {
        let (rows, settings) = (written_rows(), json!({ "format": format, "fields": every_type() }));
        let file = assert_golden(json!(format), &format!("written.{format}"));
        assert_eq!(try_read("in", &file, settings.clone()).unwrap().clean().rows, rows.rows);
        let sent = payloads(json!(format), &rows);
        assert_eq!(sent.concat(), file);
        assert_eq!(decode(settings, &[("t", &sent[0]), ("t", &sent[1])]).unwrap().clean().rows, rows.rows);
        assert_eq!(
            infer_payloads(&[&sent[0]], &Default::default()).ok().unwrap().format,
            Some(json!(format))
        );
    }
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    for (name, _) in FILES {
        let bytes = fixture(name);
        let read = try_read(name, &bytes[..bytes.len() - 1], json!({ "fields": { "id": "text" } })).unwrap();
        assert_eq!(read.lines(), ["a"]);
        assert_eq!(read.causes(), ["it ends inside a record, so it was cut short"]);
    }
}

#[test]
fn an_invalid_value_costs_its_record_and_a_lost_boundary_costs_the_rest() {
    let cases: [(_, &[u8]); 2] = [
        ("cbor", b"\xa1\x61v\x01\xa1\x61v\x61\xff\xa1\x61v\x02\xa1\x61v\x1c\xa1\x61v\x03"),
        ("msgpack", b"\x81\xa1v\x01\x81\xa1v\xa1\xff\x81\xa1v\x02\x81\xa1v\xc1\x81\xa1v\x03"),
    ];
    for (format, bytes) in cases {
        let settings = json!({ "format": format, "fields": { "v": "int" } });
        let read = try_read("in", bytes, settings.clone()).unwrap();
        assert_eq!((read.lines(), read.rejects.len()), (vec!["1".into(), "2".into()], 2), "{format}");
        assert!(read.rejects[1].reason.ends_with("nothing after it can be read"), "{:?}", read.reasons());
        assert_steady(bytes, settings);
    }
}

#[test]
fn a_message_of_text_or_of_deep_nesting_gives_no_rows() {
    for (format, array) in [("cbor", 0x81), ("msgpack", 0x91)] {
        let nested = [vec![array; 100_000], vec![1]].concat();
        let messages: [(_, &[u8]); 4] =
            [("text", b"21.5"), ("deep", &nested), ("empty", b""), ("bare", b"\x07")];
        let read = decode(json!({ "format": format, "fields": { "v": "int" } }), &messages).unwrap();
        assert_eq!((read.lines(), read.rejects.len()), (vec!["7".into()], 3), "{format}");
        assert_eq!(read.reasons()[0], "text: more bytes follow a single value; check the `format`");
        assert!(read.reasons()[1].starts_with("deep: it is nested deeper than the limit of 128"));
    }
}
