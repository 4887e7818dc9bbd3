//! The thread that reads the board, and posts this server's reports.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Error;

use super::reports::Reporter;
use super::{Pool, entry};
use crate::host::{Host, Order};
use crate::refusal::{Outcome, Refusal};
use crate::store::{Kind, Tuning, User};
use crate::wire::Role;
use crate::{locked, names};

pub const LOOK_EVERY: Duration = Duration::from_millis(250);
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(5);

impl Host {
    pub(in crate::host) fn follow_pool(self: &Arc<Self>) -> Outcome {
        let Some(pool) = self.pool.clone() else { return Ok(()) };
        let (host, mut reporter) = (self.clone(), Reporter::default());
        std::thread::Builder::new().name("pool".into()).spawn(move || {
            while !pool.leaving.is_called() {
                if let (Err(error), false) = (host.attend(&pool, &mut reporter), pool.leaving.is_called()) {
                    tracing::error!("This server is out of touch with its pool, and keeps trying: {error}");
                    pool.leaving.sleep(PAUSE_AFTER_TROUBLE);
                }
            }
            pool.has_left.call(Duration::ZERO);
        })?;
        Ok(())
    }

    fn attend(self: &Arc<Self>, pool: &Pool, reporter: &mut Reporter) -> Result<(), Error> {
        let mut visit = pool.board.visit(&pool.leaving)?;
        while !pool.leaving.is_called() {
            let changes = pool.board.take_changes();
            let mut due: BTreeSet<_> =
                changes.iter().filter_map(|key| entry::topology_in(key)).map(String::from).collect();
            due.extend(locked(&pool.unadmitted).keys().cloned());
            due.iter().for_each(|topology| pool.note_admission(topology, self.heed(pool, topology)));
            match &reporter.news(self, pool)[..] {
                [] => visit.catch_up()?,
                news => visit.post(news)?,
            }
            pool.leaving.sleep(LOOK_EVERY);
        }
        visit.post(&reporter.farewell())
    }

    fn heed(self: &Arc<Self>, pool: &Pool, whole_name: &str) -> Outcome {
        let known = self.topologies().into_iter().find(|it| it.whole_name() == whole_name);
        if let Some(topology) = known.as_ref().filter(|topology| topology.is_pooled) {
            topology.tell(Order::Follow);
            return Ok(());
        }
        let Some(entry) = pool.entry(whole_name)? else { return Ok(()) };
        let Some(wanted) = entry.wanted else { return Ok(()) };
        if known.is_some() {
            return Err(Refusal::conflict("it has a topology of its own by that name"));
        }
        let (owner, name) = whole_name.split_once('/').unwrap_or_default();
        let start = (wanted, Tuning { is_pooled: true, birth: Some(entry.birth), ..Tuning::default() });
        let item = self.add_item(Kind::Topology, &self.account_for(owner)?, name, start, &entry.revision)?;
        self.admit_topology(item).map(|topology| topology.tell(Order::Follow))
    }

    /// A name means one person throughout the pool. No password fits an account that is made here.
    fn account_for(&self, name: &str) -> Outcome<User> {
        names::check_user(name)?;
        match self.store.user(name)? {
            Some(user) => Ok(user),
            None if self.store.users()?.is_empty() => Err(Refusal::conflict("it has no admin yet")),
            None => self.store.add_user(name, Role::Editor, ""),
        }
    }
}
