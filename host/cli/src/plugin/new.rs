//! `contextor plugin new`.

use std::fs;
use std::path::Path;

use contextor_model::wording::excerpt;

use super::language::{Language, Scaffold};
use crate::failure::Failure;
use crate::templates::{fill, for_a_shell, write_files};
use crate::terminal::{failed, wrong_use};
use crate::terminal::{print, say};
use contextor::defaults::BUILT_IN;

const MAX_NAME: usize = 64;

/// The folder's name is the plugin's.
pub fn new(folder: &Path, language: &dyn Language) -> Result<(), Failure> {
    let name = checked_name(folder)?;
    let is_free = match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => folder.symlink_metadata().is_err(),
    };
    if !is_free {
        let message = format_args!("{} exists already, and is not an empty folder", folder.display());
        return Err(wrong_use(message, Some("Pick another name, or move it away.")));
    }

    let Scaffold { mut files, source, native_test, about_sdk } = language.scaffold(&name);
    let holes =
        [("name", &*name), ("source", &source), ("native_test", native_test), ("about_sdk", about_sdk)];
    let common = [
        ("topology.yaml", include_str!("../../templates/topology.yaml")),
        ("readings.csv", include_str!("../../templates/readings.csv")),
        ("README.md", include_str!("../../templates/README.md.in")),
    ];
    files.extend(common.map(|(path, template)| (path.into(), fill(template, &holes))));
    write_files(folder, &files)
        .map_err(|error| failed(format_args!("cannot write to {}: {error}", folder.display()), None))?;

    if BUILT_IN.iter().any(|plugin| plugin.name == name) {
        say(format_args!("warning: `{name}` is also a built-in plugin, which yours will shadow"));
    }
    print(&format!(
        "Made the plugin `{name}`. Its code is in {}. Next:\n\n    cd {}\n    {native_test}\n    \
         contextor plugin build\n    contextor plugin test\n    contextor run topology.yaml\n",
        folder.join(source).display(),
        for_a_shell(&folder.to_string_lossy()),
    ))
}

fn checked_name(folder: &Path) -> Result<String, Failure> {
    let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy();
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    let cure = match &*name {
        "null" => "In a topology it would mean no name at all.".into(),
        _ if name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.len() <= MAX_NAME
            && name.split(['-', '_']).all(is_word) =>
        {
            return Ok(name.into());
        }
        _ => format!(
            "Use up to {MAX_NAME} lower-case letters and digits, a letter first, with `-` between words: `moving-average`."
        ),
    };
    Err(wrong_use(format_args!("`{}` cannot be a plugin's name", excerpt(&name, 80)), Some(&cure)))
}
