//! The headers of each row's request. No message quotes a header's value, as it may be a secret.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use contextor_formats::field::print::Values;
use contextor_model::{Field, Problem};
use reqwest::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING,
};

use crate::net::{Endpoint, FieldTemplate};

pub struct HeaderTemplates {
    /// The headers that the user gave, and the one with the credentials.
    pub given: Vec<(HeaderName, FieldTemplate)>,
    media_type: Option<&'static str>,
}

impl HeaderTemplates {
    pub fn new(
        settings: &BTreeMap<String, String>,
        endpoint: &Endpoint,
        media_type: Option<&'static str>,
        fields: &[Field],
    ) -> Result<Self, Problem> {
        let mut given = Vec::new();
        for (name, value) in settings {
            given.push(header(name, value, fields).map_err(|problem| problem.at(["headers", name]))?);
        }
        if endpoint.username.is_some() || endpoint.password.is_some() {
            if given.iter().any(|(name, _)| name == AUTHORIZATION) {
                return Err(Problem::error(
                    "there is an `Authorization` header, and a username or password too",
                )
                .cure("Keep one of the two.")
                .at(["headers"]));
            }
            let pair = [&endpoint.username, &endpoint.password].map(|it| it.as_deref().unwrap_or_default());
            given.push(header(
                AUTHORIZATION.as_str(),
                &format!("Basic {}", STANDARD.encode(pair.join(":"))),
                &[],
            )?);
        }
        Ok(HeaderTemplates { given, media_type })
    }

    pub fn of_row(&self, columns: &[Values], row: usize) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, pattern) in &self.given {
            let mut value = HeaderValue::from_bytes(&pattern.text(columns, row)).map_err(|_| {
                format!("a field would put a line break or a control character in header `{name}`")
            })?;
            value.set_sensitive(true);
            headers.try_append(name, value).map_err(|_| "it has too many headers")?;
        }
        if let Some(media_type) = self.media_type.filter(|_| !headers.contains_key(CONTENT_TYPE)) {
            let media_type = HeaderValue::from_static(media_type);
            headers.try_append(CONTENT_TYPE, media_type).map_err(|_| "it has too many headers")?;
        }
        Ok(headers)
    }
}

fn header(name: &str, value: &str, fields: &[Field]) -> Result<(HeaderName, FieldTemplate), Problem> {
    let name = HeaderName::try_from(name).map_err(|_| {
        Problem::error("this is no name for a header").cure("Use letters, digits and `-`, as in `X-Api-Key`.")
    })?;
    if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) {
        return Err(Problem::error(format!("`{name}` follows from the body")).cure("Leave it out."));
    }
    let value = FieldTemplate::parse(value.trim(), fields)?;
    if name == HOST && value.has_fields() {
        return Err(Problem::error("a field cannot choose the host").cure("Put it in another header."));
    }
    if HeaderValue::from_bytes(value.sample("_").as_bytes()).is_err() {
        return Err(Problem::error(format!("header `{name}` has a line break or a control character"))
            .cure("Write it on one line."));
    }
    Ok((name, value))
}
