//! The partitions of one reader, and how far it has come in each.

use contextor_model::connector::Error;
use contextor_model::wording::{counted, grouped};
use rdkafka::consumer::ConsumerContext;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::places::{Landmark, Place};
use super::queries::{Partition, Queries, list_of};
use crate::kafka::contact::Trouble;

pub struct Seat {
    pub topic: String,
    pub number: i32,
    pub place: Place,
    /// As the last chunk had it.
    pub sent: Place,
    /// The group's offset when it gave us the partition, which no commit may go back on.
    pub floor: Option<i64>,
}

#[derive(Default)]
pub struct Seats {
    pub all: Vec<Seat>,
    /// Messages come in runs from one partition.
    recent: usize,
}

impl Seat {
    pub fn new((topic, number): Partition, place: Place, floor: Option<i64>) -> Self {
        Seat { topic: topic.into(), number, place, sent: place, floor }
    }

    pub fn partition(&self) -> Partition<'_> {
        (&self.topic, self.number)
    }

    /// Moves past the message, and says whether it is one to read.
    pub fn pass(&mut self, message: &BorrowedMessage) -> Result<bool, Error> {
        let found = Landmark { offset: message.offset(), timestamp: message.timestamp().to_millis() };
        if found.offset < self.place.next {
            return match self.place.last {
                Some(last) if last.offset == found.offset && last != found => {
                    Err(self.changed(format!("has another message at offset {} than before", last.offset)))
                }
                _ => Ok(false),
            };
        }
        let is_wanted = self.place.end.is_none_or(|end| found.offset < end);
        self.place.advance(found.offset.saturating_add(1));
        if is_wanted {
            self.place.last = Some(found);
        }
        Ok(is_wanted)
    }

    fn changed(&self, how: String) -> Error {
        let Seat { topic, number, .. } = self;
        Error::Changed(format!(
            "partition {number} of `{topic}` {how}, so the topic has been created anew or has lost messages"
        ))
    }
}

impl Seats {
    pub fn find(&mut self, partition: Partition) -> Option<&mut Seat> {
        let is_it = |seat: &Seat| seat.number == partition.1 && seat.topic == partition.0;
        if !self.all.get(self.recent).is_some_and(is_it) {
            self.recent = self.all.iter().position(is_it)?;
        }
        self.all.get_mut(self.recent)
    }

    pub fn have_moved(&self) -> bool {
        self.all.iter().any(|seat| seat.place != seat.sent)
    }

    pub fn unfinished(&self) -> usize {
        self.all.iter().filter(|seat| !seat.place.is_finished()).count()
    }

    /// For a partition whose last offsets compaction has removed. rdkafka does not name its topic.
    pub fn reach_end(&mut self, number: i32) {
        let mut candidates = self.all.iter_mut().filter(|seat| seat.number == number);
        if let (Some(Seat { place, .. }), None) = (candidates.next(), candidates.next()) {
            place.advance(place.end.unwrap_or(place.next));
        }
    }

    /// Holds each place against what its partition has now, and gives the offsets to fetch from.
    pub fn verify<C: ConsumerContext>(
        &mut self,
        queries: &Queries<C>,
        source: &str,
    ) -> Result<TopicPartitionList, Trouble> {
        let partitions: Vec<_> = self.all.iter().map(Seat::partition).collect();
        let (firsts, ends) =
            (queries.edges(&partitions, Offset::Beginning)?, queries.edges(&partitions, Offset::End)?);
        let mut offsets = Vec::new();
        for ((seat, first), end) in self.all.iter_mut().zip(firsts).zip(ends) {
            let before = seat.place;
            if before.is_finished() {
                continue;
            }
            let needed = before.end.unwrap_or(before.next);
            if needed > end {
                return Err(Trouble::Final(
                    seat.changed(format!("ends at offset {end}, and had reached {needed}")),
                ));
            }
            seat.place.advance(first);
            if seat.place.next > before.next {
                tracing::warn!(
                    "`{source}` has lost up to {} of partition {} of `{}`: Kafka removed offsets {} to {} \
                     before they were read",
                    counted(seat.place.next.abs_diff(before.next), "message"),
                    seat.number,
                    seat.topic,
                    grouped(before.next.unsigned_abs()),
                    grouped((seat.place.next - 1).unsigned_abs()),
                );
            }
            // The last message is fetched once more, to see that it is still the same.
            let landmark = before.last.map(|last| last.offset).filter(|offset| *offset >= first);
            let seat = &*seat;
            if !seat.place.is_finished() {
                offsets.push((seat.partition(), Offset::Offset(landmark.unwrap_or(seat.place.next))));
            }
        }
        Ok(list_of(offsets))
    }
}
