//! Damages small valid inputs at random. No parser may panic, and rows must not depend on how the bytes arrive.
//!
//! `FUZZ_CASES` sets the number of cases, and `FUZZ_FIRST` the number of the first. A case depends only on its number.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use crate::messages::decode;
use crate::streams::{Stream, fixture};
use crate::{exports, line_protocol, protobuf, workbooks};

const WORDS: &str = "\n|\r\n|\r|,|;|\t| |\"|\"\"|\\|=|#|:|.|-|+|/|{|}|[|]|[]|{}|null|NaN|ERR|é|\u{feff}|0|1|60|2400|e|1e999|\
    9223372036854775807|-9223372036854775808|99999999999999999999|0.000000000000000000001|Z|+14:00|-99:99|UTC|CEST|\
    9999-12-31|Total|sep=;\n|\\u|\\ud83d|\"a\":|\"$key\":|\"bt\":|i|#datatype,|#default,|,result,table,|X_Value\t|\
    Channels\t|***End_of_Header***\n|***Start_Special***\n";
const BYTES: [&[u8]; 12] = [
    b"\0",
    b"\xff",
    b"\x80",
    b"\x9f",
    b"\xbf",
    b"\xc1",
    b"\xc4\x82",
    b"\xd7\xff",
    b"\x1b\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xdd\xff\xff\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\x7f\xf8\0\0\0\0\0\0",
];

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    fn pick<'a, T>(&mut self, all: &'a [T]) -> &'a T {
        &all[self.below(all.len())]
    }

    fn stretch<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let rest = &bytes[self.below(bytes.len() + 1)..];
        &rest[..self.below(rest.len().min(60) + 1)]
    }

    fn mutate(&mut self, bytes: &mut Vec<u8>, other: &[u8]) {
        let at = self.below(bytes.len() + 1);
        let rest = &bytes[at..];
        let word = self.pick(&WORDS.split('|').collect::<Vec<_>>()).as_bytes().to_vec();
        let (removed, added) = match self.below(12) {
            0 => (rest.len(), Vec::new()),
            1 => (self.below(12), Vec::new()),
            2 | 3 => (1, rest.iter().take(1).map(|byte| byte ^ 1 << self.below(8)).collect()),
            4 => (self.below(12), self.stretch(other).into()),
            5 => (0, self.stretch(bytes).into()),
            6 => (0, rest[..self.below(8).min(rest.len())].repeat(*self.pick(&[1, 3, 200]))),
            7 => (self.below(2), self.pick(&BYTES).to_vec()),
            8 | 9 => (rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count(), word),
            _ => (0, word),
        };
        bytes.splice(at..bytes.len().min(at + removed), added);
    }
}

struct Seed {
    settings: Value,
    bytes: Vec<u8>,
    /// The settings and this many first bytes settle the layout, so the size of the pieces must not matter.
    settled_by: Option<usize>,
    /// The bytes are this part of this workbook.
    part_of: Option<(&'static str, &'static str)>,
}

fn detected(settings: Value, bytes: impl AsRef<[u8]>) -> Seed {
    Seed { settings, bytes: bytes.as_ref().into(), settled_by: None, part_of: None }
}

fn settled(format: Value, first_bytes: usize, bytes: impl AsRef<[u8]>) -> Seed {
    Seed { settled_by: Some(first_bytes), ..detected(json!({ "format": format }), bytes) }
}

/// The first line settles how lines end.
fn lines(format: &str, text: &str) -> Seed {
    settled(json!(format), text.find('\n').unwrap() + 1, text)
}

