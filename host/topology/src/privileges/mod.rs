//! Privileges: what only the owner of a hosted text may put in it. Other editors may keep them, but add none.
//!
//! A secret is bound to all the settings of its connector, since any of them may say where the secret is sent. An
//! editor could also reach a secret through the owner's files, by reading a key or by writing a file that a topology
//! includes. So the files that an editor newly names must be files of rows, or YAML files for an include.

mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::LazyLock;

use contextor_model::Problem;

pub use self::sources::HttpListener;
use self::sources::SourceConnector;
use crate::definition::{self, Direction};
use crate::diagnostics::Diagnostics;
use crate::document::{Diagnostic, Span};
use crate::hosting::{OwnerContext, ROW_SETTINGS};
use crate::parsed::ParsedTopology;
use crate::secrets::Secrets;
use crate::yaml::{self, Content, Entry, Node};

/// The extensions that any editor may name, each also with `.gz` or `.zst`. JSON may not be written, because it is
/// YAML too and so could be included.
const ROWS_WRITTEN: [&str; 9] = ["csv", "tsv", "jsonl", "ndjson", "parquet", "avro", "lp", "cbor", "msgpack"];
const ROWS_READ: [&str; 16] = [
    "csv", "tsv", "jsonl", "ndjson", "parquet", "avro", "lp", "cbor", "msgpack", "json", "txt", "xlsx",
    "xls", "ods", "lvm", "dat",
];
const INCLUDED: [&str; 2] = ["yaml", "yml"];

/// The settings of a connector that never appear in a received message, unlike its topic or its path.
const CONNECTION_SETTINGS: [&str; 8] =
    ["url", "brokers", "username", "password", "token", "sasl", "tls", "properties"];

/// A topology, or the definition of a source or a destination.
#[derive(Clone, Copy)]
pub struct HostedText<'a> {
    /// None for a topology.
    pub direction: Option<Direction>,
    pub name: &'a str,
    pub yaml: &'a str,
    pub vars: &'a BTreeMap<String, String>,
}

/// The privileges that some texts already use.
#[derive(Clone, Default)]
pub struct Privileges(BTreeSet<String>);

struct Privilege {
    /// Equal for two privileges that allow the same.
    identity: String,
    span: Option<Span>,
    /// The error for an editor who adds this privilege.
    problem: Problem,
}

/// What a text contains. It is usually read with placeholders for the secrets, so that no message can tell anything
/// about their values.
struct Inspection {
    privileges: Vec<Privilege>,
    sources: Vec<SourceConnector>,
    diagnostics: Diagnostics,
    secrets: Secrets,
}

/// Returns the text that replaces a secret. Nobody can write it out, since it is new in each process and hidden in
/// messages.
fn placeholder(secret: &str) -> String {
    static SALT: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("secret-{:016x}", SALT.hash_one(secret))
}

impl Privileges {
    /// Adds the privileges of a text, as far as the text can be read.
    pub fn add(&mut self, text: HostedText, owner: &OwnerContext) {
        self.0.extend(
            Inspection::of(text, owner).into_iter().flat_map(|it| it.privileges).map(|it| it.identity),
        );
    }

    pub fn have_secret(&self, name: &str) -> bool {
        let placeholder = placeholder(name);
        self.0.iter().any(|identity| identity.contains(&placeholder))
    }

    /// Refuses a text that needs more privileges than these. A text must pass before it is read with the secrets'
    /// values.
    pub fn admit(&self, text: HostedText, owner: &OwnerContext) -> Result<(), Vec<Diagnostic>> {
        let Inspection { privileges, mut diagnostics, secrets, .. } =
            Inspection::of(text, owner).map_err(|it| vec![*it])?;
        let mut known = self.0.clone();
        for Privilege { span, problem, .. } in
            privileges.into_iter().filter(|it| known.insert(it.identity.clone()))
        {
            match span {
                Some(span) => diagnostics.add(&span, problem),
                None => diagnostics.add_for_file(problem),
            }
        }
        if diagnostics.errors() == 0 { Ok(()) } else { Err(diagnostics.finish(&secrets)) }
    }

