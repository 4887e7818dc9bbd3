//! `contextor query`.

mod language;
mod neubot;

use serde_json::{Value, json};

use crate::harness::{Database, Folder, Live, Reading, Service, System, column, moment, now};

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;

fn start(folder: &Folder, query: &str, options: &[&str]) -> Live {
    Live::start(folder.command(&[&["query", query, "--format", "json"], options].concat()))
}

/// How a query and its flags name a table.
fn origin(database: &Database, table: &str) -> (String, Vec<String>) {
    let (name, flag) = (database.name, |system: &str| vec![format!("--{system}"), database.address()]);
    match database.system {
        System::Sqlite => (format!("sqlite '{}' table {table}", database.file()), Vec::new()),
        System::Postgres => (format!("postgres database postgres table {name}.{table}"), flag("postgres")),
        System::Influx => (format!("influxdb database {name} series {table}"), flag("influxdb")),
        System::Cassandra => (format!("cassandra keyspace {name} table {table}"), flag("cassandra")),
    }
}

fn ago(milliseconds: i64, id: &'static str, value: f64) -> Reading {
    Reading { id, at: now() - milliseconds, value: Some(value), n: 0 }
}

#[test]
fn a_store_alone_answers_once_or_is_polled() {
    for system in System::ALL {
        let (database, folder) = (Database::shared(system, "asked"), Folder::new());
        let past = [
            ago(3 * DAY, "a", 100.0),
            ago(50 * MINUTE, "a", 1.0),
            ago(20 * MINUTE, "b", 5.0),
            ago(5000, "a", 2.0),
        ];
        database.create("readings", &past);
        let (from, flags) = origin(&database, "readings");
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        let once = |query: &str| {
            start(&folder, &format!("{query} FROM {from}"), &[&flags[..], &["--once"]].concat()).wait()
        };

        let rows = once("every minute compute the sum and max of value of the last hour by id")
            .succeeded()
            .json_lines();
        let summed = ["id", "value_sum", "value_max"].map(|field| column(&rows, field));
        assert_eq!(summed, [json!(["a", "b"]), json!([3.0, 5.0]), json!([2.0, 5.0])], "{system:?}");
        assert_eq!(
            once("every minute median value of the last 7 days where id <> 'b'").succeeded().json_lines()[0]
                ["value_median"],
            2.0
        );
        assert_eq!(
            once("every minute count of the last 2 hours").succeeded().json_lines()[0]["count"],
            3,
            "{system:?}"
        );
        assert_eq!(
            once("every second mean value of the last second").succeeded().json_lines()[0]["value_mean"],
            Value::Null
        );
        once("every minute mean of valeu").exited_with(2).said("Did you mean `value`?");

        let mut run = start(
            &folder,
            &format!("every second compute the sum of value of the last 1 hour from {from}"),
            &flags,
        );
        assert_eq!(run.row()["value_sum"], 8.0, "{system:?}");
        database.add("readings", &[ago(0, "b", 10.0)]);
        assert_eq!(
            std::iter::repeat_with(|| run.row()["value_sum"].take()).find(|sum| *sum != 8.0).unwrap(),
            18.0
        );
        run.stop().succeeded();
    }
}

#[test]
fn a_quiet_stream_alone_is_answered_every_period() {
    let (broker, folder) = (Service::shared("mosquitto"), Folder::new());
    let address = format!("127.0.0.1:{}", broker.port);
    let mut runs = ["of the last 2 seconds", "starting 1 minute ago"].map(|span| {
        let query = format!(
            "EVERY 500ms compute the count and sum of watts {span} FROM streaming mqtt topic quiet/+"
        );
        let mut run = start(&folder, &query, &["--mqtt", &address]);
        run.await_said("is subscribed");
        assert_eq!(run.row()["watts_count"], 0);
        run
    });
    // With a time of its own, with none, and as a bare number.
    for payload in [json!({ "watts": 1, "ts": now() }), json!({ "watts": 2, "response_time": 40 }), json!(4)]
    {
        let publish = [
            "-h",
            "127.0.0.1",
            "-p",
            &broker.port.to_string(),
            "-t",
            "quiet/a",
            "-q",
            "1",
            "-m",
            &payload.to_string(),
        ]
        .map(String::from);
        assert!(std::process::Command::new("mosquitto_pub").args(publish).status().unwrap().success());
    }
    let [sliding, landmark] = &mut runs;
    let mut rows = vec![sliding.row()];
    while !rows.iter().any(|row| row["watts_sum"] == 7.0) || rows[rows.len() - 1]["watts_count"] != 0 {
        rows.push(sliding.row());
    }
    assert!(
        rows.windows(2).all(|pair| moment(&pair[1]["window_end"]) - moment(&pair[0]["window_end"]) == 500),
        "{rows:?}"
    );
    assert_eq!(rows.iter().map(|_| landmark.row()).last().unwrap()["watts_sum"], 7.0);
}

