//! Opens, exports, imports and migrates a plugin's states. A fault in these calls is not recovered from.

use contextor_model::plugin::{Fault, Instance, Saved, States};

use super::RecoverableInstance;
use super::replay_log::STATES_PER_CALL;
use crate::error::{Error, Result};

/// A partial result, or the reason why it is poisoned.
pub type Partial = Result<Vec<u8>, String>;

impl RecoverableInstance {
    pub fn open(&mut self, slots: &[u32], seeds: &[u64]) -> Result {
        self.call_or_fail(|instance| instance.open(slots, seeds))?;
        self.replay_log.record_random_seed(&*self.instance);
        self.replay_log.record_open(slots, seeds);
        if self.node.shape.timers {
            self.seeds.extend(slots.iter().copied().zip(seeds.iter().copied()));
        }
        Ok(())
    }

    pub fn export_slots(&mut self, slots: &[u32]) -> Result<Vec<Vec<u8>>> {
        if !self.replay_log.is_covered_by(slots.len()) {
            return self.export(slots, |instance, slots| instance.export_slots(slots));
        }
        // One export then serves both, and the log's own does not hold up some later row.
        self.refresh()?;
        Ok(slots.iter().map(|slot| self.replay_log.exported_slot(*slot).into()).collect())
    }

    pub fn export_partials(&mut self, handles: &[u32]) -> Result<Vec<Partial>> {
        let partials = self.export(handles, |instance, handles| instance.export_partials(handles))?;
        let unless_poisoned =
            |(handle, partial)| self.poisoned.0.get(handle).cloned().map_or(Ok(partial), Err);
        Ok(handles.iter().zip(partials).map(unless_poisoned).collect())
    }

    /// The slots must be open. `signature` is the state signature that the states were saved under.
    pub fn import_slots(&mut self, signature: &str, states: &[(u32, &Vec<u8>)]) -> Result {
        self.import(signature, Saved::Slots, states)
    }

    pub fn import_partials(&mut self, signature: &str, partials: &[(u32, &Partial)]) -> Result {
        let poisoned = partials.iter().filter_map(|(handle, it)| Some((*handle, it.as_ref().err()?.clone())));
        self.poisoned.0.extend(poisoned);
        let valid = partials.iter().filter_map(|(handle, it)| Some((*handle, it.as_ref().ok()?)));
        self.import(signature, Saved::Partials, &valid.collect::<Vec<_>>())
    }

    /// Imports partial results from another instance of the same node, into handles that are empty.
    pub fn receive_partials(&mut self, handles: Vec<u32>, partials: Vec<Partial>) -> Result {
        let mut valid: (Vec<u32>, Vec<Vec<u8>>) = Default::default();
        for (handle, partial) in handles.into_iter().zip(partials) {
            match partial {
                Ok(partial) => valid.extend([(handle, partial)]),
                Err(reason) => _ = self.poisoned.0.insert(handle, reason),
            }
        }
        if !valid.0.is_empty() {
            let partials: States = valid.1.into_iter().collect();
            self.call_or_fail(|instance| instance.import_partials(&valid.0, &partials))?;
            self.replay_log.record_received(valid.0, partials);
        }
        Ok(())
    }

    fn export(
        &mut self,
        numbers: &[u32],
        call: impl Fn(&mut dyn Instance, &[u32]) -> Result<States, Fault>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut states = Vec::with_capacity(numbers.len());
        for numbers in numbers.chunks(STATES_PER_CALL) {
            states.extend(self.call_or_fail(|instance| call(instance, numbers))?.iter().map(Vec::from));
        }
        Ok(states)
    }

    fn import(&mut self, signature: &str, what: Saved, states: &[(u32, &Vec<u8>)]) -> Result {
        let node = self.node.clone();
        let unfit = |reason: String| Error::unfit(&node.name, reason);
        for states in states.chunks(STATES_PER_CALL) {
            let numbers: Vec<u32> = states.iter().map(|(number, _)| *number).collect();
            let mut states: States = states.iter().map(|(_, state)| state).collect();
            if signature != node.shape.state_signature {
                let migrated = self
                    .instance
                    .migrate(signature, what, &states)
                    .unwrap_or_else(|fault| Err(fault.to_string()));
                states = migrated.map_err(|reason| {
                    unfit(format!("its plugin now keeps another kind of state: {reason}"))
                })?;
            }
            let imported = match what {
                Saved::Slots => self.instance.import_slots(&numbers, &states),
                Saved::Partials => self.instance.import_partials(&numbers, &states),
            };
            imported.map_err(|fault| match fault {
                Fault::Failed(reason) => unfit(format!("its plugin cannot read its state: {reason}")),
                other => Error::plugin(&node, other),
            })?;
            self.replay_log.record_import(what, &numbers);
        }
        Ok(())
    }
}
