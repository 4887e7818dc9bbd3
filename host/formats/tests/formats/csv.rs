use serde_json::{Value, json};

use crate::harness::{assert_refused, csv, try_read};

const CLEAN: &str = "id,value,timestamp\nkühl,21.5,2024-03-10T08:00:00Z\nb,-1234.25,2024-03-10T08:00:01Z\nb,3,2024-03-10T08:00:02Z\n";
const ROWS: [&str; 3] =
    ["kühl,21.5,2024-03-10T08:00:00Z", "b,-1234.25,2024-03-10T08:00:01Z", "b,3.0,2024-03-10T08:00:02Z"];

fn declared() -> Value {
    json!({ "fields": { "id": "text", "value": "float", "timestamp": "time" } })
}

#[test]
fn an_ordinary_file_reads_as_the_clean_one() {
    let european = CLEAN.replace(',', ";").replace('.', ",");
    let texts = [
        ("clean", CLEAN.to_owned()),
        ("no last line end", CLEAN.trim_end().into()),
        ("tabs", CLEAN.replace(',', "\t")),
        ("bars", CLEAN.replace(',', "|")),
        ("aligned spaces", CLEAN.replace(',', "   ").replace('\n', " \n  ")),
        ("padding", CLEAN.replace(',', " , ")),
        ("CRLF", CLEAN.replace('\n', "\r\n")),
        ("CR", CLEAN.replace('\n', "\r")),
        ("BOM", format!("\u{feff}{CLEAN}")),
        ("DOS end mark", format!("{CLEAN}\u{1a}")),
        ("decimal comma", european.clone()),
        ("thousands with points", european.replace("1234", "1.234")),
        ("thousands with spaces", european.replace("1234", "1\u{a0}234")),
        ("thousands with commas", CLEAN.replace("-1234.25", "\"-1,234.25\"")),
        ("quoted decimal comma", CLEAN.replace("21.5", "\"21,5\"").replace("-1234.25", "\"-1234,25\"")),
        ("all quoted", CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect()),
        ("Excel's hint", format!("sep=;\n{european}")),
        ("title", format!("Boiler log\nExported 2024-03-11, by the night shift\n\n{CLEAN}")),
        ("padded title", format!("Boiler log,,\n,,\n{CLEAN}")),
        ("title of pairs", format!("Station,North,\nSerial,12,\n{CLEAN}")),
        ("comment", format!("# id, value and time of each reading\n{CLEAN}")),
        ("units", CLEAN.replace("timestamp\n", "timestamp\n,°C,UTC\n,mean,start\n")),
        ("empty rows", CLEAN.replace('\n', "\n\n,,\n")),
        ("unnamed columns", CLEAN.replace('\n', ",,\n")),
        ("delimiter after each row", CLEAN.replace("Z\n", "Z,\n")),
        ("delimiter after the header", CLEAN.replace("timestamp", "timestamp,")),
    ];
    for (name, text) in texts {
        for settings in [declared(), json!({})] {
            let read = try_read("in.csv", &text, settings).unwrap_or_else(|why| panic!("{name}: {why}"));
            assert_eq!((read.lines(), read.reasons()), (ROWS.map(String::from).into(), vec![]), "{name}");
            assert_eq!(read.schema(), "id: text, value: float, timestamp: time", "{name}");
        }
    }
}

#[test]
fn what_was_detected_is_shown() {
    let read = csv(b"Log\nid;value\n\xb0a;21,5\nb;3,25\n", json!({ "encoding": "latin1" }));
    assert_eq!(read.described, "CSV with semicolons, 1 line skipped, a header, windows-1252; decimal comma");
}

#[test]
fn what_was_detected_can_be_overridden() {
    let format = json!({ "csv": { "delimiter": "|", "decimal": ",", "header": false, "skip": 1 } });
    let settings =
        json!({ "format": format, "encoding": "iso-8859-2", "fields": { "a": "text", "b": "float" } });
    assert_eq!(csv(b"x|1\n\xb3;b|1.234\n", settings).clean().lines(), ["ł;b,1234.0"]);
}

