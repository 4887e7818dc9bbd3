//! Makes one stream of a node's or a sink's inputs.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use arrow_array::new_null_array;
use contextor_model::plan::{Plan, StreamId};
use contextor_model::{Field, Kind, position_of};
use tokio::sync::mpsc;

use crate::batch::{self, Batch, Hidden, Waiting};
use crate::checkpoint::{Keeper, Piece, WaitingRows, layout_of};
use crate::edge::{Message, Outlet, Signal};
use crate::error::{Flow, Halt};
use crate::key;
use crate::meter::Meter;
use crate::order::{Stamp, merge_streams, rows_through_stamp};

/// What the reader needs of its inputs.
#[derive(Clone, Copy, Default)]
pub struct Needs<'a> {
    pub rekey: Option<&'a [Field]>,
    /// Each input's columns in a place of their own, null in the other inputs' rows.
    pub side_by_side: bool,
    /// It keeps a clock for each input.
    pub forwarded_clocks: bool,
}

pub struct Inlet {
    lanes: Vec<Lane>,
    through: Stamp,
    batch_rows: usize,
    /// With the reader's name and meter. A single input has no rows that wait.
    keeper: Option<(Keeper, String, Arc<Meter>)>,
}

struct Lane {
    receiver: mpsc::Receiver<Message>,
    /// Taken from the queue, but too large to join the last batch.
    held: Option<Message>,
    fitting: Fitting,
    layout: String,
    /// As they came.
    waiting: Waiting,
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

/// Brings one input's batches into the reader's layout.
struct Fitting {
    /// For each of the reader's columns, this input's, or else the type of the nulls. None: as they are.
    columns: Option<Vec<Result<usize, Kind>>>,
    rekey: Option<Vec<usize>>,
    number: Option<u32>,
    forwarded_clocks: bool,
}

impl Fitting {
    fn new(plan: &Plan, inputs: &[StreamId], number: usize, needs: Needs) -> Self {
        let stream = &plan.streams[inputs[number]];
        let find = |field: &Field| position_of(stream.fields(), &field.name).ok_or(field.kind);
        let columns = if needs.side_by_side {
            let all = inputs
                .iter()
                .enumerate()
                .flat_map(|(input, id)| plan.streams[*id].fields().iter().map(move |field| (input, field)));
            Some(
                all.map(|(input, field)| if input == number { find(field) } else { Err(field.kind) })
                    .collect(),
            )
        } else {
            (number > 0 && stream.is_rows())
                .then(|| plan.streams[inputs[0]].fields().iter().map(find).collect())
        };
        Fitting {
            columns,
            rekey: needs.rekey.map(|key| key.iter().flat_map(find).collect()),
            number: (inputs.len() > 1).then_some(number as u32),
            forwarded_clocks: needs.forwarded_clocks,
        }
    }

    fn fit(&self, mut batch: Batch) -> Batch {
        let rows = batch.len();
        if let Some(positions) = &self.rekey {
            let keys = key::encode(&batch.columns, positions);
            batch = batch.with(Hidden::Key, keys).with(Hidden::Forwarded, None);
        }
        if let Some(columns) = &self.columns {
            let column = |from: &Result<usize, Kind>| {
                from.map_or_else(
                    |kind| new_null_array(&kind.data_type(), rows),
                    |at| batch.columns[at].clone(),
                )
            };
            batch.columns = columns.iter().map(column).collect();
        }
        let Some(number) = self.number else { return batch };
        // One input's promise about a key does not bind the others.
        let forwarded = self.forwarded_clocks.then(|| {
            batch.hidden(Hidden::Forwarded).cloned().unwrap_or_else(|| batch::times(vec![i64::MIN; rows]))
        });
        batch.with(Hidden::Input, batch::indices(vec![number; rows])).with(Hidden::Forwarded, forwarded)
    }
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
            message = match self.receiver.try_recv() {
                Ok(next) if rows + next.rows.as_ref().map_or(0, Batch::len) <= batch_rows => next,
                other => return self.held = other.ok(),
            };
        }
    }
}

