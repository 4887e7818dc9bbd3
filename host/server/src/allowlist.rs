//! The network endpoints that hosted topologies may use. None is allowed until an admin adds it.

use std::fmt;
use std::str::FromStr;

use contextor_model::Problem;
use contextor_model::connector::Address;
use parking_lot::Mutex;

use crate::error::{ApiError, Result};
use crate::store::Store;
use contextor_api as api;

const SETTING: &str = "allowed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndpointPattern {
    listens: bool,
    /// A host in lower case, `*`, or `*.` and a domain.
    host: String,
    /// None matches any port.
    port: Option<u16>,
}

impl FromStr for EndpointPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected HOST:PORT, such as `localhost:1883`, `*.example.com:443`, `broker:*` or \
            `*`; or `listen:ADDRESS:PORT`";
        let listener = text.strip_prefix("listen:").filter(|it| it.parse::<u16>().is_err());
        let (listens, text) = (listener.is_some(), listener.unwrap_or(text));
        let (host, port) = if text == "*" { ("*", "*") } else { text.rsplit_once(':').ok_or(EXPECTED)? };
        let port = if port == "*" { None } else { Some(port.parse().map_err(|_| EXPECTED)?) };
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<std::net::Ipv6Addr>().map_err(|_| EXPECTED)?.to_string(),
            None if host == "*" || is_name(host.strip_prefix("*.").unwrap_or(host)) => host.to_lowercase(),
            None => return Err(EXPECTED),
        };
        Ok(EndpointPattern { listens, host, port })
    }
}

impl fmt::Display for EndpointPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let EndpointPattern { listens, host, port } = self;
        let (prefix, port) =
            (if *listens { "listen:" } else { "" }, port.map_or("*".into(), |port| port.to_string()));
        if host.contains(':') {
            write!(f, "{prefix}[{host}]:{port}")
        } else {
            write!(f, "{prefix}{host}:{port}")
        }
    }
}

impl EndpointPattern {
    fn of(address: &Address) -> Self {
        EndpointPattern {
            listens: address.listens,
            host: address.host.to_lowercase(),
            port: Some(address.port),
        }
    }

    fn covers(&self, address: &Address) -> bool {
        let host = address.host.to_lowercase();
        let is_local = |host: &str| ["localhost", "127.0.0.1", "::1"].contains(&host);
        let has_host = match self.host.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => host == self.host || is_local(&host) && is_local(&self.host),
        };
        has_host && self.listens == address.listens && self.port.is_none_or(|port| port == address.port)
    }
}

pub struct Allowlist {
    /// The patterns from `serve --allow`, which the API cannot remove.
    fixed: Vec<EndpointPattern>,
    stored: Mutex<Vec<EndpointPattern>>,
}

impl Allowlist {
    pub fn new(fixed: &[EndpointPattern], store: &Store) -> Result<Self> {
        let stored =
            store.setting::<Vec<String>>(SETTING)?.iter().filter_map(|text| text.parse().ok()).collect();
        Ok(Allowlist { fixed: fixed.into(), stored: Mutex::new(stored) })
    }

    pub fn list(&self) -> Vec<api::AllowedEndpoint> {
        let stored = self.stored.lock();
        let all = self.fixed.iter().map(|it| (it, true)).chain(stored.iter().map(|it| (it, false)));
        all.map(|(pattern, is_fixed)| api::AllowedEndpoint { pattern: pattern.to_string(), is_fixed })
            .collect()
    }

    pub fn change(&self, store: &Store, text: &str, allows: bool) -> Result {
        let (pattern, mut stored): (EndpointPattern, _) =
            (text.parse().map_err(ApiError::invalid)?, self.stored.lock());
        if !allows && self.fixed.contains(&pattern) {
            return Err(ApiError::conflict(format_args!("`{pattern}` was given to `serve --allow`")));
        }
        if !allows && !stored.contains(&pattern) {
            return Err(ApiError::not_found(format_args!("`{pattern}` is not on the list")));
        }
        let mut changed: Vec<EndpointPattern> =
            stored.iter().filter(|other| **other != pattern).cloned().collect();
        changed.extend(allows.then_some(pattern));
        store.set(SETTING, &changed.iter().map(EndpointPattern::to_string).collect::<Vec<_>>())?;
        *stored = changed;
        Ok(())
    }

    /// Whether `pattern` is a stored pattern, and the only pattern that allows the address.
    pub fn is_sole_match(&self, pattern: &EndpointPattern, address: &Address) -> bool {
        let stored = self.stored.lock();
        let mut others = self.fixed.iter().chain(stored.iter().filter(|other| *other != pattern));
        stored.contains(pattern) && pattern.covers(address) && !others.any(|other| other.covers(address))
    }

    pub fn check(&self, addresses: &[Address]) -> Result<(), Problem> {
        let stored = self.stored.lock();
        let is_allowed = |address: &&Address| self.fixed.iter().chain(&*stored).any(|it| it.covers(address));
        let Some(address) = addresses.iter().find(|address| !is_allowed(address)) else { return Ok(()) };
        let verb = if address.listens { "listen on" } else { "connect to" };
        let pattern = EndpointPattern::of(address);
        Err(Problem::error(format!("this server does not allow topologies to {verb} {address}"))
            .cure(format!("An admin can allow it with `contextor endpoint allow {pattern}`.")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_only_what_it_names() {
        let covers = |pattern: &str, host: &str, port, listens| {
            pattern.parse::<EndpointPattern>().unwrap().covers(&Address { host: host.into(), port, listens })
        };
        assert!(covers("Broker:1883", "broker", 1883, false));
        assert!(!covers("broker:1883", "broker", 1884, false));
        assert!(covers("*.example.com:*", "a.b.example.com", 1, false));
        assert!(!covers("*.example.com:*", "badexample.com", 1, false));
        assert!(covers("localhost:80", "::1", 80, false));
        assert!(covers("[0::2]:80", "::2", 80, false));
        assert!(!covers("*", "127.0.0.1", 80, true));
        assert!(covers("listen:localhost:*", "127.0.0.1", 80, true));
        assert!(!covers("listen:localhost:*", "0.0.0.0", 80, true));
        for wrong in ["broker", "mqtt://broker:1883", "*example.com:1", "a:70000", ":1"] {
            assert!(wrong.parse::<EndpointPattern>().is_err(), "{wrong}");
        }
    }
}
