//! What things may be called. Names go into paths, URLs and logs as they are.

use contextor_model::wording::excerpt;

use crate::refusal::{Outcome, Refusal};

/// In a route, it stands for the caller.
pub const ME: &str = "me";

const LONGEST: usize = 64;

pub fn check(noun: &str, name: &str) -> Outcome {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    if name.len() <= LONGEST && name.chars().all(is_plain) && name.starts_with(|it: char| !"-.".contains(it))
    {
        return Ok(());
    }
    Err(Refusal::invalid(format_args!("`{}` cannot be the name of a {noun}", excerpt(name, 80)))
        .help(format_args!("Use up to {LONGEST} of the letters a to z, digits, `_`, `-` and `.`, and begin with neither of the last two.")))
}

/// Lower case only, so that no two look alike, and each has a folder of its own on any file system.
pub fn check_user(name: &str) -> Outcome {
    check("user", name)?;
    match name {
        ME => Err(Refusal::invalid("`me` always stands for whoever says it")),
        _ if name.contains(char::is_uppercase) => Err(Refusal::invalid("a user's name is in lower case")),
        _ => Ok(()),
    }
}
