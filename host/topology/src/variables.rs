//! Values from the command line, and from the files that it names.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use contextor_model::Problem;

use crate::document::Finding;
use crate::yaml::{self, Content, Node, Scalar};
use crate::{dotenv, properties};

/// Values that override a topology's `vars`. Later ones win.
#[derive(Default)]
pub struct Variables {
    pub(crate) given: BTreeMap<String, Given>,
    /// The names that .env files give, which also stand in for the environment's.
    pub(crate) environment: HashSet<String>,
}

pub(crate) enum Given {
    /// Taken as it is.
    CommandLine(String),
    File(Node),
}

impl Variables {
    pub fn set(&mut self, name: &str, value: &str) {
        self.given.insert(name.into(), Given::CommandLine(value.into()));
    }

    /// Reads a .properties file, a .env file, or else a YAML map. No fault shows a value.
    pub fn read_file(&mut self, path: &Path) -> Result<(), Box<Finding>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let pairs = match name.rsplit('.').next().unwrap_or_default() {
            "properties" => {
                let literal = |(name, value): (String, String)| (name, value.replace("${", "$${"));
                properties::read(path)?.into_iter().map(literal).collect()
            }
            "yaml" | "yml" | "json" => return self.read_yaml(path),
            extension if extension == "env" || name.starts_with(".env") => {
                let pairs = dotenv::read(path)?;
                self.environment.extend(pairs.iter().map(|(name, _)| name.clone()));
                pairs
            }
            _ => return self.read_yaml(path),
        };
        for (name, text) in pairs {
            let template = Some(String::new());
            let scalar = Scalar { text, template, may_be_inline: true, ..Scalar::default() };
            self.given.insert(name, Given::File(Node { span: 0..0, content: Content::Scalar(scalar) }));
        }
        Ok(())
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
