//! The past, and then the live stream.

use std::ops::Range;

use serde_json::{Value, json};

use crate::databases::{FIELDS, START, readings, sorted_numbers};
use crate::harness::{Database, Folder, Live, Reading, Service, System, column, post, wait_until};

fn listening(history: &str, rest: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ http: {{ listen: 0 }}, {FIELDS}, history: {{ {history} }} }} }}\n{rest}"
    ))
}

const PRINTING: &str = "sinks: { out: { from: in, file: '-', format: json } }";

#[track_caller]
fn send(port: u16, readings: &[Reading]) {
    assert!(
        post(port, &Value::from_iter(readings.iter().map(Reading::json)).to_string())
            .is_some_and(|it| it / 100 == 2)
    );
}

fn of_one_device(numbers: Range<i64>) -> Vec<Reading> {
    numbers.map(|n| Reading { id: "a", at: START + n * 1000, value: Some(n as f64), n }).collect()
}

fn take(run: &mut Live, count: usize) -> Vec<Value> {
    (0..count).map(|_| run.row()).collect()
}

fn as_lines(readings: &[Reading]) -> String {
    readings.iter().map(|reading| format!("{}\n", reading.json())).collect()
}

#[test]
fn live_rows_that_come_while_the_store_is_down_follow_its_rows_once_each() {
    for (system, options) in
        [(System::Postgres, &["--no-state"][..]), (System::Influx, &["--state", "state"])]
    {
        let service = Service::start(system.service().unwrap(), &[]);
        let database = Database::on(system, Some(&service), "seam");
        database.create("readings", &of_one_device(1..101));
        service.stop();
        let folder = listening(&database.connector("readings", ""), PRINTING);
        let mut run = folder.start(options);
        let port = run.listening_port();
        (95..=110).for_each(|n| send(port, &of_one_device(n..n + 1)));
        run.await_said("`in.history` cannot reach");
        service.start_again();
        assert_eq!(column(&take(&mut run, 110), "n"), Value::from_iter(1..=110));
        assert_eq!(
            run.stop().succeeded().said("6 rows came live that the history had given already").stdout,
            ""
        );
    }
}

#[test]
fn windows_count_each_row_once_across_the_seam_with_buckets_or_without() {
    let counting = |functions: &str| {
        format!(
            "nodes: {{ sums: {{ from: in, window: {{ size: 1m, idle: 1h }}, use: aggregate, with: {{ field: n, functions: [{functions}] }} }} }}\n\
             sinks: {{ out: {{ from: sums, file: '-', format: json }} }}"
        )
    };
    for system in System::ALL {
        let database = Database::shared(system, "windowed");
        // The store has lacked `c` for a long time, and its queue has all the rest.
        let is_stored = |it: &&Reading| it.n < if it.id == "c" { 1000 } else { 2900 };
        let all = readings(0..3600);
        database.create("readings", &all.iter().filter(is_stored).cloned().collect::<Vec<_>>());
        for functions in ["count, sum", "count, sum, std"] {
            let folder = listening(&database.connector("readings", ""), &counting(functions));
            assert_eq!(folder.check(&[]).stdout.contains("pushdown:"), !functions.contains("std"));
            let mut run = folder.start(&["--no-state"]);
            let port = run.listening_port();
            send(port, &all[500..]);
            run.await_said("goes on live");
            let rows = run.stop().succeeded().json_lines();
            assert_eq!(column(&rows, "n_count"), json!(vec![60; 60]), "{system:?} {functions}");
            assert_eq!(
                rows.iter().map(|row| row["n_sum"].as_i64().unwrap()).sum::<i64>(),
                (0..3600).sum::<i64>()
            );
        }
    }
}

