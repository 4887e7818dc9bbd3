use std::net::IpAddr;

use reqwest::{Client, ClientBuilder, redirect};

use super::Endpoint;

/// It follows no redirect, which could lead to a server that is not allowed.
pub fn web_client(endpoint: &Endpoint) -> ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(concat!("contextor/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none());
    if let Some(tls) = &endpoint.tls {
        builder = builder.tls_backend_preconfigured(tls.clone());
    }
    if is_loopback(&endpoint.host) { builder.no_proxy() } else { builder }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}
