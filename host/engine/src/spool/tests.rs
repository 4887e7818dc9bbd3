//! Random appends, crashes and trims, against a list.

use std::borrow::Cow;
use std::fs::File;

use contextor_model::connector::{Bookmark, Message};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::segment::{self, Record};
use super::{Collector, Reader, Spool};
use crate::source::Arrival;

#[derive(Clone, Debug)]
enum Step {
    Append(usize),
    /// After so many more records.
    Checkpoint(usize),
    /// With so many bytes of a record written, or as many zeros; and perhaps the newest checkpoint is lost.
    Crash {
        torn: usize,
        blank: bool,
        falls_back: bool,
    },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => (0..300_usize).prop_map(Step::Append),
        2 => (0..6_usize).prop_map(Step::Checkpoint),
        1 => (0..60_usize, any::<bool>(), any::<bool>())
            .prop_map(|(torn, blank, falls_back)| Step::Crash { torn, blank, falls_back }),
    ]
}

fn record(number: usize, length: usize) -> (Message, Vec<u8>) {
    let message =
        Message { topic: number.to_string(), payload: vec![7; length].into(), ..Message::default() };
    let bytes = Record { arrival: Arrival::EARLIEST, messages: Cow::Owned(vec![message.clone()]) }.encode();
    (message, bytes.unwrap())
}

fn unread(spool: Spool) -> (Spool, Vec<Message>) {
    let (spool, threads) =
        (std::sync::Arc::new(spool), tokio::runtime::Builder::new_current_thread().build().unwrap());
    let collector =
        Collector::new(spool.clone(), std::sync::Arc::new(crate::Meter::new("source", 1)), threads.handle());
    let (mut reader, end) = (Reader::new(spool.clone(), &collector).unwrap(), spool.files().end);
    let records = std::iter::from_fn(|| reader.next_before(end).unwrap());
    let messages = records.flat_map(|record| record.messages.into_owned()).collect();
    drop((reader, collector, threads));
    (std::sync::Arc::into_inner(spool).unwrap(), messages)
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn all_after_either_of_the_last_two_checkpoints_can_be_read(steps in prop::collection::vec(step(), 0..50)) {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("spools/source");
        let mut spool = Spool::open(folder.clone(), None, 4000).unwrap().0;
        let (mut all, mut checkpoints): (Vec<(Message, u64)>, _) = (Vec::new(), [0, 0]);
        for step in steps.into_iter().chain([Step::Crash { torn: 0, blank: false, falls_back: true }]) {
            match step {
                Step::Append(length) => {
                    let (message, bytes) = record(all.len(), length);
                    spool.roll_over().unwrap();
                    all.push((message, spool.append(&bytes).unwrap()));
                }
                Step::Checkpoint(more) => {
                    checkpoints = [checkpoints[1], all.len().min(checkpoints[1] + more)];
                    all[..checkpoints[1]].last().inspect(|(_, end)| spool.settle(&Bookmark::of(*end)));
                }
                Step::Crash { torn, blank, falls_back } => {
                    spool.append(&if blank { vec![0; torn] } else { record(0, 100).1[..torn].into() }).unwrap();
                    checkpoints[1] = checkpoints[usize::from(!falls_back)];
                    let (passed, rest) = all.split_at(checkpoints[1]);
                    let (opened, count) = Spool::open(folder.clone(), passed.last().map(|it| it.1), 4000).unwrap();
                    let messages;
                    (spool, messages) = unread(opened);
                    prop_assert_eq!(count as usize, rest.len());
                    prop_assert!(messages.iter().eq(rest.iter().map(|(message, _)| message)));
                }
            }
        }
    }
}

#[test]
fn a_changed_byte_is_never_taken_for_an_unfinished_write() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("spools/source");
    let spool = Spool::open(folder.clone(), None, 4000).unwrap().0;
    (0..2).for_each(|number| _ = spool.append(&record(number, 10).1).unwrap());
    let path = segment::path_of(&folder, 0);
    let sound = std::fs::read(&path).unwrap();
    for at in 0..sound.len() {
        let mut damaged = sound.clone();
        damaged[at] ^= 0x10;
        std::fs::write(&path, damaged).unwrap();
        assert!(Spool::open(folder.clone(), None, 4000).is_err(), "byte {at}");
        assert_eq!(File::open(&path).unwrap().metadata().unwrap().len(), sound.len() as u64);
    }
}