#[test]
fn an_old_live_row_that_the_store_lacks_goes_on() {
    let database = Database::shared(System::Sqlite, "");
    let all = of_one_device(0..601);
    let is_stored = |it: &&Reading| !(100..220).contains(&it.n) && it.n != 600;
    database.create("readings", &all.iter().filter(is_stored).cloned().collect::<Vec<_>>());
    let folder = listening(&database.connector("readings", ""), PRINTING);
    let mut run = folder.start(&[]);
    let port = run.listening_port();
    send(port, &all[50..]);
    assert_eq!(sorted_numbers(&take(&mut run, 601)), Vec::from_iter(0..601));
    assert_eq!(run.stop().succeeded().stdout, "");

    // The store has no bucket for the minute from row 120 on, and none of the minute before for the rows from 100 on.
    let counting = "nodes: { sums: { from: in, window: { size: 1m, lateness: 1h, idle: 1h }, use: aggregate, with: { field: n, functions: [count] } } }\n\
                    sinks: { out: { from: sums, file: '-', format: json } }";
    let folder = listening(&database.connector("readings", ""), counting);
    folder.check(&[]).printed("pushdown:");
    let mut run = folder.start(&["--no-state"]);
    let port = run.listening_port();
    send(port, &[&all[50..180], &all[220..600]].concat());
    run.await_said("goes on live");
    let counts = column(&run.stop().succeeded().json_lines(), "n_count");
    assert_eq!(counts, json!([60, 60, 60, 20, 60, 60, 60, 60, 60, 60]));
}

#[test]
fn a_row_that_reaches_the_store_after_the_history_was_read_comes_once() {
    for system in [System::Sqlite, System::Postgres, System::Influx] {
        let (database, all) = (Database::shared(system, "straggling"), of_one_device(0..15));
        database.create("readings", &all[1..10]);
        let folder = listening(&database.connector("readings", ""), PRINTING);
        let mut run = folder.start(&[]);
        let port = run.listening_port();
        send(port, &all[12..13]);
        assert_eq!(column(&take(&mut run, 10), "n"), json!([1, 2, 3, 4, 5, 6, 7, 8, 9, 12]));
        database.add("readings", &[&all[..1], &all[10..14]].concat());
        assert_eq!(column(&take(&mut run, 4), "n"), json!([0, 10, 11, 13]), "{system:?}");
        send(port, &all[13..]);
        assert_eq!(run.row()["n"], 14);
        assert_eq!(run.stop().succeeded().stdout, "");
    }
}

#[test]
fn warming_up_trains_a_detector_and_raises_no_old_alarm() {
    let detecting = "nodes:\n  drift: { from: in, use: cusum, with: { field: value, target: 0, tolerance: 0, threshold: 10 } }\n  \
                     alarms: { from: drift, use: filter, with: { where: cusum <> 0 } }\n\
                     sinks: { out: { from: alarms, file: '-', format: json }, bad: { from: in.rejects, file: bad.jsonl } }";
    let reading = |n, value| Reading { value: Some(value), ..of_one_device(n..n + 1).remove(0) };
    for (warm_up, alarms) in [(true, json!([4])), (false, json!([1, 4]))] {
        let folder = listening(&format!("file: past.jsonl, warm_up: {warm_up}"), detecting);
        folder.write(
            "past.jsonl",
            as_lines(&[reading(1, 50.0), reading(2, 4.0), reading(3, 4.0)]) + "broken\n",
        );
        let mut run = folder.start(&[]);
        let port = run.listening_port();
        send(port, &[reading(4, 4.0)]);
        run.await_said("goes on live");
        let outcome = run.stop().succeeded();
        assert_eq!(column(&outcome.json_lines(), "n"), alarms);
        assert_eq!(outcome.stderr.contains("1 withheld"), warm_up);
        assert_eq!(column(&folder.json_lines("bad.jsonl"), "text"), json!(["broken"]));
    }
}

#[test]
fn only_the_last_part_is_read_under_the_names_that_the_history_has() {
    let recent =
        |n: i64| Reading { id: "a", at: crate::harness::now() - n * 3_600_000 + 60_000, value: None, n };
    let folder = listening(
        "file: past.csv, last: 2h, fields: { id: { type: text, from: Device }, timestamp: { type: time, from: ms } }",
        PRINTING,
    );
    let lines = [4, 3, 2, 1].map(|n| format!("a,{},1.5,{n}\n", recent(n).at));
    let mut run = folder.write("past.csv", format!("Device,ms,value,n\n{}", lines.concat())).start(&[]);
    run.await_said("goes on live");
    assert_eq!(column(&run.stop().succeeded().json_lines(), "n"), json!([2, 1]));
}

