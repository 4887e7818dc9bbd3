use std::ops::Range;

use serde_json::json;

use super::{FIELDS, copy_state, printing, readings, receiving, send, writing};
use crate::harness::{Database, Folder, Reading, System, column, wait_until};
use crate::kafka::Topic;

#[test]
fn rows_that_are_read_again_from_kafka_replace_themselves() {
    let (database, topic) = (Database::shared(System::Cassandra, "reread"), Topic::new("for-cassandra", 3));
    // Each reading is there twice.
    let publish = |numbers| {
        let lines = readings(numbers).into_iter().map(|it| format!("{}|{}\n", it.id, it.json()).repeat(2));
        topic.publish(&["-K|"], &lines.collect::<String>());
    };
    let folder = Folder::with_topology(&format!(
        "sources: {{ in: {{ kafka: {{ {} }}, {FIELDS} }} }}\n\
         nodes: {{ bare: {{ from: in, use: select, with: {{ keep: [id, n] }} }} }}\n\
         sinks: {{ timed: {{ from: in, {} }}, untimed: {{ from: bare, {} }} }}",
        topic.address(),
        database.connector("timed", ""),
        database.connector("untimed", "")
    ));
    // Each key's newest reading comes after its others, so with those all are in.
    let run = |state: &str, numbers: Range<i64>| {
        publish(numbers.clone());
        let mut run = folder.start(&["--state", state]);
        while run.said_so_far().matches("is writing to").count() < 2 {
            run.await_said("is writing to");
        }
        let has_newest =
            |table| database.numbers(table).iter().filter(|n| **n >= numbers.end - 3).count() >= 6;
        wait_until("all are in", || has_newest("timed") && has_newest("untimed"));
        run.stop().succeeded();
    };
    run("state", 0..21);
    copy_state(&folder);
    run("state", 21..120);
    run("older", 120..150);
    for table in ["timed", "untimed"] {
        assert_eq!(database.numbers(table), Vec::from_iter((0..300).map(|n| n / 2)), "{table}");
    }
}

#[test]
fn the_newest_row_replaces_the_whole_of_an_older_one() {
    let database = Database::shared(System::Cassandra, "newest");
    database.run("CREATE TABLE newest.latest (id bigint PRIMARY KEY, n bigint, value double)");
    // The rows of a key are under way together, and its last has no value.
    let rows = (0..3000).map(|n| json!({ "id": n / 10, "n": n, "value": (n % 10 < 9).then_some(1.5) }));
    writing(
        "fields: { id: int, n: int, value: float }",
        &database.connector("latest", ""),
        &Vec::from_iter(rows),
    )
    .run(&[])
    .succeeded();
    assert_eq!(database.numbers("latest"), Vec::from_iter((0..300).map(|id| id * 10 + 9)));
    assert_eq!(database.run("SELECT count(value) FROM newest.latest"), json!([[0]]));
}

#[test]
fn a_value_or_a_key_that_does_not_fit_is_its_rows_fault() {
    let database = Database::shared(System::Cassandra, "unfit");
    database.run("CREATE TABLE unfit.readings (id text PRIMARY KEY, n int, day date, tags set<text>)");
    let rows = [
        json!({ "id": "a", "n": "does not exist" }),
        json!({ "id": "b", "n": "99999999999" }),
        json!({ "id": "c", "n": "3", "day": "soon" }),
        json!({ "id": "d", "n": "4", "tags": "none" }),
        json!({ "id": "", "n": "5" }),
        json!({ "id": "x".repeat(70_000), "n": "6" }),
        json!({ "id": "e", "n": "7", "day": "2024-01-01" }),
    ];
    let fields = "fields: { id: text, n: text, day: text, tags: text }";
    let outcome = writing(fields, &database.connector("readings", ""), &rows)
        .run(&[])
        .succeeded()
        .said("Unable to make int");
    assert_eq!(column(&outcome.json_lines(), "n"), column(&rows[..6], "n"));
    assert_eq!(database.numbers("readings"), [7]);
}

#[test]
fn rows_wait_while_a_column_is_gone() {
    let database = Database::shared(System::Cassandra, "altered");
    database.create("readings", &[]);
    let folder = receiving(FIELDS, &database.connector("readings", ""));
    let mut run = folder.start(&[]);
    let port = run.listening_port();
    send(port, readings(0..5).iter().map(Reading::json));
    wait_until("the first rows are in", || database.numbers("readings").len() == 5);
    database.run("ALTER TABLE altered.readings DROP value");
    send(port, readings(5..9).iter().map(Reading::json));
    run.await_said("keeps trying");
    database.run("ALTER TABLE altered.readings ADD value double");
    wait_until("all are in", || database.numbers("readings").len() == 9);
    assert_eq!(run.stop().succeeded().stdout, "");
}

#[test]
fn a_data_centre_must_be_one_of_the_clusters() {
    let database = Database::shared(System::Cassandra, "local");
    database.create("readings", &readings(0..3));
    let reading = |name: &str| {
        printing(&format!("{}, {FIELDS}", database.connector("readings", &format!("datacenter: {name}"))))
            .run(&[])
    };
    assert_eq!(reading("datacenter1").succeeded().json_lines().len(), 3);
    reading("datacenter2")
        .exited_with(1)
        .said("there is no data centre `datacenter2`. Did you mean `datacenter1`?");
}