    /// Refuses a text that removes a source of `present` that has a secret, or changes that source's connector.
    pub fn keep_sources(
        present: HostedText,
        text: HostedText,
        owner: &OwnerContext,
    ) -> Result<(), Vec<Diagnostic>> {
        let before = Inspection::of(present, owner).map(|it| it.sources).unwrap_or_default();
        let Inspection { sources, mut diagnostics, secrets, .. } =
            Inspection::of(text, owner).map_err(|it| vec![*it])?;
        let objection =
            before.iter().filter(|it| it.has_secret).find_map(|it| it.why_no_pushdown(&sources, &before));
        let Some(problem) = objection else { return Ok(()) };
        diagnostics.add_for_file(problem);
        Err(diagnostics.finish(&secrets))
    }
}

impl Inspection {
    fn of(text: HostedText, owner: &OwnerContext) -> Result<Self, Box<Diagnostic>> {
        let secrets = owner.secrets.keys().map(|name| (name.clone(), placeholder(name))).collect();
        Inspection::with_values(text, &OwnerContext { workspace: owner.workspace.clone(), secrets })
    }

    fn with_values(text: HostedText, owner: &OwnerContext) -> Result<Self, Box<Diagnostic>> {
        match text.direction {
            Some(direction) => Inspection::of_definition(direction, text, owner),
            None => Inspection::of_topology(text, owner),
        }
    }

    fn of_topology(text: HostedText, owner: &OwnerContext) -> Result<Self, Box<Diagnostic>> {
        let ParsedTopology { root, diagnostics, composition, .. } =
            ParsedTopology::hosted(text.name, text.yaml, text.vars, owner)?;
        let (mut privileges, mut sources) = (Vec::new(), Vec::new());
        // Only a setting's schema tells whether a value such as `{id}` is a text or a map, so both readings are
        // checked.
        let roots = [with_inline_values(root.clone()), root];
        let sections = || roots.iter().flat_map(Node::entries);
        let parts = sections().flat_map(|section| section.value.entries());
        let inputs: String = parts.flat_map(|part| under(&part.value, "from")).map(canonical).collect();
        // With variables in keys, a key can occur twice, so every entry is visited.
        for section in sections() {
            for Entry { key: name, value: part, .. } in section.value.entries() {
                match &*section.key {
                    "sources" => {
                        sources.push(SourceConnector::of(name, part));
                        let are_rejects_read =
                            inputs.contains(&format!("{name}.rejects").escape_debug().to_string());
                        add_endpoint_privileges(Direction::Source, part, are_rejects_read, &mut privileges)
                    }
                    "sinks" => add_endpoint_privileges(Direction::Destination, part, false, &mut privileges),
                    "nodes" => privileges
                        .extend(under(part, "with").flat_map(|it| file_privileges(it, "read", &ROWS_READ))),
                    _ => {}
                }
            }
        }
        let included =
            composition.files.iter().map(|it| it.strip_prefix(owner.workspace.root()).unwrap_or(it));
        privileges.extend(
            included.filter_map(|it| file_privilege(&it.to_string_lossy(), None, "include", &INCLUDED)),
        );
        Ok(Inspection { privileges, sources, diagnostics, secrets: composition.secrets })
    }

    fn of_definition(
        direction: Direction,
        text: HostedText,
        owner: &OwnerContext,
    ) -> Result<Self, Box<Diagnostic>> {
        let (root, diagnostics, secrets) = definition::parse(text.name, text.yaml, owner)?;
        let mut privileges = Vec::new();
        add_endpoint_privileges(direction, &root, false, &mut privileges);
        let sources =
            Vec::from_iter(matches!(direction, Direction::Source).then(|| SourceConnector::of("", &root)));
        Ok(Inspection { privileges, sources, diagnostics, secrets })
    }
}

/// Parses the lists and maps that variables give as text, as in `--set 'fields={ n: int }'`.
fn with_inline_values(mut node: Node) -> Node {
    node.visit_mut(&mut |node| {
        if let Some(scalar) =
            node.scalar().filter(|it| (it.may_be_inline || it.from_command_line) && !it.has_secret)
            && scalar.text.starts_with(['[', '{'])
            && let Some(inline) = yaml::parse_inline(&scalar.text, &node.span)
        {
            *node = inline;
        }
    });
    node
}

fn under<'a>(node: &'a Node, key: &'a str) -> impl Iterator<Item = &'a Node> {
    node.entries().iter().filter(move |entry| entry.key == key).map(|entry| &entry.value)
}

