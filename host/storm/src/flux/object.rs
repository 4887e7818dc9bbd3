//! A Java object as Flux describes it: its class, its constructor's arguments, and the calls that configure it.

use contextor_model::Problem;
use contextor_model::wording::{excerpt, plain_name, quoted_list};
use contextor_topology::yaml::{Content, Node, Size};
use contextor_topology::{Diagnostics, Span};

use super::native::map;

pub const OBJECT_KEYS: [&str; 7] =
    ["id", "className", "constructorArgs", "factory", "factoryArgs", "properties", "configMethods"];

#[derive(Clone)]
pub struct JavaObject {
    pub id: String,
    pub id_span: Span,
    pub section: &'static str,
    pub class: String,
    pub class_span: Span,
    pub factory: Option<String>,
    /// The arguments of the constructor or the factory.
    pub arguments: Vec<Node>,
    /// The properties, and then the methods.
    pub calls: Vec<Call>,
    pub node: Node,
    pub size: Size,
}

#[derive(Clone)]
pub struct Call {
    pub name: String,
    pub span: Span,
    /// What the call sets: `lag` for the property `lag`, and for the methods `setLag` and `withLag`.
    pub setting: String,
    pub arguments: Vec<Node>,
}

impl JavaObject {
    pub fn read(node: &Node, section: &'static str, diagnostics: &mut Diagnostics) -> Option<Self> {
        let what = format!("an item of `{section}`");
        let (id, id_span) = match section {
            "customClass" => (section, &node.span),
            _ => required(node, &what, "id", diagnostics)?,
        };
        let (class, class_span) = match section {
            "mqttconfig" | "kafkaconfig" => (section, id_span),
            _ => required(node, &format!("`{id}`"), "className", diagnostics).unwrap_or(("", id_span)),
        };
        let factory = optional(node, "factory", diagnostics).map(|(name, _)| name.to_owned());
        let arguments =
            [items(node, "constructorArgs", diagnostics), items(node, "factoryArgs", diagnostics)].concat();
        let mut calls = Vec::new();
        for property in items(node, "properties", diagnostics) {
            check_keys(property, "a property", &["name", "value", "ref", "reflist"], diagnostics);
            let Some((name, span)) = required(property, "a property", "name", diagnostics) else { continue };
            let arguments = property.entries().iter().filter_map(|entry| match entry.key.as_str() {
                "value" => Some(entry.value.clone()),
                key @ ("ref" | "reflist") => Some(map(&entry.key_span, [(key, entry.value.clone())])),
                _ => None,
            });
            let arguments = arguments.collect();
            calls.push(Call { name: name.into(), span: span.clone(), setting: name.into(), arguments });
        }
        for method in items(node, "configMethods", diagnostics) {
            check_keys(method, "a method", &["name", "args"], diagnostics);
            let Some((name, span)) = required(method, "a method", "name", diagnostics) else { continue };
            let setting = ["set", "with"].iter().find_map(|verb| name.strip_prefix(verb));
            let setting = setting.filter(|rest| rest.starts_with(char::is_uppercase)).unwrap_or(name).into();
            let arguments = items(method, "args", diagnostics).to_vec();
            calls.push(Call { name: name.into(), span: span.clone(), setting, arguments });
        }
        Some(JavaObject {
            id: id.into(),
            id_span: id_span.clone(),
            section,
            class: class.into(),
            class_span: class_span.clone(),
            factory,
            arguments,
            calls,
            node: node.clone(),
            size: node.size(),
        })
    }

    /// The class's name without its package or outer class.
    pub fn short_class(&self) -> &str {
        self.class.rsplit(['.', '$']).next().unwrap_or_default()
    }

    /// The short name of one of Storm's own classes. Empty for any other class, which could do anything under the
    /// same name.
    pub fn storm_class(&self) -> &str {
        let is_storms =
            ["org.apache.storm.", "backtype.storm.", "storm."].iter().any(|it| self.class.starts_with(it));
        if is_storms { self.short_class() } else { "" }
    }

    /// Returns what a generic bolt is given as its algorithm, by its constructor or by a setter.
    pub fn algorithms(&self) -> impl Iterator<Item = &Node> {
        let setters = self.calls.iter().filter(|call| call.word() == "algorithm");
        self.arguments.iter().chain(setters.flat_map(|call| &call.arguments))
    }
}

impl Call {
    /// The setting in lower case and without punctuation, for matching: `timestampfield`.
    pub fn word(&self) -> String {
        plain_name(&self.setting)
    }
}

/// Returns a list's items. A single value counts as a list of one.
pub fn listed(node: &Node) -> &[Node] {
    if node.is_broken() { &[] } else { node.items() }
}

pub fn items<'a>(node: &'a Node, key: &str, diagnostics: &mut Diagnostics) -> &'a [Node] {
    let Some(entry) = node.entry(key) else { return &[] };
    if matches!(entry.value.content, Content::Map(_)) {
        let problem = Problem::error(format!("`{key}` must be a list"));
        diagnostics.add(&entry.key_span, problem.cure("Begin each of its items with `- `."));
        return &[];
    }
    listed(&entry.value)
}

pub fn required<'a>(
    node: &'a Node,
    what: &str,
    key: &str,
    diagnostics: &mut Diagnostics,
) -> Option<(&'a str, &'a Span)> {
    let entry = node.entry(key);
    let found =
        entry.and_then(|entry| Some((entry.value.text().filter(|it| !it.is_empty())?, &entry.value.span)));
    if found.is_none() {
        let span = entry.or(node.entries().first()).map_or(&node.span, |entry| &entry.key_span);
        diagnostics.add(span, Problem::error(format!("{what} needs a text as its `{key}`")));
    }
    found
}

/// Returns an optional text and its span. A list or a map is reported, so that it does not pass for a missing
/// setting.
pub fn optional<'a>(node: &'a Node, key: &str, diagnostics: &mut Diagnostics) -> Option<(&'a str, &'a Span)> {
    let entry = node.entry(key)?;
    if is_compound(&entry.value) {
        diagnostics
            .add(&entry.key_span, Problem::error(format!("`{key}` must be a text, not a list or a map")));
    }
    Some((entry.value.text()?, &entry.value.span))
}

pub fn is_compound(node: &Node) -> bool {
    matches!(node.content, Content::List(_) | Content::Map(_))
}

pub fn check_keys(node: &Node, what: &str, known: &[&str], diagnostics: &mut Diagnostics) {
    for entry in node.entries().iter().filter(|entry| !known.contains(&entry.key.as_str())) {
        let problem = Problem::error(format!("{what} has no setting `{}`", excerpt(&entry.key, 80)));
        let otherwise = format!("It takes {}.", quoted_list(known.iter().copied()));
        diagnostics.add(&entry.key_span, problem.suggest(&entry.key, known.iter().copied(), otherwise));
    }
}