#[test]
fn a_field_that_no_message_has_is_pointed_out() {
    let folder = Folder::new();
    folder.write("log.jsonl", format!("{}\n", json!({ "ts": now(), "watts": null })));
    let query = "every 100ms mean of watts of the last hour from streaming file log.jsonl";
    start(&folder, query, &["--once"]).wait().succeeded().said("no answer has a value");
}

#[test]
fn a_history_does_not_hide_a_field_that_the_messages_lack() {
    let (database, folder) = (Database::shared(System::Sqlite, ""), Folder::new());
    database.create("spelled", &[ago(MINUTE, "a", 2.0)]);
    let from = origin(&database, "spelled").0;
    let query = format!("every 1m sum of value of the last hour from {from} and streaming file live.jsonl");
    let ask = |live: Value| {
        start(folder.write("live.jsonl", format!("{live}\n")), &query, &["--once"]).wait().succeeded()
    };
    ask(json!({ "ts": now() - 1000, "value": null, "valeu": 3 }))
        .said("1 row came live without a field")
        .said("no `value`");
    let sound = ask(json!({ "ts": now() - 1000, "value": 3 }));
    assert_eq!(column(&sound.json_lines(), "value_sum"), json!([5.0]));
    assert!(!sound.stderr.contains("without a field"), "{}", sound.stderr);
}

#[test]
fn kafka_holds_its_own_past() {
    let (kafka, folder) = (Service::shared("kafka"), Folder::new());
    kafka.create_topic("asked", 2, &[]);
    let lines: String = (1..=10)
        .map(|n| format!("{}\n", ago(n * 1000, ["a", "b"][n as usize % 2], n as f64).json()))
        .collect();
    let address = format!("127.0.0.1:{}", kafka.port);
    let mut kcat = std::process::Command::new("kcat");
    assert!(
        kcat.args(["-P", "-b", &address, "-t", "asked", "-l"])
            .arg(folder.write("lines", lines).path("lines"))
            .status()
            .unwrap()
            .success()
    );
    let query = "EVERY 1 minute sum of value of the last hour BY id FROM streaming kafka topic asked";
    let rows = start(&folder, query, &["--kafka", &address, "--once", "--lateness", "3s"])
        .wait()
        .succeeded()
        .json_lines();
    assert_eq!(column(&rows, "value_sum"), json!([30.0, 25.0]));
}

#[test]
fn now_is_compared_with_the_same_time_of_earlier_days() {
    let (database, folder) = (Database::shared(System::Sqlite, ""), Folder::new());
    let days = (0..6).flat_map(|day| {
        [
            ago(day * DAY + 30 * MINUTE, "a", [30.0, 8.0, 10.0, 12.0, 99.0, 99.0][day as usize]),
            ago(day * DAY + 300 * MINUTE, "a", 1e3),
        ]
    });
    database.create("readings", &days.collect::<Vec<_>>());
    let query = format!(
        "EVERY 10 minutes compute the mean value of the last hour COMPARED WITH the same time of the last 3 days FROM {}",
        origin(&database, "readings").0
    );
    let mut live = start(&folder, &query, &[]);
    for row in [start(&folder, &query, &["--once"]).wait().succeeded().json_lines(), vec![live.row()]] {
        assert_eq!(
            ["value_mean", "expected", "ratio"].map(|field| column(&row, field)),
            [json!([30.0]), json!([10.0]), json!([3.0])]
        );
    }
}

#[test]
fn a_missing_store_is_an_error_and_one_that_is_down_is_waited_for() {
    let (service, folder) = (Service::start("influxdb", &[]), Folder::new());
    let database = Database::on(System::Influx, Some(&service), "waited");
    database.create("readings", &[ago(MINUTE, "a", 4.0)]);
    let ask = |from: &str| {
        start(
            &folder,
            &format!("every 1m max value of the last hour from influxdb {from}"),
            &["--once", "--influxdb", &database.address()],
        )
    };
    ask("database wiated series readings").wait().exited_with(1).said("database not found: wiated");
    ask("waited raedings").wait().exited_with(1).said("Did you mean `readings`?");
    service.stop();
    let mut run = ask("waited readings");
    run.await_said("keeps trying");
    service.start_again();
    assert_eq!(column(&run.wait().succeeded().json_lines(), "value_max"), json!([4.0]));
}

