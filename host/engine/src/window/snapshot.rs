//! One key's open windows, in a checkpoint.

use serde::{Deserialize, Serialize};

use super::store::Content;
use super::{Keyed, Windower};
use crate::data::key::Key;
use crate::error::Flow;
use crate::operator::Operator;
use crate::operator::containment::Guard;

#[derive(Serialize, Deserialize)]
pub struct SavedWindows {
    pub panes: SavedPanes,
    /// As [`super::clock::KeyClock::lag`].
    pub lag: i64,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPanes {
    keyed: Keyed,
    /// For each of its panes' handles, which mean nothing outside the task that gave them.
    contents: Vec<Content>,
}

impl Windower {
    /// To be called between works.
    pub fn save(&self, guard: &mut Guard, slots: &[u32]) -> Flow<Vec<SavedWindows>> {
        let mut keyed: Vec<Keyed> = slots.iter().map(|slot| self.keyed[*slot as usize].clone()).collect();
        let handles = keyed.iter_mut().flat_map(|keyed| keyed.windows.panes.handles()).map(|handle| *handle);
        let mut contents = self.store.export(guard, &handles.collect::<Vec<_>>())?.into_iter();
        let with_contents = |mut keyed: Keyed| {
            let contents = contents.by_ref().take(keyed.windows.panes.handles().count()).collect();
            SavedWindows { lag: keyed.clock.lag, panes: SavedPanes { keyed, contents } }
        };
        Ok(keyed.into_iter().map(with_contents).collect())
    }

    pub fn restore(
        &mut self,
        operator: &mut Operator,
        (signature, now): (&str, i64),
        opened: Vec<(u32, Key)>,
        saved: &[(u32, &SavedWindows)],
    ) -> Flow {
        self.open(&operator.node, opened, now)?;
        let mut contents = Vec::new();
        for (slot, SavedWindows { panes: saved, lag }) in saved {
            let mut keyed = saved.keyed.clone();
            keyed.clock.lag = *lag;
            for (handle, content) in keyed.windows.panes.handles().zip(&saved.contents) {
                *handle = self.store.create();
                contents.push((*handle, content));
            }
            self.keyed[*slot as usize] = keyed;
            self.settle(*slot, i64::MIN);
        }
        self.store.import(&mut operator.guard, signature, &contents)
    }
}
