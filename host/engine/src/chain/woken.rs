//! The keys that the stream clock has changed since the last checkpoint. The router sees only changes by rows.

use crate::operator::{ActiveKey, LastSeen, RemovedKey};

/// A stored key keeps what the router last said of it, since that is saved with its state.
#[derive(Clone, Copy)]
enum Slot {
    /// The slot is vacant, or the router will list its key as new.
    Unstored,
    Stored(Option<LastSeen>),
    Woken(Option<LastSeen>),
}

#[derive(Default)]
pub struct WokenKeys {
    slots: Vec<Slot>,
    woken: Vec<u32>,
}

impl WokenKeys {
    pub fn note_stored(&mut self, slot: u32, last_seen: Option<LastSeen>) {
        self.slots.resize(self.slots.len().max(slot as usize + 1), Slot::Unstored);
        self.slots[slot as usize] = Slot::Stored(last_seen);
    }

    pub fn note_removed(&mut self, removed: &[RemovedKey]) {
        for removed in removed {
            self.slots.get_mut(removed.slot as usize).into_iter().for_each(|slot| *slot = Slot::Unstored);
        }
    }

    pub fn note_woken(&mut self, slots: impl Iterator<Item = u32>) {
        for slot in slots {
            if let Some(&Slot::Stored(last_seen)) = self.slots.get(slot as usize) {
                self.slots[slot as usize] = Slot::Woken(last_seen);
                self.woken.push(slot);
            }
        }
    }

    /// Adds the woken keys to those that the router has listed for a checkpoint.
    pub fn add_to<'a>(&mut self, keys: &mut Vec<ActiveKey>, key_of: impl Fn(u32) -> &'a [u8]) {
        keys.iter().for_each(|key| self.note_stored(key.slot, key.last_seen));
        for slot in std::mem::take(&mut self.woken) {
            if let Slot::Woken(last_seen) = self.slots[slot as usize] {
                self.note_stored(slot, last_seen);
                keys.push(ActiveKey { slot, key: key_of(slot).into(), last_seen });
            }
        }
    }
}
