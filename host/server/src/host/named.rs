//! Sources and destinations that are defined once, for several topologies to use.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use contextor_engine::{Hub, Unread};
use contextor_model::connector::{Connection, Recovery, SinkContext, Source, SourceContext};
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem};
use contextor_topology::{Definition, Direction};
use serde_json::Value;
use tokio::sync::watch;
use tracing::{Instrument, Span};

use super::station::Station;
use super::{Host, Owner};
use crate::ends::{self, PUBLISHED};
use crate::journal::Journal;
use crate::refusal::{Outcome, Refusal, blocking, problems_of};
use crate::store::{Item, Kind, Revision, User, Wanted};
use crate::{locked, names, wire};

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

/// A definition that its connector has accepted.
pub struct Defined {
    pub definition: Definition,
    /// It differs from that of any other definition.
    pub generation: u64,
    pub source: Option<Arc<dyn Source>>,
    pub description: String,
    pub fields: Vec<Field>,
    pub warnings: Vec<wire::Problem>,
}

impl Defined {
    pub fn is_published(&self) -> bool {
        self.definition.connector.key() == PUBLISHED
    }
}

/// The names between braces, as in a topic or a template.
fn placeholders_in(settings: &Value, found: &mut BTreeSet<String>) {
    match settings {
        Value::String(text) => {
            let names = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
            found.extend(names.filter(|name| !name.contains('"')).map(String::from));
        }
        Value::Array(items) => items.iter().for_each(|item| placeholders_in(item, found)),
        Value::Object(entries) => entries.values().for_each(|value| placeholders_in(value, found)),
        _ => {}
    }
}

/// Those that a destination declares, or else some that it could have.
pub(super) fn fields_to_try(definition: &Definition) -> Vec<Field> {
    definition.fields.clone().unwrap_or_else(|| {
        let mut names = BTreeSet::from(["value".to_owned()]);
        placeholders_in(&definition.settings, &mut names);
        names.into_iter().map(|name| Field::new(name, contextor_model::Kind::Text)).collect()
    })
}

impl Host {
    /// It may block.
    pub(super) fn read_definition(
        &self,
        owner: &Owner,
        kind: Kind,
        name: &str,
        yaml: &str,
    ) -> Outcome<Definition> {
        let direction = if kind == Kind::Source { Direction::Source } else { Direction::Destination };
        let (hosting, connectors) = (owner.hosting(&self.store)?, ends::for_definition(self));
        let mut definition = Definition::read(direction, name, yaml, &hosting, &connectors)
            .map_err(|findings| Refusal::of_problems(problems_of(&findings, owner.workspace.root(), name)))?;
        self.hide_data_folder(&mut definition.secrets);
        // Each topology keeps its own offsets, and members of a group would share the rows out.
        if definition.settings["kafka"].get("group").is_some() {
            let problem = Problem::error("a named source cannot have a `group`").at(["kafka", "group"]);
            return Err(owner.refuse(
                &definition,
                name,
                vec![problem.cure("Leave it out: each topology reads it all.")],
            ));
        }
        Ok(definition)
    }

    async fn define(
        self: &Arc<Self>,
        owner: &Arc<Owner>,
        kind: Kind,
        name: &str,
        yaml: &str,
    ) -> Outcome<Arc<Defined>> {
        static GENERATIONS: AtomicU64 = AtomicU64::new(0);
        let (host, owner, name, yaml) = (self.clone(), owner.clone(), name.to_owned(), yaml.to_owned());
        blocking(move || {
            let definition = host.read_definition(&owner, kind, &name, &yaml)?;
            let (connector, settings) = (&definition.connector, definition.settings.clone());
            let refuse = |problems| owner.refuse(&definition, &name, problems);
            let (source, description, fields, warnings) = if kind == Kind::Source {
                let context = SourceContext::unnamed(definition.usual.time.as_deref());
                let source = connector.plan_source(settings, context).map_err(refuse)?;
                let absent = absent_fields(&definition, source.fields());
                absent.is_empty().then_some(()).ok_or_else(|| refuse(absent))?;
                (
                    Some(source.clone()),
                    source.describe().join("; "),
                    source.fields().into(),
                    source.warnings(),
                )
            } else {
                let sink = connector
                    .plan_sink(settings, SinkContext::of(&fields_to_try(&definition)))
                    .map_err(refuse)?;
                (None, sink.describe(), definition.fields.clone().unwrap_or_default(), Vec::new())
            };
            let warnings = problems_of(&definition.locate(warnings), owner.workspace.root(), &name);
            let (description, generation) =
                (definition.secrets.hide(&description), GENERATIONS.fetch_add(1, Relaxed));
            Ok(Arc::new(Defined { definition, generation, source, description, fields, warnings }))
        })
        .await
    }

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
        let defined = self.define(&self.owner(&user.name)?, kind, name, &first.text.yaml).await?;
        let named =
            self.admit_named(&self.add_item(kind, user, name, (wanted, Default::default()), first)?)?;
        let turn = named.turn.lock().await;
        named.take_up(self, Ok(defined)).await;
        drop(turn);
        Ok(named)
    }
}

impl Owner {
    pub(super) fn refuse(&self, definition: &Definition, name: &str, problems: Vec<Problem>) -> Refusal {
        Refusal::of_problems(problems_of(&definition.locate(problems), self.workspace.root(), name))
    }
}

fn absent_fields(definition: &Definition, fields: &[Field]) -> Vec<Problem> {
    let known = || fields.iter().map(|field| field.name.as_str());
    let key = definition.usual.key.iter().flatten().map(|name| ("key", name));
    let named = key.chain(definition.usual.time.iter().map(|name| ("time", name)));
    let absent = named.filter(|(_, name)| known().all(|known| known != *name)).map(|(setting, name)| {
        Problem::error(format!("there is no field `{name}`"))
            .suggest(name, known(), format!("It has {}.", quoted_list(known())))
            .at([setting])
    });
    absent.collect()
}

impl Named {
    pub fn defined(&self) -> Outcome<Arc<Defined>> {
        let failure = |hub: &Hub| match hub.link().state() {
            Connection::Down(reason) => Refusal::conflict(self.journal.secrets().hide(&reason)),
            _ => Refusal::conflict("its spool cannot be written"),
        };
        let defined = locked(&self.defined).clone()?;
        self.hub().filter(|hub| hub.has_ended()).map_or(Ok(defined), |hub| Err(failure(&hub)))
    }

    fn station(&self) -> Option<Arc<Station>> {
        locked(&self.station).clone()
    }

    pub fn hub(&self) -> Option<Arc<Hub>> {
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
            defined.source.as_ref().is_some_and(|it| it.recovery() == Recovery::Spools),
            defined.definition.connector.key(),
        );
        let is_other_source =
            self.kind == Kind::Source && self.defined().is_ok_and(|it| it.definition.connector.key() != key);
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

    pub async fn delete(&self, host: &Arc<Host>) -> Outcome {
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
                    station.collect(source, &definition.settings[definition.connector.key()]).await
                }
                Ok(_) => station.stop(&format!("source `{}` is stopped", self.name)).await,
                Err(failure) => station.stop(&failure.body.error).await,
            }
        };
        work.instrument(self.span.clone()).await
    }

    async fn open_station(&self, host: &Host, defined: &Defined) -> Outcome {
        self.journal.keep_secret(&defined.definition.secrets);
        let collects = defined.source.as_ref().is_some_and(|it| it.recovery() == Recovery::Spools);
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
