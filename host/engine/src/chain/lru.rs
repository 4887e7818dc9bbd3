//! A least-recently-used list of small indices, stored as a doubly linked list in a vector.
//!
//! The oldest indices can be marked as silent. They stay in the list, and are counted.

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Absent,
    Silent,
    Active,
}

#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
    /// The time of the last touch.
    touched: i64,
    state: State,
}

pub struct LruList {
    links: Vec<Link>,
    oldest: u32,
    oldest_active: u32,
    newest: u32,
    silent: usize,
}

impl Default for LruList {
    fn default() -> Self {
        LruList { links: Vec::new(), oldest: NONE, oldest_active: NONE, newest: NONE, silent: 0 }
    }
}

impl LruList {
    /// Makes `index` the newest. A `time` before the newest touch is raised to it, so that the list stays sorted.
    pub fn touch(&mut self, index: u32, time: i64) {
        let touched = self.links.get(self.newest as usize).map_or(time, |newest| newest.touched.max(time));
        if self.links.len() <= index as usize {
            self.links
                .resize(index as usize + 1, Link { older: NONE, newer: NONE, touched, state: State::Absent });
        }
        self.unlink(index);
        self.links[index as usize] = Link { older: self.newest, newer: NONE, touched, state: State::Active };
        *self.links.get_mut(self.newest as usize).map_or(&mut self.oldest, |link| &mut link.newer) = index;
        self.newest = index;
        if self.oldest_active == NONE {
            self.oldest_active = index;
        }
    }

    /// Returns each index with the time of its last touch.
    pub fn newest_first(&self) -> impl Iterator<Item = (u32, i64)> {
        let indices =
            std::iter::successors(Some(self.newest), |index| Some(self.links.get(*index as usize)?.older));
        indices.filter_map(|index| Some((index, self.links.get(index as usize)?.touched)))
    }

    /// Returns the oldest touch of an index that is not silent.
    pub fn oldest_active_touch(&self) -> Option<i64> {
        Some(self.links.get(self.oldest_active as usize)?.touched)
    }

    /// Marks one more index as silent, and returns how many are.
    pub fn silence_next(&mut self) -> usize {
        if let Some(link) = self.links.get_mut(self.oldest_active as usize) {
            (link.state, self.oldest_active, self.silent) = (State::Silent, link.newer, self.silent + 1);
        }
        self.silent
    }

    pub fn take_oldest(&mut self) -> Option<u32> {
        let oldest = Some(self.oldest).filter(|oldest| *oldest != NONE)?;
        self.unlink(oldest);
        Some(oldest)
    }

    fn unlink(&mut self, index: u32) {
        let Link { older, newer, state, .. } = self.links[index as usize];
        if state == State::Absent {
            return;
        }
        self.links[index as usize].state = State::Absent;
        self.silent -= usize::from(state == State::Silent);
        if self.oldest_active == index {
            self.oldest_active = newer;
        }
        *self.links.get_mut(older as usize).map_or(&mut self.oldest, |link| &mut link.newer) = newer;
        *self.links.get_mut(newer as usize).map_or(&mut self.newest, |link| &mut link.older) = older;
    }
}
