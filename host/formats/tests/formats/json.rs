use serde_json::{Value, json};

use crate::harness::{assert_refused, jsonl, try_read};

fn id_and_t() -> Value {
    json!({ "fields": { "id": "text", "t": "float" } })
}

#[test]
fn lines_an_array_and_documents_give_the_same_rows() {
    let (a, b) = (json!({ "id": "a]\"}", "t": 1.5 }), json!({ "id": "b", "t": 2 }));
    let array = json!([a, b]);
    let texts = [
        format!("{a}\n{b}\n"),
        format!("\u{feff}{a}\r\n\r\n{b}"),
        format!("{array}"),
        format!("{array}\n"),
        format!("{array:#}\n"),
        format!("[\n{a},\n{b}\n]\n"),
        format!("{a:#}\n{b:#}\n"),
        format!("{a}{b}"),
        format!("{a},\n{b},\n"),
        format!("[{a}]\n[{b}]\n"),
    ];
    for text in texts {
        for (name, settings) in [("in.json", id_and_t()), ("in", json!({}))] {
            let read = try_read(name, &text, settings).unwrap_or_else(|why| panic!("{text}: {why}"));
            assert_eq!(read.clean().lines(), [r#""a]""}",1.5"#, "b,2.0"], "{text}");
        }
    }
}

#[test]
fn a_comment_may_stand_above_an_array() {
    assert_eq!(jsonl("// export\n[\n {\n  \"t\": 1\n }\n]\n", json!({})).clean().lines(), ["1"]);
}

#[test]
fn a_large_array_is_streamed() {
    let text = format!("[{}{{\"id\":\"z\",\"t\":\"hot\"}}]", "{\"id\":\"a\",\n\"t\":1},".repeat(50_000));
    let read = jsonl(text, id_and_t());
    assert_eq!(
        (read.rows.num_rows(), read.reasons()),
        (50_000, vec!["50001: `t`: `hot` is not a number".into()])
    );
}

#[test]
fn an_array_that_is_cut_short_says_so() {
    let read = jsonl(r#"[{"id":"a","t":1},{"id":"b","t""#, id_and_t());
    assert_eq!(
        (read.lines(), read.reasons()),
        (vec!["a,1.0".into()], vec!["1: the file ends inside its array, so it was cut short".into()])
    );
}

#[test]
fn a_damaged_line_costs_only_itself() {
    let read = jsonl(
        "{\"id\":\"a\",\"t\n{\"id\":\"b\",\"t\":1}\nboot\n{\"id\":\"c\",\"t\":2} x\n{\"id\":\"d\",\"t\":3}\n",
        id_and_t(),
    );
    assert_eq!(read.lines(), ["b,1.0", "d,3.0"]);
    let reasons = [
        "1: the JSON ends too soon",
        "3: it is not a JSON object",
        "4: it is not JSON: more text follows the value",
    ];
    assert_eq!(read.reasons(), reasons);
}

#[test]
fn a_failed_reading_is_null_and_spares_the_others() {
    let fields = json!({ "a": { "type": "float", "from": "a.t" }, "b": { "type": "float", "from": "b.t" } });
    for failed in ["nan", "NaN", "-inf", "null", "\"NaN\"", "1e999"] {
        let read =
            jsonl(format!(r#"{{"a":{{"t":17.1}},"b":{{"t":{failed}}}}}"#), json!({ "fields": fields }));
        assert_eq!(read.clean().rows.column(1).null_count(), 1, "{failed}");
    }
}

#[test]
fn an_absent_field_is_null_or_its_default() {
    let fields = json!({ "t": "float", "count": { "type": "int", "default": 0 } });
    assert_eq!(
        jsonl("{\"t\":1,\"count\":5}\n{}\n", json!({ "fields": fields })).clean().lines(),
        ["1.0,5", ",0"]
    );
}

#[test]
fn numbers_are_floats_however_they_are_spelled() {
    let text = "{\"t\":21}\n{\"t\":21.5}\n{\"t\":22.0}\n{\"t\":\"21.5\"}\n";
    for settings in [json!({ "fields": { "t": "float" } }), json!({})] {
        assert_eq!(jsonl(text, settings).clean().lines(), ["21.0", "21.5", "22.0", "21.5"]);
    }
}

#[test]
fn paths_reach_into_objects_and_arrays() {
    let fields = json!({
        "c": { "type": "int", "from": "a.b[1].c" },
        "dotted": { "type": "text", "from": "a[\"x.y\"]" },
        "whole": { "type": "text", "from": "a.b[0]" },
        "data": "bytes",
        "air_temp": "float",
    });
    let text = r#"{"a":{"b":[{"c":1},{"c":2}],"x\u002ey":"\ud83d\ude00\n"},"data":"AQID","AirTemp":3}"#;
    let expected = json!({ "c": 2, "dotted": "😀\n", "whole": "{\"c\":1}", "data": "AQID", "air_temp": 3.0 });
    assert_eq!(jsonl(text, json!({ "fields": fields })).clean().objects(), [expected]);
}

#[test]
fn arrays_are_records_if_fields_pick_by_position() {
    let fields =
        json!({ "fields": { "id": { "type": "text", "from": 0 }, "t": { "type": "int", "from": "[1]" } } });
    assert_eq!(jsonl("[\"a\",1]\n", fields.clone()).clean().lines(), ["a,1"]);
    assert_eq!(jsonl("[[\"a\",1],[\"b\",2]]", fields).clean().lines(), ["a,1", "b,2"]);
}

#[test]
fn each_makes_a_row_of_every_element() {
    let text = r#"{"id":"gw","site":"x","all":[{"id":"a","t":1},{"t":"hot"},{"t":3}]}
{"id":"gw","all":[]}
{"id":"gw"}"#;
    let fields = json!({ "n": { "type": "int", "from": "$index" }, "gateway": { "type": "text", "from": "$.id" }, "id": "text", "site": "text", "t": "int" });
    let read = jsonl(text, json!({ "format": { "json": { "each": "all" } }, "fields": fields }));
    assert_eq!(read.lines(), ["0,gw,a,x,1", "2,gw,,x,3"]);
    assert_eq!(
        read.reasons(),
        ["1: `t`: `hot` is not a number", "3: it has no array or object at the path that `each` names"]
    );
    assert_eq!(read.warnings, "");
}

#[test]
fn each_without_fields_keeps_what_surrounds_the_array() {
    let read =
        jsonl(r#"{"id":"gw","all":[{"t":1},{"t":2}]}"#, json!({ "format": { "json": { "each": "all" } } }));
    assert_eq!(read.clean().objects(), [json!({ "id": "gw", "t": 1 }), json!({ "id": "gw", "t": 2 })]);
}

#[test]
fn each_takes_plain_elements() {
    let fields = json!({ "n": { "type": "int", "from": "$index" }, "id": { "type": "text", "from": "$.id" }, "value": "float" });
    let read = jsonl(
        r#"{"id":"a","v":[1.5,2]}"#,
        json!({ "format": { "json": { "each": "v" } }, "fields": fields }),
    );
    assert_eq!(read.clean().lines(), ["0,a,1.5", "1,a,2.0"]);
    assert_eq!(
        jsonl("[1.5,2]\n[3]\n", json!({ "format": { "json": { "each": "$" } } })).lines(),
        ["1.5", "2.0", "3.0"]
    );
}

#[test]
fn a_path_that_never_occurs_draws_a_warning() {
    let read = jsonl(r#"{"temperature":21}"#, json!({ "fields": { "temperatur": "float" } }));
    assert!(read.warnings.contains("Did you mean `temperature`?"), "{}", read.warnings);
}

#[test]
fn wrong_paths_are_found_at_planning() {
    let fields = json!({ "a": { "type": "int", "from": "a[x" }, "b": { "type": "int", "from": "$index" }, "c": { "type": "text", "from": "$topic[1]" } });
    assert_refused(
        try_read("in.json", "{}", json!({ "fields": fields })),
        &["fields.a.from", "fields.b.from", "fields.c.from"],
    );
}

#[test]
fn deep_nesting_is_refused() {
    let text = format!("{{\"t\":1}}\n{}\n", "{\"a\":".repeat(100_000));
    assert_eq!(jsonl(text, id_and_t()).reasons(), ["2: the JSON is nested deeper than the limit of 128"]);
}

#[test]
fn senml_applies_base_values() {
    let pack = r#"[{"bn":"d:","bt":1.7100576e9,"bu":"Pa","bv":100},{"n":"p","v":1.5,"t":-0.25},{"n":"on","vb":true,"u":"/"},{"n":"x"},{"n":"y","v":1,"must_":1}]"#;
    let read = jsonl(pack, json!({ "format": "senml" }));
    assert_eq!(
        read.lines(),
        ["d:p,2024-03-10T07:59:59.750Z,Pa,101.5,,,,", "d:on,2024-03-10T08:00:00Z,/,,,,true,"]
    );
    assert_eq!(read.rejects.len(), 2);
}

#[test]
fn an_array_that_is_cut_between_or_inside_plain_values_says_so_too() {
    for content in ["[1.5,2.5,", "[1.5,2.5,31", r#"[{"v":1.5},{"v":2.5},{"v":3"#] {
        let read = try_read("in.json", content, json!({ "fields": { "v": "float" } })).unwrap();
        assert_eq!(read.lines(), ["1.5", "2.5"]);
        assert_eq!(read.reasons(), ["1: the file ends inside its array, so it was cut short"]);
    }
}

#[test]
fn many_fields_over_short_documents_lose_no_row() {
    let fields: serde_json::Map<_, _> = (0..1500).map(|key| (format!("k{key}"), json!("bool"))).collect();
    let documents = ["{\"k1\":1}"; 25_000];
    for content in [documents.join("\n"), format!("[{}]", documents.join(","))] {
        let read = try_read("in.json", content, json!({ "fields": fields })).unwrap().clean();
        assert_eq!(read.rows.num_rows(), documents.len());
    }
}

#[test]
fn a_key_that_is_spelled_two_ways_draws_a_warning() {
    let content = "{\"Temp\":1}\n{\"temp\":2}\n";
    assert!(jsonl(content, json!({ "fields": { "temp": "float" } })).warnings.contains("also has `Temp`"));
    assert_eq!(jsonl(content, json!({ "fields": { "temp": "float", "Temp": "float" } })).warnings, "");
}
