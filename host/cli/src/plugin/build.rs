//! `contextor plugin build`.

use std::path::{Path, PathBuf};
use std::{fs, io, process};

use super::project::{ProjectArguments, language_of, not_a_project};
use crate::failure::Failure;
use crate::load;
use crate::terminal::failed;
use crate::terminal::{say, while_compiling};

/// Returns the file that it made, which has the name that the plugin gives itself.
pub fn build(arguments: &ProjectArguments) -> Result<PathBuf, Failure> {
    let project = &arguments.folder;
    let wasm = language_of(project).ok_or_else(|| not_a_project(project))?.build(project)?;
    let mut environment = load::environment(&arguments.sandbox)?;
    let plugin = while_compiling(|| environment.plugin_loader().load(&wasm)).map_err(|fault| {
        let cure = "A plugin's code must export it, as the code from `contextor plugin new` does.";
        failed(format_args!("the component was built, but cannot be loaded: {fault}"), Some(cure))
    })?;
    let description = plugin.description();
    let file = project.join(format!("{}.wasm", description.name));
    replace(&file, &wasm)
        .map_err(|error| failed(format_args!("cannot write {}: {error}", file.display()), None))?;
    let kilobytes = wasm.len().div_ceil(1000);
    say(format_args!(
        "Built {} {}: {} ({kilobytes} kB)",
        description.name,
        description.version,
        file.display()
    ));
    Ok(file)
}

/// A run that watches the file sees it whole, and sees no change unless there is one.
fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::read(file).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let unfinished = file.with_extension(format!("{}.part", process::id()));
    fs::write(&unfinished, bytes).and_then(|()| fs::rename(&unfinished, file)).inspect_err(|_| {
        fs::remove_file(&unfinished).ok();
    })
}
