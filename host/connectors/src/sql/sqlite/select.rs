//! Reads SQLite, whose columns may hold anything, and whose times have no type of their own.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use contextor_formats::field::time::{TimeReader, is_date};
use contextor_formats::field::trim;
use contextor_model::connector::BoxFuture;
use contextor_model::{Field, Kind};
use rusqlite::functions::FunctionFlags;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};

use super::FileIdentity;
use crate::sql::Relation;
use crate::store::sqlite::{self, PROGRESS_INTERVAL, SqliteConnection, send_pages};
use crate::store::{
    BucketQuery, Cell, PageSender, ReadOrder, ReadRequest, ReadSession, Snapshot, SourceTable, StoreError,
    StoreResult, TableInfo, TimeRange, VersionQuery, joined, quoted,
};

/// A row's version. SQLite has one writer at a time, and gives a new row a greater rowid than any existing row.
const ROWID: &str = "t._rowid_";

const SAMPLED_ROWS: usize = 1000;
const SAMPLING_TIMEOUT: Duration = Duration::from_secs(2);

pub struct SqliteSourceTable {
    pub file: PathBuf,
    pub(in crate::sql) relation: Relation,
}

impl SqliteSourceTable {
    fn find(&self) -> StoreResult<&Path> {
        if self.file.is_file() { Ok(&self.file) } else { Err(StoreError::fatal("there is no such file")) }
    }
}

impl SourceTable for SqliteSourceTable {
    fn info(&self) -> TableInfo {
        TableInfo { name: self.relation.name(), peer: self.file.display().to_string(), addresses: Vec::new() }
    }

    fn connect(&self) -> BoxFuture<'_, StoreResult<Box<dyn ReadSession>>> {
        Box::pin(async {
            let file = FileIdentity::at(&self.file);
            let database = SqliteConnection::open(self.find()?, OpenFlags::SQLITE_OPEN_READ_ONLY).await?;
            let (from, relation) = (self.relation.clause(quoted), self.relation.clone());
            let shape = move |it: &mut Connection| Ok((columns(it, &relation)?, has_rowids(it, &relation)?));
            let (columns, has_rowids) = database.with(shape).await?;
            Ok(Box::new(SqliteReadSession { database, file, from, columns, has_rowids }) as _)
        })
    }

    fn inspect(&self) -> Option<(&Path, StoreResult<Vec<Field>>)> {
        let inspect = || {
            let (connection, began) =
                (sqlite::open(self.find()?, OpenFlags::SQLITE_OPEN_READ_ONLY)?, Instant::now());
            connection
                .progress_handler(PROGRESS_INTERVAL, Some(move || began.elapsed() > SAMPLING_TIMEOUT))?;
            columns(&connection, &self.relation)
        };
        Some((&self.file, inspect()))
    }
}

fn has_rowids(connection: &Connection, relation: &Relation) -> StoreResult<bool> {
    let Relation::Table(table) = relation else { return Ok(false) };
    let tables =
        "SELECT 1 FROM pragma_table_list WHERE name = ? COLLATE NOCASE AND type = 'table' AND NOT wr";
    Ok(connection.prepare(tables)?.exists([table])?)
}

