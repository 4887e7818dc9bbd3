//! Decides whether the tests that read `../shared/data` are ignored. That folder holds other people's data sets, which
//! are not in the repository.
//!
//! Where `CI` is set and `../shared` exists, the data should be there: the tests then run, and fail without it.

use std::path::Path;

fn main() {
    let shared = Path::new("../../shared");
    println!("cargo::rustc-check-cfg=cfg(no_shared_data)");
    println!("cargo::rerun-if-env-changed=CI");
    println!("cargo::rerun-if-changed={}", shared.join("data").display());
    let is_required = std::env::var_os("CI").is_some() && shared.is_dir();
    if !is_required && !shared.join("data").is_dir() {
        println!("cargo::rustc-cfg=no_shared_data");
    }
}
