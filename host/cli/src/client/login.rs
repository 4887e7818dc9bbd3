//! `contextor login`, and the token that it keeps.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::{fs, io};

use clap::Args;
use contextor_server::wire;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::api::{Api, parse_url, variable};
use super::{Done, read_hidden, wrong_use};
use crate::arguments::DEFAULT_ADDRESS;
use crate::failure::Failure;
use crate::terminal::say;

const FORMAT: u32 = 1;

#[derive(Args)]
#[command(after_help = "The password is asked for, or read from standard input.")]
pub struct LoginArguments {
    /// The server's address, or the set-up link that it printed. [default: CONTEXTOR_URL, or else the last]
    url: Option<String>,
    /// Your name on the server. It is asked for if it is left out.
    #[arg(long, short)]
    user: Option<String>,
    /// Make the account first, on a server that is open for sign-up.
    #[arg(long)]
    sign_up: bool,
    /// Trust the authority in this PEM file, and no other.
    #[arg(long, value_name = "FILE", env = "CONTEXTOR_CA")]
    ca: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    format: u32,
    pub url: String,
    pub token: String,
    pub ca: Option<PathBuf>,
}

impl Saved {
    pub fn read() -> Option<Self> {
        serde_json::from_slice(
            &fs::read(contextor::folders::config().map(|folder| folder.join("login.json"))?).ok()?,
        )
        .ok()
        .filter(|saved: &Saved| saved.format == FORMAT)
    }

    /// For its owner's eyes only.
    fn write(&self) -> io::Result<()> {
        let (file, mut options) = (
            contextor::folders::config()
                .map(|folder| folder.join("login.json"))
                .ok_or(io::ErrorKind::NotFound)?,
            fs::File::options(),
        );
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::remove_file(&file).ok();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        writeln!(options.write(true).create_new(true).open(file)?, "{:#}", serde_json::json!(self))
    }
}

fn ask_name() -> Result<String, Failure> {
    let terminal = console::Term::stderr();
    let asked =
        io::stdin().is_terminal().then(|| terminal.write_str("Name: ").and_then(|()| terminal.read_line()));
    asked.and_then(Result::ok).map_or_else(|| wrong_use("no name was given", Some("Add `--user NAME`.")), Ok)
}

pub fn login(arguments: &LoginArguments) -> Done {
    let last = Saved::read();
    let url =
        arguments.url.clone().or(variable("CONTEXTOR_URL")).or(last.as_ref().map(|last| last.url.clone()));
    let url = url.as_deref().unwrap_or(DEFAULT_ADDRESS);
    let (url, code) =
        url.split_once("/setup#").map_or((url, None), |(url, code)| (url, Some(code.to_owned())));
    let url = parse_url(url)?;
    let ca = arguments.ca.as_ref().map(|file| std::path::absolute(file).unwrap_or_else(|_| file.clone()));
    let ca = ca.or(last.filter(|last| last.url == url.as_str()).and_then(|last| last.ca));
    let api = Api::new(url, None, ca.clone())?;

    let name = arguments.user.clone().or(code.as_ref().map(|_| "admin".into())).map_or_else(ask_name, Ok)?;
    let password =
        read_hidden(if code.is_some() || arguments.sign_up { "New password" } else { "Password" })?;
    let credentials = wire::Credentials { name: name.clone(), password: password.clone() };
    match code {
        Some(code) => api
            .send(
                Method::POST,
                &["setup"],
                &wire::SetUp { code, name: name.clone(), password: password.clone() },
            )
            .done()?,
        None if arguments.sign_up => api.send(Method::POST, &["sign-up"], &credentials).done()?,
        None => {}
    }
    let login = wire::Login { name, password, label: "contextor login".into() };
    let token = api.send(Method::POST, &["login"], &login).answer::<wire::Token>()?.token.unwrap_or_default();

    // The token of an earlier login here would otherwise stay good, and be lost.
    if let Some(earlier) = Saved::read().filter(|earlier| earlier.url == api.url.as_str()) {
        Api::new(api.url.clone(), Some(earlier.token), ca.clone())?.revoke_quietly();
    }
    if let Err(error) = (Saved { format: FORMAT, url: api.url.to_string(), token, ca }).write() {
        return wrong_use(
            format_args!("cannot keep the token: {error}"),
            Some("Point XDG_CONFIG_HOME at a folder that you may write."),
        );
    }
    say(format_args!("Signed in to {} as `{}`", api.url, login.name));
    Ok(())
}

pub fn logout() -> Done {
    let (Some(saved), Some(file)) =
        (Saved::read(), contextor::folders::config().map(|folder| folder.join("login.json")))
    else {
        return wrong_use("nobody is signed in", None);
    };
    if !Api::new(parse_url(&saved.url)?, Some(saved.token), saved.ca)?.revoke_quietly() {
        say(
            "warning: the server did not revoke the token; `contextor token list` shows whether it is still good",
        );
    }
    fs::remove_file(&file)
        .or_else(|error| wrong_use(format_args!("cannot remove {}: {error}", file.display()), None))
}
