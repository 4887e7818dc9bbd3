//! Counts for each source, node and sink. No row leaves the main flow without being counted here.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use contextor_model::connector::{Connection, Deliveries, Link};
use contextor_model::plan::Part;
use contextor_model::time::wall_clock;
use parking_lot::Mutex;

use super::crash_budget::CrashBudget;

const NO_TIME: i64 = i64::MIN;

/// What can happen to a row or a key, other than ordinary processing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetAside {
    /// A source could not read the row.
    Rejected,
    /// A bounded source's rows were out of order, and this row was sorted with the others. It is still processed.
    Sorted,
    /// The row is older than rows that were sent before the disorder showed. It is still processed.
    Unsorted,
    /// A file's row is dated far in the future. It is still processed, but does not move the stream clock.
    Future,
    /// A live row that the source's history had too.
    Repeated,
    /// A live row from before the overlap, where the history is taken to be complete.
    Presumed,
    /// A live row has no time, and so cannot be compared with the history. It is still processed.
    Untimed,
    /// A source has a history, and this live row lacks a field that no live row has had yet. It is still processed.
    Lacking,
    /// A history with `warm_up` caused the row, so a sink did not write it.
    Withheld,
    /// A plugin or a sink could not handle the row or the window.
    Failed,
    /// The buffer on the input with this index dropped the row.
    Dropped(usize),
    /// The row is dated far ahead of its key's next rows, and waits for its turn.
    Ahead,
    /// All the row's windows had closed, or a plugin that needs rows in order has had a later row.
    Late,
    /// Some of the row's windows had closed. It counts in the others.
    PartlyLate,
    /// The row lies between windows, or outside `since` and `until`.
    Unwindowed,
    /// A key's timer made the plugin break down, so the key starts afresh.
    Restarted,
    /// A key was removed by `state_ttl`.
    Expired,
    /// A key was removed by `max_keys`.
    Evicted,
}

#[derive(Clone, Debug, Default)]
pub struct SetAsideCount {
    pub count: u64,
    /// The first such row or key, and the reason.
    pub example: String,
    /// For late rows: the `lateness` that would have kept them, if any would.
    pub lateness_needed: Option<i64>,
    /// For rejected or failed rows: the wall-clock time of the latest, and its description.
    pub latest: Option<(i64, String)>,
}

#[derive(Debug)]
pub struct Meter {
    link: Link,
    /// The connection to a source's history, until the backfill has ended.
    backfill_link: Mutex<Option<Link>>,
    rows_in: AtomicU64,
    /// The count for the main output, and then for each named output.
    rows_out: Vec<AtomicU64>,
    work_done: AtomicU64,
    chunks: AtomicU64,
    held: AtomicU64,
    queued: AtomicI64,
    plugin_nanoseconds: AtomicU64,
    /// The arrival of the rows that a live source is sending. `last_time` is the event time of its last row.
    arrival: AtomicI64,
    last_time: AtomicI64,
    task_rows: Mutex<Vec<u64>>,
    crash_budget: CrashBudget,
    set_aside_counts: Mutex<BTreeMap<SetAside, SetAsideCount>>,
}

impl Meter {
    pub(crate) fn new(name: &str, outputs: usize) -> Self {
        Meter {
            link: Link::new(name),
            backfill_link: Mutex::default(),
            rows_in: AtomicU64::new(0),
            rows_out: (0..outputs).map(|_| AtomicU64::new(0)).collect(),
            work_done: AtomicU64::new(0),
            chunks: AtomicU64::new(0),
            held: AtomicU64::new(0),
            queued: AtomicI64::new(0),
            plugin_nanoseconds: AtomicU64::new(0),
            arrival: AtomicI64::new(NO_TIME),
            last_time: AtomicI64::new(NO_TIME),
            task_rows: Mutex::default(),
            crash_budget: CrashBudget::default(),
            set_aside_counts: Mutex::default(),
        }
    }

    /// Adds up the meters of several runs of one part. The connection is the worst among those that are `running`.
    pub fn sum(part: &Part, ended: &[&Meter], running: &[&Meter]) -> Self {
        let total = Meter::new(part.name(), if let Part::Node(node) = part { node.outputs.len() } else { 1 });
        for meter in ended.iter().chain(running) {
            total.add_rows_in(meter.rows_in() as usize);
            (0..total.outputs())
                .for_each(|output| total.add_rows_out(output, meter.rows_out(output) as usize));
            total.add_plugin_time(meter.time_in_plugin());
            total.last_time.fetch_max(meter.last_time.load(Relaxed), Relaxed);
            let mut set_aside_counts = total.set_aside_counts.lock();
            for (aside, SetAsideCount { count, example, lateness_needed, latest }) in meter.set_aside_counts()
            {
                let tally = set_aside_counts
                    .entry(aside)
                    .or_insert(SetAsideCount { example, ..SetAsideCount::default() });
                tally.count += count;
                tally.lateness_needed = tally.lateness_needed.max(lateness_needed);
                tally.latest = tally.latest.take().max(latest);
            }
        }
        let mut deliveries = Deliveries::default();
        ended.iter().chain(running).for_each(|meter| deliveries.add(meter.link.deliveries()));
        total.link.set_deliveries(deliveries);
        running.iter().for_each(|meter| total.enqueue(meter.rows_queued() as usize));
        let arrivals = running.iter().map(|meter| meter.arrival.load(Relaxed));
        total.set_progress(arrivals.filter(|arrival| *arrival != NO_TIME).min(), None);
        let states = running.iter().map(|meter| meter.link.state());
        states.max_by_key(|state| *state != Connection::Up).map(|worst| total.link.change_to(worst));
        total
    }

