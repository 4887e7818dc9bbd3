//! Counts what each user has on disk, while anything of theirs is at work.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Host;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Counting takes at most one part in so many of the time.
const TIME_PER_COUNT: u32 = 50;

/// For what the last checkpoints changed, and what was done behind the server's back.
const LONGEST_REST: Duration = Duration::from_secs(30);

pub fn bytes_under(folder: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => bytes_under(&entry.path()),
        found => found.map_or(0, |found| found.len()),
    };
    folder.read_dir().into_iter().flatten().flatten().map(size).sum()
}

pub async fn watch(host: Arc<Host>) {
    // For each owner: how much had happened at the last count, when that was, and how long it took.
    let mut counted: HashMap<i64, (u64, Instant, Duration)> = HashMap::new();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let mut activity: HashMap<i64, u64> = HashMap::new();
        host.topologies().iter().for_each(|it| *activity.entry(it.owner.id).or_default() += it.activity());
        host.all_named().iter().for_each(|it| *activity.entry(it.owner.id).or_default() += it.activity());
        for owner in host.owners() {
            let Some(&activity) = activity.get(&owner.id) else { continue };
            let is_due = counted.get(&owner.id).is_none_or(|(before, at, took)| {
                let may_differ = *before != activity || owner.disk_left() == 0 || at.elapsed() > LONGEST_REST;
                may_differ && at.elapsed() > *took * TIME_PER_COUNT
            });
            if is_due {
                let (id, began) = (owner.id, Instant::now());
                tokio::task::spawn_blocking(move || owner.measure_disk()).await.ok();
                counted.insert(id, (activity, began, began.elapsed()));
            }
        }
    }
}
