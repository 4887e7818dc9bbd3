//! Whoever may edit a shared topology cannot get at its owner's secrets.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::{Server, Service, request};

const SECRET: &str = "only-for-the-broker";
const ONLY_THE_OWNER: &str = "only the owner may";

/// `FIRST` is the port of the broker that its owner trusts.
const ALERTING: &str = "
vars: { port: FIRST, least: 5 }
sources:
  rows: { http: { listen: 0, token: '${secret.KEY}', path: '/${secret.PATH}' }, fields: { id: text, n: int } }
nodes:
  high: { from: rows, use: filter, with: { where: 'n > ${least}' } }
sinks:
  out: { from: high, mqtt: { url: 'localhost:${port}', topic: editors, username: ada, password: '${secret.KEY}' } }
";

#[test]
fn an_editor_changes_all_but_where_a_secret_goes() {
    let (server, brokers) = (Server::start(&[]), [(); 2].map(|()| Service::stopped("mosquitto", &[])));
    let (ada, eve) = (server.user("ada", "editor"), server.user("eve", "editor"));
    let [first, second] = brokers.each_ref().map(|broker| broker.port.to_string());
    let alerting = ALERTING.replace("FIRST", &first);
    ada.api("PUT /api/secrets/KEY", json!({ "value": SECRET })).done();
    ada.api("PUT /api/secrets/OTHER", json!({ "value": SECRET })).done();
    ada.api("PUT /api/secrets/PATH", json!({ "value": "unlisted" })).done();
    ada.upload("client.key", SECRET);
    ada.upload("notes.txt", "vars: {}");
    let elsewhere =
        format!("mqtt: {{ url: 'localhost:{second}', topic: a, username: a, password: '${{secret.KEY}}' }}");
    ada.upload("more.yaml", format!("sinks: {{ more: {{ from: rows, {elsewhere} }} }}"));
    ada.submit("a", &alerting.replace(&first, &second)).succeeded();
    ada.submit("a", &alerting).succeeded();
    ada.contextor("share a eve --edit").succeeded();

    let listener = server.port_of("rows");
    request(
        listener,
        "POST /unlisted",
        &[&format!("Authorization: Bearer {SECRET}")],
        br#"{"n": "no number"}"#,
    );
    let rejected = eve.contextor("tap ada/a rows.rejects -n 1").succeeded().printed("${secret.PATH}");
    assert!(!rejected.stdout.contains("unlisted"));

    let edits = [
        alerting.replace(&first, &second),
        alerting.replace("topic: editors", "topic: '${secret.KEY}'"),
        alerting.replace("password: '${secret.KEY}'", "password: '${secret.OTHER}'"),
        alerting.replace("username: ada", &format!("username: ada, '${{key}}': 'localhost:{second}'")).replace("vars: {", "vars: { key: url,"),
        alerting.replace("n: int", "n: int, key: { type: text, from: '$header[x-key]' }"),
        alerting.replace("n: int }", &format!("n: int }}, history: {{ sql: {{ url: 'postgres://a:${{secret.KEY}}@localhost:{second}/a', table: t }} }}")),
        format!("{alerting}  more: {{ from: rows, {elsewhere} }}"),
        format!("{alerting}  more: {{ from: rows, file: more.yaml }}"),
        format!("{alerting}  more: {{ from: rows, file: '{{id}}' }}"),
        alerting.replace("sources:", "sources:\n  key: { file: client.key }"),
        alerting.replace("nodes:", "nodes:\n  key: { from: rows, use: lookup, with: { file: client.key, on: id } }"),
        alerting.replace("n: int", "n: int, key: { type: text, from: $topic }"),
        format!("{alerting}  more: {{ from: rows.rejects, file: more.csv }}"),
        format!("include: more.yaml{alerting}"),
        format!("include: notes.txt{alerting}"),
        alerting.replace("nodes:", &format!(
            "flows: {{ f: {{ nodes: {{ n: {{ from: input, use: count }} }}, sinks: {{ s: {{ from: n, {elsewhere} }} }} }} }}\nnodes:\n  used: {{ from: rows, use: f }}"
        )),
    ];
    let by_variable = (alerting.clone(), json!({ "port": second }));
    for (yaml, vars) in edits.map(|yaml| (yaml, json!({}))).into_iter().chain([by_variable]) {
        let draft = json!({ "yaml": yaml, "vars": vars, "topology": "ada/a" });
        let vary = json!([{ "name": "least", "values": "1" }]);
        let answers = [
            (eve.api("PUT /api/topologies/ada/a", json!({ "yaml": yaml, "vars": vars })), 422),
            (eve.api("POST /api/check", draft.clone()), 200),
            (eve.api("POST /api/preview", draft.clone()), 422),
            (eve.api("POST /api/sweep", json!({ "draft": draft, "vary": vary, "signals": "high" })), 422),
        ];
        for (answer, status) in answers {
            assert!(answer.status == status && answer.body.contains(ONLY_THE_OWNER), "{yaml}\n{answer:?}");
            assert!(!answer.body.contains(SECRET));
        }
    }
    // A sweep's later settings, an earlier revision, an admin, and a query, which has only its own user's secrets.
    let (draft, vary) = (
        json!({ "yaml": alerting.replace("http: { listen: 0, token: '${secret.KEY}', path: '/${secret.PATH}' }", "file: in.jsonl"), "topology": "ada/a" }),
        json!([{ "name": "port", "values": format!("{first},{second}") }]),
    );
    ada.upload("in.jsonl", super::rows(0..9));
    eve.api("POST /api/sweep", json!({ "draft": draft, "vary": vary, "signals": "high" }))
        .refused(200, ONLY_THE_OWNER);
    eve.contextor("rollback ada/a").exited_with(2).said(ONLY_THE_OWNER);
    server.admin().contextor("rollback ada/a").exited_with(2).said(ONLY_THE_OWNER);
    eve.api("POST /api/destinations/test", json!({ "yaml": elsewhere }))
        .refused(422, "there is no secret `KEY`");
    assert_eq!(ada.status("a")["revision"], 2);

    let harmless = alerting
        .replace("least: 5", "least: 7")
        .replace("  out:", "  pager:")
        .replace("n: int", "n: int, note: text");
    eve.submit("ada/a", &format!("{harmless}  log: {{ from: high, file: high.csv }}")).succeeded();
    // What the owner last saved can be brought back.
    let (without_sink, _) = alerting.split_once("  out:").unwrap();
    eve.submit("ada/a", &format!("{without_sink}  log: {{ from: high, file: '-' }}")).succeeded();
    eve.contextor("rollback ada/a 2").succeeded();
    ada.submit("a", &format!("include: more.yaml{}", alerting.replace("secret.KEY", "secret.OTHER")))
        .succeeded();
    ada.contextor("secret remove KEY").exited_with(1).said("topology `a` uses that secret");

    for (kind, rest) in [("source", "fields: { n: int }"), ("destination", "format: json")] {
        let definition = format!("{{ {elsewhere}, {rest} }}");
        ada.define(kind, "named", &definition).succeeded();
        ada.contextor(&format!("{kind} share named eve --edit")).succeeded();
        eve.define(kind, "ada/named", &definition.replace(&second, &first))
            .exited_with(2)
            .said(ONLY_THE_OWNER);
        eve.define(kind, "ada/named", &definition.replace("int", "float").replace("json", "csv")).succeeded();
    }
    eve.define("destination", "ada/named", "file: more.yaml").exited_with(2).said(ONLY_THE_OWNER);
}

