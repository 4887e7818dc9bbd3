//! Fills in Flux's `${name}`, `${name[0]}` and `${ENV-NAME}`.
//!
//! A filled scalar keeps a template in the native syntax, which is printed in place of its value. If a scalar could
//! not be filled, its text is that template.

use std::collections::BTreeMap;

use contextor_model::Problem;
use contextor_topology::translation::{unset_in_environment, unused_assignment};
use contextor_topology::yaml::placeholders::next_placeholder;
use contextor_topology::yaml::{self, Content, Node, Scalar, Size};
use contextor_topology::{Diagnostics, Secrets, Span, Variables};

/// A value is never printed if one of these words is in it, in its variable's name, or in its setting's name.
const SECRET_WORDS: [&str; 9] = ["pass", "pwd", "secret", "token", "key", "credential", "auth", "jaas", "@"];

pub fn is_unfilled(scalar: &Scalar) -> bool {
    scalar.template.as_ref() == Some(&scalar.text)
}

pub struct Placeholders<'a> {
    variables: &'a Variables,
    /// Every variable that is used, with its value if that may be printed.
    pub used: BTreeMap<String, Option<String>>,
    secrets: Secrets,
    /// The size of all files together. None once the limit is passed.
    size: Option<Size>,
}

#[derive(Clone, Copy, Default)]
struct PlaceholderContext {
    is_secret: bool,
    /// The value is inside a `config`, which has no effect.
    is_ignored: bool,
}

fn looks_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    SECRET_WORDS.iter().any(|word| text.contains(word))
}

