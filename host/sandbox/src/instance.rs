//! One instance of a plugin. Each has a wasmtime store of its own, since a trap makes the whole store unusable.

use contextor_model::memory_budget::Reservation;
use contextor_model::plugin::{
    Answer, Call, Fault, Finished, GrantedFile, Instance, Layout, Output, RandomSeed, Saved, States, Steps,
};
use contextor_model::wording::excerpt;
use wasmtime::{Store, UpdateDeadline};

use crate::call::with_batch;
use crate::contract::{algorithm, migration, partials, state, timers, wire};
use crate::host_state::HostState;
use crate::linked::LinkedComponent;
use crate::{answer, shape};

const TICKS_PER_SHORT_CALL: u64 = 2;

pub struct Exports {
    pub algorithm: algorithm::Guest,
    state: Option<state::Guest>,
    timers: Option<timers::Guest>,
    partials: Option<partials::Guest>,
    migration: Option<migration::Guest>,
}

fn exported<T>(interface: &Option<T>) -> wasmtime::Result<&T> {
    interface
        .as_ref()
        .ok_or_else(|| Fault::Malformed("it lacks an interface that its plan needs".into()).into())
}

/// An instantiated component, whose calls run under the time and memory limits.
pub struct GuestInstance {
    store: Store<HostState>,
    exports: Exports,
}

impl GuestInstance {
    pub fn new(
        linked: &LinkedComponent,
        node: String,
        files: Vec<GrantedFile>,
        reservation: Option<Reservation>,
    ) -> Result<Self, Fault> {
        let limits = linked.runtime.limits;
        let mut store = Store::new(&linked.runtime.engine, HostState::new(node, files, limits, reservation));
        store.limiter(|guest| guest);
        let on_long_call = linked.runtime.on_long_call;
        store.epoch_deadline_callback(move |mut store| {
            if std::mem::replace(&mut store.data_mut().is_in_long_call, true) {
                return Err(Fault::TimedOut { seconds: limits.seconds_per_call }.into());
            }
            on_long_call();
            Ok(UpdateDeadline::Continue(limits.ticks_per_call() - TICKS_PER_SHORT_CALL))
        });
        store.set_epoch_deadline(TICKS_PER_SHORT_CALL);
        // Limits what is copied out of the plugin, since an answer may refer to the same memory many times.
        store.set_hostcall_fuel(limits.memory_bytes());
        let mut load = || {
            let instance = linked.component.instantiate(&mut store)?;
            Ok(Exports {
                algorithm: linked.algorithm.load(&mut store, &instance)?,
                state: linked.state.as_ref().map(|found| found.load(&mut store, &instance)).transpose()?,
                timers: linked.timers.as_ref().map(|found| found.load(&mut store, &instance)).transpose()?,
                partials: linked
                    .partials
                    .as_ref()
                    .map(|found| found.load(&mut store, &instance))
                    .transpose()?,
                migration: linked
                    .migration
                    .as_ref()
                    .map(|found| found.load(&mut store, &instance))
                    .transpose()?,
            })
        };
        match load() {
            Ok(exports) => Ok(GuestInstance { store, exports }),
            Err(error) => Err(store.data_mut().explain(&error)),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.store.data().bytes_used
    }

    pub fn call<T>(
        &mut self,
        call: impl FnOnce(&Exports, &mut Store<HostState>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.store.set_epoch_deadline(TICKS_PER_SHORT_CALL);
        self.store.data_mut().is_in_long_call = false;
        self.store.data_mut().random.begin_call();
        let result = call(&self.exports, &mut self.store);
        let guest = self.store.data_mut();
        result.map_err(|error| guest.explain(&error)).inspect(|_| guest.log_what_was_printed())
    }
}

/// A prepared instance, whose answers are checked against the outputs that it declared.
pub struct SandboxedInstance {
    guest: GuestInstance,
    outputs: Vec<Output>,
}

impl SandboxedInstance {
    pub fn new(guest: GuestInstance, outputs: Vec<Output>) -> Self {
        SandboxedInstance { guest, outputs }
    }
}

fn one_each(wire::SpansResult { offsets, bytes }: wire::SpansResult, asked: usize) -> Result<States, Fault> {
    let malformed = |violation: &str| Fault::Malformed(violation.into());
    let states = States::new(offsets, bytes)
        .ok_or_else(|| malformed("its states' offsets are out of order or range"))?;
    if states.iter().len() == asked {
        Ok(states)
    } else {
        Err(malformed("it exported too much or too little"))
    }
}

fn imported(result: Result<(), String>) -> Result<(), Fault> {
    result.map_err(|message| Fault::Failed(excerpt(&message, shape::MAX_MESSAGE_LENGTH)))
}

fn lent(states: &States) -> wire::SpansParam<'_> {
    let (offsets, bytes) = states.parts();
    wire::SpansParam { offsets, bytes }
}

impl Instance for SandboxedInstance {
    fn mute(&mut self, is_muted: bool) {
        self.guest.store.data_mut().is_muted = is_muted;
    }

