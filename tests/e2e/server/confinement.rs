//! What a hosted topology can reach: its owner's workspace and secrets, and the allowed endpoints.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{COUNTING, mqtt, publish};
use crate::harness::{Server, Service, wait_until};

/// With `PATH` wherever a topology can name a file.
const WAYS_TO_A_FILE: [&str; 10] = [
    "{ sources: { a: { file: 'PATH' } }, sinks: { b: { from: a, file: out.csv } } }",
    "{ sources: { a: { simulate: { rows: 1 } } }, sinks: { b: { from: a, file: 'PATH' } } }",
    "{ include: ['PATH'], sources: { a: { simulate: { rows: 1 } } }, sinks: { b: { from: a, file: out.csv } } }",
    "{ plugins: ['PATH'], sources: { a: { simulate: { rows: 1 } } }, sinks: { b: { from: a, file: out.csv } } }",
    "{ sources: { a: { simulate: { rows: 1 } } }, nodes: { n: { from: a, use: 'PATH' } }, sinks: { b: { from: n, file: out.csv } } }",
    "{ sources: { a: { simulate: { rows: 1 } } }, nodes: { n: { from: a, use: lookup, with: { file: 'PATH', on: id } } }, sinks: { b: { from: n, file: out.csv } } }",
    "{ sources: { a: { mqtt: { url: localhost, topic: a, tls: { ca: 'PATH' } }, fields: { n: int } } }, sinks: { b: { from: a, file: out.csv } } }",
    "{ sources: { a: { sql: { url: 'sqlite:PATH', table: t } } }, sinks: { b: { from: a, file: out.csv } } }",
    "{ sources: { a: { simulate: { rows: 1 } } }, sinks: { b: { from: a, sql: { url: 'PATH', table: t } } } }",
    "{ sources: { a: { simulate: { rate: 1 }, time: timestamp, history: { file: 'PATH' } } }, sinks: { b: { from: a, file: out.csv } } }",
];

#[test]
fn no_path_leads_out_of_the_workspace() {
    let server = Server::start(&[]);
    let (ada, outside) = (server.user("ada", "editor"), server.folder.path("outside/private.yaml"));
    server.folder.write("outside/private.yaml", "id\nprivate words\n");
    let workspace = server.workspace_of("ada");
    std::fs::create_dir(workspace.join("deep")).unwrap();
    symlink(&outside, workspace.join("link.yaml")).unwrap();
    symlink(outside.parent().unwrap(), workspace.join("deep/folder")).unwrap();
    symlink(outside.with_file_name("new.yaml"), workspace.join("dangling.yaml")).unwrap();

    let up = "../../../../outside/private.yaml";
    let paths = [
        outside.to_str().unwrap(),
        up,
        &format!("deep/../{up}"),
        "link.yaml",
        "deep/folder/private.yaml",
        "dangling.yaml",
        "*/*/*.yaml",
        ".*/.*/.*/.*/outside/*.yaml",
    ];
    for (path, topology) in paths.iter().flat_map(|path| WAYS_TO_A_FILE.map(|way| (path, way))) {
        for (yaml, vars) in [
            (topology.replace("PATH", path), json!({})),
            (topology.replace("PATH", "${it}"), json!({ "it": path })),
        ] {
            let answer = ada.api("POST /api/topologies", json!({ "name": "a", "yaml": yaml, "vars": vars }));
            answer.refused(
                422,
                if path.starts_with(".*") { "begins with a dot" } else { "leads out of the workspace" },
            );
            assert!(!answer.body.contains("private words"));
        }
    }
    for path in paths {
        ada.define("source", "a", &format!("file: '{path}'")).exited_with(2).said("workspace");
        ada.upload("flows/outer.yaml", format!("include: ['../{path}']"));
        if !path.starts_with('/') {
            ada.submit("a", &WAYS_TO_A_FILE[2].replace("PATH", "flows/outer.yaml"))
                .exited_with(2)
                .said("flows/outer.yaml:1")
                .said("workspace");
        }
        ada.raw("DELETE /api/files/me/flows/outer.yaml", b"").done();
        for method in ["GET", "PUT", "DELETE"] {
            ada.raw(&format!("{method} /api/files/me/{}", path.replace('/', "%2F")), b"x")
                .refused(422, "workspace");
        }
    }
    assert_eq!(server.folder.read("outside/private.yaml"), "id\nprivate words\n");
    assert_eq!(outside.parent().unwrap().read_dir().unwrap().count(), 1);

    ada.upload("flows/outer.yaml", "sources: { a: { file: ../in.csv } }");
    ada.submit("a", "{ include: flows/outer.yaml, sinks: { b: { from: a, file: out/b.csv } } }")
        .exited_with(2)
        .said("there is no file `in.csv`");
    server.folder.write("in.csv", "n\n1\n");
    ada.contextor("files put in.csv").succeeded();
    ada.contextor("submit topology.yaml --name a").succeeded();
    ada.await_state("a", "finished");
    ada.contextor("files get out/b.csv copy.csv").succeeded();
    assert_eq!(server.folder.read("copy.csv"), "n\n1\n");
}

