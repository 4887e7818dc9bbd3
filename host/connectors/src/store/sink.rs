//! A store as a sink. It connects when needed, and retries the same rows until they are stored.
//!
//! Before the first connection, a fatal error means that the settings are wrong, and fails the run. Later it means that
//! the store has changed, which is an outage. So a session reports a row's own fault as a [`Refusal`], never as an error.

mod recent;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Committer, Connection, Error, Link, Offset, Planned, Position, Positions, Refusal, Sink,
    SinkContext, SinkInfo, Writer, WriterContext, Written, nothing_to_do,
};
use contextor_model::plan::WINDOW_END;
use contextor_model::time::wall_clock;
use contextor_model::wording::quoted_list;
use contextor_model::{Kind, Problem, index_of};
use xxhash_rust::xxh3::xxh3_64;

pub use self::recent::RecentIds;
use super::{PAGE_ROWS, StoreError, StoreResult, TableInfo};
use crate::net::Backoff;

/// How long opening waits for the table to be created, since a backfill may be about to read that table.
const OPEN_TIMEOUT: Duration = Duration::from_secs(2);

/// What a database connector implements in order to be written to.
pub trait SinkTable: Send + Sync {
    fn info(&self) -> TableInfo;

    /// Creates the table if it is missing, unless this is a trial.
    fn connect(&self, is_trial: bool) -> BoxFuture<'_, StoreResult<Box<dyn InsertSession>>>;

    /// Whether sessions store a batch's commit marker in one transaction with its rows.
    fn has_transactions(&self) -> bool {
        false
    }

    fn rows_per_write(&self) -> usize {
        PAGE_ROWS
    }

    /// Returns each row's id, for a store without transactions in which a row replaces another with the same id. It
    /// is called once for a batch, however often the batch is retried.
    fn identify(&self, _batch: &InsertBatch, _recent: &mut RecentIds) -> Vec<i64> {
        Vec::new()
    }
}

pub trait InsertSession: Send {
    fn insert<'a>(&'a mut self, batch: &'a InsertBatch) -> BoxFuture<'a, StoreResult<Vec<Refusal>>>;
}

#[derive(Clone, Default)]
pub struct InsertBatch {
    /// One record batch, unless there is a marker.
    pub rows: Vec<RecordBatch>,
    /// One for each row, unless there is a marker.
    pub positions: Vec<Position>,
    pub marker: Option<CommitMarker>,
    /// The result of [`SinkTable::identify`].
    pub ids: Vec<i64>,
}

/// Says that a sink's rows are stored up to a checkpoint. It is stored in one transaction with those rows.
#[derive(Clone)]
pub struct CommitMarker {
    pub sink: String,
    pub checkpoint: i64,
}

impl CommitMarker {
    /// Whether this checkpoint's rows are stored already. `found` is the sink's stored marker, which must be locked
    /// until the transaction ends.
    pub fn is_stored(&self, found: i64) -> StoreResult<bool> {
        if found > self.checkpoint {
            Err(StoreError::Fatal(Error::Ahead))
        } else {
            Ok(found == self.checkpoint)
        }
    }
}

impl InsertBatch {
    /// Returns each record batch, with the index of its first row.
    pub fn batches(&self) -> impl Iterator<Item = (usize, &RecordBatch)> {
        self.rows.iter().scan(0, |next, rows| Some((std::mem::replace(next, *next + rows.num_rows()), rows)))
    }
}

/// Finds the bad rows by halving, for a store that refuses a whole statement. `attempt` inserts a range of rows, and
/// returns the reason if the store refused them.
pub async fn bisect<'a>(
    rows: Range<usize>,
    attempt: impl Fn(Range<usize>) -> BoxFuture<'a, StoreResult<Option<String>>>,
) -> StoreResult<Vec<Refusal>> {
    let (mut waiting, mut refusals) = (vec![rows], Vec::new());
    while let Some(rows) = waiting.pop().filter(|rows| !rows.is_empty()) {
        match (attempt(rows.clone()).await?, rows.start.midpoint(rows.end)) {
            (None, _) => {}
            (Some(reason), _) if rows.len() == 1 => refusals.push(Refusal { row: rows.start, reason }),
            (Some(_), middle) => waiting.extend([middle..rows.end, rows.start..middle]),
        }
    }
    Ok(refusals)
}

/// `key` is the connector's YAML key.
pub fn plan_sink(key: &str, table: Result<Arc<dyn SinkTable>, Problem>) -> Planned<dyn Sink> {
    let table = table.map_err(|problem| vec![problem.at([key])])?;
    let facts = table.info();
    let info = SinkInfo {
        can_commit: table.has_transactions(),
        rows_per_write: table.rows_per_write(),
        ..SinkInfo::new(facts.describe(), facts.addresses)
    };
    Ok(Arc::new(StoreSink { info, table }))
}

struct StoreSink {
    info: SinkInfo,
    table: Arc<dyn SinkTable>,
}

