//! Exports that say what they are: TOA5, LabVIEW's measurement files, and InfluxDB's annotated CSV.

use serde_json::json;

use crate::harness::{assert_refused, csv, try_read};
use crate::messages::decode;
use crate::streams::assert_steady;

pub const TOA5: &str = r#""TOA5","Mast","CR300","1001","CR300.Std.10","CPU:mast.CR300","2002","Ten"
"TIMESTAMP","RECORD","AirT(1)","Status"
"TS","RN","Deg C",""
"","","Avg","Smp"
"2024-03-10 08:00:00",0,1.234,"ok"
"2024-03-10 08:00:00.5",1,"NAN","low, rising"
"#;

/// With bars for tabs. The second segment has other channels, and a block of an application's own.
const LVM: &str = "LabVIEW Measurement|
Separator|Tab
Decimal_Separator|,
Multi_Headings|Yes
X_Columns|No
Date|2024/03/09
Time|07:00:00
***End_of_Header***|
|
Channels|2||
Samples|4|3|
Date|2024/03/10|2024/03/10|
Time|08:00:00,25|08:00:00,25|
X0|0,0E+0|0,0E+0|
Delta_X|0,100000|0,100000|
***End_of_Header***|||
X_Value|Volts|Shake|Comment
|1,234|-2,5E-3|valve\\2C open\\09C:\\\\log
|2,000|NaN
|3,000|1,0
|4,000

Channels|2||
Date|2024/03/10|2024/03/10|
Time|09:00:00|09:00:00|
X0|1,0E+1|1,0E+1|
Delta_X|2,000000|2,000000|
***Start_Special***
1|2|3
***End_Special***
***End_of_Header***|||
X_Value|Flow|Volts|Comment
|7,5|5,0
|8,5|6,0|done
";

pub fn lvm() -> String {
    LVM.replace('|', "\t")
}

pub const ANNOTATED: &str = r#"#group,false,false,false,false,true
#datatype,string,long,dateTime:RFC3339,double,string
#default,_result,,,,
,result,table,_time,_value,probe
,,0,2024-03-10T08:00:00Z,20.5,007
,,0,2024-03-10T08:01:00Z,,"a,
#b"

#datatype,string,long,boolean,long,dateTime:RFC3339Nano
#default,mean,1,true,,
,result,table,open,_value,_time
,,,,7,2024-03-10T08:00:00.000000001Z
,,2,false,8,2024-03-10T08:01:00Z
"#;

const ERROR_TABLE: &str = "#datatype,string,long\n,error,reference\n,out of memory,576\n";

#[test]
fn toa5_has_the_names_of_its_second_line() {
    let saved_again =
        TOA5.replace("low, rising", "low").replace('"', "").replace(',', ";").replace("1.234", "1,234");
    for (text, status) in [
        (TOA5.into(), "\"low, rising\""),
        (TOA5.replace('\n', "\r\n"), "\"low, rising\""),
        (saved_again, "low"),
    ] {
        let read = try_read("in.dat", text, json!({})).unwrap().clean();
        assert_eq!(read.schema(), "TIMESTAMP: time, RECORD: int, AirT(1): float, Status: text");
        let second = format!("2024-03-10T08:00:00.500Z,1,,{status}");
        assert_eq!(read.lines(), ["2024-03-10T08:00:00Z,0,1.234,ok", &second]);
    }
    assert_steady(TOA5, json!({ "format": "toa5" }));
}

#[test]
fn all_of_a_toa5_header_is_awaited_though_a_cell_holds_a_line_end() {
    assert_steady(TOA5.replace("Deg C", "Deg\nC"), json!({ "format": "toa5" }));
}

#[test]
fn toa5_that_is_cut_short_or_lacks_a_line_says_so() {
    let lines: Vec<&str> = TOA5.split_inclusive('\n').collect();
    assert_refused(try_read("in.dat", lines[..2].concat(), json!({})), &["line 3 is part of the header"]);
    let without_units = [&lines[..2], &lines[4..]].concat().concat();
    assert_refused(try_read("in.dat", without_units, json!({})), &["lacks the line of units"]);
    let read = csv(format!("{TOA5}\"2024-03-10 08:00:01\",2"), json!({}));
    assert_eq!(read.reasons(), ["7: it has 2 cells, not 4"]);
}

#[test]
fn lvm_has_the_channels_of_all_its_segments() {
    for text in [lvm(), lvm().replace('\n', "\r\n"), LVM.replace(',', ".").replace('|', ",")] {
        let read = try_read("in.lvm", &text, json!({})).unwrap().clean();
        assert_eq!(read.schema(), "X_Value: float, Volts: float, Shake: float, Comment: text, Flow: float");
        let first = "0.0,1.234,-0.0025,\"valve, open\tC:\\log\",";
        let rows =
            [first, "0.1,2.0,,,", "0.2,3.0,1.0,,", "0.3,4.0,,,", "10.0,5.0,,,7.5", "12.0,6.0,,done,8.5"];
        assert_eq!(read.lines(), rows);
        assert_steady(text, json!({ "format": "lvm" }));
    }
}

