//! A real broker or database on loopback ports, run by `tests/services/services.py`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use super::repository;

pub struct Service {
    /// With `port`. Those of several nodes have commas between them.
    pub address: String,
    /// Plain and anonymous; RabbitMQ takes guest/guest.
    pub port: u16,
    /// TLS, with `username` and `password`.
    pub secure_port: u16,
    pub folder: PathBuf,
    /// The paths of PEM files: the authority, and a client's certificate and key.
    pub ca: String,
    pub certificate: String,
    pub key: String,
    pub username: String,
    pub password: String,
    script: Mutex<Script>,
}

impl Service {
    /// `settings` are lines for the service's configuration, in which `{folder}` is its folder.
    #[track_caller]
    pub fn start(name: &str, settings: &[&str]) -> Service {
        Service::new(name, settings, &[])
    }

    /// Has its ports, but nothing listens until `start_again`.
    #[track_caller]
    pub fn stopped(name: &str, settings: &[&str]) -> Service {
        Service::new(name, settings, &["--stopped"])
    }

    /// One for all tests that do not stop it. It ends with this process, which closes the script's input.
    pub fn shared(name: &str) -> &'static Service {
        static SHARED: Mutex<BTreeMap<String, &OnceLock<Service>>> = Mutex::new(BTreeMap::new());
        // Started outside the lock, so that a slow service holds up no other.
        let slot = *SHARED.lock().unwrap().entry(name.into()).or_insert_with(|| Box::leak(Box::default()));
        slot.get_or_init(|| Service::start(name, &[]))
    }

    #[track_caller]
    fn new(name: &str, settings: &[&str], options: &[&str]) -> Service {
        let mut command = Command::new("python3");
        command.arg(repository().join("tests/services/services.py")).args(["start", name]).args(options);
        command.args(settings.iter().map(|line| format!("--set={line}")));
        let mut script = Script::spawn(command);
        let line = match script.answer() {
            Ok(line) => line,
            Err(error) => panic!("{name} did not start: {error}"),
        };
        let description: Value = serde_json::from_str(&line).unwrap();
        let port = |field: &str| u16::try_from(description[field].as_u64().unwrap()).unwrap();
        let text = |field: &str| description[field].as_str().unwrap().to_owned();
        Service {
            address: text("address"),
            port: port("port"),
            secure_port: port("secure_port"),
            folder: text("folder").into(),
            ca: text("ca"),
            certificate: text("certificate"),
            key: text("key"),
            username: text("username"),
            password: text("password"),
            script: Mutex::new(script),
        }
    }

    /// A clean shutdown.
    #[track_caller]
    pub fn stop(&self) {
        self.order("stop");
    }

    #[track_caller]
    pub fn kill(&self) {
        self.order("kill");
    }

    /// With the same ports and data.
    #[track_caller]
    pub fn start_again(&self) {
        self.order("start");
    }

    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        self.start_again();
    }

    /// For Kafka. Each of `configs` is `key=value`.
    #[track_caller]
    pub fn create_topic(&self, name: &str, partitions: u32, configs: &[&str]) {
        self.order(&format!("topic {name} {partitions} {}", configs.join(" ")));
    }

    /// Kafka also takes `grow TOPIC PARTITIONS`, `trim TOPIC OFFSET`, `delete TOPIC` and `unregister`.
    #[track_caller]
    pub fn order(&self, command: &str) {
        self.ask(command);
    }

    /// For a database: one statement's rows.
    #[track_caller]
    pub fn run(&self, statement: &str) -> Value {
        self.ask(&format!("run {}", Value::from(statement)))["rows"].take()
    }

    #[track_caller]
    pub fn ask(&self, command: &str) -> Value {
        // The lock is released before a panic, which so fails only this test.
        let outcome = self.script.lock().unwrap().order(command);
        match outcome {
            Ok(answer) => answer,
            Err(error) => panic!("`{command:.300}` failed: {error}"),
        }
    }
}

struct Script {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Script {
    fn spawn(mut command: Command) -> Script {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().expect("the services need python3");
        let answers = BufReader::new(child.stdout.take().unwrap());
        Script { child, answers }
    }

    fn order(&mut self, command: &str) -> Result<Value, String> {
        // If the script has ended, `answer` says why.
        let _ = writeln!(self.child.stdin.as_mut().unwrap(), "{command}");
        let line = self.answer()?;
        let answer: Value =
            if line.trim_end() == "ok" { Value::Null } else { serde_json::from_str(&line).unwrap() };
        answer["error"].as_str().map(String::from).map_or(Ok(answer), Err)
    }

    /// The next line, or the script's last words.
    fn answer(&mut self) -> Result<String, String> {
        let mut text = String::new();
        if self.answers.read_line(&mut text).unwrap() > 0 {
            return Ok(text);
        }
        self.child.stderr.as_mut().unwrap().read_to_string(&mut text).unwrap();
        Err(text)
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
