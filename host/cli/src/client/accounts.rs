//! The commands about secrets, tokens, users and endpoints.

use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use contextor_api::{self as api, Role};
use reqwest::Method;

use super::confirm::Confirm;
use super::http::ApiClient;
use super::input::read_hidden;
use super::output::{listing, short_time, variant_name};
use crate::failure::Failure;
use crate::terminal::{print, say, wrong_use};

#[derive(Subcommand)]
pub enum SecretCommand {
    /// List their names.
    List,
    /// Store one. Its value is asked for, or read from standard input.
    Set { name: String },
    /// Remove one.
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// List yours, or for an admin everybody's.
    List,
    /// Make one, and print it. It cannot be shown again.
    Create {
        /// What it is for.
        label: String,
    },
    /// Revoke one.
    Revoke { id: i64 },
}

#[derive(Subcommand)]
pub enum UserCommand {
    /// Show who you are, with your limits and what you use of them.
    Me,
    /// Change your password. The old and the new are asked for, or read as two lines from standard input.
    Password,
    /// List every user. This and the rest take an admin.
    List,
    /// Add a user. The password is asked for, or read from standard input.
    Add {
        name: String,
        #[arg(long, default_value = "editor", value_parser = role())]
        role: Role,
    },
    /// Change a user.
    Set {
        name: String,
        #[arg(long, value_parser = role())]
        role: Option<Role>,
        /// Give them a new password, which is asked for. That revokes their tokens.
        #[arg(long)]
        password: bool,
        /// The most topologies, and as many sources and destinations.
        #[arg(long, value_name = "N")]
        topologies: Option<u32>,
        /// The most memory.
        #[arg(long, value_name = "MB")]
        memory: Option<u32>,
        /// The most disk.
        #[arg(long, value_name = "MB")]
        disk: Option<u32>,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Remove a user who owns nothing, with their workspace.
    Remove {
        name: String,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Say what whoever signs up becomes, or close sign-up.
    SignUp {
        #[arg(value_parser = ["closed", "viewer", "editor"])]
        role: String,
    },
}

#[derive(Subcommand)]
pub enum EndpointCommand {
    /// List them.
    List,
    /// Allow one. This and `remove` take an admin.
    Allow {
        /// HOST:PORT, where either may be `*` and a host may begin with `*.`; or `listen:ADDRESS:PORT`.
        pattern: String,
    },
    /// Withdraw one, which stops what uses it.
    Remove {
        pattern: String,
        #[command(flatten)]
        confirm: Confirm,
    },
}

fn role_of(name: &str) -> Option<Role> {
    serde_json::from_value(name.into()).ok()
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["viewer", "editor", "admin"])
        .map(|name| role_of(&name).unwrap_or(Role::Viewer))
}

pub fn secrets(api: &ApiClient, command: SecretCommand) -> Result<(), Failure> {
    match command {
        SecretCommand::List => {
            let all: Vec<api::Secret> = api.get(&["secrets"])?;
            let rows = all.into_iter().map(|it| [it.name, short_time(&it.changed)]);
            print(&listing(["NAME", "CHANGED"], &[], rows))
        }
        SecretCommand::Set { name } => api
            .send(Method::PUT, &["secrets", &name], &api::SecretValue { value: read_hidden("Value")? })
            .done(),
        SecretCommand::Remove { name } => api.delete(&["secrets", &name]),
    }
}

pub fn tokens(api: &ApiClient, command: TokenCommand) -> Result<(), Failure> {
    match command {
        TokenCommand::List => {
            let all: Vec<api::Token> = api.get(&["tokens"])?;
            let rows =
                all.into_iter().map(|it| [it.id.to_string(), it.user, short_time(&it.created), it.label]);
            print(&listing(["ID", "USER", "CREATED", "LABEL"], &[0], rows))
        }
        TokenCommand::Create { label } => {
            let made: api::Token = api.send(Method::POST, &["tokens"], &api::NewToken { label }).answer()?;
            print(&format!("{}\n", made.token.unwrap_or_default()))
        }
        TokenCommand::Revoke { id } => api.delete(&["tokens", &id.to_string()]),
    }
}

fn show_users(users: Vec<api::User>) -> Result<(), Failure> {
    let rows = users.into_iter().map(|api::User { name, role, limits, usage, .. }| {
        let of = |read: fn(&api::Amounts) -> u32| format!("{} of {}", read(&usage), read(&limits));
        [name, variant_name(role), of(|it| it.topologies), of(|it| it.memory_mb), of(|it| it.disk_mb)]
    });
    print(&listing(["NAME", "ROLE", "TOPOLOGIES", "MEMORY MB", "DISK MB"], &[2, 3, 4], rows))
}

fn change_password(api: &ApiClient) -> Result<(), Failure> {
    let first = read_hidden("Old password")?;
    let (old_password, new_password) = match first.split_once('\n') {
        Some((old, new)) => (old.trim_end_matches('\r').into(), new.into()),
        None => (first, read_hidden("New password")?),
    };
    api.send(Method::PUT, &["password"], &api::PasswordChange { old_password, new_password }).done()?;
    say("Your password is changed. Your tokens are still good.");
    Ok(())
}

pub fn users(api: &ApiClient, command: UserCommand) -> Result<(), Failure> {
    match command {
        UserCommand::Me => show_users(vec![api.get::<api::Session>(&["session"])?.user]),
        UserCommand::Password => change_password(api),
        UserCommand::List => show_users(api.get(&["users"])?),
        UserCommand::Add { name, role } => api
            .send(Method::POST, &["users"], &api::NewUser { name, password: read_hidden("Password")?, role })
            .done(),
        UserCommand::Set {
            role: None, password: false, topologies: None, memory: None, disk: None, ..
        } => {
            Err(wrong_use("nothing is to be changed", Some("`contextor user set --help` lists what can be.")))
        }
        UserCommand::Set { name, role, password, topologies, memory, disk, confirm } => {
            let password = password.then(|| read_hidden("New password")).transpose()?;
            let change = api::UserChange { role, password, topologies, memory_mb: memory, disk_mb: disk };
            show_users(vec![
                api.send(Method::PATCH, &["users", &name], &change).confirming(&confirm).answer()?,
            ])
        }
        UserCommand::Remove { name, confirm } => api.delete_confirming(&["users", &name], &confirm),
        UserCommand::SignUp { role } => {
            api.send(Method::PUT, &["sign-up"], &api::SignUp { role: role_of(&role) }).done()
        }
    }
}

pub fn endpoints(api: &ApiClient, command: EndpointCommand) -> Result<(), Failure> {
    match command {
        EndpointCommand::List => {
            let all: Vec<api::AllowedEndpoint> = api.get(&["endpoints"])?;
            let rows = all
                .into_iter()
                .map(|it| [it.pattern, if it.is_fixed { "serve --allow" } else { "an admin" }.into()]);
            print(&listing(["ENDPOINT", "FROM"], &[], rows))
        }
        EndpointCommand::Allow { pattern } => {
            api.send(Method::POST, &["endpoints"], &api::Endpoint { pattern }).done()
        }
        EndpointCommand::Remove { pattern, confirm } => {
            api.request(Method::DELETE, &["endpoints"], &[("pattern", pattern)]).confirming(&confirm).done()
        }
    }
}
