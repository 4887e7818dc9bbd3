//! `contextor inspect`, on files, databases and brokers, and on a server.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Database, Folder, Live, Outcome, Reading, Server, Service, System, column, public_data, repository,
};
use crate::kafka::Topic;

/// Writes `found.yaml`, and returns the sources that were found.
#[track_caller]
fn inspect(folder: &Folder, arguments: &[&str]) -> Value {
    let outcome =
        folder.contextor(&[&["inspect", "--json", "--write", "found.yaml"], arguments].concat()).succeeded();
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["sources"].take()
}

fn run(folder: &Folder) -> Outcome {
    folder.contextor(&["run", "found.yaml"]).succeeded()
}

/// Two probes, every ten minutes. One has a gap of an hour, a sentinel, and a row out of order.
fn logger() -> String {
    let row = |probe: &str, step: usize| {
        let temp = if (probe, step) == ("b", 3) { "-9999".into() } else { format!("{},5", 20 + step % 3) };
        format!("{probe};20.03.2026;{}:{}0;{temp};\n", 10 + step / 6, step % 6)
    };
    let rows: String = (0..18)
        .flat_map(|step| {
            [row("a", step), row("b", step)].into_iter().take(if (6..11).contains(&step) { 1 } else { 2 })
        })
        .collect();
    format!("Cold store\n\nProbe;Date;Time;Temp;Note\n{}{rows}", row("a", 18))
}

