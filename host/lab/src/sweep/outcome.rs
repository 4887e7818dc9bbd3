//! What a sweep has found, and the order of its settings.

use std::collections::BTreeMap;

use contextor_model::Problem;
use contextor_model::time::{HOUR, MILLISECOND, MINUTE, SECOND, format_duration};
use contextor_model::wording::grouped;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SweepOutcome")]
pub struct Outcome {
    pub topology: String,
    /// Those that were varied.
    pub variables: Vec<String>,
    /// What counted as a signal, in words.
    pub rule: String,
    /// How the settings are ordered, in words.
    pub ranking: String,
    /// How many of the labels lie within the data. Null without labels.
    pub incidents: Option<usize>,
    pub warnings: Vec<String>,
    pub chart: Chart,
    /// The best first, and last those that could not be run.
    pub trials: Vec<Trial>,
}

/// One setting.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    /// From 1. Null, like its counts, if it could not be run.
    pub rank: Option<usize>,
    pub vars: BTreeMap<String, String>,
    pub signals: Option<u64>,
    /// How often a key began or ceased to signal, or gave another signal than before.
    pub changes: Option<u64>,
    #[serde(flatten)]
    pub detection: Option<Detection>,
    /// Rows that were rejected, failed or came late.
    pub set_aside: u64,
    pub error: Option<String>,
    /// The steps of the chart that have a signal.
    pub marks: Vec<u16>,
}

/// How a setting's signals compare with the labels.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Detection {
    /// Twice `caught`, over that plus `missed` and `false_alarms`. 1 is perfect.
    pub score: f64,
    /// The score by the rules of the Numenta Anomaly Benchmark, if the settings are ranked by it. 100 is perfect.
    pub nab: Option<f64>,
    /// The incidents with a signal in them.
    pub caught: u64,
    pub missed: u64,
    /// The signals outside every incident.
    pub false_alarms: u64,
    /// From a caught incident's start to its first signal, on average.
    pub delay_seconds: Option<f64>,
    /// From a caught incident's start to the last change within it, on average.
    pub settling_seconds: Option<f64>,
}

/// The data, from its first row at step 0 to its last.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Chart {
    /// The reading that is drawn, if there is one.
    pub field: Option<String>,
    pub steps: u16,
    /// Times or row numbers at even distances, from the first step to the last.
    pub ticks: Vec<String>,
    pub series: Vec<Series>,
    /// Each one's first and last step.
    pub incidents: Vec<(u16, u16)>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub key: String,
    /// A step, and the least and the greatest reading in it.
    pub points: Vec<(u16, f64, f64)>,
}

/// What settings are ranked by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Score,
    Nab,
    Caught,
    FalseAlarms,
    Delay,
    Settling,
    Signals,
    Changes,
}

impl Measure {
    pub(super) fn chosen(asked: Option<Measure>, has_labels: bool) -> Result<Self, Problem> {
        match asked {
            None => Ok(if has_labels { Measure::Score } else { Measure::Changes }),
            Some(measure) if has_labels || matches!(measure, Measure::Signals | Measure::Changes) => {
                Ok(measure)
            }
            Some(_) => {
                Err(Problem::error("without labels, settings can be ranked only by `signals` or `changes`"))
            }
        }
    }

