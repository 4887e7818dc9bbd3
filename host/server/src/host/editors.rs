//! Protects an owner's secrets from the other users who may edit a topology, a source or a destination.

use std::sync::Arc;

use contextor_topology::{Direction, HostedText, Privileges, Secrets};

use super::{Host, Owner};
use crate::error::{Result, blocking};
use crate::store::{DesiredState, Item, ItemKind, ItemText, User};
use contextor_api as api;

/// The uses of secrets that an editor other than the owner may keep in an item's text.
pub struct EditorRights {
    owner: Arc<Owner>,
    item: Item,
    privileges: Privileges,
}

pub(super) fn hosted<'a>(kind: ItemKind, name: &'a str, text: &'a ItemText) -> HostedText<'a> {
    let direction = match kind {
        ItemKind::Topology => None,
        ItemKind::Source => Some(Direction::Source),
        ItemKind::Destination => Some(Direction::Destination),
    };
    HostedText { direction, name, yaml: &text.yaml, vars: &text.vars }
}

/// What a text is planned for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Revision,
    /// A preview or a sweep, which leaves the stored revision as it is.
    Trial,
}

/// Hides secrets in the `origin` of rejects: the topic or the path that a message came by may be a secret.
pub fn redact_origins(stream: &str, mut tapped: api::Tapped, secrets: &Secrets) -> api::Tapped {
    let rejects = tapped.rows.iter_mut().filter(|_| stream.ends_with(".rejects"));
    for origin in rejects.filter_map(|row| row.get_mut("origin")) {
        *origin = origin.as_str().map(|text| secrets.hide(text)).into();
    }
    tapped
}

impl EditorRights {
    /// May block.
    pub(super) fn check(&self, host: &Host, text: &ItemText, purpose: Purpose) -> Result {
        let EditorRights { owner, item, privileges } = self;
        let (text, hosting) = (hosted(item.kind, &item.name, text), owner.hosting(&host.store)?);
        let mut admitted = privileges.admit(text, &hosting);
        if admitted.is_ok() && purpose == Purpose::Revision {
            let (_, present) = host.store.text(item.id, item.revision)?;
            admitted = Privileges::keep_sources(hosted(item.kind, &item.name, &present), text, &hosting);
        }
        admitted.map_err(|diagnostics| owner.invalid_text(&diagnostics, &item.name))
    }
}

impl Host {
    /// Returns None for the owner. Another user may keep what the current revision has, and restore what the owner's
    /// last revision had. Earlier revisions do not count, as they may name an endpoint that the owner no longer trusts.
    pub async fn editor_rights(self: &Arc<Self>, user: &User, item: &Item) -> Result<Option<EditorRights>> {
        if user.id == item.owner_id {
            return Ok(None);
        }
        let (host, item) = (self.clone(), item.clone());
        blocking(move || {
            let owners_last = host.store.revisions(item.id)?.into_iter().rfind(|it| it.author == item.owner);
            let revisions = [item.revision].into_iter().chain(owners_last.map(|it| it.number));
            let (owner, privileges) = (host.owner(&item.owner)?, host.privileges_of(&item, revisions)?);
            Ok(Some(EditorRights { owner, item, privileges }))
        })
        .await
    }

    /// Checks that `user` may store `text`. Every new revision of an existing item must pass this.
    pub async fn check_edit(self: &Arc<Self>, user: &User, item: &Item, text: &ItemText) -> Result {
        if let Some(rights) = self.editor_rights(user, item).await? {
            let (host, text) = (self.clone(), text.clone());
            blocking(move || rights.check(&host, &text, Purpose::Revision)).await?;
        }
        self.check_ports(user, item.kind, Some(item), text).await
    }

    /// Returns a running or paused item that has the secret in its text or in a file that it includes. May block.
    pub fn user_of_secret(&self, owner: &User, secret: &str) -> Result<Option<Item>> {
        let is_live = |it: &Item| {
            it.owner_id == owner.id && matches!(it.wanted, DesiredState::Running | DesiredState::Paused)
        };
        for item in self.store.items()?.into_iter().filter(is_live) {
            if self.privileges_of(&item, [item.revision].into_iter())?.have_secret(secret) {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    fn privileges_of(&self, item: &Item, revisions: impl Iterator<Item = u32>) -> Result<Privileges> {
        let (hosting, mut privileges) =
            (self.owner(&item.owner)?.hosting(&self.store)?, Privileges::default());
        for number in revisions {
            privileges.add(hosted(item.kind, &item.name, &self.store.text(item.id, number)?.1), &hosting);
        }
        Ok(privileges)
    }
}
