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
    let is_here =
        endpoint.host == "localhost" || endpoint.host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    if is_here { builder.no_proxy() } else { builder }
}
