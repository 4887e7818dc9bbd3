//! Sends a store source's rows to the engine, each chunk with the offset after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_model::connector::{Chunk, Feed, Link};

use super::Row;
use super::binding::ColumnBinding;
use super::saved_offset::SavedOffset;
use super::scan_offset::ScanOffset;

pub struct ChunkSender {
    feed: Feed,
    subject: String,
    /// How many rows have been sent.
    pub rows: u64,
    /// For how long the engine has had no room for them, in total.
    pub waited: Duration,
    /// How many responses have broken off since the last progress.
    pub interruptions: u32,
}

impl ChunkSender {
    pub fn new(feed: Feed, subject: String) -> Self {
        ChunkSender { feed, subject, rows: 0, waited: Duration::ZERO, interruptions: 0 }
    }

    pub fn link(&self) -> &Link {
        self.feed.link()
    }

    pub async fn send_rows(&mut self, binding: &Arc<ColumnBinding>, rows: Vec<Row>, offset: &ScanOffset) {
        if !rows.is_empty() {
            self.send(binding.chunk(rows), SavedOffset::Ordered(offset.clone())).await;
        }
    }

    pub async fn send(&mut self, chunk: Chunk, place: SavedOffset) {
        (self.interruptions, self.rows) = (0, self.rows + chunk.work);
        let began = Instant::now();
        // When the run stops, the reader cancels this future.
        if self.feed.send(chunk.up_to(place.offset(&self.subject))).await.is_err() {
            std::future::pending().await
        }
        self.waited += began.elapsed();
    }
}