#[test]
fn a_history_goes_on_after_stops_and_crashes_and_is_read_only_once() {
    let database = Database::shared(System::Sqlite, "");
    let all = readings(0..40_100);
    database.create("readings", &all[..40_000]);
    let folder = listening(
        &database.connector("readings", ""),
        "sinks: { out: { from: in, file: out.jsonl, delivery: exactly-once } }",
    );
    let options = ["--state", "state", "--checkpoint-every", "5ms"];
    let written = || std::fs::read_to_string(folder.path("out.jsonl")).unwrap_or_default().lines().count();
    folder
        .run(&[&options[..], &["--stop-after", "1"]].concat())
        .succeeded()
        .said("has not been read to the end");
    let (before, mut run) = (written(), folder.start(&options));
    let port = run.listening_port();
    send(port, &all[39_900..39_950]);
    wait_until("more is written", || written() > before);
    run.kill();
    let mut run = folder.start(&options);
    run.listening_port();
    wait_until("the history is written", || written() >= 40_000);
    run.stop().succeeded();

    database.run("DROP TABLE readings");
    let mut run = folder.start(&options);
    let port = run.listening_port();
    send(port, &all[39_950..]);
    run.stop().succeeded();
    assert!(sorted_numbers(&folder.json_lines("out.jsonl")) == Vec::from_iter(0..40_100));
}

#[test]
fn a_topology_may_read_back_what_it_has_written() {
    let table = "sql: { url: 'sqlite:own.db', table: readings }";
    let folder = listening(
        &format!("{table}, warm_up: true"),
        &format!(
            "nodes: {{ seen: {{ from: in, use: count }} }}\nsinks: {{ keep: {{ from: in, {table} }}, out: {{ from: seen, file: '-', format: json }} }}"
        ),
    );
    for n in 1..=3 {
        let mut run = folder.start(&["--no-state"]);
        let port = run.listening_port();
        send(port, &of_one_device(n..n + 1));
        assert_eq!(run.row()["count"], n);
        run.stop().succeeded();
    }
}

#[test]
fn a_history_at_fault_fails_the_run_before_a_message_is_taken() {
    let database = Database::shared(System::Postgres, "faulty");
    let outcome = listening(&database.connector("readings", ""), PRINTING)
        .run(&["--no-state"])
        .exited_with(1)
        .said("its history")
        .said("does not exist");
    assert!(!outcome.stderr.contains("listening"), "{}", outcome.stderr);

    let folder = listening("file: past.csv", PRINTING);
    folder
        .write("past.csv", "id,value,n,timestamp\na,1,1,\n")
        .run(&[])
        .exited_with(1)
        .said("every row of its history was rejected");
}

#[test]
fn a_history_that_cannot_fit_is_refused() {
    let live = format!("http: {{ listen: 0 }}, {FIELDS}");
    for (source, message) in [
        (
            format!("file: past.csv, {FIELDS}, history: {{ file: past.csv }}"),
            "`history` is for a live source",
        ),
        (
            "http: { listen: 0 }, fields: { n: int }, history: { file: past.csv }".into(),
            "rows need a time of their own",
        ),
        (format!("{live}, history: {{ last: 1d }}"), "the history of source `in` needs one of"),
        (format!("{live}, history: {{ file: past.csv, follow: true }}"), "must come to an end"),
        (format!("{live}, history: {{ file: past.csv, lats: 1d }}"), "Did you mean `last`?"),
        (
            format!("{live}, history: {{ file: past.csv, fields: {{ n: text }} }}"),
            "`n` is text in the history, and int in the source",
        ),
        (
            format!("{live}, history: {{ file: past.csv, fields: {{ valeu: float }} }}"),
            "Did you mean `value`?",
        ),
    ] {
        let folder = Folder::with_topology(&format!("sources: {{ in: {{ {source} }} }}\n{PRINTING}"));
        folder
            .write("past.csv", "id,value,n,timestamp\na,1,1,2024-01-01\n")
            .check(&[])
            .exited_with(2)
            .said(message);
    }
}

#[test]
fn a_change_in_mid_history_lets_no_live_row_overtake_it() {
    let database = Database::shared(System::Sqlite, "");
    let all = of_one_device(0..60_020);
    database.create("readings", &all[..60_000]);
    let folder = listening(&format!("{}, overlap: 1m", database.connector("readings", "")), PRINTING);
    let mut run = folder.start(&["--watch", "--no-state"]);
    let port = run.listening_port();
    send(port, &all[59_950..]);
    // The output is not being read, so the history stands still.
    folder.write("topology.yaml", folder.read("topology.yaml").replace("overlap: 1m", "overlap: 2m"));
    wait_until("the swap has begun", || std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
    assert!(column(&take(&mut run, 60_020), "n") == Value::from_iter(0..60_020));
    assert_eq!(run.stop().succeeded().stdout, "");
}
