//! Plans a topology from YAML and runs it. Every source gives the same readings, and every sink collects its rows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampNanosecondType};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, TimestampNanosecondArray};
use contextor_engine::{Error, Meter, RestoredState, Run, RunOptions, ThreadPools};
use contextor_model::connector::{
    self, BoxFuture, Chunk, Connector, ConnectorInfo, Decoded, Feed, Offset, Planned, Positions, Recovery,
    Refusal, Sink, SinkContext, SinkInfo, Source, SourceContext, SourceInfo, UnbufferedWriter, Writer,
    WriterContext, Written,
};
use contextor_model::plan::Plan;
use contextor_model::time::SECOND;
use contextor_model::{Field, Kind, arrow_schema};
use contextor_topology::{ParsedTopology, PlannerContext, Variables};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::plugins::NativeCatalog;

/// The fields `time` (in seconds), `id` and `value`.
pub type Reading = [i64; 3];
/// The int and time fields of a row that a sink has written. Times are in seconds.
pub type Row = Vec<i64>;
/// By the name of the sink.
pub type Output = BTreeMap<String, Vec<Row>>;
type Reply<'a, T> = BoxFuture<'a, Result<T, connector::Error>>;

/// Every sink refuses a row that has this value in any field.
pub const REFUSED: i64 = -1;
const ROWS_PER_CHUNK: usize = 50;

/// Readings of seven keys, in order of time, with equal times and with gaps.
pub fn readings(seed: u64, count: usize) -> Vec<Reading> {
    let mut draws = (0_u64..).map(|draw| xxhash_rust::xxh3::xxh3_64_with_seed(&draw.to_le_bytes(), seed));
    let (mut below, mut time) = (|limit: u64| (draws.next().unwrap() % limit) as i64, 1000);
    let reading = |_| {
        time += if below(40) == 0 { 60 } else { below(3) };
        [time, below(7), below(100)]
    };
    (0..count).map(reading).collect()
}

/// What the `sum` plugin should make of the readings.
pub fn running_sums(readings: &[Reading]) -> Vec<Row> {
    let mut sums = BTreeMap::new();
    let row = |&[time, id, value]: &Reading| {
        vec![time, id, value, *sums.entry(id).and_modify(|sum| *sum += value).or_insert(value)]
    };
    readings.iter().map(row).collect()
}

pub fn options(batch_rows: usize, parallelism: usize) -> RunOptions {
    RunOptions {
        batch_rows,
        parallelism,
        window_memory: 1 << 20,
        plugin_memory: 64 << 20,
        memory_limit: usize::MAX,
        checkpoint_every: Duration::from_secs(3600),
        swaps: false,
        barrier_every: None,
        stop_after: None,
    }
}

/// Options that must all give the same output. The last spills windows to disk, and moves all state at many barriers.
pub fn all_options() -> [RunOptions; 5] {
    let strained = RunOptions { window_memory: 0, barrier_every: Some(37), ..options(16, 2) };
    [options(8192, 1), options(1, 1), options(7, 3), options(8192, 8), strained]
}

/// The `memory` connector. Planning again gives the same source and sinks, so a swap keeps them.
#[derive(Clone)]
pub struct Harness {
    source: Arc<MemorySource>,
    sinks: Arc<Mutex<BTreeMap<String, Arc<MemorySink>>>>,
    output: watch::Sender<Output>,
}

/// A run that has ended.
pub struct Finished {
    pub output: Output,
    /// By the name of the part.
    pub meters: BTreeMap<String, Arc<Meter>>,
}

impl Harness {
    pub fn new(readings: &[Reading]) -> Self {
        let fields = [("time", Kind::Time), ("id", Kind::Int), ("value", Kind::Int)];
        let fields = fields.map(|(name, kind)| Field::new(name, kind)).into();
        let info = SourceInfo::new(fields, vec!["readings".into()], Vec::new(), Recovery::Rereads);
        let source = MemorySource { info, readings: readings.into(), limit: watch::Sender::new(usize::MAX) };
        Harness { source: Arc::new(source), sinks: Arc::default(), output: watch::Sender::default() }
    }

    /// The source waits before any chunk that would take it past so many readings.
    pub fn limit_source(&self, readings: usize) {
        self.source.limit.send_replace(readings);
    }

    pub async fn wait_for_rows(&self, sink: &str, count: usize) {
        let has_rows = |output: &Output| output.get(sink).is_some_and(|rows| rows.len() >= count);
        in_time(self.output.subscribe().wait_for(has_rows)).await.unwrap();
    }

