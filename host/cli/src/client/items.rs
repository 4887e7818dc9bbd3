//! The commands that topologies, sources and destinations have in common: lists, logs, revisions and shares.

use std::io::Write;
use std::time::Duration;

use clap::Args;
use contextor_api::{self as api, Access};
use reqwest::Method;

use super::arguments::{AsJson, ItemName};
use super::confirm::Confirm;
use super::http::ApiClient;
use super::output::{listing, sanitize, short_time, variant_name};
use crate::failure::Failure;
use crate::terminal::{print, say};

const POLL_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Args)]
pub struct LogArguments {
    #[command(flatten)]
    name: ItemName,
    /// Go on printing new lines.
    #[arg(long, short)]
    follow: bool,
}

#[derive(Args)]
pub struct ShareArguments {
    #[command(flatten)]
    name: ItemName,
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

pub fn list(api: &ApiClient, kind: &str, output: AsJson) -> Result<(), Failure> {
    output.print(&api.get::<Vec<api::Summary>>(&[kind])?, |all| {
        let rows = all.iter().map(|it| {
            [
                it.name.clone(),
                it.owner.clone(),
                variant_name(it.state),
                it.revision.to_string(),
                short_time(&it.changed),
                it.failure.clone().unwrap_or_default(),
            ]
        });
        listing(["NAME", "OWNER", "STATE", "REVISION", "CHANGED", ""], &[3], rows)
    })
}

pub fn logs(api: &ApiClient, kind: &str, arguments: &LogArguments) -> Result<(), Failure> {
    let mut last = None;
    loop {
        let lines: Vec<api::LogLine> = api.get(&arguments.name.path(kind, &["logs"]))?;
        // Lines are matched by time too, since their numbers begin anew when the server restarts.
        let last_seen = lines.iter().rposition(|line| Some((line.number, line.at.clone())) == last);
        let seen = last_seen.map_or(0, |at| at + 1);
        let text: String = lines[seen..]
            .iter()
            .map(|it| format!("{} {:5} {}\n", short_time(&it.at), it.level.to_uppercase(), it.message))
            .collect();
        if std::io::stdout().write_all(sanitize(&text).as_bytes()).is_err() || !arguments.follow {
            return Ok(());
        }
        last = lines.last().map(|line| (line.number, line.at.clone()));
        std::thread::sleep(POLL_INTERVAL);
    }
}

pub fn show_revisions(
    api: &ApiClient,
    kind: &str,
    name: &ItemName,
    revision: Option<u32>,
) -> Result<(), Failure> {
    let Some(revision) = revision else {
        let revisions: Vec<api::Revision> = api.get(&name.path(kind, &["revisions"]))?;
        let rows = revisions
            .into_iter()
            .map(|it| [it.number.to_string(), short_time(&it.created), it.author, it.note]);
        return print(&listing(["REVISION", "WHEN", "BY", ""], &[0], rows));
    };
    let text: api::Text = api
        .request(Method::GET, &name.path(kind, &["text"]), &[("revision", revision.to_string())])
        .answer()?;
    text.vars.iter().for_each(|(name, value)| say(sanitize(&format!("with --set {name}={value}"))));
    print(&if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        sanitize(&text.yaml)
    } else {
        text.yaml
    })
}

pub fn share(api: &ApiClient, kind: &str, arguments: &ShareArguments) -> Result<(), Failure> {
    let ShareArguments { name, user, edit, remove, confirm } = arguments;
    match user {
        Some(user) if *remove => api.delete_confirming(&name.path(kind, &["shares", user]), confirm),
        Some(user) => {
            let sharing = api::Sharing { access: if *edit { Access::Edit } else { Access::View } };
            api.send(Method::PUT, &name.path(kind, &["shares", user]), &sharing).done()
        }
        None => {
            let shares: Vec<api::Share> = api.get(&name.path(kind, &["shares"]))?;
            let rows = shares.into_iter().map(|it| [it.user, variant_name(it.access)]);
            print(&listing(["USER", "MAY"], &[], rows))
        }
    }
}