#[test]
fn fields_find_columns_by_name_in_any_case_spacing_and_order() {
    let settings =
        json!({ "fields": { "water_temp": "float", "id": "text", "n": { "type": "int", "from": 1 } } });
    assert_eq!(csv(" ID ,Count,Water Temp\na,4,20.5\n", settings).clean().lines(), ["20.5,a,4"]);
}

#[test]
fn without_a_header_fields_go_in_order() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    assert_eq!(csv(rows, declared()).clean().lines(), ROWS);
    assert_eq!(csv(rows, json!({})).schema(), "column_0: text, column_1: float, column_2: time");
    assert_eq!(csv(format!("Boiler log,,\n,,\n{rows}"), declared()).clean().lines(), ROWS);
    let picked = json!({ "fields": { "v": { "type": "float", "from": 1 }, "t": "time" } });
    assert_eq!(csv(rows, picked).lines()[0], "21.5,2024-03-10T08:00:00Z");
}

#[test]
fn without_a_header_no_first_record_is_taken_for_one() {
    for text in [
        "s1,ERR\ns1,2\n",
        "s1,ERR,1\ns1,2,1\n",
        "s1,ERR,1710057600\ns2,2,1710057601\n",
        "2024-03-10,ERR\n2024-03-11,2\n",
    ] {
        let read = csv(text, json!({}));
        assert_eq!(
            (read.described.as_str(), read.rows.num_rows(), read.rejects[0].origin.line),
            ("CSV with commas, no header", 1, Some(1)),
            "{text}"
        );
    }
    assert_eq!(
        csv("2024-03-10 08:00:00,21.5\n2024-03-10 08:01:00,22\n", json!({})).clean().rows.num_rows(),
        2
    );
}

#[test]
fn a_header_holds_even_if_most_records_do_not_fit_it() {
    for text in ["id,n\na,1\nb,2,3\nc,4,5\nd,6,7\n", "id,n,x,y\na,1\nb,2\nc,4,5,6\nd,6\n"] {
        let read = csv(text, json!({}));
        assert_eq!(
            (read.fields[0].name.as_str(), read.rows.num_rows(), read.rejects.len()),
            ("id", 1, 3),
            "{text}"
        );
    }
}

#[test]
fn one_column_is_not_split() {
    assert_eq!(csv("value\n21,5\n22,25\n", json!({})).clean().lines(), ["21.5", "22.25"]);
    assert_eq!(
        csv("name\nNorth gate\nSouth gate\n", json!({})).clean().lines(),
        ["North gate", "South gate"]
    );
    assert_eq!(csv("t\n2024-03-10 08:00:00\n2024-03-10 08:00:01\n", json!({})).schema(), "t: time");
    let bare = try_read("in.csv", "21,5\n22,25\n", json!({ "fields": { "value": "float" } }));
    assert_refused(bare, &["decimal comma", "delimiter"]);
}

#[test]
fn a_bad_row_is_rejected_with_its_line_text_and_reason() {
    let text = "id,value\na,1\nb,hot\n\"c\nc\",2\nd\ne,3,4\n\"f,5\ng,6\n";
    let read = csv(text, json!({ "fields": { "id": "text", "value": "int" } }));
    assert_eq!(read.lines(), ["a,1", "\"c\nc\",2", "g,6"]);
    assert_eq!(read.row_lines, [2, 4, 9].map(Some));
    let reasons = [
        "3: `value`: `hot` is not a number",
        "6: it has 1 cell, not 2",
        "7: it has 3 cells, not 2",
        "8: a quote opens a cell but does not close it",
    ];
    assert_eq!(read.reasons(), reasons);
    let rejects: Vec<_> = read.rejects.iter().map(|it| (it.rows_before, it.origin.text.as_str())).collect();
    assert_eq!(rejects, [(1, "b,hot"), (2, "d"), (2, "e,3,4"), (2, "\"f,5")]);
}

#[test]
fn lines_are_counted_across_chunks() {
    let text = format!("id,value\n{}b,hot\n", "\"a\na\",1.5\n".repeat(60_000));
    let read = csv(&text, json!({ "fields": { "id": "text", "value": "float" } }));
    assert_eq!(read.rows.num_rows(), 60_000);
    assert_eq!(read.reasons(), ["120002: `value`: `hot` is not a number"]);
}

