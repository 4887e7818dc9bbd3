//! Works out in what order a node gets its rows, and whether it needs a reorder buffer.

use contextor_model::plan::StreamId;
use contextor_model::plugin::{Description, Output, ROW_FAMILY, Shape, keyword};
use contextor_model::time::parse_duration;
use contextor_model::timing::{Reordering, TimeOrder, Timing};
use contextor_model::window::{ALL_LATENESS, Carry, Window, WindowAssigner};
use contextor_model::{Kind, Problem, index_of};

use super::graph::DeclaredPart;
use super::inputs::unknown_field;
use super::node::{ConfiguredPlugin, NodeSettings};
use super::semantics::{NEEDS_ORDER, TIME_WEIGHTED, applies};
use super::{Planner, window_fit};

/// The keyword on the parameter that limits how long a time-weighted plugin's values hold.
const MAX_GAP: &str = "x-max-gap";

/// The order of a node's rows, and how the node deals with disorder.
pub struct NodeTiming {
    pub timing: Timing,
    pub reordering: Option<Reordering>,
    pub has_late_rows: bool,
}

impl Planner<'_> {
    pub(super) fn timing_of(&self, inputs: &[StreamId]) -> Timing {
        let timings = || inputs.iter().map(|input| self.plan.streams[*input].timing);
        Timing {
            live: timings().any(|timing| timing.live),
            ends: timings().all(|timing| timing.ends),
            by_arrival: timings().all(|timing| timing.by_arrival),
            has_event_time: timings().any(|timing| timing.has_event_time),
            is_retimed: timings().any(|timing| timing.is_retimed),
            is_piped: timings().any(|timing| timing.is_piped),
            delay: timings().map(|timing| timing.delay).max().unwrap_or(0),
            order: timings().map(|timing| timing.order).max().unwrap_or(TimeOrder::Sorted),
        }
    }

    /// Returns the timing of a node's rows after its own `key` and `time` are applied.
    pub(super) fn timing_within(&self, settings: &NodeSettings) -> Timing {
        let mut timing = self.timing_of(&settings.inputs);
        let loses_key_fields =
            |input: &StreamId| self.plan.streams[*input].key.iter().any(|it| !settings.key.contains(it));
        // Windows that carry no values keep a watermark for each input.
        let unites =
            settings.inputs.len() > 1 && settings.window.as_ref().is_none_or(|window| window.carry.is_some());
        if settings.time.is_some() {
            timing = Timing {
                by_arrival: false,
                has_event_time: true,
                is_retimed: true,
                order: TimeOrder::Mixed,
                ..timing
            };
        } else if timing.order == TimeOrder::PerKey
            && (unites || settings.inputs.iter().any(loses_key_fields))
        {
            timing.order = TimeOrder::Mixed;
        }
        with_order(timing, timing.order)
    }

    /// Checks a node's `time`: every input must have that field, with the type `time`.
    pub(super) fn check_new_time(
        &mut self,
        part: &DeclaredPart,
        inputs: &[StreamId],
        name: &str,
    ) -> Option<()> {
        let problem = inputs.iter().map(|input| &self.plan.streams[*input]).find_map(|stream| {
            let table = &stream.tables[0];
            match index_of(&table.fields, name).map(|position| table.fields[position].kind) {
                _ if !stream.is_rows() => Some(
                    Problem::error(format!(
                        "`{}` is a stream of windows, whose time cannot change",
                        stream.name
                    ))
                    .cure("Set `time` before the window, or on a node after this one."),
                ),
                Some(Kind::Time) => None,
                Some(kind) => Some(
                    Problem::error(format!("field `{name}` is {kind}, so it cannot be the event time"))
                        .cure("Make a time of it first, with `compute`."),
                ),
                None => {
                    Some(unknown_field(&format!("`{}` takes its time from", part.name()), name, &[table]))
                }
            }
        });
        problem.map_or(Some(()), |problem| self.refuse(part, problem.at(["time"])))
    }

    /// Rows in processing time cannot be lined up with rows in event time, unless all are live.
    pub(super) fn check_same_clock(&mut self, part: &DeclaredPart, settings: &NodeSettings, shape: &Shape) {
        let streams = || settings.inputs.iter().map(|input| &self.plan.streams[*input]);
        let find = |is_timed: bool| streams().find(|stream| stream.timing.has_event_time == is_timed);
        let (Some(timed), Some(untimed), None) = (find(true), find(false), &settings.time) else { return };
        let has_window = settings
            .window
            .as_ref()
            .is_some_and(|window| !matches!(window.assigner, WindowAssigner::Count { .. }));
        let (name, mixed) =
            (part.name(), format!("`{}` has a `time` and `{}` has none", timed.name, untimed.name));
        let problem = match (has_window, timed.timing.live, untimed.timing.live) {
            (true, true, true) => Problem::warning(format!(
                "{mixed}, so `{name}` joins them only while the devices' clocks are right"
            )),
            (true, ..) => {
                Problem::error(format!("{mixed}, so their rows would never share a window of `{name}`"))
            }
            (false, false, false) if shape.timers && shape.reads.len() > 1 => Problem::warning(format!(
                "{mixed}, so `{name}` gets the rows of one only after those of the other"
            )),
            (false, ..) => return,
        };
        let cure = format!("Give the source of `{}` a `time`.", untimed.name);
        self.report(part, problem.cure(cure).at(["from"]));
    }

    /// Decides on the node's reorder buffer. May move the window's `lateness` to that buffer.
    pub(super) fn node_timing(
        &mut self,
        part: &DeclaredPart,
        configured: &ConfiguredPlugin,
        shape: &Shape,
        settings: &mut NodeSettings,
    ) -> NodeTiming {
        let (description, mut timing) = (configured.plugin.description(), self.timing_within(settings));
        let takes_rows = settings.window.is_none() && description.input_family == ROW_FAMILY;
        if settings.lateness.is_some() && !takes_rows {
            let problem = Problem::error(format!(
                "`{}` takes windows, so `lateness` belongs to the window",
                part.name()
            ));
            self.report(
                part,
                problem.cure("Move it into the `window` that cuts these rows.").at(["lateness"]),
            );
        } else if settings.lateness.is_some() && timing.by_arrival {
            let warning = Problem::warning("`lateness` has no effect: these rows go by their arrival");
            self.report(part, warning.cure("Name the source's time field with `time`.").at(["lateness"]));
        } else if settings.lateness == Some(ALL_LATENESS) && !timing.ends {
            let warning = Problem::warning(
                "`lateness: all` holds every row until the stream ends, and this one does not",
            );
            self.report(part, warning.cure("Give it a duration, such as `5m`.").at(["lateness"]));
        }
        let carries = settings.window.as_ref().is_some_and(|window| window.carry.is_some());
        if let Some(function) = applies(TIME_WEIGHTED, configured).filter(|_| !carries) {
            let problem = Problem::error(format!(
                "{function} is weighted by time, and needs a window of its own with regular bounds"
            ));
            let cure = "Give this node a `window` with a `size` or `since`, and any `slide` or `every` as a duration.";
            self.report(part, problem.cure(cure).at(["window"]));
        }
        let needs_order = settings.lateness.is_some()
            || applies(NEEDS_ORDER, configured).is_some()
            || shape.timers && timing.has_row_clock();
        let is_strict = carries || takes_rows && needs_order;
        let has_late_rows = is_strict || settings.window.is_some();
        let is_as_arrived = timing.order == TimeOrder::AsArrived;
        let may_have_outliers = is_as_arrived || timing.is_piped && timing.order == TimeOrder::Sorted;
        let reordering = match &mut settings.window {
            _ if timing.by_arrival => None,
            window if is_strict => {
                let lateness = match window {
                    Some(window) if window.punctual && timing.order == TimeOrder::Sorted => 0,
                    Some(window) if window.punctual => window.lateness,
                    Some(window) => std::mem::take(&mut window.lateness),
                    None => settings.lateness.unwrap_or(default_lateness(timing)),
                };
                Some(Reordering {
                    lateness,
                    is_strict,
                    holds_outliers: may_have_outliers || settings.inputs.len() > 1 && !timing.has_row_clock(),
                    allows_for_batches: timing.live
                        && (carries || shape.timers && description.says(keyword::LIVE_TIMERS)),
                })
            }
            Some(window) if may_have_outliers && closes_by_its_rows_times(window) => {
                Some(Reordering { lateness: 0, is_strict, holds_outliers: true, allows_for_batches: false })
            }
            _ => None,
        };
        if takes_rows
            && reordering.is_some()
            && is_as_arrived
            && settings.lateness.is_none()
            && self.shares_watermark(&settings.inputs, &settings.key)
        {
            self.report(part, window_fit::shared_watermark().at(["from"]));
        }
        if let Some(Reordering { lateness, .. }) = reordering {
            timing.is_retimed |= lateness == ALL_LATENESS;
            timing.delay = timing.delay.saturating_add(lateness);
        }
        NodeTiming { timing, reordering, has_late_rows }
    }
}

