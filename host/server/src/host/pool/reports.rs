//! The servers' reports of their partitions and failures, and the topology status that is built from them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use contextor_cluster::{PartitionPhase, PartitionReport};
use contextor_model::time::{SECOND, wall_clock};
use contextor_model::wording::counted;
use serde::{Deserialize, Serialize};

use super::Pool;
use crate::host::{Host, Topology};
use contextor_api::{self as api, Partition, PartitionState, State};

const FORMAT: u32 = 1;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// An unchanged report is published again after this long. A report expires after four times as long.
const REPOST_AFTER: i64 = 30 * SECOND;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerReport {
    format: u32,
    at: i64,
    pub id: String,
    server: String,
    failure: Option<String>,
    #[serde(rename = "tasks")]
    pub partitions: Vec<PartitionReport>,
}

fn prefix(topology: &str) -> String {
    format!("report/{topology}/")
}

#[derive(Default)]
pub struct Reporter {
    published: BTreeMap<String, ServerReport>,
    last_round: Option<Instant>,
}

impl Reporter {
    /// The entries to publish: changed reports, and tombstones for those that no longer apply.
    pub fn updates(&mut self, host: &Host, pool: &Pool) -> Vec<(String, Option<Vec<u8>>)> {
        if self.last_round.is_some_and(|last| last.elapsed() < REPORT_INTERVAL) {
            return Vec::new();
        }
        self.last_round = Some(Instant::now());
        let present = pool.own_reports(host);
        let gone = self.published.extract_if(.., |key, _| !present.contains_key(key));
        let mut updates: Vec<_> = gone.map(|(key, _)| (key, None)).collect();
        for (key, report) in present {
            let is_current = |old: &ServerReport| {
                report.at - old.at < REPOST_AFTER && *old == ServerReport { at: old.at, ..report.clone() }
            };
            if !self.published.get(&key).is_some_and(is_current) {
                updates.push((key.clone(), serde_json::to_vec(&report).ok()));
                self.published.insert(key, report);
            }
        }
        updates
    }

    pub fn tombstones(&mut self) -> Vec<(String, Option<Vec<u8>>)> {
        std::mem::take(&mut self.published).into_keys().map(|key| (key, None)).collect()
    }
}

impl Pool {
    fn own_report(&self, failure: Option<String>, partitions: Vec<PartitionReport>) -> ServerReport {
        ServerReport {
            format: FORMAT,
            at: wall_clock(),
            id: self.id.clone(),
            server: self.name.clone(),
            failure,
            partitions,
        }
    }

    fn own_reports(&self, host: &Host) -> BTreeMap<String, ServerReport> {
        let pooled = host.topologies().into_iter().filter(|topology| topology.is_pooled);
        let own = pooled.map(|it| {
            (
                it.qualified_name(),
                it.failure(),
                it.cluster_host().map(|it| it.partition_reports()).unwrap_or_default(),
            )
        });
        let rejected =
            self.rejected.lock().clone().into_iter().map(|(name, why)| (name, Some(why), Vec::new()));
        let told = own
            .chain(rejected)
            .filter(|(_, failure, partitions)| failure.is_some() || !partitions.is_empty());
        told.map(|(name, failure, partitions)| {
            (prefix(&name) + &self.id, self.own_report(failure, partitions))
        })
        .collect()
    }

    /// Every server's unexpired report on the topology, the newest last.
    pub(super) fn reports(&self, topology: &str) -> Vec<ServerReport> {
        let all = self.metadata.values_with_prefix(&prefix(topology));
        let all = all.iter().filter_map(|bytes| serde_json::from_slice::<ServerReport>(bytes).ok());
        all.filter(|it| it.format == FORMAT && wall_clock().saturating_sub(it.at) < 4 * REPOST_AFTER)
            .collect()
    }
}

fn partition_of(stage: &str, partition: i32, held: Option<(&str, &PartitionReport)>) -> Partition {
    let (state, restored, lag) = match held.map(|(_, report)| (report.phase, report.lag)) {
        None => (PartitionState::Unassigned, None, None),
        Some((PartitionPhase::Starting, _)) => (PartitionState::Starting, None, None),
        Some((PartitionPhase::Restoring { read, of }, _)) => {
            (PartitionState::Restoring, Some(read as f64 / of.max(1) as f64), None)
        }
        Some((PartitionPhase::Running, lag)) => (PartitionState::Running, None, Some(lag)),
    };
    Partition {
        stage: stage.into(),
        partition,
        server: held.map(|(server, _)| server.into()),
        state,
        restored,
        lag,
    }
}

impl Host {
    pub fn add_pool_status(&self, topology: &Topology, status: &mut api::TopologyStatus) {
        let Some(pool) = self.pool.as_ref().filter(|_| topology.is_pooled) else { return };
        let (name, cluster_host) = (topology.qualified_name(), topology.cluster_host());
        let mut reports: Vec<_> = pool.reports(&name).into_iter().filter(|it| it.id != pool.id).collect();
        reports.push(pool.own_report(
            None,
            cluster_host.iter().flat_map(|cluster_host| cluster_host.partition_reports()).collect(),
        ));

        let held: BTreeMap<(&str, i32), (&str, &PartitionReport)> = reports
            .iter()
            .flat_map(|report| {
                report.partitions.iter().map(|it| ((&*it.stage, it.partition), (&*report.server, it)))
            })
            .collect();
        let all: Vec<(&str, i32)> = match &cluster_host {
            Some(cluster_host) => cluster_host
                .stages()
                .flat_map(|(stage, count)| (0..count).map(move |it| (stage, it)))
                .collect(),
            None if status.summary.state == State::Failing => held.keys().copied().collect(),
            None => Vec::new(),
        };
        let partitions: Vec<_> =
            all.iter().map(|it| partition_of(it.0, it.1, held.get(it).copied())).collect();

        let failing = reports.iter().filter_map(|it| Some((&it.server, it.failure.as_ref()?)));
        status
            .notes
            .extend(failing.map(|(server, failure)| format!("`{server}` does not take part: {failure}")));
        let at_work: BTreeSet<_> = partitions.iter().filter_map(|it| it.server.as_ref()).collect();
        if !at_work.is_empty() {
            let at_work = counted(at_work.len() as u64, "server");
            status.notes.push(format!(
                "It runs on {at_work}. Counts and taps show only the share of `{}`",
                pool.name
            ));
        }
        let servers = pool.record(&name).ok().flatten().and_then(|record| record.servers);
        status.pool = Some(api::PoolStatus { servers, partitions });
    }
}
