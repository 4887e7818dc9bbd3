//! Lists the console, the examples and the SDKs for the binary to embed.

mod console;
mod python_sdk;
mod sdk;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    for input in ["sdk/rust", "sdk/python/src", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("console.rs"), console::build(&root, &out)?)?;
    fs::write(out.join("examples.rs"), console::examples(&root)?)?;
    fs::write(out.join("rust_sdk.rs"), format!("&{:?}", sdk::files(&root)?))?;
    Ok(fs::write(out.join("python_sdk.rs"), format!("&{:?}", python_sdk::files(&root)?))?)
}
