//! The commands about named sources and destinations.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use contextor_api as api;
use reqwest::Method;

use super::arguments::{AsJson, ConfirmedItem, ItemName};
use super::http::ApiClient;
use super::input::read_text;
use super::items::{LogArguments, ShareArguments, list, logs, share, show_revisions};
use super::output::{sanitize, show_applied};
use super::status;
use crate::arguments::interval;
use crate::failure::Failure;
use crate::terminal::{failed, print, say, wrong_use};

#[derive(Subcommand)]
pub enum NamedCommand {
    /// Define one, or change it.
    Set {
        #[command(flatten)]
        name: ItemName,
        /// YAML: what would stand under its name in a topology, without `from`.
        file: PathBuf,
        /// Do not start a new one yet.
        #[arg(long)]
        stopped: bool,
    },
    /// Try a connection, and show a source's fields and some rows. Nothing is acknowledged or written.
    Test {
        /// One that is stored, or else a file with a definition. A source's may leave out its `fields`.
        #[arg(value_name = "NAME|FILE")]
        what: String,
        /// How many rows are enough.
        #[arg(long, short = 'n', value_name = "N", default_value_t = 5)]
        rows: usize,
        /// How long to wait for them, up to 50s.
        #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = interval)]
        timeout: Duration,
    },
    /// List those that you own or that were shared with you.
    List(AsJson),
    /// Show its state, its fields, and who uses it.
    Status {
        #[command(flatten)]
        name: ItemName,
        #[command(flatten)]
        output: AsJson,
    },
    /// Show its log.
    Logs(LogArguments),
    /// List its revisions, or print one.
    Revisions {
        #[command(flatten)]
        name: ItemName,
        revision: Option<u32>,
    },
    /// Start it.
    Start(ItemName),
    /// Stop it. Its topologies wait.
    Stop(ItemName),
    /// Let another user use or edit it, or list those who may.
    Share(ShareArguments),
    /// Delete it, if nothing uses it.
    Delete(ConfirmedItem),
}

pub fn run(api: &ApiClient, kind: &str, command: NamedCommand) -> Result<(), Failure> {
    let switch = |name: &ItemName, action| {
        show_applied(&api.request(Method::POST, &name.path(kind, &[action]), &[]).answer()?, None)
    };
    match command {
        NamedCommand::Set { name, file, stopped } => {
            let (document, path) = (read_text(&file)?, name.path(kind, &[]));
            let yaml = document.text.clone();
            let request = match name.name.contains('/') || api.exists(&path)? {
                true if stopped => {
                    return Err(wrong_use(format!("`{}` is there already", name.name), Some("Use `stop`.")));
                }
                true => api.send(Method::PUT, &path, &api::DefinitionChange { yaml, revision: None }),
                false => {
                    let new = api::NewDefinition { name: name.name.clone(), yaml, stopped };
                    api.send(Method::POST, &[kind], &new)
                }
            };
            show_applied(&request.about(&document).answer()?, Some(&document))
        }
        NamedCommand::Test { what, rows, timeout } => {
            let size = api::SampleSize { rows: Some(rows), seconds: Some(timeout.as_secs_f64()) };
            test(api, kind, ItemName { name: what }, size)
        }
        NamedCommand::List(output) => list(api, kind, output),
        NamedCommand::Status { name, output } => {
            output.print(&api.get(&name.path(kind, &[]))?, status::of_named)
        }
        NamedCommand::Logs(arguments) => logs(api, kind, &arguments),
        NamedCommand::Revisions { name, revision } => show_revisions(api, kind, &name, revision),
        NamedCommand::Start(name) => switch(&name, "start"),
        NamedCommand::Stop(name) => switch(&name, "stop"),
        NamedCommand::Share(arguments) => share(api, kind, &arguments),
        NamedCommand::Delete(ConfirmedItem { name, confirm }) => {
            api.delete_confirming(&name.path(kind, &[]), &confirm)
        }
    }
}

fn test(api: &ApiClient, kind: &str, what: ItemName, sample_size: api::SampleSize) -> Result<(), Failure> {
    let file = std::path::Path::new(&what.name);
    let sample: api::Sample = if file.exists() && !file.is_dir() && !api.exists(&what.path(kind, &[]))? {
        let document = read_text(file)?;
        let test = api::ConnectionTest { yaml: document.text.clone(), sample_size };
        api.send(Method::POST, &[kind, "test"], &test).about(&document).answer()?
    } else {
        api.send(Method::POST, &what.path(kind, &["test"]), &sample_size).answer()?
    };
    if !sample.is_reached {
        return Err(failed(sanitize(&sample.outcome), None));
    }
    say(sanitize(&sample.outcome));
    sample.rejects.iter().for_each(|reject| say(sanitize(&format!("rejected: {reject}"))));
    if !sample.fields.is_empty() {
        say(sanitize(&format!("fields: {}", status::fields(&sample.fields))));
    }
    print(&sample.rows.iter().map(|row| format!("{row}\n")).collect::<String>())
}
