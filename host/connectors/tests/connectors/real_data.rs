//! Published sensor data and device payloads. Their licences keep them outside the repository.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Read, at, run};

fn data() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    if !folder.is_dir() {
        // The test runner would swallow `eprintln!`.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let notice = format!("{test} was not run: there is no {}\n", folder.display());
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    folder.canonicalize().ok()
}

#[track_caller]
fn read(path: PathBuf, settings: Value, rows: usize) -> Read {
    let read = run(at(&path, settings)).clean();
    assert_eq!(read.rows.num_rows(), rows, "{}", path.display());
    read
}

fn nulls(read: &Read, name: &str) -> usize {
    read.rows.column_by_name(name).unwrap().null_count()
}

#[test]
fn nab_series() {
    let Some(data) = data() else { return };
    let files = [
        ("machine_temperature_system_failure", 22_695),
        ("ambient_temperature_system_failure", 7267),
        ("occupancy_6005", 2380),
        ("speed_6005", 2500),
        ("occupancy_t4013", 2500),
        ("speed_t4013", 2495),
    ];
    for (name, rows) in files {
        let kind = if name.starts_with("speed") { "int" } else { "float" };
        assert_eq!(
            read(data.join(format!("nab/{name}.csv")), json!({}), rows).schema(),
            format!("timestamp: time, value: {kind}")
        );
    }
}

#[test]
fn library_motes_with_spaces_decimal_commas_and_no_header() {
    let Some(data) = data() else { return };
    let fields = json!({ "at": "time", "mote": "text", "sequence": "int", "inside": "float", "temperature": { "type": "float", "from": 6 } });
    let files = [
        ("R1", 7563, "2006-11-13T17:14:01.250Z,20,1,21.21,22.08"),
        ("R2", 11_110, "2006-11-14T00:00:03.453Z,20,407,19.97,20.72"),
        ("R3", 11_029, "2006-11-14T09:53:05.546Z,20,1000,21.21,22.14"),
    ];
    for (name, rows, first) in files {
        let path = data.join(format!("ulb-library/{name}.txt"));
        assert_eq!(read(path.clone(), json!({ "fields": fields }), rows).lines()[0], first);
        let kinds: Vec<String> =
            read(path, json!({}), rows).fields.iter().map(|field| field.kind.to_string()).collect();
        assert_eq!(kinds.join(" "), "int int int float float float float int int");
    }
    read(data.join("ulb-library/R?.txt"), json!({ "fields": fields }), 29_702);
}

#[test]
fn beaches_with_twelve_hour_clocks_and_sentinels() {
    let Some(data) = data() else { return };
    let path = data.join("chicago-beach/Beach_Water_Quality_-_Automated_Sensors.csv");
    let read = read(path, json!({ "missing": ["-99999.992", "-100000"] }), 34_923);
    assert!(
        read.lines()[2].starts_with(
            "Calumet Beach,2013-09-03T16:00:00Z,23.2,3.63,1.201,0.174,6,9.4,2013-09-03T16:00:00Z,"
        )
    );
    let counts = ["Measurement Timestamp", "Transducer Depth", "Wave Height", "Wave Period"]
        .map(|name| nulls(&read, name));
    assert_eq!(counts, [6, 24_889, 233 + 526, 233 + 526]);
}

#[test]
fn air_quality_with_semicolons_and_a_split_time() {
    let Some(data) = data() else { return };
    let path = data.join("uci-air-quality/AirQualityUCI.csv");
    let fields = json!({ "at": { "type": "time", "from": ["Date", "Time"] }, "co_gt": { "type": "float", "missing": -200 }, "AH": "float" });
    let declared = read(path.clone(), json!({ "fields": fields }), 9357);
    assert_eq!(declared.lines()[0], "2004-03-10T18:00:00Z,2.6,0.7578");
    assert!(!declared.objects().iter().any(|row| row["co_gt"] == -200.0) && nulls(&declared, "co_gt") > 0);
    assert_eq!(read(path, json!({}), 9357).fields.len(), 15);
}

#[test]
fn csv_spectrum() {
    let Some(data) = data() else { return };
    let cases: Vec<PathBuf> =
        data.join("csv-spectrum/csvs").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(cases.len(), 11);
    for path in cases {
        let answer = data.join("csv-spectrum/json").join(path.with_extension("json").file_name().unwrap());
        let expected: Vec<Value> = serde_json::from_slice(&std::fs::read(answer).unwrap()).unwrap();
        let fields: Value =
            expected[0].as_object().unwrap().keys().map(|name| (name.clone(), "text")).collect();
        assert_eq!(read(path.clone(), json!({ "fields": fields }), expected.len()).objects(), expected);
        assert_eq!(read(path, json!({}), expected.len()).fields.len(), fields.as_object().unwrap().len());
    }
}

#[test]
fn device_payloads() {
    let Some(data) = data() else { return };
    let payloads = |name: &str, settings, rows| {
        read(data.join(format!("payloads/{name}.jsonl")), settings, rows).objects()
    };

    let zigbee = payloads("zigbee2mqtt", json!({}), 8);
    assert_eq!(
        [&zigbee[0]["last_seen"], &zigbee[5]["last_seen"]],
        ["2024-03-10T07:00:02Z", "2024-03-10T07:57:05.310Z"]
    );
    assert_eq!(zigbee[6]["update.state"], "idle");

    let tasmota = payloads("tasmota-sensor", json!({ "zone": "Europe/Berlin" }), 8);
    assert_eq!([&tasmota[4]["Time"], &tasmota[4]["DS18B20-1.Id"]], ["2024-03-10T07:15:04Z", "000000000A01"]);

    let things = payloads("things-stack-uplink", json!({}), 6);
    assert_eq!(things[0]["received_at"], "2024-03-10T08:00:03.421876543Z");
    assert_eq!(things[5]["uplink_message.decoded_payload.temperature"], Value::Null);

    let senml = payloads("senml", json!({ "format": "senml" }), 17);
    assert_eq!(
        [&senml[4]["name"], &senml[4]["time"], &senml[4]["unit"]],
        ["urn:dev:ow:1000000000000002:current", "2024-03-10T07:59:57.001Z", "A"]
    );
    assert_eq!((&senml[0]["time"], &senml[14]["value"]), (&Value::Null, &json!(99_988.0)));
}
