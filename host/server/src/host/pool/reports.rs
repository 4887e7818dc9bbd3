//! What each server tells the others of its part in a topology, and the status that comes of that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use contextor_cluster::{Phase, TaskReport};
use contextor_model::time::{SECOND, wall_clock};
use contextor_model::wording::counted;
use serde::{Deserialize, Serialize};

use super::Pool;
use crate::host::{Host, Topology};
use crate::locked;
use crate::wire::{self, Partition, PartitionState, State};

const FORMAT: u32 = 1;
const REPORT_EVERY: Duration = Duration::from_secs(2);

/// One that has not changed is posted again after this, and counts for four times as long.
const FRESH: i64 = 30 * SECOND;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    format: u32,
    at: i64,
    pub id: String,
    server: String,
    failure: Option<String>,
    pub tasks: Vec<TaskReport>,
}

fn prefix(topology: &str) -> String {
    format!("report/{topology}/")
}

#[derive(Default)]
pub struct Reporter {
    posted: BTreeMap<String, Report>,
    last_round: Option<Instant>,
}

impl Reporter {
    pub fn news(&mut self, host: &Host, pool: &Pool) -> Vec<(String, Option<Vec<u8>>)> {
        if self.last_round.is_some_and(|last| last.elapsed() < REPORT_EVERY) {
            return Vec::new();
        }
        self.last_round = Some(Instant::now());
        let present = pool.own_reports(host);
        let gone = self.posted.extract_if(.., |key, _| !present.contains_key(key));
        let mut news: Vec<_> = gone.map(|(key, _)| (key, None)).collect();
        for (key, report) in present {
            let says_it =
                |old: &Report| report.at - old.at < FRESH && *old == Report { at: old.at, ..report.clone() };
            if !self.posted.get(&key).is_some_and(says_it) {
                news.push((key.clone(), serde_json::to_vec(&report).ok()));
                self.posted.insert(key, report);
            }
        }
        news
    }

    pub fn farewell(&mut self) -> Vec<(String, Option<Vec<u8>>)> {
        std::mem::take(&mut self.posted).into_keys().map(|key| (key, None)).collect()
    }
}

impl Pool {
    fn own_report(&self, failure: Option<String>, tasks: Vec<TaskReport>) -> Report {
        Report {
            format: FORMAT,
            at: wall_clock(),
            id: self.id.clone(),
            server: self.name.clone(),
            failure,
            tasks,
        }
    }

    fn own_reports(&self, host: &Host) -> BTreeMap<String, Report> {
        let pooled = host.topologies().into_iter().filter(|topology| topology.is_pooled);
        let own = pooled
            .map(|it| (it.whole_name(), it.failure(), it.member().map(|it| it.tasks()).unwrap_or_default()));
        let unadmitted =
            locked(&self.unadmitted).clone().into_iter().map(|(name, why)| (name, Some(why), Vec::new()));
        let told = own.chain(unadmitted).filter(|(_, failure, tasks)| failure.is_some() || !tasks.is_empty());
        told.map(|(name, failure, tasks)| (prefix(&name) + &self.id, self.own_report(failure, tasks)))
            .collect()
    }

    /// The newest last.
    pub(super) fn reports(&self, topology: &str) -> Vec<Report> {
        let all = self.board.under(&prefix(topology));
        let all = all.iter().filter_map(|bytes| serde_json::from_slice::<Report>(bytes).ok());
        all.filter(|it| it.format == FORMAT && wall_clock().saturating_sub(it.at) < 4 * FRESH).collect()
    }
}

fn partition_of(stage: &str, partition: i32, held: Option<(&str, &TaskReport)>) -> Partition {
    let (state, restored, lag) = match held.map(|(_, task)| (task.phase, task.lag)) {
        None => (PartitionState::Unassigned, None, None),
        Some((Phase::Starting, _)) => (PartitionState::Starting, None, None),
        Some((Phase::Restoring { read, of }, _)) => {
            (PartitionState::Restoring, Some(read as f64 / of.max(1) as f64), None)
        }
        Some((Phase::Running, lag)) => (PartitionState::Running, None, Some(lag)),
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
    pub fn add_pool_status(&self, topology: &Topology, status: &mut wire::TopologyStatus) {
        let Some(pool) = self.pool.as_ref().filter(|_| topology.is_pooled) else { return };
        let (name, member) = (topology.whole_name(), topology.member());
        let mut reports: Vec<_> = pool.reports(&name).into_iter().filter(|it| it.id != pool.id).collect();
        reports.push(pool.own_report(None, member.iter().flat_map(|member| member.tasks()).collect()));

        let held: BTreeMap<(&str, i32), (&str, &TaskReport)> = reports
            .iter()
            .flat_map(|report| {
                report.tasks.iter().map(|it| ((&*it.stage, it.partition), (&*report.server, it)))
            })
            .collect();
        let all: Vec<(&str, i32)> = match &member {
            Some(member) => {
                member.stages().flat_map(|(stage, count)| (0..count).map(move |it| (stage, it))).collect()
            }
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
        let servers = pool.entry(&name).ok().flatten().and_then(|entry| entry.servers);
        status.pool = Some(wire::PoolStatus { servers, partitions });
    }
}
