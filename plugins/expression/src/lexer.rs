//! Cuts an expression into tokens.

use std::fmt::Display;

use contextor_sdk::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Class {
    /// A keyword, or the name of a field or a function.
    Word,
    Symbol,
    Number,
    /// In single quotes.
    Text(String),
    /// In double quotes.
    Name(String),
    End,
}

#[derive(Clone)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    before: &'a str,
}

impl Token<'_> {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, spelling: &str) -> bool {
        self.text.eq_ignore_ascii_case(spelling)
    }

    /// The message, and the words that lead up to this token.
    pub fn error(&self, message: impl Display) -> Error {
        const CONTEXT: usize = 30;
        let cut = self.before.floor_char_boundary(self.before.len().saturating_sub(CONTEXT));
        let ellipsis = if cut > 0 { "…" } else { "" };
        let before = self.before[cut..].split_whitespace().collect::<Vec<_>>().join(" ");
        let text = &self.text[..self.text.floor_char_boundary(CONTEXT)];
        Error::new(match (&self.class, before.as_str()) {
            (Class::End, "") => format!("the expression is empty: {message}"),
            (Class::End, _) => format!("after `{ellipsis}{before}`: {message}"),
            (_, "") => format!("at `{text}`: {message}"),
            _ => format!("at `{text}`, after `{ellipsis}{before}`: {message}"),
        })
    }
}

const SYMBOLS: [&str; 19] =
    ["<>", "!=", "<=", ">=", "||", "::", "<<", ">>", "=", "<", ">", "+", "-", "*", "/", "%", "^", "&", "|"];
const PUNCTUATION: [&str; 3] = ["(", ")", ","];

/// The last token is always [`Class::End`].
pub fn tokens(source: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source;
    loop {
        rest = rest.trim_start();
        if rest.starts_with("--") {
            rest = rest.trim_start_matches(|character| character != '\n');
            continue;
        }
        let before = &source[..source.len() - rest.len()];
        let token = |class, length| Token { class, text: &rest[..length], before };
        let Some(first) = rest.chars().next() else {
            tokens.push(token(Class::End, 0));
            return Ok(tokens);
        };
        let (class, length) =
            next(rest, first).map_err(|(message, length)| token(Class::Symbol, length).error(message))?;
        tokens.push(token(class, length));
        rest = &rest[length..];
    }
}

/// The next token's class and length, or what is wrong and how long that is.
fn next(rest: &str, first: char) -> Result<(Class, usize), (&'static str, usize)> {
    let is_digit = |character: char| character.is_ascii_digit();
    match first {
        '\'' | '"' => {
            let (content, length) = quoted(rest, first).ok_or(("this quote is never closed", rest.len()))?;
            Ok((if first == '"' { Class::Name(content) } else { Class::Text(content) }, length))
        }
        _ if is_digit(first) || first == '.' && rest[1..].starts_with(is_digit) => {
            Ok((Class::Number, number_length(rest)))
        }
        _ if in_word(first) => Ok((Class::Word, rest.find(|next| !in_word(next)).unwrap_or(rest.len()))),
        '=' if rest.starts_with("==") => Err(("write `=` to compare", 2)),
        '&' if rest.starts_with("&&") => Err(("write `and`", 2)),
        '~' => Err(("there are no regular expressions; use `like`", 1)),
        '!' if !rest.starts_with("!=") => Err(("write `not`", 1)),
        _ => match SYMBOLS.iter().chain(&PUNCTUATION).find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => Ok((Class::Symbol, symbol.len())),
            None => Err((
                "this has no meaning here; a field's name that holds it needs double quotes",
                first.len_utf8(),
            )),
        },
    }
}

fn in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Takes in trailing letters too, so that `5m` is reported as one bad number.
fn number_length(rest: &str) -> usize {
    let ends = |(at, character): &(usize, char)| {
        let signs_exponent =
            matches!(character, '+' | '-') && rest[..*at].ends_with(['e', 'E']) && !rest.starts_with("0x");
        !(in_word(*character) || *character == '.' || signs_exponent)
    };
    rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at)
}

/// A doubled quote stands for itself.
fn quoted(rest: &str, quote: char) -> Option<(String, usize)> {
    let (mut content, mut length) = (String::new(), 1);
    loop {
        let (piece, after) = rest[length..].split_once(quote)?;
        content.push_str(piece);
        length += piece.len() + 1;
        if !after.starts_with(quote) {
            return Some((content, length));
        }
        content.push(quote);
        length += 1;
    }
}
