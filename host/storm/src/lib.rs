//! Compatibility with Apache Storm: reading its Flux files, and running a topology as one of its bolts.

pub mod bolt;
pub mod flux;
mod multilang;
