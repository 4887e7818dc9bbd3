//! Tables as instruments and spreadsheets export them.

use serde_json::json;

use crate::harness::{Read, assert_refused, csv, try_read};

#[test]
fn the_line_of_names_is_found_among_several() {
    let rows = "01.03.2026 10:00:00;5000;0,5;7\n01.03.2026 10:10:00;5100;0,6;8\n";
    let header = "sep=;\nExport 3|Tool Web\n\n;SN: 1;SN: 1;SN: 2\n;11;11;22\n;Yield;Power;Yield\n;Counter;Analog;Counter\n\
                  dd.MM.yyyy HH:mm:ss;kWh;kW;kWh\n";
    let read = csv(format!("{header}{rows}"), json!({})).clean();
    assert_eq!(read.schema(), "time: time, 11.Yield: int, Power: float, 22.Yield: int");
    assert_eq!(read.lines(), ["2026-03-01T10:00:00Z,5000,0.5,7", "2026-03-01T10:10:00Z,5100,0.6,8"]);
    let declared =
        csv(format!("{header}{rows}"), json!({ "fields": { "power": "float", "22.Yield": "int" } }));
    assert_eq!(declared.clean().lines(), ["0.5,7", "0.6,8"]);
}

#[test]
fn a_group_that_spans_columns_tells_repeated_names_apart() {
    let read = csv(",Boiler,,Pump,\nid,temp,flow,temp,load\na,1,2,3,4\nb,5,6,7,8\n", json!({})).clean();
    assert_eq!(read.schema(), "id: text, Boiler.temp: int, flow: int, Pump.temp: int, load: int");
}

#[test]
fn a_title_may_follow_the_delimiters_name() {
    let read = csv("sep=;\nBoiler log\n\nid;value\na;1,5\nb;2,5\n", json!({})).clean();
    assert_eq!(
        (read.schema().as_str(), read.lines()),
        ("id: text, value: float", vec!["a,1.5".into(), "b,2.5".into()])
    );
}

#[test]
fn a_line_of_units_may_be_a_comment() {
    let read = csv(
        "#YY WDIR WTMP\n#yr degT degC\n2026 250 6.5\n2026 240 MM\n2026 230 6.3\n",
        json!({ "missing": "MM" }),
    );
    assert_eq!(read.schema(), "YY: int, WDIR: int, WTMP: float");
    assert_eq!(read.clean().lines(), ["2026,250,6.5", "2026,240,", "2026,230,6.3"]);
}

#[test]
fn rows_may_leave_out_a_last_column_but_are_not_cut_off_unnoticed() {
    let lines = |rows: &str| csv(format!("n,temp,note\n{rows}"), json!({}));
    assert_eq!(lines("1,2.5\n2,3.5\n").clean().lines(), ["1,2.5,", "2,3.5,"]);
    assert_eq!(
        lines("1,2.5\n2,3.5,door open\n3,4.5\n").clean().lines(),
        ["1,2.5,", "2,3.5,door open", "3,4.5,"]
    );
    assert_eq!(lines("1,2.5,a\n2,3.5\n3,4.5,b\n4,5.5\n5,6.5,c\n").clean().rows.num_rows(), 5);
    assert_eq!(lines("1,2.5,7\n2,3.5,8\n3,4.\n").reasons(), ["4: it has 2 cells, not 3"]);
}

#[test]
fn years_may_be_names() {
    assert_eq!(csv("id,2023,2024\na,5,6\nb,7,8\n", json!({})).schema(), "id: text, 2023: int, 2024: int");
    assert_eq!(csv("a,2023,2040\nb,1900,1950\n", json!({})).rows.num_rows(), 2);
}

#[test]
fn totals_at_the_end_are_rejected() {
    let ends = [
        "Total,11\n",
        "TOTAL:,11",
        "\"Sum\",11\r\n\r\n",
        "Total (kWh),11\n",
        "Grand Total,\n",
        "Average,5.5\nTotal,11\n",
        "Total,11\nAverage,5.5\nExported by,the night shift\n",
    ];
    for last in ends {
        let read = csv(format!("site,kwh\nnorth,5\nsouth,6\n{last}"), json!({}));
        assert_eq!(read.lines(), ["north,5", "south,6"], "{last}");
        let reasons = (4..)
            .zip(last.trim_end().lines())
            .map(|(line, _)| format!("{line}: it is a line of totals, not a record"));
        assert_eq!(read.reasons(), reasons.collect::<Vec<_>>(), "{last}");
    }
    assert_eq!(csv("name,value\nVoltage,230\nTotal Power,5\n", json!({})).clean().rows.num_rows(), 2);
    let long = csv(format!("site,kwh\n{}Total,11\n", "north,5\n".repeat(100_000)), json!({}));
    assert_eq!((long.rows.num_rows(), long.rejects.len()), (100_000, 1));
}