#[test]
fn an_unquoted_decimal_comma_among_commas_is_not_misread() {
    let read =
        csv("id,value\na,21,5\nb,22,5\nc,23,5\n", json!({ "fields": { "id": "text", "value": "float" } }));
    assert_eq!((read.rows.num_rows(), read.rejects.len()), (0, 3));
}

#[test]
fn a_first_record_with_failed_readings_is_no_line_of_units() {
    for (first, rejected) in [("a,ERR,ERR", 1), (",NaN,NaN", 0), (",ERR,", 1), ("a,-,-", 0), ("a,low,low", 0)]
    {
        let read = csv(format!("id,x,y\n{first}\nb,1,2\nb,1,2\nb,1,2\n"), json!({}));
        assert_eq!((read.rows.num_rows(), read.rejects.len()), (4 - rejected, rejected), "{first}");
    }
}

#[test]
fn records_above_the_header_draw_a_warning() {
    let read = csv(format!("z,1.5,2024-03-10T07:00:00Z\n{CLEAN}"), declared());
    assert!(read.warnings.contains("`skip: 1`"), "{}", read.warnings);
}

#[test]
fn a_quote_inside_a_cell_is_text() {
    assert_eq!(csv("size,n\n5\" pipe,1\n6\" pipe,2\n", json!({})).clean().objects()[1]["size"], "6\" pipe");
}

#[test]
fn every_missing_column_is_named_with_a_cure() {
    let settings = json!({ "fields": { "id": "text", "valeu": "float", "rssi": "int", "t": { "type": "time", "from": 7 } } });
    let phrases =
        ["fields.valeu: ", "Did you mean `value`?", "fields.rssi: ", "fields.t.from: there is no column 7"];
    assert_refused(try_read("in.csv", CLEAN, settings), &phrases);
    assert_refused(
        try_read("in.csv", "t,t\n1,2\n", json!({ "fields": { "t": "int" } })),
        &["columns 0 and 1"],
    );
}

#[test]
fn a_number_that_could_be_either_is_not_guessed() {
    assert_refused(try_read("in.csv", "id;n\na;1,234\nb;2,500\n", json!({})), &["`1,234`", "decimal"]);
    assert_eq!(csv("id;n;t\na;1,234;0,5\n", json!({})).lines(), ["a,1.234,0.5"]);
    assert_eq!(csv("id;n;t\na;1.234;0,5\n", json!({})).lines(), ["a,1234,0.5"]);
    assert!(csv("id;n\na;1.234\nb;950\n", json!({})).warnings.contains("read as a fraction"));
    assert_refused(try_read("in.csv", "n\n1.000\n", json!({ "fields": { "n": "int" } })), &["`1.000`"]);
    let stray = format!("id,n\n{}b,\"21,5\"\n", "a,50.123\n".repeat(30));
    assert_refused(try_read("in.csv", stray, json!({})), &["`50.123`"]);
}

#[test]
fn missing_values_compare_by_value_and_defaults_fill_gaps() {
    let fields = json!({ "a": { "type": "float", "missing": [-200, "ERR"] }, "b": { "type": "float", "default": 0.5 }, "c": { "type": "text", "default": "none" } });
    let read = csv("a;b\n-200,0;1,5\nERR;\n2,5;NaN\n", json!({ "fields": fields })).clean();
    assert_eq!(read.lines(), [",1.5,none", ",0.5,none", "2.5,,none"]);
    assert_eq!(csv("a,b\n-200,1\n3,-200\n", json!({ "missing": -200 })).lines(), [",1", "3,"]);
}

#[test]
fn text_is_split_by_a_regular_expression_or_taken_whole() {
    let split = json!({ "format": { "text": { "split": r"\s*->\s*|\s+" } }, "fields": { "id": "text", "value": "float" } });
    assert_eq!(csv("  a -> 1.5\r\nb\t2\n", split).clean().lines(), ["a,1.5", "b,2.0"]);
    let whole = csv("007\r\n\n a,b\n", json!({ "format": "text" }));
    assert_eq!(whole.objects(), [json!({ "line": "007" }), json!({ "line": " a,b" })]);
    assert_refused(
        try_read("in", "a", json!({ "format": { "text": { "split": "(" } } })),
        &["format.text.split"],
    );
}

