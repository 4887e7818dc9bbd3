//! Projects in Python. Each holds a copy of the SDK, where Python and its tools find it unaided.

mod last_build;

use std::path::{self, Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, io};

use self::last_build::LastBuild;
use super::language::{Language, Scaffold};
use crate::failure::Failure;
use crate::templates::{File, fill, write_files};
use crate::terminal::say;
use crate::terminal::{failed, wrong_use};

const TOOL: &str = "componentize-py";
const PINNED_TOOL: &str = "componentize-py==0.25.1";
const SOURCE: &str = "plugin.py";
static SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python_sdk.rs"));

pub struct Python;

impl Language for Python {
    fn manifest(&self) -> &'static str {
        "pyproject.toml"
    }

    fn scaffold(&self, name: &str) -> Scaffold {
        let holes = [("name", name), ("type", &class_name(name)), ("tool", PINNED_TOOL)];
        let own = [
            (SOURCE, include_str!("../../../templates/python/plugin.py.in")),
            ("test_plugin.py", include_str!("../../../templates/python/test_plugin.py.in")),
            ("pyproject.toml", include_str!("../../../templates/python/pyproject.toml.in")),
            (".gitignore", "/.build\n/.venv\n/*.wasm\n__pycache__/\n"),
        ];
        Scaffold {
            files: sdk().chain(own.map(|(path, template)| (path.into(), fill(template, &holes)))).collect(),
            source: SOURCE.into(),
            native_test: "python3 -m unittest",
            about_sdk: "`contextor/` is a copy of the SDK. Keep it with the code, and the project goes on building as it\n\
                        does today. Remove it, and the next build writes the installed version's. Building needs\n\
                        componentize-py, on PATH or in `.venv`, and says how to install it.",
        }
    }

    fn build(&self, project: &Path) -> Result<Vec<u8>, Failure> {
        let unwritable = |error| failed(format_args!("cannot build in {}: {error}", project.display()), None);
        if !project.join(SOURCE).is_file() {
            let cure =
                "A plugin's code goes there, as in a project from `contextor plugin new NAME --lang python`.";
            return Err(wrong_use(format_args!("{} is missing", project.join(SOURCE).display()), Some(cure)));
        }
        let project = path::absolute(project).map_err(unwritable)?;
        if !project.join("contextor").exists() {
            write_files(&project, &sdk().collect::<Vec<_>>()).map_err(unwritable)?;
        }
        let own_environment = Some(project.join(".venv")).filter(|venv| venv.join("pyvenv.cfg").is_file());
        let environment = own_environment.or_else(|| path::absolute(env::var_os("VIRTUAL_ENV")?).ok());
        let tool = find_tool(&project, environment.as_deref()).ok_or_else(|| missing_tool(&project))?;

        let last = LastBuild::open(&project, environment.as_deref(), &tool).map_err(unwritable)?;
        if let Some(component) = last.if_current() {
            return Ok(component);
        }
        say(format_args!("Building with {TOOL}, which takes about ten seconds"));
        let output = componentize(&tool, &project, environment.as_deref(), &last.unfinished())
            .map_err(|error| failed(format_args!("cannot start {}: {error}", tool.display()), None))?;
        if !output.status.success() {
            return Err(explain(&String::from_utf8_lossy(&output.stderr)));
        }
        last.finish().map_err(unwritable)
    }
}

fn sdk() -> impl Iterator<Item = File> {
    SDK.iter().map(|(path, text)| (path.to_string(), text.to_string()))
}

/// A name of one word could be taken, as `Row` and `None` are, and so could one that ends in `Plugin`.
fn class_name(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    let words: String = name.split(['-', '_']).map(capitalised).collect();
    if !name.contains(['-', '_']) || words.ends_with("Plugin") { format!("My{words}") } else { words }
}

fn find_tool(project: &Path, environment: Option<&Path>) -> Option<PathBuf> {
    let environments = [project.join(".venv")].into_iter().chain(environment.map(PathBuf::from));
    let in_environments = environments.flat_map(|folder| [folder.join("bin"), folder.join("Scripts")]);
    let path = env::var_os("PATH").unwrap_or_default();
    let name = format!("{TOOL}{}", env::consts::EXE_SUFFIX);
    let mut candidates = in_environments.chain(env::split_paths(&path)).map(|folder| folder.join(&name));
    path::absolute(candidates.find(|file| file.is_file())?).ok()
}

fn missing_tool(project: &Path) -> Failure {
    let cure = format!(
        "In {}, run `python3 -m venv .venv && .venv/bin/pip install {PINNED_TOOL}`.",
        project.display()
    );
    failed(format_args!("`{TOOL}` is neither on PATH nor in the project's .venv"), Some(&cure))
}

fn componentize(tool: &Path, project: &Path, environment: Option<&Path>, to: &Path) -> io::Result<Output> {
    let mut command = Command::new(tool);
    command.args(["--quiet", "--wit-path", "contextor/wit", "--world", "plugin", "componentize"]);
    command.args(["--python-path", ".", "contextor._component", "--output"]).arg(to);
    // That is where it looks for the packages that the plugin imports.
    command.envs(environment.map(|folder| ("VIRTUAL_ENV", folder)));
    command.env("RUST_BACKTRACE", "0").current_dir(project).stdin(Stdio::null()).output()
}

/// The tool wraps the plugin's own exception in two tracebacks, and the SDK words it in one line.
fn explain(stderr: &str) -> Failure {
    let Some(exception) =
        stderr.lines().find_map(|line| line.strip_prefix("RuntimeError: uncaught exception: "))
    else {
        say(stderr.trim_end());
        return failed("the plugin did not build", Some(&format!("The SDK is tested with `{PINNED_TOOL}`.")));
    };
    let cure = "Install it in the project's .venv. A package with compiled code needs a build for WASI.";
    let cure = exception.starts_with("ModuleNotFoundError").then_some(cure);
    failed(format_args!("the plugin did not build: it raised {exception}"), cure)
}
