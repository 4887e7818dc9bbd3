//! One key's panes, oldest first. A pane holds rows that are in the same windows; a window is the first so many panes.
//!
//! With partial results the panes form a queue of two stacks, so that a window costs a few merges however many panes it
//! spans. Each of the first `folded` panes holds itself and the folded panes after it, and `sum` holds the next
//! `summed` panes. Which merges happen depends only on the key's panes, never on how its rows were batched.

use std::collections::VecDeque;
use std::ops::Index;

use contextor_model::plugin::Operation;
use serde::{Deserialize, Serialize};

use super::store::{PaneStore, PartialStore, Row, SentPanes};
use crate::error::Result;

/// The meaning of `first` and `last` depends on the kind of window.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pane {
    pub first: i64,
    pub last: i64,
    /// The time of the row that opened the pane, unless the pane was backdated.
    pub time: i64,
    handle: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Panes {
    list: VecDeque<Pane>,
    folded: u32,
    summed: u32,
    sum: Option<u32>,
    #[serde(skip)]
    sent: SentPanes,
    /// A copy of the last pane's handle, which most rows need. Reading it from `list` usually misses the processor's cache.
    #[serde(skip)]
    newest_handle: Option<u32>,
}

impl Index<usize> for Panes {
    type Output = Pane;

    fn index(&self, index: usize) -> &Pane {
        &self.list[index]
    }
}

impl Panes {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn handles(&mut self) -> impl Iterator<Item = &mut u32> {
        self.newest_handle = None;
        self.list.iter_mut().map(|pane| &mut pane.handle).chain(&mut self.sum)
    }

    pub fn get(&self, index: usize) -> Option<&Pane> {
        self.list.get(index)
    }

    /// Counts the leading panes that pass `test`. Fastest if all pass, or all but the newest.
    pub fn leading(&self, test: impl Fn(&Pane) -> bool) -> usize {
        let near_the_end = self.list.iter().rev().take(2).position(&test);
        near_the_end.map_or_else(|| self.list.partition_point(test), |skipped| self.len() - skipped)
    }

    /// Counts the leading panes that pass `test`. Fastest if few pass.
    pub fn few_leading(&self, test: impl Fn(&Pane) -> bool) -> usize {
        self.list.iter().take_while(|pane| test(pane)).count()
    }

    pub fn widen(&mut self, index: usize, first: i64, last: i64) {
        let pane = &mut self.list[index];
        (pane.first, pane.last) = (pane.first.min(first), pane.last.max(last));
    }

    pub fn backdate(&mut self, index: usize, time: i64) {
        self.list[index].time = self.list[index].time.min(time);
    }

    pub fn insert(&mut self, index: usize, first: i64, last: i64, time: i64, store: &mut PaneStore) {
        self.retract_from(index, store);
        let handle = store.create();
        if index < self.folded as usize {
            if let PaneStore::Partials(partials) = store {
                partials.merge(handle, self.list[index].handle);
            }
            self.folded += 1;
        } else if index < (self.folded + self.summed) as usize {
            self.summed += 1;
        }
        if index == self.len() {
            self.newest_handle = Some(handle);
        }
        self.list.insert(index, Pane { first, last, time, handle });
    }

    /// Adds a row to a pane. If the pane has been reported already, the row also goes into the sums that hold the pane.
    #[inline(always)]
    pub fn add(&mut self, index: usize, row: Row, store: &mut PaneStore) {
        self.retract_from(index, store);
        let handle = self.newest_handle.filter(|_| index + 1 == self.len());
        store.add(handle.unwrap_or_else(|| self.list[index].handle), row);
        if index < self.folded as usize {
            self.list.range(..index).for_each(|pane| store.add(pane.handle, row));
        } else if let Some(sum) = self.sum.filter(|_| index < (self.folded + self.summed) as usize) {
            store.add(sum, row);
        }
    }

    /// If the plugin slides this key's window, takes back the panes from `index` on, which are about to change.
    #[inline]
    fn retract_from(&mut self, index: usize, store: &mut PaneStore) {
        while index < self.sent.count as usize
            && let PaneStore::Rows(rows) = store
        {
            let newest = self.list[self.sent.count as usize - 1].handle;
            rows.retract(Operation::RetractNewest, &mut self.sent, newest);
        }
    }

    /// Merges the next pane into the pane at `index`. Only for kinds of window that have a single pane.
    pub fn join_next(&mut self, index: usize, store: &mut PaneStore) {
        if let Some(next) = self.list.remove(index + 1) {
            self.newest_handle = None;
            self.widen(index, next.first, next.last);
            self.backdate(index, next.time);
            store.absorb(self.list[index].handle, next.handle);
        }
    }

    /// Reports the first `count` panes as a window, and then drops the first `spent`. The window must reach at least as
    /// far as the window before it.
    pub fn report(&mut self, count: usize, spent: usize, store: &mut PaneStore) -> Result {
        match store {
            PaneStore::Rows(rows) if rows.slides() => {
                let entering = self.list.range(self.sent.count as usize..count).map(|pane| pane.handle);
                rows.slide(&mut self.sent, entering)?;
            }
            PaneStore::Rows(rows) => rows.enqueue(self.list.range(..count).map(|pane| pane.handle))?,
            PaneStore::Partials(partials) if self.folded + self.summed == 0 && (count, spent) == (1, 1) => {
                self.list.pop_front().inspect(|pane| partials.finish(pane.handle));
                return Ok(());
            }
            PaneStore::Partials(partials) => self.finish_copy(count, partials),
        }
        self.drop_front(spent, store);
        Ok(())
    }

    fn finish_copy(&mut self, count: usize, partials: &mut PartialStore) {
        let whole = partials.create();
        if self.folded > 0 || count == 1 && self.summed == 0 {
            partials.merge(whole, self.list[0].handle);
        }
        if count > 1 {
            for pane in self.list.range((self.folded + self.summed) as usize..count) {
                let sum = *self.sum.get_or_insert_with(|| partials.create());
                partials.merge(sum, pane.handle);
                self.summed += 1;
            }
        }
        self.sum.inspect(|sum| partials.merge(whole, *sum));
        partials.finish(whole);
    }

    pub fn drop_front(&mut self, count: usize, store: &mut PaneStore) {
        for _ in 0..count {
            if self.folded == 0
                && let (Some(sum), PaneStore::Partials(partials)) = (self.sum.take(), &mut *store)
            {
                partials.release(sum);
                self.folded = std::mem::take(&mut self.summed);
                // The first pane is about to be dropped, and needs no folding.
                for index in (2..self.folded as usize).rev() {
                    partials.merge(self.list[index - 1].handle, self.list[index].handle);
                }
            }
            if let (1.., PaneStore::Rows(rows)) = (self.sent.count, &mut *store) {
                rows.retract(Operation::RetractOldest, &mut self.sent, self.list[0].handle);
            }
            self.folded = self.folded.saturating_sub(1);
            self.list.pop_front().inspect(|pane| store.release(pane.handle));
        }
    }
}
