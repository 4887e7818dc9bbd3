//! The column loops: runs a plugin's one-row logic over the contract's batches.

mod describe;
mod logic;
pub mod loops;

use std::marker::PhantomData;
use std::mem::replace;

pub use describe::describe;
pub use logic::Logic;
use loops::{Stop, Stretch, state_of};

use crate::contract::{NO_TIME, NO_TIMER, algorithm, migration, partials, timers, wire};
use crate::input::InputTable;
use crate::output::Collector;
use crate::saved::{Fittings, OldLayout, Signature, decode, encode_onto, layout_of};
use crate::{Batch, Error, Random, Result, Setup, Time, Window};

/// Past this many rows in an answer, the rest of the batch is left for the next call.
const ROWS_PER_ANSWER: usize = 1 << 15;

/// The operations of a fold.
const ADD: u8 = 0;
const MERGE: u8 = 1;
const FINISH: u8 = 2;
const DROP: u8 = 3;
const APPEND: u8 = 4;
const RETRACT_OLDEST: u8 = 5;
const RETRACT_NEWEST: u8 = 6;

/// A prepared plugin, whatever its type.
pub trait Driver {
    /// `clocks` and `arrivals` are empty unless the plugin has timers.
    fn execute(&mut self, batch: wire::Batch, clocks: &[i64], arrivals: &[i64]) -> timers::TimedAnswer;
    fn wake(&mut self, slots: &[u32], clocks: &[i64]) -> timers::TimedAnswer;
    fn fold(
        &mut self,
        rows: wire::Batch,
        steps: partials::Steps,
        windows: partials::FinishedWindows,
    ) -> wire::Answer;

    fn open(&mut self, slot: u32, seed: u64);
    fn export_slot(&self, slot: u32, bytes: &mut Vec<u8>);
    fn import_slot(&mut self, slot: u32, bytes: &[u8]) -> Result<()>;
    fn export_partial(&mut self, handle: u32, bytes: &mut Vec<u8>);
    fn import_partial(&mut self, handle: u32, bytes: &[u8]) -> Result<()>;
    fn migrate(&self, signature: &str, what: migration::Saved, states: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
}

pub struct Prepared<P: Logic<M>, M> {
    plugin: P,
    collector: Collector,
    states: Vec<P::State>,
    /// A partial that took a bad row remembers why.
    partials: Vec<Result<P::Partial, String>>,
    has_timers: bool,
    seed: Option<u64>,
    signature: Signature,
    marker: PhantomData<M>,
}

type Problems = Vec<algorithm::Problem>;

/// Runs the plugin's `setup`. The result is ready but for [`Prepared::prepare`].
pub fn set_up<P: Logic<M>, M>(
    given: algorithm::Setup,
) -> Result<(algorithm::Plan, Prepared<P, M>), Problems> {
    let problems = |errors: Vec<Error>| errors.into_iter().map(|error| *error.0).collect::<Problems>();
    let mut plugin: P =
        serde_json::from_str(&given.parameters).map_err(|error| problems(vec![error.into()]))?;
    let mut setup = Setup::new(given.inputs, given.key, P::INPUT_FAMILY, P::OUTPUT_FAMILY);
    setup.mergeable = P::MERGEABLE;
    plugin.bind(&mut setup);
    if !setup.has_problems()
        && let Err(error) = plugin.set_up(&mut setup)
    {
        setup.report(error);
    }
    let signature = Signature {
        settings: setup.state_settings(),
        state: if setup.uses_state { layout_of::<P::State>() } else { layout_of::<()>() },
        partial: if setup.mergeable { layout_of::<P::Partial>() } else { layout_of::<()>() },
    };
    let has_state = setup.uses_state && size_of::<P::State>() > 0;
    let (plan, column_orders) = setup.finish(has_state, signature.to_string()).map_err(problems)?;
    let prepared = Prepared {
        plugin,
        collector: Collector::new(&setup, column_orders),
        states: Vec::from_iter((!has_state).then(P::State::default)),
        partials: Vec::new(),
        has_timers: setup.timers,
        seed: setup.seed,
        signature,
        marker: PhantomData,
    };
    Ok((plan, prepared))
}

fn put<T>(list: &mut Vec<T>, index: u32, value: T, filler: impl FnMut() -> T) {
    if list.len() <= index as usize {
        list.resize_with(index as usize + 1, filler);
    }
    list[index as usize] = value;
}

impl<P: Logic<M>, M> Prepared<P, M> {
    pub fn prepare(&mut self) -> Result<()> {
        self.plugin.get_ready()
    }

