//! Output for people. A closed pipe is never an error here.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, OnceLock};
use std::thread;
use std::time::Duration;

use clap::ValueEnum;
use contextor_formats::is_formula;
use contextor_topology::Secrets;
use indicatif::{MultiProgress, ProgressBar};
use parking_lot::RwLock;
use serde_json::Value;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::failure::Failure;

/// The progress bars at the foot of the terminal. Other output goes above them.
pub static FOOT: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// These secrets are masked in everything that goes to standard error.
static SECRETS: RwLock<Vec<Secrets>> = RwLock::new(Vec::new());

static DIVERSION: OnceLock<fn(&str)> = OnceLock::new();

/// From now on, `listener` gets all that would go to standard error.
pub fn divert(listener: fn(&str)) {
    DIVERSION.get_or_init(|| listener);
}

pub fn keep_secret(secrets: Secrets) {
    SECRETS.write().push(secrets);
}

pub fn without_secrets(text: &str) -> String {
    let all = SECRETS.read();
    all.iter().fold(text.into(), |text, secrets| secrets.hide(&text))
}

pub fn is_interactive() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn has_colour() -> bool {
    is_interactive() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes to standard output.
pub fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            say_error(format_args!("cannot write to standard output: {error}"), None);
            Err(Failure::RunFailed)
        }
        _ => Ok(()),
    }
}

/// On a terminal, shows a spinner if the work takes a while, as compiling does the first time.
pub fn while_compiling<T>(work: impl FnOnce() -> T) -> T {
    const PATIENCE: Duration = Duration::from_millis(400);
    let (working, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            if is_interactive() && finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                let spinner = FOOT
                    .add(ProgressBar::new_spinner())
                    .with_message("Compiling plugins for this machine, once");
                spinner.enable_steady_tick(PATIENCE / 4);
                finished.recv().ok();
                spinner.finish_and_clear();
            }
        });
        let result = work();
        drop(working);
        result
    })
}

/// Writes a line to standard error.
pub fn say(text: impl Display) {
    Stderr.write_all(format!("{text}\n").as_bytes()).ok();
}

pub fn say_error(message: impl Display, cure: Option<&str>) {
    say(format_args!("error: {message}"));
    cure.inspect(|cure| say(format_args!("  help: {cure}")));
}

/// Reports an error that is not the user's fault.
pub fn failed(message: impl Display, cure: Option<&str>) -> Failure {
    say_error(message, cure);
    Failure::RunFailed
}

/// Reports an error in the command or the topology.
pub fn wrong_use(message: impl Display, cure: Option<&str>) -> Failure {
    say_error(message, cure);
    Failure::WrongUse
}

pub fn start_logging(verbose: bool) {
    let level = if verbose { LevelFilter::DEBUG } else { LevelFilter::INFO };
    // Client libraries log what they send, credentials included.
    let own = Targets::new().with_target("contextor", level);
    let lines = tracing_subscriber::fmt::layer().with_target(false).without_time().with_writer(|| Stderr);
    tracing_subscriber::registry().with(lines).with(own).init();
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = without_secrets(&String::from_utf8_lossy(bytes));
        match DIVERSION.get() {
            Some(listener) => listener(&text),
            // Drawing on a terminal that has been closed would panic.
            None if !io::stderr().is_terminal() => _ = io::stderr().write_all(text.as_bytes()),
            None => _ = FOOT.suspend(|| io::stderr().write_all(text.as_bytes())),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lines cells up in columns. The columns in `right` are aligned to the right.
pub fn table(rows: &[Vec<String>], right: &[usize]) -> String {
    const WIDEST: usize = 60;
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).map(|width| width.min(WIDEST)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            match right.contains(&column) {
                true => format!("{cell:>width$}"),
                false => format!("{cell:width$}"),
            }
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// How a command prints rows of its own.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// An object on each line.
    Json,
}

pub fn csv_line(cells: &[Value]) -> String {
    let cell = |value: &Value| match value {
        Value::String(text) if is_formula(text.as_bytes()) => as_csv(&format!("'{text}").into()),
        other => as_csv(other),
    };
    cells.iter().map(cell).collect::<Vec<_>>().join(",") + "\n"
}

fn as_csv(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text)
            if text.is_empty() || text.contains([',', '"', '\n', '\r']) || text.trim() != text =>
        {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
