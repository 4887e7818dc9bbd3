//! Sources and destinations that are defined once, for several topologies to use.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use contextor_engine::{SharedSource, Unread};
use contextor_model::connector::{Connection, Recovery};
use contextor_model::wording::quoted_list;
use tokio::sync::watch;
use tracing::{Instrument, Span};

use super::station::Station;
use super::{Confirmed, Defined, Host, Owner};
use crate::journal::Journal;
use crate::refusal::{Outcome, Refusal, blocking};
use crate::store::{Item, Kind, Revision, User, Wanted};
use crate::{locked, names};

const RETRY_EVERY: Duration = Duration::from_secs(5);

pub struct Named {
    pub id: i64,
    pub kind: Kind,
    pub owner: Arc<Owner>,
    pub name: String,
    pub is_started: watch::Sender<bool>,
    pub journal: Arc<Journal>,
    span: Span,
    defined: Mutex<Outcome<Arc<Defined>>>,
    /// For a source that cannot rewind. Each topology reads any other by itself.
    station: Mutex<Option<Arc<Station>>>,
    /// Held while it is being changed.
    turn: tokio::sync::Mutex<()>,
}

impl Host {
    /// `reference` is `NAME` or `OWNER/NAME`, as a topology of `user` has it.
    pub fn find_named(&self, user: &Owner, kind: Kind, reference: &str) -> Outcome<Arc<Named>> {
        let (owner, name) = reference.split_once('/').unwrap_or((&user.name, reference));
        self.named(self.store.item_for(&self.user(&user.name)?, kind, owner, name)?.0.id)
    }

    pub(super) fn admit_named(&self, item: &Item) -> Outcome<Arc<Named>> {
        let (journal, span) = Journal::of(item);
        let named = Arc::new(Named {
            id: item.id,
            kind: item.kind,
            owner: self.owner(&item.owner)?,
            name: item.name.clone(),
            is_started: watch::Sender::new(item.wanted == Wanted::Running),
            journal,
            span,
            defined: Mutex::new(Err(super::being_made_or_deleted())),
            station: Mutex::default(),
            turn: Default::default(),
        });
        locked(&self.named).insert(item.id, named.clone());
        Ok(named)
    }

    pub async fn add_named(
        self: &Arc<Self>,
        kind: Kind,
        user: &User,
        name: &str,
        first: &Revision,
        wanted: Wanted,
    ) -> Outcome<Arc<Named>> {
        names::check(&kind.to_string(), name)?;
        self.check_ports(user, kind, None, &first.text).await?;
        let defined = self.define(&self.owner(&user.name)?, kind, name, &first.text.yaml).await?;
        let named =
            self.admit_named(&self.add_item(kind, user, name, (wanted, Default::default()), first)?)?;
        let turn = named.turn.lock().await;
        named.take_up(self, Ok(defined)).await;
        drop(turn);
        Ok(named)
    }
}

impl Named {
    pub fn defined(&self) -> Outcome<Arc<Defined>> {
        let failure = |hub: &SharedSource| match hub.link().state() {
            Connection::Down(reason) => Refusal::conflict(self.journal.secrets().hide(&reason)),
            _ => Refusal::conflict("its spool cannot be written"),
        };
        let defined = locked(&self.defined).clone()?;
        self.hub().filter(|hub| hub.has_ended()).map_or(Ok(defined), |hub| Err(failure(&hub)))
    }

    fn station(&self) -> Option<Arc<Station>> {
        locked(&self.station).clone()
    }

    pub fn hub(&self) -> Option<Arc<SharedSource>> {
        self.station().map(|station| station.hub.clone())
    }

    pub(super) fn activity(&self) -> u64 {
        self.hub().map_or(0, |hub| hub.messages_collected())
    }

    /// Reads its stored definition again. If that fails, so does it, until it is tried again.
    pub(super) async fn refresh(&self, host: &Arc<Host>) {
        let _turn = self.turn.lock().await;
        let Ok((_, text)) = host.store.item(self.id).and_then(|item| host.store.text(item.id, item.revision))
        else {
            return;
        };
        self.take_up(host, host.define(&self.owner, self.kind, &self.name, &text.yaml).await).await;
    }

