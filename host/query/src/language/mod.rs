//! The query language, which compiles one sentence to an ordinary topology.

mod compile;
mod condition;
mod endpoint;
mod fields;
mod lexer;
mod measures;
mod origins;
mod parse;
mod print;

use std::ops::Range;

use contextor_model::{Kind, Problem};

pub use self::compile::{CompileContext, CompiledQuery};
pub use self::endpoint::Endpoint;
pub use self::print::probe;

/// A range of bytes in the query's text.
pub type Span = Range<usize>;

#[derive(Debug)]
pub struct QueryError {
    pub problem: Problem,
    pub span: Option<Span>,
}

impl QueryError {
    pub fn at(span: &Span, problem: Problem) -> Box<Self> {
        Box::new(QueryError { problem, span: Some(span.clone()) })
    }
}

pub type QueryResult<T> = Result<T, Box<QueryError>>;

#[derive(Debug)]
pub struct Query {
    text: String,
    every: i64,
    extent: Extent,
    /// Without a field, a function counts rows.
    measures: Vec<(String, Option<Name>)>,
    condition: Option<condition::Condition>,
    by: Vec<Name>,
    comparison: Option<Comparison>,
    pub past: Option<Origin>,
    pub live: Option<Origin>,
}

/// How far back each answer reaches.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Extent {
    Last(i64),
    /// Every window starts this long before the first answer.
    Starting(i64),
}

#[derive(Clone, Debug)]
struct Name {
    text: String,
    /// The declared type, as in `status:text`.
    kind: Option<Kind>,
    span: Span,
}

#[derive(Clone, Copy, Debug)]
struct Comparison {
    season: i64,
    over: i64,
}

/// Where a query's rows come from, without the address.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The query's word for the system, such as `rabbitmq`.
    pub system: &'static str,
    pub connector: &'static str,
    /// The connector's settings that the query gives. A setting with an empty name is the connector's whole value,
    /// such as a file's path.
    pub names: Vec<(&'static str, String)>,
    pub span: Span,
}

impl Query {
    /// Turns a problem of the compiled topology into an error at the word of the query that the message quotes.
    pub fn locate(&self, problem: Problem) -> Box<QueryError> {
        let mut quoted = problem.message.split('`').skip(1).step_by(2);
        let origins = || self.past.iter().chain(&self.live);
        let span = quoted.find_map(|word| {
            let field = self.names().find(|name| name.text == word).map(|name| &name.span);
            field.or(origins().find(|it| it.names.iter().any(|(_, name)| name == word)).map(|it| &it.span))
        });
        let condition = self.condition.as_ref().filter(|_| problem.message.contains("(filter)"));
        Box::new(QueryError { span: span.or(condition.map(|it| &it.span)).cloned(), problem })
    }

    fn names(&self) -> impl Iterator<Item = &Name> {
        let measured = self.measures.iter().filter_map(|(_, field)| field.as_ref());
        self.by
            .iter()
            .chain(measured)
            .chain(self.condition.iter().flat_map(|it| &it.fields).map(|(name, _)| name))
    }
}
