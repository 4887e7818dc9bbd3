//! The commands about files and plugins on a server.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use contextor_api as api;
use reqwest::Method;

use super::confirm::Confirm;
use super::http::ApiClient;
use super::output::{listing, sanitize, short_time, size, variant_name};
use crate::failure::Failure;
use crate::terminal::{failed, print, say, wrong_use};

#[derive(Args)]
pub struct FilesArguments {
    #[command(subcommand)]
    command: Option<FilesCommand>,
    /// Another user's workspace, for an admin.
    #[arg(long, global = true, value_name = "USER", default_value = api::ME)]
    owner: String,
}

#[derive(Subcommand)]
enum FilesCommand {
    /// List them.
    List,
    /// Upload one.
    Put {
        file: PathBuf,
        /// Its path in the workspace, or a folder there with a `/` at its end. [default: the file's name]
        path: Option<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Download one.
    Get {
        path: String,
        /// [default: standard output]
        file: Option<PathBuf>,
    },
    /// Remove one.
    Remove {
        path: String,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(Subcommand)]
pub enum HostedPluginCommand {
    /// Upload a .wasm file to the server. Running topologies that use its name swap to it.
    Upload {
        file: PathBuf,
        #[command(flatten)]
        scope: PluginScope,
    },
    /// List the plugins that your topologies on the server may use.
    Hosted,
    /// Remove a plugin's file from the server.
    Remove {
        /// As `contextor plugin hosted` lists it.
        file: String,
        #[command(flatten)]
        scope: PluginScope,
    },
}

#[derive(Args)]
pub struct PluginScope {
    /// For every user, which takes an admin.
    #[arg(long)]
    for_all: bool,
    #[command(flatten)]
    confirm: Confirm,
}

fn open(file: &Path) -> Result<File, Failure> {
    let opened = File::open(file)
        .and_then(|it| if file.is_dir() { Err(std::io::ErrorKind::IsADirectory.into()) } else { Ok(it) });
    opened.map_err(|error| wrong_use(format_args!("cannot read {}: {error}", file.display()), None))
}

fn show_stored(file: &api::File) -> Result<(), Failure> {
    say(sanitize(&format!("Stored {} ({})", file.path, size(file.bytes))));
    Ok(())
}

pub fn run(api: &ApiClient, FilesArguments { command, owner }: FilesArguments) -> Result<(), Failure> {
    // The path is sent as one segment, with its slashes escaped, so the server sees it as it was typed.
    let request = |method, path: &str| api.request(method, &["files", &owner, path], &[]);
    match command.unwrap_or(FilesCommand::List) {
        FilesCommand::List => {
            let files: Vec<api::File> = api.get(&["files", &owner])?;
            let rows = files.into_iter().map(|it| [it.path, size(it.bytes), short_time(&it.changed)]);
            print(&listing(["PATH", "SIZE", "CHANGED"], &[1], rows))
        }
        FilesCommand::Put { file, path, confirm } => {
            let mut path = path.unwrap_or_default();
            if path.is_empty() || path.ends_with('/') {
                path += &file.file_name().unwrap_or_default().to_string_lossy();
            }
            show_stored(&request(Method::PUT, &path).file(open(&file)?).confirming(&confirm).answer()?)
        }
        FilesCommand::Get { path, file } => {
            download(request(Method::GET, &path), file.as_deref().filter(|file| *file != Path::new("-")))
        }
        FilesCommand::Remove { path, confirm } => request(Method::DELETE, &path).confirming(&confirm).done(),
    }
}

/// Creates `file` only once the server has accepted the request.
fn download(request: super::http::Request, file: Option<&Path>) -> Result<(), Failure> {
    let mut target: Option<Box<dyn Write>> = file.is_none().then(|| Box::new(std::io::stdout()) as _);
    let mut write = |chunk: &[u8]| {
        let mut write = || match &mut target {
            Some(target) => target.write_all(chunk),
            None => target.insert(Box::new(File::create(file.unwrap_or(Path::new("")))?)).write_all(chunk),
        };
        match write() {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(failed(
                format_args!("cannot write {}: {error}", file.unwrap_or(Path::new("the output")).display()),
                None,
            )),
            written => Ok(written.is_ok()),
        }
    };
    request.stream(&mut write)?;
    write(&[]).map(drop)
}

pub fn plugins(api: &ApiClient, command: &HostedPluginCommand) -> Result<(), Failure> {
    let request = |method, path: &[&str], scope: &PluginScope| {
        api.request(method, path, &[("for_all", scope.for_all.to_string())]).confirming(&scope.confirm)
    };
    match command {
        HostedPluginCommand::Upload { file, scope } => {
            show_stored(&request(Method::POST, &["plugins"], scope).file(open(file)?).answer()?)
        }
        HostedPluginCommand::Remove { file, scope } => {
            request(Method::DELETE, &["plugins", file], scope).done()
        }
        HostedPluginCommand::Hosted => {
            let api::Plugins { plugins, refused } = api.get(&["plugins"])?;
            refused.iter().for_each(|it| {
                let api::RefusedPlugin { file, origin, reason } = it;
                say(sanitize(&format!("warning: {file} ({}) is left out: {reason}", variant_name(origin))))
            });
            let rows = plugins.into_iter().map(|it| {
                [it.name, it.version, variant_name(it.origin), it.file.unwrap_or_default(), it.summary]
            });
            print(&listing(["NAME", "VERSION", "FROM", "FILE", "SUMMARY"], &[], rows))
        }
    }
}
