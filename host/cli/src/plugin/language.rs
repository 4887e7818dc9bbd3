//! What `contextor plugin` needs to know of a language.

use std::path::Path;

use crate::failure::Failure;
use crate::templates::File;

pub trait Language {
    /// The file by which a project in this language is known.
    fn manifest(&self) -> &'static str;

    /// A project whose plugin is a moving average, as `templates/topology.yaml` uses it: it takes `field` and
    /// `count`, and adds `average`.
    fn scaffold(&self, name: &str) -> Scaffold;

    /// The component's bytes. The tools' own messages go to standard error.
    fn build(&self, project: &Path) -> Result<Vec<u8>, Failure>;
}

pub struct Scaffold {
    /// All but the topology, the sample input and the README.
    pub files: Vec<File>,
    /// The file that the author edits.
    pub source: String,
    /// The command that tests the logic without the sandbox.
    pub native_test: &'static str,
    /// The README's last paragraph.
    pub about_sdk: &'static str,
}
