use std::sync::Arc;

use arrow_array::*;
use contextor_model::{Field, Kind, arrow_schema};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use crate::harness::{Folder, at, run, try_read, write};

const KINDS: [Kind; 6] = [Kind::Text, Kind::Int, Kind::Float, Kind::Bool, Kind::Time, Kind::Bytes];

fn column(kind: Kind, rows: usize) -> BoxedStrategy<ArrayRef> {
    fn of<T: std::fmt::Debug, A: Array + FromIterator<Option<T>> + 'static>(
        value: impl Strategy<Value = T> + 'static,
        rows: usize,
    ) -> BoxedStrategy<ArrayRef> {
        vec(option::weighted(0.8, value), rows)
            .prop_map(|values| Arc::new(A::from_iter(values)) as ArrayRef)
            .boxed()
    }
    match kind {
        Kind::Text => of::<_, StringArray>(
            prop_oneof!["[a1,;\" \t\r\n\\\\]{0,6}", "\\PC{0,6}", "NaN|null|\u{1a}"],
            rows,
        ),
        Kind::Int => of::<_, Int64Array>(any::<i64>(), rows),
        Kind::Float => of::<_, Float64Array>(
            prop_oneof![any::<f64>(), (-9999..9999).prop_map(|n| f64::from(n) / 1000.0)],
            rows,
        ),
        Kind::Bool => of::<_, BooleanArray>(any::<bool>(), rows),
        Kind::Time => of::<_, TimestampNanosecondArray>(any::<i64>(), rows),
        Kind::Bytes => of::<_, BinaryArray>(vec(any::<u8>(), 0..6), rows),
    }
}

/// One column holds no strings, as CSV cannot tell a row of nothing but null strings from an empty line.
fn table() -> impl Strategy<Value = (Vec<Field>, RecordBatch)> {
    (vec(select(&KINDS[..]), 0..5), select(&KINDS[1..5]), 0..40_usize).prop_flat_map(
        |(mut kinds, other, rows)| {
            kinds.insert(rows % (kinds.len() + 1), other);
            let fields: Vec<_> =
                kinds.iter().zip('a'..).map(|(kind, name)| Field::new(name, *kind)).collect();
            let columns: Vec<_> = kinds.iter().map(|kind| column(*kind, rows)).collect();
            columns.prop_map(move |columns| {
                (fields.clone(), RecordBatch::try_new(arrow_schema(&fields), columns).unwrap())
            })
        },
    )
}

fn declare(fields: &[Field]) -> Map<String, Value> {
    fields.iter().map(|field| (field.name.clone(), json!(field.kind.to_string()))).collect()
}

fn files() -> impl Strategy<Value = (&'static str, Value)> {
    select(vec![
        ("a.csv", Value::Null),
        ("a.tsv.gz", Value::Null),
        ("a.jsonl", Value::Null),
        ("a.parquet", Value::Null),
        ("a", json!({ "csv": { "delimiter": ";", "decimal": "," } })),
        ("a", json!({ "csv": { "delimiter": ",", "decimal": ",", "header": false } })),
        ("a", json!({ "csv": { "delimiter": ":" } })),
    ])
}

/// Noise made of the marks that parsers care about goes deeper than random bytes do.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let marks = r#"{|}|[|]|"|"a"|"v":|"t":|"bt":|"a":|:|,|;| |\|\u|\ud83d|1|0|-|.|e|9999999999|2024-03-10|T|08:00|/|+|nan|null|é"#;
    let marks: Vec<&str> = marks.split('|').chain(["\n", "\n", "\r", "\t", "\u{feff}", "[{", "}]"]).collect();
    prop_oneof![1 => vec(any::<u8>(), 0..80), 5 => vec(select(marks), 0..60).prop_map(|marks| marks.concat().into_bytes())]
}

fn formats() -> impl Strategy<Value = Value> {
    let (each, split) = (json!({ "json": { "each": "a" } }), json!({ "text": { "split": "[ ,]+" } }));
    select(vec![
        Value::Null,
        json!("csv"),
        json!("json"),
        json!("senml"),
        json!("text"),
        json!("bytes"),
        each,
        split,
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_a_sink_writes_the_source_reads_back((fields, rows) in table(), (name, format) in files()) {
        let folder = Folder::new();
        let half = rows.num_rows() / 2;
        let halves = [rows.slice(0, half), rows.slice(half, rows.num_rows() - half)];
        write(at(&folder.path(name), json!({ "format": format })), &fields, &halves).unwrap();
        let read = run(at(&folder.path(name), json!({ "format": format, "fields": declare(&fields) })));
        prop_assert_eq!(read.clean().rows, rows);
    }

    #[test]
    fn decimals_read_as_the_nearest_float(texts in vec("-?[0-9]{1,9}(\\.[0-9]{1,9})?", 1..50)) {
        let settings = json!({ "format": "text", "fields": { "x": "float" } });
        let expected: Float64Array = texts.iter().map(|text| text.parse::<f64>().ok()).collect();
        let read = try_read("in", texts.join("\n"), settings).unwrap();
        prop_assert_eq!(read.rows.column(0).to_data(), expected.into_data());
    }

    #[test]
    fn any_bytes_give_rows_rejects_or_a_reason(bytes in noise(), format in formats(), kind in option::of(select(&KINDS[..]))) {
        let name = if format == "senml" { "v" } else { "a" };
        let settings = json!({ "format": format, "fields": kind.map(|kind| declare(&[Field::new(name, kind)])) });
        let outcomes = [try_read("in", &bytes, settings.clone()), crate::messages::decode(settings, &[("t", &bytes), ("u", &bytes)])];
        for outcome in outcomes {
            match outcome {
                Ok(read) => prop_assert!(read.rejects.iter().map(|reject| reject.rows_before).chain([read.lines().len()]).is_sorted()),
                Err(reason) => prop_assert!(!reason.contains("broke down") && !reason.contains("no cure"), "{reason}"),
            }
        }
    }
}