/// Returns a text that is equal for equal values, however they are laid out.
fn canonical(node: &Node) -> String {
    match &node.content {
        Content::Scalar(scalar) => format!("{:?}", scalar.text),
        Content::List(items) => format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(",")),
        Content::Map(entries) => canonical_map(entries.iter().collect()),
        Content::Broken => "?".into(),
    }
}

fn canonical_map(mut entries: Vec<&Entry>) -> String {
    entries.sort_by_key(|entry| entry.key.clone());
    let entries: Vec<_> = entries.iter().map(|it| format!("{:?}:{}", it.key, canonical(&it.value))).collect();
    format!("{{{}}}", entries.join(","))
}

/// Returns the entries that configure the connector of a source or a sink.
fn settings_of(endpoint: &Node) -> Vec<&Entry> {
    let is_of_connector = |it: &&Entry| {
        !it.value.entries().is_empty() && it.key != "history" && !ROW_SETTINGS.contains(&&*it.key)
    };
    endpoint.entries().iter().filter(is_of_connector).collect()
}

/// `are_rejects_read` matters only for a source.
fn add_endpoint_privileges(
    direction: Direction,
    endpoint: &Node,
    are_rejects_read: bool,
    privileges: &mut Vec<Privilege>,
) {
    under(endpoint, "history")
        .for_each(|history| add_endpoint_privileges(direction, history, are_rejects_read, privileges));
    privileges.extend(match direction {
        Direction::Source => file_privileges(endpoint, "read", &ROWS_READ),
        Direction::Destination => file_privileges(endpoint, "write", &ROWS_WRITTEN),
    });

    let settings = settings_of(endpoint);
    let Some(Entry { key, key_span, value }) = settings.iter().copied().find(|it| it.value.has_secret())
    else {
        return;
    };
    let connector = format!("{direction:?} {}", canonical_map(settings));
    let mut add = |action: String, cure: &str| {
        let problem =
            Problem::error(format!("only the owner may {action}, since `{key}` uses a secret of theirs"));
        let (identity, span) = (format!("{connector} {action}"), Some(key_span.clone()));
        privileges.push(Privilege {
            identity,
            span,
            problem: problem.cure(format!("{cure}, or ask the owner.")),
        });
    };
    add("add or change these settings".into(), &format!("Leave all under `{key}` as it was"));

    // The sender of a message may put the secret in a header, and the topic may be a secret too.
    let fields: String = under(endpoint, "fields").map(canonical).collect();
    for header in fields.split("$header[").skip(1).filter_map(|rest| rest.split(']').next()) {
        add(format!("make a field of the header `{header}`"), "Leave that field out");
    }
    if value.entries().iter().any(|it| !CONNECTION_SETTINGS.contains(&&*it.key) && it.value.has_secret()) {
        for level in fields.split("$topic").skip(1).filter_map(|rest| rest.split('"').next()) {
            add(format!("make a field of `$topic{level}`"), "Leave that field out");
        }
        if are_rejects_read {
            add("read this source's `.rejects`".into(), "Remove that input");
        }
    }
}

fn file_privileges(settings: &Node, verb: &str, extensions: &[&str]) -> Vec<Privilege> {
    let of_one = |file: &Node| match &file.content {
        Content::Scalar(path) if path.text != contextor_model::connector::STANDARD => {
            file_privilege(&path.text, Some(file.span.clone()), verb, extensions)
        }
        _ => None,
    };
    under(settings, "file").flat_map(Node::items).filter_map(of_one).collect()
}

/// Returns the privilege that naming this file takes. None if any editor may name it.
fn file_privilege(path: &str, span: Option<Span>, verb: &str, extensions: &[&str]) -> Option<Privilege> {
    let plain = path.to_lowercase();
    let extension =
        Path::new(plain.strip_suffix(".gz").or(plain.strip_suffix(".zst")).unwrap_or(&plain)).extension();
    if extension.is_some_and(|extension| extensions.iter().any(|it| extension == *it)) {
        return None;
    }
    let endings: Vec<String> = extensions.iter().map(|extension| format!(".{extension}")).collect();
    let problem = Problem::error(format!("only the owner may {verb} `{path}`"))
        .cure(format!("Name a file that ends in one of {}, or ask the owner.", endings.join(", ")));
    Some(Privilege { identity: format!("{verb} {path}"), span, problem })
}
