//! The plugins in `tests/plugins`, which are not built in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Folder, repository};

/// Where and as the built-ins were built, so that they share the SDK's build.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("plugins");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--locked",
        "--profile=plugin",
        "--target=wasm32-wasip2",
        "--package=test-plugin-*",
    ]);
    cargo
        .current_dir(repository())
        .env("CARGO_TARGET_DIR", &target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir);
    let home = option_env!("CARGO_HOME").unwrap_or("cargo");
    cargo.env(
        "CARGO_ENCODED_RUSTFLAGS",
        format!("-Ctarget-feature=+simd128\x1f--remap-path-prefix={home}=cargo"),
    );
    let output = cargo.env_remove("CARGO_INCREMENTAL").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    target_dir.join("wasm32-wasip2/plugin")
});

impl Folder {
    /// Drops test plugins into the folder `extra`, for `--plugins extra`.
    pub fn install(&self, names: &[&str]) -> &Self {
        for name in names {
            self.write(
                &format!("extra/{name}.wasm"),
                std::fs::read(BUILT.join(format!("test_plugin_{}.wasm", name.replace('-', "_")))).unwrap(),
            );
        }
        self
    }
}
