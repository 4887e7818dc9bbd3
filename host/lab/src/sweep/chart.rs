//! One pass over the sources alone, for how far the data reaches and what it looks like.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use contextor_engine::{RunContext, RunOptions, ThreadPools};
use contextor_model::plan::{Part, Plan, SourcePlan};
use contextor_model::time::{DAY, MINUTE, SECOND, timestamp};
use contextor_model::wording::grouped;
use contextor_model::{Field, Kind};

use super::labels::Incidents;
use super::nab::RowTimes;
use super::outcome::{Chart, Series};
use super::rows_set_aside;
use crate::dry_run::dry_run;
use crate::observer::{ObservedRows, Observer, observe};

const STEPS: u16 = 800;
const TICKS: i64 = 5;

/// Before the axis is known, readings are gathered in so many buckets at most.
const MAX_BUCKETS: usize = 8192;

/// Further keys share one series.
const MAX_SERIES: usize = 6;
const OTHER_KEYS: &str = "the other keys";

/// Times, or row numbers where rows have none.
#[derive(Clone, Copy)]
pub struct Axis {
    pub is_timed: bool,
    pub first: i64,
    pub last: i64,
}

impl Axis {
    pub fn position_of_row(&self, rows: &ObservedRows, row: usize) -> i64 {
        if self.is_timed { rows.times()[row] } else { rows.row_number(row) }
    }

    pub fn step_of(&self, place: i64) -> u16 {
        let into = place.clamp(self.first, self.last).abs_diff(self.first);
        (into as f64 / self.last.abs_diff(self.first).max(1) as f64 * f64::from(STEPS - 1)).round() as u16
    }

    fn tick(&self, number: i64) -> String {
        let length = i128::from(self.last) - i128::from(self.first);
        let place = (i128::from(self.first) + length * i128::from(number) / i128::from(TICKS - 1)) as i64;
        let format = match length {
            _ if !self.is_timed => return format!("row {}", grouped(place.unsigned_abs() + 1)),
            long if long > (20 * DAY).into() => "%Y-%m-%d",
            long if long > (20 * MINUTE).into() => "%Y-%m-%d %H:%M",
            long if long > (20 * SECOND).into() => "%H:%M:%S",
            _ => "%H:%M:%S%.3f",
        };
        timestamp(place).strftime(format).to_string()
    }
}

type Buckets<Position> = BTreeMap<Position, (f64, f64)>;

fn widen<Position: Ord>(buckets: &mut Buckets<Position>, place: Position, (least, most): (f64, f64)) {
    buckets.entry(place).and_modify(|it| *it = (it.0.min(least), it.1.max(most))).or_insert((least, most));
}

/// The range and the readings of one source.
#[derive(Clone)]
struct SourceProfile {
    axis: Axis,
    field: Option<usize>,
    /// Positions on the axis that differ only in this many low bits share a bucket.
    shift: u32,
    series: Vec<(String, Buckets<i64>)>,
    /// The keys that are looked for, and have not come yet.
    absent: HashSet<String>,
    /// Whether the source has the signals' key.
    has_key: bool,
    times: Option<RowTimes>,
}

impl Observer for SourceProfile {
    fn observe_rows(&mut self, rows: &ObservedRows) {
        let mut key = String::new();
        for row in 0..rows.len() {
            let place = self.axis.position_of_row(rows, row);
            (self.axis.first, self.axis.last) = (self.axis.first.min(place), self.axis.last.max(place));
            rows.spell_key(row, &mut key);
            self.absent.remove(&key);
            if let Some(times) = &mut self.times {
                times.add(if self.has_key { &key } else { "" }, place);
            }
            let Some(value) = self.field.and_then(|field| rows.cell(field, row).number()) else { continue };
            let known = self.series.iter().take(MAX_SERIES).position(|(name, _)| *name == key);
            let at = known.unwrap_or(self.series.len().min(MAX_SERIES));
            if at == self.series.len() {
                self.series
                    .push((if at < MAX_SERIES { key.clone() } else { OTHER_KEYS.into() }, Buckets::new()));
            }
            widen(&mut self.series[at].1, place >> self.shift, (value, value));
            while self.series[at].1.len() > MAX_BUCKETS {
                self.coarsen();
            }
        }
    }
}

impl SourceProfile {
    fn coarsen(&mut self) {
        self.shift += 1;
        for (_, buckets) in &mut self.series {
            std::mem::take(buckets).into_iter().for_each(|(place, range)| widen(buckets, place >> 1, range));
        }
    }
}