#[test]
fn quotes_that_chain_from_line_to_line_are_read_once() {
    let read = csv(
        format!("a,b\n1,2\n{}", "x\",\"y\n".repeat(50_000)),
        json!({ "format": { "csv": { "delimiter": "," } } }),
    );
    assert_eq!((read.rows.num_rows(), read.rejects.len()), (1, 3));
}

#[test]
fn limits_are_refused_by_name() {
    let long = "x".repeat(17 << 20);
    let read = csv(format!("id,n\na,1\nb,2\n{long}\nc,3\n"), json!({ "fields": { "n": "int" } }));
    assert_eq!(read.reasons(), ["4: the line is longer than the limit of 16 MiB"]);
    assert_eq!(read.row_lines, [2, 3, 5].map(Some));
    assert_refused(try_read("in.csv", long, json!({})), &["first line", "16 MiB"]);
    assert_refused(try_read("in.csv", "a,".repeat(20_001) + "\n", json!({})), &["20,000 columns"]);
}

#[test]
fn a_neighbours_mark_does_not_make_thousands_against_the_delimiter() {
    for content in ["id;volt;fw\na;3,301;1.2\nb;3,299;1.3\n", "id,volt,n\na,3.301,\"1,5\"\nb,3.299,\"2,7\"\n"]
    {
        assert_refused(try_read("in.csv", content, json!({})), &["volt", "decimal"]);
    }
}

#[test]
fn a_doubtful_number_past_what_planning_saw_is_rejected() {
    let read = csv(
        format!("id;v\n{}b;1.234\nc;1,5\n", "a;12\n".repeat(200_000)),
        json!({ "fields": { "v": "float" } }),
    );
    assert_eq!((read.rejects.len(), read.lines().last().unwrap().as_str()), (1, "1.5"));
}

#[test]
fn words_under_the_header_are_skipped_only_if_they_are_plainly_units() {
    let fields = json!({ "fields": { "t": "float", "h": "float" } });
    let under_header =
        |line: &str| csv(format!("t,h\n{line}\n21.5,50\n22,51\n23,52\n"), fields.clone()).rejects.len();
    assert_eq!(["ERR,ERR", "#DIV/0!,offline", "degC,percent", "m/s,x"].map(under_header), [1, 1, 0, 0]);
}

#[test]
fn a_header_is_not_taken_for_a_title_in_silence() {
    let indexed = csv(",site,t\npump,hall,ERR\nfan,roof,21.5\nvalve,yard,22\n", json!({}));
    assert_eq!(indexed.schema(), "column_0: text, site: text, t: float");
    let gapped = csv("id,v\nboiler,offline\n\npump,offline\nfan,21.5\nvalve,22\n", json!({}));
    assert!(gapped.warnings.contains("looks like data"), "{}", gapped.warnings);
}

#[test]
fn spaces_on_every_line_part_columns() {
    assert_eq!(csv("1 100\n2 200\n3 150\n", json!({})).clean().lines(), ["1,100", "2,200", "3,150"]);
    assert_eq!(csv("count\n1 100\n2 200\n", json!({})).clean().lines(), ["1100", "2200"]);
    let commented = csv("# time value\n1 1.5\n2 2.5\n", json!({})).clean();
    assert_eq!(commented.schema(), "time: int, value: float");
}

#[test]
fn splitting_at_white_space_keeps_a_numbers_thousands_together() {
    let settings =
        json!({ "format": { "text": { "split": r"\s+" } }, "fields": { "n": "int", "x": "float" } });
    assert_eq!(
        csv("1\u{a0}000 21.5\n1\u{a0}001 22.5\n", settings).clean().lines(),
        ["1000,21.5", "1001,22.5"]
    );
}

#[test]
fn returns_end_lines_even_if_a_line_feed_ends_the_file() {
    assert_eq!(csv("id,v\ra,1\rb,2\n", json!({})).clean().lines(), ["a,1", "b,2"]);
}
