//! Hides secrets in a server's error text, which often quotes the request.

use std::cmp::Reverse;

use super::headers::HeaderTemplates;
use super::url_template::UrlTemplate;
use crate::net::percent_decoded;

/// Shorter words of a path or a header are more likely to be ordinary words of the error text than secrets.
const MIN_WORD_LENGTH: usize = 8;

/// Holds the secrets, the longest first.
#[derive(Clone)]
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn new(target: &UrlTemplate, headers: &HeaderTemplates) -> Self {
        let rest = target.rest.sample("\n");
        let values: Vec<String> = headers.given.iter().map(|(_, value)| value.sample("\n")).collect();
        let stretches = rest.split(['\n', '?']).filter(|stretch| stretch.len() > 3);
        let url_words = rest.split(['\n', '/', '?', '&', '=']);
        let words = url_words.chain(values.iter().flat_map(|value| value.split_whitespace()));
        let mut secrets: Vec<String> = stretches
            .chain(words.filter(|word| word.len() >= MIN_WORD_LENGTH))
            .flat_map(|secret| [secret.to_owned(), percent_decoded(secret)])
            .chain(target.endpoint.password.clone().filter(|password| !password.is_empty()))
            .collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Redactor(secrets)
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}
