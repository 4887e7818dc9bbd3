//! What every sink must do, inline and as a server's named destination: hold its rows through an outage, a restart and
//! the loss of its rights, and set aside one bad row and no other.

mod brokers;
mod databases;
mod others;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Folder, Live, Server, post, wait_until};

/// The rows of the hosted topology have numbers from here on.
const HOSTED: i64 = 1000;

const SOURCE: &str =
    "sources: { rows: { http: { listen: 0 }, fields: { id: text, n: int, note: text }, key: id } }";

/// An outside system. The test's two topologies write to it side by side, from one folder.
trait Destination {
    /// What stands under the sink's name. `SIDE` becomes `inline` or `named`.
    fn sink(&self, folder: &Path) -> String;

    /// The `n` of each row that it has.
    fn numbers(&mut self, folder: &Path) -> Vec<i64>;

    /// These two say false if it has no such thing as an outage, or as rights.
    fn set_reachable(&mut self, folder: &Path, is_reachable: bool) -> bool;
    fn set_permitted(&mut self, is_permitted: bool) -> bool;

    /// The `id` and `note` of a row that it will never take.
    fn bad_row(&self) -> Option<(Value, String)>;
}

struct Topologies {
    server: Server,
    workspace: PathBuf,
    /// For the inline run's state.
    home: Folder,
    inline: Option<Live>,
    ports: [u16; 2],
    sent: BTreeSet<i64>,
}

impl Topologies {
    fn start(destination: &impl Destination) -> Self {
        let server = Server::start(&["--checkpoint-every=200ms"]);
        server.admin().upload("empty", "");
        let workspace = server.workspace_of("admin");
        let sink = destination.sink(&workspace);
        let topology = |sink: &str| format!("{SOURCE}\nsinks: {{ out: {{ from: rows, {sink} }} }}");
        std::fs::write(workspace.join("inline.yaml"), topology(&sink.replace("SIDE", "inline"))).unwrap();
        let admin = server.admin();
        admin.define("destination", "there", &format!("{{ {} }}", sink.replace("SIDE", "named"))).succeeded();
        admin.submit("hosted", &topology("destination: there")).succeeded();
        let ports = [0, server.port_of("rows")];
        let mut both =
            Topologies { server, workspace, home: Folder::new(), inline: None, ports, sent: BTreeSet::new() };
        both.start_inline();
        both
    }

    fn inline_file(&self) -> String {
        self.workspace.join("inline.yaml").display().to_string()
    }

    fn start_inline(&mut self) {
        let mut run =
            Live::start(self.home.command(&["run", &self.inline_file(), "--checkpoint-every=200ms"]));
        (self.ports[0], self.inline) = (run.listening_port(), Some(run));
    }

    fn restart(&mut self, end_run: fn(Live), end_server: fn(&Server)) {
        end_run(self.inline.take().unwrap());
        end_server(&self.server);
        self.server.start_again();
        self.ports[1] = self.server.port_of_stored("rows");
        self.start_inline();
    }

    fn post(&self, numbers: Range<i64>, id: &Value, note: &str) {
        for (port, first) in self.ports.into_iter().zip([0, HOSTED]) {
            let rows = numbers.clone().map(|n| json!({ "id": id, "n": first + n, "note": note }));
            assert_eq!(post(port, &Value::from_iter(rows).to_string()), Some(202));
        }
    }

    fn send(&mut self, numbers: Range<i64>) {
        self.post(numbers.clone(), &json!("a"), "fine");
        self.sent.extend(numbers.flat_map(|n| [n, HOSTED + n]));
    }

    #[track_caller]
    fn await_outage(&mut self) {
        self.inline.as_mut().unwrap().await_said("keeps trying");
        wait_until("the server shows the outage", || {
            self.server.admin().part("hosted", "out")["connection"]["state"] == "down"
        });
    }

    #[track_caller]
    fn await_all(&mut self, destination: &mut impl Destination, after: &str) {
        let mut found = BTreeSet::new();
        wait_until(&format!("all rows have arrived after {after}"), || {
            found = destination.numbers(&self.workspace).into_iter().collect();
            found.is_superset(&self.sent)
        });
        assert_eq!(found, self.sent, "after {after}");
    }

    /// So that what was said of one outage is not taken for the next.
    fn await_recovery(&mut self) {
        self.inline.as_mut().unwrap().await_said("`out` is ");
        self.server.admin().await_connected("hosted", "out");
    }

    fn dead_letters(&self) -> BTreeSet<i64> {
        let inline = self.home.contextor(&["dead-letters", &self.inline_file()]).succeeded().json_lines();
        let hosted = self.server.admin().contextor("dead-letters --server hosted").succeeded().json_lines();
        inline.iter().chain(&hosted).map(|letter| letter["row"]["n"].as_i64().unwrap()).collect()
    }
}

#[track_caller]
fn conforms(mut destination: impl Destination) {
    let mut both = Topologies::start(&destination);
    both.send(0..10);
    both.await_all(&mut destination, "the start");

    if destination.set_permitted(false) {
        both.send(10..20);
        both.await_outage();
        destination.set_permitted(true);
        both.await_all(&mut destination, "its rights were revoked");
        both.await_recovery();
    }

    let is_down = destination.set_reachable(&both.workspace, false);
    both.send(20..30);
    if is_down {
        both.await_outage();
    }
    both.restart(|run| drop(run.stop().succeeded()), |server| drop(server.stop()));
    both.send(30..40);
    destination.set_reachable(&both.workspace, true);
    both.await_all(&mut destination, "a restart during an outage");

    let bad_row = destination.bad_row();
    bad_row.iter().for_each(|(id, note)| both.post(40..41, id, note));
    both.send(41..50);
    both.await_all(&mut destination, "a bad row");

    both.send(50..60);
    both.restart(|run| drop(run.kill()), |server| drop(server.kill()));
    both.send(60..70);
    both.await_all(&mut destination, "a crash");
    assert_eq!(both.dead_letters(), bad_row.iter().flat_map(|_| [40, HOSTED + 40]).collect());
}

/// For the settings of a sink that trusts a service's certificate.
fn trust(service: &crate::harness::Service, folder: &Path) -> &'static str {
    std::fs::copy(&service.ca, folder.join("ca.pem")).unwrap();
    "tls: { ca: ca.pem }"
}

/// Stops the service, or starts it again.
fn switch(service: &crate::harness::Service, is_on: bool) -> bool {
    if is_on {
        service.start_again()
    } else {
        service.stop()
    }
    true
}

fn number_in(row: &str) -> i64 {
    serde_json::from_str::<Value>(row).unwrap()["n"].as_i64().unwrap()
}

fn too_long() -> Option<(Value, String)> {
    Some((json!("a"), "x".repeat(5000)))
}
