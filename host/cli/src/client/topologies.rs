//! The commands about hosted topologies.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use contextor_api as api;
use contextor_model::wording::grouped;
use contextor_topology::{Variables, name_in};
use reqwest::Method;
use serde_json::json;

use super::arguments::{AsJson, ConfirmedItem, ItemName};
use super::confirm::Confirm;
use super::http::ApiClient;
use super::input::read_text;
use super::items::{LogArguments, ShareArguments, list, logs, share, show_revisions};
use super::output::{sanitize, show_applied, show_problems};
use super::status;
use crate::arguments::{assignment, interval};
use crate::diagnostics;
use crate::failure::Failure;
use crate::terminal::{failed, print, say, wrong_use};

const KIND: &str = "topologies";

#[derive(Subcommand)]
pub enum TopologyCommand {
    /// Store a topology on the server and run it. If it is there already, this is a hot swap.
    Submit(SubmitArguments),
    /// List the topologies that you own or that were shared with you.
    List(AsJson),
    /// Show what each part of a topology has done, and what keeps rows from coming out.
    Status {
        #[command(flatten)]
        name: ItemName,
        #[command(flatten)]
        output: AsJson,
    },
    /// Show a topology's log.
    Logs(LogArguments),
    /// Print a stream's latest rows and then its new ones, as JSON lines. It never slows the stream.
    Tap {
        #[command(flatten)]
        name: ItemName,
        /// As `from` spells it, such as `alarms` or `readings.rejects`.
        stream: String,
        /// Stop after so many rows.
        #[arg(long, short = 'n', value_name = "N")]
        rows: Option<usize>,
    },
    /// Send a row through a running topology, and print what it causes as JSON lines.
    Call {
        #[command(flatten)]
        name: ItemName,
        /// An object, or an array of them; or `-` for standard input.
        json: String,
        /// How long to wait for the reply, up to 50s.
        #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = interval)]
        timeout: Duration,
    },
    /// Stop a topology at a checkpoint. Its sources go on collecting.
    Pause(ItemName),
    /// Let a paused topology go on, or start a killed or a finished one afresh.
    Resume {
        #[command(flatten)]
        name: ItemName,
        #[command(flatten)]
        resets: Resets,
    },
    /// Change how many tasks some nodes have, or how many servers of a pool take part. All state is kept.
    Rebalance {
        #[command(flatten)]
        name: ItemName,
        /// A node, and its number of tasks.
        #[arg(short = 'e', long = "parallelism", value_name = "NODE=N", required_unless_present = "servers", value_parser = tasks)]
        tasks: Vec<(String, usize)>,
        /// How many servers work on it, while the others stand by. 0 is all.
        #[arg(short = 'n', long, value_name = "N")]
        servers: Option<u16>,
    },
    /// List a topology's revisions, or print one.
    Revisions {
        #[command(flatten)]
        name: ItemName,
        revision: Option<u32>,
    },
    /// Make an earlier revision of a topology the newest.
    Rollback {
        #[command(flatten)]
        name: ItemName,
        /// [default: the one before the present]
        revision: Option<u32>,
        #[command(flatten)]
        resets: Resets,
    },
    /// Let another user see or edit a topology, or list those who may.
    Share(ShareArguments),
    /// Stop a topology, and discard its state and its spools. Its text and its files stay.
    Kill(ConfirmedItem),
    /// Kill a topology, and forget it.
    Delete(ConfirmedItem),
}

#[derive(Args)]
pub struct Resets {
    /// Discard the state of a node, a source or a sink.
    #[arg(long = "reset", value_name = "NODE")]
    parts: Vec<String>,
    #[command(flatten)]
    confirm: Confirm,
}

#[derive(Args)]
pub struct SubmitArguments {
    /// The topology, in YAML. Its paths start in your workspace on the server.
    file: PathBuf,
    /// NAME, or OWNER/NAME. [default: its `name`, or else the file's]
    #[arg(long)]
    name: Option<String>,
    /// Give a variable a value.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    assignments: Vec<(String, String)>,
    /// Read variables from a YAML, .properties or .env file. They are stored with the revision.
    #[arg(long = "vars", value_name = "FILE")]
    variable_files: Vec<PathBuf>,
    #[command(flatten)]
    resets: Resets,
    /// Store a new topology and let its sources collect, but do not run it yet.
    #[arg(long)]
    paused: bool,
    /// On a server in a pool: run a new topology on that server alone.
    #[arg(long)]
    local: bool,
    /// Only check it, against your files, plugins, secrets and sources on the server.
    #[arg(long)]
    dry_run: bool,
}

fn tasks(text: &str) -> Result<(String, usize), &'static str> {
    text.rsplit_once('=')
        .and_then(|(node, tasks)| Some((node.into(), tasks.parse().ok()?)))
        .ok_or("expected NODE=N")
}

