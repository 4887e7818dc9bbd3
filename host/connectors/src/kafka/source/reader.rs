//! One consumer, which turns its share of the partitions into chunks.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use contextor_model::connector::Error;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::commits::Commits;
use super::intake::Intake;
use super::member::{self, Change, Membership};
use super::queries::{Queries, list_of};
use super::run::{Shared, TICK};
use super::seats::{Seat, Seats};
use crate::kafka::contact::{MOST_PATIENCE, Trouble, lock, unusable};
use crate::net::Backoff;

const CHUNKS_UNDER_WAY: usize = 2;
/// After so long without room, a member stops fetching, so that it can go on polling and stay in its group.
const LONGEST_UNPOLLED: Duration = Duration::from_secs(1);

pub struct Reader<'a> {
    pub shared: &'a Shared,
    index: usize,
    pub consumer: &'a BaseConsumer<Membership>,
    pub seats: Seats,
    /// Partitions from the group whose offsets are not known yet.
    granted: Option<Vec<(String, i32)>>,
    /// The era in which the fetching began. None while nothing is fetched.
    fetching: Option<usize>,
    is_ready: bool,
    pub has_read: bool,
    backoff: Backoff,
    retry_at: Instant,
    /// Has a token for each chunk that may still be sent.
    room: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

pub fn read(shared: &Shared, index: usize) -> Result<(), Error> {
    let mut config = shared.config();
    config.set("enable.partition.eof", shared.job.is_bounded.to_string());
    if let Some(instance) = config.get("group.instance.id").map(|name| format!("{name}-{index}")) {
        config.set("group.instance.id", instance);
    }
    let consumer: BaseConsumer<_> = config.create_with_context(Membership::default()).map_err(unusable)?;
    if shared.is_member() {
        let topics: Vec<_> = shared.job.topics.iter().map(String::as_str).collect();
        consumer.subscribe(&topics).map_err(|error| Error::Refused(error.to_string()))?;
    }
    let mut reader = Reader {
        shared,
        index,
        consumer: &consumer,
        seats: Seats::default(),
        granted: None,
        fetching: None,
        is_ready: false,
        has_read: false,
        backoff: Backoff::default(),
        retry_at: Instant::now(),
        room: mpsc::channel(),
    };
    (0..CHUNKS_UNDER_WAY).for_each(|_| reader.give_room());
    let outcome = reader.run();
    consumer.context().is_leaving.store(true, SeqCst);
    if shared.is_member() && outcome.is_ok() {
        member::hand_over(shared, &consumer, &reader.seats.all);
    }
    consumer.unassign().ok();
    outcome
}

