//! Random checkpoints and restarts, against a map of what each node should hold.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::checkpoint::{Coverage, KeySnapshot, OperatorSnapshot};
use crate::data::Key;

type Model = BTreeMap<String, BTreeMap<Key, Vec<u8>>>;

fn key_of(number: u16) -> Key {
    format!("{}{number}", "long-prefix-".repeat(usize::from(number % 3))).as_bytes().into()
}

fn snapshot_of(keys: BTreeMap<Key, Vec<u8>>, removed: Vec<Key>, coverage: Coverage) -> Snapshot {
    let saved = |(key, state)| KeySnapshot {
        key,
        last_seen: None,
        plugin: Some(state),
        timer: None,
        windows: None,
        order: None,
    };
    let keys = keys.into_iter().map(saved).collect();
    Snapshot::Keys(OperatorSnapshot { keys, removed, coverage, ..OperatorSnapshot::default() })
}

fn store(directory: &mut StateDirectory, snapshots: &[(String, Snapshot)]) {
    let header = CheckpointHeader { number: directory.next_number(), ..CheckpointHeader::default() };
    directory.store(&header, &Vec::from_iter(snapshots)).unwrap();
}

fn reopen(path: &Path) -> (StateDirectory, Model) {
    let mut directory = StateDirectory::open(path).unwrap();
    let mut found = Model::new();
    for (name, snapshot) in directory.load().unwrap().into_iter().flat_map(|it| it.snapshots) {
        let Snapshot::Keys(operator) = snapshot else { panic!("only keys were stored") };
        found.insert(name, operator.keys.into_iter().map(|it| (it.key, it.plugin.unwrap())).collect());
    }
    (directory, found)
}

fn key_files(path: &Path) -> Vec<PathBuf> {
    let names = BTreeSet::from_iter(names_in(path).unwrap());
    names.into_iter().filter(|name| key_file::number_in(name).is_some()).map(|name| path.join(name)).collect()
}

/// A node's change in one checkpoint: its kind, the first key, how many keys, and the size of their states.
fn changes() -> impl Strategy<Value = (u8, u16, u16, usize)> {
    (
        0..12_u8,
        0..300_u16,
        prop_oneof![0..4_u16, 0..200_u16],
        prop_oneof![9 => 0..200_usize, 1 => 2000..3000_usize],
    )
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_restart_finds_the_keys_of_the_last_checkpoint(
        steps in prop::collection::vec(([changes(), changes()], 0..6_u8), 30..60),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (mut directory, mut model) = reopen(folder.path());
        for ((nodes, afterwards), round) in steps.into_iter().zip(0_u8..) {
            let mut snapshots = Vec::new();
            for (name, (kind, first, count, size)) in ["a", "b"].into_iter().zip(nodes) {
                if kind == 0 {
                    model.remove(name);
                    continue;
                }
                let (held, keys) = (model.entry(name.into()).or_default(), (first..first + count).map(key_of));
                let removed: Vec<Key> = keys.clone().filter(|key| kind <= 5 && held.remove(key).is_some()).collect();
                let written: BTreeMap<_, _> = keys.filter(|_| kind >= 5).map(|key| (key, vec![round; size])).collect();
                held.extend(written.clone());
                snapshots.push((name.into(), match kind {
                    1 => snapshot_of(held.clone(), removed, Coverage::All),
                    _ => snapshot_of(written, removed, Coverage::Changed),
                }));
            }
            store(&mut directory, &snapshots);
            if afterwards == 0 {
                drop(directory);
                let found;
                (directory, found) = reopen(folder.path());
                prop_assert!(found == model, "after checkpoint {round}");
            } else if afterwards < 4 {
                directory.keys.finish_compaction();
            }
        }
        drop(directory);
        prop_assert!(reopen(folder.path()).1 == model);
    }
}

fn states(keys: std::ops::Range<u16>, byte: u8) -> BTreeMap<Key, Vec<u8>> {
    keys.map(|number| (key_of(number), vec![byte; 100])).collect()
}

fn store_changed(directory: &mut StateDirectory, keys: BTreeMap<Key, Vec<u8>>, removed: Vec<Key>) {
    store(directory, &[("a".into(), snapshot_of(keys, removed, Coverage::Changed))]);
}

#[test]
fn the_folder_stays_within_a_few_times_its_keys_and_shrinks_with_them() {
    let folder = tempfile::tempdir().unwrap();
    let bytes =
        || key_files(folder.path()).iter().map(|file| file.metadata().map_or(0, |it| it.len())).sum::<u64>();
    let (mut directory, _) = reopen(folder.path());
    store_changed(&mut directory, states(0..10_000, 0), Vec::new());
    let whole = bytes();
    for round in 0..60 {
        let first = u16::from(round) % 5 * 2000;
        store_changed(&mut directory, states(first..first + 2000, round), Vec::new());
        directory.keys.finish_compaction();
        assert!(bytes() < 4 * whole, "{} of {whole} after round {round}", bytes());
    }
    store_changed(&mut directory, BTreeMap::new(), (0..10_000).map(key_of).collect());
    for _ in 0..4 {
        directory.keys.finish_compaction();
        store_changed(&mut directory, BTreeMap::new(), Vec::new());
    }
    assert_eq!(bytes(), 0);
}

#[test]
fn a_damaged_key_file_is_never_read_as_state() {
    let folder = tempfile::tempdir().unwrap();
    let (mut directory, _) = reopen(folder.path());
    store_changed(&mut directory, states(0..10_000, 1), Vec::new());
    store_changed(&mut directory, states(0..3000, 2), Vec::new());
    drop(directory);
    let damage = |file: &PathBuf| {
        let mut bytes = fs::read(file).unwrap();
        bytes[100_000] ^= 1;
        fs::write(file, bytes).unwrap();
    };
    let files = key_files(folder.path());
    damage(&files[1]);
    assert!(reopen(folder.path()).1["a"] == states(0..10_000, 1));
    damage(&files[0]);
    assert!(matches!(StateDirectory::open(folder.path()).unwrap().load(), Err(StateFault::NoCheckpoint)));
}

#[test]
fn a_key_file_that_is_lost_during_a_run_is_written_again() {
    let folder = tempfile::tempdir().unwrap();
    let (mut directory, _) = reopen(folder.path());
    store_changed(&mut directory, states(0..10_000, 1), Vec::new());
    assert!(!directory.needs_all_keys());
    fs::remove_file(&key_files(folder.path())[0]).unwrap();
    store_changed(&mut directory, BTreeMap::new(), Vec::new());
    assert!(directory.needs_all_keys());
    store(&mut directory, &[("a".into(), snapshot_of(states(0..10_000, 1), Vec::new(), Coverage::All))]);
    assert!(!directory.needs_all_keys());
    drop(directory);
    assert!(reopen(folder.path()).1["a"] == states(0..10_000, 1));
}