    pub(super) fn order(self) -> &'static str {
        match self {
            Measure::Score => "The best score comes first, and among equals the shortest delay.",
            Measure::Nab => "The best score by the rules of the Numenta Anomaly Benchmark comes first.",
            Measure::Caught => "The most incidents caught come first, and among equals the best score.",
            Measure::FalseAlarms => "The fewest false alarms come first, and settings with no signal last.",
            Measure::Delay => "The shortest delay comes first.",
            Measure::Settling => "The shortest settling time comes first.",
            Measure::Signals => "The fewest signals come first, and settings with none last.",
            Measure::Changes => "The fewest changes come first, and settings with no signal last.",
        }
    }

    /// Sorts the trials, the best first. Equal trials keep their order.
    pub(super) fn rank(self, mut trials: Vec<Trial>) -> Vec<Trial> {
        trials.sort_by(|one, other| {
            self.costs(one).partial_cmp(&self.costs(other)).unwrap_or(std::cmp::Ordering::Equal)
        });
        let tried = trials.iter_mut().filter(|trial| trial.error.is_none());
        tried.enumerate().for_each(|(place, trial)| trial.rank = Some(place + 1));
        trials
    }

    /// A sort key, in which less is better.
    fn costs(self, trial: &Trial) -> (bool, bool, [f64; 5]) {
        let cost = |measure| {
            let of = |read: fn(Detection) -> Option<f64>| trial.detection.and_then(read);
            let cost = match measure {
                Measure::Score => of(|it| Some(-it.score)),
                Measure::Nab => of(|it| Some(-it.nab?)),
                Measure::Caught => of(|it| Some(it.missed as f64)),
                Measure::FalseAlarms => of(|it| Some(it.false_alarms as f64)),
                Measure::Delay => of(|it| it.delay_seconds),
                Measure::Settling => of(|it| it.settling_seconds),
                Measure::Signals => trial.signals.map(|count| count as f64),
                Measure::Changes => trial.changes.map(|count| count as f64),
            };
            cost.unwrap_or(f64::MAX)
        };
        let costs = [self, Measure::Score, Measure::Delay, Measure::Changes, Measure::Signals].map(cost);
        (trial.error.is_some(), trial.signals == Some(0), costs)
    }
}

impl Outcome {
    pub fn has_nab(&self) -> bool {
        self.trials.iter().any(|trial| trial.detection.is_some_and(|it| it.nab.is_some()))
    }

    /// A table for people: a heading, and a row for each setting. A setting that could not be run has only its variables.
    pub fn table(&self) -> Vec<Vec<String>> {
        let has_set_aside = self.trials.iter().any(|trial| trial.set_aside > 0);
        let labelled = ["score", "caught", "false alarms", "delay", "settling"]
            .into_iter()
            .filter(|_| self.incidents.is_some());
        let measures = self
            .has_nab()
            .then_some("nab")
            .into_iter()
            .chain(labelled)
            .chain(["signals", "changes"])
            .chain(has_set_aside.then_some("set aside"));
        let heading = ["rank"].into_iter().chain(self.variables.iter().map(String::as_str)).chain(measures);
        let row = |trial: &Trial| {
            let mut cells = vec![trial.rank.map_or("-".into(), |rank| rank.to_string())];
            cells.extend(self.variables.iter().map(|name| trial.vars[name].clone()));
            cells.extend(trial.detection.and_then(|it| it.nab).map(|nab| format!("{nab:.1}")));
            cells.extend(trial.detection.iter().flat_map(Detection::cells));
            let set_aside = (has_set_aside && trial.error.is_none()).then_some(trial.set_aside);
            cells.extend([trial.signals, trial.changes, set_aside].into_iter().flatten().map(grouped));
            cells
        };
        [heading.map(String::from).collect()].into_iter().chain(self.trials.iter().map(row)).collect()
    }
}

impl Detection {
    fn cells(&self) -> [String; 5] {
        let duration = |seconds: Option<f64>| seconds.map_or("-".into(), rounded);
        [
            format!("{:.2}", self.score),
            format!("{} of {}", self.caught, self.caught + self.missed),
            grouped(self.false_alarms),
            duration(self.delay_seconds),
            duration(self.settling_seconds),
        ]
    }
}

fn rounded(seconds: f64) -> String {
    let duration = (seconds * SECOND as f64) as i64;
    let unit = [(HOUR, MINUTE), (MINUTE, SECOND)].into_iter().find(|(least, _)| duration >= *least);
    let unit = unit.map_or(MILLISECOND, |(_, unit)| unit);
    format_duration(duration.saturating_add(unit / 2) / unit * unit)
}
