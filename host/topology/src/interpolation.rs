//! Fills in `${name}` and `${env.NAME}` after parsing, so that a value may hold any character.

use std::collections::{BTreeSet, HashMap};

use contextor_model::Problem;

use crate::diagnostics::Diagnostics;
use crate::document::Span;
use crate::hosting::stray_secret;
use crate::secrets::Secrets;
use crate::variables::{Given, Variables, unset_in_environment, unused_assignment};
use crate::yaml::{Content, Node, Scalar, Size};

const MAX_CHAIN: usize = 32;

pub struct Interpolator<'a> {
    pub defaults: HashMap<String, Node>,
    /// The parameters of the flow that is being filled in, which hide variables of the same names. None stands for an
    /// optional parameter that was not given.
    pub parameters: HashMap<String, Option<Node>>,
    pub diagnostics: &'a mut Diagnostics,
    variables: &'a Variables,
    pub used: BTreeSet<String>,
    /// The variables being filled in, outermost first.
    chain: Vec<String>,
    pub secrets: Secrets,
    /// The size of the tree so far. None once the limit is passed.
    size: Option<Size>,
}

enum Segment<'a> {
    Text(&'a str),
    Variable(&'a str),
}

/// Splits a text at its variables. `$${` is a literal `${`. None if a `${` is never closed.
fn segments(mut text: &str) -> Option<Vec<Segment<'_>>> {
    let mut segments = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if before.ends_with('$') {
            segments.extend([Segment::Text(before), Segment::Text("{")]);
            text = after;
        } else {
            let (name, rest) = after.split_once('}')?;
            segments.extend([Segment::Text(before), Segment::Variable(name.trim())]);
            text = rest;
        }
    }
    segments.push(Segment::Text(text));
    segments.retain(|segment| !matches!(segment, Segment::Text("")));
    Some(segments)
}

fn note_variable(value: &mut Node, name: &str, is_given: bool) {
    value.visit_mut(&mut |node| {
        if let Content::Scalar(scalar) = &mut node.content {
            scalar.variables.insert(name.into(), is_given.then(|| scalar.text[..].into()));
        }
    });
}

impl<'a> Interpolator<'a> {
    pub fn new(root: &Node, variables: &'a Variables, diagnostics: &'a mut Diagnostics) -> Self {
        let (defaults, parameters, used, chain, secrets) = Default::default();
        Interpolator {
            defaults,
            parameters,
            diagnostics,
            variables,
            used,
            chain,
            secrets,
            size: Some(root.size()),
        }
    }

    /// Counts what includes and flows add to the tree. Returns None past the limit.
    pub fn count(&mut self, size: Size, span: &Span) -> Option<()> {
        self.grow(size, span, 0)
    }

    fn grow(&mut self, size: Size, span: &Span, depth: usize) -> Option<()> {
        let Err(problem) = self.size.as_mut()?.grow(size, depth) else { return Some(()) };
        self.size = None;
        self.refuse(span, problem)
    }

    pub fn is_full(&self) -> bool {
        self.size.is_none()
    }

    pub fn warn_of_unused_assignments(&mut self) {
        for name in self.variables.assigned().filter(|name| !self.used.contains(*name)) {
            let known = self.used.iter().chain(self.defaults.keys()).map(String::as_str);
            self.diagnostics.add_for_file(unused_assignment(name, known.filter(|known| *known != name)));
        }
    }

    /// Looks up a flow's parameter. Parameters are not visible inside a variable's own value.
    fn parameter(&self, name: &str) -> Option<&Option<Node>> {
        self.parameters.get(name).filter(|_| self.chain.is_empty())
    }

    /// Returns the parameter if `node` is exactly `${parameter}`.
    fn sole_parameter(&self, node: &Node) -> Option<&Option<Node>> {
        let Content::Scalar(scalar) = &node.content else { return None };
        self.parameter(scalar.text.strip_prefix("${")?.strip_suffix('}')?.trim())
    }

    fn is_left_out(&self, node: &Node) -> bool {
        self.sole_parameter(node).is_some_and(Option::is_none)
    }

    pub fn fill(&mut self, node: &mut Node, depth: usize) {
        // A parameter's value keeps its span, so that a wrong value is reported where it is given.
        if let Some(Some(value)) = self.sole_parameter(node).filter(|_| !self.is_full()).cloned() {
            let counted = self.grow(value.size(), &node.span, depth);
            *node = if counted.is_some() { value } else { Node { content: Content::Broken, ..value } };
            return;
        }
        match &mut node.content {
            Content::Scalar(scalar) if scalar.text.contains("${") => {
                node.content = self.filled(scalar, &node.span, depth).unwrap_or(Content::Broken);
            }
            Content::List(items) => {
                items.retain(|item| !self.is_left_out(item));
                items.iter_mut().for_each(|item| self.fill(item, depth + 1));
            }
            Content::Map(entries) => {
                entries.retain(|entry| !self.is_left_out(&entry.value));
                for entry in entries {
                    if entry.key.contains("${")
                        && let key = (Scalar { text: entry.key.clone(), ..Scalar::default() })
                        && let Some(Content::Scalar(key)) = self.filled(&key, &entry.key_span, depth)
                    {
                        if key.has_secret {
                            self.diagnostics.add(&entry.key_span, stray_secret());
                        } else {
                            entry.key = key.text;
                        }
                    }
                    self.fill(&mut entry.value, depth + 1);
                }
            }
            Content::Scalar(_) | Content::Broken => {}
        }
    }

