//! Holds every kind of window to a naive model, which keeps every window's rows and knows nothing of panes.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::harness::Folder;

/// All times are seconds into one day.
const DAY: &str = "1970-01-01T";

#[derive(Clone, Debug)]
enum Kind {
    Time { size: i64, slide: i64 },
    Count { count: usize, slide: usize },
    TimeByRows { size: i64, slide: usize },
    CountByTime { count: usize, slide: i64 },
    Gap { gap: i64 },
    Landmark { since: Option<i64>, until: Option<i64>, every: i64 },
}

#[derive(Clone, Debug)]
struct Window {
    kind: Kind,
    lateness: Option<i64>,
    right: bool,
}

#[derive(Clone, Copy, Debug)]
struct Row {
    number: i64,
    time: i64,
}

#[derive(Debug, Default, PartialEq)]
struct Results {
    /// Start, end, and the rows' numbers.
    windows: Vec<(i64, i64, Vec<i64>)>,
    late: Vec<i64>,
}

impl Results {
    fn report(&mut self, start: i64, end: i64, rows: impl IntoIterator<Item = Row>) {
        let mut rows: Vec<Row> = rows.into_iter().collect();
        rows.sort_by_key(|row| (row.time, row.number));
        self.windows.push((start, end, rows.iter().map(|row| row.number).collect()));
    }
}

