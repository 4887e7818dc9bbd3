//! The HTTP client of the `http` sink and of InfluxDB.

use reqwest::{Client, ClientBuilder, redirect};

use super::endpoint::{Endpoint, is_loopback};

/// The client follows no redirect, since a redirect could lead to a server that is not allowed.
pub fn http_client(endpoint: &Endpoint) -> ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(concat!("contextor/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none());
    if let Some(tls) = &endpoint.tls {
        builder = builder.tls_backend_preconfigured(tls.clone());
    }
    if is_loopback(&endpoint.host) { builder.no_proxy() } else { builder }
}
