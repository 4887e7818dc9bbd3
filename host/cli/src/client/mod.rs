//! The commands that are clients of a server.

mod accounts;
mod arguments;
mod confirm;
mod dead_letters;
mod files;
mod http;
mod input;
mod items;
mod login;
mod named;
mod output;
mod query;
mod saved_login;
mod status;
mod topologies;

use clap::Subcommand;

pub use self::dead_letters::HostedDeadLetters;
pub use self::files::HostedPluginCommand;
use self::http::ApiClient;
pub use self::query::{ask, explain};

use crate::failure::Failure;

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

pub fn run(command: ClientCommand) -> Result<(), Failure> {
    match command {
        ClientCommand::Login(arguments) => login::login(&arguments),
        ClientCommand::Logout => login::logout(),
        ClientCommand::Topology(command) => topologies::run(&ApiClient::connect()?, command),
        ClientCommand::Source(command) => named::run(&ApiClient::connect()?, "sources", command),
        ClientCommand::Destination(command) => named::run(&ApiClient::connect()?, "destinations", command),
        ClientCommand::Files(arguments) => files::run(&ApiClient::connect()?, arguments),
        ClientCommand::Secret(command) => accounts::secrets(&ApiClient::connect()?, command),
        ClientCommand::Token(command) => accounts::tokens(&ApiClient::connect()?, command),
        ClientCommand::User(command) => accounts::users(&ApiClient::connect()?, command),
        ClientCommand::Endpoint(command) => accounts::endpoints(&ApiClient::connect()?, command),
    }
}

pub fn run_for_plugins(command: &HostedPluginCommand) -> Result<(), Failure> {
    files::plugins(&ApiClient::connect()?, command)
}
