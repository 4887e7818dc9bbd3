//! Snapshots and restores each key's open windows.

use serde::{Deserialize, Serialize};

use super::store::PaneContent;
use super::{KeyState, WindowOperator};
use crate::data::Key;
use crate::error::Result;
use crate::operator::{PluginRunner, RecoverableInstance};

#[derive(Serialize, Deserialize)]
pub struct WindowsSnapshot {
    pub panes: PanesSnapshot,
    /// The key's [`super::watermark::KeyWatermark::lag`].
    pub lag: i64,
}

#[derive(Serialize, Deserialize)]
pub struct PanesSnapshot {
    state: KeyState,
    /// The content behind each of the panes' handles, which mean nothing outside the task that gave them out.
    contents: Vec<PaneContent>,
}

impl WindowsSnapshot {
    /// For windows that close after a number of rows: the key's rows so far.
    pub fn rows(&self) -> i64 {
        self.panes.state.windows.rows
    }
}

impl WindowOperator {
    /// Must be called between work items.
    pub fn snapshot(
        &self,
        instance: &mut RecoverableInstance,
        slots: &[u32],
    ) -> Result<Vec<WindowsSnapshot>> {
        let mut state: Vec<KeyState> = slots.iter().map(|slot| self.state[*slot as usize].clone()).collect();
        let handles = state.iter_mut().flat_map(|state| state.windows.panes.handles()).map(|handle| *handle);
        let mut contents = self.store.export(instance, &handles.collect::<Vec<_>>())?.into_iter();
        let with_contents = |mut state: KeyState| {
            let contents = contents.by_ref().take(state.windows.panes.handles().count()).collect();
            WindowsSnapshot { lag: state.key_watermark.lag, panes: PanesSnapshot { state, contents } }
        };
        Ok(state.into_iter().map(with_contents).collect())
    }

    pub fn restore(
        &mut self,
        runner: &mut PluginRunner,
        (signature, now): (&str, i64),
        opened: Vec<(u32, Key)>,
        saved: &[(u32, &WindowsSnapshot)],
    ) -> Result {
        self.open(&runner.node, opened, now)?;
        let mut contents = Vec::new();
        for (slot, WindowsSnapshot { panes: saved, lag }) in saved {
            let mut state = saved.state.clone();
            state.key_watermark.lag = *lag;
            for (handle, content) in state.windows.panes.handles().zip(&saved.contents) {
                *handle = self.store.create();
                contents.push((*handle, content));
            }
            self.state[*slot as usize] = state;
            self.schedule_next(*slot, i64::MIN);
        }
        self.store.import(&mut runner.instance, signature, &contents)
    }
}
