//! What the file sink writes, the file source reads back.

use std::sync::Arc;

use arrow_array::*;
use contextor_model::{Field, Kind, arrow_schema};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use crate::harness::{Folder, at, run, write};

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
}
