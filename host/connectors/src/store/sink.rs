//! A store as a sink. It connects when it must, and inserts the same rows again until they are in.
//!
//! Before its first connection, a store's refusal means that the settings are wrong, and fails the run. After it, the
//! store has changed, which is an outage. So an inserter reports a row's own fault as a [`Refusal`], never as a setback.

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
use contextor_model::{Kind, Problem, position_of};
use xxhash_rust::xxh3::xxh3_64;

use self::recent::Recent;
use super::reader::failure;
use super::{PAGE_ROWS, Setback, Subject, Tried};
use crate::net::Backoff;

/// At the start it waits so long for its table, which a history may be about to read.
const LONGEST_OPENING: Duration = Duration::from_secs(2);

pub trait Destination: Subject {
    /// Unless it is a trial, a table that is missing is made.
    fn connect(&self, is_trial: bool) -> BoxFuture<'_, Tried<Box<dyn Inserter>>>;

    /// Its inserter heeds a load's mark.
    fn has_transactions(&self) -> bool {
        false
    }

    fn rows_per_write(&self) -> usize {
        PAGE_ROWS
    }

    /// For a store without transactions, in which a row replaces another with the same id: each row's. It is asked
    /// once for a load, however often that is inserted.
    fn identify(&self, _load: &mut Load) -> Vec<i64> {
        Vec::new()
    }
}

pub trait Inserter: Send {
    fn insert<'a>(&'a mut self, load: &'a Load) -> BoxFuture<'a, Tried<Vec<Refusal>>>;
}

#[derive(Clone, Default)]
pub struct Load {
    /// One batch, unless there is a mark.
    pub rows: Vec<RecordBatch>,
    /// One for each row, unless there is a mark.
    pub positions: Vec<Position>,
    pub mark: Option<Mark>,
    /// The ids of earlier rows, while [`Destination::identify`] works.
    pub recent: Recent,
    /// What that gave.
    pub ids: Vec<i64>,
}

/// It is stored in one transaction with the rows.
#[derive(Clone)]
pub struct Mark {
    pub sink: String,
    pub checkpoint: i64,
}

impl Mark {
    /// Given the sink's mark in the store, which is locked until the transaction ends.
    pub fn is_stored(&self, found: i64) -> Tried<bool> {
        if found > self.checkpoint { Err(Setback::Fatal(Error::Ahead)) } else { Ok(found == self.checkpoint) }
    }
}

impl Load {
    /// Each batch, with the number of its first row.
    pub fn batches(&self) -> impl Iterator<Item = (usize, &RecordBatch)> {
        self.rows.iter().scan(0, |next, rows| Some((std::mem::replace(next, *next + rows.num_rows()), rows)))
    }
}

/// For a store that refuses rows only together. `attempt` says why it refused some.
pub async fn bisect<'a>(
    rows: Range<usize>,
    attempt: impl Fn(Range<usize>) -> BoxFuture<'a, Tried<Option<String>>>,
) -> Tried<Vec<Refusal>> {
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

/// `key` is the connector's.
pub fn plan_sink(key: &str, destination: Result<Arc<dyn Destination>, Problem>) -> Planned<dyn Sink> {
    let destination = destination.map_err(|problem| vec![problem.at([key])])?;
    let info = SinkInfo {
        can_commit: destination.has_transactions(),
        rows_per_write: destination.rows_per_write(),
        ..SinkInfo::new(destination.describe(), destination.addresses())
    };
    Ok(Arc::new(StoreSink { info, destination }))
}

struct StoreSink {
    info: SinkInfo,
    destination: Arc<dyn Destination>,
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
        let (destination, identity) = (self.destination.clone(), identity.unwrap_or_default());
        Box::pin(async move {
            let recent = Recent::restore(offset.as_ref(), seed)?;
            let mut writer = StoreWriter {
                destination,
                link,
                identity,
                recent,
                inserter: None,
                has_connected: false,
                is_hasty: may_overwrite,
            };
            writer.link.connecting();
            if let Ok(Err(setback)) = tokio::time::timeout(LONGEST_OPENING, writer.connect(is_trial)).await {
                writer.note(setback)?;
            }
            Ok(Box::new(writer) as _)
        })
    }
}

