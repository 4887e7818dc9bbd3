//! The URL of each row's request. No message quotes the URL, as it may hold a secret.

use contextor_formats::field::print::Values;
use contextor_model::{Field, Problem};
use url::Url;

use crate::net::{AccessSettings, Endpoint, FieldTemplate, Scheme};

const SCHEMES: &[Scheme] =
    &[Scheme { name: "http", secure: false, port: 80 }, Scheme { name: "https", secure: true, port: 443 }];

/// The HTTP client cannot send a longer URL.
const MAX_URL_BYTES: usize = 65_000;

pub struct UrlTemplate {
    pub endpoint: Endpoint,
    /// The path and the query.
    pub rest: FieldTemplate,
}

impl UrlTemplate {
    pub fn new(url: &str, access: &AccessSettings, fields: &[Field]) -> Result<Self, Problem> {
        let wrong = |message: &str, cure: &str| Problem::error(message).cure(cure).at(["url"]);
        let url = url.trim();
        let after_scheme = url.find("://").map_or(0, |at| at + "://".len());
        let path_start =
            url[after_scheme..].find(['/', '\\', '?', '#']).map_or(url.len(), |at| after_scheme + at);
        let (origin, rest) = url.split_at(path_start);
        if FieldTemplate::parse(origin, fields).map_or(true, |origin| origin.has_fields()) {
            return Err(wrong(
                "a field cannot choose the scheme, the host or the port",
                "Put fields in the path or the query, as in `https://example.com/alarms/{id}`.",
            ));
        }
        if after_scheme == 0 {
            return Err(wrong("`url` has no scheme", "Begin it with `https://` or `http://`."));
        }
        let rest = FieldTemplate::parse(rest, fields).map_err(|problem| problem.at(["url"]))?;
        let sample = rest.sample("_");
        if has_dot_segment(&sample) {
            return Err(wrong("`url` has `.` or `..` in its path", "Write the path that it stands for."));
        }
        // A value could complete an unfinished escape, for example to `%2F`, which is a `/`.
        let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        if rest.has_fields() && !sample.split('%').skip(1).all(is_escape) {
            return Err(wrong("`url` has a `%` without two hexadecimal digits", "Write it as `%25`."));
        }
        Ok(UrlTemplate { endpoint: Endpoint::new(origin, SCHEMES, access)?, rest })
    }

    pub fn url(&self, columns: &[Values], row: usize) -> Result<Url, String> {
        let is_special = |letter: char| !letter.is_ascii_alphanumeric() && !"-._~".contains(letter);
        let rest = self.rest.address(columns, row, is_special)?;
        if has_dot_segment(&rest) {
            return Err("a field would put `.` or `..` in the path, which leads elsewhere".into());
        }
        let url = Url::parse(&format!("{}{rest}", self.endpoint));
        match url.map_err(|error| format!("it gives no URL: {error}"))? {
            url if url.as_str().len() > MAX_URL_BYTES => Err("its URL is too long".into()),
            url => Ok(url),
        }
    }
}

/// Whether the path has a `.` or `..` segment. Escaping does not help: servers read `%2E%2E` as `..`.
fn has_dot_segment(path_and_query: &str) -> bool {
    let path = path_and_query.split(['?', '#']).next().unwrap_or_default();
    let path = path.to_ascii_lowercase().replace("%2e", ".");
    path.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."))
}
