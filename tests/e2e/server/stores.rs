//! Databases, history and queries on a server.

use serde_json::{Value, json};

use crate::databases::{FIELDS, readings};
use crate::harness::{
    Client, Database, Live, Outcome, Reading, Server, System, column, now, post, wait_until,
};

fn send(port: u16, readings: &[Reading]) {
    assert_eq!(post(port, &Value::from_iter(readings.iter().map(Reading::json)).to_string()), Some(202));
}

fn ask(user: &Client, query: &str, options: &[&str]) -> Live {
    let mut command = user.command("query --server --format json");
    command.arg(query).args(options);
    Live::start(command)
}

#[test]
fn a_named_store_is_the_history_of_a_named_stream() {
    let (server, database) = (Server::start(&[]), Database::shared(System::Postgres, "hosted"));
    let (ada, all) = (server.user("ada", "editor"), readings(0..120));
    database.create("readings", &all[..100]);
    ada.define("source", "past", &format!("{{ {}, {FIELDS} }}", database.connector("readings", "")))
        .succeeded();
    ada.define("source", "posts", &format!("{{ http: {{ listen: 0 }}, {FIELDS} }}")).succeeded();
    let port = server.port_of("posts");
    ada.contextor("source stop past").succeeded();
    let topology = "sources: { in: { source: posts, history: { source: past } } }\nsinks: { out: { from: in, file: out.jsonl } }";
    ada.submit("joined", topology).succeeded();
    send(port, &all[90..]);
    wait_until("it says why it waits", || {
        ada.contextor("status joined").stdout.contains("cannot reach its history")
    });
    ada.contextor("source delete past").exited_with(1).said("is used by `joined`");

    // A change in mid-history loses nothing.
    ada.submit("joined", &topology.replace("sinks: {", "sinks: { copy: { from: in, file: copy.csv },"))
        .succeeded();
    ada.contextor("source start past").succeeded();
    assert_eq!(super::numbers(&ada.await_rows("out.jsonl", 120)), Vec::from_iter(0..120));
}

#[test]
fn a_query_finds_its_sources_by_what_they_read_and_ends_with_its_right_to_them() {
    let (server, database) = (Server::start(&[]), Database::shared(System::Influx, "team"));
    let (ada, bob) = (server.user("ada", "editor"), server.user("bob", "editor"));
    let reading = |ago: i64, value| Reading { id: "a", at: now() - ago, value: Some(value), n: 0 };
    database.create("readings", &[reading(600_000, 1.0), reading(5000, 2.0)]);
    ada.define("source", "past", &format!("{{ {}, {FIELDS} }}", database.connector("readings", "")))
        .succeeded();
    ada.define("source", "posts", &format!("{{ http: {{ listen: 0 }}, {FIELDS} }}")).succeeded();
    let port = server.port_of("posts");
    let query = "every 200ms sum of value of the last hour from influxdb database team series readings and streaming source ada/posts";
    ask(&bob, query, &[]).wait().exited_with(2).said("none of the sources that you can use");

    ["past", "posts"]
        .into_iter()
        .for_each(|name| _ = ada.contextor(&format!("source share {name} bob")).succeeded());
    ask(&bob, query, &["--explain"]).wait().succeeded().printed("source: ada/past");
    let mut run = ask(&bob, query, &[]);
    assert_eq!(run.row()["value_sum"], 3.0);
    send(port, &[reading(0, 4.0)]);
    assert_eq!(
        std::iter::repeat_with(|| run.row()["value_sum"].take()).find(|sum| *sum != 3.0).unwrap(),
        7.0
    );
    ada.confirming("source share posts bob --remove").succeeded();
    run.wait().exited_with(1);

    let alone =
        ask(&ada, "every 1m max value of the last hour by id from source past", &[]).wait().succeeded();
    assert_eq!(column(&alone.said("only one answer").json_lines(), "value_max"), json!([2.0]));
    ask(&ada, "every 1m max valeu from source past", &[])
        .wait()
        .exited_with(2)
        .said("Did you mean `value`?")
        .said("─────");
}

