//! Values from the command line, and from the files that it names.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use contextor_model::Problem;

use crate::document::Diagnostic;
use crate::yaml::{self, Content, Node, Scalar};
use crate::{Hosting, ParsedTopology, dotenv, properties};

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
    pub fn read_file(&mut self, path: &Path) -> Result<(), Box<Diagnostic>> {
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
    pub fn read_filter(&mut self, path: &Path) -> Result<(), Box<Diagnostic>> {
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

    fn read_yaml(&mut self, path: &Path) -> Result<(), Box<Diagnostic>> {
        let (document, root) = yaml::read(path).map_err(|diagnostic| diagnostic.without_text())?;
        let Content::Map(entries) = root.content else {
            let cure = "Write one `name: value` on each line. For `name=value`, end the file's name in .env or .properties.";
            let problem = Problem::error("expected a map of variables").cure(cure);
            // No line is shown, as it may hold a secret.
            return Err(Box::new(Diagnostic { problem, document, span: None }));
        };
        self.given.extend(entries.into_iter().map(|entry| (entry.key, Given::File(entry.value))));
        Ok(())
    }
}

/// A setting of a source or a sink, at any depth, that variables went into.
pub struct FilledSetting {
    pub part: String,
    pub is_of_sink: bool,
    /// From the part's own settings down to this one.
    pub keys: Vec<String>,
    pub text: String,
    /// Each has its value, unless that is the topology's own default.
    pub variables: BTreeMap<String, Option<Arc<str>>>,
}

impl ParsedTopology {
    pub fn filled_settings(&self) -> Vec<FilledSetting> {
        let mut found = Vec::new();
        for section in ["sources", "sinks"] {
            for part in self.root.entries_under(section) {
                let mut waiting = vec![(Vec::new(), &part.value)];
                while let Some((keys, node)) = waiting.pop() {
                    match &node.content {
                        Content::Scalar(Scalar { text, variables, .. }) if !variables.is_empty() => {
                            let (text, variables, is_of_sink) =
                                (text.clone(), variables.clone(), section == "sinks");
                            found.push(FilledSetting {
                                part: part.key.clone(),
                                is_of_sink,
                                keys,
                                text,
                                variables,
                            });
                        }
                        Content::List(items) => waiting.extend(items.iter().map(|item| (keys.clone(), item))),
                        Content::Map(entries) => {
                            let below = |key: &String| keys.iter().chain([key]).cloned().collect();
                            waiting.extend(entries.iter().map(|entry| (below(&entry.key), &entry.value)));
                        }
                        Content::Scalar(_) | Content::Broken => {}
                    }
                }
            }
        }
        found
    }
}