fn seeds() -> Vec<Seed> {
    const TABLE: &str =
        "id,value,at\n\"a,\"\"b\"\"\",1.5,2024-03-10T08:00:00Z\nb,-2,2024-03-10 08:00:01\nc,3,\nTotal,2.5,\n";
    const NESTED: &str = r#"{"site":"x","devices":[{"id":"a","samples":[{"t":1,"v":2.5},{"t":2}]},{"id":"b","samples":[]}],"by":{"a":{"v":1},"b":{"v":[2]}},"s":{"t":[1,2],"v":[3,4]}}
"#;
    let each = |each: Value| settled(json!({ "json": { "each": each } }), NESTED.len(), NESTED.repeat(2));
    let time = |mut field: Value, values: &str| {
        field["type"] = json!("time");
        detected(
            json!({ "format": { "csv": { "delimiter": ";" } }, "fields": { "at": field } }),
            format!("at\n{values}\n"),
        )
    };
    let part =
        |book, name| Seed { part_of: Some((book, name)), ..detected(json!({}), workbooks::part(book, name)) };
    let senml = r#"[{"bn":"d:","bt":1.7e9,"bu":"C","bv":1,"n":"a","v":1.5},{"n":"b","t":-5,"vs":"x"},{"n":"c","vb":true,"s":2}]"#;
    let keyed = json!({ "k": { "type": "text", "from": "$key" }, "i": { "type": "int", "from": "$index" }, "v": "text" });
    vec![
        detected(json!({}), TABLE),
        detected(
            json!({}),
            "sep=;\nBoiler log\n\n;Inlet;\nid;t;2024\n#;°C;kWh\na;1.234,5;1,2,3\nb;ERR;2\nc;3\nSumme;4;5\nMax;1;2\n",
        ),
        detected(
            json!({ "time": "day" }),
            "day\ttime (UTC+01:00)\tv\n45361.25\t10/03/2024 08:00\t1.2.3\n45362\t13/03/2024 9:00\t007\n",
        ),
        detected(json!({ "types": { "v": "text" } }), "  id   v\n  a    1\n  \"b c\"  2\n"),
        settled(
            json!({ "csv": { "delimiter": ",", "header": true, "skip": 0 } }),
            TABLE.find("\nb,").unwrap() + 1,
            TABLE,
        ),
        detected(json!({ "format": { "text": { "split": r"\s*->\s*|\s+" } } }), "id -> v\na -> 1.5\nb 2\n"),
        detected(json!({}), format!("[{NESTED},{NESTED}]")),
        settled(json!("json"), NESTED.len(), NESTED.repeat(2)),
        each(json!("devices")),
        each(json!("by")),
        each(json!("devices[*].samples")),
        each(json!("by[*].v")),
        each(json!(["s.t", "s.v"])),
        detected(json!({ "format": { "json": { "each": "$" } } }), r#"{"a":{"v":1},"b":2} [[1,2],[3]]"#),
        detected(json!({ "format": { "json": { "each": "by" } }, "fields": keyed }), NESTED),
        detected(json!({ "format": "senml" }), senml),
        detected(json!({}), exports::TOA5),
        lines("toa5", exports::TOA5),
        lines("lvm", &exports::lvm()),
        lines("annotated_csv", exports::ANNOTATED),
        detected(json!({}), exports::ANNOTATED),
        lines("line_protocol", line_protocol::POINTS),
        settled(json!("cbor"), 0, [fixture("compact.cbor"), fixture("tagged.cbor")].concat()),
        settled(json!({ "cbor": { "each": "samples" } }), 0, fixture("documents.cbor")),
        settled(json!("msgpack"), 0, [fixture("documents.msgpack"), fixture("single.msgpack")].concat()),
        settled(protobuf::format(json!({ "schema": "report.desc" })), 0, fixture("reports.pb")),
        settled(
            protobuf::format(json!({ "schema": "report.desc", "each": "limits", "delimited": false })),
            0,
            fixture("report.pb"),
        ),
        settled(json!("avro"), 0, fixture("logical.avro")),
        settled(json!({ "avro": { "each": "samples" } }), 600, fixture("null.avro")),
        settled(json!("avro"), 600, fixture("snappy.avro")),
        part("book.xlsx", workbooks::READINGS),
        part("book.ods", "content.xml"),
        time(
            json!({ "zone": "Europe/Berlin" }),
            "2024-03-31 02:30:00\n2024-03-10 08:00 CET+01:00\n2024-03-10T08:00:00.5 UTC-5\n10 Mar 2024 8:00 PM GMT+0100\n1710057600.25",
        ),
        time(json!({ "unit": "excel", "zone": "America/New_York" }), "45361.25\n60\n0.5\n-1\n132000"),
        time(json!({ "format": "%Y %j %H%M" }), "2024 70 5\n2024 366 2400\n2024 1 930"),
    ]
}

fn try_case(seed: &Seed, bytes: &[u8], size: usize) {
    let file = seed.part_of.map_or(bytes.into(), |(book, name)| workbooks::with_part(book, name, bytes));
    if let Ok(stream) = Stream::plan(file, &seed.settings) {
        let outcome = |size| stream.read(size, None).map(|(read, _)| (read.lines(), read.reasons()));
        let (whole, in_pieces) = (outcome(usize::MAX), outcome(size));
        if seed.settled_by.is_some() {
            assert_eq!(in_pieces, whole, "in pieces of {size}");
        }
    }
    let mut settings = seed.settings.clone();
    if settings["fields"].is_null() && settings["format"] != "senml" {
        settings["fields"] = json!({ "id": "text", "v": "float", "at": "time" });
    }
    if settings["format"].is_null() {
        settings["format"] = json!(if bytes.starts_with(b"[") { "json" } else { "csv" });
    }
    let (start, end) = bytes.split_at(size.min(bytes.len()));
    _ = decode(settings, &[("a", bytes), ("b", start), ("c", end)]).map(|read| read.lines());
    _ = contextor_formats::infer_payloads(&[bytes], &Default::default());
}

#[test]
fn every_seed_is_valid() {
    for Seed { settings, bytes, .. } in seeds().into_iter().filter(|seed| seed.part_of.is_none()) {
        let read = Stream::plan(&bytes, &settings).and_then(|stream| stream.read(usize::MAX, None));
        let rows = read.map(|(read, _)| read.rows.num_rows());
        assert!(matches!(rows, Ok(1..)), "{settings} on {}: {rows:?}", bytes.escape_ascii());
    }
}

#[test]
fn damaged_input_gives_rows_rejects_or_a_reason() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse::<usize>().unwrap());
    let (seeds, first, mut failed) = (seeds(), number("FUZZ_FIRST", 0), Vec::new());
    for case in (first..).take(number("FUZZ_CASES", 700)) {
        let (seed, mut random) = (&seeds[case % seeds.len()], Random(case as u64));
        let (kept, rest) = seed.bytes.split_at(seed.settled_by.unwrap_or(0));
        let mut rest = rest.to_vec();
        for _ in 0..=random.below(4) {
            let other = random.pick(&seeds);
            random.mutate(&mut rest, &other.bytes);
        }
        let (bytes, size) = ([kept, &rest].concat(), 1 + random.below(60));
        if catch_unwind(AssertUnwindSafe(|| try_case(seed, &bytes, size))).is_err() {
            eprintln!("case {case}: {} on {}\n", seed.settings, bytes.escape_ascii());
            failed.push(case);
        }
    }
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}
