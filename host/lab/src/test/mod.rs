//! Runs one of a topology's `tests`.

mod difference;
mod expected;
mod given;
mod sources;

use std::sync::Arc;

use contextor_engine::{Playback, RunOptions, SetAside, ThreadPools};
use contextor_model::Problem;
use contextor_model::connector::Connector;
use contextor_model::plan::Plan;
use contextor_model::time::parse_duration;
use contextor_model::wording::counted;
use contextor_topology::{Diagnostic, ParsedTopology, Span, TestCase, TestValue};

use self::expected::{Collected, Expected};
use self::sources::Sources;
use crate::dry_run::{DryRun, dry_run};
use crate::mock::with_mock_sources;
use crate::observer::{Observed, observe};

/// What is wrong with a test itself.
type Problems = Vec<(Span, Problem)>;

pub struct Test {
    case: Arc<TestCase>,
    sources: Arc<Sources>,
}

/// One way in which a test failed.
pub struct Mismatch {
    pub message: String,
    /// A heading and rows, each beginning with `-` if it is only expected and with `+` if it only came.
    pub table: Vec<Vec<String>>,
}

/// A test that fits its plan.
pub struct Prepared {
    plan: Plan,
    playback: Playback,
    expectations: Vec<(Expected, Observed<Collected>)>,
}

impl Test {
    pub fn new(case: TestCase) -> Self {
        let case = Arc::new(case);
        Test { sources: Arc::new(Sources::new(case.clone())), case }
    }

    pub fn case(&self) -> &TestCase {
        &self.case
    }

    /// `parsed` must have the test's variables. Returns the connectors to check it with.
    pub fn adapt(
        &self,
        parsed: &mut ParsedTopology,
        real: &[Arc<dyn Connector>],
    ) -> Result<Vec<Arc<dyn Connector>>, Vec<Diagnostic>> {
        let unused = self
            .case
            .variables()
            .filter_map(|(name, span)| Some((span.clone(), parsed.require_variable(name).err()?)));
        self.refuse(unused.collect())?;
        parsed.remove_histories();
        parsed.disable_pushdown();
        Ok(with_mock_sources(real, &self.sources))
    }

    pub fn prepare(&self, mut plan: Plan) -> Result<Prepared, Vec<Diagnostic>> {
        let mut problems = Problems::new();
        let (start, scripts) = given::scripts(&self.case, &plan, &self.sources, &mut problems);
        let read = |rows| Expected::read(rows, &plan, start, self.case.tolerance, &mut problems);
        let expectations: Vec<Expected> = self.case.expect.iter().filter_map(read).collect();
        self.refuse(problems)?;
        let observed = expectations.into_iter().map(|expected| {
            let collected = observe(&mut plan, expected.streams.clone(), expected.collector());
            (expected, collected)
        });
        Ok(Prepared {
            expectations: observed.collect(),
            plan,
            playback: Playback::of_scripts(start, scripts),
        })
    }

    fn refuse(&self, mut problems: Problems) -> Result<(), Vec<Diagnostic>> {
        problems.sort_by_key(|(span, _)| span.start);
        let diagnostics: Vec<_> =
            problems.into_iter().map(|(span, problem)| self.case.diagnostic(&span, problem)).collect();
        if diagnostics.is_empty() { Ok(()) } else { Err(diagnostics) }
    }
}

impl Prepared {
    /// Returns no mismatch if the test passes.
    pub async fn run(self, options: RunOptions, pools: &ThreadPools) -> Vec<Mismatch> {
        let Prepared { plan, playback, expectations } = self;
        match dry_run(plan, Arc::new(playback), options, pools).await {
            Ok(finished) => {
                let compared =
                    expectations.iter().filter_map(|(expected, actual)| expected.compare(&actual.get()));
                unexpected_losses(&finished, &expectations).into_iter().chain(compared).collect()
            }
            Err(error) => vec![Mismatch { message: format!("the run failed: {error}"), table: Vec::new() }],
        }
    }
}

/// Reports rows that were set aside unexpectedly. Otherwise a test that expects no alarm would pass on unread rows.
fn unexpected_losses<T>(DryRun { plan, meters }: &DryRun, expectations: &[(Expected, T)]) -> Vec<Mismatch> {
    let mut losses = Vec::new();
    for (part, meter) in plan.parts.iter().zip(meters) {
        for (aside, tally) in meter.set_aside_counts() {
            let rows = counted(tally.count, "row");
            let (what, output) = match aside {
                SetAside::Rejected => (format!("rejected {rows}"), "rejects"),
                SetAside::Failed => (format!("failed on {rows}"), "errors"),
                SetAside::Late => (format!("got {rows} too late"), "late"),
                _ => continue,
            };
            let (name, stream) = (part.name(), format!("{}.{output}", part.name()));
            let is_read = expectations
                .iter()
                .flat_map(|(it, _)| &it.streams)
                .any(|id| plan.streams[*id].name == stream);
            let example = tally.example.replace('\n', "\n  ");
            let message = format!(
                "`{name}` {what}, and the test expects nothing of `{stream}`. The first:\n  {example}"
            );
            losses.extend((!is_read).then(|| Mismatch { message, table: Vec::new() }));
        }
    }
    losses
}

/// A time as a test may write it.
#[derive(Clone, Copy)]
enum Moment {
    At(i64),
    AfterStart(i64),
}

impl Moment {
    /// A bare number is a time since 1970, as it is in data.
    fn relative(text: &str) -> Option<Self> {
        parse_duration(text).ok().filter(|_| text.ends_with(char::is_alphabetic)).map(Moment::AfterStart)
    }

    fn read(value: &TestValue, problems: &mut Problems) -> Option<Self> {
        let text = value.text.as_deref().unwrap_or_default();
        let moment = Moment::relative(text)
            .or_else(|| contextor_formats::field::time::read_time(text).ok().map(Moment::At));
        // Here a small number is far more likely meant as a duration than as a time in 1970.
        let is_about_arrival = ["$at", "until"].contains(&&*value.name);
        let moment = moment.filter(|_| !(is_about_arrival && text.parse::<f64>().is_ok_and(|it| it < 1e8)));
        if moment.is_none() {
            let problem = Problem::error(format!(
                "`{}` must be a time, or a duration from the test's start",
                value.name
            ));
            problems
                .push((value.span.clone(), problem.cure("Write it as `2024-01-01T08:00:00Z`, or as `90s`.")));
        }
        moment
    }

    fn on(self, start: i64) -> i64 {
        match self {
            Moment::At(time) => time,
            Moment::AfterStart(duration) => start.saturating_add(duration),
        }
    }

    fn absolute(self) -> Option<i64> {
        if let Moment::At(time) = self { Some(time) } else { None }
    }
}

fn unknown_field<'a>(
    value: &TestValue,
    owner: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> (Span, Problem) {
    let listed = format!("It has {}.", contextor_model::wording::quoted_list(known.clone()));
    let problem = Problem::error(format!("`{owner}` has no field `{}`", value.name));
    (value.name_span.clone(), problem.suggest(&value.name, known, listed))
}