pub fn run(api: &ApiClient, command: TopologyCommand) -> Result<(), Failure> {
    let post_action = |name: &ItemName, action, body: serde_json::Value, confirm: &Confirm| {
        let request = api.send(Method::POST, &name.path(KIND, &[action]), &body);
        show_applied(&request.confirming(confirm).answer()?, None)
    };
    match command {
        TopologyCommand::Submit(arguments) => submit(api, arguments),
        TopologyCommand::List(output) => list(api, KIND, output),
        TopologyCommand::Status { name, output } => {
            output.print(&api.get(&name.path(KIND, &[]))?, status::of_topology)
        }
        TopologyCommand::Logs(arguments) => logs(api, KIND, &arguments),
        TopologyCommand::Tap { name, stream, rows } => tap(api, &name, stream, rows.unwrap_or(usize::MAX)),
        TopologyCommand::Call { name, json, timeout } => call(api, &name, json, timeout),
        TopologyCommand::Pause(name) => post_action(&name, "pause", json!({}), &Confirm::default()),
        TopologyCommand::Kill(ConfirmedItem { name, confirm }) => {
            post_action(&name, "kill", json!({}), &confirm)
        }
        TopologyCommand::Resume { name, resets } => {
            post_action(&name, "resume", json!(api::Resumption { reset: resets.parts }), &resets.confirm)
        }
        TopologyCommand::Rebalance { name, tasks, servers } => {
            let body = api::Rebalance { parallelism: tasks.into_iter().collect(), servers };
            post_action(&name, "rebalance", json!(body), &Confirm::default())
        }
        TopologyCommand::Rollback { name, revision, resets } => {
            let body = api::Rollback { revision, reset: resets.parts };
            post_action(&name, "rollback", json!(body), &resets.confirm)
        }
        TopologyCommand::Revisions { name, revision } => show_revisions(api, KIND, &name, revision),
        TopologyCommand::Share(arguments) => share(api, KIND, &arguments),
        TopologyCommand::Delete(ConfirmedItem { name, confirm }) => {
            api.delete_confirming(&name.path(KIND, &[]), &confirm)
        }
    }
}

fn submit(api: &ApiClient, arguments: SubmitArguments) -> Result<(), Failure> {
    let (document, mut variables) = (read_text(&arguments.file)?, Variables::default());
    if let Err(diagnostic) = arguments.variable_files.iter().try_for_each(|file| variables.read_file(file)) {
        diagnostics::report(&[*diagnostic]);
        return Err(Failure::WrongUse);
    }
    arguments.assignments.iter().for_each(|(name, value)| variables.set(name, value));
    let vars = variables.texts().map_err(|name| {
        let cure = "Give it as text, as in `--set 'topics=[a, b]'`.";
        wrong_use(format_args!("the variable `{name}` is a list or a map"), Some(cure))
    })?;
    let stem = || arguments.file.file_stem().unwrap_or_default().to_string_lossy().into();
    let name = ItemName { name: arguments.name.or_else(|| name_in(&document)).unwrap_or_else(stem) };
    let yaml = document.text.clone();

    if arguments.dry_run {
        let draft = api::Draft { yaml, vars, topology: name.name.contains('/').then(|| name.name.clone()) };
        let checked: api::Checked = api.send(Method::POST, &["check"], &draft).about(&document).answer()?;
        show_problems(&checked.problems, Some(&document));
        if checked.problems.iter().any(|problem| problem.is_error()) {
            return Err(Failure::WrongUse);
        }
        let plan = status::of_plan(&checked.parts);
        return print(&sanitize(&format!("{plan}`{}` is ready to run.\n", name.name)));
    }
    let (Resets { parts: reset, confirm }, paused, local) =
        (arguments.resets, arguments.paused, arguments.local);
    let path = name.path(KIND, &[]);
    let request = match name.name.contains('/') || api.exists(&path)? {
        true if paused => {
            let cure = "Use `contextor pause`, and then submit it.";
            return Err(wrong_use(format_args!("`{}` is there already", name.name), Some(cure)));
        }
        true => {
            let change = api::TopologyChange { yaml, vars, revision: None, reset, leave_stopped: false };
            api.send(Method::PUT, &path, &change)
        }
        false => {
            let new = api::NewTopology { name: name.name.clone(), yaml, vars, paused, local };
            api.send(Method::POST, &[KIND], &new)
        }
    };
    show_applied(&request.about(&document).confirming(&confirm).answer()?, Some(&document))
}

fn call(api: &ApiClient, name: &ItemName, json: String, timeout: Duration) -> Result<(), Failure> {
    let json = match &*json {
        "-" => std::io::read_to_string(std::io::stdin())
            .map_err(|error| wrong_use(format_args!("cannot read standard input: {error}"), None))?,
        _ => json,
    };
    let query = [("timeout", timeout.as_secs_f64().to_string())];
    let reply: api::Reply =
        api.request(Method::POST, &name.path(KIND, &["call"]), &query).json(json).answer()?;
    if let Some(error) = reply.last_error {
        let message = format!("no row came out, and one failed meanwhile: {}", error.reason);
        return Err(failed(sanitize(&message), None));
    }
    print(&reply.rows.iter().map(|row| format!("{row}\n")).collect::<String>())
}

fn tap(api: &ApiClient, name: &ItemName, stream: String, mut wanted: usize) -> Result<(), Failure> {
    let query = [("stream", stream), ("rows", "1000".into())];
    api.request(Method::GET, &name.path(KIND, &["tap"]), &query).events(|data| {
        let Ok(api::Tapped { skipped, rows, .. }) = serde_json::from_slice(data) else {
            let failure: api::Failure = serde_json::from_slice(data).unwrap_or_default();
            return Err(failed(sanitize(&failure.error), None));
        };
        if skipped > 0 {
            say(format_args!("({} not shown)", grouped(skipped)));
        }
        let text: String = rows.iter().take(wanted).map(|row| format!("{row}\n")).collect();
        wanted = wanted.saturating_sub(rows.len());
        Ok(std::io::stdout().write_all(text.as_bytes()).is_ok() && wanted > 0)
    })
}