#[test]
fn nobody_else_listens_in_place_of_a_source_that_has_a_secret() {
    let server = Server::start(&[]);
    let (ada, eve) = (server.user("ada", "editor"), server.user("eve", "editor"));
    // The test holds the port, so the source keeps trying for it.
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    let source = |http: &str| format!("{{ http: {{ {http} }}, fields: {{ n: int }} }}");
    let (hook, open) =
        (source(&format!("listen: {port}, path: '/${{secret.HOOK}}'")), source(&format!("listen: {port}")));
    let with =
        |sources: &str| format!("sources: {{ {sources} }}\nsinks: {{ out: {{ from: rows, file: '-' }} }}\n");
    let owners = with(&format!("rows: {hook}"));
    ada.api("PUT /api/secrets/HOOK", json!({ "value": SECRET })).done();
    ada.submit("a", &owners).succeeded();
    ada.submit("b", &with(&format!("rows: {}", source("listen: 0")))).succeeded();
    ada.define("source", "hook", &hook).succeeded();
    for item in ["share a", "share b", "source share hook"] {
        ada.contextor(&format!("{item} eve --edit")).succeeded();
    }

    let replaced = [
        with(&format!("rows: {open}")),
        with("rows: { simulate: { rate: 1 } }"),
        // The name would bring the spool with it.
        with(&format!("kept: {hook}, rows: {}", source("listen: 0"))),
    ];
    for yaml in replaced {
        eve.submit("ada/a", &yaml).exited_with(2).said("only the owner may remove or rename source `rows`");
        eve.api("POST /api/check", json!({ "yaml": yaml, "topology": "ada/a" })).refused(200, ONLY_THE_OWNER);
    }
    eve.define("source", "ada/hook", &open).exited_with(2).said(ONLY_THE_OWNER);
    let change =
        |yaml: &str, vars| eve.api("PUT /api/topologies/ada/a", json!({ "yaml": yaml, "vars": vars }));
    let by_variable = format!("vars: {{ fields: none }}\n{}", owners.replace("{ n: int }", "'${fields}'"));
    change(&by_variable, json!({ "fields": r#"{ p: { type: text, from: "\x24topic" } }"# }))
        .refused(422, ONLY_THE_OWNER);

    let only_ada = "only `ada` may listen on that port";
    for listen in [format!("{port}"), format!("{port}.0"), format!("'localhost:{port}'")] {
        let yaml = with(&format!("rows: {hook}, more: {}", source(&format!("listen: {listen}"))));
        change(&yaml, json!({})).refused(422, only_ada);
    }
    let by_variable = format!(
        "vars: {{ http: none }}\n{}",
        with(&format!("rows: {hook}, more: {{ http: '${{http}}', fields: {{ n: int }} }}"))
    );
    change(&by_variable, json!({ "http": format!("{{ listen: {port} }}") })).refused(422, only_ada);
    eve.submit("ada/a", &owners.replace("n: int", "n: float")).succeeded();

    eve.confirming("kill ada/a").succeeded();
    let listening = with(&format!("rows: {open}"));
    eve.submit("ada/b", &listening).exited_with(2).said(only_ada);
    eve.submit("own", &listening).exited_with(2).said(only_ada);
    eve.define("source", "own", &open).exited_with(2).said(only_ada);
    eve.api("POST /api/preview", json!({ "yaml": listening })).refused(422, only_ada);
    eve.api("POST /api/sources/test", json!({ "yaml": open })).refused(422, only_ada);
    ada.submit("a", &listening).succeeded();
}
