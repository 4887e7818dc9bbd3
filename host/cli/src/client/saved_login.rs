//! The server address and the token that `contextor login` stores.

use std::io::Write;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct SavedLogin {
    format: u32,
    pub url: String,
    pub token: String,
    pub ca: Option<PathBuf>,
}

impl SavedLogin {
    pub fn new(url: String, token: String, ca: Option<PathBuf>) -> Self {
        SavedLogin { format: FORMAT, url, token, ca }
    }

    pub fn file() -> Option<PathBuf> {
        contextor::folders::config().map(|folder| folder.join("login.json"))
    }

    pub fn read() -> Option<Self> {
        let saved: Self = serde_json::from_slice(&fs::read(Self::file()?).ok()?).ok()?;
        (saved.format == FORMAT).then_some(saved)
    }

    /// Writes a file that only its owner can read.
    pub fn write(&self) -> io::Result<()> {
        let (file, mut options) = (Self::file().ok_or(io::ErrorKind::NotFound)?, fs::File::options());
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::remove_file(&file).ok();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        writeln!(options.write(true).create_new(true).open(file)?, "{:#}", serde_json::json!(self))
    }
}