/// Sets the order. On a stream that does not end, a node cannot wait for all rows, and takes them as they arrive.
fn with_order(timing: Timing, order: TimeOrder) -> Timing {
    Timing { order: if timing.ends { order } else { order.min(TimeOrder::AsArrived) }, ..timing }
}

pub fn default_lateness(timing: Timing) -> i64 {
    if timing.order == TimeOrder::Mixed { ALL_LATENESS } else { 0 }
}

fn closes_by_its_rows_times(window: &Window) -> bool {
    !window.punctual
        && window.lateness != ALL_LATENESS
        && !matches!(window.assigner, WindowAssigner::Count { .. })
}

/// Returns how windows carry a key's last value, if the plugin is time-weighted and the windows have regular bounds.
pub fn carry(configured: &ConfiguredPlugin, cut: &WindowAssigner) -> Option<Carry> {
    applies(TIME_WEIGHTED, configured)
        .filter(|_| matches!(cut, WindowAssigner::Time { .. } | WindowAssigner::Landmark { .. }))?;
    let properties = configured.plugin.description().parameters["properties"].as_object();
    let max_gap = properties.into_iter().flatten().find(|(_, property)| property[MAX_GAP] == true).and_then(
        |(name, property)| {
            parse_duration(configured.parameters.get(name).or(property.get("default"))?.as_str()?).ok()
        },
    );
    Some(Carry { max_gap })
}

