//! PostgreSQL's URLs, TLS and poolers.

use std::net::TcpListener;

use serde_json::json;

use crate::databases::{printing, writing};
use crate::harness::{Folder, Outcome, Server, Service};

const SESSION: &str = "SELECT ssl, current_setting(''application_name'') AS name, current_setting(''work_mem'') AS memory \
                       FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

fn asking(url: &str, more: &str) -> Folder {
    printing(&format!(
        "sql: {{ url: '{url}', query: '{SESSION}', {more} }}, fields: {{ ssl: bool, name: text, memory: text }}"
    ))
}

fn with_password(folder: &Folder, password: &str) -> Outcome {
    Outcome::of(folder.command(&["run", "topology.yaml"]).env("PW", password))
}

#[test]
fn each_sslmode_means_what_it_does_to_libpq() {
    let postgres = Service::shared("postgresql");
    let (port, ca, stranger) = (postgres.port, &postgres.ca, &postgres.certificate);
    let url = |parameters: &str| format!("postgres://postgres@127.0.0.1:{port}/postgres?{parameters}");
    let misnamed = format!("host=elsewhere.invalid&hostaddr=127.0.0.1&sslrootcert={ca}");
    for (parameters, has_tls) in [
        ("", true),
        ("sslmode=disable", false),
        ("sslmode=allow", false),
        ("sslmode=prefer", true),
        ("sslmode=require&channel_binding=prefer", true),
        (&format!("sslmode=verify-ca&{misnamed}"), true),
        (&format!("sslmode=verify-full&sslrootcert={}", ca.replace('/', "%2F")), true),
    ] {
        assert_eq!(
            asking(&url(parameters), "").run(&[]).succeeded().json_lines()[0]["ssl"],
            has_tls,
            "{parameters}"
        );
    }
    for parameters in [
        "sslmode=verify-full",
        "sslrootcert=system",
        &format!("sslmode=verify-full&{misnamed}"),
        &format!("sslmode=require&sslrootcert={stranger}"),
    ] {
        asking(&url(parameters), "").run(&[]).exited_with(1).said("not trusted");
    }
    asking(&url(""), "tls: false").run(&[]).succeeded().printed(r#""ssl":false"#);
    // This user is admitted only with TLS.
    let folder = asking(&url("sslmode=allow&user=contextor"), "password: '${env.PW}'");
    with_password(&folder, &postgres.password).succeeded().printed(r#""ssl":true"#);
}

#[test]
fn a_url_may_have_several_hosts_a_client_certificate_and_options() {
    let (postgres, silent) = (Service::shared("postgresql"), TcpListener::bind("127.0.0.1:0").unwrap());
    postgres.run("CREATE DATABASE certified");
    let url = format!(
        "postgresql://contextor@{},{}/certified?connect_timeout=2&target_session_attrs=primary&application_name=my%20plant\
         &options=-c%20work_mem%3D7MB&sslcert=client.pem&sslkey=client.key",
        silent.local_addr().unwrap(),
        postgres.address
    );
    let folder = Folder::new();
    folder.write("inner/topology.yaml", asking(&url, "").read("topology.yaml"));
    folder.write("inner/client.pem", std::fs::read(&postgres.certificate).unwrap());
    folder.write("inner/client.key", std::fs::read(&postgres.key).unwrap());
    let rows = folder.contextor(&["run", "inner/topology.yaml"]).succeeded().json_lines();
    assert_eq!(rows, [json!({ "ssl": true, "name": "my plant", "memory": "7MB" })]);

    let folder = asking(&format!("{}?target_session_attrs=standby", url_of(postgres)), "");
    folder.start(&[]).await_said("it is not a standby");
}

fn url_of(service: &Service) -> String {
    format!("postgres://postgres@{}/postgres", service.address)
}

#[test]
fn a_server_holds_a_url_to_its_workspace_and_its_allowed_endpoints() {
    let (own, other) = (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (own, other) = (own.local_addr().unwrap(), other.local_addr().unwrap());
    let server = Server::confined(&["--allow", &own.to_string()]);
    let (ada, outside) = (server.user("ada", "editor"), server.folder.path("outside.pem"));
    for (url, objection) in [
        (format!("{own},{other}/d"), other.to_string()),
        (format!("{own}/d?port={}", other.port()), other.to_string()),
        (format!("{own}/d?sslrootcert={}", outside.display()), "leads out of the workspace".into()),
        (
            format!("{own}/d?sslmode=require&sslcert=..%2F..%2Fc.pem&sslkey=k"),
            "leads out of the workspace".into(),
        ),
        (format!("{own}/d?sslcert=c&sslkey=../k"), "leads out of the workspace".into()),
        (format!("{own}/d?ssl%72ootcert={}", outside.display()), "unknown parameter".into()),
    ] {
        let source = format!("sql: {{ url: 'postgres://{url}', table: t }}, fields: {{ n: int }}");
        let topology =
            format!("sources: {{ a: {{ {source} }} }}\nsinks: {{ b: {{ from: a, file: b.csv }} }}");
        ada.submit("a", &topology).exited_with(2).said(&objection);
    }
}

#[test]
fn behind_pgbouncer_rows_are_written_and_read_and_a_wrong_password_is_refused() {
    let pooler = Service::start("pgbouncer", &[]);
    pooler.run(
        "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN count AS int CHECK (VALUE > 0);
         CREATE TABLE t (n count, mood mood); GRANT ALL ON t TO contextor",
    );
    let url = url_of(&pooler);
    let table = |more: &str| {
        format!("sql: {{ url: '{url}', table: t, username: contextor, password: '${{env.PW}}', {more} }}")
    };
    let (fields, rows) =
        ("fields: { n: int, mood: text }", [1, -2, 3].map(|n| json!({ "n": n, "mood": "calm" })));
    let with_state = |folder: &Folder| {
        Outcome::of(folder.command(&["run", "topology.yaml", "--state", "state"]).env("PW", &pooler.password))
            .succeeded()
    };
    with_state(&writing(fields, &format!("{}, delivery: exactly-once", table("")), &rows))
        .printed("count_check");
    let reading = printing(&format!("{}, {fields}", table("cursor: n")));
    assert_eq!(with_state(&reading).json_lines(), [rows[0].clone(), rows[2].clone()]);

    with_password(&reading, "wrong").exited_with(1).said("authentication failed");
    asking(&format!("{url}?dbname=absent"), "").run(&[]).exited_with(1).said("no such database");
}
