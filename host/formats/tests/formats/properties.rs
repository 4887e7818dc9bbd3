use arrow_array::{Array, Float64Array};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::harness::try_read;

const KINDS: [&str; 6] = ["text", "int", "float", "bool", "time", "bytes"];

/// Noise made of the marks that parsers care about goes deeper than random bytes do.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let marks = r#"{|}|[|]|"|"a"|"v":|"t":|"bt":|"a":|:|,|;| |\|\u|\ud83d|1|0|-|.|e|9999999999|2024-03-10|T|08:00|/|+|nan|null|é"#;
    let marks: Vec<&str> = marks.split('|').chain(["\n", "\n", "\r", "\t", "\u{feff}", "[{", "}]"]).collect();
    prop_oneof![1 => vec(any::<u8>(), 0..80), 5 => vec(select(marks), 0..60).prop_map(|marks| marks.concat().into_bytes())]
}

/// Documents that mostly have one layout, with values of every kind and length.
fn document() -> impl Strategy<Value = String> {
    let odd = r#"null|true|nan|-|1e5|1x|1/2|""|" "|"a\"b"|"\u00e9"|"é"|"a|[1]|{}|1,"n":2|-.5|007"#;
    let odd = || select(odd.split('|').collect::<Vec<_>>()).prop_map(String::from);
    let value = |usual: &'static str| prop_oneof![12 => usual, 1 => odd()];
    let values = (
        value("\"[a-z ]{0,40}\""),
        value("-?[0-9]{1,20}\\.[0-9]{1,14}"),
        value("[0-9]{1,2}"),
        value("-?[0-9]{1,19}"),
    );
    values.prop_map(|(id, x, unread, n)| {
        format!(r#"{{"id":{id},"a_key_that_is_longer_than_a_vector":{x}, "an_unread_member": [{unread}],"n":{n}}}"#)
    })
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
    fn decimals_read_as_the_nearest_float(texts in vec("-?[0-9]{1,9}(\\.[0-9]{1,9})?", 1..50)) {
        let settings = json!({ "format": "text", "fields": { "x": "float" } });
        let expected: Float64Array = texts.iter().map(|text| text.parse::<f64>().ok()).collect();
        let read = try_read("in", texts.join("\n"), settings).unwrap();
        prop_assert_eq!(read.rows.column(0).to_data(), expected.into_data());
    }

    #[test]
    fn a_document_reads_the_same_among_others_as_alone(documents in vec(document(), 0..24)) {
        let settings = json!({ "fields": {
            "id": "text", "x": { "type": "float", "from": "a_key_that_is_longer_than_a_vector" },
            "spelling": { "type": "text", "from": "a_key_that_is_longer_than_a_vector" }, "n": "int",
        } });
        let read = |documents: &[String]| {
            let messages: Vec<_> = documents.iter().map(|text| ("t", text.as_bytes())).collect();
            let read = crate::messages::decode(settings.clone(), &messages).unwrap();
            (read.lines(), read.reasons())
        };
        let (lines, reasons): (Vec<_>, Vec<_>) = documents.chunks(1).map(read).unzip();
        prop_assert_eq!(read(&documents), (lines.concat(), reasons.concat()));
    }

    #[test]
    fn any_bytes_give_rows_rejects_or_a_reason(bytes in noise(), format in formats(), kind in option::of(select(&KINDS[..])), is_stated: bool) {
        let name = if format == "senml" { "v" } else { "a" };
        let settings = json!({ "format": format, "encoding": is_stated.then_some("utf-8"), "fields": kind.map(|kind| json!({ name: kind })) });
        let outcomes = [try_read("in", &bytes, settings.clone()), crate::messages::decode(settings, &[("t", &bytes), ("u", &bytes)])];
        for outcome in outcomes {
            match outcome {
                Ok(read) => prop_assert!(read.rejects.iter().map(|reject| reject.rows_before).chain([read.lines().len()]).is_sorted()),
                Err(reason) => prop_assert!(!reason.contains("no cure"), "{reason}"),
            }
        }
    }
}
