mod polling;

use super::{FIELDS, START, printing, readings, sorted_numbers};
use crate::harness::{Database, Reading, Service, System, moment, now};

#[test]
fn several_pages_come_whole_in_order_of_time_and_a_stop_loses_no_place() {
    for system in System::ALL {
        let (database, all) = (Database::shared(system, "paged"), readings(0..12_001));
        database.create("readings", &all.iter().rev().cloned().collect::<Vec<_>>());
        let folder = printing(&format!("{}, {FIELDS}", database.connector("readings", "")));
        let mut rows = folder.run(&[]).succeeded().json_lines();
        assert!(rows.is_sorted_by_key(|row| moment(&row["timestamp"])), "{system:?}");
        rows.sort_by_key(|row| row["n"].as_i64());
        assert!(rows == all.iter().map(Reading::json).collect::<Vec<_>>(), "{system:?}");

        // A page ends among rows with one time.
        let first = folder.run(&["--state", "state", "--stop-after", "1"]).succeeded().json_lines();
        database.add("readings", &readings(12_001..12_010));
        let rest =
            folder.run(&["--state", "state"]).succeeded().said("`in` goes on from 2024-01-01T").json_lines();
        assert_eq!(sorted_numbers(&[first, rest].concat()), Vec::from_iter(0..12_010), "{system:?}");
        assert_eq!(folder.run(&["--state", "state"]).succeeded().stdout, "");
    }
}

#[test]
fn polling_finds_rows_that_are_stored_out_of_order_and_repeats_none() {
    for system in System::ALL {
        let (database, began) = (Database::shared(system, "polled"), now() - 60_000);
        let reading = |id, second: i64, n| Reading { id, at: began + second * 1000, value: Some(1.5), n };
        database.create("readings", &[reading("a", -99, 0), reading("a", 1, 1), reading("a", 9, 2)]);
        let settings = format!("poll: 20ms, since: '{}'", reading("", 0, 0).time());
        let folder = printing(&format!("{}, {FIELDS}", database.connector("readings", &settings)));
        let mut run = folder.start(&[]);
        assert_eq!([run.row()["n"].take(), run.row()["n"].take()], [1, 2], "{system:?}");
        // One from the future must not hide those after it.
        for reading in [reading("b", 9, 3), reading("b", 4, 4), reading("c", 1000, 5), reading("a", 58, 6)] {
            database.add("readings", std::slice::from_ref(&reading));
            assert_eq!(run.row(), reading.json(), "{system:?}");
        }
        assert_eq!(run.stop().succeeded().stdout, "");
    }
}

#[test]
fn what_is_missing_is_an_error_and_never_an_empty_answer() {
    for system in System::ALL {
        let database = Database::shared(system, "missing");
        database.create("readings", &readings(0..3));
        let whole = format!("{}, {FIELDS}", database.connector("readings", ""));
        let other_database = whole
            .replace(": missing", ": misisng")
            .replace("/postgres'", "/misisng'")
            .replace("readings.db", "misisng.db");
        for (source, name) in [
            (other_database, "misisng"),
            (format!("{}, {FIELDS}", database.connector("raedings", "")), "raedings"),
            (whole.replace("value:", "valeu:"), "no column `valeu`, but"),
        ] {
            let outcome = printing(&source).run(&[]).said(name);
            assert!(matches!(outcome.code, Some(1 | 2)) && outcome.stdout.is_empty(), "{outcome:?}");
        }
    }
}

#[test]
fn a_server_that_dies_in_mid_read_is_read_on_from_the_same_row() {
    for system in [System::Postgres, System::Influx] {
        let service = Service::start(system.service().unwrap(), &[]);
        let (database, count) = (Database::on(system, Some(&service), "dying"), 300_000);
        match system {
            System::Postgres => _ = database.run(&format!(
                "CREATE TABLE dying.readings AS SELECT n, to_timestamp(n / 3) AS timestamp FROM generate_series(0, {count} - 1) AS n"
            )),
            _ => database.write(&(0..count).map(|n| format!("readings,id={} n={n}i {}000000\n", n % 3, START + n / 3)).collect::<String>()),
        }
        let folder = printing(&format!(
            "{}, fields: {{ n: int, timestamp: time }}, time: timestamp",
            database.connector("readings", "")
        ));
        let mut run = folder.start(&[]);
        let first = run.row();
        service.kill();
        service.start_again();
        let rest = run.wait().succeeded().said("keeps trying").json_lines();
        assert!(sorted_numbers(&[vec![first], rest].concat()) == Vec::from_iter(0..count), "{system:?}");
    }
}

#[test]
fn cassandra_is_read_whatever_its_keys_and_types_are() {
    let database = Database::shared(System::Cassandra, "shapes");
    database.run("CREATE TABLE shapes.odd (u uuid PRIMARY KEY, at timeuuid, f float, d decimal, s smallint, l list<int>, sec bigint)");
    for (u, at, s) in
        [(1, "00000000-a839-11ee-8080-808080808080", 2), (2, "00000000-a838-11ee-8080-808080808080", 1)]
    {
        let id = format!("00000000-0000-4000-8000-00000000000{u}");
        database.run(&format!("INSERT INTO shapes.odd (u, at, f, d, s, l, sec) VALUES ({id}, {at}, 21.3, 0.10, {s}, [1, 2], 170000000{s})"));
    }
    for time in ["at", "sec"] {
        let fields =
            format!("fields: {{ s: int, u: text, f: float, d: float, l: text, {time}: time }}, time: {time}");
        let source = format!("{}, {fields}", database.connector("odd", "since: '2020-01-01'"));
        let rows = printing(&source).run(&[]).succeeded().stdout;
        let first = r#"{"s":1,"u":"00000000-0000-4000-8000-000000000002","f":21.3,"d":0.1,"l":"[1, 2]","#;
        assert!(rows.starts_with(first) && rows.lines().count() == 2, "{rows}");
    }
}
