//! Named sources and destinations, which are defined once for several topologies to use.

pub mod connection_test;
mod connectors;
mod definition;
mod publications;
mod publish_sink;
mod suspension;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use contextor_engine::{SharedSource, WhenFull};
use contextor_model::connector::{Connection, Connector};
use contextor_model::wording::quoted_list;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::{Instrument, Span};

pub use self::definition::PlannedDefinition;
use super::shared_source::SourceSupervisor;
use super::{ConfirmedLosses, Host, Owner};
use crate::connectors::{CallRegistry, for_topology};
use crate::error::{ApiError, Result, blocking};
use crate::logging::ItemLog;
use crate::names;
use crate::store::{DesiredState, Item, ItemKind, Revision, User};

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// A named source or destination.
pub struct NamedItem {
    pub id: i64,
    pub kind: ItemKind,
    pub owner: Arc<Owner>,
    pub name: String,
    pub is_started: watch::Sender<bool>,
    pub log: Arc<ItemLog>,
    span: Span,
    defined: Mutex<Result<Arc<PlannedDefinition>>>,
    /// Present for a source that cannot rewind. Any other source is read by each topology separately.
    supervisor: Mutex<Option<Arc<SourceSupervisor>>>,
    /// Held throughout each change.
    update_lock: tokio::sync::Mutex<()>,
}

impl Host {
    /// Resolves `reference`, which is `NAME` or `OWNER/NAME` in a topology of `user`.
    pub fn find_named(&self, user: &Owner, kind: ItemKind, reference: &str) -> Result<Arc<NamedItem>> {
        let (owner, name) = reference.split_once('/').unwrap_or((&user.name, reference));
        self.named(self.store.item_for(&self.user(&user.name)?, kind, owner, name)?.0.id)
    }

    /// Returns the connectors with which a topology of `owner` is planned.
    pub fn connectors_for(
        self: &Arc<Self>,
        owner: &Arc<Owner>,
        calls: &Arc<CallRegistry>,
    ) -> Vec<Arc<dyn Connector>> {
        let named = [connectors::source(self, owner), connectors::destination(self, owner)];
        for_topology(&self.allowed, calls, named, publish_sink::publish(self, owner))
    }

    pub(super) fn register_named(&self, item: &Item) -> Result<Arc<NamedItem>> {
        let (log, span) = ItemLog::of(item);
        let named = Arc::new(NamedItem {
            id: item.id,
            kind: item.kind,
            owner: self.owner(&item.owner)?,
            name: item.name.clone(),
            is_started: watch::Sender::new(item.wanted == DesiredState::Running),
            log,
            span,
            defined: Mutex::new(Err(super::being_made_or_deleted())),
            supervisor: Mutex::default(),
            update_lock: Default::default(),
        });
        self.named.lock().insert(item.id, named.clone());
        Ok(named)
    }

    pub async fn add_named(
        self: &Arc<Self>,
        kind: ItemKind,
        user: &User,
        name: &str,
        first: &Revision,
        wanted: DesiredState,
    ) -> Result<Arc<NamedItem>> {
        names::check(&kind.to_string(), name)?;
        self.check_ports(user, kind, None, &first.text).await?;
        let defined = self.define(&self.owner(&user.name)?, kind, name, &first.text.yaml).await?;
        let named =
            self.register_named(&self.add_item(kind, user, name, (wanted, Default::default()), first)?)?;
        let guard = named.update_lock.lock().await;
        named.apply(self, Ok(defined)).await;
        drop(guard);
        Ok(named)
    }
}

impl NamedItem {
    pub fn defined(&self) -> Result<Arc<PlannedDefinition>> {
        let failure = |shared: &SharedSource| match shared.link().state() {
            Connection::Down(reason) => ApiError::conflict(self.log.secrets().hide(&reason)),
            _ => ApiError::conflict("its spool cannot be written"),
        };
        let defined = self.defined.lock().clone()?;
        self.shared_source()
            .filter(|shared| shared.has_ended())
            .map_or(Ok(defined), |shared| Err(failure(&shared)))
    }

    fn supervisor(&self) -> Option<Arc<SourceSupervisor>> {
        self.supervisor.lock().clone()
    }

    pub fn shared_source(&self) -> Option<Arc<SharedSource>> {
        self.supervisor().map(|supervisor| supervisor.shared.clone())
    }

    pub(super) fn activity(&self) -> u64 {
        self.shared_source().map_or(0, |shared| shared.messages_collected())
    }

    /// Reads the stored definition again. If that fails, the item is failing until a later refresh succeeds.
    pub(super) async fn refresh(&self, host: &Arc<Host>) {
        let _guard = self.update_lock.lock().await;
        let Ok((_, text)) = host.store.item(self.id).and_then(|item| host.store.text(item.id, item.revision))
        else {
            return;
        };
        self.apply(host, host.define(&self.owner, self.kind, &self.name, &text.yaml).await).await;
    }