/// Infers each column's type from its declaration and its first values.
fn columns(connection: &Connection, relation: &Relation) -> StoreResult<Vec<Field>> {
    let mut select =
        connection.prepare(&format!("SELECT * FROM {} LIMIT {SAMPLED_ROWS}", relation.clause(quoted)))?;
    let declared =
        |it: &rusqlite::Column| (it.name().to_owned(), it.decl_type().unwrap_or_default().to_uppercase());
    let declared: Vec<(String, String)> = select.columns().iter().map(declared).collect();
    let (mut seen, mut rows) = (vec![None; declared.len()], select.query(())?);
    while let Ok(Some(row)) = rows.next() {
        for (column, seen) in seen.iter_mut().enumerate() {
            let kind = match row.get_ref(column)? {
                ValueRef::Null | ValueRef::Text([]) => continue,
                ValueRef::Integer(_) => Kind::Int,
                ValueRef::Real(_) => Kind::Float,
                ValueRef::Text(text) if is_date(text) => Kind::Time,
                ValueRef::Text(_) => Kind::Text,
                ValueRef::Blob(_) => Kind::Bytes,
            };
            *seen = Some(match (seen.unwrap_or(kind), kind) {
                (before, now) if before == now => now,
                (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => Kind::Float,
                _ => Kind::Text,
            });
        }
    }
    let field = |((name, declared), seen): ((String, String), Option<Kind>)| {
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        let kind = match seen {
            _ if has(&["TIMESTAMP", "DATE"]) => Kind::Time,
            _ if has(&["BOOL"]) => Kind::Bool,
            _ if has(&["REAL", "FLOA", "DOUB", "NUM", "DEC"]) => Kind::Float,
            None | Some(Kind::Text) if has(&["INT"]) => Kind::Int,
            None if has(&["BLOB"]) => Kind::Bytes,
            seen => seen.unwrap_or(Kind::Text),
        };
        Field::new(name, kind)
    };
    Ok(declared.into_iter().zip(seen).map(field).collect())
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Int(number),
        ValueRef::Real(number) => Cell::Float(number),
        ValueRef::Text(text) => {
            String::from_utf8(text.into()).map_or_else(|it| Cell::Bytes(it.into_bytes()), Cell::Text)
        }
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
    }
}

fn value(cell: &Cell) -> Value {
    match cell.clone() {
        Cell::Null => Value::Null,
        Cell::Int(number) | Cell::Time(number) => number.into(),
        Cell::Float(number) => number.into(),
        Cell::Bool(truth) => truth.into(),
        Cell::Text(text) => text.into(),
        Cell::Bytes(bytes) => bytes.into(),
    }
}

struct SqliteReadSession {
    database: SqliteConnection,
    file: FileIdentity,
    from: String,
    columns: Vec<Field>,
    has_rowids: bool,
}

impl SqliteReadSession {
    /// A unary `+` removes a column's affinity, so that the temporary copy holds the same values.
    fn statement(&self, request: &ReadRequest) -> StoreResult<(String, Vec<Value>)> {
        let name = |column: &usize| format!("t.{}", quoted(&self.columns[*column].name));
        let list =
            |columns: &[usize]| columns.iter().map(|column| format!("+{}", name(column))).collect::<Vec<_>>();
        let (from, mut bound) = (&self.from, Vec::new());
        let (order, mut conditions) = match &request.order {
            ReadOrder::Any if request.summary.is_some() => {
                return Err(StoreError::fatal("its time has several columns"));
            }
            ReadOrder::Any => {
                return Ok((format!("SELECT {} FROM {from}", joined(list(&request.columns))), bound));
            }
            ReadOrder::Cursor { column, from, until } => {
                let bounds = [(">=", from), ("<", until)].into_iter().filter_map(|(relation, cell)| {
                    bound.push(value(cell.as_ref()?));
                    Some(format!("{} {relation} ?", name(column)))
                });
                (name(column), bounds.collect())
            }
            ReadOrder::Time(TimeRange { column, since, until, .. }) => {
                let time = format!("contextor_time({})", name(column));
                bound.extend(
                    [since.unwrap_or(i64::MIN), until.map_or(i64::MAX, |it| it - 1)].map(Value::from),
                );
                let takes_untimed =
                    matches!(request.versions, VersionQuery::Ignored | VersionQuery::Appended);
                (time.clone(), vec![format!("coalesce({time} BETWEEN ?1 AND ?2, {takes_untimed})")])
            }
        };
        let mut all = list(&request.columns);
        match &request.versions {
            VersionQuery::Appended => all.push(ROWID.into()),
            VersionQuery::Within(interval) => conditions.push(interval.condition(ROWID)),
            VersionQuery::Ignored | VersionQuery::Counted(_) => {}
        }
        let within = match &conditions[..] {
            [] => from.clone(),
            some => format!("{from} WHERE {}", some.join(" AND ")),
        };
        let Some(BucketQuery { width, phase, key, values }) = &request.summary else {
            let order = match request.order {
                // Values that compare as equal may differ, as 1 and 1.0 do, or texts without regard to case.
                ReadOrder::Cursor { .. } => format!("{order}, typeof({order}), +{order} COLLATE BINARY"),
                _ => order,
            };
            let statement = match &request.versions {
                VersionQuery::Counted(interval) => format!("SELECT {} FROM {within}", interval.counts(ROWID)),
                _ => format!("SELECT {} FROM {within} ORDER BY {order}", joined(all)),
            };
            return Ok((statement, bound));
        };
        let time = order;
        bound.extend([Value::from(*width), Value::from(*phase)]);
        let summaries =
            values.iter().map(name).map(|it| format!("count({it}), sum({it}), min({it}), max({it})"));
        let chosen = joined([format!("max({time})")].into_iter().chain(list(key)).chain(summaries));
        let bucket = format!("({time} - ?4 - ({time} < ?4) * (?3 - 1)) / ?3");
        let groups =
            joined([bucket].into_iter().chain(list(key).into_iter().map(|it| it + " COLLATE BINARY")));
        Ok((format!("SELECT {chosen} FROM {within} GROUP BY {groups} ORDER BY 1"), bound))
    }
}

