//! Asks the user to confirm what a command would erase, replace or take from a topology.

use std::io::IsTerminal;

use clap::Args;
use contextor_api::Loss;

use super::output::sanitize;
use crate::terminal::{say, say_error};

#[derive(Args, Default)]
pub struct Confirm {
    /// Accept a loss that the server has named, such as `file:boilers:alarms.csv`. A terminal asks instead.
    #[arg(long = "confirm", value_name = "LOSS")]
    pub names: Vec<String>,
}

/// Returns whether the user accepts the losses. Without a terminal, prints the command that would accept them.
pub fn ask(losses: &[Loss], confirmed: &[String]) -> bool {
    let list: String = losses.iter().map(|loss| format!("\n    {}", sanitize(&loss.message))).collect();
    if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
        let cure = format!("To go on: {}", command_that_confirms(losses, confirmed));
        say_error(format_args!("that needs a confirmation:{list}"), Some(&sanitize(&cure)));
        return false;
    }
    say(format_args!("That needs a confirmation:{list}"));
    let mut answer = String::new();
    let asked = console::Term::stderr().write_str("Go on? [y/N] ");
    let is_yes = asked.and_then(|()| std::io::stdin().read_line(&mut answer)).is_ok()
        && ["y", "yes"].contains(&&*answer.trim().to_lowercase());
    if !is_yes {
        say("Nothing has changed.");
    }
    is_yes
}

fn command_that_confirms(losses: &[Loss], confirmed: &[String]) -> String {
    let given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut words: Vec<String> = ["contextor".into()].into_iter().chain(given).collect();
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    let missing = losses.iter().filter(|loss| !confirmed.contains(&loss.name));
    words.splice(end..end, missing.flat_map(|loss| ["--confirm".into(), loss.name.clone()]));
    words.iter().map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ")
}

fn shell_quote(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_./:=,@%+".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
