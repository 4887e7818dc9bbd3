//! Splits a query into words, and reads the names and durations in its clauses.

use contextor_model::time::parse_duration;
use contextor_model::wording::{closest, excerpt};
use contextor_model::{Kind, Problem};

use super::{Name, QueryError, QueryResult, Span};

const QUOTES: [char; 2] = ['"', '\''];

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub span: Span,
    /// A quoted word is never a keyword.
    pub is_quoted: bool,
}

impl Word {
    pub fn is(&self, keywords: &[&str]) -> bool {
        !self.is_quoted && keywords.iter().any(|keyword| self.text.eq_ignore_ascii_case(keyword))
    }

    pub fn name(&self) -> Name {
        let typed = self.text.rsplit_once(':').filter(|(name, _)| !self.is_quoted && !name.is_empty());
        let typed =
            typed.and_then(|(text, kind)| Some((text, serde_json::from_value::<Kind>(kind.into()).ok()?)));
        let (text, kind) = typed.map_or((&*self.text, None), |(text, kind)| (text, Some(kind)));
        Name { text: text.into(), kind, span: self.span.clone() }
    }
}

/// A cursor in the query's text. To look ahead, copy it.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    pub text: &'a str,
    pub at: usize,
}

/// Returns the length of the quotation at the start of `text`. Inside it, a doubled quote stands for one quote.
pub fn quotation(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|first| QUOTES.contains(first))?;
    let mut length = 0;
    while text[length..].starts_with(quote) {
        length += text[length + 1..].find(quote)? + 2;
    }
    Some(length)
}

pub fn unquoted(quotation: &str) -> String {
    let quote = &quotation[..1];
    quotation[1..quotation.len() - 1].replace(&quote.repeat(2), quote)
}

impl Lexer<'_> {
    pub fn peek(&self) -> Option<Word> {
        let rest = self.text[self.at..].trim_start();
        let (start, quoted) = (self.text.len() - rest.len(), quotation(rest));
        let length = match rest.chars().next()? {
            ',' | '(' | ')' | ';' => 1,
            _ => quoted
                .or(rest.find(|it: char| it.is_whitespace() || ",();".contains(it)))
                .unwrap_or(rest.len()),
        };
        let text = if quoted.is_some() { unquoted(&rest[..length]) } else { rest[..length].into() };
        Some(Word { text, span: start..start + length, is_quoted: quoted.is_some() })
    }

    pub fn take(&mut self) -> Option<Word> {
        self.peek().inspect(|word| self.at = word.span.end)
    }

    pub fn sees(&self, keywords: &[&str]) -> bool {
        self.peek().is_some_and(|word| word.is(keywords))
    }

    pub fn accept(&mut self, keywords: &[&str]) -> bool {
        self.sees(keywords) && self.take().is_some()
    }

    pub fn skip(&mut self, fillers: &[&str]) {
        while self.accept(fillers) {}
    }

    /// Makes an error at the next word. If the word is close to one of `keywords`, that keyword is suggested.
    pub fn expected(&self, what: &str, keywords: &[&str]) -> Box<QueryError> {
        let Some(word) = self.peek() else {
            let end = self.text.trim_end().len();
            let last = self.text[..end]
                .rfind(char::is_whitespace)
                .map_or(0, |at| self.text.ceil_char_boundary(at + 1));
            return QueryError::at(
                &(last..end),
                Problem::error(format!("the query ends here, but needs {what}")),
            );
        };
        let mut problem = Problem::error(format!("expected {what}, not `{}`", excerpt(&word.text, 60)));
        problem.cure =
            closest(&word.text, keywords.iter().copied()).map(|meant| format!("Did you mean `{meant}`?"));
        if !word.is_quoted && word.text.starts_with(QUOTES) {
            problem = Problem::error("this quotation has no end");
        }
        QueryError::at(&word.span, problem)
    }

    /// Takes the next word, unless it is punctuation or one of `keywords`.
    pub fn value(&mut self, what: &str, keywords: &[&str]) -> QueryResult<Word> {
        let is_value = |word: &Word| {
            !word.is(&[",", "(", ")", ";"])
                && !word.is(keywords)
                && !word.text.is_empty()
                && (word.is_quoted || !word.text.starts_with(QUOTES))
        };
        self.peek().filter(is_value).and_then(|_| self.take()).ok_or_else(|| self.expected(what, &[]))
    }

    /// Takes a duration such as `20 seconds`, `1h30m`, `1 hour 30 minutes`, or just `minute`.
    pub fn duration(&mut self) -> QueryResult<i64> {
        const UNITS: [&str; 6] = ["milliseconds", "seconds", "minutes", "hours", "days", "weeks"];
        let (start, mut sum) = (self.peek().map_or(0, |word| word.span.start), None::<i64>);
        let read = |text: String| parse_duration(&text.to_lowercase()).ok();
        while let Some(word) = self.peek().filter(|word| !word.is_quoted) {
            let is_number = word.text.parse::<f64>().is_ok() || word.is(&["a", "an", "one"]);
            let length = if is_number {
                self.take();
                let count = if word.text.starts_with(char::is_alphabetic) { "1" } else { &word.text };
                let unit = self.peek().filter(|unit| read(format!("1 {}", unit.text)).is_some());
                let unit = unit.ok_or_else(|| {
                    self.expected("a unit such as `seconds`, `minutes`, `hours` or `days`", &UNITS)
                })?;
                let length = read(format!("1 {}", unit.text)).zip(count.parse::<f64>().ok());
                read(format!("{count} {}", unit.text))
                    .or(length.map(|(unit, count)| (unit as f64 * count) as i64))
            } else {
                read(word.text.clone()).or_else(|| {
                    read(format!("1 {}", word.text)).filter(|_| sum.is_none() && word.text.len() > 2)
                })
            };
            let Some(length) = length else { break };
            self.take();
            sum = Some(sum.unwrap_or(0).saturating_add(length));
        }
        let length = sum.ok_or_else(|| self.expected("a length of time such as `20 seconds`", &[]))?;
        let bounds = contextor_model::time::MILLISECOND..=100 * 365 * contextor_model::time::DAY;
        let problem = || {
            QueryError::at(
                &(start..self.at),
                Problem::error("a length of time must be from a millisecond to 100 years"),
            )
        };
        bounds.contains(&length).then_some(length).ok_or_else(problem)
    }
}
