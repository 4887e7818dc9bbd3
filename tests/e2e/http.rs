//! The HTTP source and sink, with curl and a small server at the other end.

mod resuming;
pub mod server;
mod sink;
mod source;

use std::process::Command;

use crate::harness::{Folder, Live, Outcome};

const PASSWORD: &str = ">a #b\"c\\d$e";

/// A topology that prints what it is sent. `rest` stands beside `http`.
fn listening(http: &str, rest: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ http: {{ {http} }}, {rest} }} }}\n\
         sinks: {{ out: {{ from: in, file: '-', format: json }} }}"
    ))
}

fn start(folder: &Folder, password: &str, options: &[&str]) -> Live {
    let mut command = folder.command(&[&["run", "topology.yaml"], options].concat());
    command.env("PW", password);
    Live::start(command)
}

/// The run, and its URL.
fn serve(folder: &Folder, options: &[&str]) -> (Live, String) {
    let mut run = start(folder, PASSWORD, options);
    let url = run.await_said("is listening on").rsplit(' ').next().unwrap().to_owned();
    (run, url)
}

/// Writes `NAME.pem`, which signs itself, and `NAME.key`.
fn make_certificate(folder: &Folder, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
         -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    );
    Outcome::of(Command::new("openssl").args(arguments.split(' ')).current_dir(folder.path(""))).succeeded();
}
