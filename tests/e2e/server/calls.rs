//! Request and reply.

use serde_json::json;

use super::{COUNTING, send};
use crate::harness::{Server, column, wait_until};

const WORDS: &str = "
sources:
  asked: { call: true, fields: { id: text, line: text, n: { type: int, default: 0 } }, key: id }
nodes:
  words: { from: asked, use: split, with: { field: line, as: word } }
  seen: { from: words, use: count, parallelism: 3 }
  shown: { from: seen, use: select, with: { keep: [word, count] } }
sinks:
  answer: { from: shown, reply: true }
";

#[test]
fn each_caller_gets_all_that_their_own_row_causes() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("a", WORDS).succeeded();
    let call = |body| admin.api("POST /api/topologies/me/a/call", body);
    std::thread::scope(|scope| {
        for id in ["p", "q", "r", "s"] {
            scope.spawn(move || {
                for turn in 0..25 {
                    let reply = call(json!({ "id": id, "line": format!("{id} {turn}") })).json();
                    assert_eq!(reply["rows"], json!([{ "word": id, "count": 2 * turn + 1 }, { "word": turn.to_string(), "count": 2 * turn + 2 }]));
                }
            });
        }
        admin.contextor("rebalance a -e seen=2").succeeded();
    });
    assert_eq!(call(json!({ "id": "p", "line": "" })).json()["rows"], json!([]));
    call(json!([{ "id": "p", "line": "a" }, { "id": "p", "n": "many" }])).refused(422, "row 2 was rejected");
    admin.contextor("call a {").exited_with(2).said("rejected");
    server.install("fickle");
    admin
        .submit(
            "b",
            &WORDS
                .replace(
                    "use: split, with: { field: line, as: word }",
                    "use: fickle, with: { flaw: refuses-all }",
                )
                .replace("word, ", ""),
        )
        .succeeded();
    admin.contextor(r#"call b {"id":"p"}"#).exited_with(1).said("one failed meanwhile: not this one");

    server.stop();
    server.start_again();
    let reply = admin.contextor(r#"call a [{"id":"p","line":"a"},{"id":"t","line":"b"}]"#).succeeded();
    assert_eq!(column(&reply.json_lines(), "count"), json!([51, 1]));
    admin.contextor("pause a").succeeded();
    call(json!({})).refused(409, "not running");
}

#[test]
fn a_call_sees_the_live_state_and_times_out_when_that_is_held_up() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("a", COUNTING).succeeded();
    admin.contextor("call a {}").exited_with(1).said("takes no calls");
    admin.define("destination", "log", "file: out.jsonl").succeeded();
    let asked = COUNTING
        .replace("nodes:", "  asked: { call: true, fields: { id: text, n: int }, key: id }\nnodes:")
        .replace("from: rows", "from: [rows, asked]")
        .replace("file: out.jsonl", "destination: log");
    admin.submit("a", &asked).exited_with(2).said("no sink has `reply: true`");
    admin.submit("a", &(asked + "  answer: { from: seen, reply: true }")).succeeded();
    let port = server.port_of("rows");
    send(port, 0..70);
    admin.await_rows("out.jsonl", 70);
    assert_eq!(
        admin.contextor(r#"call a {"id":"k1"}"#).json_lines(),
        [json!({ "id": "k1", "n": null, "count": 11 })]
    );

    admin.contextor("destination stop log").succeeded();
    wait_until("the queues are full", || {
        admin.contextor(r#"call a {"id":"k1"} --timeout 200ms"#).stderr.contains("no reply came within 0.2 s")
    });
}