#[test]
fn secrets_reach_only_connectors_and_the_environment_reaches_nothing() {
    let (server, broker) = (Server::start(&[]), Service::shared("mosquitto"));
    let (ada, bob) = (server.user("ada", "editor"), server.user("bob", "editor"));
    ada.upload("ca.pem", std::fs::read(&broker.ca).unwrap());
    let access =
        format!("username: {}, password: '${{secret.BROKER}}', tls: {{ ca: ca.pem }}", broker.username);
    let topology = COUNTING.replace(
        "http: { listen: 0 }",
        &format!("mqtt: {{ url: 'localhost:{}', topic: hosted/secret, {access} }}", broker.secure_port),
    );
    ada.submit("a", &topology.replace("secret.BROKER", "env.PRIVATE"))
        .exited_with(2)
        .said("cannot read the environment");
    ada.submit("a", &topology).exited_with(2).said("there is no secret `BROKER`");

    let store = |value: &str| ada.api("PUT /api/secrets/BROKER", json!({ "value": value })).done();
    store("a wrong password");
    bob.submit("a", &topology).exited_with(2).said("there is no secret `BROKER`");
    let strays = [
        ("use: count", "use: count, with: { as: 'a${secret.BROKER}' }"),
        ("out.jsonl", "'${secret.BROKER}'"),
        ("n: int", "n: { type: text, default: '${secret.BROKER}' }"),
        ("n: int", "'${secret.BROKER}': int"),
    ];
    for (old, new) in strays {
        let refusal =
            ada.submit("a", &topology.replace(old, new)).exited_with(2).said("a secret cannot stand here");
        assert!(!refusal.stderr.contains("a wrong password"));
    }
    ada.submit("a", &topology).succeeded();
    wait_until("it is refused", || ada.part("a", "rows")["connection"]["state"] == "down");
    store(&broker.password);
    ada.contextor("secret remove BROKER").exited_with(1).said("topology `a` uses that secret");
    ada.await_connected("a", "rows");
    publish(broker, "hosted/secret", 0..1);
    ada.await_rows("out.jsonl", 1);

    let shown = ["secrets", "topologies/me/a", "topologies/me/a/text", "topologies/me/a/logs"]
        .map(|path| ada.get(&format!("/api/{path}")).to_string());
    ada.submit("a", &topology.replace("${secret.BROKER}", "written out")).succeeded();
    ada.contextor("share a bob").succeeded();
    assert!(
        !bob.contextor("revisions ada/a 2")
            .succeeded()
            .printed("password: ***")
            .stdout
            .contains("written out")
    );
    assert!(!(shown.concat() + &server.stop().stderr).contains(&broker.password));
}

#[test]
fn a_topology_connects_only_where_an_admin_allows() {
    let (server, broker) = (Server::confined(&[]), Service::shared("mosquitto"));
    let (admin, ada, port) = (server.admin(), server.user("ada", "editor"), broker.port);
    let ends = [
        mqtt(broker, "a"),
        format!("kafka: {{ brokers: '127.0.0.1:{port}', topic: a }}"),
        format!("amqp: {{ url: 'amqp://127.0.0.1:{port}', queue: a }}"),
    ];
    let (refusal, webhook) =
        (format!("connect to 127.0.0.1:{port}"), format!("http: {{ url: 'http://127.0.0.1:{port}/' }}"));
    for end in &ends {
        admin.submit("a", &COUNTING.replace("http: { listen: 0 }", end)).exited_with(2).said(&refusal);
        ada.define("source", "a", &format!("{{ {end}, fields: {{ n: int }} }}"))
            .exited_with(2)
            .said(&refusal);
        ada.api("POST /api/sources/test", json!({ "yaml": end })).refused(422, &refusal);
    }
    for end in ends.iter().chain([&webhook]) {
        let topology = format!(
            "{{ sources: {{ a: {{ simulate: {{ rows: 1 }} }} }}, sinks: {{ b: {{ from: a, {end} }} }} }}"
        );
        ada.submit("a", &topology).exited_with(2).said(&refusal);
        ada.define("destination", "a", end).exited_with(2).said(&refusal);
        ada.api("POST /api/destinations/test", json!({ "yaml": end })).refused(422, &refusal);
    }
    ada.submit("a", COUNTING).exited_with(2).said("contextor endpoint allow listen:127.0.0.1:0");

    admin.contextor(&format!("endpoint allow localhost:{port}")).succeeded();
    let with_file = ends[1].replace("topic: a", "topic: a, properties: { ssl.crl.location: a.pem }");
    ada.submit("a", &COUNTING.replace("http: { listen: 0 }", &with_file))
        .exited_with(2)
        .said("cannot be set");
    ada.submit("a", &COUNTING.replace("http: { listen: 0 }", &mqtt(broker, "hosted/allowed"))).succeeded();
    ada.await_connected("a", "rows");
    admin.confirming(&format!("endpoint remove localhost:{port}")).succeeded();
    assert_eq!(
        (&ada.status("a")["state"], &ada.part("a", "rows")["connection"]["state"]),
        (&json!("failing"), &json!("down"))
    );
    admin.contextor("endpoint allow localhost:*").succeeded();
    ada.await_state("a", "running");
    ada.await_connected("a", "rows");
}
