//! Parses `WHERE`. The `filter` plugin reads the expression, so this module finds only its end and its fields.

use contextor_model::Kind;

use super::lexer::{Lexer, quotation, unquoted};
use super::{Name, QueryResult, Span};

/// Words of the expression language that are no fields.
const RESERVED: &str =
    "and or not in between like ilike is null true false distinct from case when then else end as at zone";
const TYPES: &str = "timestamp timestamptz time date interval bytes";

#[derive(Debug)]
pub struct Condition {
    pub text: String,
    pub span: Span,
    /// The fields in the expression, each with the type that its neighbours suggest.
    pub fields: Vec<(Name, Kind)>,
}

fn is_among(list: &str, token: &str) -> bool {
    list.split(' ').any(|word| token.eq_ignore_ascii_case(word))
}

fn is_of_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

impl Condition {
    pub fn parse(words: &mut Lexer) -> QueryResult<Self> {
        let (text, mut tokens, mut depth) = (words.text, Vec::<Span>::new(), 0);
        let follows =
            |tokens: &[Span], word| tokens.last().is_some_and(|last| is_among(word, &text[last.clone()]));
        while let Some(next) =
            words.peek().filter(|_| depth > 0 || !words.is_at_clause() || follows(&tokens, "distinct"))
        {
            let rest = &text[next.span.start..];
            let word = Some(rest.find(|letter| !is_of_word(letter)).unwrap_or(rest.len()))
                .filter(|length| *length > 0);
            words.at = next.span.start + quotation(rest).or(word).unwrap_or(rest.ceil_char_boundary(1));
            depth += i32::from(rest.starts_with('(')) - i32::from(rest.starts_with(')'));
            tokens.push(next.span.start..words.at);
        }
        let span = tokens.first().ok_or_else(|| words.expected("a condition", &[]))?.start..words.at;
        let token =
            |at: Option<usize>| at.and_then(|at| tokens.get(at)).map_or("", |span| &text[span.clone()]);
        let field = |(at, span): (usize, &Span)| {
            let (before, own, after) = (token(at.checked_sub(1)), &text[span.clone()], token(Some(at + 1)));
            let is_type = is_among(TYPES, own) && (after.starts_with('\'') || is_among("zone", after));
            let is_other = is_type
                || after == "("
                || before == ":"
                || is_among("as", before)
                || is_among("extract", token(at.checked_sub(2)));
            let name = match own.chars().next()? {
                '"' if own.len() > 2 => unquoted(own),
                first
                    if is_of_word(first)
                        && !first.is_ascii_digit()
                        && !is_among(RESERVED, own)
                        && !is_other =>
                {
                    own.into()
                }
                _ => return None,
            };
            let ends_term = |token: &&str| token.is_empty() || is_among("and or then", token);
            let later = (at + 1..).map(|at| token(Some(at))).take_while(|it| !ends_term(it));
            let earlier = (0..at).rev().map(|at| token(Some(at))).take_while(|it| !ends_term(it));
            Some((Name { text: name, kind: None, span: span.clone() }, kind_among(later.chain(earlier))))
        };
        Ok(Condition {
            text: text[span.clone()].into(),
            span,
            fields: tokens.iter().enumerate().filter_map(field).collect(),
        })
    }
}

/// Guesses a field's type from the nearest literal. A field that stands alone is a truth value.
fn kind_among<'a>(neighbours: impl Iterator<Item = &'a str>) -> Kind {
    let mut kind = Kind::Bool;
    for token in neighbours.filter(|token| !is_among("not ( )", token)) {
        kind = Kind::Float;
        match token {
            _ if token.starts_with('\'') || is_among("null", token) => return Kind::Text,
            _ if is_among("true false", token) => return Kind::Bool,
            _ if is_among("timestamp timestamptz extract", token) => return Kind::Time,
            _ if token.starts_with(|first: char| first.is_ascii_digit()) => break,
            _ => {}
        }
    }
    kind
}
