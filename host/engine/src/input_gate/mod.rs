//! Makes one stream of a node's or a sink's inputs.

mod adapter;
mod broadcast;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use contextor_model::Field;
use contextor_model::edge::Grouping;
use contextor_model::plan::{Part, Plan};
use tokio::sync::mpsc;

use self::adapter::Fitting;
use self::broadcast::Broadcaster;
use crate::channel::{Message, Outlet, Receiver, Signal, buffer};
use crate::checkpoint::{Keeper, Piece, SavedInlet, layout_of};
use crate::data::batch::{Batch, Hidden, Waiting};
use crate::data::example;
use crate::data::order::{Stamp, merge_streams, restamped, rows_through_stamp};
use crate::error::{Flow, Halt};
use crate::runtime::meter::{Meter, SetAside};
use crate::storage::dead_letters::Resent;

/// What the reader needs of its inputs.
#[derive(Clone, Copy, Default)]
pub struct Needs<'a> {
    pub rekey: Option<&'a [Field]>,
    /// The field that becomes the event time.
    pub retime: Option<&'a str>,
    /// Each input's columns in a place of their own, null in the other inputs' rows.
    pub side_by_side: bool,
    /// It keeps a clock for each input.
    pub forwarded_clocks: bool,
    pub has_keyed_state: bool,
    /// The most that it works on at a time, if that is less than a batch.
    pub rows_at_once: Option<usize>,
}

pub struct Inlet {
    lanes: Vec<Lane>,
    broadcaster: Option<Broadcaster>,
    /// Released, but with more copies to make than one batch should hold.
    unexpanded: Option<Message>,
    through: Stamp,
    batch_rows: usize,
    /// The reader's.
    meter: Arc<Meter>,
    /// With the reader's name. A single input has no rows that wait.
    keeper: Option<(Keeper, String)>,
    pub dead_letters: Option<mpsc::Receiver<Resent>>,
}

struct Lane {
    receiver: Receiver,
    /// Taken from the queue, but too large to join the last batch.
    held: Option<Message>,
    fitting: Fitting,
    layout: String,
    /// As they came.
    waiting: Waiting,
    last_broadcast: Option<Batch>,
    through: Stamp,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    AtBarrier,
    Stopped,
    /// Its end has come, but not yet its turn.
    Ending,
    Ended,
}

impl Lane {
    /// Takes in a message, and while its rows are few, whatever else is waiting.
    fn accept(&mut self, mut message: Message, batch_rows: usize) {
        let mut rows = 0;
        loop {
            rows += message.rows.as_ref().map_or(0, Batch::len);
            self.waiting.extend(message.rows);
            self.through = message.through;
            match message.signal {
                Some(Signal::Barrier) => return self.state = State::AtBarrier,
                Some(Signal::Stop) => return self.state = State::Stopped,
                Some(Signal::End) => return self.state = State::Ending,
                _ if rows >= batch_rows / 4 => return,
                _ => {}
            }
            message = match self.receiver.take_more() {
                Some(next) if rows + next.rows.as_ref().map_or(0, Batch::len) <= batch_rows => next,
                other => return self.held = other,
            };
        }
    }
}

impl Inlet {
    pub fn connect(
        plan: &Plan,
        reader: &Part,
        needs: Needs,
        outlets: &mut [Outlet],
        meter: &Arc<Meter>,
        batch_rows: usize,
    ) -> Self {
        let (inputs, edges) = (reader.inputs(), reader.edges());
        let mut broadcast: Vec<bool> =
            edges.iter().map(|edge| edge.grouping == Some(Grouping::All)).collect();
        if !needs.has_keyed_state || !broadcast.contains(&false) {
            broadcast.fill(false);
        }
        let lane = |number: usize| {
            let (stream, outlet) = (&plan.streams[inputs[number]], &mut outlets[inputs[number]]);
            let receiver = match edges[number].buffer {
                None => outlet.connect(meter.clone()),
                Some(settings) => {
                    let on_drop =
                        count_drops(meter.clone(), number, stream.is_rows().then(|| stream.fields().into()));
                    let most_rows = needs.rows_at_once.unwrap_or(usize::MAX).min(batch_rows);
                    outlet.connect_through(buffer::channel(settings, most_rows, on_drop), meter.clone())
                }
            };
            Lane {
                receiver,
                held: None,
                fitting: Fitting::new(plan, inputs, number, needs, broadcast[number]),
                layout: layout_of(stream),
                waiting: Waiting::default(),
                last_broadcast: None,
                through: Stamp::START,
                state: State::Open,
            }
        };
        let lanes = (0..inputs.len()).map(lane).collect();
        let broadcaster = broadcast.contains(&true).then(|| Broadcaster {
            inputs: broadcast,
            keys: Default::default(),
            last: Vec::new(),
        });
        // Rows that an earlier plan left waiting come back from what it saved.
        meter.dequeue(meter.rows_queued() as usize);
        let meter = meter.clone();
        Inlet {
            lanes,
            broadcaster,
            unexpanded: None,
            through: Stamp::START,
            batch_rows,
            meter,
            keeper: None,
            dead_letters: None,
        }
    }

