//! The thread that watches the metadata topic, and publishes this server's reports.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Error;

use super::reports::Reporter;
use super::{Pool, record};
use crate::error::{ApiError, Result};
use crate::host::{Command, Host};
use crate::names;
use crate::store::{ItemKind, Tuning, User};
use contextor_api::Role;

pub const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

impl Host {
    pub(in crate::host) fn watch_pool(self: &Arc<Self>) -> Result {
        let Some(pool) = self.pool.clone() else { return Ok(()) };
        let (host, mut reporter) = (self.clone(), Reporter::default());
        std::thread::Builder::new().name("pool".into()).spawn(move || {
            while !pool.leaving.is_cancelled() {
                if let (Err(error), false) =
                    (host.watch_metadata(&pool, &mut reporter), pool.leaving.is_cancelled())
                {
                    tracing::error!("This server is out of touch with its pool, and keeps trying: {error}");
                    pool.leaving.sleep(RETRY_PAUSE);
                }
            }
            pool.has_left.cancel(Duration::ZERO);
        })?;
        Ok(())
    }

    fn watch_metadata(self: &Arc<Self>, pool: &Pool, reporter: &mut Reporter) -> Result<(), Error> {
        let mut client = pool.metadata.connect(&pool.leaving)?;
        while !pool.leaving.is_cancelled() {
            let changes = pool.metadata.take_changes();
            let mut due: BTreeSet<_> =
                changes.iter().filter_map(|key| record::topology_in(key)).map(String::from).collect();
            due.extend(pool.rejected.lock().keys().cloned());
            due.iter().for_each(|topology| pool.note_outcome(topology, self.apply_record(pool, topology)));
            match &reporter.updates(self, pool)[..] {
                [] => client.catch_up()?,
                updates => client.publish(updates)?,
            }
            pool.leaving.sleep(POLL_INTERVAL);
        }
        client.publish(&reporter.tombstones())
    }

    /// Tells the topology's supervisor of a changed record, or adds the topology if this server does not have it.
    fn apply_record(self: &Arc<Self>, pool: &Pool, qualified_name: &str) -> Result {
        let known = self.topologies().into_iter().find(|it| it.qualified_name() == qualified_name);
        if let Some(topology) = known.as_ref().filter(|topology| topology.is_pooled) {
            topology.notify(Command::Follow);
            return Ok(());
        }
        let Some(record) = pool.record(qualified_name)? else { return Ok(()) };
        let Some(wanted) = record.wanted else { return Ok(()) };
        if known.is_some() {
            return Err(ApiError::conflict("it has a topology of its own by that name"));
        }
        let (owner, name) = qualified_name.split_once('/').unwrap_or_default();
        let start =
            (wanted, Tuning { is_pooled: true, birth: Some(record.creation_id), ..Tuning::default() });
        let item =
            self.add_item(ItemKind::Topology, &self.account_for(owner)?, name, start, &record.revision)?;
        self.register_topology(item).map(|topology| topology.notify(Command::Follow))
    }

    /// Finds or creates the owner's account, since a user name means the same person on every server. No password
    /// matches an account that is created here.
    fn account_for(&self, name: &str) -> Result<User> {
        names::check_user(name)?;
        match self.store.user(name)? {
            Some(user) => Ok(user),
            None if self.store.users()?.is_empty() => Err(ApiError::conflict("it has no admin yet")),
            None => self.store.add_user(name, Role::Editor, ""),
        }
    }
}
