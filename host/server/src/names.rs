//! Validates names, which go into paths, URLs and logs without escaping.

use contextor_api::ME;
use contextor_model::wording::excerpt;

use crate::error::{ApiError, Result};

const MAX_LENGTH: usize = 64;

pub fn check(noun: &str, name: &str) -> Result {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    if name.len() <= MAX_LENGTH
        && name.chars().all(is_plain)
        && name.starts_with(|it: char| !"-.".contains(it))
    {
        return Ok(());
    }
    Err(ApiError::invalid(format_args!("`{}` cannot be the name of a {noun}", excerpt(name, 80)))
        .help(format_args!("Use up to {MAX_LENGTH} of the letters a to z, digits, `_`, `-` and `.`, and begin with neither of the last two.")))
}

/// A user's name must be in lower case, so that no two look alike and each has its own folder on any file system.
pub fn check_user(name: &str) -> Result {
    check("user", name)?;
    match name {
        ME => Err(ApiError::invalid("`me` always stands for whoever says it")),
        _ if name.contains(char::is_uppercase) => Err(ApiError::invalid("a user's name is in lower case")),
        _ => Ok(()),
    }
}
