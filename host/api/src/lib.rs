//! The types of the server's HTTP API.