    /// Returns the rows that were in flight when the run stopped. The next run restores them.
    pub fn rows_held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    pub(crate) fn add_rows_held(&self, rows: usize) {
        self.held.fetch_add(rows as u64, Relaxed);
    }

    /// Returns the rows that wait on the part's inputs.
    pub fn rows_queued(&self) -> u64 {
        self.queued.load(Relaxed).max(0).cast_unsigned()
    }

    /// Whether the part has no rows that it could process while the sources are quiet.
    pub(crate) fn is_idle(&self) -> bool {
        self.rows_queued() == 0 && !matches!(self.link.state(), Connection::Down(_))
    }

    pub(crate) fn enqueue(&self, rows: usize) {
        self.queued.fetch_add(rows as i64, Relaxed);
    }

    pub(crate) fn dequeue(&self, rows: usize) {
        self.queued.fetch_sub(rows as i64, Relaxed);
    }

    /// Returns the sum over the node's tasks.
    pub fn time_in_plugin(&self) -> Duration {
        Duration::from_nanos(self.plugin_nanoseconds.load(Relaxed))
    }

    pub(crate) fn add_plugin_time(&self, time: Duration) {
        self.plugin_nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Returns how long ago the rows that a live source is sending arrived.
    pub fn lag(&self) -> Duration {
        let arrival = Some(self.arrival.load(Relaxed)).filter(|arrival| *arrival != NO_TIME);
        Duration::from_nanos(arrival.map_or(0, |arrival| wall_clock() - arrival).max(0).cast_unsigned())
    }

    /// Returns the event time of a source's last row.
    pub fn last_time(&self) -> Option<i64> {
        Some(self.last_time.load(Relaxed)).filter(|time| *time != NO_TIME)
    }

    pub(crate) fn set_progress(&self, arrival: Option<i64>, time: Option<i64>) {
        self.arrival.store(arrival.unwrap_or(NO_TIME), Relaxed);
        time.inspect(|time| self.last_time.store(*time, Relaxed));
    }

    pub(crate) fn clear_lag(&self) {
        self.set_progress(None, None);
    }

    /// Returns how many rows each task has had, for a node that names a grouping.
    pub fn task_rows(&self) -> Vec<u64> {
        self.task_rows.lock().clone()
    }

    pub(crate) fn add_task_rows(&self, shares: impl ExactSizeIterator<Item = usize>) {
        let mut counts = self.task_rows.lock();
        // A swap may leave fewer tasks.
        let tasks = counts.len().max(shares.len());
        counts.resize(tasks, 0);
        counts.iter_mut().zip(shares).for_each(|(count, share)| *count += share as u64);
    }

    pub fn outputs(&self) -> usize {
        self.rows_out.len()
    }

    /// Returns how often a node's plugin has broken down on an item.
    pub fn crashes(&self) -> u64 {
        self.crash_budget.crashes()
    }

    pub(crate) fn crash_budget(&self) -> &CrashBudget {
        &self.crash_budget
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// Returns the connection to a source's history, while the source is reading it.
    pub fn history(&self) -> Option<Connection> {
        self.backfill_link.lock().as_ref().map(Link::state)
    }

    pub(crate) fn set_backfill_link(&self, link: Option<Link>) {
        *self.backfill_link.lock() = link;
    }

    /// Returns a number that changes whenever the part has done anything.
    pub(crate) fn activity(&self) -> u64 {
        self.rows_out.iter().chain([&self.rows_in, &self.chunks]).map(|count| count.load(Relaxed)).sum()
    }

    pub fn rows_in(&self) -> u64 {
        self.rows_in.load(Relaxed)
    }

    pub fn rows_out(&self, output: usize) -> u64 {
        self.rows_out.get(output).map_or(0, |rows| rows.load(Relaxed))
    }

    /// Returns how much of a source's total work is done.
    pub fn work_done(&self) -> u64 {
        self.work_done.load(Relaxed)
    }

    pub fn set_aside_counts(&self) -> BTreeMap<SetAside, SetAsideCount> {
        self.set_aside_counts.lock().clone()
    }

    pub fn count_of(&self, aside: SetAside) -> u64 {
        self.set_aside_counts().get(&aside).map_or(0, |tally| tally.count)
    }

    pub(crate) fn add_rows_in(&self, rows: usize) {
        self.rows_in.fetch_add(rows as u64, Relaxed);
    }

    pub(crate) fn add_rows_out(&self, output: usize, rows: usize) {
        self.rows_out[output].fetch_add(rows as u64, Relaxed);
    }

    pub(crate) fn add_work(&self, work: u64) {
        self.work_done.fetch_add(work, Relaxed);
        self.chunks.fetch_add(1, Relaxed);
    }

    pub(crate) fn set_aside(
        &self,
        aside: SetAside,
        count: usize,
        lateness_needed: Option<i64>,
        example: impl FnOnce() -> String,
    ) {
        if count > 0 {
            let mut set_aside_counts = self.set_aside_counts.lock();
            let (tally, is_error) = (
                set_aside_counts.entry(aside).or_default(),
                matches!(aside, SetAside::Rejected | SetAside::Failed),
            );
            if tally.count == 0 || is_error {
                let example = example();
                tally.latest = is_error.then(|| (wall_clock(), example.clone()));
                if tally.count == 0 {
                    tally.example = example;
                }
            }
            tally.count += count as u64;
            tally.lateness_needed = tally.lateness_needed.max(lateness_needed);
        }
    }
}
