//! Published sensor data and device payloads. Their licences keep them outside the repository.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, public_data};

struct Read {
    rows: Vec<Value>,
    /// What `check` prints.
    plan: Outcome,
}

/// Reads a file with these settings. It must give `count` rows and no rejects.
#[track_caller]
fn read(path: &str, mut settings: Value, count: usize) -> Read {
    settings["file"] = json!(Path::new(&public_data("")).join(path));
    let sinks = json!({ "out": { "from": "in", "file": "out.jsonl" }, "bad": { "from": "in.rejects", "file": "bad.jsonl" } });
    let folder = Folder::with_topology(&json!({ "sources": { "in": settings }, "sinks": sinks }).to_string());
    folder.run(&[]).succeeded();
    let rows = folder.json_lines("out.jsonl");
    assert_eq!((rows.len(), folder.read("bad.jsonl").as_str()), (count, ""), "{path}");
    Read { rows, plan: folder.check(&[]).succeeded() }
}

impl Read {
    fn first_values(&self) -> Vec<Value> {
        self.rows[0].as_object().unwrap().values().cloned().collect()
    }

    fn nulls(&self, field: &str) -> usize {
        self.rows.iter().filter(|row| row.get(field).unwrap().is_null()).count()
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn nab_series() {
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
        read(&format!("nab/{name}.csv"), json!({}), rows)
            .plan
            .printed(&format!("timestamp: time, value: {kind}"));
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn library_motes_with_spaces_decimal_commas_and_no_header() {
    let fields = json!({ "at": "time", "mote": "text", "sequence": "int", "inside": "float", "temperature": { "type": "float", "from": 6 } });
    let files = [
        ("R1", 7563, json!(["2006-11-13T17:14:01.250Z", "20", 1, 21.21, 22.08])),
        ("R2", 11_110, json!(["2006-11-14T00:00:03.453Z", "20", 407, 19.97, 20.72])),
        ("R3", 11_029, json!(["2006-11-14T09:53:05.546Z", "20", 1000, 21.21, 22.14])),
    ];
    // R3 has no-break spaces between thousands.
    let declared = json!({ "encoding": "windows-1252", "fields": fields });
    for (name, rows, first) in files {
        let path = format!("ulb-library/{name}.txt");
        assert_eq!(json!(read(&path, declared.clone(), rows).first_values()), first);
        let kind = |value: &Value| {
            if value.is_i64() {
                "int"
            } else if value.is_f64() {
                "float"
            } else {
                "other"
            }
        };
        let kinds: Vec<_> = read(&path, json!({ "encoding": "windows-1252" }), rows)
            .first_values()
            .iter()
            .map(kind)
            .collect();
        assert_eq!(kinds.join(" "), "int int int float float float float int int");
    }
    read("ulb-library/R?.txt", declared, 29_702);
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn beaches_with_twelve_hour_clocks_and_sentinels() {
    let path = "chicago-beach/Beach_Water_Quality_-_Automated_Sensors.csv";
    let read = read(path, json!({ "missing": ["-99999.992", "-100000"] }), 34_923);
    let third: Vec<_> = read.rows[2].as_object().unwrap().values().take(9).collect();
    let time = "2013-09-03T16:00:00Z";
    assert_eq!(json!(third), json!(["Calumet Beach", time, 23.2, 3.63, 1.201, 0.174, 6, 9.4, time]));
    let counts = ["Measurement Timestamp", "Transducer Depth", "Wave Height", "Wave Period"]
        .map(|name| read.nulls(name));
    assert_eq!(counts, [6, 24_889, 233 + 526, 233 + 526]);
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn air_quality_with_semicolons_and_a_split_time() {
    let path = "uci-air-quality/AirQualityUCI.csv";
    let fields = json!({ "at": { "type": "time", "from": ["Date", "Time"] }, "co_gt": { "type": "float", "missing": -200 }, "AH": "float" });
    let declared = read(path, json!({ "fields": fields }), 9357);
    assert_eq!(declared.rows[0], json!({ "at": "2004-03-10T18:00:00Z", "co_gt": 2.6, "AH": 0.7578 }));
    assert!(!declared.rows.iter().any(|row| row["co_gt"] == -200.0) && declared.nulls("co_gt") > 0);
    assert_eq!(read(path, json!({}), 9357).first_values().len(), 15);
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn csv_spectrum() {
    let cases: Vec<_> = Path::new(&public_data("csv-spectrum/csvs"))
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(cases.len(), 11);
    for path in cases {
        let answer = public_data(&format!("csv-spectrum/json/{}.json", path.file_stem().unwrap().display()));
        let path = path.to_str().unwrap();
        let expected: Vec<Value> = serde_json::from_slice(&std::fs::read(answer).unwrap()).unwrap();
        let fields: Value =
            expected[0].as_object().unwrap().keys().map(|name| (name.clone(), "text")).collect();
        assert_eq!(read(path, json!({ "fields": fields }), expected.len()).rows, expected);
        assert_eq!(
            read(path, json!({}), expected.len()).first_values().len(),
            fields.as_object().unwrap().len()
        );
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn device_payloads() {
    let payloads = |name: &str, settings, rows| read(&format!("payloads/{name}.jsonl"), settings, rows).rows;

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
