use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::harness::{Folder, assert_refused, at, run, try_read, try_run};

/// Types that other programs write and this one does not.
fn foreign(folder: &Folder, compression: Compression) -> PathBuf {
    let inner: ArrayRef = Arc::new(Int16Array::from(vec![-200, 7]));
    let columns: [(&str, ArrayRef); 8] = [
        ("Device ID", Arc::new(["a", "b"].into_iter().collect::<DictionaryArray<Int32Type>>())),
        ("single", Arc::new(Float32Array::from(vec![21.3, f32::NAN]))),
        ("local", Arc::new(TimestampMillisecondArray::from(vec![Some(1_710_057_600_000), None]))),
        ("day", Arc::new(Date32Array::from(vec![19_792, 0]))),
        ("price", Arc::new(Decimal128Array::from(vec![1250, -5]).with_precision_and_scale(9, 3).unwrap())),
        ("count", Arc::new(UInt64Array::from(vec![1, 2]))),
        ("radio", Arc::new(StructArray::try_from(vec![("rssi", inner)]).unwrap())),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)]), None]))),
    ];
    let (rows, mut bytes) = (RecordBatch::try_from_iter(columns).unwrap(), Vec::new());
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut writer = ArrowWriter::try_new(&mut bytes, rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
    folder.file("in.parquet", bytes)
}

#[test]
fn columns_become_fields_under_every_common_compression() {
    let folder = Folder::new();
    let (zstd, gzip) = (Compression::ZSTD(Default::default()), Compression::GZIP(Default::default()));
    for compression in [Compression::SNAPPY, Compression::LZ4_RAW, zstd, gzip] {
        let path = foreign(&folder, compression);
        let read = run(at(&path, json!({}))).clean();
        let rows = [
            "a,21.3,2024-03-10T08:00:00Z,2024-03-10T00:00:00Z,1.25,1,-200",
            "b,,,1970-01-01T00:00:00Z,-0.005,2,7",
        ];
        assert_eq!(read.lines(), rows);
        assert!(read.warnings.contains("`list`"), "{}", read.warnings);
        assert_eq!(read.work, path.metadata().unwrap().len());
    }
}

#[test]
fn fields_pick_and_convert_columns() {
    let folder = Folder::new();
    let fields = json!({
        "device_id": "text",
        "rssi": { "type": "float", "from": "radio.rssi", "missing": -200 },
        "local": { "type": "time", "zone": "Europe/Berlin" },
        "file": { "type": "text", "from": "$file" },
    });
    let path = foreign(&folder, Compression::SNAPPY);
    assert_eq!(
        run(at(&path, json!({ "fields": fields }))).lines(),
        ["a,,2024-03-10T07:00:00Z,in.parquet", "b,7.0,,in.parquet"]
    );

    let read = run(at(&path, json!({ "fields": { "count": "int", "single": "int" } })));
    assert_eq!((read.lines(), &read.row_lines[..]), (vec!["2,".into()], &[Some(2)][..]));
    assert_eq!(read.rejects[0].origin.text, "1,21.3");
    assert_refused(try_run(at(&path, json!({ "fields": { "list": "text" } }))), &["fields.list"]);
}

#[test]
fn a_damaged_file_fails_without_a_panic() {
    let bytes = std::fs::read(foreign(&Folder::new(), Compression::SNAPPY)).unwrap();
    assert_refused(try_read("in.parquet", &bytes[..bytes.len() / 2], json!({})), &["cannot read"]);
    let flipped = |at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
    let outcomes = (0..bytes.len()).step_by(13).map(|at| try_read("in.parquet", flipped(at), json!({})));
    assert!(outcomes.filter(Result::is_err).count() > 0);
}

/// A file whose columns all hold these days, in the legacy form of a timestamp.
fn legacy_times(names: &[&str], julian_days: &[u32]) -> Vec<u8> {
    use parquet::data_type::{Int96, Int96Type};
    let columns: String = names.iter().map(|name| format!("required int96 {name};")).collect();
    let schema = parquet::schema::parser::parse_message_type(&format!("message m {{ {columns} }}")).unwrap();
    let mut file =
        parquet::file::writer::SerializedFileWriter::new(Vec::new(), schema.into(), Default::default())
            .unwrap();
    let times: Vec<Int96> = julian_days.iter().map(|day| vec![0, 0, *day].into()).collect();
    let mut group = file.next_row_group().unwrap();
    while let Some(mut column) = group.next_column().unwrap() {
        column.typed::<Int96Type>().write_batch(&times, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn a_legacy_timestamp_out_of_range_is_rejected() {
    const EPOCH: u32 = 2_440_588;
    let read =
        try_read("in.parquet", legacy_times(&["at"], &[EPOCH + 1, EPOCH + 2_932_532]), json!({})).unwrap();
    assert_eq!((read.lines(), read.rejects.len()), (vec!["1970-01-02T00:00:00Z".to_owned()], 1));
}

#[test]
fn two_columns_of_one_name_are_refused() {
    assert_refused(
        try_read("in.parquet", legacy_times(&["at", "at"], &[1]), json!({})),
        &["two columns named `at`"],
    );
}

#[test]
fn whole_numbers_read_as_times_draw_a_warning_unless_the_field_says_what_they_are() {
    let days: arrow_array::ArrayRef = std::sync::Arc::new(arrow_array::Int64Array::from(vec![20_240_320]));
    let rows = arrow_array::RecordBatch::try_from_iter([("day", days)]).unwrap();
    let mut file = parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    file.write(&rows).unwrap();
    let file = file.into_inner().unwrap();
    let read = |settings| try_read("in.parquet", &file, settings).unwrap();
    assert!(read(json!({ "time": "day" })).warnings.contains("counts since 1970"));
    assert!(read(json!({ "fields": { "day": "time" } })).warnings.contains("counts since 1970"));
    let told = read(json!({ "fields": { "day": { "type": "time", "format": "%Y%m%d" } } }));
    assert_eq!((told.lines(), told.warnings.as_str()), (vec!["2024-03-20T00:00:00Z".to_owned()], ""));
}