impl Reader<'_> {
    fn run(&mut self) -> Result<(), Error> {
        let (shared, mut commits) = (self.shared, Commits::default());
        let (mut polled, mut tended) = (Instant::now(), Instant::now());
        while !shared.over.load(SeqCst) {
            self.follow_group();
            let is_stopping = shared.stopping.load(SeqCst);
            if is_stopping && !shared.is_member() {
                break;
            }
            if !is_stopping && self.room.1.recv_timeout(TICK).is_ok() {
                if self.fetching != Some(shared.era.load(SeqCst)) {
                    self.stop_fetching();
                    self.try_to_fetch()?;
                }
                let unfinished = self.seats.unfinished();
                self.pass_on_chunk()?;
                polled = Instant::now();
                if shared.job.is_bounded && self.fetching.is_some() && self.have_ended(unfinished) {
                    shared.reader_finished();
                    break;
                }
            } else if shared.is_member() && (is_stopping || polled.elapsed() > LONGEST_UNPOLLED) {
                self.stop_fetching();
                self.consumer.poll(TICK);
            }
            if shared.is_member() && tended.elapsed() >= TICK && !self.has_group_news() {
                commits.in_passing(self.consumer, &member::safe_offsets(shared, &self.seats.all));
                tended = Instant::now();
            }
        }
        Ok(())
    }

    fn has_group_news(&self) -> bool {
        lock(&self.consumer.context().change).is_some()
    }

    fn follow_group(&mut self) {
        let Some(change) = lock(&self.consumer.context().change).take() else { return };
        let seats = std::mem::take(&mut self.seats);
        (self.fetching, self.granted, self.retry_at) = (None, None, Instant::now());
        match change {
            Change::Granted(partitions) => self.granted = Some(partitions),
            Change::Revoked => {
                member::hand_over(self.shared, self.consumer, &seats.all);
                self.consumer.unassign().ok();
            }
        }
    }

    pub fn stop_fetching(&mut self) {
        if self.fetching.take().is_some() {
            self.consumer.assign(&TopicPartitionList::new()).ok();
        }
    }

    /// The overseer meets the same passing troubles, and reports them.
    fn try_to_fetch(&mut self) -> Result<(), Error> {
        let awaits_group = self.shared.is_member() && self.granted.is_none() && self.seats.all.is_empty();
        if awaits_group || Instant::now() < self.retry_at {
            return Ok(());
        }
        let outcome = self.fetch();
        self.retry_at = Instant::now() + self.backoff.next_pause().min(LONGEST_UNPOLLED);
        outcome.or_else(|trouble| self.suffer(trouble))
    }

    fn fetch(&mut self) -> Result<(), Trouble> {
        let (shared, queries) = (self.shared, Queries { consumer: self.consumer, patience: MOST_PATIENCE });
        let era = shared.era.load(SeqCst);
        if let Some(granted) = &self.granted {
            self.seats.all = member::take_over(shared, &queries, granted)?;
            self.granted = None;
        } else if !shared.is_member() {
            self.take_share();
        }
        self.consumer.assign(&self.seats.verify(&queries, shared.link.name())?)?;
        self.fetching = Some(era);
        self.backoff.reset();
        if !std::mem::replace(&mut self.is_ready, true) {
            shared.ready.fetch_add(1, SeqCst);
        }
        Ok(())
    }

    /// A partition keeps its reader when others are added.
    fn take_share(&mut self) {
        let job = &self.shared.job;
        for (topic, number, place) in lock(&self.shared.starts).iter() {
            let turn = job.topics.partition_point(|other| other.as_str() < topic) + number as usize;
            if turn % job.readers == self.index && self.seats.find((topic, number)).is_none() {
                self.seats.all.push(Seat::new((topic, number), place, None));
            }
        }
    }

    /// Waits a moment for one message, and then takes only what is there already.
    fn pass_on_chunk(&mut self) -> Result<(), Error> {
        let (consumer, mut wait) = (self.consumer, TICK);
        let mut intake = Intake::new(&self.shared.job.decoder, self.shared.is_recorded);
        while let Some(polled) = consumer.poll(wait) {
            let message = match polled {
                Ok(message) => message,
                Err(error) => {
                    self.consider(error)?;
                    break;
                }
            };
            let topic = message.topic();
            let Some(seat) = self.seats.find((topic, message.partition())) else { break };
            if seat.pass(&message)? {
                intake.push(topic, &message);
            }
            if intake.is_full() || seat.place.is_finished() {
                break;
            }
            wait = Duration::ZERO;
        }
        if self.seats.have_moved() {
            self.has_read = true;
        } else if self.fetching.is_some() && !self.has_group_news() {
            self.pass_markers();
        }
        if !self.seats.have_moved() {
            self.give_room();
            return Ok(());
        }
        let moves = self.seats.all.iter().map(|seat| (seat.partition(), seat.place));
        self.shared.send(intake.finish(), moves, Some(self.room.0.clone()));
        self.seats.all.iter_mut().for_each(|seat| seat.sent = seat.place);
        Ok(())
    }

    fn give_room(&self) {
        self.room.0.send(()).ok();
    }

    /// The ends of transactions have offsets, but never come as messages.
    fn pass_markers(&mut self) {
        let Ok(positions) = self.consumer.position() else { return };
        for position in positions.elements() {
            let seat = self.seats.find((position.topic(), position.partition()));
            if let (Some(seat), Offset::Offset(next)) = (seat, position.offset()) {
                seat.place.advance(next);
            }
        }
    }

    /// Stops fetching what has ended since there were `unfinished`.
    fn have_ended(&self, unfinished: usize) -> bool {
        if self.seats.unfinished() < unfinished {
            let ended = self.seats.all.iter().filter(|seat| seat.place.is_finished());
            let ended = list_of(ended.map(|seat| (seat.partition(), Offset::Invalid)));
            self.consumer.pause(&ended).ok();
        }
        self.seats.unfinished() == 0
    }
}
