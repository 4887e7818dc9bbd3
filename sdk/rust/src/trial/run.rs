//! Plays the host's part for one key.

use super::Outcome;
use super::json::{origin_of, rows_of, table_of, time_of};
use crate::__private::Erased;
use crate::Json;
use crate::contract::{NO_TIME, algorithm, migration, partials, wire};
use crate::driver::Driver;
use crate::saved::Signature;

pub struct Run {
    plugin: Erased,
    setup: algorithm::Setup,
    plan: algorithm::Plan,
    driver: Box<dyn Driver>,
    /// One row a call, and a fresh instance after each.
    interrupted: bool,
    pub outcome: Outcome,
}

impl Run {
    pub fn start(plugin: Erased, setup: algorithm::Setup, interrupted: bool, is_live: bool) -> Run {
        let mut plan =
            (plugin.plan)(setup.clone()).unwrap_or_else(|problems| panic!("`setup` refused: {problems:?}"));
        plan.timers &= is_live || !(plugin.describe)("").says("x-live-timers");
        let mut driver = prepare(plugin, &setup);
        driver.open(0, 0);
        Run { plugin, setup, plan, driver, interrupted, outcome: Outcome::default() }
    }

    pub fn resume(&mut self, layout: String, saved: Vec<u8>) {
        let imported = Signature::parse(&self.plan.state_signature).and_then(|own| {
            let old = Signature { state: layout, ..own }.to_string();
            let migrated = self.driver.migrate(&old, migration::Saved::Slots, vec![saved])?;
            self.driver.import_slot(0, &migrated[0])
        });
        imported.unwrap_or_else(|reason| panic!("the state was refused: {reason}"));
    }

    pub fn rows(&mut self, rows: &[Json], until: i64) {
        let mut clock = NO_TIME;
        for rows in rows.chunks(if self.interrupted { 1 } else { usize::MAX }) {
            let mut clocks = Vec::new();
            for row in rows.iter().filter(|_| self.plan.timers) {
                clock = clock.max(time_of(row));
                clocks.push(clock);
            }
            let mut first = 0;
            while first < rows.len() {
                let (rest, clocks) = (&rows[first..], clocks.get(first..).unwrap_or_default());
                let answer = self.driver.execute(self.batch(rest), clocks, clocks).answer;
                first = rows.len() - answer.postponed as usize;
                self.settle(answer, rest);
            }
        }
        if self.plan.timers {
            let answer = self.driver.wake(&[0], &[clock.max(until).saturating_add(1)]).answer;
            self.settle(answer, &[Json::Null]);
        }
    }

    pub fn window(&mut self, rows: &[Json]) {
        let starts = vec![rows.iter().map(time_of).min().unwrap_or(0)];
        let ends = vec![rows.iter().map(time_of).max().unwrap_or(0)];
        let answer = if self.plan.mergeable {
            self.fold(rows, partials::FinishedWindows { slots: vec![0], starts, ends })
        } else {
            let tables: Vec<_> = (0..self.plan.reads.len())
                .map(|table| {
                    self.table(table, rows.iter().filter(|row| self.table_for(row) == table).collect())
                })
                .collect();
            let whole =
                |table: &wire::Table| wire::Ranges { firsts: vec![0], ends: vec![table.times.len() as u32] };
            let ranges = tables.iter().map(whole).collect();
            let layout = wire::Layout::Windows(wire::Windows { starts, ends, ranges });
            self.driver.execute(wire::Batch { slots: vec![0], tables, layout }, &[], &[]).answer
        };
        self.settle(answer, &[Json::Null]);
    }

    /// Adds each half of the rows to a partial of its own, then merges and finishes them.
    fn fold(&mut self, rows: &[Json], window: partials::FinishedWindows) -> wire::Answer {
        let count = rows.len() as u32;
        let adds = partials::Steps {
            operations: vec![0; rows.len()],
            handles: (0..count).map(|row| u32::from(row >= count / 2)).collect(),
            operands: (0..count).collect(),
        };
        let none = partials::FinishedWindows { slots: Vec::new(), starts: Vec::new(), ends: Vec::new() };
        self.driver.fold(self.batch(rows), adds, none);
        self.interrupt();
        let finish =
            partials::Steps { operations: vec![1, 2, 3], handles: vec![0, 0, 1], operands: vec![1, 0, 0] };
        self.driver.fold(self.batch(&[]), finish, window)
    }

    fn table_for(&self, row: &Json) -> usize {
        let separate = &self.setup.inputs[..self.plan.reads.len()];
        separate.iter().position(|input| input.name == origin_of(row)).unwrap_or(0)
    }

    fn table(&self, table: usize, rows: Vec<&Json>) -> wire::Table {
        table_of(&rows, &self.setup.inputs[table].fields, &self.plan.reads[table])
    }

    fn batch(&self, rows: &[Json]) -> wire::Batch {
        let tables: Vec<_> =
            (0..self.plan.reads.len()).map(|table| self.table(table, rows.iter().collect())).collect();
        let layout = match tables.len() {
            1 => wire::Layout::Rows,
            _ => wire::Layout::Mixed(rows.iter().map(|row| self.table_for(row) as u32).collect()),
        };
        wire::Batch { slots: vec![0; rows.len()], tables, layout }
    }

    fn settle(&mut self, answer: wire::Answer, items: &[Json]) {
        self.outcome.errors.extend(answer.failures.into_iter().map(|failure| failure.message));
        for (output, emitted) in self.plan.outputs.iter().zip(answer.outputs) {
            let rows = rows_of(output, emitted, items, &self.setup.inputs[0].fields);
            match output.name.as_str() {
                "" => self.outcome.rows.extend(rows),
                name => self.outcome.outputs.entry(name.into()).or_default().extend(rows),
            }
        }
        if self.plan.scope != algorithm::Scope::Stateless {
            self.interrupt();
        }
    }

    fn interrupt(&mut self) {
        if !self.interrupted {
            return;
        }
        let mut fresh = prepare(self.plugin, &self.setup);
        let mut saved = Vec::new();
        self.driver.export_slot(0, &mut saved);
        fresh.import_slot(0, &saved).expect("the state must import");
        for handle in 0..2 {
            saved.clear();
            self.driver.export_partial(handle, &mut saved);
            fresh.import_partial(handle, &saved).expect("the partial must import");
        }
        self.driver = fresh;
    }
}

fn prepare(plugin: Erased, setup: &algorithm::Setup) -> Box<dyn Driver> {
    (plugin.prepare)(setup.clone()).unwrap_or_else(|message| panic!("`prepare` failed: {message}"))
}