struct StoreWriter {
    destination: Arc<dyn Destination>,
    link: Link,
    identity: String,
    recent: Recent,
    inserter: Option<Box<dyn Inserter>>,
    has_connected: bool,
    /// The run can be repeated, and has written nothing yet. So a refusal ends it, and nobody waits in vain.
    is_hasty: bool,
}

impl StoreWriter {
    async fn connect(&mut self, is_trial: bool) -> Tried<&mut Box<dyn Inserter>> {
        let inserter = match self.inserter.take() {
            Some(inserter) => inserter,
            None => self.destination.connect(is_trial).await?,
        };
        // A store that has failed may take connections and still refuse rows, so only a write ends an outage.
        if !std::mem::replace(&mut self.has_connected, true) {
            self.report_up();
        }
        Ok(self.inserter.insert(inserter))
    }

    fn report_up(&self) {
        if self.link.state() != Connection::Up {
            self.link.up(format_args!("is writing to {}", self.destination.describe()));
        }
    }

    fn note(&mut self, setback: Setback) -> Result<(), Error> {
        self.inserter = None;
        let reason = match setback {
            Setback::Outage(reason) | Setback::Break(reason) => reason,
            Setback::Fatal(Error::Refused(reason)) if self.has_connected && !self.is_hasty => reason,
            fatal => return Err(failure(&*self.destination, fatal)),
        };
        self.link.down(self.destination.peer(), reason);
        Ok(())
    }

    async fn deliver(&mut self, load: Load) -> Result<Vec<Refusal>, Error> {
        let mut backoff = Backoff::default();
        loop {
            match async { self.connect(false).await?.insert(&load).await }.await {
                Ok(refusals) => {
                    self.is_hasty = false;
                    self.report_up();
                    return Ok(refusals);
                }
                Err(setback) => self.note(setback)?,
            }
            backoff.wait().await;
        }
    }
}

impl Writer for StoreWriter {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        let mut load = Load { rows: vec![rows], positions: positions.collect(), ..Load::default() };
        self.recent.follow(&load.positions);
        std::mem::swap(&mut load.recent, &mut self.recent);
        load.ids = self.destination.identify(&mut load);
        std::mem::swap(&mut load.recent, &mut self.recent);
        Box::pin(async { Ok(Written { refusals: self.deliver(load).await?, replies: Vec::new() }) })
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
        let mark = Mark { sink: self.identity.clone(), checkpoint: checkpoint.cast_signed() };
        Box::pin(self.deliver(Load { rows, mark: Some(mark), ..Load::default() }))
    }
}

/// `setting` is where the name stands.
pub fn field_named(setting: &str, name: &str, context: SinkContext) -> Result<usize, Problem> {
    let names = || context.fields.iter().map(|field| field.name.as_str());
    position_of(context.fields, name).ok_or_else(|| {
        let known = format!("They have {}.", quoted_list(names()));
        Problem::error(format!("the rows have no field `{name}`")).suggest(name, names(), known).at([setting])
    })
}

/// The field that a store is to take for a row's time, if there is one.
pub fn time_field(named: Option<&str>, context: SinkContext) -> Result<Option<usize>, Problem> {
    let is_time = |position: &usize| context.fields[*position].kind == Kind::Time;
    let Some(name) = named else {
        let usual = [context.time, Some(WINDOW_END)]
            .into_iter()
            .filter_map(|name| position_of(context.fields, name?));
        return Ok(usual.chain(0..context.fields.len()).find(is_time));
    };
    let problem = || Problem::error(format!("`{name}` is not a field of type time")).at(["time"]);
    Some(field_named("time", name, context)?).filter(is_time).map(Some).ok_or_else(problem)
}