impl Inlet {
    pub fn connect(
        plan: &Plan,
        inputs: &[StreamId],
        needs: Needs,
        outlets: &mut [Outlet],
        batch_rows: usize,
    ) -> Self {
        let lane = |(number, input): (usize, &StreamId)| Lane {
            receiver: outlets[*input].connect(),
            held: None,
            fitting: Fitting::new(plan, inputs, number, needs),
            layout: layout_of(&plan.streams[*input]),
            waiting: Waiting::default(),
            through: Stamp::START,
            state: State::Open,
        };
        Inlet {
            lanes: inputs.iter().enumerate().map(lane).collect(),
            through: Stamp::START,
            batch_rows,
            keeper: None,
        }
    }

    pub fn keep_with(&mut self, keeper: Keeper, reader: &str, saved: &[(String, Batch)], meter: Arc<Meter>) {
        for (layout, rows) in saved {
            self.lanes
                .iter_mut()
                .filter(|lane| lane.layout == *layout)
                .take(1)
                .for_each(|it| it.waiting.extend([rows.clone()]));
        }
        self.keeper = Some((keeper, reader.into(), meter));
    }

    /// Nothing more is waiting just now.
    pub fn is_drained(&self) -> bool {
        self.lanes.iter().all(|lane| lane.receiver.is_empty() && lane.held.is_none())
    }

    /// Not to be called after the last signal.
    pub async fn next(&mut self) -> Flow<Message> {
        loop {
            if let Some(message) = self.release()? {
                return Ok(message);
            }
            self.receive().await?;
        }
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
            released.extend(own.into_iter().map(|batch| lane.fitting.fit(batch)));
        }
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
        if let Some(signal) = signal.filter(|signal| signal.is_cut()) {
            self.give_waiting(signal)?;
        }
        self.through = through;
        let rows = if self.lanes.len() == 1 { Batch::concat(released)? } else { merge_streams(released)? };
        Ok(Some(Message { rows, through, signal }))
    }

    fn give_waiting(&mut self, signal: Signal) -> Flow {
        let Some((keeper, reader, meter)) = &mut self.keeper else { return Ok(()) };
        let (heir, mut waiting) = (keeper.handover().filter(|_| signal.is_last()), WaitingRows::new());
        for lane in self.lanes.iter().filter(|_| keeper.saves() || heir.is_some()) {
            waiting.extend(lane.waiting.all()?.map(|rows| (lane.layout.clone(), rows)));
        }
        if signal.is_last() && !keeper.has_order(|_| true) {
            meter.holds(waiting.iter().map(|(_, rows)| rows.len()).sum());
        }
        heir.inspect(|heir| _ = heir.remains().waiting.insert(reader.clone(), waiting.clone()));
        keeper.give(signal, vec![(reader.clone(), Piece::Waiting(waiting))]);
        Ok(())
    }

    /// The stop has come, and the next plan could not take the rows that wait.
    fn must_flush(&self, hindmost: usize) -> bool {
        self.lanes[hindmost].state == State::Stopped
            && self.lanes.iter().all(|lane| !matches!(lane.state, State::Open | State::AtBarrier))
            && self
                .keeper
                .as_ref()
                .is_some_and(|(keeper, reader, _)| keeper.has_order(|it| it.flushing.contains(reader)))
    }

    /// Reads only the inputs that hold the others back, so that those that are ahead wait at their sources.
    /// All that are level count: their sender may have to get rid of one's rows to make the other's.
    async fn receive(&mut self) -> Flow {
        let aligning = self.lanes.iter().any(|lane| matches!(lane.state, State::AtBarrier | State::Stopped));
        poll_fn(|context| {
            let is_wanted =
                |lane: &&mut Lane| lane.state == State::Open && (aligning || lane.through <= self.through);
            for lane in self.lanes.iter_mut().filter(is_wanted) {
                let polled = lane
                    .held
                    .take()
                    .map_or_else(|| lane.receiver.poll_recv(context), |held| Poll::Ready(Some(held)));
                if let Poll::Ready(message) = polled {
                    return Poll::Ready(
                        message.map(|message| lane.accept(message, self.batch_rows)).ok_or(Halt::Unplugged),
                    );
                }
            }
            Poll::Pending
        })
        .await
    }
}
