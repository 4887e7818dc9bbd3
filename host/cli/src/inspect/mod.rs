//! `contextor inspect`.

mod print;

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use contextor::defaults;
use contextor_api::{Inspection, InspectionRequest};
use contextor_inspect::Target;
use contextor_model::Problem;
use serde_json::Value;

use crate::failure::Failure;
use crate::load::block_on;
use crate::terminal::{self, failed, say, say_error, wrong_use};

const MAX_SECONDS: f64 = 86_400.0;

const EXAMPLES: &str = "\
Examples:
  contextor inspect logger.csv --write topology.yaml
  contextor inspect book.xlsx --set 'format={ workbook: { sheet: March } }'
  contextor inspect 'mqtt://localhost/plant/#' --seconds 30
  contextor inspect kafka://localhost:9092/readings
  contextor inspect postgres://ada@localhost/plant --table readings
  contextor inspect influxdb://localhost:8086/plant/boilers
  contextor inspect cassandra://localhost:9042/plant/readings";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct InspectArguments {
    /// A file, a pattern such as `logs/*.csv`, or the URL of a broker or a database.
    #[arg(value_name = "FILE_OR_URL")]
    target: String,
    /// Also write a commented topology that reads it. No file is overwritten.
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// Print JSON, for programs.
    #[arg(long)]
    json: bool,
    /// The table of a database. Not needed if it has only one.
    #[arg(long)]
    table: Option<String>,
    /// How long to listen to a topic, or to wait for a database. [default: 5]
    #[arg(long)]
    seconds: Option<f64>,
    /// A setting of the source in YAML, such as `encoding=utf-16le`, `time=Date` or `mqtt={ username: ada }`.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, Value)>,
}

fn setting(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), yaml_serde::from_str(value).map_err(|error| error.to_string())?))
}

pub fn inspect(arguments: &InspectArguments) -> Result<(), Failure> {
    if let Some(file) = arguments.write.as_ref().filter(|file| file.exists()) {
        return Err(wrong_use(
            format_args!("{} exists already", file.display()),
            Some("Name another file, or remove that one."),
        ));
    }
    let request = InspectionRequest {
        target: arguments.target.clone(),
        table: arguments.table.clone(),
        seconds: arguments.seconds,
        settings: arguments.settings.iter().cloned().collect(),
    };
    let mut target = Target::parse(&request, MAX_SECONDS).map_err(|problem| refuse(vec![problem]))?;
    let mut settings = Value::from(target.settings.clone());
    // The planner hands the connector an SQLite file as a plain path.
    if let Some(Value::String(url)) = settings.pointer_mut("/sql/url") {
        *url = url.trim_start_matches("sqlite:").into();
    }
    arguments.write.iter().for_each(|file| rebase_paths(&mut target, file));
    let has_password = settings.to_string().contains("\"password\"")
        || settings.to_string().contains("\"token\"")
        || request.target.contains('@');
    let inspection = run(target, settings)?;
    terminal::print(&match arguments.json {
        true => format!("{:#}\n", serde_json::json!(inspection)),
        false => print::report(&inspection),
    })?;
    match &arguments.write {
        Some(file) => write(file, &inspection.topology, has_password),
        None => Ok(()),
    }
}

fn run(target: Target, settings: Value) -> Result<Inspection, Failure> {
    let connector = defaults::connectors().into_iter().find(|it| it.info().key == target.connector);
    let connector =
        connector.ok_or_else(|| failed(format_args!("this build has no `{}`", target.connector), None))?;
    block_on(1, async |_| {
        let runtime = tokio::runtime::Handle::current();
        let inspecting = tokio::task::spawn_blocking(move || {
            contextor_inspect::inspect(&target, connector, settings, &runtime)
        });
        inspecting.await.map_err(|error| failed(error, None))?.map_err(refuse)
    })
}

fn refuse(problems: Vec<Problem>) -> Failure {
    problems.iter().for_each(|problem| say_error(&problem.message, problem.cure.as_deref()));
    if problems
        .iter()
        .filter_map(|problem| problem.cure.as_deref())
        .any(|cure| cure.contains("`format") || cure.contains("`encoding"))
    {
        say("To give `inspect` a setting, write it as in `--set 'format={ csv: { decimal: \",\" } }'`.");
    }
    Failure::WrongUse
}

/// A topology's paths start at its own folder, and the command's at the working folder.
fn rebase_paths(target: &mut Target, topology: &Path) {
    let Ok(Some(folder)) = std::path::absolute(topology).map(|file| file.parent().map(Path::to_owned)) else {
        return;
    };
    let mut settings = Value::from(std::mem::take(&mut target.settings));
    let tls = ["ca", "certificate", "key"].map(|file| (format!("/{}/tls/{file}", target.connector), ""));
    let others = [("/file", ""), ("/format/protobuf/schema", ""), ("/sql/url", "sqlite:")]
        .map(|(at, prefix)| (at.into(), prefix));
    for (pointer, prefix) in tls.into_iter().chain(others) {
        if let Some(Value::String(text)) = settings.pointer_mut(&pointer)
            && let Some(Ok(path)) = text.strip_prefix(prefix).map(std::path::absolute)
        {
            *text = format!("{prefix}{}", path.strip_prefix(&folder).unwrap_or(&path).display());
        }
    }
    target.settings = serde_json::from_value(settings).unwrap_or_default();
}

fn write(file: &Path, topology: &str, has_password: bool) -> Result<(), Failure> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if has_password { 0o600 } else { 0o666 });
    let written =
        options.write(true).create_new(true).open(file).and_then(|mut it| it.write_all(topology.as_bytes()));
    written.map_err(|error| failed(format_args!("cannot write {}: {error}", file.display()), None))?;
    say(format_args!("Wrote {0}. Run it with `contextor run {0}`.", file.display()));
    if has_password {
        say(
            "It has the credentials that you gave. Before you share it, replace a password with `${env.NAME}`.",
        );
    }
    Ok(())
}
