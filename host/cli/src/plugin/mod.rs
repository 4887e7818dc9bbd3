//! `contextor plugin`: makes, builds and tests a plugin's project. Each language has one file here.

mod build;
mod new;
mod python;
mod rust;
mod test;

use std::fmt::Display;
use std::path::Path;

use clap::ValueEnum;

pub use self::new::{for_a_shell, write as write_files};
use crate::Failure;
use crate::arguments::PluginCommand;
use crate::terminal::say_error;

/// A path inside the project, and the file's text.
type File = (String, String);

trait Language {
    /// The file by which a project in this language is known.
    fn manifest(&self) -> &'static str;

    /// A project whose plugin is a moving average, as `templates/topology.yaml` uses it: it takes `field` and
    /// `count`, and adds `average`.
    fn scaffold(&self, name: &str) -> Scaffold;

    /// The component's bytes. The tools' own messages go to standard error.
    fn build(&self, project: &Path) -> Result<Vec<u8>, Failure>;
}

struct Scaffold {
    /// All but the topology, the sample input and the README.
    files: Vec<File>,
    /// The file that the author edits.
    source: String,
    /// The command that tests the logic without the sandbox.
    native_test: &'static str,
    /// The README's last paragraph.
    about_sdk: &'static str,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Lang {
    Rust,
    Python,
}

impl Lang {
    fn language(self) -> &'static dyn Language {
        match self {
            Lang::Rust => &rust::Rust,
            Lang::Python => &python::Python,
        }
    }
}

pub fn run(command: &PluginCommand) -> Result<(), Failure> {
    match command {
        PluginCommand::Hosted(command) => crate::client::run_for_plugins(command),
        PluginCommand::New { name, lang } => new::new(name, lang.language()),
        PluginCommand::Build(arguments) => build::build(arguments).map(drop),
        PluginCommand::Test(arguments) => test::test(arguments),
    }
}

/// Replaces each `{{hole}}`.
fn fill(template: &str, holes: &[(&str, &str)]) -> String {
    holes.iter().fold(template.into(), |text, (hole, value)| text.replace(&format!("{{{{{hole}}}}}"), value))
}

fn failed(message: impl Display, cure: Option<&str>) -> Failure {
    say_error(message, cure);
    Failure::RunFailed
}

fn wrong_use(message: impl Display, cure: &str) -> Failure {
    say_error(message, Some(cure));
    Failure::WrongUse
}