/// Returns the timing of one of a node's outputs.
pub fn of_output(
    output: &Output,
    description: &Description,
    window: Option<&Window>,
    node: &NodeTiming,
) -> Timing {
    let mut timing = node.timing;
    timing.delay = window.map_or(timing.delay, |window| window_fit::delay(window, timing));
    timing.by_arrival &= !output.stands_alone && !output.windowed;
    let overlap = |window: &Window| {
        !matches!(window.assigner, WindowAssigner::Time { size, slide, .. } if size <= slide)
            && !matches!(window.assigner, WindowAssigner::Session { .. })
    };
    let keeps_times = description.input_family != ROW_FAMILY && description.says(keyword::KEEPS_TIMES);
    let holds_back = output.stands_alone || node.reordering.is_some_and(|it| it.lateness > 0);
    let order = match timing.order {
        _ if keeps_times && window.is_none_or(overlap) => TimeOrder::Mixed,
        TimeOrder::Sorted if !holds_back => TimeOrder::Sorted,
        TimeOrder::Sorted => TimeOrder::PerKey,
        _ if node.has_late_rows && !node.timing.by_arrival => TimeOrder::PerKey,
        order => order,
    };
    with_order(timing, order)
}

/// Returns the timing of a node's `.late`.
pub fn of_late_rows(node: &NodeTiming) -> Timing {
    with_order(node.timing, TimeOrder::Mixed)
}