    fn last_random_seed(&self) -> Option<RandomSeed> {
        self.guest.store.data().random.seed()
    }

    fn reuse_random_seed(&mut self, seed: RandomSeed) {
        self.guest.store.data_mut().random.next_seed = Some(seed);
    }

    fn memory_bytes(&self) -> usize {
        self.guest.memory_bytes()
    }

    fn execute(&mut self, call: &Call) -> Result<Answer, Fault> {
        let answer = self
            .guest
            .call(|exports, store| with_batch(call, |batch| exports.algorithm.call_execute(store, batch)))?;
        let checked = answer::checked(answer, &self.outputs, call.slots.len());
        match call.layout {
            Layout::Windows { .. } => checked.and_then(|answer| answer::whole(answer, call.slots.len())),
            Layout::Rows | Layout::Mixed(_) => checked,
        }
        .map_err(Fault::Malformed)
    }

    fn open(&mut self, slots: &[u32], seeds: &[u64]) -> Result<(), Fault> {
        self.guest.call(|exports, store| exported(&exports.state)?.call_open(store, slots, seeds))
    }

    fn export_slots(&mut self, slots: &[u32]) -> Result<States, Fault> {
        one_each(
            self.guest.call(|exports, store| exported(&exports.state)?.call_export_slots(store, slots))?,
            slots.len(),
        )
    }

    fn import_slots(&mut self, slots: &[u32], states: &States) -> Result<(), Fault> {
        imported(
            self.guest.call(|exports, store| {
                exported(&exports.state)?.call_import_slots(store, slots, lent(states))
            })?,
        )
    }

    fn execute_timed(&mut self, call: &Call, clocks: &[i64], arrivals: &[i64]) -> Result<Answer, Fault> {
        let answer = self.guest.call(|exports, store| {
            with_batch(call, |batch| {
                exported(&exports.timers)?.call_execute_timed(store, batch, clocks, arrivals)
            })
        })?;
        answer::checked_timed(answer, &self.outputs, call.slots.len()).map_err(Fault::Malformed)
    }

    fn wake(&mut self, slots: &[u32], clocks: &[i64]) -> Result<Answer, Fault> {
        let answer =
            self.guest.call(|exports, store| exported(&exports.timers)?.call_wake(store, slots, clocks))?;
        answer::checked_wake(answer, &self.outputs, slots.len()).map_err(Fault::Malformed)
    }

    fn fold(&mut self, rows: &Call, steps: &Steps, windows: &Finished) -> Result<Answer, Fault> {
        let steps = partials::Steps {
            operations: &steps.operations,
            handles: &steps.handles,
            operands: &steps.operands,
        };
        let finished =
            partials::FinishedWindows { slots: windows.slots, starts: windows.starts, ends: windows.ends };
        let answer = self.guest.call(|exports, store| {
            with_batch(rows, |rows| exported(&exports.partials)?.call_fold(store, rows, steps, finished))
        })?;
        answer::checked(answer, &self.outputs, windows.slots.len())
            .and_then(|answer| answer::whole(answer, windows.slots.len()))
            .map_err(Fault::Malformed)
    }

    fn export_partials(&mut self, handles: &[u32]) -> Result<States, Fault> {
        let partials = self
            .guest
            .call(|exports, store| exported(&exports.partials)?.call_export_partials(store, handles))?;
        one_each(partials, handles.len())
    }

    fn import_partials(&mut self, handles: &[u32], partials: &States) -> Result<(), Fault> {
        imported(self.guest.call(|exports, store| {
            exported(&exports.partials)?.call_import_partials(store, handles, lent(partials))
        })?)
    }

    fn migrate(
        &mut self,
        signature: &str,
        what: Saved,
        states: &States,
    ) -> Result<Result<States, String>, Fault> {
        let what = match what {
            Saved::Slots => migration::Saved::Slots,
            Saved::Partials => migration::Saved::Partials,
        };
        let answer = self.guest.call(|exports, store| match &exports.migration {
            Some(migration) => migration.call_migrate(store, signature, what, lent(states)),
            None => Ok(Err("the plugin has no migration".into())),
        })?;
        match answer {
            Ok(migrated) => one_each(migrated, states.iter().len()).map(Ok),
            Err(reason) => Ok(Err(excerpt(&reason, shape::MAX_MESSAGE_LENGTH))),
        }
    }
}
