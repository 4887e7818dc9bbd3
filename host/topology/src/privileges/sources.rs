//! Protects the sources that have a secret.
//!
//! Devices go on sending a source's secret, in a path or a header, and its spool holds what they have sent. So no
//! other source may take over its port, or its name, which would give access to the spool.

use contextor_model::Problem;

use super::{HostedText, Inspection, canonical_map, settings_of, under};
use crate::hosting::OwnerContext;
use crate::yaml::{Content, Node};

#[derive(Clone, PartialEq)]
pub(super) struct SourceConnector {
    /// Empty in the definition of a named source.
    name: String,
    settings: String,
    pub has_secret: bool,
    ports: Vec<u16>,
}

/// An `http` source on a fixed port. Two are equal if they have the same name and settings.
#[derive(PartialEq)]
pub struct HttpListener {
    pub port: u16,
    connector: SourceConnector,
}

impl SourceConnector {
    pub fn of(name: &str, source: &Node) -> Self {
        let settings = settings_of(source);
        let listens = under(source, "http").flat_map(|http| under(http, "listen"));
        SourceConnector {
            name: name.into(),
            has_secret: settings.iter().any(|it| it.value.has_secret()),
            settings: canonical_map(settings),
            ports: listens.filter_map(port_of).collect(),
        }
    }

    /// Returns None if `others` have this source under its name, and no new source under that name.
    pub fn why_no_pushdown(&self, others: &[SourceConnector], own: &[SourceConnector]) -> Option<Problem> {
        let namesakes: Vec<_> = others.iter().filter(|it| it.name == self.name).collect();
        if namesakes.contains(&self) && namesakes.iter().all(|it| own.contains(it)) {
            return None;
        }
        let action = match &*self.name {
            "" => "change this source's connector".into(),
            name => format!("remove or rename source `{name}`, or change its connector"),
        };
        let problem =
            Problem::error(format!("only the owner may {action}, since it uses a secret of theirs"));
        Some(problem.cure("Leave its name and its connector as they were, or ask the owner."))
    }
}

/// Parses the port of `listen`, in any spelling that the setting takes. None for port 0, which means any free port.
fn port_of(listen: &Node) -> Option<u16> {
    let Content::Scalar(address) = &listen.content else { return None };
    let number: f64 = address.text.rsplit(':').next()?.trim().replace('_', "").parse().ok()?;
    (1.0..=f64::from(u16::MAX)).contains(&number).then_some(number as u16)
}

impl HttpListener {
    /// Returns the listeners in a text, as far as it can be read. The secrets' values are used, since a port may be a
    /// secret.
    pub fn all_in(text: HostedText, owner: &OwnerContext) -> Vec<Self> {
        let mut listeners = Vec::new();
        for connector in Inspection::with_values(text, owner).into_iter().flat_map(|it| it.sources) {
            listeners.extend(
                connector.ports.iter().map(|&port| HttpListener { port, connector: connector.clone() }),
            );
        }
        listeners
    }

    pub fn has_secret(&self) -> bool {
        self.connector.has_secret
    }
}
