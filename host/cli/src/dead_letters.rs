//! `contextor dead-letters`.

use std::path::PathBuf;

use clap::Args;
use contextor_engine::{DeadLetter, DeadLetters};
use contextor_formats::SinkFormat;
use contextor_model::time::timestamp;
use contextor_model::wording::counted;
use serde_json::{Value, json};

use crate::arguments::TopologyArguments;
use crate::client::HostedDeadLetters;
use crate::failure::Failure;
use crate::load::Loader;
use crate::state_folder::StateFolder;
use crate::terminal::{print, say, say_error};

#[derive(Args)]
#[command(mut_arg("file", |it| it.help("The topology, with the variables that it is run with; or its state folder")))]
pub struct DeadLetterArguments {
    #[command(flatten)]
    topology: TopologyArguments,
    /// Only those of this node or sink.
    #[arg(long, value_name = "NAME")]
    part: Option<String>,
    /// Give the rows to the part that set them aside: at once if the topology is running, or else at its next start.
    #[arg(long)]
    send: bool,
    /// Remove them.
    #[arg(long, conflicts_with = "send")]
    clear: bool,
    /// FILE is the name of a topology on the server: NAME, or OWNER/NAME.
    #[arg(long)]
    server: bool,
}

pub fn run(arguments: &DeadLetterArguments) -> Result<(), Failure> {
    if arguments.server {
        return on_server(arguments);
    }
    let folder = state_folder(&arguments.topology)?;
    let (letters, part) =
        (DeadLetters::in_folder(folder.join(DeadLetters::FOLDER)), arguments.part.as_deref());
    let failed = |error| {
        say_error(format_args!("cannot use the dead letters in {}: {error}", folder.display()), None);
        Failure::RunFailed
    };
    let found = letters.list(part).map_err(failed)?;
    if found.is_empty() {
        let of_part = part.map(|part| format!(" of `{part}`")).unwrap_or_default();
        say(format_args!("There are no dead letters{of_part} in {}.", folder.display()));
    } else if arguments.send {
        say_sent(letters.send_again(part).map_err(failed)? as u64);
    } else if arguments.clear {
        say_cleared(letters.clear(part).map_err(failed)? as u64);
    } else {
        found.iter().try_for_each(|letter| print(&lines(letter)))?;
    }
    Ok(())
}

fn on_server(arguments: &DeadLetterArguments) -> Result<(), Failure> {
    let letters =
        HostedDeadLetters::of(&arguments.topology.file.to_string_lossy(), arguments.part.as_deref())?;
    match arguments {
        DeadLetterArguments { send: true, .. } => letters.send_again().map(say_sent),
        DeadLetterArguments { clear: true, .. } => letters.clear().map(say_cleared),
        _ => letters.print(),
    }
}

fn say_sent(rows: u64) {
    let rows = counted(rows, "row");
    say(format_args!(
        "{rows} will be sent again: now if the topology is running, or else at its next start."
    ));
}

fn say_cleared(rows: u64) {
    say(format_args!("Removed {}.", counted(rows, "dead letter")));
}

fn state_folder(topology: &TopologyArguments) -> Result<PathBuf, Failure> {
    if topology.file.is_dir() {
        return Ok(topology.file.clone());
    }
    let mut loader = Loader::new(topology)?;
    loader.plan().plan.ok_or(Failure::WrongUse)?;
    StateFolder::of(topology, &loader).map(|folder| folder.path).map_err(|reason| {
        let cure = "Name the state folder in place of the topology.";
        say_error(format_args!("cannot find this topology's state: {reason}"), Some(cure));
        Failure::WrongUse
    })
}

/// A JSON object for each row.
fn lines(DeadLetter { part, at, fields, rows, reasons }: &DeadLetter) -> String {
    let Ok(encoder) = SinkFormat::JSON.row_encoder(fields) else { return String::new() };
    let line = |(row, reason): (Vec<u8>, &String)| {
        let row: Value = serde_json::from_slice(&row).unwrap_or_default();
        format!(
            "{}\n",
            json!({ "part": part, "at": timestamp(*at).to_string(), "error": reason, "row": row })
        )
    };
    encoder.messages(rows).zip(reasons).map(line).collect()
}
