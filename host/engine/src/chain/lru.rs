//! A least-recently-used list of small indices, stored as a doubly linked list in a vector.

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
    /// The time of the last touch. None while the index is not in the list.
    touched: Option<i64>,
}

pub struct LruList {
    links: Vec<Link>,
    oldest: u32,
    newest: u32,
}

impl Default for LruList {
    fn default() -> Self {
        LruList { links: Vec::new(), oldest: NONE, newest: NONE }
    }
}

impl LruList {
    /// Makes `index` the newest. A `time` before the newest touch is raised to it, so that the list stays sorted.
    pub fn touch(&mut self, index: u32, time: i64) {
        let touched = self.links.get(self.newest as usize).and_then(|newest| newest.touched).max(Some(time));
        if self.links.len() <= index as usize {
            self.links.resize(index as usize + 1, Link { older: NONE, newer: NONE, touched: None });
        }
        self.unlink(index);
        self.links[index as usize] = Link { older: self.newest, newer: NONE, touched };
        *self.links.get_mut(self.newest as usize).map_or(&mut self.oldest, |link| &mut link.newer) = index;
        self.newest = index;
    }

    /// Returns each index with the time of its last touch, oldest first.
    pub fn in_order(&self) -> impl Iterator<Item = (u32, i64)> {
        let indices =
            std::iter::successors(Some(self.oldest), |index| Some(self.links.get(*index as usize)?.newer));
        indices.filter_map(|index| Some((index, self.links.get(index as usize)?.touched?)))
    }

    pub fn oldest_touch(&self) -> Option<i64> {
        self.links.get(self.oldest as usize)?.touched
    }

    pub fn take_oldest(&mut self) -> Option<u32> {
        let oldest = Some(self.oldest).filter(|oldest| *oldest != NONE)?;
        self.unlink(oldest);
        Some(oldest)
    }

    fn unlink(&mut self, index: u32) {
        let Link { older, newer, .. } = self.links[index as usize];
        if self.links[index as usize].touched.take().is_some() {
            *self.links.get_mut(older as usize).map_or(&mut self.oldest, |link| &mut link.newer) = newer;
            *self.links.get_mut(newer as usize).map_or(&mut self.newest, |link| &mut link.older) = older;
        }
    }
}
