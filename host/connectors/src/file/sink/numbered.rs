//! Numbered names for when a file must not be replaced: `out~1.csv`, `out~2.csv` and so on for `out.csv`.

use std::io;
use std::path::{Path, PathBuf};

use contextor_formats::file::Compression;

/// Returns where the extension begins. A final `.gz` or `.zst` counts as part of the extension.
fn end_of_stem(name: &str) -> usize {
    let start = name.rfind('/').map_or(0, |slash| slash + 1);
    let (inner, _) = Compression::split_name(name);
    inner.rfind('.').filter(|dot| *dot > start).unwrap_or(inner.len())
}

/// Returns the path itself, and then the numbered paths.
fn all(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let numbered = move |number: u64| {
        let (stem, extension) = name.split_at(end_of_stem(&name));
        path.with_file_name(format!("{stem}~{number}{extension}"))
    };
    std::iter::once(path.into()).chain((1..).map(numbered))
}

fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub fn first_free(path: &Path) -> PathBuf {
    all(path).find(|path| !is_taken(path)).unwrap_or_default()
}

/// Returns the paths before the first free one.
pub fn taken(path: &Path) -> impl Iterator<Item = PathBuf> {
    all(path).take_while(|path| is_taken(path))
}

/// Returns the name without its number, or None if the name has no number.
pub fn original(name: &str) -> Option<String> {
    let (stem, extension) = name.split_at(end_of_stem(name));
    let (stem, number) = stem.rsplit_once('~')?;
    (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| format!("{stem}{extension}"))
}

/// Renames the file to its first free numbered name, and returns that name. For a link, the target is renamed.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let file = if path.is_symlink() { path.canonicalize()? } else { path.into() };
    let free = first_free(&file);
    std::fs::rename(file, &free).map(|()| free)
}
