//! Reads a Flux file together with the files that it includes.

use std::path::{Path, PathBuf};

use contextor_model::Problem;
use contextor_topology::yaml::{Node, placeholders, truth};
use contextor_topology::{Diagnostic, Diagnostics, Document};

use super::definition::FluxDefinition;
use super::object::{check_keys, items, required};
use super::placeholders::Placeholders;

const MAX_INCLUDES: usize = 32;

/// Returns the merged definition, and the paths of the included files.
pub fn read(
    path: &Path,
    mut root: Node,
    placeholders: &mut Placeholders,
    diagnostics: &mut Diagnostics,
) -> Result<(FluxDefinition, Vec<PathBuf>), Box<Diagnostic>> {
    let (folder, mut files) = (path.parent().unwrap_or(Path::new("")), Vec::new());
    let mut definition = FluxDefinition::default();
    placeholders.fill(&mut root, diagnostics);
    definition.add(&root, false, diagnostics);
    for (number, include) in items(&root, "includes", diagnostics).iter().enumerate() {
        if number == MAX_INCLUDES {
            let message = format!("the file passes the limit of {MAX_INCLUDES} includes");
            diagnostics.add(&include.span, Problem::error(message));
            break;
        }
        check_keys(include, "an include", &["file", "resource", "override"], diagnostics);
        let overrides = flag(include, "override", diagnostics);
        let Some(path) = find(folder, include, diagnostics) else { continue };
        let document = Document::read(&path)?;
        let mut included = placeholders::parse(&document)?;
        included.shift(diagnostics.add_document(document));
        files.push(path);
        placeholders.fill(&mut included, diagnostics);
        definition.add(&included, overrides, diagnostics);
        if let Some(nested) = included.entry("includes") {
            let problem = Problem::warning("as in Flux, an included file's own `includes` are not followed");
            diagnostics.add(&nested.key_span, problem.cure("List them in the first file."));
        }
    }
    Ok((definition, files))
}

/// Finds an included file. Flux reads a file from the working directory, and a resource from its jar, whose root is
/// some folder above the including file.
fn find(folder: &Path, include: &Node, diagnostics: &mut Diagnostics) -> Option<PathBuf> {
    let (name, span) = required(include, "an include", "file", diagnostics)?;
    let (candidates, cure) = if flag(include, "resource", diagnostics) {
        let name = Path::new(name.trim_start_matches('/'));
        let whole = std::path::absolute(folder.join(name.file_name().unwrap_or_default())).ok()?;
        let above = whole.ancestors().skip(2).map(|above| above.join(name));
        let beside = folder.join(name.file_name().unwrap_or_default());
        let candidates = [folder.join(name)].into_iter().chain(above).chain([beside]).collect();
        (candidates, "No jar is read. Put the resource beside this file.")
    } else {
        (vec![folder.join(name), name.into()], "Give its path from this file, or from the working directory.")
    };
    let found = candidates.into_iter().find(|candidate| candidate.is_file());
    if found.is_none() {
        diagnostics.add(span, Problem::error(format!("there is no file `{name}` to include")).cure(cure));
    }
    found
}

fn flag(include: &Node, key: &str, diagnostics: &mut Diagnostics) -> bool {
    let Some(entry) = include.entry(key) else { return false };
    entry.value.text().and_then(truth).unwrap_or_else(|| {
        diagnostics.add(&entry.key_span, Problem::error(format!("`{key}` must be true or false")));
        false
    })
}
