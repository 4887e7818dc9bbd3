//! A guarded plugin's states: opening, exporting, importing and migrating them. A fault here is final.

use contextor_model::plugin::{Fault, Instance, Saved, States};

use super::Guard;
use super::replay_log::STATES_PER_CALL;
use crate::error::{Error, Flow};

/// A partial result, or why it is spoiled.
pub type Partial = Result<Vec<u8>, String>;

impl Guard {
    pub fn open(&mut self, slots: &[u32], seeds: &[u64]) -> Flow {
        self.must(|instance| instance.open(slots, seeds))?;
        self.record.note_randomness(&*self.instance);
        self.record.note_open(slots, seeds);
        if self.node.shape.timers {
            self.seeds.extend(slots.iter().copied().zip(seeds.iter().copied()));
        }
        Ok(())
    }

    pub fn export_slots(&mut self, slots: &[u32]) -> Flow<Vec<Vec<u8>>> {
        self.export(slots, |instance, slots| instance.export_slots(slots))
    }

    pub fn export_partials(&mut self, handles: &[u32]) -> Flow<Vec<Partial>> {
        let partials = self.export(handles, |instance, handles| instance.export_partials(handles))?;
        let unless_spoiled = |(handle, partial)| self.spoiled.0.get(handle).cloned().map_or(Ok(partial), Err);
        Ok(handles.iter().zip(partials).map(unless_spoiled).collect())
    }

    /// The slots are open. `signature` is the one that the states were saved under.
    pub fn import_slots(&mut self, signature: &str, states: &[(u32, &Vec<u8>)]) -> Flow {
        self.import(signature, Saved::Slots, states)
    }

    pub fn import_partials(&mut self, signature: &str, partials: &[(u32, &Partial)]) -> Flow {
        let spoiled = partials.iter().filter_map(|(handle, it)| Some((*handle, it.as_ref().err()?.clone())));
        self.spoiled.0.extend(spoiled);
        let sound = partials.iter().filter_map(|(handle, it)| Some((*handle, it.as_ref().ok()?)));
        self.import(signature, Saved::Partials, &sound.collect::<Vec<_>>())
    }

    /// From another instance of the same node, into handles that are empty.
    pub fn receive_partials(&mut self, handles: Vec<u32>, partials: Vec<Partial>) -> Flow {
        let mut sound: (Vec<u32>, Vec<Vec<u8>>) = Default::default();
        for (handle, partial) in handles.into_iter().zip(partials) {
            match partial {
                Ok(partial) => sound.extend([(handle, partial)]),
                Err(reason) => _ = self.spoiled.0.insert(handle, reason),
            }
        }
        if !sound.0.is_empty() {
            let partials: States = sound.1.into_iter().collect();
            self.must(|instance| instance.import_partials(&sound.0, &partials))?;
            self.record.note_received(sound.0, partials);
        }
        Ok(())
    }

    fn export(
        &mut self,
        numbers: &[u32],
        call: impl Fn(&mut dyn Instance, &[u32]) -> Result<States, Fault>,
    ) -> Flow<Vec<Vec<u8>>> {
        let mut states = Vec::with_capacity(numbers.len());
        for numbers in numbers.chunks(STATES_PER_CALL) {
            states.extend(self.must(|instance| call(instance, numbers))?.iter().map(Vec::from));
        }
        Ok(states)
    }

    fn import(&mut self, signature: &str, what: Saved, states: &[(u32, &Vec<u8>)]) -> Flow {
        let node = self.node.clone();
        let unfit = |reason: String| Error::Unfit([(node.name.clone(), reason)].into());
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
            let (imported, handles) = match what {
                Saved::Slots => (self.instance.import_slots(&numbers, &states), &[][..]),
                Saved::Partials => (self.instance.import_partials(&numbers, &states), &numbers[..]),
            };
            imported.map_err(|fault| match fault {
                Fault::Failed(reason) => unfit(format!("its plugin cannot read its state: {reason}")),
                other => Error::plugin(&node, other),
            })?;
            self.record.note_import(handles);
        }
        Ok(())
    }
}
