//! Reserves the port of a listener with a secret for the listener's owner. Otherwise clients would send the secret to
//! the next user who listens there.

use std::sync::Arc;

use contextor_topology::HttpListener;

use super::Host;
use super::editors::hosted;
use crate::error::{ApiError, Result, blocking};
use crate::store::{Item, ItemKind, ItemText, User};

impl Host {
    /// Fails if `text` adds a listener on a port that another user has reserved, whether their item is running or not.
    /// `changed` is the item that the text would replace. Without it, the text is `user`'s own.
    pub async fn check_ports(
        self: &Arc<Self>,
        user: &User,
        kind: ItemKind,
        changed: Option<&Item>,
        text: &ItemText,
    ) -> Result {
        let (host, user, changed, text) = (self.clone(), user.clone(), changed.cloned(), text.clone());
        blocking(move || {
            let (owner, name) = changed.as_ref().map_or((&user.name, "draft"), |it| (&it.owner, &it.name));
            let mut added = host.listeners_in(owner, kind, name, &text)?;
            if let Some(item) = changed.as_ref().filter(|_| !added.is_empty()) {
                let present = host.listeners_of(item)?;
                added.retain(|it| !present.contains(it));
            }
            if added.is_empty() {
                return Ok(());
            }
            let is_taken = |other: &HttpListener| other.has_secret() && added.iter().any(|it| it.port == other.port);
            for item in host.store.items()?.iter().filter(|it| it.owner_id != user.id) {
                if host.listeners_of(item)?.iter().any(is_taken) {
                    let owner = &item.owner;
                    let error = format!("only `{owner}` may listen on that port, since a source of theirs with a secret has it");
                    return Err(ApiError::invalid(error).help("Give `listen` another port."));
                }
            }
            Ok(())
        })
        .await
    }

    fn listeners_of(&self, item: &Item) -> Result<Vec<HttpListener>> {
        self.listeners_in(&item.owner, item.kind, &item.name, &self.store.text(item.id, item.revision)?.1)
    }

    fn listeners_in(
        &self,
        owner: &str,
        kind: ItemKind,
        name: &str,
        text: &ItemText,
    ) -> Result<Vec<HttpListener>> {
        Ok(HttpListener::all_in(hosted(kind, name, text), &self.owner(owner)?.hosting(&self.store)?))
    }
}
