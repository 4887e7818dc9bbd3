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

#[test]
fn a_zones_name_beside_an_offset_changes_nothing() {
    let zones = [
        "CET+0100",
        "CET +01:00",
        "UTC+1",
        "GMT+0100 (Central European Standard Time)",
        "Europe/Berlin +01:00",
        "CET (UTC+01:00)",
        "Europe/Berlin",
    ];
    for zone in zones {
        assert_eq!(
            times(&[&format!("2024-03-20 17:05:00 {zone}")], json!({})),
            ["2024-03-20T16:05:00Z"],
            "{zone}"
        );
    }
    for zone in ["CET", "Etc/GMT+2", "UTC+"] {
        assert_eq!(
            read(&[&format!("2024-03-20 17:05:00 {zone}")], json!({})).unwrap().rejects.len(),
            1,
            "{zone}"
        );
    }
}

#[test]
fn a_heading_may_give_the_offset_and_the_order() {
    let first = |heading: &str, settings| {
        try_read("in.csv", format!("\"{heading}\",v\n01/02/2024 12:00,1\n"), settings)
            .unwrap()
            .lines()
            .remove(0)
    };
    assert_eq!(first("DD/MM/YYYY, GMT+02:00", json!({})), "2024-02-01T10:00:00Z,1");
    assert_eq!(first("Date (MM/DD/YYYY) (UTC-5)", json!({})), "2024-01-02T17:00:00Z,1");
    assert_eq!(first("DD/MM/YYYY, GMT+02:00", json!({ "zone": "UTC" })), "2024-02-01T12:00:00Z,1");
}

#[test]
fn a_spreadsheets_days_are_local_and_as_round_as_their_digits_allow() {
    let days = [
        "46083",
        "46083.25",
        "46083,041667",
        "46083.0417",
        "46083.50001157407",
        "46083.500001",
        "2026-03-02 09:00",
    ];
    let clocks = ["00:00:00", "06:00:00", "01:00:00", "01:00:00", "12:00:01", "12:00:00.086", "09:00:00"];
    assert_eq!(times(&days, json!({ "unit": "excel" })), clocks.map(|clock| format!("2026-03-02T{clock}Z")));
    assert_eq!(
        times(&["46083.25"], json!({ "unit": "excel", "zone": "Europe/Berlin" })),
        ["2026-03-02T05:00:00Z"]
    );
}

#[test]
fn days_are_assumed_only_if_nothing_else_is_sensible() {
    let first = |name: &str, values: &str| {
        let text = format!("{name}\n{}\n", values.replace(' ', "\n"));
        try_read("in.csv", text, json!({ "time": name })).unwrap().lines().remove(0)
    };
    assert_eq!(first("Time", "46083.25 46083.5"), "2026-03-02T06:00:00Z");
    assert_eq!(first("Date", "46083 46084"), "2026-03-02T00:00:00Z");
    assert_eq!(first("Time", "46083 46084"), "1970-01-01T12:48:03Z");
    assert_eq!(first("elapsed_s", "46083.25 46083.5"), "1970-01-01T12:48:03.250Z");
    assert_eq!(first("t", "36000.0 36000.1"), "1970-01-01T10:00:00Z");
    assert_eq!(first("Time", "46083.25 3.5"), "1970-01-01T12:48:03.250Z");
}

#[test]
fn a_clock_that_is_one_number_needs_no_zeros() {
    let read = times(
        &["2026 61 5", "2026 61 100", "2026 61 1305", "2026 61 2400"],
        json!({ "format": "%Y %j %H%M" }),
    );
    assert_eq!(
        read,
        ["2026-03-02T00:05:00Z", "2026-03-02T01:00:00Z", "2026-03-02T13:05:00Z", "2026-03-03T00:00:00Z"]
    );
    assert_eq!(times(&["20260302,10203"], json!({ "format": "%Y%m%d,%H%M%S" })), ["2026-03-02T01:02:03Z"]);
}
