//! `contextor plugins`: all of it comes from each plugin's `describe`.

use clap::Args;
use std::path::PathBuf;

use contextor_model::plugin::{Catalog, Description, Fault, Role};
use contextor_model::wording::excerpt;
use contextor_sandbox::{InstalledPlugin, PluginCatalog};
use contextor_topology::{describe_type, unknown_plugin};
use serde_json::Value;

use crate::arguments::{SandboxArguments, TopologyArguments, assignment};
use crate::failure::Failure;
use crate::load;
use crate::terminal::{print, say_error, table, while_compiling};

#[derive(Args)]
pub struct PluginsArguments {
    /// The plugin to show, as NAME or NAME@VERSION.
    pub name: Option<String>,
    /// Also look where this topology would.
    #[arg(long, value_name = "FILE")]
    pub topology: Option<PathBuf>,
    /// Give a variable of that topology a value.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment, requires = "topology")]
    pub assignments: Vec<(String, String)>,
    /// Read its variables from a YAML, .properties or .env file.
    #[arg(long = "vars", value_name = "FILE", requires = "topology")]
    pub variable_files: Vec<PathBuf>,
    /// Print the whole reference, or the one plugin's page, as Markdown.
    #[arg(long)]
    pub markdown: bool,
    #[command(flatten)]
    pub sandbox: SandboxArguments,
}

pub fn show(arguments: &PluginsArguments) -> Result<(), Failure> {
    let topology = arguments.topology.as_ref().map(|file| {
        load::parse(&TopologyArguments {
            file: file.clone(),
            assignments: arguments.assignments.clone(),
            variable_files: arguments.variable_files.clone(),
            flux: Default::default(),
            sandbox: arguments.sandbox.clone(),
        })
    });
    let (topology, mut environment) = (topology.transpose()?, load::environment(&arguments.sandbox)?);
    let search_path = environment.plugin_search_path(topology.as_ref());
    let plugins = load::plugins(&mut environment, topology.as_ref());
    if arguments.name.is_some() || arguments.markdown {
        plugins.refused().iter().for_each(load::warn_of_refused);
    }
    print(&match (&arguments.name, arguments.markdown) {
        (None, false) => {
            all_in(&plugins).map(|installed| list(&installed) + &notes(&installed, &plugins, &search_path))?
        }
        (None, true) => reference(&all_in(&plugins)?),
        (Some(name), false) => page(&find(&plugins, name)?, &plugins),
        (Some(name), true) => markdown_page(find(&plugins, name)?.plugin.description()),
    })
}

pub fn all_in(plugins: &PluginCatalog) -> Result<Vec<InstalledPlugin>, Failure> {
    while_compiling(|| plugins.installed()).map_err(unloadable)
}

fn unloadable(fault: Fault) -> Failure {
    say_error(format_args!("a built-in plugin cannot be loaded: {fault}"), None);
    Failure::RunFailed
}

fn find(plugins: &PluginCatalog, wanted: &str) -> Result<InstalledPlugin, Failure> {
    let found = plugins.pick(wanted).ok_or_else(|| {
        let problem = unknown_plugin(plugins, wanted);
        say_error(problem.message, problem.cure.as_deref());
        Failure::WrongUse
    });
    found?.map_err(unloadable)
}

fn families(plugin: &Description) -> String {
    let role = match plugin.role {
        Role::Algorithm => "",
        Role::Formatter => ", formatter",
        Role::DefaultFormatter => ", default formatter",
    };
    format!("{} to {}{role}", plugin.input_family, plugin.output_family)
}

fn name_of(installed: &InstalledPlugin) -> &str {
    &installed.plugin.description().name
}

fn is_shadowed(installed: &[InstalledPlugin], index: usize) -> bool {
    installed[..index].iter().any(|earlier| name_of(earlier) == name_of(&installed[index]))
}

fn list(installed: &[InstalledPlugin]) -> String {
    let mut rows = vec![["NAME", "VERSION", "FROM", "FAMILIES", "SUMMARY"].map(String::from).to_vec()];
    for (index, one) in installed.iter().enumerate() {
        let plugin = one.plugin.description();
        let origin = one.origin() + if is_shadowed(installed, index) { " (shadowed)" } else { "" };
        rows.push(vec![
            plugin.name.clone(),
            plugin.version.clone(),
            origin,
            families(plugin),
            plugin.summary.clone(),
        ]);
    }
    table(&rows, &[])
}

