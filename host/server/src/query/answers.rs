//! A query at work.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_engine::{Error, Run, RunOptions, ThreadPools};
use contextor_model::connector::{
    self, BoxFuture, Committer, Offset, Position, Positions, Sink, SinkInfo, Writer, WriterContext, Written,
    nothing_to_do,
};
use contextor_model::plan::Part;
use tokio::sync::mpsc;

use super::Prepared;
use super::watch::Watch;
use crate::report::{json_of, json_texts};
use crate::wire::{Answer, Explanation};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const ROWS_PER_ANSWER: usize = 1000;

/// Stands in for the topology's sink.
#[derive(Clone)]
struct Outbox(mpsc::Sender<RecordBatch>);

impl Sink for Outbox {
    fn info(&self) -> &SinkInfo {
        static INFO: std::sync::LazyLock<SinkInfo> = std::sync::LazyLock::new(|| SinkInfo {
            rows_per_write: ROWS_PER_ANSWER,
            ..SinkInfo::new("whoever asked".into(), Vec::new())
        });
        &INFO
    }

    fn open(&self, _: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, connector::Error>> {
        Box::pin(async { Ok(Box::new(self.clone()) as _) })
    }
}

impl Writer for Outbox {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, connector::Error>> {
        Box::pin(async {
            self.0.send(rows).await.map(|()| Written::default()).map_err(|_| connector::Error::PipeClosed)
        })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), connector::Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), connector::Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, connector::Error>> {
        nothing_to_do()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), connector::Error>> {
        nothing_to_do()
    }
}

pub struct Answering {
    run: Run,
    rows: mpsc::Receiver<RecordBatch>,
    explanation: Explanation,
    watch: Watch,
}

impl Answering {
    pub async fn start(
        Prepared { mut plan, explanation, stop }: Prepared,
        surroundings: Option<Arc<dyn contextor_engine::RunContext>>,
        options: RunOptions,
        pools: &ThreadPools,
    ) -> Result<Self, Error> {
        let (outbox, rows) = mpsc::channel(1);
        for part in &mut plan.parts {
            if let Part::Sink(sink) = part {
                sink.sink = Arc::new(Outbox(outbox.clone()));
            }
        }
        let (plan, options) = (Arc::new(plan), RunOptions { swaps: false, ..options });
        let run = match surroundings {
            Some(surroundings) => Run::start_in(surroundings, plan, options, pools, None).await?,
            None => Run::start(plan, options, pools, None).await?,
        };
        Ok(Answering { watch: Watch::new(&run, stop), run, rows, explanation })
    }

    /// Until it ends, or until nobody takes its answers. Windows that are still open then give none.
    pub async fn send_to(self, answers: mpsc::Sender<Answer>) {
        let Answering { mut run, mut rows, explanation, mut watch } = self;
        let (stop_handle, Explanation { fields, key, .. }) = (run.stop_handle(), explanation.clone());
        let answers_of = |rows, watch: &mut Watch| {
            let rows: Vec<_> = json_texts(&fields, &rows).iter().map(|it| json_of(it)).collect();
            let doubt = watch.doubt_about(&rows, &key);
            watch.news(false).into_iter().chain([Answer::Rows { rows }]).chain(doubt).collect::<Vec<_>>()
        };
        let sending = async {
            answers.send(Answer::Start(explanation)).await.ok()?;
            let mut looks = tokio::time::interval(LOOK_EVERY);
            loop {
                let news = tokio::select! {
                    biased;
                    Some(rows) = rows.recv() => answers_of(rows, &mut watch),
                    _ = run.wait() => return Some(()),
                    () = answers.closed() => return None,
                    _ = looks.tick() => watch.news(false),
                };
                if watch.has_all_rows() {
                    stop_handle.stop();
                }
                for answer in news {
                    answers.send(answer).await.ok()?;
                }
            }
        };
        sending.await;
        rows.close();
        let last = rows.try_recv().map(|rows| answers_of(rows, &mut watch)).unwrap_or_default();
        stop_handle.stop();
        let failure = watch.failure(run.finish().await);
        let warnings = watch.news(true).into_iter().filter(|it| matches!(it, Answer::Warning { .. }));
        for answer in last.into_iter().chain(warnings).chain([Answer::End { failure }]) {
            answers.send(answer).await.ok();
        }
    }
}
