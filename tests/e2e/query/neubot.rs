//! Four queries over a store and a queue, against a direct computation.

use std::process::Command;

use serde_json::{Value, json};

use super::{DAY, MINUTE, start};
use crate::harness::{Database, Folder, Outcome, Service, System, moment, now};

const QUERIES: [(&str, &str, i64); 4] = [
    (
        "EVERY 20 seconds compute the mean value of download_speed of the last 10 minutes
         FROM influxdb database neubot series speedtest and streaming RabbitMQ queue neubotspeed",
        "download_speed_mean",
        10 * MINUTE,
    ),
    (
        "EVERY 60 seconds compute the max value of download_speed of the last 3 minutes
         FROM cassandra database neubot series speedtests and streaming rabbitmq queue neubotspeed",
        "download_speed_max",
        3 * MINUTE,
    ),
    (
        "EVERY 5 minutes compute the mean of the download_speed of the last 120 days
         FROM cassandra database neubot series speedtests and streaming rabbitmq queue neubotspeed",
        "download_speed_mean",
        120 * DAY,
    ),
    (
        "EVERY 30 seconds compute the mean value of upload_speed starting 10 days ago
         FROM cassandra database neubot series speedtests and streaming rabbitmq queue neubotspeed",
        "upload_speed_mean",
        10 * DAY,
    ),
];

struct Test {
    at: i64,
    client: i64,
    download: f64,
    upload: f64,
}

fn direct(tests: &[Test], result: &str, row: &Value) -> f64 {
    let within =
        tests.iter().filter(|it| (moment(&row["window_start"])..moment(&row["window_end"])).contains(&it.at));
    let values: Vec<f64> =
        within.map(|it| if result.starts_with("up") { it.upload } else { it.download }).collect();
    if result.ends_with("max") {
        values.into_iter().fold(f64::NAN, f64::max)
    } else {
        values.iter().sum::<f64>() / values.len() as f64
    }
}

#[test]
fn the_four_queries_equal_a_direct_computation() {
    let (influxdb, cassandra) =
        (Database::shared(System::Influx, "neubot"), Database::shared(System::Cassandra, "neubot"));
    cassandra.run(
        "CREATE TABLE neubot.speedtests (client bigint, measured timestamp, download_speed double, upload_speed double, PRIMARY KEY (client, measured))",
    );
    let (broker, folder) = (Service::start("rabbitmq", &[]), Folder::new());
    let (url, began) = (format!("amqp://127.0.0.1:{}", broker.port), now());
    let old = (0..1500).map(|n| began - 130 * DAY + n * 124 * MINUTE);
    let test = |(n, at): (i64, i64)| Test {
        at,
        client: n % 4,
        download: (n * 7919 % 1000) as f64 + 0.25,
        upload: (n * 104_729 % 300) as f64 / 8.0,
    };
    let mut tests: Vec<Test> =
        (0..).zip(old.chain((1..=900).rev().map(|n| began - n * 1000))).map(test).collect();
    // The greatest is only in the queue.
    tests.last_mut().unwrap().download = 5000.0;

    // The stores lack the last twenty, and the queue has the last hundred.
    let (stored, queued) = (&tests[..tests.len() - 20], &tests[tests.len() - 100..]);
    let line = |it: &Test| {
        format!(
            "speedtest,client={} download_speed={},upload_speed={} {}000000\n",
            it.client, it.download, it.upload, it.at
        )
    };
    influxdb.write(&stored.iter().map(line).collect::<String>());
    for some in stored.chunks(200) {
        let insert = |it: &Test| {
            let values = format!("{}, {}, {}, {}", it.client, it.at, it.download, it.upload);
            format!(
                "INSERT INTO neubot.speedtests (client, measured, download_speed, upload_speed) VALUES ({values});"
            )
        };
        cassandra.run(&format!(
            "BEGIN UNLOGGED BATCH {} APPLY BATCH",
            some.iter().map(insert).collect::<String>()
        ));
    }
    let message = |it: &Test| {
        format!(
            "{}\n",
            json!({ "timestamp": it.at, "download_speed": it.download, "upload_speed": it.upload })
        )
    };
    folder.write("messages", queued.iter().map(message).collect::<String>());
    let script = "amqp-declare-queue --url \"$0\" -d -q neubotspeed && amqp-publish --url \"$0\" -r neubotspeed -l < messages";
    let addresses =
        ["--influxdb", &influxdb.address(), "--cassandra", &cassandra.address(), "--rabbitmq", &url];

    for (number, (query, result, span)) in QUERIES.into_iter().enumerate() {
        Outcome::of(Command::new("sh").args(["-c", script, &url]).current_dir(folder.path(""))).succeeded();
        start(&folder, query, &[&addresses[..], &["--explain"]].concat())
            .wait()
            .succeeded()
            .printed("# pushdown: the store gives");
        let (rows, outcome) = if number == 0 {
            let mut run = start(&folder, query, &[&addresses[..], &["--lateness", "3s"]].concat());
            (vec![run.row(), run.row()], run.stop().succeeded())
        } else {
            let outcome = start(&folder, query, &[&addresses[..], &["--once"]].concat()).wait().succeeded();
            (outcome.json_lines(), outcome)
        };
        assert!(
            rows.len() == if number == 0 { 2 } else { 1 } && !outcome.stderr.contains("in place of buckets"),
            "{outcome:?}"
        );
        for (period, row) in (0..).zip(&rows) {
            assert_eq!(moment(&row["window_end"]) - moment(&rows[0]["window_end"]), period * 20_000);
            assert_eq!(moment(&row["window_end"]) - moment(&row["window_start"]), span);
            let (found, expected) = (row[result].as_f64().unwrap(), direct(&tests, result, row));
            assert!(
                (found - expected).abs() < 1e-9 * expected && moment(&row["window_end"]) > began,
                "{row} for {expected}"
            );
        }
    }
}
