//! Fills in `${name}` and `${env.NAME}` after parsing, so that a value may hold any character.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use contextor_model::Problem;

use crate::document::{Finding, Findings, Span};
use crate::secrets::Secrets;
use crate::yaml::{self, Content, Node, Scalar, Size};
use crate::{dotenv, properties};

const LONGEST_CHAIN: usize = 32;

/// Values that override a topology's `vars`. Later ones win.
#[derive(Default)]
pub struct Variables {
    given: BTreeMap<String, Given>,
    /// The names that .env files give, which also stand in for the environment's.
    environment: HashSet<String>,
    /// A Flux file may read the environment.
    pub has_env_filter: bool,
}

enum Given {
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

pub fn substitute(root: &mut Node, variables: &Variables, findings: &mut Findings) -> Secrets {
    let defaults = root.entry("vars").map_or(&[][..], |vars| vars.value.entries());
    let mut filler = Filler {
        defaults: defaults.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect(),
        variables,
        findings,
        used: HashSet::new(),
        chain: Vec::new(),
        secrets: Secrets::default(),
        size: Some(root.size()),
    };
    if let Content::Map(entries) = &mut root.content {
        entries
            .iter_mut()
            .filter(|entry| entry.key != "vars")
            .for_each(|entry| filler.fill(&mut entry.value, 1));
    }
    for (name, given) in &variables.given {
        if matches!(given, Given::CommandLine(_)) && !filler.used.contains(name) {
            let problem = Problem::warning(format!(
                "`--set {name}` has no effect: the topology does not use `${{{name}}}`"
            ));
            let known = filler.used.iter().chain(filler.defaults.keys()).filter(|known| *known != name);
            filler.findings.add_for_file(problem.suggest(name, known.map(String::as_str), "Leave it out."));
        }
    }
    filler.secrets.add_from_connectors(root);
    filler.secrets
}

struct Filler<'a> {
    defaults: HashMap<String, Node>,
    variables: &'a Variables,
    findings: &'a mut Findings,
    used: HashSet<String>,
    /// The variables being filled in, outermost first.
    chain: Vec<String>,
    secrets: Secrets,
    /// None once the limit is passed.
    size: Option<Size>,
}

enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

/// None if a `${` is never closed. `$${` is a literal `${`.
fn pieces(mut text: &str) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if before.ends_with('$') {
            pieces.extend([Piece::Text(before), Piece::Text("{")]);
            text = after;
        } else {
            let (name, rest) = after.split_once('}')?;
            pieces.extend([Piece::Text(before), Piece::Variable(name.trim())]);
            text = rest;
        }
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| !matches!(piece, Piece::Text("")));
    Some(pieces)
}

impl Filler<'_> {
    fn fill(&mut self, node: &mut Node, depth: usize) {
        match &mut node.content {
            Content::Scalar(scalar) if scalar.text.contains("${") => {
                node.content = self.filled(&scalar.text, &node.span, depth).unwrap_or(Content::Broken);
            }
            Content::List(items) => items.iter_mut().for_each(|item| self.fill(item, depth + 1)),
            Content::Map(entries) => {
                for entry in entries {
                    if entry.key.contains("${")
                        && let Some(Content::Scalar(key)) = self.filled(&entry.key, &entry.key_span, depth)
                    {
                        entry.key = key.text;
                    }
                    self.fill(&mut entry.value, depth + 1);
                }
            }
            Content::Scalar(_) | Content::Broken => {}
        }
    }

    fn filled(&mut self, template: &str, span: &Span, depth: usize) -> Option<Content> {
        let Some(pieces) = pieces(template) else {
            return self.refuse(
                span,
                Problem::error("this `${` is never closed").cure("For a literal `${`, write `$${`."),
            );
        };
        let template = Some(template.to_owned());
        if let [Piece::Variable(name)] = pieces[..] {
            let value = self.value_of(name, span, depth)?;
            let is_null = value.is_null();
            return Some(match value.content {
                Content::Scalar(scalar) if !is_null => Content::Scalar(Scalar { template, ..scalar }),
                other => other,
            });
        }
        let (mut joined, mut whole) = (Scalar { quoted: true, template, ..Scalar::default() }, true);
        for piece in pieces {
            match piece {
                Piece::Text(text) => joined.text += text,
                Piece::Variable(name) => match self.value_of(name, span, depth).map(|value| value.content) {
                    Some(Content::Scalar(value)) => {
                        joined.from_command_line |= joined.text.is_empty() && value.from_command_line;
                        joined.text += &value.text;
                    }
                    Some(Content::List(_) | Content::Map(_)) => {
                        let problem = Problem::error(format!(
                            "`${{{name}}}` is a list or a map, and cannot be part of a text"
                        ));
                        return self.refuse(span, problem);
                    }
                    Some(Content::Broken) | None => whole = false,
                },
            }
        }
        whole.then_some(Content::Scalar(joined))
    }

    fn value_of(&mut self, name: &str, span: &Span, depth: usize) -> Option<Node> {
        self.used.insert(name.into());
        let literal = |text: &str, from_command_line| Node {
            span: span.clone(),
            content: Content::Scalar(Scalar {
                text: text.into(),
                from_command_line,
                template: Some(String::new()),
                ..Scalar::default()
            }),
        };
        let (mut value, is_literal) = match (self.variables.given.get(name), name.strip_prefix("env.")) {
            (Some(Given::CommandLine(text)), _) => (literal(text, true), true),
            (Some(Given::File(node)), _) => {
                let mut node = node.clone();
                yaml::move_to(&mut node, span);
                (node, false)
            }
            (None, Some(variable)) => match std::env::var(variable) {
                Ok(text) => {
                    self.secrets.add(&text, format!("${{{name}}}"));
                    (literal(&text, false), true)
                }
                Err(_) if self.variables.environment.contains(variable) => {
                    let value = self.value_of(variable, span, depth)?;
                    if let Content::Scalar(scalar) = &value.content {
                        self.secrets.add(&scalar.text, format!("${{{name}}}"));
                    }
                    return Some(value);
                }
                Err(_) => {
                    let problem = Problem::error(format!("the environment variable `{variable}` is not set"));
                    return self
                        .refuse(span, problem.cure(format!("Set it first: `export {variable}=...`.")));
                }
            },
            (None, None) => match self.defaults.get(name) {
                Some(node) => (node.clone(), false),
                None => return self.refuse(span, self.unset(name)),
            },
        };
        if let Err(problem) = self.size.as_mut()?.grow(value.size(), depth) {
            self.size = None;
            return self.refuse(span, problem);
        }
        if self.chain.iter().any(|outer| outer == name) || self.chain.len() >= LONGEST_CHAIN {
            let chain = self.chain.join(" -> ");
            return self.refuse(
                span,
                Problem::error(format!("variables refer to each other without end: {chain} -> {name}"))
                    .cure("Give one of them a plain value."),
            );
        }
        if !is_literal {
            self.chain.push(name.into());
            self.fill(&mut value, depth);
            self.chain.pop();
        }
        Some(value)
    }

    fn unset(&self, name: &str) -> Problem {
        let known = self.defaults.keys().chain(self.variables.given.keys()).map(String::as_str);
        let cure = format!("Give it with `--set {name}=...`, or a default under `vars`.");
        Problem::error(format!("the variable `{name}` is not set")).suggest(name, known, cure)
    }

    fn refuse<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.findings.add(span, problem);
        None
    }
}
