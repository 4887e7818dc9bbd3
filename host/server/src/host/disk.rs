//! Measures the disk usage of each user who has topologies, sources or destinations.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Host;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The time between two measurements is at least this multiple of the time that one takes.
const TIME_PER_COUNT: u32 = 50;

/// Usage is measured this often even without activity, to catch the last checkpoints and changes made by other
/// programs.
const MAX_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default)]
pub struct DiskUsage {
    pub bytes: u64,
    pub in_spools: u64,
}

pub fn usage_of(folder: &Path, workspace: &Path) -> DiskUsage {
    let add = |sum: DiskUsage, entry: std::fs::DirEntry| {
        let more = match entry.metadata() {
            Ok(found) if found.is_dir() => usage_of(&entry.path(), workspace),
            found => {
                let is_spool = entry.file_name().as_encoded_bytes().ends_with(b".spool")
                    && !folder.starts_with(workspace);
                let bytes = found.map_or(0, |found| found.len());
                DiskUsage { bytes, in_spools: if is_spool { bytes } else { 0 } }
            }
        };
        DiskUsage { bytes: sum.bytes + more.bytes, in_spools: sum.in_spools + more.in_spools }
    };
    folder.read_dir().into_iter().flatten().flatten().fold(DiskUsage::default(), add)
}

pub async fn watch(host: Arc<Host>) {
    // For each owner's last measurement: the activity count, when it began, and how long it took.
    let mut counted: HashMap<i64, (u64, Instant, Duration)> = HashMap::new();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let mut activity: HashMap<i64, u64> = HashMap::new();
        host.topologies().iter().for_each(|it| *activity.entry(it.owner.id).or_default() += it.activity());
        host.all_named().iter().for_each(|it| *activity.entry(it.owner.id).or_default() += it.activity());
        for owner in host.owners() {
            let Some(&activity) = activity.get(&owner.id) else { continue };
            let is_due = counted.get(&owner.id).is_none_or(|(before, at, took)| {
                let may_differ = *before != activity || owner.disk_left() == 0 || at.elapsed() > MAX_INTERVAL;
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
