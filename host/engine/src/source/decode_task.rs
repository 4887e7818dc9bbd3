//! Decodes a source's chunks on the worker pool, several at once, and sends them on in order, with barriers
//! between them.

use std::collections::VecDeque;

use contextor_model::connector::{Chunk, Decoded, Message, Offset, Recovery, Trace};
use contextor_model::plan::SourcePlan;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::positions::Stamper;
use crate::channel::{Outlets, Signal};
use crate::checkpoint::{Keeper, Piece, SavedSource};
use crate::data::arrival::Arrival;
use crate::data::batch::Batch;
use crate::data::order::{Stamp, stamp_of};
use crate::data::source_event::{Content, Heard};
use crate::error::{Error, Flow, Halt};
use crate::event_time::RepeatedHour;
use crate::runtime::alignment::Pacing;
use crate::runtime::options::RunOptions;
use crate::runtime::stop::StopHandle;
use crate::storage::recording::Taping;

/// What was heard, with its chunks on their way to being rows.
pub enum Pending {
    Rows {
        task: JoinHandle<Vec<Decoded>>,
        work: u64,
        offset: Option<Offset>,
        arrival: Arrival,
        trace: Option<Trace>,
        /// For a recording.
        messages: Option<Vec<Message>>,
    },
    Past {
        task: JoinHandle<Vec<Decoded>>,
        offset: Option<Offset>,
        arrival: Arrival,
    },
    Seam,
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
    pub taping: Option<Taping>,
    pub pacing: Pacing,
    pub stop_handle: StopHandle,
    pub options: RunOptions,
    pub decoders: usize,
    /// What a checkpoint would say now, but for the history, which the stamper has.
    pub place: SavedSource,
}

/// A source between two plans.
pub struct HaltedSource {
    /// None if its end has been heard.
    pub heard: Option<mpsc::Receiver<Heard>>,
    pub place: SavedSource,
}

impl Driver {
    pub async fn run(mut self, mut heard: Option<mpsc::Receiver<Heard>>) -> Flow<HaltedSource> {
        match &mut heard {
            Some(queue) => {
                let has_ended = self.drive(queue).await?;
                heard.take_if(|_| has_ended);
            }
            None => self.finish(None).await?,
        }
        Ok(HaltedSource { heard, place: SavedSource { past: self.stamper.past, ..self.place } })
    }

    /// Says whether there is nothing more to be heard.
    async fn drive(&mut self, heard: &mut mpsc::Receiver<Heard>) -> Flow<bool> {
        let (mut pending, mut stop, plan) =
            (VecDeque::new(), self.stop_handle.watch(), self.stamper.plan.clone());
        let swap = self.keeper.swap_signal();
        let mut orders = swap.subscribe();
        let stop_after = self.options.stop_after.map(|rows| self.place.sent.saturating_add(rows));
        self.send([None, None], self.stamper.through()).await?;
        loop {
            if self.keeper.is_asked() {
                self.cut(Signal::Barrier, self.stamper.through()).await?;
            }
            let is_retiring =
                orders.borrow_and_update().as_ref().map(|orders| orders.retiring.contains(&plan.name));
            let halts = is_retiring == Some(false);
            if halts && pending.is_empty() {
                return self.cut(Signal::Stop, self.stamper.through()).await.map(|()| false);
            }
            let listens = !halts && !matches!(pending.back(), Some(Pending::End(_) | Pending::Unplugged));
            let is_ahead = !*stop.borrow_and_update() && is_retiring.is_none() && self.pacing.is_ahead();
            let (next, mut decoded) = tokio::select! {
                biased;
                word = heard.recv(), if listens && pending.len() < self.decoders => {
                    pending.push_back(start_decoding(word, &plan, self.taping.is_some()));
                    continue;
                }
                Some(first) = first_of(&mut pending), if !is_ahead => first?,
                asked = self.keeper.asked() => {
                    asked?;
                    continue;
                }
                _ = orders.changed() => continue,
                () = self.pacing.moved(), if is_ahead => continue,
                _ = stop.changed(), if is_ahead => continue,
            };
            self.keeper.stir();
            let mut repeated = RepeatedHour::default();
            if let Pending::Rows { arrival, .. } = next {
                let arrival = plan.source.info().is_live.then_some(arrival.as_time());
                decoded.iter_mut().try_for_each(|rows| {
                    self.place.repeated_hour.resolve(&mut repeated, rows, &plan, arrival)
                })?;
            }
            self.record(&next, &decoded)?;
            match next {
                Pending::Rows { work, offset, arrival, mut trace, .. } => {
                    for decoded in decoded {
                        let rows = self.stamper.stamp(decoded, arrival, trace.take())?;
                        if let Some(through) = self.send_in_pieces(rows, stop_after).await? {
                            self.stop_handle.stop();
                            return self.cut(Signal::Stop, through).await.map(|()| true);
                        }
                    }
                    self.stamper.meter.worked(work);
                    (self.place.clock, self.place.count) = (self.stamper.clock.saved(), self.stamper.count());
                    self.place.offset = offset;
                    self.place.repeated_hour.extend(repeated);
                }
                Pending::Past { offset, arrival, .. } => {
                    for decoded in decoded {
                        let rows = self.stamper.stamp_past(decoded, offset.clone(), arrival)?;
                        if let Some(through) = self.send_in_pieces(rows, stop_after).await? {
                            self.stop_handle.stop();
                            return self.cut(Signal::Stop, through).await.map(|()| true);
                        }
                    }
                    self.stamper.meter.worked(0);
                    (self.place.clock, self.place.count) = (self.stamper.clock.saved(), self.stamper.count());
                }
                Pending::Seam => {
                    self.stamper.leave_history()?;
                    self.place.clock = self.stamper.clock.saved();
                    self.send([None, None], self.stamper.through()).await?;
                }
                Pending::Tick(arrival) => {
                    self.stamper.clock.reach(arrival);
                    self.stamper.meter.has_caught_up();
                    self.place.clock = self.stamper.clock.saved();
                    self.send([None, None], self.stamper.through()).await?;
                }
                Pending::End(arrival) => return self.finish(arrival).await.map(|()| true),
                Pending::Unplugged => return Err(Halt::Unplugged),
            }
        }
    }

