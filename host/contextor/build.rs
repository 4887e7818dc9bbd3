//! Builds the crates in `plugins/` as components, and lists them for the library to embed.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";
/// What each plugin says of itself. Only running a plugin can tell, so `tests/descriptions.rs` keeps these current.
const DESCRIPTIONS: &str = "host/contextor/descriptions";

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    for input in ["plugins", DESCRIPTIONS, "sdk/rust", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    let mut plugins = Vec::new();
    for folder in fs::read_dir(root.join("plugins"))? {
        let folder = folder?;
        let manifest = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap_or_default();
        if manifest.contains("cdylib") {
            plugins.push((
                folder.file_name().to_string_lossy().into_owned(),
                manifest.contains("formatter = true"),
            ));
        }
    }
    plugins.sort();

    // Beside the profiles' folders, so that builds, tests and lints share one set of components.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target_dir = out.ancestors().nth(4).unwrap_or(&out).join("plugins");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(&root).args(["build", "--locked", "--profile", "plugin", "--target", TARGET]);
    cargo.args(plugins.iter().map(|(name, _)| format!("--package=plugin-{name}")));
    cargo.env("CARGO_TARGET_DIR", &target_dir).env("CARGO_BUILD_BUILD_DIR", &target_dir);
    // These are meant for the host's build, or for clippy.
    for inherited in ["RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_INCREMENTAL"] {
        cargo.env_remove(inherited);
    }
    // A panic's message names source files, which should not give away the builder's home.
    let home = option_env!("CARGO_HOME").unwrap_or("cargo");
    cargo.env(
        "CARGO_ENCODED_RUSTFLAGS",
        format!("-Ctarget-feature=+simd128\x1f--remap-path-prefix={home}=cargo"),
    );
    if !cargo.status()?.success() {
        return Err(format!("the plugins did not build; they need `rustup target add {TARGET}`").into());
    }

    let mut list = String::from("&[\n");
    for (name, is_formatter) in plugins {
        let wasm =
            target_dir.join(TARGET).join("plugin").join(format!("plugin_{}.wasm", name.replace('-', "_")));
        let description =
            fs::read_to_string(root.join(DESCRIPTIONS).join(format!("{name}.json"))).unwrap_or_default();
        writeln!(
            list,
            "BuiltIn {{ name: {name:?}, is_formatter: {is_formatter}, description: {description:?}, \
             wasm: include_bytes!({wasm:?}) }},"
        )?;
    }
    Ok(fs::write(out.join("built_in.rs"), list + "]")?)
}
