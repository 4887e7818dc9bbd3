//! What a store source reads, as planning has settled it.

use std::sync::Arc;
use std::time::Duration;

use contextor_formats::field::Rule;
use contextor_model::Field;
use contextor_model::connector::Error;

use super::SourceTable;
use super::binding::ColumnBinding;

#[derive(Clone)]
pub struct ReadPlan {
    pub table: Arc<dyn SourceTable>,
    pub rules: Vec<Rule>,
    /// The index of the event time's rule.
    pub time: Option<usize>,
    pub cursor: Option<String>,
    pub poll: Option<Duration>,
    pub overlap: i64,
    pub since: Option<i64>,
}

impl ReadPlan {
    pub fn bind(&self, columns: &[Field]) -> Result<ColumnBinding, Error> {
        ColumnBinding::new(&self.rules, self.time, columns, &self.table.info().name)
            .map_err(|it| Error::Refused(it.message))
    }

    pub fn is_timed(&self) -> bool {
        self.time.is_some() || self.table.own_time().is_some()
    }

    /// Names what an offset belongs to, without the server, which may move, or a query's text, which may be refined.
    pub fn subject(&self) -> String {
        match (&self.cursor, self.table.info().name) {
            (Some(cursor), name) => format!("{name} by `{cursor}`"),
            (None, name) if self.is_timed() => format!("{name} by time"),
            (None, name) => name,
        }
    }
}