#[test]
fn a_database_is_held_to_the_allowed_endpoints_and_shows_no_secret() {
    let (server, database) = (Server::confined(&[]), Database::shared(System::Postgres, "fenced"));
    let (ada, table) = (server.user("ada", "editor"), database.connector("readings", ""));
    let with_history = |history: &str| {
        format!(
            "sources: {{ a: {{ simulate: {{ rate: 1 }}, time: timestamp, history: {{ {history} }} }} }}\nsinks: {{ b: {{ from: a, file: b.csv }} }}"
        )
    };
    ada.submit("a", &with_history(&table)).exited_with(2).said("allow");
    ask(&ada, "every 1m max value from postgres table t", &["--postgres", &database.address()])
        .wait()
        .exited_with(2)
        .said("allow");
    ask(&ada, "every 1m max value from file ../../x.csv", &[])
        .wait()
        .exited_with(2)
        .said("leads out of the workspace");

    Outcome::of(
        ada.command("secret set word")
            .stdin(std::fs::File::open(server.folder.write("word", "sesame").path("word")).unwrap()),
    )
    .succeeded();
    for history in [
        "sql: { url: r.db, query: 'SELECT ''${secret.word}'' AS id' }",
        "sql: { url: 'sqlite:${secret.word}', table: t }",
        "sql: { url: r.db, table: t }, fields: { id: { type: text, default: '${secret.word}' } }",
    ] {
        assert!(
            !ada.submit("a", &with_history(history))
                .exited_with(2)
                .said("a secret cannot")
                .stderr
                .contains("sesame")
        );
    }
}

#[test]
fn trying_a_database_shows_its_fields_and_makes_no_table() {
    let (server, database) = (Server::start(&[]), Database::shared(System::Postgres, "tried"));
    let ada = server.user("ada", "editor");
    database.create("readings", &readings(1..3));
    let trial = |kind: &str, table: &str| {
        ada.api(&format!("POST /api/{kind}/test"), json!({ "yaml": database.connector(table, "") })).json()
    };
    assert_eq!(
        trial("sources", "readings")["rows"],
        Value::from_iter(readings(1..3).iter().map(Reading::json))
    );
    assert_eq!(trial("destinations", "new")["is_reached"], true);
    assert_eq!(database.run("SELECT to_regclass('tried.new')"), json!([[null]]));
}

#[test]
fn a_query_leaves_the_messages_that_wait_for_a_first_topology() {
    let server = Server::start(&[]);
    let ada = server.user("ada", "editor");
    ada.define("source", "posts", &format!("{{ http: {{ listen: 0 }}, {FIELDS} }}")).succeeded();
    send(
        server.port_of("posts"),
        &[0, 1, 2].map(|n| Reading { id: "a", at: now() - 5000 + n, value: Some(1.0), n }),
    );
    for _ in 0..2 {
        let query = "every 1m sum of value of the last hour from streaming source posts";
        let rows = ask(&ada, query, &["--once"]).wait().succeeded().json_lines();
        assert_eq!(column(&rows, "value_sum"), json!([3.0]));
    }
    ada.submit("first", "sources: { in: { source: posts } }\nsinks: { out: { from: in, file: out.jsonl } }")
        .succeeded();
    assert_eq!(super::numbers(&ada.await_rows("out.jsonl", 3)), [0, 1, 2]);
}

#[test]
fn a_query_reads_a_named_streams_past_from_its_spool_and_marks_what_reaches_further_back() {
    let server = Server::start(&[]);
    let ada = server.user("ada", "editor");
    ada.define("source", "posts", &format!("{{ http: {{ listen: 0 }}, {FIELDS} }}")).succeeded();
    ada.submit("first", "sources: { in: { source: posts } }\nsinks: { out: { from: in, file: out.jsonl } }")
        .succeeded();
    send(
        server.port_of("posts"),
        &[0, 1, 2].map(|n| Reading { id: "a", at: now() + n, value: Some(1.0), n }),
    );
    ada.await_rows("out.jsonl", 3);

    let query = "every 1m sum of value of the last 5 minutes from streaming source posts";
    let rows = ask(&ada, query, &["--once"]).wait().succeeded().said("is partial").json_lines();
    assert_eq!((column(&rows, "value_sum"), column(&rows, "partial")), (json!([3.0]), json!([true])));
    let short = "every 1m count of the last 100ms from streaming source posts";
    let rows = ask(&ada, short, &["--once"]).wait().succeeded().json_lines();
    assert_eq!((&rows[0]["count"], rows[0].get("partial")), (&json!(0), None));
}
