//! However a stream arrives, it is cut into the same records.

use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use contextor_formats::SinkFormat;
use contextor_formats::file::FileDecoder;
use contextor_model::{Field, Kind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::harness::plan;

struct Trickle<I> {
    bytes: Cursor<Vec<u8>>,
    sizes: I,
}

impl<I: Iterator<Item = usize>> Read for Trickle<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.sizes.next().unwrap_or(usize::MAX).min(buffer.len());
        self.bytes.read(&mut buffer[..size])
    }
}

/// Each row and each reject, with its line.
fn outcome(format: &str, bytes: Vec<u8>, sizes: Vec<usize>) -> Vec<String> {
    let format: Value = serde_json::from_str(format).unwrap();
    let (settings, path) =
        (json!({ "format": format, "fields": { "a": "text", "b": "text" } }), Path::new("in"));
    let Ok(FileDecoder::Stream(decoder)) = plan(&settings, path, &mut Vec::new()) else {
        panic!("{settings}")
    };
    let encoder = SinkFormat::JSON.row_encoder(&["a", "b"].map(|name| Field::new(name, Kind::Text))).unwrap();
    let stream = Trickle { bytes: Cursor::new(bytes), sizes: sizes.into_iter().cycle() };
    let mut reader = Arc::new(decoder).open(Box::new(stream), path, "in".into(), true).unwrap();
    let mut outcome = Vec::new();
    while let Some(raw) = reader.next_batch().unwrap() {
        let decoded = (reader.chunk(raw, 0).unwrap().decode)();
        let origins = (decoded.locate)(&(0..decoded.rows.num_rows()).collect::<Vec<_>>());
        let row = |(row, origin)| format!("{} {origin:?}", String::from_utf8(row).unwrap());
        let mut all: Vec<String> = encoder.messages(&decoded.rows).zip(origins).map(row).collect();
        for reject in decoded.rejects.iter().rev() {
            all.insert(reject.rows_before, format!("{} {:?}", reject.reason, reject.origin));
        }
        outcome.extend(all);
    }
    outcome
}

/// A beginning that settles the layout, and the marks that what follows is made of.
fn streams() -> impl Strategy<Value = (&'static str, String)> {
    const TABLE: &str = "x,é😀\n|1,2\r\n|\"y\n\"\"\",z\n|\"|\"\"|,| |\n|\r|word";
    const JSON: &str = "{\"a\":\"é]\\\"\",\"b\":[1]}|{\"a\":1}\n|{|}|[|]|\"|\\|,|\n| |12";
    let kinds = vec![
        (r#"{"csv":{"delimiter":",","header":true,"skip":0}}"#, "a,b\n1,2\n", TABLE),
        (r#"{"csv":{"delimiter":" ","header":true,"skip":0}}"#, "a b\n1 2\n", TABLE),
        (r#""json""#, "{\"a\":0}\n", JSON),
        (r#""json""#, "[\n{\"a\":0},\n", JSON),
    ];
    select(kinds).prop_flat_map(|(format, start, marks)| {
        vec(select(marks.split('|').collect::<Vec<_>>()), 0..80)
            .prop_map(move |marks| (format, start.to_owned() + &marks.concat()))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rows_and_rejects_do_not_depend_on_how_the_bytes_arrive((format, text) in streams(), sizes in vec(1..40_usize, 1..8), wide: bool) {
        let bytes = if wide { format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.clone().into_bytes() };
        prop_assert_eq!(outcome(format, bytes, sizes), outcome(format, text.into_bytes(), Vec::new()));
    }
}
