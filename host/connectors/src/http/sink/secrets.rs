//! A server's complaint often quotes the request, and with it whatever secret that holds.

use std::cmp::Reverse;

use percent_encoding::percent_decode_str;

use super::headers::Headers;
use super::target::Target;

/// Shorter words of a path or a header are more likely to be part of the complaint than secret.
const SHORTEST_WORD: usize = 8;

/// The longest first.
#[derive(Clone)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(target: &Target, headers: &Headers) -> Self {
        let rest = target.rest.sample("\n");
        let values: Vec<String> = headers.given.iter().map(|(_, value)| value.sample("\n")).collect();
        let stretches = rest.split(['\n', '?']).filter(|stretch| stretch.len() > 3);
        let url_words = rest.split(['\n', '/', '?', '&', '=']);
        let words = url_words.chain(values.iter().flat_map(|value| value.split_whitespace()));
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut secrets: Vec<String> = stretches
            .chain(words.filter(|word| word.len() >= SHORTEST_WORD))
            .flat_map(|secret| [secret.to_owned(), decoded(secret)])
            .chain(target.endpoint.password.clone().filter(|password| !password.is_empty()))
            .collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Secrets(secrets)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}