    /// Fires the slot's timer for as long as `clock` is past it.
    #[inline(never)]
    fn advance(&mut self, item: usize, slot: u32, clock: i64) {
        while self.collector.fittings.timers[slot as usize] < clock {
            let due = replace(&mut self.collector.fittings.timers[slot as usize], NO_TIMER);
            (self.collector.fittings.clock, self.collector.fittings.firing) = (due, due);
            let state = state_of(&mut self.states, slot);
            self.collector.for_item(item, slot).handle(|out| {
                self.plugin.on_timer(state, out);
                Ok(())
            });
        }
        self.collector.fittings.firing = NO_TIME;
    }

    /// Says whether the plugin has handled all the rows at once. A single row is never offered, so a trial's run of one
    /// row a call goes through `row`.
    fn offer_batch(&mut self, tables: &[InputTable], slots: &[u32]) -> bool {
        let (manner, mut has_handled) = (self.collector.manner, false);
        if let ([table], 2..) = (tables, slots.len())
            && manner.is_simple
            && manner.carries
        {
            let (states, collector, is_handled) =
                (&mut self.states[..], &mut self.collector, &mut has_handled);
            self.plugin.on_batch(Batch { table, slots, states, collector, is_handled });
        }
        has_handled
    }

    /// Says how many it has handled. `inputs` is empty if there is one table.
    fn rows(
        &mut self,
        tables: &[InputTable],
        inputs: &[u32],
        slots: &[u32],
        (clocks, arrivals): (&[i64], &[i64]),
    ) -> usize {
        tables.iter().for_each(|table| self.plugin.on_look_ahead(table.rows()));
        if self.offer_batch(tables, slots) {
            return slots.len();
        }
        self.collector.begin_call(slots.len());
        let (most_rows, mut first) = (ROWS_PER_ANSWER.max(slots.len()), 0);
        while first < slots.len() && self.collector.emitted() <= most_rows {
            let input = inputs.get(first).copied().unwrap_or(0);
            let length = inputs.iter().skip(first).position(|other| *other != input);
            let of_input = &slots[first..length.map_or(slots.len(), |it| first + it)];
            let (table, slots) =
                (tables[input as usize].view(), &slots[..first + loops::fetch(&self.states, of_input)]);
            while first < slots.len() && self.collector.emitted() <= most_rows {
                clocks.get(first).inspect(|clock| self.advance(first, slots[first], **clock));
                // What a timer has emitted must not keep its own row out.
                let most_rows = most_rows.max(self.collector.emitted());
                let Collector { outputs, tables, columns, fittings, manner } = &mut self.collector;
                fittings.most_rows = most_rows;
                let stretch = Stretch { table, first, slots, clocks, arrivals, most_rows, manner: *manner };
                let (plugin, states) = (&self.plugin, &mut self.states);
                let stop =
                    loops::rows(plugin, states, table.columns, outputs, tables, columns, fittings, &stretch);
                first = match stop {
                    Stop::Before(item) => item,
                    Stop::Within { item, has_values } => {
                        let mut out = self.collector.for_item(item, slots[item]);
                        out.has_values = has_values;
                        out.end_item(Ok(()));
                        item + 1
                    }
                };
            }
        }
        first
    }

    fn answer(&mut self, slots: &[u32]) -> timers::TimedAnswer {
        let mut answer = self.collector.finish_call(slots.len());
        if self.has_timers {
            answer.pending =
                slots.iter().map(|slot| self.collector.fittings.timers[*slot as usize]).collect();
        }
        answer
    }

