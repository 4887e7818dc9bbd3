//! The input gate of a chain or a sink. Merges its inputs into one stream by position, and aligns their barriers.

mod adapter;
mod broadcast;
mod side_by_side;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use contextor_model::Field;
use contextor_model::edge::Grouping;
use contextor_model::plan::{Part, Plan, StreamId};
use tokio::sync::mpsc;

use self::adapter::InputAdapter;
use self::broadcast::Broadcaster;
use self::side_by_side::SideBySide;
use crate::channel::{Message, OutputGate, Receiver, Signal, buffer};
use crate::checkpoint::{CheckpointHandle, Coverage, InputGateSnapshot, Snapshot, layout_of};
use crate::data::{Batch, BatchQueue, Hidden, Position, example, merge_streams, repositioned, rows_up_to};
use crate::error::{Result, TaskError};
use crate::runtime::{Meter, SetAside};
use crate::storage::ResentRows;

/// What the reading part needs of its inputs.
#[derive(Clone, Copy, Default)]
pub struct InputRequirements<'a> {
    pub rekey: Option<&'a [Field]>,
    /// The field that becomes the event time.
    pub retime: Option<&'a str>,
    /// Each input gets columns of its own, which are null in the other inputs' rows.
    pub side_by_side: bool,
    /// The reader keeps a watermark for each input.
    pub tracks_watermarks: bool,
    pub has_keyed_state: bool,
    /// The most rows that the reader handles at a time, if that is less than a batch.
    pub rows_at_once: Option<usize>,
}

pub struct InputGate {
    channels: Vec<InputChannel>,
    side_by_side: Option<SideBySide>,
    broadcaster: Option<Broadcaster>,
    /// Rows that were released, but have more broadcast copies to make than one batch should hold.
    unexpanded: Option<Message>,
    frontier: Position,
    batch_rows: usize,
    /// The meter of the reading part.
    meter: Arc<Meter>,
    /// Has the reading part's name too. None for a single input, in which no rows wait.
    checkpoints: Option<(CheckpointHandle, String)>,
    pub dead_letters: Option<mpsc::Receiver<ResentRows>>,
}

struct InputChannel {
    receiver: Receiver,
    /// A message that was taken from the queue, but was too large to join the last batch.
    held: Option<Message>,
    adapter: InputAdapter,
    layout: String,
    /// The rows whose turn in the merge has not come, not yet adapted.
    waiting: BatchQueue,
    last_broadcast: Option<Batch>,
    frontier: Position,
    state: ChannelState,
}

#[derive(Clone, Copy, PartialEq)]
enum ChannelState {
    Open,
    AtBarrier,
    Stopped,
    /// The input has ended, but the merge has not reached its end yet.
    Ending,
    Ended,
}

