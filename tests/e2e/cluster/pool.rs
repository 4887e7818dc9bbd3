//! Servers with `--cluster`. All on one Kafka are one pool, so each test has its own.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use super::{KEYS, QUICK, await_counted, await_rows, between, publish};
use crate::harness::{Client, Outcome, Server, Service, wait_until};
use crate::kafka::Topic;

pub fn server(kafka: &Service) -> Server {
    Server::start(&[&["--cluster", &kafka.address, "--partitions=4"], &QUICK[..]].concat())
}

/// Waits until every partition runs without lag, on so many servers, and gives their ports.
#[track_caller]
pub fn await_spread(client: &Client, path: &str, servers: usize) -> BTreeSet<u16> {
    let mut ports = BTreeSet::new();
    wait_until(&format!("{path} runs on {servers}"), || {
        let answer = client.raw(&format!("GET /api/topologies/{path}"), b"");
        let status: Value = serde_json::from_str(&answer.body).unwrap();
        let partitions = status["pool"]["partitions"].as_array().cloned().unwrap_or_default();
        let running = partitions.iter().filter(|it| it["state"] == "running" && it["lag"] == 0);
        let names =
            running.map(|it| it["server"].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap());
        let all: Vec<u16> = names.collect();
        ports = all.iter().copied().collect();
        all.len() == 6 && ports.len() == servers
    });
    ports
}

fn topics_of(kafka: &Service, name: &str) -> usize {
    let listed = Outcome::of(Command::new("kcat").args(["-b", &kafka.address, "-L"])).succeeded().stdout;
    listed.matches(&format!("\"contextor.{name}_")).count()
}

#[test]
fn a_topology_and_its_plugin_reach_every_server_and_obey_any() {
    let kafka = Service::start("kafka", &[]);
    let [from, to] = ["in", "out"].map(|name| Topic::on(&kafka, name, 2, &[]));
    let servers = [server(&kafka), server(&kafka)];
    let (ada, other) = (servers[0].user("ada", "editor"), servers[1].admin());
    let upload = |plugin: &str| {
        servers[0].folder.install(&[plugin]);
        ada.contextor(&format!("plugin upload extra/{plugin}.wasm")).succeeded();
    };
    let mut sent = 0;
    let mut check_more = || {
        publish(&from, sent..sent + 5 * KEYS);
        sent += 5 * KEYS;
        let rows = await_rows(&to, sent);
        rows.iter().for_each(|row| assert_eq!(row["average"], row["x"].as_f64().unwrap() / 2.0, "{row}"));
        rows[rows.len() - KEYS as usize..].to_vec()
    };

    upload("moving-average");
    let yaml = between("mean", &from, "use: moving-average, with: { field: x, count: 1000 }", &to);
    ada.submit("mean", &yaml).succeeded();
    await_spread(&other, "ada/mean", 2);
    check_more();
    other.contextor("status ada/mean").succeeded().printed("partition").printed("It runs on 2 servers");
    servers[1]
        .unsigned("POST /api/login", serde_json::json!({ "name": "ada", "password": "", "label": "test" }))
        .refused(401, "");

    // A server that comes later finds it all, and one that stands by takes the place of one that dies.
    let late = server(&kafka);
    await_spread(&late.admin(), "ada/mean", 3);
    other.contextor("rebalance ada/mean -n 1").succeeded().said("at most 1 server");
    let port = *await_spread(&ada, "ada/mean", 1).first().unwrap();
    check_more();
    let doomed = servers.iter().chain([&late]).find(|server| server.port == port).unwrap();
    doomed.kill();
    check_more();
    doomed.start_again();
    ada.contextor("rebalance mean -n 0").succeeded();
    await_spread(&other, "ada/mean", 3);

    upload("moving-average-2");
    for server in servers.iter().chain([&late]) {
        wait_until("it has the new plugin", || {
            server.admin().get("/api/topologies/ada/mean")["parts"].to_string().contains("\"seen\"")
        });
    }
    assert!(check_more().iter().all(|row| row["seen"] == 20));

    // The second server has no such plugin of its own.
    other.submit("ada/mean", &yaml.replace("1000", "2000")).succeeded();
    wait_until("the first server has the revision", || ada.status("mean")["revision"] == 2);
    other.submit("ada/mean", &yaml.replace("field: x", "field: n")).exited_with(1).said("does not fit");
    other
        .submit(
            "ada/mean",
            &between("mean", &from, "use: select, with: { keep: [id] }", &to).replace("work", "other"),
        )
        .exited_with(1)
        .said("does not fit");
    other.contextor("pause ada/mean").succeeded();
    ada.await_state("mean", "paused");
    ada.contextor("resume mean").succeeded();
    check_more();

    assert!(topics_of(&kafka, "mean") > 0);
    late.stop();
    other.confirming("delete ada/mean").succeeded();
    late.start_again();
    for server in servers.iter().chain([&late]) {
        wait_until("it is gone", || server.admin().get("/api/topologies") == serde_json::json!([]));
    }
    wait_until("its topics are gone", || topics_of(&kafka, "mean") == 0);
}

#[test]
fn says_what_cannot_be_shared_and_which_server_cannot_take_part() {
    let kafka = Service::start("kafka", &[]);
    let [from, to] = ["in", "out"].map(|name| Topic::on(&kafka, name, 2, &[]));
    let servers = [server(&kafka), server(&kafka)];
    let [one, other] = servers.each_ref().map(Server::admin);

    let local = "sources:\n  rows: { http: { listen: 0 }, fields: { n: int } }\nsinks:\n  out: { from: rows, file: a.csv }";
    one.submit("own", local).exited_with(2).said("cannot run on a cluster").said("--local");
    one.submit("own --local", local).succeeded();
    one.contextor("rebalance own -n 2").exited_with(2).said("on this server alone");

    let yaml =
        between("counted", &from, "use: count", &to).replace("topic: 'in'", "topic: '${secret.TOPIC}'");
    let set_secret =
        |client: &Client| client.api("PUT /api/secrets/TOPIC", serde_json::json!({ "value": "in" })).done();
    set_secret(&one);
    one.submit("counted", &yaml).succeeded();
    wait_until("the status names the other server", || {
        one.status("counted")["notes"]
            .to_string()
            .contains(&format!(":{}` does not take part", servers[1].port))
    });
    publish(&from, 0..100);
    await_counted(&to, 100);
    set_secret(&other);
    await_spread(&one, "me/counted", 2);
    assert_eq!(other.get("/api/topologies").as_array().unwrap().len(), 1);

    one.submit("counted --reset work", &yaml).exited_with(2).said("cannot reset");
    other.contextor("kill counted").exited_with(1).said("its state would be discarded");
    other.contextor("kill counted --confirm state:counted").succeeded();
    one.await_state("counted", "killed");
    one.contextor("resume counted").succeeded();
    wait_until("all is counted afresh", || to.rows().len() == 200);
    assert!(to.rows().iter().all(|row| row["count"] == row["n"].as_i64().unwrap() / KEYS + 1));
}
