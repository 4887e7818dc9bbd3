//! Reads the user's files and passwords.

use std::io::{IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;

use contextor_topology::Document;

use crate::diagnostics;
use crate::failure::Failure;
use crate::terminal::wrong_use;

pub fn read_text(file: &Path) -> Result<Arc<Document>, Failure> {
    Document::read(file).map_err(|diagnostic| {
        diagnostics::report(&[*diagnostic]);
        Failure::WrongUse
    })
}

/// Prompts on the terminal without echo. Without a terminal, reads all of standard input but its last line break.
pub fn read_hidden(prompt: &str) -> Result<String, Failure> {
    let (terminal, mut text) = (console::Term::stderr(), String::new());
    let read = match std::io::stdin().is_terminal() {
        true => terminal.write_str(&format!("{prompt}: ")).and_then(|()| terminal.read_secure_line()),
        false => std::io::stdin()
            .read_to_string(&mut text)
            .map(|_| text.strip_suffix('\n').map_or(&*text, |it| it.trim_end_matches('\r')).into()),
    };
    let noun = prompt.to_lowercase();
    match read {
        Ok(text) if text.is_empty() => {
            Err(wrong_use(format!("no {noun} was given"), Some("Type it, or pipe it in.")))
        }
        Ok(text) => Ok(text),
        Err(error) => Err(wrong_use(format!("cannot read the {noun}: {error}"), None)),
    }
}
