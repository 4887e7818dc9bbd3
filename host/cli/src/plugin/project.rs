//! Tells which language a plugin's project is in.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use contextor_model::wording::quoted_list;

use super::language::Language;
use super::{python, rust};
use crate::arguments::SandboxArguments;
use crate::failure::Failure;
use crate::terminal::wrong_use;

#[derive(Args)]
pub struct ProjectArguments {
    /// The project's folder.
    #[arg(value_name = "DIR", default_value = ".")]
    pub folder: PathBuf,
    #[command(flatten)]
    pub sandbox: SandboxArguments,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Lang {
    Rust,
    Python,
}

impl Lang {
    pub fn language(self) -> &'static dyn Language {
        match self {
            Lang::Rust => &rust::Rust,
            Lang::Python => &python::Python,
        }
    }
}

fn languages() -> impl Iterator<Item = &'static dyn Language> {
    Lang::value_variants().iter().map(|lang| lang.language())
}

pub fn language_of(project: &Path) -> Option<&'static dyn Language> {
    languages().find(|language| project.join(language.manifest()).is_file())
}

pub fn not_a_project(folder: &Path) -> Failure {
    let manifests = quoted_list(languages().map(Language::manifest));
    let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
    let message = format_args!("{} is not a plugin's project: it has none of {manifests}", folder.display());
    wrong_use(message, Some("Name the project's folder, or make one with `contextor plugin new NAME`."))
}