pub struct DataProfile {
    pub axis: Axis,
    pub absent_keys: HashSet<String>,
    /// Empty unless they were asked for.
    pub times: Arc<RowTimes>,
    /// The field that is drawn.
    drawn: Option<(String, SourceProfile)>,
}

pub fn is_timed(plan: &Plan) -> bool {
    plan.sources().all(|(_, source)| source.time.is_some() || source.source.info().is_live)
}

impl DataProfile {
    /// Reads the sources once. Also looks for the `wanted` values of `key`, if the sources have that key.
    pub async fn of(
        mut plan: Plan,
        (key, wanted): (&[Field], HashSet<String>),
        keeps_times: bool,
        context: Arc<dyn RunContext>,
        options: RunOptions,
        pools: &ThreadPools,
    ) -> Result<Self, String> {
        let sources: Vec<_> = plan.sources().map(|(_, source)| source.clone()).collect();
        let drawn = sources
            .iter()
            .enumerate()
            .find_map(|(number, source)| Some((number, reading_of(&plan, source)?)));
        let unseen = Axis { is_timed: is_timed(&plan), first: i64::MAX, last: i64::MIN };
        let has_key = sources.iter().all(|source| plan.streams[source.output].key == key);
        let wanted = if has_key { wanted } else { HashSet::new() };
        plan.parts.retain(|part| matches!(part, Part::Source(_)));
        let profile = |(number, source): (usize, &Arc<SourcePlan>)| {
            let field = drawn.filter(|(chosen, _)| *chosen == number).map(|(_, field)| field);
            observe(
                &mut plan,
                vec![source.output],
                SourceProfile {
                    axis: unseen,
                    field,
                    shift: 0,
                    series: Vec::new(),
                    absent: wanted.clone(),
                    has_key,
                    times: keeps_times.then(RowTimes::default),
                },
            )
        };
        let profiles: Vec<_> = sources.iter().enumerate().map(profile).collect();
        rows_set_aside(&dry_run(plan, context, options, pools).await.map_err(|error| error.to_string())?)?;

        let wider = |all: Axis, own: Axis| Axis {
            first: all.first.min(own.first),
            last: all.last.max(own.last),
            ..all
        };
        let axis = profiles.iter().map(|profile| profile.get().axis).fold(unseen, wider);
        if axis.first > axis.last {
            return Err("the sources gave no rows".into());
        }
        let times =
            Arc::new(RowTimes::merged(profiles.iter().filter_map(|profile| profile.get().times.take())));
        let drawn = drawn.map(|(number, field)| {
            (sources[number].source.info().fields[field].name.clone(), profiles[number].get().clone())
        });
        let is_absent = |key: &String| profiles.iter().all(|profile| profile.get().absent.contains(key));
        Ok(DataProfile { axis, absent_keys: wanted.into_iter().filter(is_absent).collect(), times, drawn })
    }

    pub fn chart(&self, incidents: Option<&Incidents>) -> Chart {
        let series =
            self.drawn.iter().flat_map(|(_, profile)| profile.series.iter().map(|it| (it, profile.shift)));
        let series = series.map(|((key, buckets), shift)| {
            let mut steps = Buckets::new();
            buckets
                .iter()
                .for_each(|(place, range)| widen(&mut steps, self.axis.step_of(place << shift), *range));
            Series {
                key: key.clone(),
                points: steps.into_iter().map(|(step, (least, most))| (step, least, most)).collect(),
            }
        });
        let incidents = incidents.iter().flat_map(|incidents| incidents.all());
        Chart {
            field: self.drawn.as_ref().map(|(field, _)| field.clone()),
            steps: STEPS,
            ticks: (0..TICKS).map(|number| self.axis.tick(number)).collect(),
            series: series.collect(),
            incidents: incidents.map(|it| (self.axis.step_of(it.start), self.axis.step_of(it.end))).collect(),
        }
    }
}

/// Picks the field to draw: the first number that a node reads, or else the first that is no part of the key.
fn reading_of(plan: &Plan, source: &SourcePlan) -> Option<usize> {
    let fields = source.source.info().fields.as_slice();
    let numbers = || {
        (0..fields.len())
            .filter(|at| matches!(fields[*at].kind, Kind::Float | Kind::Int) && !source.key.contains(at))
    };
    let nodes =
        plan.parts.iter().filter_map(|part| if let Part::Node(node) = part { Some(node) } else { None });
    let mut read =
        nodes.flat_map(|node| node.columns_read().flatten().filter_map(|at| node.row_fields().nth(at)));
    read.find_map(|field| numbers().find(|at| fields[*at] == *field)).or(numbers().next())
}
