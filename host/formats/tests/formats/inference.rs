use serde_json::json;

use crate::harness::{csv, jsonl};

#[test]
fn a_type_is_inferred_only_if_no_value_is_lost() {
    let cases = [
        ("1 2 -3", "int"),
        ("21 22 21.5", "float"),
        ("1 NaN 2", "int"),
        ("1e-7 2 3", "float"),
        ("710 0710 12", "text"),
        ("+4930123456 +4930123457", "text"),
        ("9007199254740993 1", "int"),
        ("9007199254740993 1.5", "text"),
        ("89440000000000000001 1", "text"),
        ("12E3 1234", "text"),
        ("192.168.100.200 192.168.100.201", "text"),
        ("true FALSE", "bool"),
        ("ON OFF", "text"),
        ("NA NA", "text"),
        ("1 2 high", "text"),
        ("2024-03-10 2024-03-10T08:00:00+01:00", "time"),
        ("2024-03-10 2024-02-30", "text"),
        ("01/02/2024 03/04/2024", "text"),
        ("01/02/2024 13/04/2024", "time"),
    ];
    for (values, kind) in cases {
        let rows: String = values.split(' ').map(|value| format!("1,{value}\n")).collect();
        assert_eq!(
            csv(format!("n,x\n{rows}"), json!({})).clean().schema(),
            format!("n: int, x: {kind}"),
            "{values}"
        );
    }
}

#[test]
fn a_fraction_far_down_the_file_makes_a_float() {
    let read = csv(format!("id,value\n{}a,21.5\n", "a,21\n".repeat(100_000)), json!({})).clean();
    assert_eq!(
        (read.schema().as_str(), read.lines()[100_000].as_str()),
        ("id: text, value: float", "a,21.5")
    );
}

#[test]
fn the_time_field_is_a_time() {
    let read = csv("Time Stamp,value\n1710057600000,1\n", json!({ "time": "timestamp" }));
    assert_eq!(
        (read.schema().as_str(), read.lines()[0].as_str()),
        ("timestamp: time, value: int", "2024-03-10T08:00:00Z,1")
    );
}

#[test]
fn unnamed_and_repeated_columns_keep_their_data() {
    assert_eq!(csv(",t,t,\n0,1.5,2.5,\n", json!({})).schema(), "column_0: int, t: float, t_2: float");
    assert_eq!(csv("time,1,2\n2024-03-10,5,6\n", json!({})).schema(), "time: time, 1: int, 2: int");
}

#[test]
fn a_repeated_header_is_rejected_and_spoils_no_type() {
    let read = csv("id,value\na,1.5\nid,value\nb,2.5\n", json!({}));
    assert_eq!(
        (read.schema().as_str(), read.rows.num_rows(), read.rejects.len()),
        ("id: text, value: float", 2, 1)
    );
}

#[test]
fn json_gives_every_path_that_any_document_has() {
    let text = r#"{"id":"12","a":{"t":21,"x.y":true},"list":[1, 2],"k.k":null}
{"id":"13","a":{"t":"21.5"},"k.k":"v"}"#;
    let read = jsonl(text, json!({})).clean();
    assert_eq!(read.schema(), r#"id: text, a.t: float, a["x.y"]: bool, list: text, k.k: text"#);
    assert_eq!(read.lines(), [r#"12,21.0,true,"[1, 2]","#, "13,21.5,,,v"]);
}

#[test]
fn a_key_that_is_null_or_an_object_gives_only_its_members() {
    let read = jsonl("{\"a\":null}\n{\"a\":{\"t\":1}}\n", json!({})).clean();
    assert_eq!(read.schema(), "a.t: int");
}