#[test]
fn devices_with_other_clocks_are_counted_once_or_warned_of() {
    let (database, folder) = (Database::shared(System::Sqlite, ""), Folder::new());
    let stored = [
        ago(50 * MINUTE, "a", 1.0),
        ago(MINUTE, "a", 2.0),
        ago(-200_000, "fast", 0.0),
        ago(-1_000_000, "fast", 0.0),
        ago(30 * MINUTE, "a", 0.0),
    ];
    database.create("readings", &stored);
    let twin = Reading { id: "b", value: Some(10.0), ..stored[1].clone() };
    let live = [
        ago(55 * MINUTE, "stray", 1e6),
        stored[0].clone(),
        ago(3 * MINUTE, "slow", 100.0),
        stored[1].clone(),
        twin,
        ago(2000, "a", 1000.0),
    ];
    folder.write("live.jsonl", live.map(|reading| format!("{}\n", reading.json())).concat());
    let from = origin(&database, "readings").0;
    // The store sums up for the second, and so its oldest row is not known by itself.
    for (functions, warns) in [("median and sum", false), ("sum", true)] {
        let query = format!(
            "every 1m {functions} of value of the last hour from {from} and streaming file live.jsonl"
        );
        let outcome = start(&folder, &query, &["--once"]).wait().succeeded();
        assert_eq!(
            outcome.stderr.contains("1 row came live from over 10 minutes"),
            warns,
            "{}",
            outcome.stderr
        );
        assert_eq!(column(&outcome.json_lines(), "value_sum"), json!([1_001_113.0]));
    }
}

#[test]
fn the_time_of_a_table_is_not_its_day_nor_of_two_units() {
    let (database, folder) = (Database::shared(System::Postgres, "timed"), Folder::new());
    database.run("CREATE TABLE timed.t (day date, timestamp bigint, v float8)");
    let add =
        |count: i64| database.run(&format!("INSERT INTO timed.t VALUES (current_date - 1, {count}, 1)"));
    let (from, flags) = origin(&database, "t");
    let ask = |more: &[&str]| {
        let query = format!("every 1m sum of v of the last 10 minutes from {from}");
        start(&folder, &query, &[&[&*flags[0], &flags[1], "--once"], more].concat()).wait()
    };
    add(0);
    add(now() / 1000 - 20);
    assert_eq!(column(&ask(&[]).succeeded().json_lines(), "v_sum"), json!([1.0]));
    ask(&["--time", "timestmap"]).exited_with(2).said("Did you mean `timestamp`?");
    add(now() - 10_000);
    ask(&[]).exited_with(1).said("not all in one unit");
}

#[test]
fn a_file_is_answered_for_its_empty_periods_too() {
    let folder = Folder::new();
    let answers = |times: &[&str], query: &str| {
        folder.write(
            "log.csv",
            "at,watts\n".to_owned() + &times.iter().map(|it| format!("{it},60\n")).collect::<String>(),
        );
        start(&folder, &format!("{query} FROM file log.csv"), &[]).wait().succeeded().json_lines()
    };
    let outage = ["2024-01-01 00:00:30", "2024-01-01 00:01:30", "2024-01-01 00:04:30"];
    let rows = answers(&outage, "EVERY minute the count and mean of watts");
    assert_eq!(column(&rows, "watts_count"), json!([1, 1, 0, 0, 1]));
    assert_eq!(column(&rows, "watts_mean"), json!([60.0, 60.0, null, null, 60.0]));
    assert_eq!(
        column(&answers(&outage, "EVERY minute count starting 5 minutes ago"), "count"),
        json!([1, 2, 2, 2, 3])
    );
    assert_eq!(
        column(&answers(&outage, "EVERY minute the time_mean of watts"), "watts_time_mean"),
        json!(vec![60.0; 5])
    );

    let with_unset_clock = [&["1970-01-01 00:00:10"], &outage[..]].concat();
    assert_eq!(column(&answers(&with_unset_clock, "EVERY minute count"), "count"), json!([1, 1, 1, 0, 0, 1]));
}

#[test]
fn a_files_row_from_the_future_is_in_no_answer_and_is_counted() {
    let folder = Folder::new();
    folder
        .write("log.csv", "at,watts\n2024-01-01 00:00:30,1\n2099-01-01 00:00:00,2\n2024-01-01 00:01:30,4\n");
    let outcome = start(&folder, "EVERY minute the sum of watts FROM file log.csv", &[]).wait();
    let rows = outcome.succeeded().said("1 row had a time in the future").json_lines();
    assert_eq!(column(&rows, "watts_sum"), json!([1, 4]));
}
