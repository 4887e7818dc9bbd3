//! Keeps passwords, tokens and the environment out of messages.

use crate::masking::{is_secret, passwords_in_urls};
use crate::yaml::{Content, Node};

/// Values that must not be shown, each with what to show in its place.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Shorter values would match by chance, and so give themselves away.
    const MIN_LENGTH: usize = 4;

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (value, replacement)| text.replace(value, replacement))
    }

    pub fn add(&mut self, value: &str, replacement: String) {
        if value.len() >= Self::MIN_LENGTH && !self.0.iter().any(|(known, _)| known == value) {
            self.0.push((value.into(), replacement));
            self.0.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        }
    }

    /// Adds the secrets in connectors' settings, whether they are written out or come from variables.
    pub(crate) fn add_from_connectors(&mut self, root: &Node) {
        let parts = ["sources", "sinks"].into_iter().flat_map(|section| root.entries_under(section));
        parts.for_each(|part| self.add_from_endpoint(&part.value));
    }

    pub(crate) fn add_from_endpoint(&mut self, endpoint: &Node) {
        let settings =
            endpoint.entries().iter().filter(|setting| !["fields", "types"].contains(&&*setting.key));
        settings.for_each(|it| self.add_from(&it.key, &it.value));
    }

    pub fn extend(&mut self, others: &Secrets) {
        others.0.iter().for_each(|(value, replacement)| self.add(value, replacement.clone()));
    }

    fn add_from(&mut self, name: &str, node: &Node) {
        match &node.content {
            Content::Scalar(scalar) if is_secret(name) => self.add(&scalar.text, "****".into()),
            Content::Scalar(scalar) => {
                passwords_in_urls(&scalar.text).for_each(|span| self.add(&scalar.text[span], "****".into()))
            }
            Content::List(items) => items.iter().for_each(|item| self.add_from(name, item)),
            Content::Map(_) => self.add_from_endpoint(node),
            Content::Broken => {}
        }
    }
}