    fn filled(&mut self, written: &Scalar, span: &Span, depth: usize) -> Option<Content> {
        let Some(segments) = segments(&written.text) else {
            return self.refuse(
                span,
                Problem::error("this `${` is never closed").cure("For a literal `${`, write `$${`."),
            );
        };
        let template = Some(written.text.clone());
        if let [Segment::Variable(name)] = segments[..] {
            let value = self.value_of(name, span, depth)?;
            let is_null = value.is_null();
            return Some(match value.content {
                Content::Scalar(scalar) if !is_null => Content::Scalar(Scalar { template, ..scalar }),
                other => other,
            });
        }
        let (mut joined, mut whole) = (Scalar { quoted: true, template, ..Scalar::default() }, true);
        joined.folder.clone_from(&written.folder);
        for segment in segments {
            match segment {
                Segment::Text(text) => joined.text += text,
                Segment::Variable(name) => {
                    match self.value_of(name, span, depth).map(|value| value.content) {
                        Some(Content::Scalar(value)) => {
                            joined.from_command_line |= joined.text.is_empty() && value.from_command_line;
                            if joined.text.is_empty() && !value.text.is_empty() {
                                joined.folder = value.folder;
                            }
                            joined.text += &value.text;
                            joined.has_secret |= value.has_secret;
                            joined.variables.extend(value.variables);
                        }
                        Some(Content::List(_) | Content::Map(_)) => {
                            let problem = Problem::error(format!(
                                "`${{{name}}}` is a list or a map, and cannot be part of a text"
                            ));
                            return self.refuse(span, problem);
                        }
                        Some(Content::Broken) | None => whole = false,
                    }
                }
            }
        }
        whole.then_some(Content::Scalar(joined))
    }

    fn value_of(&mut self, name: &str, span: &Span, depth: usize) -> Option<Node> {
        let literal = |text: &str, from_command_line| {
            Scalar { from_command_line, ..Scalar::of_variable(text.into()) }.at(span)
        };
        if let Some(parameter) = self.parameter(name).filter(|_| !self.is_full()) {
            let value = parameter.clone().unwrap_or_else(|| literal("", false));
            return self.grow(value.size(), span, depth).map(|()| value);
        }
        self.size?;
        self.used.insert(name.into());
        if let Some(outcome) = self.secret(name) {
            let text = outcome.map_or_else(|problem| self.refuse(span, problem), Some)?;
            self.secrets.add(&text, format!("${{{name}}}"));
            let value = Scalar { has_secret: true, ..Scalar::of_variable(text) }.at(span);
            return self.grow(value.size(), span, depth).map(|()| value);
        }
        let (mut value, is_literal) = match (self.variables.given.get(name), name.strip_prefix("env.")) {
            (Some(Given::CommandLine(text)), _) => (literal(text, true), true),
            (Some(Given::File(node)), _) => {
                let mut node = node.clone();
                node.move_to(span);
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
                Err(_) => return self.refuse(span, unset_in_environment(variable)),
            },
            (None, None) => match self.defaults.get(name) {
                Some(node) => (node.clone(), false),
                None => return self.refuse(span, self.unset(name)),
            },
        };
        self.grow(value.size(), span, depth)?;
        if self.chain.iter().any(|outer| outer == name) || self.chain.len() >= MAX_CHAIN {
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
        note_variable(&mut value, name, is_literal || self.variables.given.contains_key(name));
        Some(value)
    }

    /// Looks up a hosted topology's `${secret.NAME}`, and refuses its `${env.NAME}`. None for any other name, or if
    /// the topology is not hosted.
    fn secret(&self, name: &str) -> Option<Result<String, Problem>> {
        let stored = &self.variables.owner.as_ref()?.secrets;
        if let Some(variable) = name.strip_prefix("env.") {
            let cure = format!(
                "Store it with `contextor secret set {variable}`, and write `${{secret.{variable}}}`."
            );
            return Some(Err(Problem::error("a hosted topology cannot read the environment").cure(cure)));
        }
        let secret = name.strip_prefix("secret.")?;
        Some(stored.get(secret).cloned().ok_or_else(|| {
            let (known, cure) =
                (stored.keys().map(String::as_str), format!("`contextor secret set {secret}` stores it."));
            Problem::error(format!("there is no secret `{secret}`")).suggest(secret, known, cure)
        }))
    }

    fn unset(&self, name: &str) -> Problem {
        if name.starts_with("secret.") {
            return Problem::error(format!("`${{{name}}}` is from a server's store of secrets"))
                .cure(format!("To run the topology here, give it with `--set {name}=...` or `--vars`."));
        }
        let known = self
            .parameters
            .keys()
            .chain(self.defaults.keys())
            .chain(self.variables.given.keys())
            .map(String::as_str);
        let cure = format!("Give it with `--set {name}=...`, or a default under `vars`.");
        Problem::error(format!("the variable `{name}` is not set")).suggest(name, known, cure)
    }

    fn refuse<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.diagnostics.add(span, problem);
        None
    }
}
