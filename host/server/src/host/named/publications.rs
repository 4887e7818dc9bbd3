//! Creates and updates the named sources that topologies publish to.

use std::sync::Arc;

use contextor_model::wording::quoted_list;

use crate::connectors::{Publication, publications};
use crate::error::{ApiError, Result};
use crate::host::{Host, NamedItem, Topology};
use crate::store::{DesiredState, ItemKind, ItemText, Revision};
use contextor_api::State;

/// The start of the note of a revision that the server generated.
const GENERATED: &str = "published by";

impl Host {
    /// Checks that the publication is possible, and changes nothing. Returns the source, if it exists, and whether its
    /// definition must be replaced.
    pub fn check_publication(
        &self,
        publisher: &Topology,
        new: &Publication,
    ) -> Result<Option<(Arc<NamedItem>, bool)>> {
        let Publication { name, fields, yaml } = new;
        let Ok(named) = self.find_named(&publisher.owner, ItemKind::Source, name) else { return Ok(None) };
        let defined = named.defined()?;
        if !defined.is_published() {
            return Err(ApiError::conflict(format_args!("source `{name}` has a connector of its own"))
                .help("Publish under another name."));
        }
        let users: Vec<_> =
            self.topologies().into_iter().filter(|it| it.id != publisher.id && it.uses(&named)).collect();
        let publishes = |it: &&Arc<Topology>| {
            it.owner.id == named.owner.id && publications(&it.plan()).any(|it| it.name == *name)
        };
        let other_publisher = users.iter().find(publishes);
        let lost: Vec<&str> =
            defined.fields.iter().filter(|field| !fields.contains(field)).map(|it| &*it.name).collect();
        if lost.is_empty() && fields.len() == defined.fields.len() {
            let (revision, text) = self.store.text(named.id, self.store.item(named.id)?.revision)?;
            let has_other_key =
                other_publisher.is_none() && revision.note.starts_with(GENERATED) && text.yaml != *yaml;
            return Ok(Some((named, has_other_key)));
        }
        if let Some(other_publisher) = other_publisher {
            let error = format!("topology `{}` publishes other fields to `{name}`", other_publisher.name);
            return Err(
                ApiError::conflict(error).help("Give both the same fields, or publish under another name.")
            );
        }
        let is_behind = |it: &Arc<Topology>| {
            it.state() != State::Running
                && named.shared_source().and_then(|shared| it.backlog_in(&shared)) > Some(0)
        };
        if !lost.is_empty() && users.iter().any(is_behind) {
            let error = format!("a reader of `{name}` has a backlog, which would lose {}", quoted_list(lost));
            return Err(
                ApiError::conflict(error).help("Let it catch up first, or publish under another name.")
            );
        }
        Ok(Some((named, true)))
    }

    /// Makes the source, or gives it the sink's fields, key and time.
    pub async fn publish(
        self: &Arc<Self>,
        publisher: &Topology,
        new: &Publication<'_>,
    ) -> Result<Arc<NamedItem>> {
        let (author, note) = (publisher.owner.name.clone(), format!("{GENERATED} `{}`", publisher.name));
        let revision =
            Revision { text: ItemText { yaml: new.yaml.clone(), ..ItemText::default() }, author, note };
        match self.check_publication(publisher, new)? {
            None => {
                let user = self.user(&revision.author)?;
                self.add_named(ItemKind::Source, &user, new.name, &revision, DesiredState::Running).await
            }
            Some((named, true)) => named.update(self, &revision, None).await.map(|()| named),
            Some((named, false)) => Ok(named),
        }
    }
}
