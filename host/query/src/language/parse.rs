//! Parses a query's clauses, which may come in any order.

use contextor_model::Problem;
use contextor_model::time::DAY;

use super::condition::Condition;
use super::lexer::Lexer;
use super::{Comparison, Extent, Name, Query, QueryError, QueryResult, measures, origins};

const MAX_QUERY_BYTES: usize = 10_000;

/// Words that begin a clause.
pub const CLAUSES: [&str; 9] =
    ["every", "compute", "starting", "since", "where", "by", "group", "compared", "from"];
const BEFORE_LAST: [&str; 6] = ["of", "over", "in", "for", "during", "the"];

impl Lexer<'_> {
    /// Skips `of the last` if a duration follows. Otherwise `last` is the function of that name.
    fn accept_last(&mut self) -> bool {
        let mut ahead = *self;
        let is_announced = ahead.sees(&BEFORE_LAST[..5]);
        ahead.skip(&BEFORE_LAST);
        let is_number = |words: &Lexer| {
            words.peek().is_some_and(|it| it.text.starts_with(|it: char| it.is_ascii_digit()))
        };
        let is_last = ahead.accept(&["last", "past"])
            && (is_announced || is_number(&ahead) || { ahead }.duration().is_ok());
        is_last.then(|| *self = ahead).is_some()
    }

    pub fn is_at_clause(&self) -> bool {
        self.peek().is_none() || self.sees(&CLAUSES) || self.sees(&[";"]) || { *self }.accept_last()
    }
}

/// Stores a clause's value, and fails if the query has that clause already.
fn once<T>(slot: &mut Option<T>, value: T, (noun, start): (&str, Lexer)) -> QueryResult<()> {
    let span = start.peek().map(|word| word.span).unwrap_or_default();
    match slot.replace(value) {
        Some(_) => Err(QueryError::at(&span, Problem::error(format!("the query has {noun} already")))),
        None => Ok(()),
    }
}

impl Query {
    pub fn parse(text: &str) -> QueryResult<Query> {
        if text.len() > MAX_QUERY_BYTES {
            let problem =
                Problem::error(format!("the query is longer than the limit of {MAX_QUERY_BYTES} bytes"));
            return Err(Box::new(QueryError { problem, span: None }));
        }
        let mut words = Lexer { text, at: 0 };
        let (mut every, mut extent, mut wanted, mut condition) = (None, None, None, None);
        let (mut by, mut comparison, mut from) = (None, None, None);
        while words.peek().is_some() {
            let start = words;
            if words.accept(&["every"]) {
                once(&mut every, words.duration()?, ("`EVERY`", start))?;
            } else if words.accept_last() {
                once(&mut extent, Extent::Last(words.duration()?), ("its span of time", start))?;
            } else if words.accept(&["starting", "since"]) {
                once(&mut extent, Extent::Starting(words.duration()?), ("its span of time", start))?;
                words.accept(&["ago"]);
            } else if words.accept(&["where"]) {
                once(&mut condition, Condition::parse(&mut words)?, ("`WHERE`", start))?;
            } else if words.accept(&["by", "group"]) {
                words.accept(&["by"]);
                once(&mut by, fields(&mut words)?, ("`BY`", start))?;
            } else if words.accept(&["compared"]) {
                once(&mut comparison, (compared(&mut words)?, start), ("`COMPARED WITH`", start))?;
            } else if words.accept(&["from"]) {
                once(&mut from, origins::parse(&mut words)?, ("`FROM`", start))?;
            } else if words.accept(&["compute"]) || wanted.is_none() && every.is_some() {
                once(&mut wanted, measures::parse(&mut words)?, ("`compute`", start))?;
            } else if !words.accept(&[";", ","]) {
                words.skip(&BEFORE_LAST);
                let what = if every.is_none() {
                    "`EVERY`"
                } else {
                    "`of the last`, `starting`, `WHERE`, `BY`, `COMPARED WITH` or `FROM`"
                };
                return Err(words.expected(what, &[&CLAUSES[..], &["last"]].concat()));
            }
        }
        let every = every.ok_or_else(|| words.expected("`EVERY`, as in `EVERY 20 seconds`", &[]))?;
        let measures = wanted
            .ok_or_else(|| words.expected("something to compute, such as `the mean of temperature`", &[]))?;
        let (past, live) =
            from.ok_or_else(|| words.expected("`FROM` and a source, such as `FROM file readings.csv`", &[]))?;
        let extent = extent.unwrap_or(Extent::Last(every));
        if let Some((comparison, start)) = &comparison {
            check_comparison(comparison, every, extent)
                .map_err(|it| QueryError::at(&start.peek().map_or(0..0, |it| it.span), it))?;
        }
        let (by, comparison) = (by.unwrap_or_default(), comparison.map(|(comparison, _)| comparison));
        Ok(Query { text: text.into(), every, extent, measures, condition, by, comparison, past, live })
    }
}

fn fields(words: &mut Lexer) -> QueryResult<Vec<Name>> {
    let mut names = Vec::<Name>::new();
    loop {
        words.skip(&["the", "each"]);
        let name = words.value("a field's name", &CLAUSES)?.name();
        names.extend(names.iter().all(|other| other.text != name.text).then_some(name));
        if !words.accept(&[",", "and"]) || words.is_at_clause() {
            return Ok(names);
        }
        words.accept(&["and"]);
    }
}

/// Parses `COMPARED WITH`. A span in weeks is compared week by week, and any other span day by day.
fn compared(words: &mut Lexer) -> QueryResult<Comparison> {
    words.skip(&[&["with", "to", "same", "time"], &BEFORE_LAST[..]].concat());
    if !words.accept(&["last", "past"]) {
        return Err(
            words.expected("`WITH the same time of the last 30 days`", &["with", "same", "time", "last"])
        );
    }
    let (start, over) = (words.at, words.duration()?);
    let is_weekly = words.text[start..words.at].to_lowercase().contains('w');
    Ok(Comparison { season: if is_weekly { 7 * DAY } else { DAY }, over })
}

fn check_comparison(
    Comparison { season, over }: &Comparison,
    every: i64,
    extent: Extent,
) -> Result<(), Problem> {
    match extent {
        Extent::Starting(_) => {
            Err(Problem::error("a span that keeps growing has no same time on other days")
                .cure("Use `of the last`."))
        }
        _ if every > *season => {
            Err(Problem::error("to be compared with other days, it must be computed at least daily"))
        }
        _ if !(1..=1000).contains(&(over / season)) => {
            Err(Problem::error("it can be compared with 1 to 1,000 days or weeks"))
        }
        _ => Ok(()),
    }
}
