//! `contextor dead-letters --server`.

use std::io::Write;

use contextor_api::RowCount;
use reqwest::Method;

use super::arguments::ItemName;
use super::http::ApiClient;
use crate::failure::Failure;

/// The dead letters of one hosted topology, or of one of its parts.
pub struct HostedDeadLetters {
    api: ApiClient,
    name: ItemName,
    query: Vec<(&'static str, String)>,
}

impl HostedDeadLetters {
    pub fn of(topology: &str, part: Option<&str>) -> Result<Self, Failure> {
        let (name, query) = (ItemName { name: topology.into() }, part.map(|part| ("part", part.into())));
        Ok(HostedDeadLetters { api: ApiClient::connect()?, name, query: Vec::from_iter(query) })
    }

    fn request(&self, method: Method, rest: &[&str]) -> super::http::Request<'_> {
        let path = self.name.path("topologies", &[&["dead-letters"], rest].concat());
        self.api.request(method, &path, &self.query)
    }

    pub fn print(&self) -> Result<(), Failure> {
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

    /// Returns the number of rows that will be sent again.
    pub fn send_again(&self) -> Result<u64, Failure> {
        Ok(self.request(Method::POST, &["send"]).answer::<RowCount>()?.rows)
    }

    /// Returns the number of rows that were removed.
    pub fn clear(&self) -> Result<u64, Failure> {
        Ok(self.request(Method::DELETE, &[]).answer::<RowCount>()?.rows)
    }
}