    pub fn keep_with(&mut self, keeper: Keeper, reader: &str, saved: Option<&SavedInlet>) {
        self.keeper = Some((keeper, reader.into()));
        let Some(SavedInlet { waiting, last_broadcasts, keys }) = saved else { return };
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            let own = |saved: &[(String, Batch)]| {
                saved.iter().find(|(layout, _)| *layout == lane.layout).map(|(_, rows)| rows.clone())
            };
            let (waiting, last) = (own(waiting), own(last_broadcasts));
            waiting.iter().for_each(|rows| self.meter.enqueue(rows.len()));
            lane.waiting.extend(waiting);
            if let Some(broadcaster) = self.broadcaster.as_mut().filter(|it| it.inputs[number]) {
                broadcaster.last.extend(last.clone().map(|row| lane.fitting.fit(row)));
                lane.last_broadcast = last;
            }
        }
        self.broadcaster.iter_mut().for_each(|broadcaster| broadcaster.keys.extend(keys.iter().cloned()));
    }

    /// Nothing more is waiting just now.
    pub fn is_drained(&self) -> bool {
        self.unexpanded.is_none()
            && self.lanes.iter().all(|lane| lane.receiver.is_empty() && lane.held.is_none())
    }

    /// Not to be called after the last signal.
    pub async fn next(&mut self) -> Flow<Message> {
        Ok(self.next_in_chain().await?.0)
    }

    /// With the place in the reader's chain at which the rows enter. Only dead letters enter behind its head.
    pub async fn next_in_chain(&mut self) -> Flow<(Message, usize)> {
        let mut message = loop {
            match self.unexpanded.take().map_or_else(|| self.release(), |rest| Ok(Some(rest)))? {
                Some(message) => break message,
                None => {
                    if let Some(resent) = self.receive().await? {
                        return Ok(self.take_back(resent));
                    }
                }
            }
        };
        if let Some(broadcaster) = &mut self.broadcaster {
            message = broadcaster.expand_some(message, self.batch_rows, &mut self.unexpanded)?;
        }
        if let Some(signal) = message.signal.filter(|signal| signal.is_cut()) {
            self.give_what_it_holds(signal)?;
        }
        Ok((message, 0))
    }

    /// They keep their times, and arrive now.
    fn take_back(&self, Resent { rows, place, taken }: Resent) -> (Message, usize) {
        taken.send(()).ok();
        let rows = restamped(rows, self.through);
        let rows = rows.clone().with(Hidden::Arrival, rows.hidden(Hidden::Now).cloned());
        (Message { rows: Some(rows), through: self.through, signal: None }, place)
    }

    /// All that no input can still come before.
    fn release(&mut self) -> Flow<Option<Message>> {
        let unended = self.lanes.iter().enumerate().filter(|(_, lane)| lane.state != State::Ended);
        let reached = unended.map(|(number, lane)| (lane.through, number));
        let (through, hindmost) = reached.clone().min().ok_or(Halt::Unplugged)?;
        let limit = reached.max().filter(|_| self.must_flush(hindmost)).unwrap_or((through, hindmost));
        let through = limit.0;
        let mut released = Vec::new();
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            let mut own = Vec::new();
            lane.waiting.release(|batch| rows_through_stamp(batch, number, limit), &mut own);
            if let Some(rows) =
                own.last().filter(|_| self.broadcaster.as_ref().is_some_and(|it| it.inputs[number]))
            {
                lane.last_broadcast = rows.after(rows.len() - 1);
            }
            released.extend(own.into_iter().map(|batch| lane.fitting.fit(batch)));
        }
        self.meter.dequeue(released.iter().map(Batch::len).sum());
        let count = |lanes: &[Lane], state| lanes.iter().filter(|lane| lane.state == state).count();
        let signal = if self.lanes[hindmost].state == State::Ending {
            self.lanes[hindmost].state = State::Ended;
            Some(if count(&self.lanes, State::Ended) == self.lanes.len() {
                Signal::End
            } else {
                Signal::InputEnded(hindmost)
            })
        } else if count(&self.lanes, State::Open) + count(&self.lanes, State::AtBarrier) == 0 {
            Some(Signal::Stop)
        } else if count(&self.lanes, State::Open) == 0 {
            self.lanes
                .iter_mut()
                .filter(|lane| lane.state == State::AtBarrier)
                .for_each(|lane| lane.state = State::Open);
            Some(Signal::Barrier)
        } else {
            None
        };
        if released.is_empty() && signal.is_none() && through == self.through {
            return Ok(None);
        }
        self.through = through;
        let rows = if self.lanes.len() == 1 { Batch::concat(released)? } else { merge_streams(released)? };
        Ok(Some(Message { rows, through, signal }))
    }

    fn give_what_it_holds(&mut self, signal: Signal) -> Flow {
        let Some((keeper, reader)) = &mut self.keeper else { return Ok(()) };
        let mut saved = SavedInlet::default();
        if keeper.saves() || keeper.may_swap() && signal.is_last() {
            for lane in &self.lanes {
                saved.waiting.extend(lane.waiting.all()?.map(|rows| (lane.layout.clone(), rows)));
                saved
                    .last_broadcasts
                    .extend(lane.last_broadcast.clone().map(|row| (lane.layout.clone(), row)));
            }
            saved.keys.extend(self.broadcaster.iter().flat_map(|broadcaster| &broadcaster.keys).cloned());
        }
        if signal.is_last() && !keeper.has_order(|_| true) {
            self.meter.holds(saved.waiting.iter().map(|(_, rows)| rows.len()).sum());
        }

        keeper.give(signal, vec![(reader.clone(), Piece::Inlet(saved))]);
        Ok(())
    }

    /// The stop has come, and the next plan could not take the rows that wait.
    fn must_flush(&self, hindmost: usize) -> bool {
        self.lanes[hindmost].state == State::Stopped
            && self.lanes.iter().all(|lane| !matches!(lane.state, State::Open | State::AtBarrier))
            && self
                .keeper
                .as_ref()
                .is_some_and(|(keeper, reader)| keeper.has_order(|it| it.flushing.contains(reader)))
    }

    /// Reads only the inputs that hold the others back, so that those that are ahead wait at their sources.
    /// All that are level count: their sender may have to get rid of one's rows to make the other's.
    async fn receive(&mut self) -> Flow<Option<Resent>> {
        let aligning = self.lanes.iter().any(|lane| matches!(lane.state, State::AtBarrier | State::Stopped));
        poll_fn(|context| {
            let letters = self.dead_letters.as_mut().filter(|_| self.through != Stamp::START);
            if let Some(Poll::Ready(resent @ Some(_))) = letters.map(|letters| letters.poll_recv(context)) {
                return Poll::Ready(Ok(resent));
            }
            let is_wanted =
                |lane: &&mut Lane| lane.state == State::Open && (aligning || lane.through <= self.through);
            for lane in self.lanes.iter_mut().filter(is_wanted) {
                let polled = lane
                    .held
                    .take()
                    .map_or_else(|| lane.receiver.poll_recv(context), |held| Poll::Ready(Ok(held)));
                if let Poll::Ready(message) = polled {
                    return Poll::Ready(
                        message.map(|message| lane.accept(message, self.batch_rows)).map(|()| None),
                    );
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// `fields` are None for a stream of windows.
fn count_drops(meter: Arc<Meter>, input: usize, fields: Option<Vec<Field>>) -> buffer::OnDrop {
    Box::new(move |dropped| {
        let example = || {
            fields.as_ref().map_or("a window".into(), |fields| example::row(fields, &dropped[0].columns, 0))
        };
        let count = dropped.iter().map(Batch::len).sum();
        meter.dequeue(count);
        meter.set_aside(SetAside::Dropped(input), count, None, example);
    })
}
