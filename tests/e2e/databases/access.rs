use serde_json::json;

use super::{printing, writing};
use crate::harness::{Outcome, Service};

#[test]
fn tls_and_passwords_work_and_a_wrong_one_is_refused_at_once() {
    let cassandra = Service::start("cassandra", &["authenticator: PasswordAuthenticator"]);
    cassandra.run(
        "CREATE KEYSPACE guarded WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
    );
    let (postgres, influxdb) = (Service::shared("postgresql"), Service::shared("influxdb"));
    influxdb.order("secure run \"CREATE DATABASE guarded\"");
    for (service, connector, place) in [
        (postgres, "sql", "url: 'postgres://127.0.0.1:PORT/postgres', table: guarded"),
        (influxdb, "influxdb", "url: 'https://127.0.0.1:PORT', database: guarded, measurement: m"),
        (&cassandra, "cassandra", "nodes: '127.0.0.1:PORT', keyspace: guarded, table: t"),
    ] {
        let place = place.replace("PORT", &service.secure_port.to_string());
        let settings = |tls: &str| {
            format!(
                "{connector}: {{ {place}, username: {}, password: '${{env.PW}}', tls: {tls} }}",
                service.username
            )
        };
        let (trusting, fields) = (settings(&format!("{{ ca: '{}' }}", service.ca)), "fields: { n: int }");
        let run = |folder: crate::harness::Folder, password: &str| {
            let outcome =
                Outcome::of(folder.command(&["run", "topology.yaml", "--verbose"]).env("PW", password));
            assert!(!outcome.stderr.contains(password), "{}", outcome.stderr);
            outcome
        };
        run(writing(fields, &trusting, &[json!({ "n": 7 })]), &service.password).succeeded();
        run(printing(&format!("{trusting}, {fields}")), &service.password).succeeded().printed(r#"{"n":7}"#);
        run(printing(&format!("{trusting}, {fields}")), "wrong-one").exited_with(1);
        run(printing(&format!("{}, {fields}", settings("true"))), &service.password)
            .exited_with(1)
            .said("not trusted");
    }
}
