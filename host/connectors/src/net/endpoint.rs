//! Parses a server's URL together with its credentials and TLS settings.

use std::fmt;
use std::net::IpAddr;

use contextor_model::Problem;
use contextor_model::connector::Address;
use contextor_model::wording::quoted_list;
use native_tls::TlsConnector;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::access::AccessSettings;

/// A URL scheme that a connector accepts, with its default port.
pub struct Scheme {
    pub name: &'static str,
    pub secure: bool,
    pub port: u16,
}

/// A server's address, credentials and TLS connector. `Display` leaves out the credentials.
#[derive(Clone)]
pub struct Endpoint {
    scheme: &'static str,
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    /// Decoded, and without its first `/`.
    pub path: String,
    pub username: Option<String>,
    pub password: Option<String>,
    pub tls: Option<TlsConnector>,
}

impl Endpoint {
    /// A URL without a scheme gets the first of `schemes`. No problem quotes the URL, as it may hold a password.
    pub fn new(url: &str, schemes: &'static [Scheme], access: &AccessSettings) -> Result<Self, Problem> {
        let Scheme { name: default, port: default_port, .. } = schemes[0];
        let wrong = |message: String| {
            let cure =
                format!("Write it as `{default}://localhost:{default_port}`, with any `password` beside it.");
            Problem::error(message).cure(cure).at(["url"])
        };
        let whole = if url.contains("://") { url.to_owned() } else { format!("{default}://{url}") };
        let url = Url::parse(&whole).map_err(|error| wrong(format!("`url` is no URL: {error}")))?;
        let scheme = schemes.iter().find(|scheme| scheme.name == url.scheme()).ok_or_else(|| {
            wrong(format!("`url` must begin with one of {}", quoted_list(schemes.iter().map(|it| it.name))))
        })?;
        let host = match url.host().ok_or_else(|| wrong("`url` names no host".into()))? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        let tls = access.tls(scheme.secure)?.map(|tls| tls.connector()).transpose()?;
        let scheme = schemes.iter().find(|scheme| scheme.secure == tls.is_some()).unwrap_or(scheme);
        let named = Some(url.username()).filter(|name| !name.is_empty());
        Ok(Endpoint {
            scheme: scheme.name,
            host,
            port: url.port().unwrap_or(scheme.port),
            path: percent_decoded(url.path().strip_prefix('/').unwrap_or_default()),
            username: access.username.clone().or(named.map(percent_decoded)),
            password: access.password.clone().or(url.password().map(percent_decoded)),
            tls,
        })
    }

    pub fn address(&self) -> Address {
        Address { host: self.host.clone(), port: self.port, listens: false }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.address())
    }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

pub fn percent_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
