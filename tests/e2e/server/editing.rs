//! Checks, previews and examples, as the console uses them.

use std::process::Command;

use serde_json::{Value, json};

use super::{COUNTING, numbers, rows, send};
use crate::harness::{Client, Outcome, Server, Service, column, wait_until};

fn preview(client: &Client, draft: Value, stream: &str) -> Vec<Value> {
    let preview = client.api("POST /api/preview", draft).json();
    let found = preview["streams"].as_array().unwrap().iter().find(|it| it["name"] == stream);
    found.unwrap_or_else(|| panic!("{preview}"))["rows"].as_array().unwrap().clone()
}

#[test]
fn a_check_gives_the_fields_that_are_known_in_spite_of_errors_but_no_secret() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let check = |yaml: String| admin.api("POST /api/check", json!({ "yaml": yaml })).json();
    let checked = check(COUNTING.replace("use: count", "use: cusum"));
    assert_eq!(
        (column(checked["parts"].as_array().unwrap(), "name"), &checked["problems"][0]["line"]),
        (json!(["rows"]), &json!(5))
    );

    admin.api("PUT /api/secrets/A", json!({ "value": "hidden" })).done();
    let checked = check(COUNTING.replace("use: count", "use: count, with: { as: '${secret.A}' }"));
    assert!(
        checked["problems"][0]["severity"] == "error" && !checked.to_string().contains("hidden"),
        "{checked}"
    );
}

#[test]
fn a_preview_shows_every_stream_and_writes_no_sink() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.upload("in.jsonl", rows(0..20));
    admin.upload("out.jsonl", "as it was");
    let yaml = COUNTING
        .replace("http: { listen: 0 }", "file: in.jsonl")
        .replace("use: count", "use: filter, with: { where: n > 17 }")
        + "  on: { from: rows, publish: on }";
    assert_eq!(numbers(&preview(&admin, json!({ "yaml": yaml }), "seen")), [18, 19]);
    assert_eq!(preview(&admin, json!({ "yaml": yaml }), "seen.rest").len(), 18);
    assert_eq!((admin.file("out.jsonl"), admin.get("/api/sources")), ("as it was".into(), json!([])));

    admin.contextor("files remove out.jsonl").succeeded();
    admin.submit("a", COUNTING).succeeded();
    send(server.port_of("rows"), 0..3);
    let renamed = COUNTING.replace("rows", "renamed");
    assert_eq!(
        numbers(&preview(&admin, json!({ "yaml": renamed, "topology": "admin/a" }), "seen")),
        [0, 1, 2]
    );
    assert_eq!(admin.await_rows("out.jsonl", 3).len(), 3);
}

#[test]
fn a_preview_leaves_messages_with_the_broker() {
    let (server, broker) = (Server::start(&[]), Service::shared("rabbitmq"));
    let url = format!("amqp://guest:guest@127.0.0.1:{}", broker.port);
    let amqp =
        |tool: &str, options: &[&str]| Outcome::of(Command::new(tool).args(["-u", &url]).args(options));
    amqp("amqp-declare-queue", &["-d", "-q", "hosted-preview"]).succeeded();
    amqp("amqp-publish", &["-r", "hosted-preview", "-b", &rows(4..5)]).succeeded();
    let yaml =
        COUNTING.replace("http: { listen: 0 }", &format!("amqp: {{ url: '{url}', queue: hosted-preview }}"));
    assert_eq!(numbers(&preview(&server.admin(), json!({ "yaml": yaml }), "seen")), [4]);
    wait_until("it is back in its queue", || {
        amqp("amqp-get", &["-q", "hosted-preview"]).stdout == rows(4..5)
    });
}

#[test]
fn every_example_that_is_offered_runs_on_a_server() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let examples = admin.get("/api/examples");
    assert!(examples.as_array().unwrap().len() > 10);
    for example in examples.as_array().unwrap() {
        let name = example["name"].as_str().unwrap();
        admin.api(&format!("POST /api/examples/{name}"), json!({})).done();
        admin.api("POST /api/topologies", json!({ "name": name, "yaml": example["yaml"] })).done();
        admin.await_state(name, if example["is_live"] == true { "running" } else { "finished" });
    }
    let yaml =
        admin.get("/api/topologies/me/comfort/text")["yaml"].as_str().unwrap().to_owned() + "# a comment";
    let stored =
        admin.api("PUT /api/topologies/me/comfort", json!({ "yaml": yaml, "leave_stopped": true })).json();
    assert_eq!([&stored["outcome"], &stored["revision"]], [&json!("stored, and not started"), &json!(2)]);
}

#[test]
fn a_sweep_reads_files_or_what_a_running_topology_has_collected() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let limited = COUNTING.replace("use: count", "use: filter, with: { where: 'n > ${least}' }");
    let sweep = |draft: &Value, name: &str, values: &str| {
        let asked =
            json!({ "draft": draft, "vary": [{ "name": name, "values": values }], "signals": "seen" });
        admin.api("POST /api/sweep", asked)
    };
    let signals = |draft: &Value| {
        column(sweep(draft, "least", "1,+,3").json()["outcome"]["trials"].as_array().unwrap(), "signals")
    };
    admin.upload("in.jsonl", rows(0..20));
    let of_file = json!({ "yaml": limited.replace("http: { listen: 0 }", "file: in.jsonl") });
    assert_eq!(signals(&of_file), json!([16, 18, null]));
    sweep(&of_file, "lest", "1").refused(422, "uses no variable `lest`");
    sweep(&of_file, "least", "1..501").refused(422, "limit of 500");
    let outside =
        json!({ "yaml": limited.replace("http: { listen: 0 }", "file: '${in}'"), "vars": { "least": "1" } });
    sweep(&outside, "in", "../../contextor.db").refused(422, "no setting can be run");

    sweep(&json!({ "yaml": limited }), "least", "1").refused(422, "cannot give the same rows");
    admin.submit("a", COUNTING).succeeded();
    send(server.port_of("rows"), 0..6);
    assert_eq!(signals(&json!({ "yaml": limited, "topology": "admin/a" })), json!([2, 4, null]));
    assert_eq!(admin.await_rows("out.jsonl", 6).len(), 6);
}
