//! `contextor serve` on a free loopback port, and its users.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Folder, Live, Outcome, wait_until};

/// Every user's.
pub const PASSWORD: &str = "correct horse";

pub const ANY_LOCAL_PORT: [&str; 2] = ["--allow=localhost:*", "--allow=listen:localhost:*"];

pub struct Server {
    /// Before the folder, so that it ends first.
    live: std::sync::Mutex<Option<Live>>,
    pub folder: Folder,
    pub port: u16,
    options: Vec<String>,
    admin_token: String,
}

/// One user's view of a server.
#[derive(Clone)]
pub struct Client<'a> {
    pub server: &'a Server,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refused(&self, status: u16, text: &str) {
        assert!(self.status == status && self.body.contains(text), "not {status} with `{text}`: {self:?}");
    }

    #[track_caller]
    pub fn done(&self) {
        assert!([200, 204].contains(&self.status), "{self:?}");
    }
}

/// `line` is a method and a path, which is sent as it is. Of a stream of events, only the head is read.
pub fn request(port: u16, line: &str, headers: &[&str], body: &[u8]) -> Answer {
    let mut connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let head = format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}Content-Length: {}",
        body.len()
    );
    // A refusal may come before all is sent.
    connection.write_all(&[format!("{head}\r\n\r\n").as_bytes(), body].concat()).ok();
    let (mut head, mut body, mut byte) = (Vec::new(), Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        connection.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    let head = String::from_utf8(head).unwrap().to_lowercase();
    if !head.contains("text/event-stream") {
        connection.read_to_end(&mut body).ok();
    }
    Answer { status: head[9..12].parse().unwrap(), head, body: String::from_utf8_lossy(&body).into() }
}

impl Server {
    /// Its topologies may use any port of this machine.
    pub fn start(options: &[&str]) -> Server {
        Server::confined(&[options, &ANY_LOCAL_PORT].concat())
    }

    pub fn confined(options: &[&str]) -> Server {
        Server::in_folder(Folder::new(), options)
    }

    /// With whatever is in its `data`.
    pub fn in_folder(folder: Folder, options: &[&str]) -> Server {
        let options = options.iter().map(|option| option.to_string()).collect();
        let mut server = Server { live: None.into(), folder, port: 0, options, admin_token: String::new() };
        server.port = server.launch();
        server.admin_token = server.login("admin").token;
        server
    }

    fn launch(&self) -> u16 {
        let mut command = self.folder.command(&["serve", "--data=data", &format!("--listen={}", self.port)]);
        command
            .args(&self.options)
            .env("CONTEXTOR_ADMIN_PASSWORD", PASSWORD)
            .env("PRIVATE", "the server's own");
        let mut live = Live::start(command);
        let port = port_in(&live.await_said("Listening on"));
        *self.live.lock().unwrap() = Some(live);
        port
    }

    /// As `kill -9`.
    pub fn kill(&self) -> Outcome {
        self.live.lock().unwrap().take().unwrap().kill()
    }

    pub fn stop(&self) -> Outcome {
        self.live.lock().unwrap().take().unwrap().stop().succeeded()
    }

    /// On the same port and data.
    pub fn start_again(&self) {
        self.launch();
        wait_until("the server is ready", || request(self.port, "GET /readyz", &[], b"").status == 200);
    }

    #[track_caller]
    pub fn await_said(&self, text: &str) -> String {
        self.live.lock().unwrap().as_mut().unwrap().await_said(text)
    }

    /// The port of the next `http` source of this name that begins to listen.
    #[track_caller]
    pub fn port_of(&self, source: &str) -> u16 {
        port_in(&self.await_said(&format!("`{source}` is listening on")))
    }

    /// A stored source may begin to listen before the server does, or after.
    #[track_caller]
    pub fn port_of_stored(&self, source: &str) -> u16 {
        let said = self.live.lock().unwrap().as_ref().unwrap().said_so_far().to_owned();
        let line = said.lines().find(|line| line.contains(&format!("`{source}` is listening on")));
        line.map(port_in).unwrap_or_else(|| self.port_of(source))
    }

    pub fn unsigned(&self, line: &str, body: Value) -> Answer {
        request(self.port, line, &["Content-Type: application/json"], body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn login(&self, name: &str) -> Client<'_> {
        let answer =
            self.unsigned("POST /api/login", json!({ "name": name, "password": PASSWORD, "label": "test" }));
        Client { server: self, token: answer.json()["token"].as_str().unwrap().into() }
    }

    pub fn admin(&self) -> Client<'_> {
        Client { server: self, token: self.admin_token.clone() }
    }

