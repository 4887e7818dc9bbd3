//! Matches and orders plugins' versions. The order is that of semantic versioning, but any text is a version.
//!
//! The `semver` crate does not fit: it parses only versions with exactly three numbers, while a plugin may report
//! `1.2`, `2024.01.15` or free text, and all of these must be ordered among each other.

/// Whether the version begins with the `wanted` components: `1.2` matches `1.2` and `1.2.7`, but not `1.20`.
pub fn matches(version: &str, wanted: &str) -> bool {
    version.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '+']))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Component {
    Number(u64),
    Word(String),
}

/// Returns a key to sort by, in which `1.10` is above `1.9`, and `2.0.0` is above `2.0.0-beta`.
pub fn precedence(version: &str) -> impl Ord + use<> {
    let components = |text: &str| -> Vec<Component> {
        let component =
            |part: &str| part.parse().map_or_else(|_| Component::Word(part.into()), Component::Number);
        text.split('.').map(component).collect()
    };
    let version = version.split('+').next().unwrap_or(version);
    let (release, preview) = version.split_once('-').unwrap_or((version, ""));
    (components(release), preview.is_empty(), components(preview))
}