    fn partial(&mut self, handle: u32) -> &mut Result<P::Partial, String> {
        if self.partials.len() <= handle as usize {
            self.partials.resize_with(handle as usize + 1, || Ok(P::Partial::default()));
        }
        &mut self.partials[handle as usize]
    }

    fn take_partial(&mut self, handle: u32) -> Result<P::Partial, String> {
        replace(self.partial(handle), Ok(P::Partial::default()))
    }

    /// Runs a step that only a plugin with `retracts` gets.
    #[inline(never)]
    fn slide(
        &mut self,
        (operation, handle, operand): (u8, u32, usize),
        table: &InputTable,
        windows: &partials::FinishedWindows,
    ) {
        let Ok(window) = &mut self.partials[handle as usize] else { return };
        match operation {
            APPEND => self.plugin.on_append(window, table.view().row(operand)),
            RETRACT_OLDEST => self.plugin.on_retract(window, operand, 0),
            RETRACT_NEWEST => self.plugin.on_retract(window, 0, operand),
            _ => {
                let (slot, bounds) =
                    (windows.slots[operand], Time(windows.starts[operand])..Time(windows.ends[operand]));
                let state = state_of(&mut self.states, slot);
                self.collector
                    .for_item(operand, slot)
                    .handle(|out| self.plugin.on_report(state, window, bounds, out));
            }
        }
    }

    fn merge(&mut self, handle: u32, later: u32) {
        self.partial(handle.max(later));
        let Ok([partial, later]) = self.partials.get_disjoint_mut([handle as usize, later as usize]) else {
            return;
        };
        match (&mut *partial, &*later) {
            (Ok(partial), Ok(later)) => self.plugin.on_merge(partial, later),
            (Ok(_), Err(message)) => *partial = Err(message.clone()),
            (Err(_), _) => {}
        }
    }
}

impl<P: Logic<M>, M> Driver for Prepared<P, M> {
    fn execute(&mut self, batch: wire::Batch, clocks: &[i64], arrivals: &[i64]) -> timers::TimedAnswer {
        let tables = InputTable::all_of(batch.tables);
        let mut handled = batch.slots.len();
        match &batch.layout {
            wire::Layout::Windows(windows) => {
                self.collector.begin_call(batch.slots.len());
                for (index, slot) in batch.slots.iter().copied().enumerate() {
                    let (state, window) =
                        (state_of(&mut self.states, slot), Window { tables: &tables, windows, index });
                    self.collector
                        .for_item(index, slot)
                        .handle(|out| self.plugin.on_window(state, window, out));
                }
            }
            wire::Layout::Rows => handled = self.rows(&tables, &[], &batch.slots, (clocks, arrivals)),
            wire::Layout::Mixed(inputs) => {
                handled = self.rows(&tables, inputs, &batch.slots, (clocks, arrivals))
            }
        }
        let mut timed = self.answer(&batch.slots[..handled]);
        let is_unfinished = std::mem::take(&mut self.collector.fittings.is_unfinished);
        timed.answer.postponed = (batch.slots.len() - handled) as u32 + u32::from(is_unfinished);
        if let Some(main) = timed.answer.outputs.first_mut().filter(|_| is_unfinished) {
            main.causes.get_or_insert_with(|| (0..handled as u32).collect());
        }
        timed
    }

    fn wake(&mut self, slots: &[u32], clocks: &[i64]) -> timers::TimedAnswer {
        self.collector.begin_call(slots.len());
        for (item, (slot, clock)) in slots.iter().zip(clocks).enumerate() {
            self.advance(item, *slot, *clock);
        }
        self.answer(slots)
    }

