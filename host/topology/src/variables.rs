//! Values from the command line, and from the files that it names.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use contextor_model::Problem;

use crate::document::Finding;
use crate::yaml::{self, Content, Node, Scalar};
use crate::{Draft, Hosting, dotenv, properties};

/// Values that override a topology's `vars`. Later ones win.
#[derive(Clone, Default)]
pub struct Variables {
    pub(crate) given: BTreeMap<String, Given>,
    /// The names that .env files give, which also stand in for the environment's.
    pub(crate) environment: HashSet<String>,
    /// A Flux file may read the environment.
    pub has_env_filter: bool,
    /// Then there is no environment.
    pub(crate) hosting: Option<Hosting>,
}

#[derive(Clone)]
pub(crate) enum Given {
    /// Taken as it is.
    CommandLine(String),
    File(Node),
}

impl Variables {
    pub fn hosted(hosting: &Hosting) -> Self {
        Variables { hosting: Some(hosting.clone()), ..Variables::default() }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.given.insert(name.into(), Given::CommandLine(value.into()));
    }

    /// Reads a .properties file, a .env file, or else a YAML map. No fault shows a value.
    pub fn read_file(&mut self, path: &Path) -> Result<(), Box<Finding>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let pairs = match name.rsplit('.').next().unwrap_or_default() {
            "properties" => return self.read_filter(path),
            "yaml" | "yml" | "json" => return self.read_yaml(path),
            extension if extension == "env" || name.starts_with(".env") => {
                let pairs = dotenv::read(path)?;
                self.environment.extend(pairs.iter().map(|(name, _)| name.clone()));
                pairs
            }
            _ => return self.read_yaml(path),
        };
        self.add_texts(pairs);
        Ok(())
    }

    /// Reads a .properties file, whatever it is called.
    pub fn read_filter(&mut self, path: &Path) -> Result<(), Box<Finding>> {
        let literal = |(name, value): (String, String)| (name, value.replace("${", "$${"));
        self.add_texts(properties::read(path)?.into_iter().map(literal).collect());
        Ok(())
    }

    fn add_texts(&mut self, pairs: Vec<(String, String)>) {
        for (name, text) in pairs {
            let template = Some(String::new());
            let scalar = Scalar { text, template, may_be_inline: true, ..Scalar::default() };
            self.given.insert(name, Given::File(Node { span: 0..0, content: Content::Scalar(scalar) }));
        }
    }

    /// As Flux takes it, with no variables filled in.
    pub(crate) fn value(&self, name: &str) -> Option<Node> {
        let text = match self.given.get(name)? {
            Given::CommandLine(text) => text.clone(),
            Given::File(Node { content: Content::Scalar(scalar), .. }) => scalar.text.replace("$${", "${"),
            Given::File(node) => return Some(node.clone()),
        };
        let scalar = Scalar { text, template: Some(String::new()), ..Scalar::default() };
        Some(Node { span: 0..0, content: Content::Scalar(scalar) })
    }

    /// As `--set` would give them; or the name of one that is a list or a map.
    pub fn texts(&self) -> Result<BTreeMap<String, String>, &str> {
        let text = |name: &str| match self.value(name)?.content {
            Content::Scalar(scalar) => Some((name.into(), scalar.text)),
            _ => None,
        };
        self.given.keys().map(|name| text(name).ok_or(name.as_str())).collect()
    }

    /// The names from `--set`.
    pub(crate) fn assigned(&self) -> impl Iterator<Item = &str> {
        self.given
            .iter()
            .filter(|(_, given)| matches!(given, Given::CommandLine(_)))
            .map(|(name, _)| name.as_str())
    }

    fn read_yaml(&mut self, path: &Path) -> Result<(), Box<Finding>> {
        let (document, root) = yaml::read(path).map_err(|finding| finding.without_text())?;
        let Content::Map(entries) = root.content else {
            let cure = "Write one `name: value` on each line. For `name=value`, end the file's name in .env or .properties.";
            let problem = Problem::error("expected a map of variables").cure(cure);
            // No line is shown, as it may hold a secret.
            return Err(Box::new(Finding { problem, document, span: None }));
        };
        self.given.extend(entries.into_iter().map(|entry| (entry.key, Given::File(entry.value))));
        Ok(())
    }
}

impl Draft {
    /// The sinks whose `file` is made of one of these variables.
    pub fn sinks_with_files_from(&self, variables: &Variables) -> Vec<String> {
        let is_given = |file: &Scalar| {
            let mentions = file.template.iter().flat_map(|template| template.split("${").skip(1));
            let mut names = mentions.filter_map(|rest| rest.split_once('}')).map(|(name, _)| name.trim());
            file.from_command_line || names.any(|name| variables.given.contains_key(name))
        };
        let sinks = self.root.entries_under("sinks").iter().filter(|sink| {
            let file = sink.value.entry("file").map(|file| &file.value.content);
            matches!(file, Some(Content::Scalar(file)) if is_given(file))
        });
        sinks.map(|sink| sink.key.clone()).collect()
    }
}