impl InputChannel {
    /// Takes a message. While that gives few rows, also takes the messages that are waiting behind it.
    fn accept(&mut self, mut message: Message, batch_rows: usize) {
        let mut rows = 0;
        loop {
            rows += message.rows.as_ref().map_or(0, Batch::len);
            self.waiting.extend(message.rows);
            self.frontier = message.frontier;
            match message.signal {
                Some(Signal::Barrier) => return self.state = ChannelState::AtBarrier,
                Some(Signal::Stop) => return self.state = ChannelState::Stopped,
                Some(Signal::End) => return self.state = ChannelState::Ending,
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

impl InputGate {
    pub fn connect(
        plan: &Plan,
        reader: &Part,
        requirements: InputRequirements,
        gates: &mut [OutputGate],
        meter: &Arc<Meter>,
        batch_rows: usize,
    ) -> Self {
        let (inputs, edges) = (reader.inputs(), reader.edges());
        let mut broadcast: Vec<bool> =
            edges.iter().map(|edge| edge.grouping == Some(Grouping::All)).collect();
        if !requirements.has_keyed_state || !broadcast.contains(&false) {
            broadcast.fill(false);
        }
        let channel = |index: usize| {
            let (stream, gate) = (&plan.streams[inputs[index]], &mut gates[inputs[index]]);
            let receiver = match edges[index].buffer {
                None => gate.connect(meter.clone()),
                Some(settings) => {
                    let on_drop =
                        count_drops(meter.clone(), index, stream.is_rows().then(|| stream.fields().into()));
                    let max_rows = requirements.rows_at_once.unwrap_or(usize::MAX).min(batch_rows);
                    gate.connect_buffered(buffer::channel(settings, max_rows, on_drop), meter.clone())
                }
            };
            InputChannel {
                receiver,
                held: None,
                adapter: InputAdapter::new(plan, inputs, index, requirements, broadcast[index]),
                layout: layout_of(stream),
                waiting: BatchQueue::default(),
                last_broadcast: None,
                frontier: Position::START,
                state: ChannelState::Open,
            }
        };
        let channels = (0..inputs.len()).map(channel).collect();
        let broadcaster = broadcast.contains(&true).then(|| Broadcaster {
            inputs: broadcast,
            keys: Default::default(),
            new_keys: None,
            last: Vec::new(),
        });
        let kinds = |input: &StreamId| plan.streams[*input].fields().iter().map(|field| field.kind).collect();
        let side_by_side = requirements.side_by_side.then(|| SideBySide(inputs.iter().map(kinds).collect()));
        // Rows that an earlier plan left waiting are counted again when they are restored.
        meter.dequeue(meter.rows_queued() as usize);
        let meter = meter.clone();
        InputGate {
            channels,
            side_by_side,
            broadcaster,
            unexpanded: None,
            frontier: Position::START,
            batch_rows,
            meter,
            checkpoints: None,
            dead_letters: None,
        }
    }

    pub fn restore(
        &mut self,
        checkpoints: CheckpointHandle,
        reader: &str,
        saved: Option<&InputGateSnapshot>,
    ) {
        let is_stateful = checkpoints.is_stateful();
        self.checkpoints = Some((checkpoints, reader.into()));
        let Some(InputGateSnapshot { waiting, last_broadcasts, keys, coverage }) = saved else { return };
        for (index, channel) in self.channels.iter_mut().enumerate() {
            let own = |saved: &[(String, Batch)]| {
                saved.iter().find(|(layout, _)| *layout == channel.layout).map(|(_, rows)| rows.clone())
            };
            let (waiting, last) = (own(waiting), own(last_broadcasts));
            waiting.iter().for_each(|rows| self.meter.enqueue(rows.len()));
            channel.waiting.extend(waiting);
            if let Some(broadcaster) = self.broadcaster.as_mut().filter(|it| it.inputs[index]) {
                let row = last.clone().map(|row| channel.adapter.adapt(row));
                broadcaster.last.extend(row.map(|row| match &self.side_by_side {
                    Some(side_by_side) => side_by_side.alone(index, &row),
                    None => row,
                }));
                channel.last_broadcast = last;
            }
        }
        if let Some(broadcaster) = &mut self.broadcaster {
            broadcaster.keys.extend(keys.iter().cloned());
            broadcaster.new_keys = (is_stateful && *coverage == Coverage::Stored).then(Vec::new);
        }
    }

    /// Whether no message is waiting just now.
    pub fn is_drained(&self) -> bool {
        self.unexpanded.is_none()
            && self.channels.iter().all(|channel| channel.receiver.is_empty() && channel.held.is_none())
    }

    /// Must not be called after the last signal.
    pub async fn next(&mut self) -> Result<Message> {
        Ok(self.next_with_entry().await?.0)
    }

    /// Also returns the index in the chain of the operator that gets the rows: 0, except for resent dead letters.
    pub async fn next_with_entry(&mut self) -> Result<(Message, usize)> {
        let mut message = loop {
            match self.unexpanded.take().map_or_else(|| self.release(), |rest| Ok(Some(rest)))? {
                Some(message) => break message,
                None => {
                    if let Some(resent) = self.receive().await? {
                        return Ok(self.admit_resent(resent));
                    }
                }
            }
        };
        if let Some(broadcaster) = &mut self.broadcaster {
            message = broadcaster.expand_some(message, self.batch_rows, &mut self.unexpanded)?;
        }
        if let Some(signal) = message.signal.filter(|signal| signal.triggers_snapshot()) {
            self.on_barrier(signal)?;
        }
        Ok((message, 0))
    }

    /// Resent dead letters keep their event times, and arrive at the present frontier.
    fn admit_resent(&self, ResentRows { rows, chain_index, taken }: ResentRows) -> (Message, usize) {
        taken.send(()).ok();
        let rows = repositioned(rows, self.frontier);
        let rows = rows.clone().with(Hidden::Arrival, rows.hidden(Hidden::StreamTime).cloned());
        (Message { rows: Some(rows), frontier: self.frontier, signal: None }, chain_index)
    }

    /// Returns the rows that no input can still precede, with any signal that has arrived on all inputs.
    fn release(&mut self) -> Result<Option<Message>> {
        let unended =
            self.channels.iter().enumerate().filter(|(_, channel)| channel.state != ChannelState::Ended);
        let reached = unended.map(|(index, channel)| (channel.frontier, index));
        let (frontier, slowest) = reached.clone().min().ok_or(TaskError::Disconnected)?;
        let limit = reached.max().filter(|_| self.must_flush(slowest)).unwrap_or((frontier, slowest));
        let frontier = limit.0;
        let mut released: Vec<Vec<Batch>> = Vec::new();
        for (index, channel) in self.channels.iter_mut().enumerate() {
            let mut own = Vec::new();
            channel.waiting.release(|batch| rows_up_to(batch, index, limit), &mut own);
            if let Some(rows) =
                own.last().filter(|_| self.broadcaster.as_ref().is_some_and(|it| it.inputs[index]))
            {
                channel.last_broadcast = rows.after(rows.len() - 1);
            }
            released.push(own.into_iter().map(|batch| channel.adapter.adapt(batch)).collect());
        }
        let released_rows = released.iter().flatten().map(Batch::len).sum();
        self.meter.dequeue(released_rows);
        let count = |channels: &[InputChannel], state| {
            channels.iter().filter(|channel| channel.state == state).count()
        };
        let signal = if self.channels[slowest].state == ChannelState::Ending {
            self.channels[slowest].state = ChannelState::Ended;
            Some(if count(&self.channels, ChannelState::Ended) == self.channels.len() {
                Signal::End
            } else {
                Signal::InputEnded(slowest)
            })
        } else if count(&self.channels, ChannelState::Open) + count(&self.channels, ChannelState::AtBarrier)
            == 0
        {
            Some(Signal::Stop)
        } else if count(&self.channels, ChannelState::Open) == 0 {
            self.channels
                .iter_mut()
                .filter(|channel| channel.state == ChannelState::AtBarrier)
                .for_each(|channel| channel.state = ChannelState::Open);
            Some(Signal::Barrier)
        } else {
            None
        };
        if released_rows == 0 && signal.is_none() && frontier == self.frontier {
            return Ok(None);
        }
        self.frontier = frontier;
        let rows = match &self.side_by_side {
            Some(side_by_side) => side_by_side.merge(released)?,
            None if released.len() == 1 => Batch::concat(released.swap_remove(0))?,
            None => merge_streams(released.into_iter().flatten().collect())?,
        };
        Ok(Some(Message { rows, frontier, signal }))
    }

    fn on_barrier(&mut self, signal: Signal) -> Result {
        let Some((checkpoints, reader)) = &mut self.checkpoints else { return Ok(()) };
        let mut saved = InputGateSnapshot::default();
        if checkpoints.is_stateful() || checkpoints.may_swap() && signal.is_last() {
            for channel in &self.channels {
                saved.waiting.extend(channel.waiting.all()?.map(|rows| (channel.layout.clone(), rows)));
                saved
                    .last_broadcasts
                    .extend(channel.last_broadcast.clone().map(|row| (channel.layout.clone(), row)));
            }
            if let Some(broadcaster) = &mut self.broadcaster {
                // The next plan restores this gate from its last snapshot.
                let needs_all = checkpoints.needs_all_keys() || checkpoints.may_swap() && signal.is_last();
                (saved.keys, saved.coverage) = broadcaster.take_keys(needs_all);
            }
        }
        if signal.is_last() && !checkpoints.is_swapping() {
            self.meter.add_rows_held(saved.waiting.iter().map(|(_, rows)| rows.len()).sum());
        }

        checkpoints.acknowledge(signal, vec![(reader.clone(), Snapshot::InputGate(saved))]);
        Ok(())
    }

    /// Whether the stop of a swap has come, and the next plan could not take the rows that wait.
    fn must_flush(&self, slowest: usize) -> bool {
        self.channels[slowest].state == ChannelState::Stopped
            && self
                .channels
                .iter()
                .all(|channel| !matches!(channel.state, ChannelState::Open | ChannelState::AtBarrier))
            && self.checkpoints.as_ref().is_some_and(|(handle, reader)| handle.is_flushing(reader))
    }

    /// Reads only the inputs that hold the others back, so that inputs which are ahead wait at their sources. Inputs
    /// with equal frontiers are all read, since their sender may have to send on one before it can make rows for
    /// another.
    async fn receive(&mut self) -> Result<Option<ResentRows>> {
        let aligning = self
            .channels
            .iter()
            .any(|channel| matches!(channel.state, ChannelState::AtBarrier | ChannelState::Stopped));
        poll_fn(|context| {
            let letters = self.dead_letters.as_mut().filter(|_| self.frontier != Position::START);
            if let Some(Poll::Ready(resent @ Some(_))) = letters.map(|letters| letters.poll_recv(context)) {
                return Poll::Ready(Ok(resent));
            }
            let is_wanted = |channel: &&mut InputChannel| {
                channel.state == ChannelState::Open && (aligning || channel.frontier <= self.frontier)
            };
            for channel in self.channels.iter_mut().filter(is_wanted) {
                let polled = channel
                    .held
                    .take()
                    .map_or_else(|| channel.receiver.poll_recv(context), |held| Poll::Ready(Ok(held)));
                if let Poll::Ready(message) = polled {
                    return Poll::Ready(
                        message.map(|message| channel.accept(message, self.batch_rows)).map(|()| None),
                    );
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// Returns a callback that counts a buffer's dropped rows. `fields` is None for a stream of windows.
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
