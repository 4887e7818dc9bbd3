//! `contextor dead-letters --server`.

use std::io::Write;

use contextor_server::wire::RowCount;
use reqwest::Method;

use super::{Api, Done, Name};
use crate::failure::Failure;

/// Those of one hosted topology, or of one part of it.
pub struct HostedDeadLetters {
    api: Api,
    name: Name,
    query: Vec<(&'static str, String)>,
}

impl HostedDeadLetters {
    pub fn of(topology: &str, part: Option<&str>) -> Result<Self, Failure> {
        let (name, query) = (Name { name: topology.into() }, part.map(|part| ("part", part.into())));
        Ok(HostedDeadLetters { api: Api::connect()?, name, query: Vec::from_iter(query) })
    }

    fn request(&self, method: Method, rest: &[&str]) -> super::api::Request<'_> {
        self.api.request(
            method,
            &self.name.path("topologies", &[&["dead-letters"], rest].concat()),
            &self.query,
        )
    }

    pub fn print(&self) -> Done {
        let mut has_any = false;
        self.request(Method::GET, &["rows"]).stream(|lines| {
            has_any |= !lines.is_empty();
            Ok(std::io::stdout().write_all(lines).is_ok())
        })?;
        if !has_any {
            crate::terminal::say("There are no dead letters.");
        }
        Ok(())
    }

    /// Returns how many rows they are.
    pub fn send_again(&self) -> Result<u64, Failure> {
        Ok(self.request(Method::POST, &["send"]).answer::<RowCount>()?.rows)
    }

    /// Returns how many rows they were.
    pub fn clear(&self) -> Result<u64, Failure> {
        Ok(self.request(Method::DELETE, &[]).answer::<RowCount>()?.rows)
    }
}
