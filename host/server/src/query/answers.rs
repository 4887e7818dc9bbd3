//! A query at work: its rows, and word of whatever delays or thins them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_engine::{Aside, Ending, Error, Meter, Options, Pools, Run};
use contextor_model::connector::{self, Address, BoxFuture, Connection, Opening, Sink, Writer, Written};
use contextor_model::plan::{Part, Plan};
use contextor_model::time::wall_clock;
use contextor_model::wording::counted;
use tokio::sync::mpsc;

use super::Prepared;
use crate::report::{json_of, json_texts};
use crate::wire::{Answer, Explanation};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const ROWS_PER_ANSWER: usize = 1000;

/// Stands in for the topology's sink.
#[derive(Clone)]
struct Outbox(mpsc::Sender<RecordBatch>);

impl Sink for Outbox {
    fn describe(&self) -> String {
        "whoever asked".into()
    }

    fn addresses(&self) -> Vec<Address> {
        Vec::new()
    }

    fn rows_per_write(&self) -> usize {
        ROWS_PER_ANSWER
    }

    fn open(&self, _: Opening) -> BoxFuture<'_, Result<Box<dyn Writer>, connector::Error>> {
        Box::pin(async { Ok(Box::new(self.clone()) as _) })
    }
}

impl Writer for Outbox {
    fn write(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Written, connector::Error>> {
        Box::pin(async {
            self.0.send(rows).await.map(|()| Written::default()).map_err(|_| connector::Error::PipeClosed)
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), connector::Error>> {
        Box::pin(async { Ok(()) })
    }
}

pub struct Answering {
    run: Run,
    rows: mpsc::Receiver<RecordBatch>,
    explanation: Explanation,
    watch: Watch,
}

/// What the meters have shown so far.
struct Watch {
    plan: Arc<Plan>,
    meters: Vec<Arc<Meter>>,
    stop: Option<(i64, i64)>,
    /// How many rows have gone into the window, and when that last changed.
    counted: (u64, i64),
    waiting: String,
    /// For each part and kind, the count when it was last told.
    told: BTreeMap<(usize, Aside), u64>,
}

impl Answering {
    pub async fn start(
        Prepared { mut plan, explanation, stop }: Prepared,
        surroundings: Option<Arc<dyn contextor_engine::Surroundings>>,
        options: Options,
        pools: &Pools,
    ) -> Result<Self, Error> {
        let (outbox, rows) = mpsc::channel(1);
        for part in &mut plan.parts {
            if let Part::Sink(sink) = part {
                sink.sink = Arc::new(Outbox(outbox.clone()));
            }
        }
        let (plan, options) = (Arc::new(plan), Options { swaps: false, ..options });
        let run = match surroundings {
            Some(surroundings) => Run::start_in(surroundings, plan.clone(), options, pools, None).await?,
            None => Run::start(plan.clone(), options, pools, None).await?,
        };
        let (counted, waiting, told) = Default::default();
        Ok(Answering {
            watch: Watch { plan, meters: run.meters(), stop, counted, waiting, told },
            run,
            rows,
            explanation,
        })
    }

    /// Until it ends, or until nobody takes its answers. Windows that are still open then give none.
    pub async fn send_to(self, answers: mpsc::Sender<Answer>) {
        let Answering { mut run, mut rows, explanation, mut watch } = self;
        let (stopper, fields) = (run.stopper(), explanation.fields.clone());
        let as_answer =
            |rows| Answer::Rows { rows: json_texts(&fields, &rows).iter().map(|it| json_of(it)).collect() };
        let sending = async {
            answers.send(Answer::Start(explanation)).await.ok()?;
            let mut looks = tokio::time::interval(LOOK_EVERY);
            loop {
                let news = tokio::select! {
                    biased;
                    Some(rows) = rows.recv() => watch.news(false).into_iter().chain([as_answer(rows)]).collect(),
                    _ = run.wait() => return Some(()),
                    () = answers.closed() => return None,
                    _ = looks.tick() => watch.news(false),
                };
                if watch.has_all_rows() {
                    stopper.stop();
                }
                for answer in news {
                    answers.send(answer).await.ok()?;
                }
            }
        };
        sending.await;
        rows.close();
        let last = rows.try_recv().ok().map(as_answer);
        stopper.stop();
        let failure = watch.failure(run.finish().await);
        let warnings = watch.news(true).into_iter().filter(|it| matches!(it, Answer::Warning { .. }));
        for answer in last.into_iter().chain(warnings).chain([Answer::End { failure }]) {
            answers.send(answer).await.ok();
        }
    }
}

impl Watch {
    fn source(&self) -> &Meter {
        &self.meters[0]
    }

    fn waiting_for(&self) -> String {
        match (self.source().link().state(), self.source().history()) {
            (Connection::Down(reason), _) => format!("The source is out of reach: {reason}"),
            (Connection::Connecting, _) => "Connecting".into(),
            (_, Some(Connection::Down(reason))) => format!("The history is out of reach: {reason}"),
            (_, Some(_)) => "Reading the history".into(),
            _ => String::new(),
        }
    }

    /// A count is told again when it has grown tenfold, and at the end.
    fn news(&mut self, is_last: bool) -> Vec<Answer> {
        let (reason, mut news) = (self.waiting_for(), Vec::new());
        if std::mem::replace(&mut self.waiting, reason.clone()) != reason {
            news.push(Answer::Waiting { reason });
        }
        for (place, meter) in self.meters.iter().enumerate() {
            for (aside, tally) in meter.tallies() {
                let fate = match aside {
                    Aside::Rejected => "could not be read",
                    Aside::Failed => "could not be computed",
                    Aside::Late | Aside::PartlyLate => {
                        "came too late for an answer, which a longer `lateness` would prevent"
                    }
                    _ => continue,
                };
                let told = self.told.entry((place, aside)).or_default();
                if tally.count > *told && (is_last || tally.count >= 10 * *told) {
                    *told = tally.count;
                    let message = format!(
                        "{} {fate}. The first: {}",
                        counted(tally.count, "row"),
                        tally.example.replace('\n', ": ")
                    );
                    news.push(Answer::Warning { message });
                }
            }
        }
        news
    }

    /// For a live query that answers once: nothing more is on its way that would count.
    fn has_all_rows(&mut self) -> bool {
        let Some((due, silence)) = self.stop else { return false };
        let mut parts = self.plan.parts.iter().zip(&self.meters);
        let window = parts.find(|(part, _)| matches!(part, Part::Node(node) if node.window.is_some()));
        let placed =
            window.map_or(0, |(_, meter)| meter.rows_in().saturating_sub(meter.count_of(Aside::Unwindowed)));
        let (counted, now) = (placed + self.source().count_of(Aside::Repeated), wall_clock());
        if counted > self.counted.0 || !self.waiting.is_empty() {
            self.counted = (counted.max(self.counted.0), now);
        }
        self.waiting.is_empty() && now >= due.max(self.counted.1.saturating_add(silence))
    }

    fn failure(&self, ending: Result<Ending, Error>) -> Option<String> {
        let rejected = self.source().count_of(Aside::Rejected);
        match ending {
            Err(Error::Source { cause, .. }) => Some(cause.to_string()),
            Err(error) => {
                Some([error.to_string()].into_iter().chain(error.cure()).collect::<Vec<_>>().join(". "))
            }
            Ok(_) => {
                (rejected > 0 && rejected == self.source().rows_in()).then(|| "no row could be read".into())
            }
        }
    }
}
