//! Watches a query's meters: reports what delays its answers or leaves rows out, and decides when a query that answers
//! once is complete.

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_api::Answer;
use contextor_engine::{Ending, Error, Meter, Run, SetAside};
use contextor_model::connector::Connection;
use contextor_model::plan::{Part, Plan, WINDOW_END, WINDOW_START};
use contextor_model::time::wall_clock;
use contextor_model::wording::counted;
use serde_json::Value;

/// What the meters have shown so far.
pub struct Monitor {
    plan: Arc<Plan>,
    meters: Vec<Arc<Meter>>,
    stop: Option<(i64, i64)>,
    /// How many rows have gone into the window, and when that last changed.
    counted: (u64, i64),
    waiting: String,
    /// For each part's index and each kind of set-aside row, the count that was last reported.
    reported: BTreeMap<(usize, SetAside), u64>,
    /// How many rows had gone into the window at the last answer. None once an answer has had a value, or after the
    /// warning.
    rows_without_value: Option<u64>,
}

impl Monitor {
    pub fn new(run: &Run, stop: Option<(i64, i64)>) -> Self {
        let (plan, (counted, waiting, reported)) = (run.plan(), Default::default());
        let has_only_stream = plan
            .sources()
            .all(|(_, it)| it.history.is_none() && it.source.info().is_live && it.source.store().is_none());
        Monitor {
            plan,
            meters: run.meters(),
            stop,
            counted,
            waiting,
            reported,
            rows_without_value: has_only_stream.then_some(0),
        }
    }

    /// Returns a warning if answers stay without a value. A stream cannot be asked for its fields, so this is the only
    /// sign of a misspelled field.
    pub fn warn_if_no_values(&mut self, rows: &[Value], key: &[String]) -> Option<Answer> {
        let is_result = |name: &String| !key.contains(name) && ![WINDOW_START, WINDOW_END].contains(&&**name);
        let is_value = |(name, value): (&String, &Value)| {
            is_result(name) && !value.is_null() && !(name.ends_with("count") && *value == 0)
        };
        let has_value = rows.iter().filter_map(Value::as_object).flatten().any(is_value);
        let before = self.rows_without_value.take().filter(|_| !has_value)?;
        if before == 0 && (self.stop.is_none() || self.windowed_rows() == 0) {
            self.rows_without_value = Some(self.windowed_rows());
            return None;
        }
        Some(Answer::Warning {
            message: "messages have come, but no answer has a value. Are the fields spelled as in them?"
                .into(),
        })
    }

    /// Returns how many rows have gone into the window.
    fn windowed_rows(&self) -> u64 {
        let mut parts = self.plan.parts.iter().zip(&self.meters);
        let window = parts.find(|(part, _)| matches!(part, Part::Node(node) if node.window.is_some()));
        window.map_or(0, |(_, meter)| meter.rows_in().saturating_sub(meter.count_of(SetAside::Unwindowed)))
    }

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

    /// Returns what is new since the last call. A count is reported again when it has grown tenfold, and at the end.
    pub fn events(&mut self, is_last: bool) -> Vec<Answer> {
        let (reason, mut events) = (self.waiting_for(), Vec::new());
        if std::mem::replace(&mut self.waiting, reason.clone()) != reason {
            events.push(Answer::Waiting { reason });
        }
        for (index, meter) in self.meters.iter().enumerate() {
            for (aside, tally) in meter.set_aside_counts() {
                let fate = match aside {
                    SetAside::Rejected => "could not be read",
                    SetAside::Failed => "could not be computed",
                    SetAside::Future => "had a time in the future, which no answer so far covers",
                    SetAside::Presumed => {
                        "came live from over 10 minutes before the store's newest, and were taken to be in it"
                    }
                    SetAside::Untimed => {
                        "came without a time that is known as one, and count as of their arrival; `--time FIELD` names it"
                    }
                    SetAside::Lacking => "came live without a field that none had had so far",
                    SetAside::Late | SetAside::PartlyLate => {
                        "came too late for an answer, which a longer `lateness` would prevent"
                    }
                    _ => continue,
                };
                let reported = self.reported.entry((index, aside)).or_default();
                if tally.count > *reported && (is_last || tally.count >= 10 * *reported) {
                    *reported = tally.count;
                    let (rows, example) = (counted(tally.count, "row"), tally.example.replace('\n', ": "));
                    let message = format!("{rows} {fate}. The first: {example}");
                    events.push(Answer::Warning { message });
                }
            }
        }
        events
    }

    /// Whether a live query that answers once can stop, since no more rows that would count are expected.
    pub fn has_all_rows(&mut self) -> bool {
        let Some((due, silence)) = self.stop else { return false };
        let repeats = self.source().count_of(SetAside::Repeated) + self.source().count_of(SetAside::Presumed);
        let (counted, now) = (self.windowed_rows() + repeats, wall_clock());
        if counted > self.counted.0 || !self.waiting.is_empty() {
            self.counted = (counted.max(self.counted.0), now);
        }
        self.waiting.is_empty() && now >= due.max(self.counted.1.saturating_add(silence))
    }

    pub fn failure(&self, ending: Result<Ending, Error>) -> Option<String> {
        let rejected = self.source().count_of(SetAside::Rejected);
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