    #[track_caller]
    pub fn user(&self, name: &str, role: &str) -> Client<'_> {
        self.admin()
            .api("POST /api/users", json!({ "name": name, "password": PASSWORD, "role": role }))
            .done();
        self.login(name)
    }

    /// Drops test plugins into its watched folder.
    pub fn install(&self, name: &str) {
        let built = self.folder.install(&[name]).path(&format!("extra/{name}.wasm"));
        std::fs::rename(built, self.folder.path(&format!("data/plugins/{name}.wasm"))).unwrap();
    }

    pub fn workspace_of(&self, user: &str) -> PathBuf {
        let mut folders =
            self.folder.path("data/users").read_dir().unwrap().map(|entry| entry.unwrap().path());
        folders
            .find(|folder| folder.to_str().unwrap().ends_with(&format!("-{user}")))
            .unwrap()
            .join("workspace")
    }
}

fn port_in(line: &str) -> u16 {
    let (_, rest) = line.split_once("://127.0.0.1:").unwrap();
    rest.split(|letter: char| !letter.is_ascii_digit()).next().unwrap().parse().unwrap()
}

impl Outcome {
    /// The arguments of the command that confirms what this one was refused for.
    pub fn command_to_go_on(&self) -> Option<String> {
        Some(self.stderr.split_once("To go on: contextor ")?.1.trim().replace('\'', ""))
    }
}

impl Client<'_> {
    pub fn raw(&self, line: &str, body: &[u8]) -> Answer {
        request(self.server.port, line, &[&format!("Authorization: Bearer {}", self.token)], body)
    }

    pub fn api(&self, line: &str, body: Value) -> Answer {
        self.raw(line, body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.raw(&format!("GET {path}"), b"").json()
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.server.folder.command(&Vec::from_iter(arguments.split(' ')));
        command
            .env("CONTEXTOR_URL", format!("http://127.0.0.1:{}", self.server.port))
            .env("CONTEXTOR_TOKEN", &self.token);
        command
    }

    pub fn contextor(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Confirms whatever it would lose.
    pub fn confirming(&self, arguments: &str) -> Outcome {
        let outcome = self.contextor(arguments);
        outcome.command_to_go_on().map_or(outcome, |arguments| self.contextor(&arguments))
    }

    /// `words` are its name, and then any options.
    pub fn submit(&self, words: &str, yaml: &str) -> Outcome {
        self.server.folder.write("topology.yaml", yaml);
        self.contextor(&format!("submit topology.yaml --name {words}"))
    }

    /// `kind` is `source` or `destination`.
    pub fn define(&self, kind: &str, name: &str, yaml: &str) -> Outcome {
        self.server.folder.write("definition.yaml", yaml);
        self.contextor(&format!("{kind} set {name} definition.yaml"))
    }

    #[track_caller]
    pub fn upload(&self, path: &str, content: impl AsRef<[u8]>) {
        self.raw(&format!("PUT /api/files/me/{path}"), content.as_ref()).done();
    }

    /// Empty if it is not there.
    pub fn file(&self, path: &str) -> String {
        Some(self.raw(&format!("GET /api/files/me/{path}"), b""))
            .filter(|it| it.status == 200)
            .map(|it| it.body)
            .unwrap_or_default()
    }

    /// Waits until a file has at least so many whole lines, and gives them all.
    #[track_caller]
    pub fn await_rows(&self, path: &str, count: usize) -> Vec<Value> {
        let mut text = String::new();
        wait_until(&format!("{path} has {count} rows"), || {
            text = self.file(path);
            text.matches('\n').count() >= count
        });
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.get(&format!("/api/topologies/me/{name}"))
    }

    #[track_caller]
    pub fn part(&self, name: &str, part: &str) -> Value {
        self.status(name)["parts"].as_array().unwrap().iter().find(|it| it["name"] == part).unwrap().clone()
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Value {
        let mut status = Value::Null;
        wait_until(&format!("`{name}` is {state}"), || {
            status = self.status(name);
            status["state"] == state
        });
        status
    }

    #[track_caller]
    pub fn await_connected(&self, name: &str, part: &str) {
        wait_until(&format!("`{part}` is connected"), || {
            self.part(name, part)["connection"]["state"] == "up"
        });
    }
}
