use std::io::{Cursor, Read as _, Write};

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::harness::{Read, assert_refused, try_read};
use crate::streams::fixture;

const BOOKS: [&str; 4] = ["book.xlsx", "book-1904.xlsx", "book.xls", "book.ods"];
pub const READINGS: &str = "xl/worksheets/sheet2.xml";

fn sheet(book: &str, sheet: Value) -> Result<Read, String> {
    try_read(book, fixture(book), json!({ "format": { "workbook": { "sheet": sheet } } }))
}

pub fn part(book: &str, name: &str) -> String {
    let mut text = String::new();
    ZipArchive::new(Cursor::new(fixture(book)))
        .unwrap()
        .by_name(name)
        .unwrap()
        .read_to_string(&mut text)
        .unwrap();
    text
}

/// Returns the workbook with other content in one of its parts.
pub fn with_part(book: &str, name: &str, content: &[u8]) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(fixture(book))).unwrap();
    let (mut new, replaced) = (ZipWriter::new(Cursor::new(Vec::new())), old.index_for_name(name));
    for index in (0..old.len()).filter(|index| Some(*index) != replaced) {
        new.raw_copy_file(old.by_index_raw(index).unwrap()).unwrap();
    }
    new.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
    new.write_all(content).unwrap();
    new.finish().unwrap().into_inner()
}

/// Returns an OpenDocument workbook with a sheet of these rows.
fn ods(rows: &str) -> Vec<u8> {
    let content = part("book.ods", "content.xml");
    let (start, end) = (content.find("<table:table ").unwrap(), content.rfind("</table:table>").unwrap());
    let content = format!("{}<table:table table:name=\"A\">{rows}{}", &content[..start], &content[end..]);
    with_part("book.ods", "content.xml", content.as_bytes())
}

#[test]
fn the_first_table_is_read_past_a_cover_sheet_and_a_title() {
    for book in BOOKS {
        let read = try_read(book, fixture(book), json!({})).unwrap();
        assert_eq!(read.schema(), "id: text, at: time, value: float, count: int, open: bool", "{book}");
        let rows = [
            "007,2024-03-09T23:59:59Z,1.234,1,true",
            r#""a,""b""",2024-03-10T00:00:00Z,21.125,2,false"#,
            "d,2024-03-10T08:00:00.500Z,-3.0,4,",
        ];
        assert_eq!(read.lines(), rows, "{book}");
        assert_eq!(read.reasons(), ["6: `value`: `#DIV/0!` is not a number"], "{book}");
        assert!(read.warnings.contains("the sheet `Readings` is read, and not `Shift times`"), "{book}");
    }
}

#[test]
fn a_sheet_is_chosen_by_its_name_or_number() {
    for (book, name) in
        BOOKS.into_iter().zip([json!("Shift times"), json!("shift_times"), json!(3), json!("3")])
    {
        let read = sheet(book, name).unwrap().clean();
        assert_eq!(read.schema(), "day: time, clock: text, length: text", "{book}");
        let rows = ["2024-03-10T00:00:00Z,00:00:00,08:00:00", "2024-03-11T00:00:00Z,14:30:15,26:30:00"];
        assert_eq!((read.lines(), &*read.warnings), (rows.map(String::from).into(), ""), "{book}");
    }
    assert_refused(sheet("book.xlsx", json!("Redings")), &["format.workbook.sheet", "`Cover`", "`Readings`"]);
}

#[test]
fn a_date_and_a_time_of_day_join() {
    let fields = json!({ "at": { "type": "time", "from": ["day", "clock"], "zone": "Europe/Berlin" } });
    for book in BOOKS {
        let read = try_read(
            book,
            fixture(book),
            json!({ "format": { "workbook": { "sheet": 3 } }, "fields": fields }),
        );
        assert_eq!(read.unwrap().clean().lines(), ["2024-03-09T23:00:00Z", "2024-03-11T13:30:15Z"], "{book}");
    }
}

#[test]
fn a_time_is_rounded_to_the_millisecond_and_one_out_of_range_is_rejected() {
    let cells = part("book.xlsx", READINGS);
    let settings = json!({ "fields": { "at": "time" } });
    let second_row = |days: &str| {
        let book = with_part(
            "book.xlsx",
            READINGS,
            cells.replace("<v>45361</v>", &format!("<v>{days}</v>")).as_bytes(),
        );
        try_read("in", book, settings.clone()).unwrap()
    };
    assert_eq!(second_row("45361.041666666").clean().lines()[1], "2024-03-10T01:00:00Z");
    assert_eq!(second_row("45382.999999999").clean().lines()[1], "2024-04-01T00:00:00Z");
    for days in ["1e300", "-5", "23982000"] {
        assert_eq!(second_row(days).rejects.len(), 1, "{days}");
    }
}

#[test]
fn the_content_tells_a_workbook_from_text() {
    assert_eq!(try_read("log.xls", "a\tb\n1\t2\n", json!({})).unwrap().lines(), ["1,2"]);
    assert_eq!(try_read("in.csv", fixture("book.xlsx"), json!({})).unwrap().rows.num_rows(), 3);
}

#[test]
fn a_damaged_workbook_is_refused() {
    for book in BOOKS {
        let bytes = fixture(book);
        assert_refused(try_read(book, &bytes[..bytes.len() / 2], json!({})), &["workbook"]);
    }
    let cells = part("book.xlsx", READINGS);
    let cut = with_part("book.xlsx", READINGS, &cells.as_bytes()[..cells.find("<row r=\"7\"").unwrap()]);
    assert_refused(try_read("in", cut, json!({})), &["the workbook cannot be read"]);
}

#[test]
fn a_workbook_that_unpacks_past_the_limit_is_refused() {
    let mut stated = fixture("book.xlsx");
    let entry = stated.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    stated[entry + 24..entry + 28].copy_from_slice(&(600_u32 << 20).to_le_bytes());
    let wide =
        "<row><c r=\"XFD8\"><v>1</v></c></row>".to_owned() + &"<row><c><v>1</v></c></row>".repeat(33_000);
    let wide = part("book.xlsx", READINGS).replace("</sheetData>", &(wide + "</sheetData>"));
    let wide = with_part("book.xlsx", READINGS, wide.as_bytes());
    let run = |rows: u32, columns: u32, text: &str| {
        format!(
            "<table:table-row table:number-rows-repeated='{rows}'><table:table-cell office:value-type='string' \
             table:number-columns-repeated='{columns}'><text:p>{text}</text:p></table:table-cell></table:table-row>"
        )
    };
    let gap = "<table:table-row table:number-rows-repeated='5000'><table:table-cell/></table:table-row>";
    let repeated = [
        run(2000, 16_000, "x"),
        run(1000, 100, &"x".repeat(6000)),
        run(1000, 20, "x<text:s text:c='30000'/>"),
        run(1, 16_000, "x") + gap + &run(1, 1, "x"),
    ];
    for bytes in [stated, wide].into_iter().chain(repeated.map(|rows| ods(&rows))) {
        assert_refused(try_read("in", bytes, json!({})), &["unpacks past the limit of 512 MiB"]);
    }
    let settings = json!({ "format": { "workbook": { "header": false } } });
    assert_eq!(try_read("in", ods(&run(2, 3, "7")), settings).unwrap().lines(), ["7,7,7"; 2]);
}
