//! Variables from the command line, and from the files that it names.

mod dotenv;
mod properties;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use contextor_model::Problem;

use crate::document::Diagnostic;
use crate::hosting::OwnerContext;
use crate::yaml::{self, Content, Node, Scalar};

/// Values that override a topology's `vars`. A later value replaces an earlier one.
#[derive(Clone, Default)]
pub struct Variables {
    pub(crate) given: BTreeMap<String, Given>,
    /// The names from .env files. They also answer for `${env.NAME}` where the environment does not.
    pub(crate) environment: HashSet<String>,
    /// Whether a file in another language may read the environment. A native topology always may.
    pub allows_environment: bool,
    /// Set for a hosted topology, which has its owner's secrets and no environment.
    pub(crate) owner: Option<OwnerContext>,
}

#[derive(Clone)]
pub(crate) enum Given {
    /// A literal value: variables in it are not filled in.
    CommandLine(String),
    File(Node),
}

impl Variables {
    pub fn hosted(owner: &OwnerContext) -> Self {
        Variables { owner: Some(owner.clone()), ..Variables::default() }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.given.insert(name.into(), Given::CommandLine(value.into()));
    }

    /// Reads a .properties file, a .env file, or else a YAML map. No error shows a value.
    pub fn read_file(&mut self, path: &Path) -> Result<(), Box<Diagnostic>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name.rsplit('.').next().unwrap_or_default() {
            "properties" => self.read_properties(path),
            "yaml" | "yml" | "json" => self.read_yaml(path),
            extension if extension == "env" || name.starts_with(".env") => {
                let pairs = dotenv::read(path)?;
                self.environment.extend(pairs.iter().map(|(name, _)| name.clone()));
                self.add_texts(pairs);
                Ok(())
            }
            _ => self.read_yaml(path),
        }
    }

    /// Reads a .properties file, whatever it is called.
    pub fn read_properties(&mut self, path: &Path) -> Result<(), Box<Diagnostic>> {
        let literal = |(name, value): (String, String)| (name, value.replace("${", "$${"));
        self.add_texts(properties::read(path)?.into_iter().map(literal).collect());
        Ok(())
    }

    fn add_texts(&mut self, pairs: Vec<(String, String)>) {
        for (name, text) in pairs {
            let scalar = Scalar { may_be_inline: true, ..Scalar::of_variable(text) };
            self.given.insert(name, Given::File(scalar.at(&(0..0))));
        }
    }

    /// Returns a variable's value without filling in the variables inside it.
    pub fn value(&self, name: &str) -> Option<Node> {
        let text = match self.given.get(name)? {
            Given::CommandLine(text) => text.clone(),
            Given::File(Node { content: Content::Scalar(scalar), .. }) => scalar.text.replace("$${", "${"),
            Given::File(node) => return Some(node.clone()),
        };
        Some(Scalar::of_variable(text).at(&(0..0)))
    }

    /// Returns all values as `--set` would give them. The error is the name of a variable that is a list or a map.
    pub fn texts(&self) -> Result<BTreeMap<String, String>, &str> {
        let text = |name: &str| match self.value(name)?.content {
            Content::Scalar(scalar) => Some((name.into(), scalar.text)),
            _ => None,
        };
        self.given.keys().map(|name| text(name).ok_or(name.as_str())).collect()
    }

    /// Returns the names from `--set`.
    pub fn assigned(&self) -> impl Iterator<Item = &str> {
        self.given
            .iter()
            .filter(|(_, given)| matches!(given, Given::CommandLine(_)))
            .map(|(name, _)| name.as_str())
    }

    fn read_yaml(&mut self, path: &Path) -> Result<(), Box<Diagnostic>> {
        let (document, root) = yaml::read(path).map_err(|diagnostic| diagnostic.without_text())?;
        let Content::Map(entries) = root.content else {
            let cure = "Write one `name: value` on each line. For `name=value`, end the file's name in .env or .properties.";
            let problem = Problem::error("expected a map of variables").cure(cure);
            // No line is shown, as it may hold a secret.
            return Err(Diagnostic::for_file(document, problem));
        };
        self.given.extend(entries.into_iter().map(|entry| (entry.key, Given::File(entry.value))));
        Ok(())
    }
}

/// The warning for a `--set` that nothing uses. `known` are the names to suggest.
pub fn unused_assignment<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Problem {
    Problem::warning(format!("`--set {name}` has no effect: the topology does not use `${{{name}}}`"))
        .suggest(name, known, "Leave it out.")
}

pub fn unset_in_environment(variable: &str) -> Problem {
    Problem::error(format!("the environment variable `{variable}` is not set"))
        .cure(format!("Set it first: `export {variable}=...`."))
}
