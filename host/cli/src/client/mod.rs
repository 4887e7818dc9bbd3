//! The commands that are clients of a server.

mod accounts;
mod api;
mod confirm;
mod dead_letters;
mod files;
mod login;
mod named;
mod query;
mod status;
mod topologies;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Subcommand};
use contextor_model::wording::excerpt;
use contextor_model::{Problem, Severity};
use contextor_server::wire;
use contextor_topology::{Diagnostic, Document};

use self::api::Api;
use self::confirm::Confirm;
pub use self::dead_letters::HostedDeadLetters;
pub use self::files::HostedPluginCommand;
pub use self::query::{ask, explain};
use crate::diagnostics;
use crate::failure::Failure;
use crate::terminal::{print, say, say_error, table};

type Done = Result<(), Failure>;

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Sign in to a server, and keep a token for the other commands. CONTEXTOR_URL and CONTEXTOR_TOKEN win over it.
    Login(login::LoginArguments),
    /// Revoke that token.
    Logout,
    #[command(flatten)]
    Topology(topologies::TopologyCommand),
    /// Sources that several topologies can read.
    #[command(subcommand)]
    Source(named::NamedCommand),
    /// Destinations that several topologies can write.
    #[command(subcommand)]
    Destination(named::NamedCommand),
    /// The files in your workspace.
    Files(files::FilesArguments),
    /// Values for `${secret.NAME}`, which can be stored but not read.
    #[command(subcommand)]
    Secret(accounts::SecretCommand),
    /// API tokens.
    #[command(subcommand)]
    Token(accounts::TokenCommand),
    /// Accounts, their roles and their limits.
    #[command(subcommand)]
    User(accounts::UserCommand),
    /// Where hosted topologies may connect and listen.
    #[command(subcommand)]
    Endpoint(accounts::EndpointCommand),
}

pub fn run(command: ClientCommand) -> Done {
    match command {
        ClientCommand::Login(arguments) => login::login(&arguments),
        ClientCommand::Logout => login::logout(),
        ClientCommand::Topology(command) => topologies::run(&Api::connect()?, command),
        ClientCommand::Source(command) => named::run(&Api::connect()?, "sources", command),
        ClientCommand::Destination(command) => named::run(&Api::connect()?, "destinations", command),
        ClientCommand::Files(arguments) => files::run(&Api::connect()?, arguments),
        ClientCommand::Secret(command) => accounts::secrets(&Api::connect()?, command),
        ClientCommand::Token(command) => accounts::tokens(&Api::connect()?, command),
        ClientCommand::User(command) => accounts::users(&Api::connect()?, command),
        ClientCommand::Endpoint(command) => accounts::endpoints(&Api::connect()?, command),
    }
}

pub fn run_for_plugins(command: &HostedPluginCommand) -> Done {
    files::plugins(&Api::connect()?, command)
}

#[derive(Args, Clone)]
pub struct Name {
    /// NAME, or OWNER/NAME for somebody else's.
    name: String,
}

impl Name {
    /// The steps of its path, with `rest` after them.
    fn path<'a>(&'a self, kind: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        let (owner, name) = self.name.split_once('/').unwrap_or((contextor_server::ME, &self.name));
        [&[kind, owner, name], rest].concat()
    }
}

/// One that is to be ended.
#[derive(Args)]
pub struct Ending {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    confirm: Confirm,
}

#[derive(Args, Clone, Copy)]
pub struct AsJson {
    /// Print the server's answer as it is.
    #[arg(long)]
    json: bool,
}

impl AsJson {
    fn print<T: serde::Serialize>(self, answer: &T, as_text: impl FnOnce(&T) -> String) -> Done {
        print(&if self.json { format!("{:#}\n", serde_json::json!(answer)) } else { as_text(answer) })
    }
}

/// What a server says may be from other users, so it is not to steer the terminal.
fn tame(text: &str) -> String {
    text.split('\n').map(|line| excerpt(line, usize::MAX)).collect::<Vec<_>>().join("\n")
}

fn listing<const COLUMNS: usize>(
    heads: [&str; COLUMNS],
    right: &[usize],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> String {
    let rows = [heads.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| excerpt(&cell, 200)).into());
    table(&rows.collect::<Vec<_>>(), right)
}

/// A variant as the API spells it.
fn word(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

/// To the second.
fn when(time: &str) -> String {
    time.get(..19).map_or_else(|| time.into(), |time| format!("{time}Z"))
}

fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

fn wrong_use<T>(message: impl std::fmt::Display, cure: Option<&str>) -> Result<T, Failure> {
    say_error(message, cure);
    Err(Failure::WrongUse)
}

fn read_text(file: &Path) -> Result<Arc<Document>, Failure> {
    Document::read(file).map_err(|diagnostic| {
        diagnostics::report(&[*diagnostic]);
        Failure::WrongUse
    })
}

/// On their lines of the text that was sent, if that is at hand.
fn show_problems(problems: &[wire::Problem], sent: Option<&Arc<Document>>) {
    let diagnostic = |wire::Problem { severity, message, help, file, line, span }: &wire::Problem| {
        let severity = if *severity == wire::Severity::Error { Severity::Error } else { Severity::Warning };
        let problem = Problem { severity, cure: help.as_deref().map(tame), ..Problem::error(tame(message)) };
        match sent.filter(|_| file.is_none()) {
            Some(document) => {
                let span = span
                    .map(|[start, end]| start..end)
                    .filter(|span| document.text.get(span.clone()).is_some());
                Diagnostic { problem, document: document.clone(), span }
            }
            None => {
                let path = PathBuf::from(file.as_deref().map_or("the stored text".into(), tame));
                match line.filter(|line| (1..1 << 22).contains(line)) {
                    Some(line) => *Diagnostic::on_line(&path, line, problem),
                    None => Diagnostic {
                        problem,
                        document: Arc::new(Document { path, text: String::new() }),
                        span: None,
                    },
                }
            }
        }
    };
    diagnostics::report(&problems.iter().map(diagnostic).collect::<Vec<_>>());
}

fn show_applied(applied: &wire::Applied, sent: Option<&Arc<Document>>) -> Done {
    show_problems(&applied.warnings, sent);
    let wire::Summary { name, revision, .. } = &applied.summary;
    say(tame(&format!("`{name}`, revision {revision}: {}", applied.outcome)));
    Ok(())
}

/// Asks on the terminal without showing it, or else takes all of standard input but its last line break.
fn read_hidden(prompt: &str) -> Result<String, Failure> {
    use std::io::{IsTerminal, Read};
    let (terminal, mut text) = (console::Term::stderr(), String::new());
    let read = match std::io::stdin().is_terminal() {
        true => terminal.write_str(&format!("{prompt}: ")).and_then(|()| terminal.read_secure_line()),
        false => std::io::stdin()
            .read_to_string(&mut text)
            .map(|_| text.strip_suffix('\n').map_or(&*text, |it| it.trim_end_matches('\r')).into()),
    };
    match read {
        Ok(text) if text.is_empty() => {
            wrong_use(format_args!("no {} was given", prompt.to_lowercase()), Some("Type it, or pipe it in."))
        }
        Ok(text) => Ok(text),
        Err(error) => wrong_use(format_args!("cannot read the {}: {error}", prompt.to_lowercase()), None),
    }
}