    fn fold(
        &mut self,
        rows: wire::Batch,
        steps: partials::Steps,
        windows: partials::FinishedWindows,
    ) -> wire::Answer {
        let tables = InputTable::all_of(rows.tables);
        let partials::Steps { operations, handles, operands } = steps;
        handles.iter().copied().max().inspect(|last| _ = self.partial(*last));
        self.collector.begin_call(windows.slots.len());
        let mut next = 0;
        while let Some(operation) = operations.get(next) {
            let (step, handle, operand) = (next, handles[next], operands[next]);
            let index = operand as usize;
            next += 1;
            match *operation {
                ADD => {
                    next += operations[next..].iter().take_while(|operation| **operation == ADD).count();
                    let (table, adds) = (tables[0].view(), (&handles[step..next], &operands[step..next]));
                    let (partials, generators) =
                        (&mut self.partials, &mut self.collector.fittings.generators);
                    loops::adds(
                        &self.plugin,
                        partials,
                        table.columns,
                        generators,
                        (table, &rows.slots),
                        adds,
                    );
                }
                MERGE => self.merge(handle, operand),
                FINISH => {
                    let (whole, slot) = (self.take_partial(handle), windows.slots[index]);
                    let bounds = Time(windows.starts[index])..Time(windows.ends[index]);
                    let state = state_of(&mut self.states, slot);
                    self.collector
                        .for_item(index, slot)
                        .handle(|out| self.plugin.on_finish(state, whole.map_err(Error::new)?, bounds, out));
                }
                DROP => drop(self.take_partial(handle)),
                other => self.slide((other, handle, index), &tables[0], &windows),
            }
        }
        self.answer(&windows.slots).answer
    }

    fn open(&mut self, slot: u32, seed: u64) {
        put(&mut self.states, slot, P::State::default(), P::State::default);
        if self.has_timers {
            put(&mut self.collector.fittings.timers, slot, NO_TIMER, || NO_TIMER);
        }
        if let Some(own) = self.seed {
            let seed = seed ^ Random::from_seed(own).bits();
            put(&mut self.collector.fittings.generators, slot, Random::from_seed(seed), Random::default);
        }
    }

    fn export_slot(&self, slot: u32, bytes: &mut Vec<u8>) {
        let slot = slot as usize;
        let generator = self.collector.fittings.generators.get(slot).map(|random| random.0);
        let fittings: Fittings = (self.collector.fittings.timers.get(slot).copied(), generator);
        encode_onto(&(fittings, self.states.get(slot)), bytes);
    }

    fn import_slot(&mut self, slot: u32, bytes: &[u8]) -> Result<()> {
        let ((timer, generator), state): (Fittings, Option<P::State>) = decode(bytes)?;
        self.open(slot, 0);
        self.states[slot as usize] = state.unwrap_or_default();
        if let (Some(place), Some(timer)) = (self.collector.fittings.timers.get_mut(slot as usize), timer) {
            *place = timer;
        }
        if let (Some(place), Some(generator)) =
            (self.collector.fittings.generators.get_mut(slot as usize), generator)
        {
            *place = Random(generator);
        }
        Ok(())
    }

    fn export_partial(&mut self, handle: u32, bytes: &mut Vec<u8>) {
        encode_onto(self.partial(handle), bytes);
    }

    fn import_partial(&mut self, handle: u32, bytes: &[u8]) -> Result<()> {
        *self.partial(handle) = decode(bytes)?;
        Ok(())
    }

    fn migrate(&self, signature: &str, what: migration::Saved, states: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let (old, new, plugin) = (Signature::parse(signature)?, &self.signature, &self.plugin);
        let is_for_other_fields = old.settings != new.settings;
        if is_for_other_fields && !describe::<P, M>("").says("x-migrates-fields") {
            return Err(Error::new("it was saved for other fields or settings"));
        }
        match what {
            migration::Saved::Slots if old.state != new.state || is_for_other_fields => {
                let layout = OldLayout::new(&old.state, old.fields());
                states.iter().map(|saved| layout.migrate_slot(saved, |old| plugin.take_over(old))).collect()
            }
            migration::Saved::Partials if old.partial != new.partial || is_for_other_fields => {
                let layout = OldLayout::new(&old.partial, old.fields());
                states
                    .iter()
                    .map(|saved| layout.migrate_partial(saved, |old| plugin.take_over_partial(old)))
                    .collect()
            }
            _ => Ok(states),
        }
    }
}
