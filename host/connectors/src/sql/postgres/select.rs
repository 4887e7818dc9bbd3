//! Reads PostgreSQL through a server-side cursor.

use contextor_model::Field;
use contextor_model::connector::BoxFuture;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::columns::columns_of;
use super::statement::{BoundParameters, SelectBuilder};
use super::{PostgresServer, SETTINGS, qualified};
use crate::sql::Relation;
use crate::store::{
    Cell, PAGE_ROWS, PageSender, ReadOrder, ReadRequest, ReadSession, Row, Snapshot, SourceTable, StoreError,
    StoreResult, TableInfo,
};

/// The server's own snapshot lists no subtransactions, and on a standby lists nothing at all. So this checks the status
/// of each id that may be open: those from $1 on, and those in $2, which were open at the last snapshot.
const SNAPSHOT: &str = "
    SELECT txid_snapshot_xmax(now), ARRAY(
        SELECT id FROM (
            SELECT generate_series(greatest(txid_snapshot_xmin(now), $1), txid_snapshot_xmax(now) - 1)
            UNION ALL SELECT unnest($2)
        ) AS ids (id)
        WHERE CASE WHEN id < txid_snapshot_xmax(now) THEN txid_status(id) = 'in progress' END
        UNION SELECT txid_snapshot_xip(now)
        ORDER BY 1
    ) FROM txid_current_snapshot() AS now";

pub struct PostgresSourceTable {
    pub server: PostgresServer,
    pub(in crate::sql) relation: Relation,
}

impl SourceTable for PostgresSourceTable {
    fn info(&self) -> TableInfo {
        self.server.table_info(self.relation.name())
    }

    fn connect(&self) -> BoxFuture<'_, StoreResult<Box<dyn ReadSession>>> {
        Box::pin(async {
            let (mut client, from) = (self.server.connect(false).await?, self.relation.clause(qualified));
            let columns = columns_of(&mut client, &from).await?;
            let select = SelectBuilder::new(from, columns);
            Ok(Box::new(PostgresReadSession {
                client,
                select,
                has_versions: None,
                snapshot: Snapshot::default(),
            }) as _)
        })
    }
}

struct PostgresReadSession {
    client: Client,
    select: SelectBuilder,
    /// None until the first snapshot.
    has_versions: Option<bool>,
    /// The last snapshot that was taken.
    snapshot: Snapshot,
}

impl PostgresReadSession {
    /// A table has `xmin`, and a view or a query may select it.
    async fn has_xmin(&mut self) -> StoreResult<bool> {
        let transaction = self.client.build_transaction().read_only(true).start().await?;
        let asking = format!("SELECT age(t.xmin) FROM {} LIMIT 0", self.select.from);
        match transaction.execute_typed(&asking, &[]).await.map_err(StoreError::from) {
            Err(StoreError::Fatal(_)) => Ok(false),
            other => other.map(|_| true),
        }
    }
}

/// The cells from the index `numbers` on hold aggregates, and are parsed as numbers.
fn row_of(row: &tokio_postgres::Row, numbers: usize) -> StoreResult<Row> {
    let cell = |column: usize| {
        if *row.columns()[column].type_() == Type::BYTEA {
            return Ok(row.try_get::<_, Option<Vec<u8>>>(column)?.map_or(Cell::Null, Cell::Bytes));
        }
        if *row.columns()[column].type_() == Type::INT8 {
            return Ok(row.try_get::<_, Option<i64>>(column)?.map_or(Cell::Null, Cell::Int));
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

impl ReadSession for PostgresReadSession {
    fn columns(&self) -> &[Field] {
        &self.select.columns
    }

    fn is_ordered(&self, request: &ReadRequest) -> bool {
        matches!(&request.order, ReadOrder::Time(range) if self.select.knows_time(range))
    }

    fn snapshot(&mut self) -> BoxFuture<'_, StoreResult<Option<Snapshot>>> {
        Box::pin(async {
            if self.has_versions.is_none() {
                self.has_versions = Some(self.has_xmin().await?);
            }
            let Snapshot { next, open } = &self.snapshot;
            let now =
                self.client.query_typed_one(SNAPSHOT, &[(next, Type::INT8), (open, Type::INT8_ARRAY)]).await;
            let now = match now {
                // Before version 10, or in another database that speaks the protocol.
                Err(error) if error.code() == Some(&SqlState::UNDEFINED_FUNCTION) => return Ok(None),
                other => other?,
            };
            self.snapshot = Snapshot { next: now.try_get(0)?, open: now.try_get(1)? };
            Ok(Some(self.snapshot.clone()))
        })
    }

    fn has_versions(&self) -> bool {
        self.has_versions == Some(true)
    }

    fn read<'a>(&'a mut self, request: &'a ReadRequest, pages: PageSender) -> BoxFuture<'a, StoreResult> {
        Box::pin(async move {
            let (transaction, mut bound) =
                (self.client.build_transaction().read_only(true).start().await?, BoundParameters::default());
            transaction.batch_execute(SETTINGS).await?;
            let statement = self.select.statement(request, &mut bound, &transaction).await?;
            transaction
                .execute_typed(&format!("DECLARE contextor NO SCROLL CURSOR FOR {statement}"), &bound.typed())
                .await?;
            let fetch = format!("FETCH {PAGE_ROWS} FROM contextor");
            let numbers = request.summary.as_ref().map_or(usize::MAX, |summary| 1 + summary.key.len());
            loop {
                let rows = transaction.query_typed(&fetch, &[]).await?;
                let page = rows.iter().map(|row| row_of(row, numbers)).collect::<StoreResult<_>>()?;
                if pages.send(page).await.is_err() || rows.len() < PAGE_ROWS {
                    return Ok(transaction.rollback().await?);
                }
            }
        })
    }
}
