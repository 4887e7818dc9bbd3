use serde_json::{Value, json};

use crate::harness::{Read, assert_refused, try_read};

fn read(values: &[&str], mut field: Value) -> Result<Read, String> {
    field["type"] = json!("time");
    let rows: String = values.iter().map(|value| format!("\"{value}\"\n")).collect();
    try_read("in.csv", format!("t\n{rows}"), json!({ "fields": { "t": field } }))
}

#[track_caller]
fn times(values: &[&str], field: Value) -> Vec<String> {
    read(values, field).unwrap().clean().lines()
}

#[test]
fn common_spellings_give_the_same_instant() {
    let spellings = [
        "2024-03-20T16:05:00Z",
        "2024-03-20t16:05:00z",
        "2024-03-20 16:05",
        "2024-03-20 16:05:00.000",
        "2024-03-20 16:05:00,000 UTC",
        "2024-03-20T17:05:00+01:00",
        "2024-03-20T10:35:00-0530",
        "2024-03-20 17:05:00+01",
        "2024-03-20 17:05:00 +0100 CET",
        "2024-03-20T17:05:00[Europe/Berlin]",
        "2024/3/20 16.05.00",
        "20240320T160500Z",
        "20.03.2024 16:05:00",
        "3/20/2024 4:05 PM",
        "20-Mar-2024 16:05:00",
        "March 20, 2024 4:05:00 pm",
        "Wed, 20 Mar 2024 16:05:00 GMT",
        "1710950700",
        "1710950700.0",
        "1.7109507e9",
        "1710950700000",
        "1 710 950 700 000",
        "1710950700000000",
        "1710950700000000000",
    ];
    for spelling in spellings {
        assert_eq!(times(&[spelling], json!({})), ["2024-03-20T16:05:00Z"], "{spelling}");
    }
}

#[test]
fn nanoseconds_survive() {
    let exact = ["2024-03-20T16:05:00.123456789Z"; 2];
    assert_eq!(times(&["1710950700.123456789", exact[0]], json!({})), exact);
    assert_eq!(
        times(&["-1", "1500"], json!({ "unit": "ms" })),
        ["1969-12-31T23:59:59.999Z", "1970-01-01T00:00:01.500Z"]
    );
}

#[test]
fn the_edges_of_the_clock_have_a_stated_result() {
    let written =
        ["2024-01-01 12:00 AM", "2024-01-01 12:00 PM", "2023-12-31T24:00:00", "2016-12-31T23:59:60Z"];
    let meant =
        ["2024-01-01T00:00:00Z", "2024-01-01T12:00:00Z", "2024-01-01T00:00:00Z", "2016-12-31T23:59:59Z"];
    assert_eq!(times(&written, json!({})), meant);
}

#[test]
fn a_local_time_that_occurs_twice_is_the_earlier_and_one_that_never_does_moves_on() {
    let written = ["2026-10-25T02:30:00", "2026-03-29T02:30:00", "2026-10-25T02:30:00+01:00"];
    let meant = ["2026-10-25T00:30:00Z", "2026-03-29T01:30:00Z", "2026-10-25T01:30:00Z"];
    assert_eq!(times(&written, json!({ "zone": "Europe/Berlin" })), meant);
    assert_eq!(times(&written[..1], json!({})), ["2026-10-25T02:30:00Z"]);
    assert_eq!(times(&written[..1], json!({ "zone": "+05:30" })), ["2026-10-24T21:00:00Z"]);
}

#[test]
fn day_and_month_are_never_guessed() {
    assert_refused(read(&["01/02/2024", "03/02/2024"], json!({})), &["`01/02/2024`", "%d/%m/%Y"]);
    assert_refused(read(&["13/02/2024", "02/13/2024"], json!({})), &["`13/02/2024`", "`02/13/2024`"]);
    assert_refused(read(&["20240310"], json!({})), &["%Y%m%d"]);
    assert_eq!(times(&["01/02/2024"], json!({ "format": "%d/%m/%Y" })), ["2024-02-01T00:00:00Z"]);
}

#[test]
fn a_later_date_proves_the_order_of_earlier_ones() {
    let dates = [vec!["01/02/2024"; 40_000], vec!["13/02/2024"]].concat();
    let read = read(&dates, json!({})).unwrap();
    assert_eq!(read.lines()[0], "2024-02-01T00:00:00Z");
    assert!(read.described.ends_with("`t` has the day first"), "{}", read.described);
}

#[test]
fn a_date_and_a_time_join_from_two_columns() {
    let fields = json!({ "t": { "type": "time", "from": ["Date", "Time"], "format": "%d/%m/%y %I.%M %p", "zone": "Europe/Rome" }, "n": "int" });
    let read =
        try_read("in.csv", "Date;Time;n\n10/03/04;06.00 PM;1\n10/03/04;;2\n", json!({ "fields": fields }));
    assert_eq!(read.unwrap().clean().lines(), ["2004-03-10T17:00:00Z,1", ",2"]);
}

#[test]
fn what_is_no_time_is_rejected() {
    let bad = [
        "2024-02-30",
        "2024-03-10 25:00",
        "2024-03-10 08:00 CET",
        "10/03/24",
        "9999-01-01",
        "99999999999",
        "soon",
    ];
    let read = read(&bad, json!({})).unwrap();
    assert_eq!((read.lines(), read.rejects.len()), (vec![], bad.len()));
}

#[test]
fn small_numbers_draw_a_warning() {
    assert!(read(&["4536.5"], json!({})).unwrap().warnings.contains("unit: s"));
    assert_eq!(read(&["45361.5"], json!({ "unit": "s" })).unwrap().warnings, "");
}

#[test]
fn wrong_settings_are_found_at_planning() {
    assert_refused(read(&[], json!({ "zone": "Europe/Berln" })), &["fields.t.zone", "`Europe/Berlin`"]);
    for format in ["dd/MM/yyyy", "%H:%M", "%Y-%m-%d %I:%M", "%Y-%m-%d %"] {
        assert_refused(read(&[], json!({ "format": format })), &["fields.t.format"]);
    }
    assert_refused(read(&[], json!({ "default": "never" })), &["fields.t.default"]);
}
