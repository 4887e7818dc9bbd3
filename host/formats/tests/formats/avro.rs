use std::fs::File;

use contextor_formats::{FormatEncoder, SinkFormat};
use serde_json::json;

use crate::harness::{Folder, Read, assert_refused, csv, try_read};
use crate::streams::{assert_golden, assert_steady, fixture, write, written_rows};

const MARKER: &[u8] = b"0123456789abcdef";

/// Returns the offsets at which the header and each block end.
fn ends(file: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(file, MARKER).map(|at| at + MARKER.len()).collect()
}

fn ids(file: &[u8]) -> Read {
    try_read("in", file, json!({ "fields": { "id": "text" } })).unwrap()
}

#[test]
fn every_common_codec_gives_the_schemas_fields() {
    for name in ["null.avro", "deflate.avro", "snappy.avro", "zstandard.avro", "apache.avro"] {
        let read = try_read("in", fixture(name), json!({})).unwrap().clean();
        let fields = "id: text, value: float, state: text, place.hall: text, place.floor: int, spare.hall: text, \
                      spare.floor: int, samples: text, limits: text";
        assert_eq!(read.schema(), fields, "{name}");
        let rows = [
            r#"a,1.5,RUNNING,north,-1,,,"[{""level"":21.3},{""level"":-4.0}]","{""high"":80,""low"":1}""#,
            r#"b,,IDLE,,,north,-1,"[{""level"":0.0}]","{""low"":2}""#,
        ];
        assert_eq!(read.lines(), rows, "{name}");
    }
    assert_steady(fixture("deflate.avro"), json!({}));
    assert_refused(try_read("in", fixture("bzip2.avro"), json!({})), &["codec `bzip2` is not read"]);
}

#[test]
fn logical_types_and_unions_read_as_what_they_stand_for() {
    let read = try_read("in", fixture("logical.avro"), json!({ "zone": "Europe/Berlin" })).unwrap().clean();
    let row = json!({
        "millis": "2024-03-10T08:00:00.250Z", "micros": "1969-12-31T23:59:59.500Z", "local": "2024-03-10T07:00:00.250Z",
        "day": "2024-03-09T23:00:00Z", "clock": "08:00:00.25", "price": -273.15,
        "uuid": "00000000-0000-0000-0000-000000000001", "pair": "YWI=", "number": 3.0, "either": "7",
    });
    assert_eq!(read.objects(), [row]);
}

#[test]
fn each_takes_an_array_or_a_map() {
    let each = |path: &str| {
        try_read("in", fixture("null.avro"), json!({ "format": { "avro": { "each": path } } }))
            .unwrap()
            .clean()
    };
    let levels: Vec<_> = each("samples").objects().iter().map(|it| json!([it["id"], it["level"]])).collect();
    assert_eq!(json!(levels), json!([["a", 21.3], ["a", -4.0], ["b", 0.0]]));
    let limits = each("limits");
    let pairs: Vec<_> = limits.objects().iter().map(|it| json!([it["key"], it["value"]])).collect();
    assert_eq!(json!(pairs), json!([["high", 80], ["low", 1], ["low", 2]]), "{:?}", limits.objects());
}

#[test]
fn a_path_that_the_schema_lacks_is_found_at_planning() {
    let read = |settings| try_read("in", fixture("null.avro"), settings);
    assert_refused(
        read(json!({ "format": { "avro": { "each": "sample" } } })),
        &["no `sample`", "`samples`"],
    );
    assert_refused(read(json!({ "fields": { "place.hal": "text" } })), &["no `place.hal`"]);
    let fields = json!({ "ID": "text", "limits.low": "int", "samples[1].level": "float" });
    assert_eq!(read(json!({ "fields": fields })).unwrap().clean().lines(), ["a,1,-4.0", "b,2,"]);
}

#[test]
fn damage_costs_only_its_own_block() {
    let file = fixture("snappy.avro");
    let ends = ends(&file);
    let mut flipped = file.clone();
    flipped[ends[0] + 8] ^= 1;
    let read = ids(&flipped);
    assert!(
        read.lines() == ["b"] && matches!(read.causes()[..], [it] if it.starts_with("a block is damaged"))
    );
    let read = ids(&file[..file.len() - 1]);
    assert_eq!(
        (read.lines(), read.causes()),
        (vec!["a".into()], vec!["it ends inside a record, so it was cut short"])
    );
    assert_refused(try_read("in", &file[..ends[0] - 1], json!({})), &["no whole header"]);
    assert_eq!(ids(&file[..ends[0]]).clean().rows.num_rows(), 0);
}

#[test]
fn a_block_that_unpacks_past_the_limit_is_rejected() {
    let (file, packed) =
        (fixture("zstandard.avro"), zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap().repeat(65));
    let (header, blocks) = file.split_at(ends(&file)[0]);
    // One record, and the size as a zigzag number of two bytes.
    let counts = [2, (packed.len() << 1) as u8 | 0x80, (packed.len() >> 6) as u8];
    let read = ids(&[header, &counts, &packed, MARKER, blocks].concat());
    assert_eq!(read.lines(), ["a", "b"]);
    assert!(matches!(read.causes()[..], [it] if it.contains("unpacks past the limit of 64 MiB")));
}

#[test]
fn what_is_written_is_what_the_libraries_have_checked() {
    let file = assert_golden(json!("avro"), "written.avro");
    assert_eq!(try_read("in", file, json!({})).unwrap().clean().rows, written_rows().rows);
}

#[test]
fn names_are_made_to_suit_avro_and_rows_may_fill_many_blocks_or_none() {
    let rows = csv((0..9000).fold("2nd,a b\n".to_owned(), |text, n| text + &format!("{n},x\n")), json!({}));
    let read = try_read("in", write(json!("avro"), &rows).unwrap().0, json!({})).unwrap().clean();
    assert_eq!((read.schema(), read.lines()), ("_2nd: int, a_b: text".into(), rows.lines()));
    let empty = try_read("in", write(json!("avro"), &Read::new(&rows.fields)).unwrap().0, json!({})).unwrap();
    assert_eq!((empty.schema(), empty.rows.num_rows()), (read.schema(), 0));
    assert_refused(write(json!("avro"), &csv("a b,a-b\n1,2\n", json!({}))), &["a_b"]);
}

#[test]
fn metadata_is_found_again() {
    let (rows, folder) = (written_rows(), Folder::new());
    let Ok(FormatEncoder::WholeFile(encoder)) =
        SinkFormat::of_extension("avro").file_encoder(&rows.fields, None)
    else {
        panic!("Avro is written whole");
    };
    let mut writer =
        encoder.create(Box::new(File::create(folder.path("out")).unwrap()), &rows.fields).unwrap();
    writer.set_metadata("commit", "7".into());
    writer.write(&rows.rows).and_then(|()| writer.finish()).unwrap();
    assert_eq!(encoder.metadata(&File::open(folder.path("out")).unwrap(), "commit").unwrap(), "7");
}