/// Registers the SQL function that parses a time as the field's rule does.
fn register_time_function(connection: &Connection, reader: TimeReader) -> rusqlite::Result<()> {
    connection.create_scalar_function("contextor_time", 1, FunctionFlags::SQLITE_DETERMINISTIC, move |call| {
        let mut text = Vec::new();
        Ok(cell(call.get_raw(0)).print(&mut text).then(|| reader.read(trim(&text)).ok()).flatten())
    })
}

impl ReadSession for SqliteReadSession {
    fn columns(&self) -> &[Field] {
        &self.columns
    }

    fn is_ordered(&self, _: &ReadRequest) -> bool {
        true
    }

    fn snapshot(&mut self) -> BoxFuture<'_, StoreResult<Option<Snapshot>>> {
        Box::pin(async {
            self.file.check()?;
            if !self.has_rowids {
                return Ok(None);
            }
            let greatest = format!("SELECT coalesce(max({ROWID}), 0) FROM {}", self.from);
            let greatest: i64 =
                self.database.with(move |it| Ok(it.query_row(&greatest, (), |row| row.get(0))?)).await?;
            Ok(Some(Snapshot { next: greatest.saturating_add(1), open: Vec::new() }))
        })
    }

    fn has_versions(&self) -> bool {
        self.has_rowids
    }

    fn has_index_of_versions(&self) -> bool {
        true
    }

    /// Copies the result first. A reader that waited for the engine with the file locked would block the file's writers.
    fn read<'a>(&'a mut self, request: &'a ReadRequest, pages: PageSender) -> BoxFuture<'a, StoreResult> {
        let (statement, order, has_buckets) = (
            self.file.check().and_then(|()| self.statement(request)),
            request.order.clone(),
            request.summary.is_some(),
        );
        Box::pin(self.database.with(move |connection| {
            let (select, bound) = statement?;
            if let ReadOrder::Time(range) = order {
                register_time_function(connection, range.reader)?;
            }
            connection.execute("DROP TABLE IF EXISTS temp.contextor_copy", ())?;
            connection
                .execute(&format!("CREATE TEMP TABLE contextor_copy AS {select}"), params_from_iter(bound))?;
            let mut copy = connection.prepare("SELECT * FROM temp.contextor_copy")?;
            let width = copy.column_count();
            send_pages(copy.query(())?, &pages, |row| {
                let typed = |column| match (cell(row.get_ref(column)?), column) {
                    (Cell::Int(time), 0) if has_buckets => Ok(Cell::Time(time)),
                    (cell, _) => Ok(cell),
                };
                (0..width).map(typed).collect()
            })
        }))
    }
}
