//! Parses what to compute, such as `the mean and max value of a and b, and the sum of c`.

use super::lexer::{Lexer, Word};
use super::parse::CLAUSES;
use super::{Name, QueryResult};

/// The functions of `aggregate`.
const FUNCTIONS: [&str; 17] = [
    "count",
    "sum",
    "min",
    "max",
    "mean",
    "median",
    "std",
    "variance",
    "rms",
    "first",
    "last",
    "histogram",
    "time_mean",
    "integral",
    "time_in",
    "changes",
    "circular_mean",
];
const SYNONYMS: [(&str, &str); 8] = [
    ("number", "count"),
    ("total", "sum"),
    ("minimum", "min"),
    ("maximum", "max"),
    ("average", "mean"),
    ("avg", "mean"),
    ("stddev", "std"),
    ("deviation", "std"),
];
const SEPARATORS: [&str; 2] = [",", "and"];
const VALUE: [&str; 2] = ["value", "values"];

fn function_in(word: &Word) -> Option<String> {
    let name = Some(word.text.to_lowercase()).filter(|_| !word.is_quoted)?;
    let is_percentile = name
        .strip_prefix('p')
        .is_some_and(|percent| percent.parse::<f64>().is_ok_and(|percent| (0.0..=100.0).contains(&percent)));
    let synonym = SYNONYMS.iter().find(|(other, _)| *other == name).map(|(_, function)| (*function).into());
    synonym.or((is_percentile || FUNCTIONS.contains(&&*name)).then_some(name))
}

impl Lexer<'_> {
    fn skip_within_clause(&mut self, fillers: &[&str]) {
        while !self.is_at_clause() && self.accept(fillers) {}
    }

    /// Returns a cursor after the next separator, if a separator comes next and the clause goes on.
    fn after_separator(&self) -> Option<Self> {
        let mut ahead = *self;
        ahead.accept(&SEPARATORS).then(|| ahead.skip_within_clause(&["and", "the", "standard"]))?;
        Some(ahead).filter(|ahead| !ahead.is_at_clause())
    }

    /// Whether a function comes next. A misspelled function is recognised by the `of` after it.
    fn sees_function(&self) -> bool {
        let mut ahead = *self;
        ahead.take().as_ref().and_then(function_in).is_some()
            || !ahead.is_at_clause() && ahead.sees(&["of", "value", "("])
    }

    /// Skips the `value` in `mean value of x`, unless `value` is the field's name.
    fn skip_filler_value(&mut self) {
        let mut ahead = *self;
        let is_followed = ahead.accept(&VALUE) && !ahead.is_at_clause() && !ahead.sees(&[")"]);
        if is_followed && ahead.after_separator().is_none_or(|next| next.sees_function()) {
            *self = ahead;
        }
    }
}

pub fn parse(words: &mut Lexer) -> QueryResult<Vec<(String, Option<Name>)>> {
    let mut measures: Vec<(String, Option<Name>)> = Vec::new();
    words.skip_within_clause(&["the", "standard"]);
    loop {
        let (functions, mut fields) = (functions(words)?, fields(words)?);
        fields.extend(
            measures
                .first()
                .and_then(|(_, first)| first.clone())
                .filter(|_| fields.is_empty() && functions == ["count"]),
        );
        if fields.is_empty() {
            return if functions == ["count"] {
                Ok(vec![("count".into(), None)])
            } else {
                Err(words.expected("a field's name", &[]))
            };
        }
        for (field, function) in
            fields.iter().flat_map(|field| functions.iter().map(move |function| (field, function)))
        {
            if !measures
                .iter()
                .any(|(other, of)| other == function && of.as_ref().is_some_and(|it| it.text == field.text))
            {
                measures.push((function.clone(), Some(field.clone())));
            }
        }
        let Some(next) = words.after_separator() else { return Ok(measures) };
        *words = next;
    }
}

fn functions(words: &mut Lexer) -> QueryResult<Vec<String>> {
    let mut functions = Vec::new();
    loop {
        let function = words.peek().as_ref().and_then(function_in);
        functions.push(function.ok_or_else(|| {
            words.expected("a function such as `mean`, `max`, `count` or `p95`", &FUNCTIONS)
        })?);
        words.take();
        words.skip_filler_value();
        let Some(next) = words.after_separator() else { return Ok(functions) };
        *words = next;
    }
}

fn fields(words: &mut Lexer) -> QueryResult<Vec<Name>> {
    let mut fields = Vec::new();
    words.skip_within_clause(&["of", "the", "(", "*", "rows", ")"]);
    while !words.is_at_clause() && !words.sees(&SEPARATORS) {
        fields.push(words.value("a field's name", &CLAUSES)?.name());
        words.skip(&[")"]);
        match words.after_separator().filter(|next| !next.sees_function()) {
            Some(next) => *words = next,
            None => break,
        }
    }
    Ok(fields)
}