    pub async fn update(&self, host: &Arc<Host>, revision: &Revision, expected: Option<u32>) -> Outcome {
        let _turn = self.turn.lock().await;
        let item = host.store.item(self.id)?;
        item.check_revision(expected)?;
        let defined = host.define(&self.owner, self.kind, &self.name, &revision.text.yaml).await?;
        let (collects, key) = (
            defined.source.as_ref().is_some_and(|it| it.info().recovery == Recovery::Spools),
            defined.definition.connector.info().key,
        );
        let is_other_source = self.kind == Kind::Source
            && self.defined().is_ok_and(|it| it.definition.connector.info().key != key);
        if is_other_source || self.hub().is_some() && !collects {
            return Err(Refusal::conflict(
                "a source cannot change its connector, since topologies have their places in it",
            )
            .help("Make another source, or delete this one first."));
        }
        if host.store.text(item.id, item.revision)?.1 != revision.text {
            host.store.save_item(&item, Some(revision))?;
        }
        self.take_up(host, Ok(defined)).await;
        host.plan_again(|topology| topology.uses(self));
        Ok(())
    }

    pub async fn set_started(&self, host: &Arc<Host>, is_started: bool) -> Outcome {
        let _turn = self.turn.lock().await;
        let wanted = if is_started { Wanted::Running } else { Wanted::Paused };
        host.store.save_item(&Item { wanted, ..host.store.item(self.id)? }, None)?;
        self.is_started.send_replace(is_started);
        tracing::info!(parent: &self.span, "{}", if is_started { "Started" } else { "Stopped" });
        let defined = locked(&self.defined).clone();
        self.take_up(host, defined).await;
        Ok(())
    }

    pub async fn delete(self: &Arc<Self>, host: &Arc<Host>, confirmed: &Confirmed) -> Outcome {
        let _turn = self.turn.lock().await;
        let users = host.topologies().into_iter().filter(|topology| topology.uses(self));
        let shown = |it: Arc<super::Topology>| {
            if it.owner.id == self.owner.id { it.name.clone() } else { format!("{}/…", it.owner.name) }
        };
        let users: Vec<String> = users.map(shown).collect();
        if !users.is_empty() {
            let error =
                format!("`{}` is used by {}", self.name, quoted_list(users.iter().map(String::as_str)));
            return Err(
                Refusal::conflict(error).help("Change or kill those topologies first, or stop sharing it.")
            );
        }
        let named = self.clone();
        confirmed.check(host, blocking(move || Ok(named.losses_of_deleting()?)).await?)?;
        let folder = self.owner.folder_of(&host.store.item(self.id)?);
        *locked(&self.defined) = Err(super::being_made_or_deleted());
        self.close().await;
        super::topology::discard(&self.owner, folder).await?;
        host.store.remove_item(self.id)?;
        locked(&host.named).remove(&self.id);
        Ok(())
    }

    pub(super) async fn close(&self) {
        if let Some(station) = self.station() {
            station.close().await;
        }
    }

    /// Makes its station do what the definition and the switch say.
    async fn take_up(&self, host: &Host, defined: Outcome<Arc<Defined>>) {
        let work = async {
            let defined = match defined {
                Ok(defined) => self.open_station(host, &defined).await.map(|()| defined),
                failure => failure,
            };
            let before = std::mem::replace(&mut *locked(&self.defined), defined.clone());
            if let Err(failure) = &defined
                && before.err().is_none_or(|before| before.body.error != failure.body.error)
            {
                tracing::error!("{failure}");
            }
            let Some(station) = self.station() else { return };
            let is_started = *self.is_started.borrow();
            match defined.as_deref() {
                Ok(Defined { source: Some(source), definition, .. }) if is_started => {
                    station.collect(source, &definition.settings[definition.connector.info().key]).await
                }
                Ok(_) => station.stop(&format!("source `{}` is stopped", self.name)).await,
                Err(failure) => station.stop(&failure.body.error).await,
            }
        };
        work.instrument(self.span.clone()).await
    }

    async fn open_station(&self, host: &Host, defined: &Defined) -> Outcome {
        self.journal.keep_secret(&defined.definition.secrets);
        let collects = defined.source.as_ref().is_some_and(|it| it.info().recovery == Recovery::Spools);
        if collects && self.hub().is_none_or(|hub| hub.has_ended()) && !host.is_closing.load(Relaxed) {
            self.close().await;
            // A publisher has other things to do than wait for a reader.
            let unread = if defined.is_published() { Unread::DropsOldest } else { Unread::HoldsBack };
            let folder = self.owner.folder_of(&host.store.item(self.id)?);
            let station = Station::open(host, &self.owner, &self.name, folder, unread).await;
            let station = station.map_err(|refusal| refusal.hiding(&defined.definition.secrets))?;
            *locked(&self.station) = Some(station);
        }
        Ok(())
    }
}

/// What a definition failed on may be mended elsewhere, as by uploading its file.
pub async fn retry_failed(host: Arc<Host>) {
    loop {
        tokio::time::sleep(RETRY_EVERY).await;
        for named in host.all_named().into_iter().filter(|named| named.defined().is_err()) {
            named.refresh(&host).await;
        }
    }
}
