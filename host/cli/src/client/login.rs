//! `contextor login` and `contextor logout`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::{fs, io};

use clap::Args;
use contextor_api as api;
use reqwest::Method;

use super::http::ApiClient;
use super::http::{parse_url, variable};
use super::input::read_hidden;
use super::saved_login::SavedLogin;
use crate::arguments::DEFAULT_ADDRESS;
use crate::failure::Failure;
use crate::terminal::{say, wrong_use};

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

fn ask_name() -> Result<String, Failure> {
    let terminal = console::Term::stderr();
    let asked =
        io::stdin().is_terminal().then(|| terminal.write_str("Name: ").and_then(|()| terminal.read_line()));
    asked.and_then(Result::ok).ok_or_else(|| wrong_use("no name was given", Some("Add `--user NAME`.")))
}

pub fn login(arguments: &LoginArguments) -> Result<(), Failure> {
    let last = SavedLogin::read();
    let url =
        arguments.url.clone().or(variable("CONTEXTOR_URL")).or(last.as_ref().map(|last| last.url.clone()));
    let url = url.as_deref().unwrap_or(DEFAULT_ADDRESS);
    let (url, code) =
        url.split_once("/setup#").map_or((url, None), |(url, code)| (url, Some(code.to_owned())));
    let url = parse_url(url)?;
    let ca = arguments.ca.as_ref().map(|file| std::path::absolute(file).unwrap_or_else(|_| file.clone()));
    let ca = ca.or(last.filter(|last| last.url == url.as_str()).and_then(|last| last.ca));
    let api = ApiClient::new(url, None, ca.clone())?;

    let name = arguments.user.clone().or(code.as_ref().map(|_| "admin".into())).map_or_else(ask_name, Ok)?;
    let password =
        read_hidden(if code.is_some() || arguments.sign_up { "New password" } else { "Password" })?;
    if let Some(code) = code {
        let set_up = api::SetUp { code, name: name.clone(), password: password.clone() };
        api.send(Method::POST, &["setup"], &set_up).done()?;
    } else if arguments.sign_up {
        let credentials = api::Credentials { name: name.clone(), password: password.clone() };
        api.send(Method::POST, &["sign-up"], &credentials).done()?;
    }
    let login = api::Login { name, password, label: "contextor login".into() };
    let token = api.send(Method::POST, &["login"], &login).answer::<api::Token>()?.token.unwrap_or_default();

    // The token of an earlier login to this server would otherwise stay valid after it is overwritten.
    if let Some(earlier) = SavedLogin::read().filter(|earlier| earlier.url == api.url.as_str()) {
        ApiClient::new(api.url.clone(), Some(earlier.token), ca.clone())?.revoke_quietly();
    }
    if let Err(error) = SavedLogin::new(api.url.to_string(), token, ca).write() {
        let cure = "Point XDG_CONFIG_HOME at a folder that you may write.";
        return Err(wrong_use(format_args!("cannot keep the token: {error}"), Some(cure)));
    }
    say(format_args!("Signed in to {} as `{}`", api.url, login.name));
    Ok(())
}

pub fn logout() -> Result<(), Failure> {
    let (Some(saved), Some(file)) = (SavedLogin::read(), SavedLogin::file()) else {
        return Err(wrong_use("nobody is signed in", None));
    };
    if !ApiClient::new(parse_url(&saved.url)?, Some(saved.token), saved.ca)?.revoke_quietly() {
        say(
            "warning: the server did not revoke the token; `contextor token list` shows whether it is still good",
        );
    }
    fs::remove_file(&file)
        .map_err(|error| wrong_use(format_args!("cannot remove {}: {error}", file.display()), None))
}