#[test]
fn lvm_gives_a_segments_start_on_request() {
    let settings = json!({ "format": "lvm", "fields": { "start": "time", "volts": "float" } });
    let lines = csv(lvm(), settings.clone()).clean().lines();
    assert_eq!(lines[3..5], ["2024-03-10T08:00:00.250Z,4.0", "2024-03-10T09:00:00Z,5.0"]);
    assert_steady(lvm(), settings);
}

#[test]
fn lvm_may_have_an_x_column_for_each_channel_or_no_names() {
    let head =
        "LabVIEW Measurement\t\nX_Columns\tMulti\n***End_of_Header***\n\nChannels\t2\n***End_of_Header***\n";
    let read =
        csv(format!("{head}X_Value\ta\tX_Value\tb\tComment\n0\t1\t0.5\t2\n\t\t1.5\t3\n"), json!({})).clean();
    assert_eq!(read.schema(), "X_Value: float, a: float, X_Value_2: float, b: float");
    assert_eq!(read.lines(), ["0.0,1.0,0.5,2.0", ",,1.5,3.0"]);
    let read = csv(head.replace("Multi", "One") + "0\t1\t2\n", json!({})).clean();
    assert_eq!(read.objects(), [json!({ "X_Value": 0.0, "Channel_0": 1.0, "Channel_1": 2.0 })]);
    let read = csv(format!("{head}0\t1\t0.5\t2\n"), json!({})).clean();
    assert_eq!(read.schema(), "X_Value: float, Channel_0: float, X_Value_2: float, Channel_1: float");
}

#[test]
fn damage_in_lvm_is_rejected() {
    let read = csv(lvm() + "\t1\t2\t3\t4\n\tx\n", json!({}));
    let reasons =
        ["35: it has more than the 4 columns that its segment names", "36: `Flow`: `x` is not a number"];
    assert_eq!(read.reasons(), reasons);
    let read = csv(lvm() + "Channels\t1\nSampl\n\t1,5\n2\t2,5\n", json!({}));
    assert_eq!(
        read.reasons(),
        ["37: the header above it does not end", "38: the header above it does not end"]
    );
    assert_eq!(csv(lvm().replace("***End_of_Header***", "***End"), json!({})).clean().rows.num_rows(), 6);
    assert_refused(try_read("in", "1\t2\n", json!({ "format": "lvm" })), &["`LabVIEW Measurement`"]);
}

#[test]
fn annotated_csv_has_the_columns_types_and_defaults_of_all_its_tables() {
    for end in ["\n", "\r\n"] {
        let text = ANNOTATED.replace('\n', end);
        let read = csv(&text, json!({})).clean();
        assert_eq!(
            read.schema(),
            "result: text, table: int, _time: time, _value: float, probe: text, open: bool"
        );
        let rows = [
            "_result,0,2024-03-10T08:00:00Z,20.5,007,",
            &format!("_result,0,2024-03-10T08:01:00Z,,\"a,{end}#b\","),
            "mean,1,2024-03-10T08:00:00.000000001Z,7.0,,true",
            "mean,2,2024-03-10T08:01:00Z,8.0,,false",
        ];
        assert_eq!(read.lines(), rows);
        assert_steady(text, json!({ "format": "annotated_csv" }));
    }
}

#[test]
fn a_table_without_annotations_has_no_defaults() {
    let text = format!("{ANNOTATED}\n,result,table,_value\n,,3,\n");
    assert_eq!(csv(&text, json!({})).clean().lines()[4], ",3,,,,");
    assert_steady(text, json!({ "format": "annotated_csv" }));
    let read = csv(",result,table,a\n,_result,0,1.5\n\n,result,table,b\n,_result,1,x\n", json!({})).clean();
    assert_eq!(read.lines(), ["_result,0,1.5,", "_result,1,,x"]);
}

#[test]
fn a_failed_query_and_damaged_records_are_not_rows() {
    assert_refused(try_read("in.csv", ERROR_TABLE, json!({})), &["the query failed: out of memory"]);
    let read = csv(format!("{ANNOTATED},,2,true\nx,,2,true,9,\n\n{ERROR_TABLE}"), json!({}));
    let reasons = [
        "14: it has 4 cells, not 6",
        "15: its first cell is not empty, as it is in the answer to a query",
        "19: the query failed: out of memory",
    ];
    assert_eq!((read.rows.num_rows(), read.reasons()), (4, reasons.map(String::from).into()));
}

#[test]
fn annotations_for_writing_are_not_taken_for_a_header() {
    let text = "#datatype measurement,double\n#default air,\nm,v\n,1.5\n";
    assert_refused(try_read("in.csv", text, json!({})), &["`influx write`", "skip: 2"]);
}

#[test]
fn a_message_may_be_annotated_csv() {
    let settings = json!({ "format": "annotated_csv", "fields": { "result": "text", "_value": "float" } });
    let read = decode(settings, &[("t", ANNOTATED.as_bytes())]).unwrap().clean();
    assert_eq!(read.lines(), ["_result,20.5", "_result,", "mean,7.0", "mean,8.0"]);
}