    pub async fn update(&self, host: &Arc<Host>, revision: &Revision, expected: Option<u32>) -> Result {
        let _guard = self.update_lock.lock().await;
        let item = host.store.item(self.id)?;
        item.check_revision(expected)?;
        let defined = host.define(&self.owner, self.kind, &self.name, &revision.text.yaml).await?;
        let key = defined.definition.connector.info().key;
        let is_other_source = self.kind == ItemKind::Source
            && self.defined().is_ok_and(|it| it.definition.connector.info().key != key);
        if is_other_source || self.shared_source().is_some() && !defined.has_spool() {
            let error = "a source cannot change its connector, since topologies have their places in it";
            return Err(ApiError::conflict(error).help("Make another source, or delete this one first."));
        }
        if host.store.text(item.id, item.revision)?.1 != revision.text {
            host.store.save_item(&item, Some(revision))?;
        }
        self.apply(host, Ok(defined)).await;
        host.plan_again(|topology| topology.uses(self));
        Ok(())
    }

    pub async fn set_started(&self, host: &Arc<Host>, is_started: bool) -> Result {
        let _guard = self.update_lock.lock().await;
        let wanted = if is_started { DesiredState::Running } else { DesiredState::Paused };
        host.store.save_item(&Item { wanted, ..host.store.item(self.id)? }, None)?;
        self.is_started.send_replace(is_started);
        tracing::info!(parent: &self.span, "{}", if is_started { "Started" } else { "Stopped" });
        let defined = self.defined.lock().clone();
        self.apply(host, defined).await;
        Ok(())
    }

    pub async fn delete(self: &Arc<Self>, host: &Arc<Host>, confirmed: &ConfirmedLosses) -> Result {
        let _guard = self.update_lock.lock().await;
        let users = host.topologies().into_iter().filter(|topology| topology.uses(self));
        let shown = |it: Arc<super::Topology>| {
            if it.owner.id == self.owner.id { it.name.clone() } else { format!("{}/…", it.owner.name) }
        };
        let users: Vec<String> = users.map(shown).collect();
        if !users.is_empty() {
            let error =
                format!("`{}` is used by {}", self.name, quoted_list(users.iter().map(String::as_str)));
            return Err(
                ApiError::conflict(error).help("Change or kill those topologies first, or stop sharing it.")
            );
        }
        let named = self.clone();
        confirmed.check(host, blocking(move || Ok(named.losses_of_deleting()?)).await?)?;
        let folder = self.owner.folder_of(&host.store.item(self.id)?);
        *self.defined.lock() = Err(super::being_made_or_deleted());
        self.close().await;
        super::topology::discard(&self.owner, folder).await?;
        host.store.remove_item(self.id)?;
        host.named.lock().remove(&self.id);
        Ok(())
    }

    pub(super) async fn close(&self) {
        if let Some(supervisor) = self.supervisor() {
            supervisor.close().await;
        }
    }

    /// Adopts a definition, and starts or stops the source's connector according to it and to `is_started`.
    async fn apply(&self, host: &Host, defined: Result<Arc<PlannedDefinition>>) {
        let work = async {
            let defined = match defined {
                Ok(defined) => self.open_shared_source(host, &defined).await.map(|()| defined),
                failure => failure,
            };
            let before = std::mem::replace(&mut *self.defined.lock(), defined.clone());
            if let Err(failure) = &defined
                && before.err().is_none_or(|before| before.body.error != failure.body.error)
            {
                tracing::error!("{failure}");
            }
            let Some(supervisor) = self.supervisor() else { return };
            let is_started = *self.is_started.borrow();
            match defined.as_deref() {
                Ok(PlannedDefinition { source: Some(source), definition, .. }) if is_started => {
                    supervisor.collect(source, &definition.settings[definition.connector.info().key]).await
                }
                Ok(_) => supervisor.stop(&format!("source `{}` is stopped", self.name)).await,
                Err(failure) => supervisor.stop(&failure.body.error).await,
            }
        };
        work.instrument(self.span.clone()).await
    }

    async fn open_shared_source(&self, host: &Host, defined: &PlannedDefinition) -> Result {
        self.log.add_secrets(&defined.definition.secrets);
        if defined.has_spool()
            && self.shared_source().is_none_or(|shared| shared.has_ended())
            && !host.is_closing.load(Relaxed)
        {
            self.close().await;
            // A publishing topology must not be held back just because nobody reads its output yet.
            let unread = if defined.is_published() { WhenFull::DropsOldest } else { WhenFull::HoldsBack };
            let folder = self.owner.folder_of(&host.store.item(self.id)?);
            let supervisor = SourceSupervisor::open(host, &self.owner, &self.name, folder, unread).await;
            let supervisor = supervisor.map_err(|error| error.redact(&defined.definition.secrets))?;
            *self.supervisor.lock() = Some(supervisor);
        }
        Ok(())
    }
}

/// Retries failed definitions forever, since the cause may be fixed elsewhere, as by uploading a missing file.
pub async fn retry_failed(host: Arc<Host>) {
    loop {
        tokio::time::sleep(RETRY_INTERVAL).await;
        for named in host.all_named().into_iter().filter(|named| named.defined().is_err()) {
            named.refresh(&host).await;
        }
    }
}