impl Sink for StoreSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(
        &self,
        WriterContext { link, identity, is_trial, offset, may_overwrite, .. }: WriterContext,
    ) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let seed =
            identity.as_ref().map_or_else(|| wall_clock().cast_unsigned(), |it| xxh3_64(it.as_bytes()));
        let (table, identity) = (self.table.clone(), identity.unwrap_or_default());
        Box::pin(async move {
            let recent = RecentIds::restore(offset.as_ref(), seed)?;
            let mut writer = StoreWriter {
                table,
                link,
                identity,
                recent,
                session: None,
                has_connected: false,
                fails_fast: may_overwrite,
            };
            writer.link.connecting();
            if let Ok(Err(error)) = tokio::time::timeout(OPEN_TIMEOUT, writer.connect(is_trial)).await {
                writer.report_error(error)?;
            }
            Ok(Box::new(writer) as _)
        })
    }
}

struct StoreWriter {
    table: Arc<dyn SinkTable>,
    link: Link,
    identity: String,
    recent: RecentIds,
    session: Option<Box<dyn InsertSession>>,
    has_connected: bool,
    /// The run can be repeated, and has written nothing yet. So a fatal error ends the run and is not retried.
    fails_fast: bool,
}

impl StoreWriter {
    async fn connect(&mut self, is_trial: bool) -> StoreResult<&mut Box<dyn InsertSession>> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.table.connect(is_trial).await?,
        };
        // A failed store may accept connections and still refuse rows, so only a successful write ends an outage.
        if !std::mem::replace(&mut self.has_connected, true) {
            self.report_up();
        }
        Ok(self.session.insert(session))
    }

    fn report_up(&self) {
        if self.link.state() != Connection::Up {
            self.link.up(format_args!("is writing to {}", self.table.info().describe()));
        }
    }

    fn report_error(&mut self, error: StoreError) -> Result<(), Error> {
        self.session = None;
        let peer = self.table.info().peer;
        let reason = match error {
            StoreError::Outage(reason) | StoreError::Interrupted(reason) => reason,
            StoreError::Fatal(Error::Refused(reason)) if self.has_connected && !self.fails_fast => reason,
            fatal => return Err(fatal.into_error(&peer)),
        };
        self.link.down(peer, reason);
        Ok(())
    }

    async fn deliver(&mut self, batch: InsertBatch) -> Result<Vec<Refusal>, Error> {
        let mut backoff = Backoff::default();
        loop {
            match async { self.connect(false).await?.insert(&batch).await }.await {
                Ok(refusals) => {
                    self.fails_fast = false;
                    self.report_up();
                    return Ok(refusals);
                }
                Err(error) => self.report_error(error)?,
            }
            backoff.wait().await;
        }
    }
}

impl Writer for StoreWriter {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        let mut batch =
            InsertBatch { rows: vec![rows], positions: positions.collect(), ..InsertBatch::default() };
        self.recent.follow(&batch.positions);
        batch.ids = self.table.identify(&batch, &mut self.recent);
        Box::pin(async { Ok(Written { refusals: self.deliver(batch).await?, replies: Vec::new() }) })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        Box::pin(std::future::ready(Ok(self.recent.offset())))
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        nothing_to_do()
    }
}

impl Committer for StoreWriter {
    fn validate(&mut self, _: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        nothing_to_do()
    }

    fn commit(
        &mut self,
        checkpoint: u64,
        rows: Vec<RecordBatch>,
    ) -> BoxFuture<'_, Result<Vec<Refusal>, Error>> {
        let marker = CommitMarker { sink: self.identity.clone(), checkpoint: checkpoint.cast_signed() };
        Box::pin(self.deliver(InsertBatch { rows, marker: Some(marker), ..InsertBatch::default() }))
    }
}

/// Returns the index of the field. `setting` is the setting that names it, for the error.
pub fn field_named(setting: &str, name: &str, context: SinkContext) -> Result<usize, Problem> {
    let names = || context.fields.iter().map(|field| field.name.as_str());
    index_of(context.fields, name).ok_or_else(|| {
        let known = format!("They have {}.", quoted_list(names()));
        Problem::error(format!("the rows have no field `{name}`")).suggest(name, names(), known).at([setting])
    })
}

/// Returns the index of the field that a store takes as a row's time, if there is one.
pub fn time_field(named: Option<&str>, context: SinkContext) -> Result<Option<usize>, Problem> {
    let is_time = |index: &usize| context.fields[*index].kind == Kind::Time;
    let Some(name) = named else {
        let default =
            [context.time, Some(WINDOW_END)].into_iter().filter_map(|name| index_of(context.fields, name?));
        return Ok(default.chain(0..context.fields.len()).find(is_time));
    };
    let problem = || Problem::error(format!("`{name}` is not a field of type time")).at(["time"]);
    Some(field_named("time", name, context)?).filter(is_time).map(Some).ok_or_else(problem)
}
