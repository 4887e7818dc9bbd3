//! Finds the fields that a query reads, and their types. A store reports its columns. For a stream, the types are
//! guessed from the query.

use contextor_model::wording::quoted_list;
use contextor_model::{Field, Kind, Problem, only_time};

use super::{Endpoint, Name, Query, QueryError, QueryResult};

fn column_named<'a>(columns: &'a [Field], name: &str) -> Option<&'a Field> {
    let alike = || columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
    columns.iter().find(|column| column.name == name).or_else(alike)
}

impl Query {
    pub(super) fn fields(&self, columns: &[Field]) -> Vec<Field> {
        let mut fields: Vec<Field> = Vec::new();
        for name in self.names() {
            if fields.iter().all(|field| field.name != name.text) {
                fields.push(Field::new(&name.text, self.kind_of(name, column_named(columns, &name.text))));
            }
        }
        fields
    }

    fn kind_of(&self, Name { text, .. }: &Name, column: Option<&Field>) -> Kind {
        let functions = self.measures.iter().filter(|(_, of)| of.as_ref().is_some_and(|of| of.text == *text));
        let functions: Vec<&str> = functions.map(|(function, _)| &**function).collect();
        let takes_any = |others: &[&str]| functions.iter().all(|function| others.contains(function));
        let is_key = self.by.iter().any(|key| key.text == *text);
        let compared = self.condition.iter().flat_map(|it| &it.fields).filter(|(name, _)| name.text == *text);
        let compared = compared.map(|(_, kind)| *kind).min_by_key(|kind| *kind == Kind::Text);
        match (
            self.names().filter(|name| name.text == *text).find_map(|name| name.kind),
            column.map(|it| it.kind),
        ) {
            (Some(declared), _) => declared,
            // The next live value may well have a fraction.
            (_, Some(Kind::Int)) => {
                if is_key || self.live.is_none() {
                    Kind::Int
                } else {
                    Kind::Float
                }
            }
            _ if !takes_any(&["count", "histogram", "time_in", "changes", "first", "last", "min", "max"]) => {
                Kind::Float
            }
            (_, Some(kind)) => kind,
            _ if !takes_any(&["count", "histogram", "time_in", "changes"]) => compared.unwrap_or(Kind::Float),
            _ => compared.unwrap_or(Kind::Text),
        }
    }
}

impl Endpoint {
    /// Returns the column that holds the time, as far as the columns are known. `named` is the user's choice.
    pub fn time_column(&self, named: Option<&str>) -> QueryResult<Option<String>> {
        let Some(columns) = &self.columns else {
            return Ok(named.filter(|_| self.origin.connector != "influxdb").map(String::from));
        };
        let chosen = named.and_then(|name| column_named(columns, name)).map(|column| column.name.clone());
        let problem = match (chosen.or(self.time.clone()), only_time(columns)) {
            (Some(time), _) => return Ok(Some(time)),
            (None, Ok(only)) => return Ok(Some(only.name.clone())),
            (None, Err(none)) if none.is_empty() => {
                format!(
                    "none of its fields looks like a time: {}",
                    quoted_list(columns.iter().map(|it| &*it.name))
                )
            }
            (None, Err(several)) => format!("it has several times: {}", quoted_list(several)),
        };
        Err(QueryError::at(
            &self.origin.span,
            Problem::error(problem).cure("Name the right one with `--time FIELD`."),
        ))
    }

    /// Checks that the endpoint has these fields, before any message is taken from a queue.
    pub(super) fn check_has<'a>(&self, names: impl Iterator<Item = &'a Name>) -> QueryResult<()> {
        let Some(columns) = &self.columns else { return Ok(()) };
        let plain = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        let known = || columns.iter().map(|column| &*column.name);
        let Some(name) =
            names.into_iter().find(|name| known().all(|known| plain(known) != plain(&name.text)))
        else {
            return Ok(());
        };
        let origin = self.origin.names.last().map_or("", |(_, name)| name);
        let problem = Problem::error(format!("`{origin}` has no field `{}`", name.text));
        Err(QueryError::at(
            &name.span,
            problem.suggest(&name.text, known(), format!("It has {}.", quoted_list(known()))),
        ))
    }
}
