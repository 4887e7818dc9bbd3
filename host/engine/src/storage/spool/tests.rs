//! Checks a spool against a list, under random appends, crashes and trims.

use std::fs::File;

use contextor_model::connector::{Message, SessionUpdate};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::segment::{self, Record};
use super::{Spool, SpoolCursor, SpoolReader};
use crate::data::Arrival;

#[derive(Clone, Debug)]
enum Step {
    Append(usize),
    /// A checkpoint that passes this many more records.
    Checkpoint(usize),
    /// A crash that leaves `torn` bytes of a record, or zeros if `blank`. `falls_back` loses the newest checkpoint.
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

fn message(number: usize, length: usize) -> Message {
    Message { topic: number.to_string(), payload: vec![7; length].into(), ..Message::default() }
}

/// Every fifth update is a snapshot.
fn update(number: usize) -> SessionUpdate {
    let bytes = number.to_string().into();
    if number.is_multiple_of(5) { SessionUpdate::Snapshot(bytes) } else { SessionUpdate::Delta(bytes) }
}

fn record(number: usize, length: usize) -> Record<'static> {
    let (messages, session) = (vec![message(number, length)].into(), vec![update(number)].into());
    Record { arrival: Arrival::EARLIEST, messages, session }
}

fn append(spool: &Spool, record: &Record) -> u64 {
    spool.roll_over().and_then(|()| spool.append(record, &record.encode()?)).unwrap()
}

fn unread(cursor: &SpoolCursor) -> Vec<Message> {
    let (mut reader, end) = (SpoolReader::new(cursor).unwrap(), cursor.spool.files().end);
    let records = std::iter::from_fn(|| reader.next_before(end).unwrap());
    records.flat_map(|record| record.messages.into_owned()).collect()
}

#[test]
fn a_shared_spool_keeps_what_its_slowest_reader_has_not_had() {
    let scratch = tempfile::tempdir().unwrap();
    let open =
        || std::sync::Arc::new(Spool::open_shared(scratch.path().join("spools/shared"), 4000).unwrap());
    let fill = |spool: &Spool, numbers: std::ops::Range<usize>| {
        numbers.map(|number| append(spool, &record(number, 200))).max().unwrap()
    };
    let spool = open();
    let end = fill(&spool, 0..50);
    spool.add_reader("first").unwrap();
    let first = spool.cursor("first", None).unwrap();
    assert_eq!(unread(&first).len(), 50, "what nobody has read waits for the first reader");
    first.commit(&first.offset(end));
    spool.remove_reader("first").unwrap();
    assert!(spool.bytes() < 1000);

    ["fast", "slow"].into_iter().for_each(|reader| spool.add_reader(reader).unwrap());
    let (end, fast) = (fill(&spool, 50..60), spool.cursor("fast", None).unwrap());
    (0..2).for_each(|_| fast.commit(&fast.offset(end)));

    let spool = open();
    let slow = spool.cursor("slow", Some(&fast.offset(end))).unwrap();
    assert!(unread(&slow).into_iter().eq((50..60).map(|number| message(number, 200))), "another's bookmark");
    let fast = spool.cursor("fast", Some(&fast.offset(end))).unwrap();
    assert_eq!(unread(&fast), []);
    (0..2).for_each(|_| fast.commit(&fast.offset(end)));
    assert!(spool.bytes() > 2000);
    spool.remove_reader("slow").unwrap();
    assert!(spool.bytes() < 1000);
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn all_after_either_of_the_last_two_checkpoints_can_be_read(steps in prop::collection::vec(step(), 0..50)) {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("spools/source");
        let mut cursor = Spool::open(folder.clone(), None, 4000).unwrap().0.into_sole_cursor(0);
        let (mut all, mut checkpoints): (Vec<(Message, u64)>, _) = (Vec::new(), [0, 0]);
        for step in steps.into_iter().chain([Step::Crash { torn: 0, blank: false, falls_back: true }]) {
            match step {
                Step::Append(length) => {
                    all.push((message(all.len(), length), append(&cursor.spool, &record(all.len(), length))));
                }
                Step::Checkpoint(more) => {
                    checkpoints = [checkpoints[1], all.len().min(checkpoints[1] + more)];
                    all[..checkpoints[1]].last().inspect(|(_, end)| cursor.commit(&cursor.offset(*end)));
                }
                Step::Crash { torn, blank, falls_back } => {
                    let unfinished = record(0, 100);
                    let bytes = if blank { vec![0; torn] } else { unfinished.encode().unwrap()[..torn].into() };
                    cursor.spool.append(&unfinished, &bytes).unwrap();
                    checkpoints[1] = checkpoints[usize::from(!falls_back)];
                    let (passed, rest) = all.split_at(checkpoints[1]);
                    let offset = passed.last().map(|it| it.1);
                    let (opened, count) = Spool::open(folder.clone(), offset, 4000).unwrap();
                    cursor = opened.into_sole_cursor(offset.unwrap_or(0));
                    let messages = unread(&cursor);
                    prop_assert_eq!(count as usize, rest.len());
                    let since_snapshot = all.len().saturating_sub(1) / 5 * 5..all.len();
                    prop_assert_eq!(cursor.spool.session(), since_snapshot.map(update).collect::<Vec<_>>());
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
    (0..2).for_each(|number| _ = append(&spool, &record(number, 10)));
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
