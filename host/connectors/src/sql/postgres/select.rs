use contextor_model::connector::{Address, BoxFuture};
use contextor_model::time::timestamp;
use contextor_model::{Field, Kind};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Transaction};

use super::{SETTINGS, Server, qualified};
use crate::sql::Relation;
use crate::store::{
    Cell, Order, PAGE_ROWS, Pages, Request, Row, Session, Setback, Span, Subject, Summary, Table, Tried,
    joined, quoted, rounded_up,
};

const MICROSECOND: i64 = 1000;

pub struct Selecting {
    pub server: Server,
    pub(in crate::sql) relation: Relation,
}

impl Subject for Selecting {
    fn name(&self) -> String {
        self.relation.name()
    }

    fn peer(&self) -> String {
        self.server.peer()
    }

    fn addresses(&self) -> Vec<Address> {
        vec![self.server.0.address()]
    }
}

fn kind_of(of: &Type) -> Kind {
    match *of {
        Type::INT2 | Type::INT4 | Type::INT8 => Kind::Int,
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => Kind::Float,
        Type::BOOL => Kind::Bool,
        Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::DATE => Kind::Time,
        Type::BYTEA => Kind::Bytes,
        _ => Kind::Text,
    }
}

impl Table for Selecting {
    fn connect(&self) -> BoxFuture<'_, Tried<Box<dyn Session>>> {
        Box::pin(async {
            let (client, from) = (self.server.connect().await?, self.relation.clause(qualified));
            let all = client.prepare(&format!("SELECT * FROM {from}")).await?;
            let columns = all.columns().iter().map(|it| Field::new(it.name(), kind_of(it.type_()))).collect();
            let types = all.columns().iter().map(|column| column.type_().clone()).collect();
            Ok(Box::new(Reading { client, shape: Shape { from, columns, types } }) as _)
        })
    }
}

struct Reading {
    client: Client,
    shape: Shape,
}

struct Shape {
    from: String,
    columns: Vec<Field>,
    types: Vec<Type>,
}

/// The values of a statement's parameters.
#[derive(Default)]
struct Bound(Vec<String>);

impl Bound {
    fn add(&mut self, value: impl ToString, cast: &str) -> String {
        self.0.push(value.to_string());
        format!("${}::text::{cast}", self.0.len())
    }

    /// `unit` is None for a column of timestamps.
    fn add_time(&mut self, time: i64, unit: Option<i64>, column: &Field) -> String {
        match unit {
            None => {
                self.add(timestamp(rounded_up(time, MICROSECOND).saturating_mul(MICROSECOND)), "timestamptz")
            }
            Some(unit) if column.kind == Kind::Int => self.add(rounded_up(time, unit), "int8"),
            Some(unit) => self.add(format!("{time}e-{}", unit.ilog10()), "numeric"),
        }
    }
}

impl Shape {
    fn name(&self, column: usize) -> String {
        format!("t.{}", quoted(&self.columns[column].name))
    }

    fn chosen(&self, column: usize) -> String {
        self.name(column) + if self.columns[column].kind == Kind::Bytes { "" } else { "::text" }
    }

    /// Whether the server would order and compare the column as its rule reads it.
    fn knows_time(&self, Span { column, reader, .. }: &Span) -> bool {
        match self.columns[*column].kind {
            _ if reader.format.is_some() => false,
            Kind::Time => reader.zone.is_none() || self.types[*column] == Type::TIMESTAMPTZ,
            kind => matches!(kind, Kind::Int | Kind::Float),
        }
    }

    /// Of a time that is a number. Unless the rule says, their size tells.
    async fn unit(&self, span: &Span, transaction: &Transaction<'_>) -> Tried<Option<i64>> {
        if self.columns[span.column].kind == Kind::Time || span.reader.unit.is_some() {
            return Ok(span.reader.unit.filter(|_| self.columns[span.column].kind != Kind::Time));
        }
        let (name, from) = (self.name(span.column), &self.from);
        // A count from before 1973 is that of a clock that was never set.
        let extremes =
            format!("SELECT min({name})::float8, max({name})::float8 FROM {from} WHERE {name} >= 100000000");
        let extremes = transaction.query_one(&extremes, &[]).await?;
        let [least, greatest] =
            [0, 1].map(|at| extremes.try_get::<_, Option<f64>>(at).ok().flatten().unwrap_or(0.0) as i64);
        if span.reader.unit_of(least) != span.reader.unit_of(greatest) {
            return Err(Setback::fatal(format!(
                "the times in `{}` are not all in one unit, as {least} and {greatest} show; mend the rows, or give the field a `unit`",
                self.columns[span.column].name
            )));
        }
        Ok(Some(span.reader.unit_of(greatest)))
    }

