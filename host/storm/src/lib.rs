//! Apache Storm: Flux files and the multi-language protocol.

pub mod multilang;
