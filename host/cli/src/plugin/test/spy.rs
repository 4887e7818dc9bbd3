//! Wraps the plugin, so that a test learns of a fault even if the engine survives it.

use std::sync::Arc;

use contextor_model::plugin::{
    Answer, Call, Description, Fault, Finished, Instance, Objection, Plugin, RandomSeed, Saved, Setup, Shape,
    States, Steps,
};
use parking_lot::{Mutex, MutexGuard};

/// The first fault, and how many states were imported.
#[derive(Default)]
pub struct SpyLog(Mutex<(Option<Fault>, u64)>);

impl SpyLog {
    fn lock(&self) -> MutexGuard<'_, (Option<Fault>, u64)> {
        self.0.lock()
    }

    pub fn take(&self) -> (Option<Fault>, u64) {
        std::mem::take(&mut self.lock())
    }

    fn record<T>(&self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.inspect_err(|fault| {
            self.lock().0.get_or_insert_with(|| fault.clone());
        })
    }
}

pub struct Spy<T> {
    inner: T,
    log: Arc<SpyLog>,
}

impl<T> Spy<T> {
    pub fn new(inner: T, log: &Arc<SpyLog>) -> Self {
        Spy { inner, log: log.clone() }
    }
}

impl Plugin for Spy<Arc<dyn Plugin>> {
    fn description(&self) -> &Description {
        self.inner.description()
    }

    fn transform_fields(&self, setup: &Setup) -> Result<Result<Shape, Vec<Objection>>, Fault> {
        self.log.record(self.inner.transform_fields(setup))
    }

    fn prepare(&self, setup: &Setup, shape: &Shape) -> Result<Box<dyn Instance>, Fault> {
        let instance = self.log.record(self.inner.prepare(setup, shape))?;
        Ok(Box::new(Spy::new(instance, &self.log)))
    }
}

impl Instance for Spy<Box<dyn Instance>> {
    fn mute(&mut self, is_muted: bool) {
        self.inner.mute(is_muted);
    }

    fn last_random_seed(&self) -> Option<RandomSeed> {
        self.inner.last_random_seed()
    }

    fn reuse_random_seed(&mut self, seed: RandomSeed) {
        self.inner.reuse_random_seed(seed);
    }

    fn memory_bytes(&self) -> usize {
        self.inner.memory_bytes()
    }

    fn execute(&mut self, call: &Call<'_>) -> Result<Answer, Fault> {
        self.log.record(self.inner.execute(call))
    }

    fn open(&mut self, slots: &[u32], seeds: &[u64]) -> Result<(), Fault> {
        self.log.record(self.inner.open(slots, seeds))
    }

    fn export_slots(&mut self, slots: &[u32]) -> Result<States, Fault> {
        self.log.record(self.inner.export_slots(slots))
    }

    fn import_slots(&mut self, slots: &[u32], states: &States) -> Result<(), Fault> {
        self.log.lock().1 += slots.len() as u64;
        self.log.record(self.inner.import_slots(slots, states))
    }

    fn execute_timed(&mut self, call: &Call<'_>, clocks: &[i64], arrivals: &[i64]) -> Result<Answer, Fault> {
        self.log.record(self.inner.execute_timed(call, clocks, arrivals))
    }

    fn wake(&mut self, slots: &[u32], clocks: &[i64]) -> Result<Answer, Fault> {
        self.log.record(self.inner.wake(slots, clocks))
    }

    fn fold(&mut self, rows: &Call<'_>, steps: &Steps, windows: &Finished<'_>) -> Result<Answer, Fault> {
        self.log.record(self.inner.fold(rows, steps, windows))
    }

    fn export_partials(&mut self, handles: &[u32]) -> Result<States, Fault> {
        self.log.record(self.inner.export_partials(handles))
    }

    fn import_partials(&mut self, handles: &[u32], partials: &States) -> Result<(), Fault> {
        self.log.lock().1 += handles.len() as u64;
        self.log.record(self.inner.import_partials(handles, partials))
    }

    fn migrate(
        &mut self,
        signature: &str,
        what: Saved,
        states: &States,
    ) -> Result<Result<States, String>, Fault> {
        self.log.record(self.inner.migrate(signature, what, states))
    }
}
