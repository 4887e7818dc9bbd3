//! Checks the credentials of senders.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use contextor_model::Problem;
use openssl::sha::sha256;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Credentials {
    /// The name that senders must give, as Basic credentials.
    username: Option<String>,
    /// The password that goes with it. Best given as `${env.NAME}`.
    password: Option<String>,
    /// In place of those: what senders must give after `Authorization: Bearer`.
    token: Option<String>,
}

#[derive(Clone)]
pub struct Authenticator {
    pub scheme: &'static str,
    /// The secret's digest. All digests have the same length, so the time that a comparison takes reveals nothing.
    digest: [u8; 32],
}

impl Credentials {
    pub fn authenticator(&self) -> Result<Option<Authenticator>, Problem> {
        let empty = |setting: &str| {
            Problem::error(format!("`{setting}` is empty")).cure("Give one, or leave it out.").at([setting])
        };
        let (scheme, secret) =
            match (self.username.as_deref(), self.password.as_deref(), self.token.as_deref()) {
                (None, None, None) => return Ok(None),
                (Some(_), Some(""), None) => return Err(empty("password")),
                (Some(name), Some(password), None) => {
                    ("Basic", STANDARD.encode(format!("{name}:{password}")))
                }
                (None, None, Some(token)) if token.trim().is_empty() => return Err(empty("token")),
                (None, None, Some(token)) => ("Bearer", token.trim().to_owned()),
                _ => {
                    return Err(Problem::error(
                        "credentials are either a `username` with a `password`, or a `token`",
                    )
                    .cure("Give one of the two kinds."));
                }
            };
        Ok(Some(Authenticator { scheme, digest: sha256(secret.as_bytes()) }))
    }
}

impl Authenticator {
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let given =
            headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().split_at_checked(self.scheme.len()));
        given.is_some_and(|(scheme, secret)| {
            scheme.eq_ignore_ascii_case(self.scheme.as_bytes())
                && secret.starts_with(b" ")
                && openssl::memcmp::eq(&sha256(secret.trim_ascii()), &self.digest)
        })
    }
}