impl<'a> Placeholders<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Placeholders {
            variables,
            used: BTreeMap::new(),
            secrets: Secrets::default(),
            size: Some(Size::default()),
        }
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.variables.value(name).is_some()
    }

    pub fn fill(&mut self, node: &mut Node, diagnostics: &mut Diagnostics) {
        match self.count(node.size(), &node.span, diagnostics) {
            Some(()) => self.fill_in(node, PlaceholderContext::default(), diagnostics),
            None => node.content = Content::Broken,
        }
    }

    pub fn finish(self, diagnostics: &mut Diagnostics) -> (Vec<(String, String)>, Secrets) {
        for name in self.variables.assigned().filter(|name| !self.used.contains_key(*name)) {
            diagnostics.add_for_file(unused_assignment(name, self.used.keys().map(String::as_str)));
        }
        (self.used.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(), self.secrets)
    }

    fn count(&mut self, size: Size, span: &Span, diagnostics: &mut Diagnostics) -> Option<()> {
        let grown = self.size.as_mut()?.grow(size, 0);
        grown.map_err(|problem| diagnostics.add(span, problem)).inspect_err(|()| self.size = None).ok()
    }

    fn fill_in(&mut self, node: &mut Node, mut context: PlaceholderContext, diagnostics: &mut Diagnostics) {
        // Flux names a setting beside its value: `{ name: password, value: X }`, or `args: [password, X]`.
        let label = match &node.content {
            Content::List(items) if items.len() > 1 => items.first(),
            _ => node.entry("name").filter(|_| node.entry("spouts").is_none()).map(|name| &name.value),
        };
        context.is_secret |= label.and_then(Node::text).is_some_and(looks_secret);
        match &mut node.content {
            Content::Scalar(scalar) if next_placeholder(&scalar.text).is_some() => {
                node.content = self.filled(scalar, &node.span, context, diagnostics);
            }
            Content::List(items) => {
                items.iter_mut().for_each(|item| self.fill_in(item, context, diagnostics))
            }
            Content::Map(entries) => {
                for entry in entries {
                    let is_secret = context.is_secret || looks_secret(&entry.key);
                    let is_ignored = context.is_ignored || entry.key == "config";
                    let key = Scalar { text: entry.key.clone(), quoted: true, ..Scalar::default() };
                    if let Content::Scalar(key) = self.filled(&key, &entry.key_span, context, diagnostics) {
                        entry.key = key.text;
                    }
                    self.fill_in(&mut entry.value, PlaceholderContext { is_secret, is_ignored }, diagnostics);
                }
            }
            Content::Scalar(_) | Content::Broken => {}
        }
    }

    fn filled(
        &mut self,
        written: &Scalar,
        span: &Span,
        context: PlaceholderContext,
        diagnostics: &mut Diagnostics,
    ) -> Content {
        let (mut text, mut template, mut rest) = (String::new(), String::new(), written.text.as_str());
        let (mut is_complete, mut is_alone) = (true, false);
        while let Some((before, name, after)) = next_placeholder(rest) {
            is_alone = template.is_empty() && before.is_empty() && after.is_empty();
            let native = name.strip_prefix("ENV-").map_or(name.into(), |name| format!("env.{name}"));
            (text, rest) = (text + before, after);
            template += &format!("{}${{{native}}}", before.replace("${", "$${"));
            let value = self.value(name, is_alone && !written.quoted, span).and_then(|value| {
                match (&value.content, is_alone) {
                    (Content::Scalar(_), _) | (_, true) => Ok(value),
                    _ => Err(Problem::error(format!("`${{{name}}}` is a list or a map, not part of a text"))),
                }
            });
            match value {
                Ok(value) if self.count(value.size(), span, diagnostics).is_none() => return Content::Broken,
                Ok(Node { content: Content::Scalar(value), .. }) => {
                    self.remember(&native, &value.text, context.is_secret);
                    text += &value.text;
                }
                Ok(mut value) => {
                    self.used.insert(native.clone(), None);
                    self.name_secrets(&mut value, &native, context.is_secret);
                    return value.content;
                }
                Err(problem) => {
                    is_complete = false;
                    self.used.insert(native, None);
                    let problem = match context.is_ignored {
                        true => Problem { severity: contextor_model::Severity::Warning, ..problem },
                        false => problem,
                    };
                    diagnostics.add(span, problem);
                }
            }
        }
        template += &rest.replace("${", "$${");
        let text = if is_complete { text + rest } else { template.clone() };
        Content::Scalar(Scalar { text, template: Some(template), quoted: !is_alone, ..Scalar::default() })
    }

    fn value(&self, name: &str, may_be_list: bool, span: &Span) -> Result<Node, Problem> {
        let unfolded = |node: Node| match node.text().filter(|text| text.starts_with(['[', '{'])) {
            Some(text) => yaml::parse_inline(text, span).unwrap_or(node),
            None => node,
        };
        let element = || {
            let (list, index) = name.strip_suffix(']')?.rsplit_once('[')?;
            let Content::List(items) = unfolded(self.variables.value(list)?).content else { return None };
            items.into_iter().nth(index.parse().ok()?)
        };
        let mut value = match name.strip_prefix("ENV-") {
            Some(_) if !self.variables.allows_environment => {
                let problem = Problem::error(format!("`${{{name}}}` reads the environment"));
                return Err(problem.cure("Allow that with `--env-filter`."));
            }
            Some(variable) => super::native::plain(
                span,
                std::env::var(variable).map_err(|_| unset_in_environment(variable))?,
            ),
            None => self.variables.value(name).or_else(element).ok_or_else(|| {
                Problem::error(format!("the variable `{name}` is not set"))
                    .cure(format!("Give it in a file with `--filter FILE`, or with `--set {name}=...`."))
            })?,
        };
        value.move_to(span);
        Ok(if may_be_list { unfolded(value) } else { value })
    }

    fn remember(&mut self, name: &str, value: &str, is_secret: bool) {
        let is_secret = is_secret || name.starts_with("env.") || looks_secret(name) || looks_secret(value);
        if is_secret {
            self.secrets.add(value, format!("${{{name}}}"));
            self.used.insert(name.into(), None);
        } else {
            self.used.entry(name.into()).or_insert_with(|| Some(value.into()));
        }
    }

    /// Makes each secret in a list or a map a variable of its own, because converting takes lists and maps apart.
    fn name_secrets(&mut self, node: &mut Node, name: &str, is_secret: bool) {
        match &mut node.content {
            Content::Scalar(scalar) => {
                let is_secret =
                    is_secret || name.starts_with("env.") || looks_secret(name) || looks_secret(&scalar.text);
                scalar.template = is_secret.then(|| format!("${{{}}}", name.trim_start_matches("env.")));
                if is_secret {
                    self.secrets.add(&scalar.text, "****".into());
                }
            }
            Content::List(items) => (items.iter_mut().enumerate())
                .for_each(|(index, item)| self.name_secrets(item, &format!("{name}.{index}"), is_secret)),
            Content::Map(entries) => (entries.iter_mut())
                .for_each(|it| self.name_secrets(&mut it.value, &format!("{name}.{}", it.key), is_secret)),
            Content::Broken => {}
        }
    }
}
