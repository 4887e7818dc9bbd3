//! Runs a query.