#[test]
fn a_total_among_the_records_is_an_id() {
    let phases = csv(format!("phase,kw\n{}", "L1,1\nL2,2\nTotal,3\n".repeat(2)), json!({})).clean();
    assert_eq!(phases.rows.num_rows(), 6);
    let sorted =
        csv(format!("phase,kw\n{}{}", "L1,1\n".repeat(500), "Total,3\n".repeat(500)), json!({})).clean();
    assert_eq!(sorted.rows.num_rows(), 1000);
}

fn column(name: &str, values: &[&str]) -> Read {
    let rows: String = values.iter().map(|value| format!("21.5,\"{value}\"\n")).collect();
    csv(format!("temp,{name}\n{rows}"), json!({}))
}

#[test]
fn versions_and_lists_stay_as_they_were_written() {
    let cases: [(&str, &[&str]); 10] = [
        ("FirmwareRev", &["3.10"]),
        ("x", &["2.1", "2.10", "10.4"]),
        ("firmware", &["1.10", "1.10"]),
        ("app_version", &["2.1", "2.30"]),
        ("x", &["1.9", "1.10", "1.11"]),
        ("x", &["1,2", "3,4"]),
        ("x", &["100,200,300", "101,102,103"]),
        ("x", &["101,102", "120,119"]),
        ("x", &["1,2,3", "4", "5"]),
        ("x", &["1.2", "1.3", "1.3.1"]),
    ];
    for (name, values) in cases {
        let read = column(name, values).clean();
        assert_eq!(read.objects().iter().map(|row| row[name].clone()).collect::<Vec<_>>(), values);
    }
    assert_eq!(
        csv("t;ip\n1,5;10.100.100.200\n2,5;10.100.100.201\n", json!({})).schema(),
        "t: float, ip: text"
    );
}

#[test]
fn readings_that_look_a_little_like_those_are_numbers() {
    let cases: [(&[&str], &str); 8] = [
        (&["3.3", "3.28", "3.20", "3.1"], "float"),
        (&["123,456,789", "123,456,912"], "int"),
        (&["101,125", "101,130"], "int"),
        (&["21.50", "21.7", "22"], "float"),
        (&["1.10", "1.20"], "float"),
        (&["1,234,567", "1,300,000"], "int"),
        (&["101,325", "101,290"], "int"),
        (&["123,456,789", "123,457,012"], "int"),
    ];
    for (values, kind) in cases {
        assert_eq!(column("x", values).clean().schema(), format!("temp: float, x: {kind}"), "{values:?}");
    }
    for name in ["Conversion", "Flow FW", "Ids"] {
        assert_eq!(column(name, &["0.90", "0.91"]).schema(), format!("temp: float, {name}: float"));
    }
}

#[test]
fn a_failed_reading_rejects_only_its_row() {
    for word in ["ERR", "#DIV/0!", "#VALUE!", "Err:502", "----", "sensor fault"] {
        let read = column("x", &["1", word, "3"]);
        assert_eq!(read.lines(), ["21.5,1", "21.5,3"], "{word}");
        assert_eq!(read.reasons(), [format!("3: `x`: `{word}` is not a number")]);
        assert!(read.warnings.contains("`missing`"), "{}", read.warnings);
    }
    assert_eq!(column("x", &["1.5", "2.5", "open", "3.5"]).rejects.len(), 1);
}

#[test]
fn words_that_may_be_data_lose_no_row() {
    for values in [&["1", "2", "gateway"][..], &["1.5", "2.5", "3.5", "on", "off"], &["ERR", "ERR", "1.5"]] {
        assert_eq!(column("x", values).clean().schema(), "temp: float, x: text", "{values:?}");
    }
}