fn moment(seconds: i64) -> String {
    format!("{DAY}{:02}:{:02}:{:02}Z", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn seconds(moment: &Value) -> i64 {
    moment.as_str().unwrap()[DAY.len()..19]
        .split(':')
        .fold(0, |sum, part| sum * 60 + part.parse::<i64>().unwrap())
}

impl Window {
    fn yaml(&self) -> String {
        let (lateness, side) = (
            self.lateness.map_or("all".into(), |seconds| format!("{seconds}s")),
            ["left", "right"][usize::from(self.right)],
        );
        let timing = format!("lateness: {lateness}, closed: {side}");
        match self.kind {
            Kind::Time { size, slide } => format!("size: {size}s, slide: {slide}s, {timing}"),
            Kind::Count { count, slide } => format!("count: {count}, slide: {slide}"),
            Kind::TimeByRows { size, slide } => format!("size: {size}s, slide: {slide}"),
            Kind::CountByTime { count, slide } => format!("count: {count}, slide: {slide}s, {timing}"),
            Kind::Gap { gap } => format!("gap: {gap}s, {timing}"),
            Kind::Landmark { since, until, every } => {
                let until = until.map(|until| format!("until: {}, ", moment(until))).unwrap_or_default();
                format!("since: {}, {until}every: {every}s, {timing}", since.map_or("start".into(), moment))
            }
        }
    }

    fn holds(&self, start: i64, end: i64, time: i64) -> bool {
        if self.right { start < time && time <= end } else { start <= time && time < end }
    }

    /// Whether a window with this end has closed, after these rows.
    fn has_closed(&self, end: i64, before: &[Row]) -> bool {
        let clock = before.iter().map(|row| row.time).max();
        clock
            .zip(self.lateness)
            .is_some_and(|(clock, lateness)| clock - lateness >= end + i64::from(self.right))
    }

    /// The end of the period of this length that holds a time.
    fn period_end(&self, length: i64, time: i64) -> i64 {
        (0..).map(|period| period * length).find(|end| self.holds(end - length, *end, time)).unwrap()
    }

    fn model(&self, rows: &[Row]) -> Results {
        let mut results = Results::default();
        let arrivals = || rows.iter().enumerate().map(|(index, row)| (*row, &rows[..index]));
        match self.kind {
            Kind::Time { size, slide } => {
                let mut windows: BTreeMap<i64, Vec<Row>> = BTreeMap::new();
                for (row, before) in arrivals() {
                    let ends = (0..=row.time + size)
                        .filter(|end| (if self.right { *end } else { end - size }) % slide == 0);
                    let ends: Vec<i64> = ends.filter(|end| self.holds(end - size, *end, row.time)).collect();
                    let open: Vec<&i64> = ends.iter().filter(|end| !self.has_closed(**end, before)).collect();
                    results.late.extend((open.is_empty() && !ends.is_empty()).then_some(row.number));
                    open.into_iter().for_each(|end| windows.entry(*end).or_default().push(row));
                }
                windows.into_iter().for_each(|(end, rows)| results.report(end - size, end, rows));
            }
            Kind::Count { count, slide } => {
                for end in (slide..rows.len() + slide).step_by(slide) {
                    let held = rows.get(end.saturating_sub(count)..end.min(rows.len())).unwrap_or_default();
                    if let (Some(first), Some(last)) = (held.first(), held.last()) {
                        results.windows.push((
                            first.time,
                            last.time,
                            held.iter().map(|row| row.number).collect(),
                        ));
                    }
                }
            }
            Kind::TimeByRows { size, slide } => {
                let is_late =
                    |(row, before): &(Row, &[Row])| before.iter().any(|other| other.time - size >= row.time);
                results.late = arrivals().filter(is_late).map(|(row, _)| row.number).collect();
                let kept: Vec<Row> =
                    arrivals().filter(|arrival| !is_late(arrival)).map(|(row, _)| row).collect();
                for end in (slide..kept.len() + slide).step_by(slide) {
                    let so_far = &kept[..end.min(kept.len())];
                    let latest = so_far.iter().map(|row| row.time).max().unwrap();
                    results.report(
                        latest - size,
                        latest,
                        so_far.iter().copied().filter(|row| row.time > latest - size),
                    );
                }
            }
            Kind::CountByTime { count, slide } => {
                let is_late =
                    |(row, before): &(Row, &[Row])| self.has_closed(self.period_end(slide, row.time), before);
                results.late = arrivals().filter(is_late).map(|(row, _)| row.number).collect();
                let mut kept: Vec<Row> =
                    arrivals().filter(|arrival| !is_late(arrival)).map(|(row, _)| row).collect();
                kept.sort_by_key(|row| row.time);
                let ends: BTreeMap<i64, usize> = kept
                    .iter()
                    .zip(1..)
                    .map(|(row, rows)| (self.period_end(slide, row.time), rows))
                    .collect();
                for (end, so_far) in ends {
                    let held = &kept[so_far.saturating_sub(count)..so_far];
                    results.report(held[0].time, end, held.iter().copied());
                }
            }
            Kind::Gap { gap } => {
                let sessions = |kept: &[Row]| {
                    let mut kept = kept.to_vec();
                    kept.sort_by_key(|row| row.time);
                    let sessions = kept.chunk_by(|a, b| b.time - a.time < gap + i64::from(self.right));
                    sessions
                        .map(|rows| (rows[0].time, rows[rows.len() - 1].time + gap, rows.to_vec()))
                        .collect::<Vec<_>>()
                };
                let mut kept = Vec::new();
                for (row, before) in arrivals() {
                    let closed =
                        sessions(&kept).into_iter().filter(|(_, end, _)| self.has_closed(*end, before));
                    let is_overtaken =
                        closed.into_iter().any(|(_, end, _)| row.time < end + i64::from(self.right));
                    let with_it = sessions(&[&kept[..], &[row]].concat());
                    let (_, own_end, _) = with_it
                        .iter()
                        .find(|(.., rows)| rows.iter().any(|other| other.number == row.number))
                        .unwrap();
                    if is_overtaken || self.has_closed(*own_end, before) {
                        results.late.push(row.number)
                    } else {
                        kept.push(row)
                    }
                }
                sessions(&kept).into_iter().for_each(|(start, end, rows)| results.report(start, end, rows));
            }
            Kind::Landmark { since, until, every } => {
                let mut joined: Vec<(i64, Row)> = Vec::new();
                let mut inside = arrivals()
                    .filter(|(row, _)| self.holds(since.unwrap_or(-1), until.unwrap_or(i64::MAX), row.time))
                    .peekable();
                for (row, before) in &mut inside {
                    let ends = (self.period_end(every, row.time)..4000)
                        .step_by(every as usize)
                        .map(|end| end.min(until.unwrap_or(end)));
                    match ends.into_iter().find(|end| !self.has_closed(*end, before)) {
                        Some(end) => joined.push((end, row)),
                        None => results.late.push(row.number),
                    }
                }
                for end in joined.iter().map(|(end, _)| *end).collect::<std::collections::BTreeSet<_>>() {
                    let held = || joined.iter().filter(|(first, _)| *first <= end).map(|(_, row)| *row);
                    results.report(since.unwrap_or(held().map(|row| row.time).min().unwrap()), end, held());
                }
            }
        }
        results
    }
}

/// One of each kind.
fn windows() -> impl Strategy<Value = Vec<Window>> {
    let (length, rows) = (|| 1..25i64, || 1..7usize);
    let bounds = (prop::option::of(100..150i64), prop::option::of(150..400i64));
    let kinds = [
        length().prop_map(|size| Kind::Time { size, slide: size }).boxed(),
        (1..40i64, 1..9i64).prop_map(|(size, slide)| Kind::Time { size, slide }).boxed(),
        (rows(), rows()).prop_map(|(count, slide)| Kind::Count { count, slide }).boxed(),
        (length(), rows()).prop_map(|(size, slide)| Kind::TimeByRows { size, slide }).boxed(),
        (rows(), length()).prop_map(|(count, slide)| Kind::CountByTime { count, slide }).boxed(),
        length().prop_map(|gap| Kind::Gap { gap }).boxed(),
        (bounds, length()).prop_map(|((since, until), every)| Kind::Landmark { since, until, every }).boxed(),
    ];
    let lateness = || prop_oneof![3 => Just(Some(0)), 4 => (1..20i64).prop_map(Some), 1 => Just(None)];
    Vec::from(kinds.map(|kind| {
        (kind, lateness(), any::<bool>()).prop_map(|(kind, lateness, right)| Window { kind, lateness, right })
    }))
}

/// Keys and rows, with ties, gaps and disorder.
fn rows() -> impl Strategy<Value = Vec<(u8, Row)>> {
    let step = prop_oneof![8 => Just(0i64), 16 => 1..4i64, 1 => 20..60i64];
    let delay = prop_oneof![3 => Just(0i64), 1 => 1..30i64];
    prop::collection::vec((0..3u8, step, delay), 0..120).prop_map(|steps| {
        let mut time = 100;
        let row = |((key, step, delay), number)| {
            time += step;
            (key, Row { number, time: time - delay })
        };
        steps.into_iter().zip(0..).map(row).collect()
    })
}

fn observed(folder: &Folder, node: &str, key: u8) -> Results {
    let of_key = |file: String| folder.json_lines(&file).into_iter().filter(|row| row["key"] == key);
    let window = |row: Value| {
        (
            seconds(&row["window_start"]),
            seconds(&row["window_end"]),
            serde_json::from_str(row["held"].as_str().unwrap()).unwrap(),
        )
    };
    let late = of_key(format!("{node}-late.jsonl")).map(|row| row["number"].as_i64().unwrap());
    Results { windows: of_key(format!("{node}.jsonl")).map(window).collect(), late: late.collect() }
}

#[test]
fn every_kind_of_window_agrees_with_the_model() {
    let folder = Folder::new();
    folder.install(&["trace"]);
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 400,
        ..Config::default()
    };
    let ways = (prop_oneof![1..10usize, 10..200usize], 1..4usize, 0..2usize, 20..200usize);
    let checked = TestRunner::new(config).run(&(windows(), rows(), ways), |(windows, rows, (batch, tasks, memory, move_every))| {
        let nodes = || windows.iter().enumerate().flat_map(|(index, window)| [true, false].map(|mergeable| (format!("w{index}-{mergeable}"), window, mergeable)));
        let mut yaml = "sources: { rows: { file: rows.csv, fields: { key: int, number: int, at: time }, key: key, time: at, order: file } }\nnodes:\n".to_owned();
        for (node, window, mergeable) in nodes() {
            yaml += &format!("  {node}: {{ from: rows, window: {{ {} }}, use: trace, with: {{ field: number, mergeable: {mergeable} }} }}\n", window.yaml());
        }
        yaml += "sinks:\n";
        for (node, ..) in nodes() {
            yaml += &format!("  {node}-out: {{ from: {node}, file: {node}.jsonl }}\n  {node}-late: {{ from: {node}.late, file: {node}-late.jsonl }}\n");
        }
        let csv: String = rows.iter().map(|(key, row)| format!("{key},{},{}\n", row.number, moment(row.time))).collect();
        folder.write("topology.yaml", yaml).write("rows.csv", format!("key,number,at\n{csv}"));
        let options = format!("--plugins extra --batch-rows {batch} --window-memory {memory} --move-state-every {move_every}");
        let options: Vec<&str> = options.split(' ').collect();
        if move_every % 3 == 0 && rows.len() > 1 {
            folder.in_legs(&[&["run", "topology.yaml"], &options[..]].concat(), &[rows.len() / 2]);
        } else {
            folder.run(&[&options[..], &["--parallelism", &tasks.to_string()]].concat()).succeeded();
        }

        for ((node, window, mergeable), key) in nodes().flat_map(|node| (0..3).map(move |key| (node.clone(), key))) {
            let own: Vec<Row> = rows.iter().filter(|(other, _)| *other == key).map(|(_, row)| *row).collect();
            let mut expected = window.model(&own);
            if mergeable {
                expected.windows.iter_mut().for_each(|(.., rows)| rows.sort_unstable());
            }
            prop_assert_eq!(observed(&folder, &node, key), expected, "{} with key {}: {}", node, key, window.yaml());
        }
        Ok(())
    });
    checked.unwrap_or_else(|error| panic!("{error}"));
}
