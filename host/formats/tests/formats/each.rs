//! `each` over objects, several levels and parallel arrays.

use serde_json::{Value, json};

use crate::harness::{Read, assert_refused, try_read};
use crate::messages::decode;

fn read(each: Value, text: &str, mut settings: Value) -> Read {
    settings["format"] = json!({ "json": { "each": each } });
    try_read("in.json", text, settings).unwrap()
}

fn inferred(each: Value, text: &str) -> (String, Vec<String>) {
    let read = read(each, text, json!({})).clean();
    (read.schema(), read.lines())
}

fn table(schema: &str, lines: &[&str]) -> (String, Vec<String>) {
    (schema.into(), lines.iter().map(|line| line.to_string()).collect())
}

#[test]
fn an_object_gives_a_row_for_each_key() {
    let objects = r#"{"ts":7,"a":{"t":1.5},"b\u00e4":{"t":2.5}}"#;
    assert_eq!(
        inferred(json!("$"), objects),
        table("ts: int, key: text, t: float", &["7,a,1.5", "7,bä,2.5"])
    );
    assert_eq!(
        inferred(json!("x"), r#"{"x":{"a":1,"b":2}}"#),
        table("key: text, value: int", &["a,1", "b,2"])
    );
    let arrays = r#"{"a":[{"t":1},{"t":2}],"b":[{"t":3}]}"#;
    assert_eq!(inferred(json!("$"), arrays), table("key: text, t: int", &["a,1", "a,2", "b,3"]));
    assert_eq!(inferred(json!("$"), r#"{"a":{"key":"x"}}"#), table("$key: text, key: text", &["a,x"]));
}

#[test]
fn the_key_is_at_hand_in_files_and_messages_but_only_under_each() {
    let fields = json!({ "id": { "type": "text", "from": "$key" }, "t": "float" });
    let document = r#"{"a":{"t":1.5},"b":{"t":"hot"},"c":{"t":3}}"#;
    let file = read(json!("$"), document, json!({ "fields": fields }));
    assert_eq!((file.lines(), file.rejects.len()), (vec!["a,1.5".into(), "c,3.0".into()], 1));
    let settings = json!({ "format": { "json": { "each": "$" } }, "fields": fields });
    assert_eq!(decode(settings, &[("t", document.as_bytes())]).unwrap().lines(), file.lines());
    assert_refused(try_read("in.json", document, json!({ "fields": fields })), &["fields.id.from", "`each`"]);
}

#[test]
fn every_level_gives_its_fields() {
    let text = r#"{"site":"n","devices":[{"samples":[{"id":1},{"id":2}],"id":"a"},{"id":"b","samples":[{"id":3}]}]}"#;
    let rows = ["n,1,a", "n,2,a", "n,3,b"];
    for each in ["devices[*].samples", "$.devices[*].samples[*]"] {
        assert_eq!(inferred(json!(each), text), table("site: text, id: int, devices.id: text", &rows));
    }
    let from = |kind: &str, from: &str| json!({ "type": kind, "from": from });
    let fields =
        json!({ "device": from("text", "devices[*].id"), "n": from("int", "$index"), "site": "text" });
    let declared = read(json!("devices[*].samples"), text, json!({ "fields": fields }));
    assert_eq!(declared.clean().lines(), ["a,0,n", "a,1,n", "b,0,n"]);
    assert_eq!(
        inferred(json!("r"), r#"{"id":"g","r":[{"id":"a"}]}"#),
        table("$.id: text, id: text", &["g,a"])
    );
    let lacking = r#"{"d":[{"id":"a","s":[{"id":"x","v":1}]},{"id":"b","s":[{"v":2}]}]}"#;
    assert_eq!(inferred(json!("d[*].s"), lacking), table("d.id: text, id: text, v: int", &["a,x,1", "b,,2"]));
    let keyed = r#"{"hall":{"a":{"t":1}},"roof":{"b":{"t":2}}}"#;
    assert_eq!(
        inferred(json!("*.*"), keyed),
        table("key_0: text, key: text, t: int", &["hall,a,1", "roof,b,2"])
    );
}

#[test]
fn a_device_without_samples_is_rejected_alone() {
    let read = read(json!("d[*].s"), r#"{"d":[{"id":"a"},{"id":"b","s":[{"v":1}]}]}"#, json!({}));
    assert_eq!((read.lines(), read.rejects[0].origin.text.as_str()), (vec!["b,1".into()], r#"{"id":"a"}"#));
}

#[test]
fn parallel_arrays_are_paired_or_rejected() {
    let text = r#"{"site":"n","s":{"t":[1,2],"v":[1.5,null],"unit":"C"}}"#;
    let expected = table("site: text, t: int, v: float, s.unit: text", &["n,1,1.5,C", "n,2,,C"]);
    assert_eq!(inferred(json!(["s.t", "s.v"]), text), expected);
    let by_path = json!({ "fields": { "x": { "type": "float", "from": "s.v" }, "t": "int" } });
    assert_eq!(read(json!(["s.t", "s.v"]), text, by_path.clone()).lines(), ["1.5,1", ",2"]);
    let uneven = read(json!(["s.t", "s.v"]), &text.replace("[1,2]", "[1]"), by_path);
    assert!(uneven.lines().is_empty() && uneven.reasons()[0].contains("differ in length"));
    let inside = r#"{"d":[{"id":"a","t":[1,2],"v":[3,4]},{"id":"b","t":[5],"v":[6]}]}"#;
    assert_eq!(inferred(json!(["d[*].t", "d[*].v"]), inside).1, ["a,1,3", "a,2,4", "b,5,6"]);
    let apart = json!({ "format": { "json": { "each": ["d[*].t", "v"] } } });
    assert_refused(try_read("in.json", inside, apart), &["format.json.each", "side by side"]);
}