#[test]
fn shows_what_is_in_a_file_and_writes_a_topology_that_runs() {
    let folder = Folder::new();
    let source = &inspect(folder.write("log.csv", logger()), &["log.csv"])[0];
    assert_eq!((&source["rows"], &source["key"]), (&json!(32), &json!(["Probe"])));
    let time = json!({
        "field": "timestamp", "first": "2026-03-20T10:00:00Z", "last": "2026-03-20T13:00:00Z", "interval": "10m", "gaps": 1,
        "longest_gap": { "after": "2026-03-20T10:50:00Z", "length": "1h" }, "backward_steps": 1, "duplicates": 0,
    });
    assert_eq!(source["time"], time);
    let temp = &source["fields"][3];
    assert_eq!(
        [&temp["type"], &temp["min"], &temp["max"], &temp["null_share"]],
        [&json!("float"), &json!(20.5), &json!(22.5), &json!(1.0 / 32.0)]
    );
    assert_eq!(temp["sentinels"], json!([{ "value": -9999.0, "count": 1 }]));
    assert!(
        folder
            .read("found.yaml")
            .contains(r#"format: { csv: { delimiter: ";", skip: 2, header: true, decimal: "," } }"#)
    );
    run(&folder).printed("b,2026-03-20T00:00:00Z,10:30,,,2026-03-20T10:30:00Z\n");

    let shown = folder.contextor(&["inspect", "log.csv"]).succeeded();
    shown.printed("CSV with semicolons").printed("20.5 to 22.5").printed("▁").printed("-9999 in Temp");
    folder.contextor(&["inspect", "log.csv", "--write", "found.yaml"]).exited_with(2).said("exists already");
}

#[test]
fn the_topology_reads_awkward_names_from_another_folder() {
    let folder = Folder::new();
    folder.write("data/a b.csv", "t,t,${x},\"a: #b\nsinks: c\",true,\n1.5,2.5,3,4,5,6\n");
    folder
        .write("plans/keep", "")
        .contextor(&["inspect", "data/a b.csv", "--write", "plans/t.yaml"])
        .succeeded();
    let outcome = folder.contextor(&["run", "plans/t.yaml"]).succeeded();
    assert_eq!(outcome.stdout, "t,t_1,${x},\"a: #b\nsinks: c\",true,column_5\n1.5,2.5,3,4,5,6\n");
}

#[test]
fn finds_the_time_in_each_kind_of_export() {
    let cases = [
        ("toa5/in.dat", "2026-03-02T10:00:00Z"),
        ("units-line/in.txt", "2026-03-02T10:00:00Z"),
        ("several-header-lines/in.csv", "2026-03-20T10:00:00Z"),
        ("annotated-csv/in.csv", "2026-03-02T10:00:00Z"),
        ("line-protocol/in.lp", "2026-03-02T10:00:00Z"),
        ("day-numbers/in.csv", "2026-03-02T06:00:00Z"),
        ("unpadded-time/in.csv", "2026-03-02T00:05:00Z"),
        ("offset-in-header/in.csv", "2026-06-14T12:00:00Z"),
        ("labview/in.lvm", "1970-01-01T00:00:00Z"),
    ];
    for (file, first) in cases {
        let (folder, path) = (Folder::new(), repository().join("tests/fixtures/exports").join(file));
        let source = &inspect(&folder, &[path.to_str().unwrap()])[0];
        assert_eq!((&source["time"]["first"], &source["rejected"]), (&json!(first), &json!(0)), "{file}");
        assert_eq!(json!(run(&folder).stdout.lines().count() - 1), source["rows"], "{file}");
    }
}

#[test]
fn dates_that_could_be_either_are_not_made_the_time() {
    let folder = Folder::new();
    let source = &inspect(folder.write("a.csv", "day,v\n01/02/2026,1\n01/03/2026,2\n"), &["a.csv"])[0];
    assert!(source["time"].is_null() && source["notes"].to_string().contains("%d/%m/%Y"), "{source}");
}

#[test]
fn check_and_run_point_to_it() {
    let folder = Folder::new();
    for command in ["check", "run"] {
        folder
            .write("data.csv", "a,b\n1,2\n")
            .contextor(&[command, "data.csv"])
            .exited_with(2)
            .said("`contextor inspect data.csv`");
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn every_published_sensor_file_runs_as_it_was_found() {
    fn files(folder: &Path) -> Vec<String> {
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let all = paths
            .flat_map(|path| if path.is_dir() { files(&path) } else { vec![path.display().to_string()] });
        all.filter(|path| [".csv", ".txt", ".jsonl"].iter().any(|ending| path.ends_with(ending))).collect()
    }
    let folders =
        ["nab", "nab-tuning", "skab-tuning", "ulb-library", "chicago-beach", "uci-air-quality", "payloads"];
    let all = folders.map(|folder| files(&Path::new(&public_data("")).join(folder))).concat();
    assert_eq!(all.len(), 63);
    for file in all {
        let folder = Folder::new();
        let source = &inspect(&folder, &[&file])[0];
        assert!(
            source["rejected"] == 0 && (file.contains("payloads") || !source["time"].is_null()),
            "{file}"
        );
        // Six rows of the beaches have no time.
        let untimed = if file.contains("chicago") { 6 } else { 0 };
        assert_eq!(json!(run(&folder).stdout.lines().count() - 1 + untimed), source["rows"], "{file}");
        let sentinels = |name: &str| {
            let field =
                source["fields"].as_array().unwrap().iter().find(|field| field["name"] == name).unwrap();
            column(field["sentinels"].as_array().unwrap(), "value")
        };
        match file.rsplit('/').nth(1).unwrap() {
            "ulb-library" => assert_eq!(
                (&source["key"], &source["time"]["field"]),
                (&json!(["column_1"]), &json!("column_0"))
            ),
            "chicago-beach" => assert_eq!(
                (&source["key"], sentinels("Wave Period")),
                (&json!(["Beach Name"]), json!([-100_000.0]))
            ),
            "uci-air-quality" => assert_eq!(
                (&source["time"]["interval"], sentinels("NOx(GT)")),
                (&json!("1h"), json!([-200.0]))
            ),
            "payloads" => {}
            _ => assert_eq!(source["key"], json!([]), "{file}"),
        }
    }
}

#[test]
fn shows_a_table_of_each_database() {
    let reading = |n: i64| Reading {
        id: ["a", "b"][n as usize % 2],
        at: 1_772_445_600_000 + n / 2 * 60_000,
        value: Some(n as f64 + 0.5),
        n,
    };
    for system in System::ALL {
        let (database, folder) = (Database::shared(system, "inspected"), Folder::new());
        database.create("readings", &(0..12).map(reading).collect::<Vec<_>>());
        let address = database.address();
        let target = match system {
            System::Sqlite => vec![database.file()],
            System::Postgres => vec![address, "--table".into(), database.qualified("readings")],
            System::Influx => vec![address.replace("http", "influxdb") + "/inspected/readings"],
            System::Cassandra => vec![format!("cassandra://{address}/inspected/readings")],
        };
        let arguments: Vec<&str> = target.iter().map(String::as_str).chain(["--seconds", "60"]).collect();
        let source = &inspect(&folder, &arguments)[0];
        assert_eq!(
            [&source["rows"], &source["key"], &source["time"]["interval"]],
            [&json!(12), &json!(["id"]), &json!("1m")],
            "{system:?}"
        );
        assert_eq!(run(&folder).stdout.lines().count(), 13, "{system:?}");
    }
}

#[test]
fn groups_mqtt_topics_by_their_shape() {
    let (port, folder) = (Service::shared("mosquitto").port.to_string(), Folder::new());
    let publish = |topic: &str, payload: &str, options: &[&str]| {
        let arguments =
            ["-h", "127.0.0.1", "-p", &port, "-q", "1", "-t", &format!("inspected/{topic}"), "-m", payload];
        Outcome::of(Command::new("mosquitto_pub").args(arguments).args(options)).succeeded();
    };
    publish("hall/climate", r#"{"temp":21.5,"air":{"rh":40}}"#, &["-r"]);
    publish("roof/climate", r#"{"temp":4,"air":{"rh":80}}"#, &["-r"]);
    publish("hall/door", "ON", &["-r"]);
    publish("telegraf", "cpu,host=a idle=97.5 1772445600000000000", &["-r"]);
    let sources = inspect(&folder, &[&format!("mqtt://127.0.0.1:{port}/inspected/#"), "--seconds", "3"]);
    let fields = |source: &Value| column(source["fields"].as_array().unwrap(), "name");
    let shapes: Vec<Value> = sources.as_array().unwrap().iter().map(fields).collect();
    assert_eq!(
        shapes,
        [
            json!(["device", "temp", "air.rh"]),
            json!(["value"]),
            json!(["measurement", "host", "idle", "time"])
        ]
    );
    assert_eq!(sources[0]["key"], json!(["device"]));

    let mut running = Live::start(folder.command(&["run", "found.yaml", "--no-state"]));
    (0..3).for_each(|_| drop(running.await_said("is subscribed")));
    publish("cellar/climate", r#"{"temp":9.5,"air":{"rh":70}}"#, &[]);
    assert_eq!(running.row(), json!({ "device": "cellar", "temp": 9.5, "air.rh": 70.0 }));
    running.stop().succeeded();
}

#[test]
fn shows_a_kafka_topic_and_says_when_a_broker_is_not_there() {
    let (kafka, folder) = (Service::shared("kafka"), Folder::new());
    let lines: String = (0..9)
        .map(|n| {
            format!("{}\n", json!({ "id": format!("p{}", n % 3), "ts": 1_772_445_600 + n / 3 * 30, "v": n }))
        })
        .collect();
    Topic::new("inspected", 1).publish(&[], &lines);
    let source = &inspect(&folder, &[&format!("kafka://{}/inspected", kafka.address), "--seconds", "8"])[0];
    assert_eq!(
        [&source["rows"], &source["key"], &source["time"]["interval"]],
        [&json!(9), &json!(["id"]), &json!("30s")]
    );
    folder
        .contextor(&["run", "found.yaml", "--no-state", "--stop-after", "9"])
        .succeeded()
        .printed("p2,2026-03-02T10:01:00Z,8");

    let stopped = Service::stopped("mosquitto", &[]);
    folder
        .contextor(&["inspect", &format!("mqtt://127.0.0.1:{}", stopped.port)])
        .exited_with(2)
        .said("refused");
}

#[test]
fn a_server_inspects_within_the_callers_rights() {
    let (server, broker) = (Server::confined(&[]), Service::shared("mosquitto").port);
    let (ada, viewer) = (server.user("ada", "editor"), server.user("vic", "viewer"));
    ada.upload("log.csv", logger());
    let inspection = ada.api("POST /api/inspect", json!({ "target": "log.csv" })).json();
    assert_eq!(inspection["sources"][0]["key"], json!(["Probe"]));
    assert!(!inspection.to_string().contains(server.workspace_of("ada").to_str().unwrap()));
    ada.submit("found", inspection["topology"].as_str().unwrap()).succeeded();

    viewer.api("POST /api/inspect", json!({ "target": "log.csv" })).refused(403, "");
    ada.api("POST /api/inspect", json!({ "target": "../log.csv" })).refused(422, "workspace");
    let schema = json!({ "format": { "protobuf": { "schema": "../a.proto" } } });
    ada.api("POST /api/inspect", json!({ "target": "log.csv", "settings": schema }))
        .refused(422, "workspace");
    ada.api("POST /api/inspect", json!({ "target": format!("mqtt://127.0.0.1:{broker}") }))
        .refused(422, "connect to");
}