    async fn statement(
        &self,
        request: &Request,
        bound: &mut Bound,
        transaction: &Transaction<'_>,
    ) -> Tried<String> {
        let (all, from) = (joined(request.columns.iter().map(|column| self.chosen(*column))), &self.from);
        let (column, conditions, unit) = match &request.order {
            Order::Cursor { column, from } => {
                let cast = format!(
                    "{}.{}",
                    quoted(self.types[*column].schema()),
                    quoted(self.types[*column].name())
                );
                let from = from
                    .iter()
                    .map(|from| format!("{} >= {}", self.name(*column), bound.add(from.shown(), &cast)));
                (*column, from.collect::<Vec<_>>(), None)
            }
            Order::Time(span) if self.knows_time(span) => {
                let (unit, column) = (self.unit(span, transaction).await?, span.column);
                let condition = |(relation, time): (&str, Option<i64>)| {
                    Some(format!(
                        "{} {relation} {}",
                        self.name(column),
                        bound.add_time(time?, unit, &self.columns[column])
                    ))
                };
                (
                    column,
                    [(">=", span.since), ("<", span.until)].into_iter().filter_map(condition).collect(),
                    unit,
                )
            }
            _ if request.summary.is_some() => return Err(Setback::fatal("the server cannot read its times")),
            _ => return Ok(format!("SELECT {all} FROM {from}")),
        };
        let order = self.name(column);
        let Some(summary) = &request.summary else {
            return Ok(match &conditions[..] {
                [] => format!("SELECT {all} FROM {from} ORDER BY {order} NULLS FIRST"),
                _ => format!("SELECT {all} FROM {from} WHERE {} ORDER BY {order}", conditions.join(" AND ")),
            });
        };
        let Summary { width, phase, key, values } = summary;
        let bucket = match unit {
            None if width % MICROSECOND != 0 => {
                return Err(Setback::fatal("its times are too coarse for them"));
            }
            None => {
                let width = bound.add(format!("{} microseconds", width / MICROSECOND), "interval");
                format!(
                    "date_bin({width}, {order}::timestamptz, {})",
                    bound.add_time(*phase, None, &self.columns[column])
                )
            }
            // From so far back, cutting towards zero is rounding down.
            Some(unit) => {
                let origin = i128::from(*phase) + (i128::from(i64::MIN / width) - 2) * i128::from(*width);
                format!(
                    "div({order}::numeric * {unit} - {}, {})",
                    bound.add(origin, "numeric"),
                    bound.add(width, "numeric")
                )
            }
        };
        let keys = || key.iter().map(|column| self.chosen(*column));
        let summaries = values.iter().map(|column| self.summary_of(*column)).collect::<Tried<Vec<_>>>()?;
        let chosen = joined([format!("max({order})::text")].into_iter().chain(keys()).chain(summaries));
        let (groups, conditions) = (joined([bucket].into_iter().chain(keys())), conditions.join(" AND "));
        let untimed = if matches!(request.order, Order::Time(Span { since: None, .. })) {
            format!(" OR {order} IS NULL")
        } else {
            String::new()
        };
        Ok(format!(
            "SELECT {chosen} FROM {from} WHERE {conditions}{untimed} GROUP BY {groups} ORDER BY max({order}) NULLS FIRST"
        ))
    }

    fn summary_of(&self, column: usize) -> Tried<String> {
        let value = match self.columns[column].kind {
            // By way of its digits, as a row's value comes.
            _ if self.types[column] == Type::FLOAT4 => format!("{}::text::float8", self.name(column)),
            Kind::Int | Kind::Float => self.name(column),
            _ => {
                return Err(Setback::fatal(format!(
                    "`{}` is not a column of numbers",
                    self.columns[column].name
                )));
            }
        };
        Ok(joined(["count", "sum", "min", "max"].map(|function| format!("{function}({value})::text"))))
    }
}

/// Cells from `numbers` on are those of summaries.
fn row_of(row: &tokio_postgres::Row, numbers: usize) -> Tried<Row> {
    let cell = |column: usize| {
        if *row.columns()[column].type_() == Type::BYTEA {
            return Ok(row.try_get::<_, Option<Vec<u8>>>(column)?.map_or(Cell::Null, Cell::Bytes));
        }
        Ok(match row.try_get::<_, Option<&str>>(column)? {
            None => Cell::Null,
            Some(text) if column < numbers => Cell::Text(text.into()),
            Some(text) => {
                text.parse().map_or_else(|_| Cell::Float(text.parse().unwrap_or(f64::NAN)), Cell::Int)
            }
        })
    };
    (0..row.len()).map(cell).collect()
}

impl Session for Reading {
    fn columns(&self) -> &[Field] {
        &self.shape.columns
    }

    fn is_ordered(&self, request: &Request) -> bool {
        matches!(&request.order, Order::Time(span) if self.shape.knows_time(span))
    }

    fn read<'a>(&'a mut self, request: &'a Request, pages: Pages) -> BoxFuture<'a, Tried> {
        Box::pin(async move {
            let (transaction, mut bound) =
                (self.client.build_transaction().read_only(true).start().await?, Bound::default());
            transaction.batch_execute(SETTINGS).await?;
            let statement = self.shape.statement(request, &mut bound, &transaction).await?;
            let portal = transaction.bind_raw(&*statement, &bound.0).await?;
            let numbers = request.summary.as_ref().map_or(usize::MAX, |summary| 1 + summary.key.len());
            loop {
                let rows = transaction.query_portal(&portal, PAGE_ROWS as i32).await?;
                let page = rows.iter().map(|row| row_of(row, numbers)).collect::<Tried<_>>()?;
                if pages.send(page).await.is_err() || rows.len() < PAGE_ROWS {
                    return Ok(transaction.rollback().await?);
                }
            }
        })
    }
}
