//! The commands about named sources and destinations, and those that topologies have too.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use contextor_server::wire::{self, Access};
use reqwest::Method;

use super::{
    Api, AsJson, Confirm, Done, Ending, Name, listing, read_text, show_applied, status, tame, when, word,
    wrong_use,
};
use crate::arguments::interval;
use crate::failure::Failure;
use crate::terminal::{print, say, say_error};

const FOLLOW_EVERY: Duration = Duration::from_millis(300);

#[derive(Subcommand)]
pub enum NamedCommand {
    /// Define one, or change it.
    Set {
        #[command(flatten)]
        name: Name,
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
        name: Name,
        #[command(flatten)]
        output: AsJson,
    },
    /// Show its log.
    Logs(LogArguments),
    /// List its revisions, or print one.
    Revisions {
        #[command(flatten)]
        name: Name,
        revision: Option<u32>,
    },
    /// Start it.
    Start(Name),
    /// Stop it. Its topologies wait.
    Stop(Name),
    /// Let another user use or edit it, or list those who may.
    Share(ShareArguments),
    /// Delete it, if nothing uses it.
    Delete(Ending),
}

#[derive(Args)]
pub struct LogArguments {
    #[command(flatten)]
    name: Name,
    /// Go on printing new lines.
    #[arg(long, short)]
    follow: bool,
}

#[derive(Args)]
pub struct ShareArguments {
    #[command(flatten)]
    name: Name,
    user: Option<String>,
    /// They may change, start and stop it too.
    #[arg(long, requires = "user")]
    edit: bool,
    /// Stop sharing it with them.
    #[arg(long, requires = "user", conflicts_with = "edit")]
    remove: bool,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(api: &Api, kind: &str, command: NamedCommand) -> Done {
    let switch = |name: &Name, action| {
        show_applied(&api.request(Method::POST, &name.path(kind, &[action]), &[]).answer()?, None)
    };
    match command {
        NamedCommand::Set { name, file, stopped } => {
            let (document, path) = (read_text(&file)?, name.path(kind, &[]));
            let yaml = document.text.clone();
            let request = match name.name.contains('/') || api.exists(&path)? {
                true if stopped => {
                    return wrong_use(format_args!("`{}` is there already", name.name), Some("Use `stop`."));
                }
                true => api.send(Method::PUT, &path, &wire::DefinitionChange { yaml, revision: None }),
                false => api.send(
                    Method::POST,
                    &[kind],
                    &wire::NewDefinition { name: name.name.clone(), yaml, stopped },
                ),
            };
            show_applied(&request.about(&document).answer()?, Some(&document))
        }
        NamedCommand::Test { what, rows, timeout } => test(
            api,
            kind,
            Name { name: what },
            wire::SampleSize { rows: Some(rows), seconds: Some(timeout.as_secs_f64()) },
        ),
        NamedCommand::List(output) => list(api, kind, output),
        NamedCommand::Status { name, output } => {
            output.print(&api.get(&name.path(kind, &[]))?, status::of_named)
        }
        NamedCommand::Logs(arguments) => logs(api, kind, &arguments),
        NamedCommand::Revisions { name, revision } => show_revisions(api, kind, &name, revision),
        NamedCommand::Start(name) => switch(&name, "start"),
        NamedCommand::Stop(name) => switch(&name, "stop"),
        NamedCommand::Share(arguments) => share(api, kind, &arguments),
        NamedCommand::Delete(Ending { name, confirm }) => {
            api.delete_confirming(&name.path(kind, &[]), &confirm)
        }
    }
}

fn test(api: &Api, kind: &str, what: Name, sample_size: wire::SampleSize) -> Done {
    let file = std::path::Path::new(&what.name);
    let sample: wire::Sample = if file.exists() && !file.is_dir() && !api.exists(&what.path(kind, &[]))? {
        let document = read_text(file)?;
        api.send(
            Method::POST,
            &[kind, "test"],
            &wire::ConnectionTest { yaml: document.text.clone(), sample_size },
        )
        .about(&document)
        .answer()?
    } else {
        api.send(Method::POST, &what.path(kind, &["test"]), &sample_size).answer()?
    };
    if !sample.is_reached {
        say_error(tame(&sample.outcome), None);
        return Err(Failure::RunFailed);
    }
    say(tame(&sample.outcome));
    sample.rejects.iter().for_each(|reject| say(tame(&format!("rejected: {reject}"))));
    if !sample.fields.is_empty() {
        say(tame(&format!("fields: {}", status::fields(&sample.fields))));
    }
    print(&sample.rows.iter().map(|row| format!("{row}\n")).collect::<String>())
}

pub fn list(api: &Api, kind: &str, output: AsJson) -> Done {
    output.print(&api.get::<Vec<wire::Summary>>(&[kind])?, |all| {
        let rows = all.iter().map(|it| {
            [
                it.name.clone(),
                it.owner.clone(),
                word(it.state),
                it.revision.to_string(),
                when(&it.changed),
                it.failure.clone().unwrap_or_default(),
            ]
        });
        listing(["NAME", "OWNER", "STATE", "REVISION", "CHANGED", ""], &[3], rows)
    })
}

pub fn logs(api: &Api, kind: &str, arguments: &LogArguments) -> Done {
    let mut last = None;
    loop {
        let lines: Vec<wire::LogLine> = api.get(&arguments.name.path(kind, &["logs"]))?;
        // By time too, since numbers begin anew with the server.
        let seen = lines
            .iter()
            .rposition(|line| Some((line.number, line.at.clone())) == last)
            .map_or(0, |at| at + 1);
        let text: String = lines[seen..]
            .iter()
            .map(|it| format!("{} {:5} {}\n", when(&it.at), it.level.to_uppercase(), it.message))
            .collect();
        if std::io::stdout().write_all(tame(&text).as_bytes()).is_err() || !arguments.follow {
            return Ok(());
        }
        last = lines.last().map(|line| (line.number, line.at.clone()));
        std::thread::sleep(FOLLOW_EVERY);
    }
}

pub fn show_revisions(api: &Api, kind: &str, name: &Name, revision: Option<u32>) -> Done {
    let Some(revision) = revision else {
        let revisions: Vec<wire::Revision> = api.get(&name.path(kind, &["revisions"]))?;
        let rows =
            revisions.into_iter().map(|it| [it.number.to_string(), when(&it.created), it.author, it.note]);
        return print(&listing(["REVISION", "WHEN", "BY", ""], &[0], rows));
    };
    let text: wire::Text = api
        .request(Method::GET, &name.path(kind, &["text"]), &[("revision", revision.to_string())])
        .answer()?;
    text.vars.iter().for_each(|(name, value)| say(tame(&format!("with --set {name}={value}"))));
    print(&if std::io::IsTerminal::is_terminal(&std::io::stdout()) { tame(&text.yaml) } else { text.yaml })
}

pub fn share(api: &Api, kind: &str, arguments: &ShareArguments) -> Done {
    let ShareArguments { name, user, edit, remove, confirm } = arguments;
    match user {
        Some(user) if *remove => api.delete_confirming(&name.path(kind, &["shares", user]), confirm),
        Some(user) => {
            let sharing = wire::Sharing { access: if *edit { Access::Edit } else { Access::View } };
            api.send(Method::PUT, &name.path(kind, &["shares", user]), &sharing).done()
        }
        None => {
            let shares: Vec<wire::Share> = api.get(&name.path(kind, &["shares"]))?;
            print(&listing(["USER", "MAY"], &[], shares.into_iter().map(|it| [it.user, word(it.access)])))
        }
    }
}
