use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use contextor_model::time::wall_clock;
use serde_json::{Value, json};

use crate::harness::{assert_refused, csv, jsonl, try_read};
use crate::messages::decode;
use crate::streams::{assert_steady, payloads, write, written_rows};

pub const POINTS: &str = r#"# Exported by the night shift
air,probe=007 temp=20,rh=41i,open=t 1710057600000000001

my\ air\,x,probe=a\ b\,c\=d,time=noon rh=7u,the\ note="say \"hi\", C:\\ or D:\x" 1710057601000000000
air temp=-1.5e2,open=FALSE,the\ note="two
air lines=1"
"#;

fn written(settings: Value, rows: &str, fields: Value) -> Result<(String, Vec<String>), String> {
    let (file, refusals) =
        write(json!({ "line_protocol": settings }), &jsonl(rows, json!({ "fields": fields })))?;
    Ok((String::from_utf8(file).unwrap(), refusals))
}

#[test]
fn points_are_recognized_typed_and_unescaped() {
    let read = try_read("in.txt", POINTS, json!({})).unwrap().clean();
    let schema = "measurement: text, probe: text, time_: text, temp: float, rh: int, open: bool, the note: text, time: time";
    assert_eq!(read.schema(), schema);
    let rows = [
        "air,007,,20.0,41,true,,2024-03-10T08:00:00.000000001Z",
        r#""my air,x","a b,c=d",noon,,7,,"say ""hi"", C:\ or D:\x",2024-03-10T08:00:01Z"#,
        "air,,,-150.0,,false,\"two\nair lines=1\",",
    ];
    assert_eq!(read.lines(), rows);
    assert_steady(POINTS, json!({ "format": "line_protocol" }));
    assert_steady(POINTS.replace('\n', "\r\n"), json!({ "format": "line_protocol" }));
}

#[test]
fn the_size_of_a_time_tells_its_precision() {
    let read = csv("CREATE DATABASE plant\nm v=1 1710057600\nm v=2 1710057600250\n", json!({})).clean();
    assert_eq!(read.lines(), ["m,1.0,2024-03-10T08:00:00Z", "m,2.0,2024-03-10T08:00:00.250Z"]);
}

#[test]
fn a_damaged_point_costs_only_its_own_line() {
    let text = "m v=1\nm\nm,a v=1\nm v=\nm v=1 soon\nm v=1 1 2\nm s=\"open\nm v=2\nm s=\"x\",v=3\nm s=\"cut";
    let read = try_read("in.lp", text, json!({ "fields": { "v": "int" } })).unwrap();
    assert_eq!(read.lines(), ["1", "2", "3"]);
    let reasons = [
        "2: it is not line protocol: a space and fields such as `temp=21.5` were expected",
        "3: a tag lacks its name or its value",
        "4: a field's value is not a number, a truth value or a string in quotes",
        "5: its time is not a whole number",
        "6: more text follows the point",
        "7: a quote opens a string but does not close it",
        "10: a quote opens a string but does not close it",
    ];
    assert_eq!(read.reasons(), reasons);
    assert_steady(text, json!({ "format": "line_protocol" }));
}

#[test]
fn a_message_may_have_several_points_and_no_time() {
    let settings = json!({ "format": "line_protocol", "fields": { "time": "time", "v": "float" } });
    let before = wall_clock();
    let read = decode(settings, &[("t", b"m v=1 1710057600000000000\nm v=2")]).unwrap().clean();
    assert_eq!(read.lines()[0], "2024-03-10T08:00:00Z,1.0");
    let arrival = read.rows.column(0).as_primitive::<TimestampNanosecondType>().value(1);
    assert!((before..=wall_clock()).contains(&arrival));
}

#[test]
fn text_is_written_as_tags_unless_the_tags_are_named() {
    let lines = [
        "contextor,id=kühl n=-3i,value=21.5,ok=true,raw=\"YWI=\" 1710057600250000000\n",
        "contextor,id=b n=9007199254740993i -500000000\n",
    ];
    assert_eq!(payloads(json!("line_protocol"), &written_rows()), lines.map(str::as_bytes));
    let row = r#"{"measurement":"my air,x","z":"a b,c=d","a":"1","the note":"say \"hi\" C:\\"}"#;
    let fields = json!({ "measurement": "text", "z": "text", "a": "text", "the note": "text" });
    let (text, _) = written(json!({ "tags": ["z", "a"] }), row, fields.clone()).unwrap();
    assert_eq!(text.trim_end(), r#"my\ air\,x,a=1,z=a\ b\,c\=d the\ note="say \"hi\" C:\\""#);
    assert_eq!(csv(text, json!({ "fields": fields })).objects()[0].to_string(), row);
}

#[test]
fn a_row_that_makes_no_point_is_refused() {
    let rows = r#"{"tag":"a\nb","note":"x","at":1710057600}
{"tag":"a\\","note":"x","at":1710057600}
{"note":"a\nb","at":1710057600}
{"tag":"a","at":1710057600}
{"note":"x"}
{"note":"x","at":1710057600}"#;
    let fields = json!({ "tag": "text", "note": "text", "at": "time" });
    let (text, refusals) =
        written(json!({ "measurement": "m", "tags": ["tag"] }), rows, fields.clone()).unwrap();
    assert_eq!(text, "m note=\"x\" 1710057600000000000\n");
    let reasons = [
        "0: `tag` holds a line's end or a backslash, which InfluxDB cannot take",
        "1: `tag` holds a line's end or a backslash, which InfluxDB cannot take",
        "2: `note` holds a line's end or a backslash, which InfluxDB cannot take",
        "3: all its fields are null, and a point needs one",
        "4: `at` is null, so the point has no time",
    ];
    assert_eq!(refusals, reasons);
    assert_refused(written(json!({}), rows, fields.clone()), &["a point needs a field"]);
    assert_refused(written(json!({ "tags": ["tog"] }), rows, fields.clone()), &["no field `tog`"]);
    assert_refused(written(json!({ "time": "note" }), rows, fields), &["not a time"]);
}
