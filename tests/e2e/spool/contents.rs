//! What is stored of a message, and what is made of it later.

use std::path::Path;

use super::*;
use crate::harness::{Outcome, Server, Service, request};

const KEY: &str = "sesame-0451";

fn reading_header(name: &str) -> String {
    format!("http: {{ listen: 0 }}, fields: {{ n: int, unit: {{ type: text, from: '$header[{name}]' }} }}")
}

fn post_with_headers(port: u16) {
    let headers = [&format!("X-Api-Key: {KEY}"), "X-Unit: kelvin", "X-Scale: rankine"];
    assert_eq!(request(port, "POST /", &headers, b"{\"n\": 1}").status, 202);
}

fn holds(path: &Path, text: &str) -> bool {
    match path.read_dir() {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)),
    }
}

#[test]
fn only_the_headers_that_are_read_are_stored_also_after_a_swap() {
    let topology = |name| {
        let source = reading_header(name);
        format!(
            "sources: {{ in: {{ {source} }} }}\nsinks: {{ out: {{ from: in, file: '-', format: json }} }}"
        )
    };
    let folder = Folder::with_topology(&topology("x-unit"));
    let mut run = folder.start(&["--state=state", "--record=tapes", "--watch"]);
    let port = run.listening_port();
    post_with_headers(port);
    assert_eq!(run.row()["unit"], "kelvin");
    assert!(!holds(&folder.path("state"), "rankine"));
    folder.write("topology.yaml", topology("X-Scale"));
    run.await_said("Swapped");
    post_with_headers(port);
    assert_eq!(run.row()["unit"], "rankine");
    run.stop().succeeded();
    for place in ["state/spools", "tapes"].map(|name| folder.path(name)) {
        assert!(holds(&place, "kelvin") && !holds(&place, KEY));
    }
}

#[test]
fn a_brokers_other_headers_are_not_stored() {
    let (mqtt, amqp) = (Service::shared("mosquitto").port, crate::amqp::BROKER.port);
    let folder = Folder::with_topology(&format!(
        "
sources:
  a: {{ mqtt: {{ url: 'mqtt://127.0.0.1:{mqtt}', topic: secretive }}, fields: &fields {{ unit: {{ type: text, from: '$header[unit]' }} }} }}
  b: {{ amqp: {{ url: 'amqp://127.0.0.1:{amqp}', queue: secretive }}, fields: *fields }}
sinks: {{ out: {{ from: [a, b], file: '-', format: json }} }}
"
    ));
    let mut run = folder.start(&["--state=state"]);
    (0..2).for_each(|_| _ = run.await_said_any(&["is subscribed", "is reading queue"]));
    let property = "-D publish user-property";
    for line in [
        format!(
            "mosquitto_pub -h 127.0.0.1 -p {mqtt} -q 1 -t secretive -m {{}} {property} unit kelvin {property} key {KEY}"
        ),
        format!(
            "amqp-publish --url amqp://127.0.0.1:{amqp} -r secretive -b {{}} -H unit:kelvin -H key:{KEY}"
        ),
    ] {
        Outcome::of(Command::new("env").args(line.split(' '))).succeeded();
        assert_eq!(run.row()["unit"], "kelvin");
    }
    assert!(holds(&folder.path("state/spools"), "kelvin") && !holds(&folder.path("state"), KEY));
}

#[test]
fn a_named_source_stores_the_headers_of_its_present_definition() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.define("source", "feed", &format!("{{ {} }}", reading_header("x-unit"))).succeeded();
    let (port, data) = (server.port_of("feed"), server.folder.path("data"));
    post_with_headers(port);
    assert!(holds(&data, "kelvin") && !holds(&data, "rankine"));
    admin.define("source", "feed", &format!("{{ {} }}", reading_header("x-scale"))).succeeded();
    post_with_headers(port);
    assert!(holds(&data, "rankine") && !holds(&data, KEY));
}

#[test]
fn relative_times_of_senml_are_the_same_from_the_spool_and_in_a_replay() {
    let folder =
        Folder::with_topology(&TOPOLOGY.replace("fields: { number: int, padding: text }", "format: senml"));
    let options = ["--state=state", "--checkpoint-every=1d"];
    let mut run = folder.start(&[&options[..], &["--record=tapes"]].concat());
    let (port, before) = (run.listening_port(), jiff::Timestamp::now());
    assert_eq!(post(port, r#"[{"n": "a", "t": -60, "v": 1}, {"n": "a", "v": 2}]"#), Some(202));
    let rows = [run.row(), run.row()];
    let [earlier, now] =
        rows.each_ref().map(|row| row["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert!([before, now, jiff::Timestamp::now()].is_sorted());
    assert_eq!(now.duration_since(earlier), jiff::SignedDuration::from_mins(1));
    run.kill();

    let mut run = folder.start(&options);
    assert_eq!([run.row(), run.row()], rows);
    run.stop().succeeded();
    assert_eq!(folder.run(&["--replay=tapes"]).succeeded().json_lines(), rows);
}

#[test]
fn a_spool_of_version_1_is_read_and_added_to() {
    let folder = Folder::with_topology(TOPOLOGY);
    let options = ["--state=state", "--checkpoint-every=1d"];
    let mut run = folder.start(&options);
    run.listening_port();
    run.kill();
    fs::write(&segments(&folder)[0], include_bytes!("version-1.spool")).unwrap();
    for number in 2..4 {
        let mut run = folder.start(&options);
        assert_eq!(post(run.listening_port(), &row(number, 0)), Some(202));
        (0..=number).for_each(|number| assert_eq!(run.row()["number"], number));
        run.kill();
    }
}
