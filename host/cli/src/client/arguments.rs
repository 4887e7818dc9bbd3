//! The arguments that several of the client's commands take.

use clap::Args;
use contextor_api::ME;

use super::confirm::Confirm;
use crate::failure::Failure;
use crate::terminal::print;

#[derive(Args, Clone)]
pub struct ItemName {
    /// NAME, or OWNER/NAME for somebody else's.
    pub name: String,
}

impl ItemName {
    /// Returns the segments of the item's path in the API, followed by `rest`.
    pub fn path<'a>(&'a self, kind: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        let (owner, name) = self.name.split_once('/').unwrap_or((ME, &self.name));
        [&[kind, owner, name], rest].concat()
    }
}

/// One that is to be ended.
#[derive(Args)]
pub struct ConfirmedItem {
    #[command(flatten)]
    pub name: ItemName,
    #[command(flatten)]
    pub confirm: Confirm,
}

#[derive(Args, Clone, Copy)]
pub struct AsJson {
    /// Print the server's answer as it is.
    #[arg(long)]
    json: bool,
}

impl AsJson {
    pub fn print<T: serde::Serialize>(
        self,
        answer: &T,
        as_text: impl FnOnce(&T) -> String,
    ) -> Result<(), Failure> {
        print(&if self.json { format!("{:#}\n", serde_json::json!(answer)) } else { as_text(answer) })
    }
}
