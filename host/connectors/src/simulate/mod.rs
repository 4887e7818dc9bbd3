//! The `simulate` source: made-up sensors, for trying a topology with no devices.

mod columns;
mod sensors;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use contextor_model::Problem;
use contextor_model::connector::{
    BoxFuture, Chunk, Connector, ConnectorInfo, Decoded, Error, Feed, Offset, Origin, Planned, Recovery,
    Sink, SinkContext, Source, SourceContext, SourceInfo, Stopped, settings_schema,
};
use contextor_model::time::{format_duration, wall_clock};
use contextor_model::wording::counted;
use serde_json::Value;
use tokio::time::Instant;

use self::columns::Columns;
use self::sensors::Sensors;
use self::settings::{Settings, Simulation, Timing};

const MAX_ROWS_PER_CHUNK: u64 = 8192;

pub struct SimulateConnector;

impl Connector for SimulateConnector {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo { source_schema: Some(settings_schema::<Settings>), ..ConnectorInfo::new("simulate") }
    }

    fn plan_source(&self, settings: Value, _: SourceContext<'_>) -> Planned<dyn Source> {
        let simulation = contextor_formats::settings::parse::<Settings>(settings)?.simulate;
        let timing = simulation.timing().map_err(|problem| vec![problem.at(["simulate"])])?;
        let columns = Columns::new(&simulation).map_err(|problem| vec![problem.at(["simulate"])])?;
        let is_live = matches!(timing, Timing::Rate(_));
        let info = SourceInfo {
            is_live,
            is_simulated: true,
            is_endless: simulation.rows.is_none() && !is_live,
            total_work: simulation.rows,
            ..SourceInfo::new(
                columns.fields.clone(),
                vec![describe(&simulation, &timing)],
                Vec::new(),
                Recovery::Rereads,
            )
        };
        Ok(Arc::new(Simulator { info, simulation, timing, columns: Arc::new(columns) }))
    }

    fn plan_sink(&self, _: Value, _: SinkContext<'_>) -> Planned<dyn Sink> {
        Err(vec![Problem::error("`simulate` can only be a source").cure("Move it under `sources`.")])
    }
}

#[derive(Clone)]
struct Simulator {
    info: SourceInfo,
    simulation: Simulation,
    timing: Timing,
    columns: Arc<Columns>,
}

fn describe(simulation: &Simulation, timing: &Timing) -> String {
    let sensors = counted(simulation.sensors.into(), "simulated sensor");
    let rows = simulation.rows.map_or("no end".into(), |rows| counted(rows, "row"));
    let timing = match *timing {
        Timing::Rate(rate) => format!("{rate} a second"),
        Timing::FlatOut { every, .. } => format!("flat out, readings {} apart", format_duration(every)),
    };
    format!("{sensors}, {rows}, {timing}")
}

impl Source for Simulator {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, Error> {
        Ok(format!("after {}", counted(offset.read()?, "row")))
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let simulator = self.clone();
        Box::pin(async move {
            let first = feed.offset().map_or(Ok(0), Offset::read)?;
            let (Ok(()) | Err(Stopped)) = simulator.deliver(first, &feed).await;
            Ok(())
        })
    }
}

impl Simulator {
    async fn deliver(&self, first_row: u64, feed: &Feed) -> Result<(), Stopped> {
        let mut sensors = Sensors::new(&self.simulation);
        // Replay the earlier rows, since each value depends on all the values before it.
        for row in (0..first_row).step_by(MAX_ROWS_PER_CHUNK as usize) {
            sensors.read(row..first_row.min(row + MAX_ROWS_PER_CHUNK), |_| 0);
            tokio::task::yield_now().await;
            feed.check_running()?;
        }
        let (began, began_at) = (Instant::now(), wall_clock());
        let count = u64::from(self.simulation.sensors);
        let total = self.simulation.rows.unwrap_or(u64::MAX);
        let mut sent = first_row;
        while sent < total {
            let due = match self.timing {
                Timing::FlatOut { .. } => total,
                Timing::Rate(rate) => {
                    first_row.saturating_add(rows_due(began, rate, sent - first_row, feed).await?)
                }
            };
            let rows = sent..due.min(total).min(sent.saturating_add(MAX_ROWS_PER_CHUNK));
            let readings = sensors.read(rows.clone(), |row| match self.timing {
                Timing::Rate(rate) => began_at.saturating_add(((row - first_row) as f64 / rate * 1e9) as i64),
                Timing::FlatOut { start, every } => {
                    start.saturating_add(every.saturating_mul((row / count) as i64))
                }
            });
            let (columns, first, numbers) = (self.columns.clone(), sent, rows.clone());
            let origin = move |row: &usize| Origin {
                place: "simulate".into(),
                line: Some(first + *row as u64 + 1),
                text: String::new(),
            };
            let decode = move || Decoded {
                locate: Box::new(move |rows| rows.iter().map(origin).collect()),
                ..Decoded::of(columns.batch(readings, numbers))
            };
            feed.send(Chunk::new(rows.end - rows.start, decode).up_to(Offset::of(rows.end))).await?;
            sent = rows.end;
        }
        Ok(())
    }
}

/// Waits until row `next` is due, and returns how many rows are due by then.
async fn rows_due(began: Instant, rate: f64, next: u64, feed: &Feed) -> Result<u64, Stopped> {
    let moment = Duration::try_from_secs_f64(next as f64 / rate).unwrap_or(Duration::MAX);
    tokio::select! {
        () = tokio::time::sleep(moment.saturating_sub(began.elapsed())) => {}
        () = feed.stopped() => return Err(Stopped),
    }
    Ok(((began.elapsed().as_secs_f64() * rate) as u64).max(next).saturating_add(1))
}
