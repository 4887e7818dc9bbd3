//! `contextor plugins`: all of it comes from each plugin's `describe`.

use contextor_model::plugin::{Catalog, Description, Fault, Role};
use contextor_model::wording::{closest, excerpt};
use contextor_sandbox::{Installed, Library};
use contextor_topology::describe_type;
use serde_json::Value;

use crate::arguments::PluginsArguments;
use crate::terminal::{print, say_error, table, while_compiling};
use crate::{Failure, load};

pub fn show(arguments: &PluginsArguments) -> Result<(), Failure> {
    let library = load::library(&arguments.sandbox)?;
    let text = match (&arguments.name, arguments.markdown) {
        (None, false) => while_compiling(|| library.installed()).map(|installed| list(&installed)),
        (None, true) => while_compiling(|| library.installed()).map(|installed| reference(&installed)),
        (Some(name), false) => find(&library, name)?.map(|plugin| page(&plugin)),
        (Some(name), true) => find(&library, name)?.map(|plugin| markdown_page(&plugin)),
    };
    let text = text.map_err(|fault| {
        say_error(format_args!("a built-in plugin cannot be loaded: {fault}"), None);
        Failure::RunFailed
    })?;
    print(&text)
}

fn find(library: &Library, name: &str) -> Result<Result<Description, Fault>, Failure> {
    let found = library.find(name).map(|plugin| plugin.map(|plugin| plugin.description().clone()));
    found.ok_or_else(|| {
        let names = library.names();
        let meant =
            closest(name, names.iter().map(String::as_str)).map(|meant| format!("Did you mean `{meant}`?"));
        say_error(
            format_args!("there is no plugin `{name}`"),
            meant.as_deref().or(Some("`contextor plugins` lists them.")),
        );
        Failure::WrongUse
    })
}

fn families(plugin: &Description) -> String {
    let role = match plugin.role {
        Role::Algorithm => "",
        Role::Formatter => ", formatter",
        Role::DefaultFormatter => ", default formatter",
    };
    format!("{} to {}{role}", plugin.input_family, plugin.output_family)
}

fn list(installed: &[Installed]) -> String {
    let mut rows = vec![["NAME", "VERSION", "FROM", "FAMILIES", "SUMMARY"].map(String::from).to_vec()];
    for (place, Installed { plugin, file }) in installed.iter().enumerate() {
        let plugin = plugin.description();
        let mut origin = file.as_ref().map_or("built-in".into(), |file| file.display().to_string());
        if installed[..place].iter().any(|earlier| earlier.plugin.description().name == plugin.name) {
            origin += " (shadowed)";
        }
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

fn page(plugin: &Description) -> String {
    let mut page = format!(
        "{} {} ({})\n\n{}\n\nParameters\n\n",
        plugin.name,
        plugin.version,
        families(plugin),
        plugin.summary
    );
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

fn reference(installed: &[Installed]) -> String {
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
