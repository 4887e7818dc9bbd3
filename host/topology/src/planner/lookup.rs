//! Explains why a plugin, or a path in the `plugins` list, cannot be found.

use std::path::{Path, PathBuf};

use contextor_model::Problem;
use contextor_model::connector::settings_schema;
use contextor_model::plugin::Catalog;
use contextor_model::wording::excerpt;

use crate::conform::{PathMode, Subject, conform};
use crate::diagnostics::Diagnostics;
use crate::document::Span;
use crate::spec::PluginPlace;
use crate::workspace::PathResolver;
use crate::yaml::Node;

/// Returns the resolved path and the span of each valid item in the topology's `plugins` list.
pub fn listed_paths(root: &Node, resolver: PathResolver) -> Vec<(PathBuf, Span)> {
    let items = root.entry("plugins").map_or(&[][..], |entry| entry.value.items());
    let (schema, subject) =
        (settings_schema::<PluginPlace>(), Subject { name: "`plugins`", noun: "setting" });
    let path = |item: &Node| {
        let (_, path) =
            conform(item, &item.span, &schema, &subject, PathMode::Resolve(resolver)).files.pop()?;
        // An empty path, as from a variable, is skipped.
        (!path.as_os_str().is_empty()).then(|| (path, item.span.clone()))
    };
    items.iter().filter_map(path).collect()
}

/// Reports the paths that cannot be read. Skipping one could mean running another plugin of the same name.
pub fn check_paths(root: &Node, resolver: PathResolver, diagnostics: &mut Diagnostics) {
    for (path, span) in listed_paths(root, resolver) {
        if let Err(error) = path.metadata() {
            let problem = Problem::error(format!("cannot read plugins from {}: {error}", path.display()));
            let cure = "List folders and .wasm files, relative to the topology. `contextor plugin build` makes such a file.";
            diagnostics.add(&span, problem.cure(cure));
        }
    }
}

/// `wanted` is `NAME` or `NAME@VERSION`.
pub fn unknown_plugin(plugins: &dyn Catalog, wanted: &str) -> Problem {
    let (name, version) = wanted.split_once('@').unwrap_or((wanted, ""));
    let may_hold_it = |file: &Path| {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
        let is_version =
            |rest: &str| rest.trim_start_matches(['-', '@', 'v']).starts_with(|c: char| c.is_ascii_digit());
        stem.strip_prefix(&name.replace('_', "-")).is_some_and(|rest| rest.is_empty() || is_version(rest))
    };
    let refusal = plugins.refused().into_iter().find(|(file, _)| may_hold_it(file));
    let refusal = refusal.map(|(file, fault)| format!("{} was refused: {fault}.", file.display()));
    let versions = plugins.versions(name);
    if !versions.is_empty() {
        let cure = format!("Installed: {}. {}", versions.join(", "), refusal.unwrap_or_default());
        return Problem::error(format!("plugin `{name}` has no version `{}`", excerpt(version, 80)))
            .cure(cure.trim_end());
    }
    let problem = Problem::error(format!("there is no plugin `{}`", excerpt(name, 80)));
    match refusal {
        Some(refusal) => problem.cure(refusal),
        None => problem.suggest(
            name,
            plugins.names().iter().map(String::as_str),
            "`contextor plugins` lists them. Add your own in `plugins/` beside the topology, or with `--plugins DIR`.",
        ),
    }
}
