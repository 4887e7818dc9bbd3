//! Projects in Rust. Each holds a copy of the SDK.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use serde_json::Value;

use super::language::{Language, Scaffold};
use crate::failure::Failure;
use crate::templates::fill;
use crate::terminal::failed;

const TARGET: &str = "wasm32-wasip2";
static SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/rust_sdk.rs"));

pub struct Rust;

impl Language for Rust {
    fn manifest(&self) -> &'static str {
        "Cargo.toml"
    }

    fn scaffold(&self, name: &str) -> Scaffold {
        let holes =
            [("name", name), ("type", &type_name(name)), ("rust_version", env!("CARGO_PKG_RUST_VERSION"))];
        let own = [
            ("Cargo.toml", include_str!("../../templates/rust/Cargo.toml.in")),
            ("src/lib.rs", include_str!("../../templates/rust/lib.rs.in")),
            (".gitignore", "/target\n/*.wasm\n"),
        ];
        let own = own.map(|(path, template)| (path.into(), fill(template, &holes)));
        Scaffold {
            files: SDK.iter().map(|(path, text)| (path.to_string(), text.to_string())).chain(own).collect(),
            source: "src/lib.rs".into(),
            native_test: "cargo test",
            about_sdk: "`sdk/` is a copy of the SDK, and `cargo doc --open -p contextor-sdk` explains it. Keep it and\n\
                        `Cargo.lock` with the code, and the project goes on building as it does today.",
        }
    }

    fn build(&self, project: &Path) -> Result<Vec<u8>, Failure> {
        check_target(project)?;
        let output = cargo_build(project).output().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => failed(
                "`cargo` is not installed, or not on PATH",
                Some(&format!(
                    "Install Rust with `curl --proto '=https' -sSf https://sh.rustup.rs | sh`, then run \
                     `rustup target add {TARGET}`."
                )),
            ),
            _ => failed(format_args!("cannot start `cargo`: {error}"), None),
        })?;
        if !output.status.success() {
            let lacks_linker = cfg!(unix) && Command::new("cc").arg("--version").output().is_err();
            let cure = "Rust needs the linker `cc`, which is missing: `sudo apt install gcc`, or `xcode-select --install`.";
            return Err(failed("the plugin did not build", lacks_linker.then_some(cure)));
        }
        let file = component_in(&String::from_utf8_lossy(&output.stdout)).ok_or_else(|| {
            failed(
                "cargo made no component",
                Some("Cargo.toml needs `crate-type = [\"cdylib\"]` under `[lib]`."),
            )
        })?;
        fs::read(&file).map_err(|error| failed(format_args!("cannot read {}: {error}", file.display()), None))
    }
}

/// A name of one word could be taken, as `Window` and `Option` are, and so could one that ends in `Plugin`.
fn type_name(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    let words: String = name.split(['-', '_']).map(capitalised).collect();
    let taken = ["RowPlugin", "WindowPlugin", "MergeablePlugin", "VecDeque", "FieldType", "FieldInfo"];
    if !name.contains(['-', '_']) || taken.contains(&&*words) { format!("My{words}") } else { words }
}

/// Fails if the WebAssembly target is not installed. If `rustc` cannot tell, cargo reports it later.
fn check_target(project: &Path) -> Result<(), Failure> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let answer = rustc.args(["--print", "target-libdir", "--target", TARGET]).current_dir(project).output();
    let folder = answer
        .ok()
        .filter(|answer| answer.status.success())
        .and_then(|answer| String::from_utf8(answer.stdout).ok());
    match folder {
        Some(folder) if !Path::new(folder.trim_end()).is_dir() => Err(failed(
            format_args!("Rust's `{TARGET}` target is not installed"),
            Some(&format!("Install it with `rustup target add {TARGET}`.")),
        )),
        _ => Ok(()),
    }
}

fn cargo_build(project: &Path) -> Command {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--lib", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    // For a crate that does not define the profile.
    cargo.args(["--profile", "plugin", "--config", "profile.plugin.inherits='release'"]);
    // The user's path is relative to where the user is.
    if let Some(Ok(folder)) = env::var_os("CARGO_TARGET_DIR").map(std::path::absolute) {
        cargo.env("CARGO_TARGET_DIR", folder);
    }
    cargo.current_dir(project).stderr(Stdio::inherit());
    cargo
}

/// Finds the last component in cargo's messages: the project's own comes after those of its dependencies.
fn component_in(messages: &str) -> Option<PathBuf> {
    messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    })
}