/// What shadows what, which files were refused, and where it looked.
fn notes(installed: &[InstalledPlugin], plugins: &PluginCatalog, search_path: &[PathBuf]) -> String {
    let winners = installed.iter().enumerate().filter(|(index, _)| !is_shadowed(installed, *index));
    let shadows = winners.filter_map(|(_, winner)| {
        let versions = plugins.versions(name_of(winner));
        let (first, others) = versions.split_first().filter(|(_, others)| !others.is_empty())?;
        Some(format!("{} {first} shadows {}", name_of(winner), others.join(", ")))
    });
    let refused = plugins.refused().into_iter().map(|(file, fault)| format!("{}: {fault}", file.display()));
    let searched = search_path
        .iter()
        .map(|path| format!("{}{}", path.display(), if path.exists() { "" } else { " (not there)" }));
    let section = |title: &str, lines: Vec<String>| match lines.is_empty() {
        true => String::new(),
        false => format!("\n{title}\n  {}\n", lines.join("\n  ")),
    };
    section("Shadowed", shadows.collect())
        + &section("Refused", refused.collect())
        + &section("Searched, in this order", searched.collect())
}

struct Parameter {
    name: String,
    kind: String,
    default: String,
    purpose: String,
}

fn parameters(schema: &Value) -> Vec<Parameter> {
    let is_required = |name: &str| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
    };
    let parameter = |(name, schema): (&String, &Value)| {
        let bounds = [
            ("minimum", "at least"),
            ("exclusiveMinimum", "above"),
            ("maximum", "at most"),
            ("exclusiveMaximum", "below"),
        ];
        let bounds = bounds
            .iter()
            .filter_map(|(keyword, relation)| Some(format!(", {relation} {}", schema.get(keyword)?)));
        let default = match &schema["default"] {
            _ if is_required(name) => "required".into(),
            Value::Null => "optional".into(),
            Value::String(text) => format!("default `{text}`"),
            other => format!("default `{other}`"),
        };
        let line = |text: &str| excerpt(&text.replace('\n', " "), 2000);
        Parameter {
            name: line(name),
            kind: line(&(describe_type(schema) + &bounds.collect::<String>())),
            default: line(&default),
            purpose: line(
                &(schema["description"].as_str().unwrap_or_default().to_owned() + &choices(schema)),
            ),
        }
    };
    schema["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

/// What the schema says about each word that a parameter may be.
fn choices(schema: &Value) -> String {
    if let (Some(word), Some(meaning)) = (schema["const"].as_str(), schema["description"].as_str()) {
        return format!(" `{word}`: {meaning}");
    }
    let branches = ["oneOf", "anyOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    branches.chain(schema.get("items")).map(choices).collect()
}

fn page(found: &InstalledPlugin, plugins: &PluginCatalog) -> String {
    let plugin = found.plugin.description();
    let mut page =
        format!("{} {} ({})\n\n{}\n\n", plugin.name, plugin.version, families(plugin), plugin.summary);
    let versions = plugins.versions(&plugin.name);
    if found.file.is_some() || versions.len() > 1 {
        page += &format!("Installed: {}\n\n", versions.join(", "));
    }
    page += "Parameters\n\n";
    let parameters = parameters(&plugin.parameters);
    for Parameter { name, kind, default, purpose } in &parameters {
        page += &format!("  {name}: {kind}; {default}\n      {purpose}\n");
    }
    if parameters.is_empty() {
        page += "  None.\n";
    }
    let details =
        lines_of(&plugin.details).filter(|(line, _)| !line.starts_with("```")).map(|(line, is_code)| {
            match is_code {
                true => format!("    {line}\n"),
                false => format!("{}\n", line.trim_start_matches("# ")),
            }
        });
    page + "\n" + &details.collect::<String>()
}

/// Each line of Markdown, and whether it is inside a block of code.
fn lines_of(markdown: &str) -> impl Iterator<Item = (&str, bool)> {
    markdown.lines().scan(false, |is_code, line| {
        *is_code ^= line.starts_with("```");
        Some((line, *is_code))
    })
}

fn markdown_page(plugin: &Description) -> String {
    let mut page = format!("## {}\n\n{} Families: {}.\n\n", plugin.name, plugin.summary, families(plugin));
    let parameters = parameters(&plugin.parameters);
    if !parameters.is_empty() {
        page += "| Parameter | Takes | | Meaning |\n|---|---|---|---|\n";
        for Parameter { name, kind, default, purpose } in parameters {
            page += &format!("| `{name}` | {kind} | {default} | {} |\n", purpose.replace('|', "\\|"));
        }
        page += "\n";
    }
    let details = lines_of(&plugin.details).map(|(line, is_code)| match line.starts_with('#') && !is_code {
        true => format!("##{line}\n"),
        false => format!("{line}\n"),
    });
    page + &details.collect::<String>()
}

fn reference(installed: &[InstalledPlugin]) -> String {
    let plugins = || installed.iter().map(|installed| installed.plugin.description());
    let index = plugins().map(|plugin| {
        format!("| [`{0}`](#{0}) | {1} | {2} |\n", plugin.name, families(plugin), plugin.summary)
    });
    format!(
        "# Plugin reference\n\n`contextor plugins --markdown` writes this page from the plugins' own descriptions.\n\n\
         | Plugin | Families | Does |\n|---|---|---|\n{}\n{}",
        index.collect::<String>(),
        plugins().map(markdown_page).collect::<Vec<_>>().join("\n")
    )
}
