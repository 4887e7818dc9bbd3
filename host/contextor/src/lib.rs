//! Contextor as a library.
