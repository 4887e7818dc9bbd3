//! A scratch folder to run the binary in, and what came of a run.

mod database;
mod live;
mod plugins;
mod port;
mod post;
mod server;
mod services;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

pub use database::{Database, Reading, System, moment, now};
pub use live::{Live, wait_until};
pub use port::reserve_port;
pub use post::post;
use serde_json::Value;
pub use server::{ANY_LOCAL_PORT, Answer, Client, PASSWORD, Server, request};
pub use services::Service;
use tempfile::TempDir;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

pub fn binary() -> PathBuf {
    let binary = env::var_os("CONTEXTOR_BIN")
        .map_or_else(|| repository().join("target/release/contextor"), PathBuf::from);
    assert!(binary.exists(), "{} is missing; `make build` makes it", binary.display());
    binary
}

pub fn python_tool(name: &str) -> PathBuf {
    let tool = repository().join("target/python-tools/bin").join(name);
    assert!(tool.exists(), "{} is missing; `make test` installs it", tool.display());
    tool
}

/// A file of the public data sets, which are other people's and not in the repository. A test that calls this is
/// marked `#[cfg_attr(no_shared_data, ignore)]`.
pub fn public_data(path: &str) -> String {
    let file = repository().join("../shared/data").join(path);
    let found = file.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    found.display().to_string()
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Folder(TempDir::new().unwrap())
    }

    /// A folder with `topology.yaml` in it.
    pub fn with_topology(yaml: &str) -> Self {
        let folder = Folder::new();
        folder.write("topology.yaml", yaml);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        json_lines(&self.read(name))
    }

    /// The binary, in this folder, with nothing on its standard input.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.apart(Command::new(binary()));
        command.args(arguments);
        command
    }

    /// A line as a user would type it.
    pub fn shell(&self, line: &str) -> Outcome {
        let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
        Outcome::of(self.apart(Command::new("bash")).args(["-o", "pipefail", "-c", line]).env("PATH", path))
    }

    /// Another program, in the same surroundings as the binary.
    pub fn program(&self, name: &str) -> Command {
        self.apart(Command::new(name))
    }

    fn apart(&self, mut command: Command) -> Command {
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command.env("CONTEXTOR_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled"));
        // The plugins of whoever runs the tests stay out of them.
        command.env("XDG_DATA_HOME", self.path("data-home")).env_remove("CONTEXTOR_PLUGINS");
        // And so do their state and their server.
        command.env("XDG_STATE_HOME", self.path("state-home"));
        command.env("XDG_CONFIG_HOME", self.path("config-home"));
        for name in ["CONTEXTOR_URL", "CONTEXTOR_TOKEN", "CONTEXTOR_CA", "CONTEXTOR_ADMIN_PASSWORD"] {
            command.env_remove(name);
        }
        command
    }

    pub fn contextor(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// With this on its standard input.
    pub fn contextor_given(&self, input: &str, arguments: &[&str]) -> Outcome {
        let mut live = Live::start(self.command(arguments));
        live.send(input);
        live.finish()
    }

    /// `contextor run topology.yaml`
    pub fn run(&self, options: &[&str]) -> Outcome {
        self.contextor(&[&["run", "topology.yaml"], options].concat())
    }

    /// Runs a command in legs of so many rows and then to its end, each time at another parallelism. Standard
    /// output is joined, with a header only once.
    pub fn in_legs(&self, arguments: &[&str], legs: &[usize]) -> Outcome {
        let (state, mut stdout) = (TempDir::new().unwrap(), String::new());
        for (number, rows) in legs.iter().chain([&(u32::MAX as usize)]).enumerate() {
            let (rows, tasks) = (rows.to_string(), ["3", "1", "4", "2"][number % 4]);
            let own =
                ["--state", state.path().to_str().unwrap(), "--stop-after", &rows, "--parallelism", tasks];
            let leg = self.contextor(&[arguments, &own].concat()).succeeded();
            let header = stdout.split_inclusive('\n').next().filter(|first| !first.starts_with('{'));
            stdout += header.and_then(|header| leg.stdout.strip_prefix(header)).unwrap_or(&leg.stdout);
            if !leg.stderr.contains("was stopped after") {
                assert!(number > 0, "it ended within its first leg");
                return Outcome { stdout, ..leg.said("Resuming from checkpoint") };
            }
        }
        unreachable!("the last leg has no end")
    }

    /// `contextor check topology.yaml`
    pub fn check(&self, options: &[&str]) -> Outcome {
        self.contextor(&[&["check", "topology.yaml"], options].concat())
    }

    /// Starts `contextor run topology.yaml` with pipes to both its ends.
    pub fn start(&self, options: &[&str]) -> Live {
        Live::start(self.command(&[&["run", "topology.yaml"], options].concat()))
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exited_with(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited_with(0)
    }

    /// On standard error.
    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn printed(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}")))
        .collect()
}

/// One field of each row, as a JSON list.
pub fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row.get(field).unwrap_or_else(|| panic!("no `{field}` in {row}")).clone()).collect()
}

/// Compares with a file in the repository, or rewrites that if `UPDATE_GOLDEN` is set.
#[track_caller]
pub fn assert_golden(file: &Path, actual: &str) {
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, actual).unwrap();
    }
    let expected = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    assert_same_text(&expected, actual, &file.display().to_string());
}

/// Shows only the first line that differs.
#[track_caller]
pub fn assert_same_text(expected: &str, actual: &str, what: &str) {
    let lines =
        |text: &str| text.split('\n').map(String::from).chain(["(the end)".into()]).collect::<Vec<_>>();
    for (number, (expected, actual)) in lines(expected).iter().zip(&lines(actual)).enumerate() {
        assert_eq!(actual, expected, "{what}, line {}", number + 1);
    }
}

/// Settings that must not change any result.
pub const WAYS_TO_RUN: [&[&str]; 6] = [
    &["--threads", "2"],
    &["--threads", "1", "--batch-rows", "1"],
    &["--threads", "2", "--batch-rows", "1", "--parallelism", "2"],
    &["--threads", "1", "--batch-rows", "7", "--parallelism", "3", "--window-memory", "0"],
    &["--threads", "2", "--batch-rows", "7", "--parallelism", "2", "--move-state-every", "97"],
    &["--threads", "1", "--parallelism", "4"],
];
