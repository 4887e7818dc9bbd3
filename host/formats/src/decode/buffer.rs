//! Buffers that return to their reader when their records have been decoded, so that it need not clear new ones.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// A pool keeps no more spare buffers than this.
const MAX_SPARE: usize = 4;

type Spare = Mutex<Vec<Vec<u8>>>;

/// Dropping the pool frees its spare buffers, and those that are in use no longer return.
#[derive(Default)]
pub struct BufferPool(Arc<Spare>);

impl BufferPool {
    /// Returns a buffer that still holds what it was last filled with.
    pub fn take(&self) -> Option<Vec<u8>> {
        self.0.lock().pop()
    }

    pub fn lend(&self, bytes: Vec<u8>) -> Buffer {
        Buffer { bytes, pool: Arc::downgrade(&self.0) }
    }
}

#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    pool: Weak<Spare>,
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Buffer { bytes, pool: Weak::new() }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let mut spare = pool.lock();
        if spare.len() < MAX_SPARE {
            spare.push(std::mem::take(&mut self.bytes));
        }
    }
}
