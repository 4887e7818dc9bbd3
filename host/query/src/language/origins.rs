//! Parses the origins after `FROM`.

use contextor_model::Problem;

use super::lexer::Lexer;
use super::parse::CLAUSES;
use super::{Origin, QueryError, QueryResult};

struct System {
    /// The words for the system. The first word is its name.
    words: &'static [&'static str],
    connector: &'static str,
    is_stream: bool,
    /// Each setting, with the words that may announce it.
    settings: &'static [(&'static str, &'static [&'static str])],
}

const DATABASE: &[&str] = &["database", "keyspace", "db"];
const TABLE: &[&str] = &["series", "table", "measurement"];

const fn store(
    words: &'static [&str],
    connector: &'static str,
    settings: &'static [(&str, &[&str])],
) -> System {
    System { words, connector, is_stream: false, settings }
}

const SYSTEMS: [System; 9] = [
    store(&["influxdb", "influx"], "influxdb", &[("database", DATABASE), ("measurement", TABLE)]),
    store(&["cassandra"], "cassandra", &[("keyspace", DATABASE), ("table", TABLE)]),
    store(&["postgres", "postgresql"], "sql", &[("database", DATABASE), ("table", TABLE)]),
    store(&["sqlite"], "sql", &[("url", &["file", "database", "db"]), ("table", TABLE)]),
    store(&["file"], "file", &[("", &[])]),
    store(&["source"], "source", &[("", &[])]),
    System { is_stream: true, ..store(&["rabbitmq", "amqp"], "amqp", &[("queue", &["queue"])]) },
    System { is_stream: true, ..store(&["mqtt"], "mqtt", &[("topic", &["topic"])]) },
    System { is_stream: true, ..store(&["kafka"], "kafka", &[("topic", &["topic"])]) },
];

/// Returns the origin of past rows, and the origin of live rows.
pub fn parse(words: &mut Lexer) -> QueryResult<(Option<Origin>, Option<Origin>)> {
    let (mut past, mut live) = (None, None);
    loop {
        words.skip(&["the"]);
        let is_streaming = words.accept(&["streaming"]);
        let (origin, is_stream) = origin(words)?;
        // `streaming` does not make a store the live origin: a store that stands alone is polled anyway.
        let is_live = is_stream || is_streaming && ["file", "source"].contains(&origin.connector);
        let (span, slot) = (origin.span.clone(), if is_live { &mut live } else { &mut past });
        if slot.replace(origin).is_some() {
            return Err(QueryError::at(
                &span,
                Problem::error("a query has one store or file, and one live stream"),
            ));
        }
        let is_joined = words.accept(&["and", ","]);
        if words.is_at_clause() && !is_joined || words.sees(&CLAUSES) {
            return Ok((past, live));
        }
    }
}

fn origin(words: &mut Lexer) -> QueryResult<(Origin, bool)> {
    let start = words.peek().map_or(0, |word| word.span.start);
    let Some(system) = SYSTEMS.iter().find(|system| words.accept(system.words)) else {
        let known: Vec<&str> = SYSTEMS.iter().map(|system| system.words[0]).collect();
        let what = "`influxdb`, `cassandra`, `postgres`, `sqlite`, `file`, or `streaming` with `rabbitmq`, `mqtt` or `kafka`";
        return Err(words.expected(what, &[&known[..], &CLAUSES, &["streaming", "and"]].concat()));
    };
    let mut names = Vec::new();
    for (number, (setting, announcing)) in system.settings.iter().enumerate() {
        let later: Vec<&str> =
            system.settings[number + 1..].iter().flat_map(|(_, words)| *words).copied().collect();
        let is_announced = words.accept(announcing);
        // PostgreSQL's address may name the database.
        if (system.connector, *setting) == ("sql", "database") && !is_announced && words.sees(&later) {
            continue;
        }
        let what = announcing
            .first()
            .map_or("a path or a name".into(), |noun| format!("the {noun}'s name").replace("s's", "s'"));
        let keywords = if is_announced && later.is_empty() {
            vec!["and"]
        } else {
            [&later[..], &CLAUSES, &["and", "streaming"]].concat()
        };
        let before = *words;
        let name = words.value(&what, &keywords)?.text;
        // A misspelled keyword, as in `databse neubot`, must not pass for the name.
        let is_misspelled = contextor_model::wording::closest(&name, announcing.iter().copied()).is_some();
        if !is_announced
            && is_misspelled
            && !words.is_at_clause()
            && !words.sees(&[&later[..], &["and", ",", "streaming"]].concat())
        {
            return Err(before.expected(&format!("`{}`", announcing[0]), announcing));
        }
        names.push((*setting, name));
    }
    Ok((
        Origin { system: system.words[0], connector: system.connector, names, span: start..words.at },
        system.is_stream,
    ))
}
