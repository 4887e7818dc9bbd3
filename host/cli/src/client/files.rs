//! The commands about files and plugins on a server.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use contextor_server::wire;
use reqwest::Method;

use super::{Api, Confirm, Done, listing, size, tame, when, word, wrong_use};
use crate::failure::Failure;
use crate::terminal::{print, say, say_error};

#[derive(Args)]
pub struct FilesArguments {
    #[command(subcommand)]
    command: Option<FilesCommand>,
    /// Another user's workspace, for an admin.
    #[arg(long, global = true, value_name = "USER", default_value = contextor_server::ME)]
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
        scope: Scope,
    },
    /// List the plugins that your topologies on the server may use.
    Hosted,
    /// Remove a plugin's file from the server.
    Remove {
        /// As `contextor plugin hosted` lists it.
        file: String,
        #[command(flatten)]
        scope: Scope,
    },
}

#[derive(Args)]
pub struct Scope {
    /// For every user, which takes an admin.
    #[arg(long)]
    for_all: bool,
    #[command(flatten)]
    confirm: Confirm,
}

fn open(file: &Path) -> Result<File, Failure> {
    let opened = File::open(file)
        .and_then(|it| if file.is_dir() { Err(std::io::ErrorKind::IsADirectory.into()) } else { Ok(it) });
    opened.or_else(|error| wrong_use(format_args!("cannot read {}: {error}", file.display()), None))
}

fn show_stored(file: &wire::File) -> Done {
    say(tame(&format!("Stored {} ({})", file.path, size(file.bytes))));
    Ok(())
}

pub fn run(api: &Api, FilesArguments { command, owner }: FilesArguments) -> Done {
    // The path is one step, with its slashes escaped, so the server sees it as it was typed.
    let request = |method, path: &str| api.request(method, &["files", &owner, path], &[]);
    match command.unwrap_or(FilesCommand::List) {
        FilesCommand::List => {
            let files: Vec<wire::File> = api.get(&["files", &owner])?;
            print(&listing(
                ["PATH", "SIZE", "CHANGED"],
                &[1],
                files.into_iter().map(|it| [it.path, size(it.bytes), when(&it.changed)]),
            ))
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

/// The file is not touched unless the server has something for it.
fn download(request: super::api::Request, file: Option<&Path>) -> Done {
    let mut target: Option<Box<dyn Write>> = file.is_none().then(|| Box::new(std::io::stdout()) as _);
    let mut write = |piece: &[u8]| {
        let mut write = || match &mut target {
            Some(target) => target.write_all(piece),
            None => target.insert(Box::new(File::create(file.unwrap_or(Path::new("")))?)).write_all(piece),
        };
        match write() {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                say_error(
                    format_args!(
                        "cannot write {}: {error}",
                        file.unwrap_or(Path::new("the output")).display()
                    ),
                    None,
                );
                Err(Failure::RunFailed)
            }
            written => Ok(written.is_ok()),
        }
    };
    request.stream(&mut write)?;
    write(&[]).map(drop)
}

pub fn plugins(api: &Api, command: &HostedPluginCommand) -> Done {
    let request = |method, path: &[&str], scope: &Scope| {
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
            let wire::Plugins { plugins, refused } = api.get(&["plugins"])?;
            refused.iter().for_each(|it| {
                say(tame(&format!("warning: {} ({}) is left out: {}", it.file, word(it.origin), it.reason)))
            });
            let rows = plugins
                .into_iter()
                .map(|it| [it.name, it.version, word(it.origin), it.file.unwrap_or_default(), it.summary]);
            print(&listing(["NAME", "VERSION", "FROM", "FILE", "SUMMARY"], &[], rows))
        }
    }
}
