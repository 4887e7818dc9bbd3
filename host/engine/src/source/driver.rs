//! Decodes a source's chunks on the worker pool, several at once, and sends them on in order, with barriers
//! between them.

use std::collections::VecDeque;

use contextor_model::connector::{Bookmark, Chunk, Decoded, Recovery};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::clock::Arrival;
use super::listener::Heard;
use super::pacing::Pacing;
use super::stamper::Stamper;
use crate::batch::Batch;
use crate::checkpoint::{Keeper, Piece, SavedSource};
use crate::edge::{Outlets, Signal};
use crate::error::{Flow, Halt};
use crate::order::{Stamp, stamp_of};
use crate::run::{Options, Stopper};

/// What was heard, with its chunks on their way to being rows.
pub enum Pending {
    Rows {
        task: JoinHandle<Vec<Decoded>>,
        work: u64,
        bookmark: Option<Bookmark>,
        arrival: Arrival,
    },
    Tick(Arrival),
    End(Option<Arrival>),
    /// The listener has failed, and has said why.
    Unplugged,
}

pub struct Driver {
    pub stamper: Stamper,
    /// The rows' and the rejects'.
    pub outlets: Outlets,
    pub keeper: Keeper,
    pub pacing: Pacing,
    pub stopper: Stopper,
    pub options: Options,
    pub decoders: usize,
    /// What a checkpoint would say now.
    pub place: SavedSource,
}

impl Driver {
    pub async fn run(mut self, mut heard: mpsc::Receiver<Heard>) -> Flow {
        let (mut pending, mut stop) = (VecDeque::new(), self.stopper.watch());
        let stop_after = self.options.stop_after.map(|rows| self.place.sent.saturating_add(rows));
        self.send([None, None], self.stamper.through()).await?;
        loop {
            if self.keeper.is_asked() {
                self.cut(Signal::Barrier, self.stamper.through()).await?;
            }
            let has_ended = matches!(pending.back(), Some(Pending::End(_) | Pending::Unplugged));
            let is_ahead = !*stop.borrow_and_update() && self.pacing.is_ahead();
            let (next, decoded) = tokio::select! {
                biased;
                word = heard.recv(), if !has_ended && pending.len() < self.decoders => {
                    pending.push_back(start_decoding(word));
                    continue;
                }
                Some(first) = first_of(&mut pending), if !is_ahead => first?,
                asked = self.keeper.asked() => {
                    asked?;
                    continue;
                }
                () = self.pacing.moved(), if is_ahead => continue,
                _ = stop.changed(), if is_ahead => continue,
            };
            match next {
                Pending::Rows { work, bookmark, arrival, .. } => {
                    for decoded in decoded {
                        let rows = self.stamper.stamp(decoded, arrival)?;
                        if let Some(through) = self.send_in_pieces(rows, stop_after).await? {
                            self.stopper.stop();
                            return self.cut(Signal::Stop, through).await;
                        }
                    }
                    self.stamper.meter.worked(work);
                    let (clock, count) = (self.stamper.clock.saved(), self.stamper.count());
                    self.place = SavedSource { bookmark, clock, count, sent: self.place.sent };
                }
                Pending::Tick(arrival) => {
                    self.stamper.clock.reach(arrival);
                    self.place.clock = self.stamper.clock.saved();
                    self.send([None, None], self.stamper.through()).await?;
                }
                Pending::End(arrival) => return self.finish(arrival).await,
                Pending::Unplugged => return Err(Halt::Unplugged),
            }
        }
    }

    /// Stopping is not ending, where there is a state to go on from.
    async fn finish(&mut self, arrival: Option<Arrival>) -> Flow {
        if self.keeper.saves() && self.stopper.is_stopping() {
            return self.cut(Signal::Stop, self.stamper.through()).await;
        }
        arrival.inspect(|arrival| self.stamper.clock.end(*arrival));
        self.place.clock = self.stamper.clock.saved();
        self.cut(Signal::End, Stamp::after(self.stamper.clock.now())).await
    }

    async fn cut(&mut self, signal: Signal, through: Stamp) -> Flow {
        self.keeper.give(signal, vec![(self.stamper.plan.name.clone(), Piece::Source(self.place.clone()))]);
        self.outlets.send(vec![None, None], through, Some(signal)).await
    }

    async fn send(&mut self, rows: [Option<Batch>; 2], through: Stamp) -> Flow {
        self.outlets.send(rows.into(), through, None).await?;
        self.pacing.has_reached(through);
        Ok(())
    }

    /// Sends a chunk's rows, but for those that an earlier run has sent. Barriers and a stop that were asked for
    /// by a count of rows cut through it. Says how far it has come if it is to stop.
    async fn send_in_pieces(
        &mut self,
        mut rows: [Option<Batch>; 2],
        stop_after: Option<u64>,
    ) -> Flow<Option<Stamp>> {
        let end = self.stamper.count();
        if self.place.sent > self.place.count {
            self.stamper.split_before(&mut rows, self.place.sent);
        }
        let can_cut = !self.keeper.saves() || self.stamper.plan.source.recovery() == Recovery::Rereads;
        let next_barrier = |sent: u64| self.options.barrier_every.map(|every| (sent / every + 1) * every);
        let next_cut =
            |sent| next_barrier(sent).into_iter().chain(stop_after).min().filter(|cut| *cut <= end);
        let cuts: Vec<u64> =
            std::iter::successors(next_cut(self.place.sent), |cut| next_cut(*cut).filter(|next| next > cut))
                .collect();
        for cut in cuts.into_iter().filter(|_| can_cut) {
            let leading = self.stamper.split_before(&mut rows, cut);
            let Some(through) = leading.iter().flatten().map(|it| stamp_of(it, it.len() - 1)).max() else {
                continue;
            };
            self.send(leading, through).await?;
            self.place.sent = cut;
            if stop_after == Some(cut) {
                return Ok(Some(through));
            }
            self.keeper.hurry();
            self.keeper.asked().await?;
            self.cut(Signal::Barrier, through).await?;
        }
        self.place.sent = self.place.sent.max(end);
        if stop_after.is_some_and(|most| end >= most) {
            self.stopper.stop();
        }
        self.send(rows, self.stamper.through()).await.map(|()| None)
    }
}

fn start_decoding(heard: Option<Heard>) -> Pending {
    match heard {
        Some(Heard::Chunks { chunks, bookmark, arrival }) => {
            let work = chunks.iter().map(|chunk| chunk.work).sum();
            let task =
                tokio::spawn(
                    async move { chunks.into_iter().map(|Chunk { decode, .. }| decode()).collect() },
                );
            Pending::Rows { task, work, bookmark, arrival }
        }
        Some(Heard::Tick(arrival)) => Pending::Tick(arrival),
        Some(Heard::End(arrival)) => Pending::End(arrival),
        None => Pending::Unplugged,
    }
}

/// Safe to cancel.
async fn first_of(pending: &mut VecDeque<Pending>) -> Option<Flow<(Pending, Vec<Decoded>)>> {
    let decoded = match pending.front_mut()? {
        Pending::Rows { task, .. } => task.await,
        _ => Ok(Vec::new()),
    };
    let first = pending.pop_front()?;
    Some(decoded.map(|decoded| (first, decoded)).map_err(Into::into))
}