    fn record(&mut self, next: &Pending, decoded: &[Decoded]) -> Result<(), Error> {
        let Some(taping) = &mut self.taping else { return Ok(()) };
        match next {
            Pending::Rows { arrival, messages, .. } => taping.rows(*arrival, messages.as_deref(), decoded),
            Pending::Past { arrival, .. } => taping.past(*arrival, decoded),
            Pending::Tick(arrival) => taping.tick(*arrival),
            Pending::End(arrival) => taping.end(*arrival),
            Pending::Seam | Pending::Unplugged => Ok(()),
        }
    }

    /// Stopping is not ending, where a later run or plan goes on from it.
    async fn finish(&mut self, arrival: Option<Arrival>) -> Flow {
        self.stamper.meter.has_caught_up();
        let is_retired = self.keeper.has_order(|orders| orders.retiring.contains(&self.stamper.plan.name));
        if is_retired || self.keeper.saves() && self.stop_handle.is_stopping() {
            return self.cut(Signal::Stop, self.stamper.through()).await;
        }
        arrival.inspect(|arrival| self.stamper.clock.end(*arrival));
        self.place.clock = self.stamper.clock.saved();
        self.cut(Signal::End, Stamp::after(self.stamper.clock.now())).await
    }

    async fn cut(&mut self, signal: Signal, through: Stamp) -> Flow {
        let past = self.stamper.past.as_ref().filter(|_| self.keeper.saves()).cloned();
        let place = SavedSource { past, ..self.place.clone() };
        self.keeper.give(signal, vec![(self.stamper.plan.name.clone(), Piece::Source(place))]);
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
        let SourcePlan { source, history, .. } = &*self.stamper.plan;
        let can_cut =
            !self.keeper.saves() || source.info().recovery == Recovery::Rereads && history.is_none();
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
            self.stop_handle.stop();
        }
        self.send(rows, self.stamper.through()).await.map(|()| None)
    }
}

fn start_decoding(heard: Option<Heard>, plan: &SourcePlan, is_recorded: bool) -> Pending {
    match heard {
        Some(Heard::Rows {
            content: Content::Chunk(Chunk { work, decode, trace, messages, .. }),
            offset,
            arrival,
        }) => Pending::Rows {
            task: tokio::spawn(async move { vec![decode()] }),
            work,
            offset,
            arrival,
            trace,
            messages,
        },
        Some(Heard::Rows { content: Content::Messages(mut messages), offset, arrival }) => {
            messages.iter_mut().for_each(|message| message.arrival = Some(arrival.as_time()));
            let (source, work) = (plan.source.clone(), messages.len() as u64);
            let recorded = is_recorded.then(|| messages.clone());
            let decoding =
                async move { source.decode(&messages).into_iter().map(|it| (it.decode)()).collect() };
            Pending::Rows {
                task: tokio::spawn(decoding),
                work,
                offset,
                arrival,
                trace: None,
                messages: recorded,
            }
        }
        Some(Heard::Past { chunk: Chunk { decode, offset, .. }, arrival }) => {
            Pending::Past { task: tokio::spawn(async move { vec![decode()] }), offset, arrival }
        }
        Some(Heard::Seam) => Pending::Seam,
        Some(Heard::Tick(arrival)) => Pending::Tick(arrival),
        Some(Heard::End(arrival)) => Pending::End(arrival),
        None => Pending::Unplugged,
    }
}

/// Safe to cancel.
async fn first_of(pending: &mut VecDeque<Pending>) -> Option<Flow<(Pending, Vec<Decoded>)>> {
    let decoded = match pending.front_mut()? {
        Pending::Rows { task, .. } | Pending::Past { task, .. } => task.await,
        _ => Ok(Vec::new()),
    };
    let first = pending.pop_front()?;
    Some(decoded.map(|decoded| (first, decoded)).map_err(Into::into))
}