    pub fn plan(&self, yaml: &str) -> Arc<Plan> {
        let connectors: [Arc<dyn Connector>; 1] = [Arc::new(self.clone())];
        let context =
            PlannerContext { connectors: &connectors, plugins: &NativeCatalog, memory_budget: None };
        let checked =
            ParsedTopology::of_text("test.yaml", yaml, &Variables::default()).unwrap().check(&context);
        let problems: Vec<_> = checked.diagnostics.iter().map(|it| &it.problem).collect();
        Arc::new(checked.plan.unwrap_or_else(|| panic!("{problems:#?}")))
    }

    pub async fn start(&self, yaml: &str, options: RunOptions, state: Option<RestoredState>) -> Run {
        let pools = ThreadPools { io: Handle::current(), workers: Handle::current() };
        Run::start(self.plan(yaml), options, &pools, state).await.unwrap()
    }

    /// Takes all that the sinks have collected.
    pub async fn finish(&self, run: Run) -> Result<Finished, Error> {
        let meters = run.plan().parts.iter().map(|part| part.name().into()).zip(run.meters()).collect();
        in_time(run.finish()).await?;
        Ok(Finished { output: self.output.send_replace(Output::new()), meters })
    }

    pub async fn run(&self, yaml: &str, options: RunOptions) -> Finished {
        self.finish(self.start(yaml, options, None).await).await.unwrap()
    }
}

/// Turns a deadlock into a failure.
async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("the run is stuck")
}

impl Connector for Harness {
    fn info(&self) -> ConnectorInfo {
        let schema = || json!({ "type": "object", "properties": { "memory": { "type": "string" } } });
        ConnectorInfo {
            source_schema: Some(schema),
            sink_schema: Some(schema),
            ..ConnectorInfo::new("memory")
        }
    }

    fn plan_source(&self, _: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        Ok(self.source.clone())
    }

    fn plan_sink(&self, settings: Value, _: SinkContext<'_>) -> Planned<dyn Sink> {
        let name = settings["memory"].as_str().unwrap();
        let sink = MemorySink { info: SinkInfo::new(name.into(), Vec::new()), output: self.output.clone() };
        Ok(self.sinks.lock().unwrap().entry(name.into()).or_insert(Arc::new(sink)).clone())
    }
}

/// Its offset counts readings.
struct MemorySource {
    info: SourceInfo,
    readings: Vec<Reading>,
    limit: watch::Sender<usize>,
}

impl Source for MemorySource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> Reply<'static, ()> {
        let (schema, readings) = (arrow_schema(&self.info.fields), self.readings.clone());
        let mut limit = self.limit.subscribe();
        Box::pin(async move {
            let mut end: usize = feed.offset().map_or(Ok(0), Offset::read)?;
            for chunk in readings[end..].chunks(ROWS_PER_CHUNK) {
                end += chunk.len();
                limit.wait_for(|limit| end <= *limit).await.unwrap();
                let ints = |at: usize| Arc::new(Int64Array::from_iter_values(chunk.iter().map(|it| it[at])));
                let times = TimestampNanosecondArray::from_iter_values(chunk.iter().map(|it| it[0] * SECOND));
                let rows =
                    RecordBatch::try_new(schema.clone(), vec![Arc::new(times), ints(1), ints(2)]).unwrap();
                if feed.send(Chunk::new(0, || Decoded::of(rows)).up_to(Offset::of(end))).await.is_err() {
                    break;
                }
            }
            Ok(())
        })
    }
}

#[derive(Clone)]
struct MemorySink {
    info: SinkInfo,
    output: watch::Sender<Output>,
}

impl Sink for MemorySink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, _: WriterContext) -> Reply<'_, Box<dyn Writer>> {
        self.output.send_modify(|output| _ = output.entry(self.info.description.clone()).or_default());
        Box::pin(async { Ok(Box::new(self.clone()) as _) })
    }
}

impl UnbufferedWriter for MemorySink {
    fn write(&mut self, batch: RecordBatch, _: Positions) -> Reply<'_, Written> {
        let mut written = Written::default();
        for row in 0..batch.num_rows() {
            let cell = |column: &ArrayRef| match column.as_primitive_opt::<TimestampNanosecondType>() {
                Some(times) => Some(times.value(row) / SECOND),
                None => Some(column.as_primitive_opt::<Int64Type>()?.value(row)),
            };
            let cells: Row = batch.columns().iter().filter_map(cell).collect();
            if cells.contains(&REFUSED) {
                written.refusals.push(Refusal { row, reason: "refused by the test".into() });
            } else {
                self.output.send_modify(|output| output.get_mut(&self.info.description).unwrap().push(cells));
            }
        }
        Box::pin(async { Ok(written) })
    }
}
