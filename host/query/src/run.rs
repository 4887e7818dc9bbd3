//! Runs a prepared query, and sends its answers.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor::MemorySink;
use contextor_api::{Answer, Explanation};
use contextor_engine::{Error, Run, RunContext, RunOptions, ThreadPools};
use contextor_formats::SinkFormat;
use contextor_model::plan::Part;
use contextor_model::{Field, connector};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::monitor::Monitor;
use crate::prepare::PreparedQuery;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const ROWS_PER_ANSWER: usize = 1000;

pub struct QueryRun {
    run: Run,
    rows: mpsc::Receiver<RecordBatch>,
    explanation: Explanation,
    monitor: Monitor,
}

impl QueryRun {
    pub async fn start(
        PreparedQuery { mut plan, explanation, stop }: PreparedQuery,
        context: Arc<dyn RunContext>,
        options: RunOptions,
        pools: &ThreadPools,
    ) -> Result<Self, Error> {
        let (sender, rows) = mpsc::channel(1);
        let mut output = MemorySink::new("whoever asked", move |rows, _| {
            let sender = sender.clone();
            Box::pin(async move { sender.send(rows).await.map_err(|_| connector::Error::PipeClosed) })
        });
        output.info.rows_per_write = ROWS_PER_ANSWER;
        for part in &mut plan.parts {
            if let Part::Sink(sink) = part {
                sink.sink = Arc::new(output.clone());
            }
        }
        let (plan, options) = (Arc::new(plan), RunOptions { swaps: false, ..options });
        let run = Run::start_in(context, plan, options, pools, None).await?;
        Ok(QueryRun { monitor: Monitor::new(&run, stop), run, rows, explanation })
    }

    /// Sends answers until the query ends, or until the receiver is dropped. Windows that are still open then give no
    /// answer.
    pub async fn send_to(self, answers: mpsc::Sender<Answer>) {
        let QueryRun { mut run, mut rows, explanation, mut monitor } = self;
        let (stop_handle, Explanation { fields, key, .. }) = (run.stop_handle(), explanation.clone());
        let answers_of = |rows, monitor: &mut Monitor| {
            let rows = json_rows(&fields, &rows);
            let warning = monitor.warn_if_no_values(&rows, &key);
            let events = monitor.events(false).into_iter();
            events.chain([Answer::Rows { rows }]).chain(warning).collect::<Vec<_>>()
        };
        let sending = async {
            answers.send(Answer::Start(explanation)).await.ok()?;
            let mut polls = tokio::time::interval(POLL_INTERVAL);
            loop {
                let events = tokio::select! {
                    biased;
                    Some(rows) = rows.recv() => answers_of(rows, &mut monitor),
                    _ = run.wait() => return Some(()),
                    () = answers.closed() => return None,
                    _ = polls.tick() => monitor.events(false),
                };
                if monitor.has_all_rows() {
                    stop_handle.stop();
                }
                for answer in events {
                    answers.send(answer).await.ok()?;
                }
            }
        };
        sending.await;
        rows.close();
        let last = rows.try_recv().map(|rows| answers_of(rows, &mut monitor)).unwrap_or_default();
        stop_handle.stop();
        let failure = monitor.failure(run.finish().await);
        let warnings = monitor.events(true).into_iter().filter(|it| matches!(it, Answer::Warning { .. }));
        for answer in last.into_iter().chain(warnings).chain([Answer::End { failure }]) {
            answers.send(answer).await.ok();
        }
    }
}

/// Returns each row as a JSON sink would write it.
fn json_rows(fields: &[Field], rows: &RecordBatch) -> Vec<Value> {
    let Ok(encoder) = SinkFormat::JSON.row_encoder(fields) else { return Vec::new() };
    encoder.messages(rows).map(|text| serde_json::from_slice(&text).unwrap_or_default()).collect()
}