#[test]
fn one_field_is_retyped_and_the_others_inferred() {
    let text = "Date,Time,Unit No,temp\n20.03.2026,10:00,7,21.5\n";
    let read = csv(
        text,
        json!({ "types": { "at": { "type": "time", "from": ["Date", "Time"] }, "unit_no": "text" } }),
    );
    assert_eq!(read.schema(), "Date: time, Time: text, unit_no: text, temp: float, at: time");
    assert_eq!(read.objects()[0]["at"], "2026-03-20T10:00:00Z");
    assert_eq!(csv("a,1\nb,2\n", json!({ "types": { "column_1": "float" } })).lines(), ["a,1.0", "b,2.0"]);
    assert_refused(
        try_read("in.csv", text, json!({ "types": { "tmep": "text" } })),
        &["types.tmep", "`temp`?"],
    );
    let both = json!({ "types": { "temp": "text" }, "fields": { "temp": "float" } });
    assert_refused(try_read("in.csv", text, both), &["Keep one"]);
}

#[test]
fn a_long_title_does_not_outweigh_a_short_table() {
    let title = "Sample rate: 10 minutes\n".repeat(12);
    let read = csv(format!("{title}\nTime,Unit,Value\n{}", "2026-03-02 10:00,C,13.5\n".repeat(4)), json!({}));
    assert_eq!(read.clean().schema(), "Time: time, Unit: text, Value: float");
}

#[test]
fn units_may_have_a_number_or_a_dash_among_them() {
    let read = csv("id,a,b,c,d,e\n,[m],[s],[kg],--,8\nx,1,2,3,4,5\ny,1,2,3,4,5\n", json!({}));
    assert_eq!(read.clean().lines(), ["x,1,2,3,4,5", "y,1,2,3,4,5"]);
}

#[test]
fn a_zero_before_a_month_is_padding_and_before_an_id_is_not() {
    assert_eq!(csv("id,Month,hh\n03,03,00\n11,11,12\n", json!({})).lines(), ["03,3,0", "11,11,12"]);
}

#[test]
fn a_first_record_without_numbers_is_no_line_of_the_header() {
    let firsts = [
        "00:00,M,M,M",
        "00:00,T,C,n/c",
        "00:00,wait,warmup,init",
        "00:00,<0.01,<0.05,<0.2",
        "00:00,(120.50),1/4,AB/123",
    ];
    for first in firsts {
        let read = csv(format!("time,a,b,c\n{first}\n{}", "00:01,1.5,41,3\n".repeat(5)), json!({}));
        assert_eq!(read.rows.num_rows() + read.rejects.len(), 6, "{first}");
    }
    for units in ["# s,degC,1", "s,degC,--", "[s],[°C],[-]"] {
        let read = csv(format!("# t,a,b\n{units}\n1,1.5,41\n2,2.5,42\n"), json!({}));
        assert_eq!(read.clean().lines(), ["1,1.5,41", "2,2.5,42"], "{units}");
    }
    assert_eq!(csv("m1,2000,2001\nm1,2004,1998\n", json!({})).rows.num_rows(), 2);
}

#[test]
fn joined_toa5_files_read_as_one_unless_their_columns_differ() {
    let file = |name: &str| {
        format!(
            "\"TOA5\",\"Mast\"\n\"n\",\"{name}\",\"dead\"\n\"RN\",\"V\",\"V\"\n\"\",\"Avg\",\"Avg\"\n1,2.5,\"NAN\"\n"
        )
    };
    assert_eq!(csv(format!("sep=,\nNorth mast\n{}", file("v")), json!({})).clean().lines(), ["1,2.5,"]);
    let read = csv(file("volts").repeat(2), json!({})).clean();
    assert_eq!(
        (read.schema().as_str(), read.row_lines),
        ("n: int, volts: float, dead: float", vec![Some(5), Some(10)])
    );
    assert_refused(
        try_read("in.dat", file("volts") + &file("amps"), json!({})),
        &["line 6", "other columns"],
    );
    assert_eq!(
        csv("\"TOACI1\",\"Mast\",\"Ten\"\n\"n\",\"v\"\n1,2.5\n", json!({})).schema(),
        "n: int, v: float"
    );
}

#[test]
fn annotated_csv_that_was_saved_again_is_read_or_refused() {
    let text = "#datatype,string,double\n,probe,_value\n,p1,2\n";
    assert_eq!(csv(text.replace("#datatype", "\"#datatype\""), json!({})).clean().lines(), ["p1,2.0"]);
    let titled = csv(format!("Boiler export\n\n{text}"), json!({}));
    assert_eq!(
        (titled.lines(), titled.rejects[0].origin.text.as_str()),
        (vec!["p1,2.0".into()], "Boiler export")
    );
    assert_refused(try_read("in.csv", text.replace(',', ";"), json!({})), &["another delimiter"]);
}
