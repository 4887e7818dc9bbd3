//! Versions, as in semantic versioning, though any text will do.

/// `1.2` takes `1.2` and `1.2.7`, but not `1.20`.
pub fn matches(version: &str, wanted: &str) -> bool {
    version.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '+']))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Component {
    Number(u64),
    Word(String),
}

/// `1.10` is above `1.9`, and `2.0.0` above `2.0.0-beta`.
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
