//! Confirmation of destructive requests: nothing is erased, replaced or taken from a topology unless the request names
//! that loss in `confirm`.
//!
//! Code that is about to cause losses first passes them to [`ConfirmedLosses::check`]. What a request itself names for
//! removal, such as a file that nothing uses, is no loss.

mod files;
mod rights;
mod state;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::files::FileEffect;
pub use self::state::{
    backlogs_given_up, dead_letters_given_up, has_offset, parts_given_up, parts_with_state,
};
use super::{Host, Topology};
use crate::error::{ApiError, Result};
use crate::store::{ItemKind, User};
use contextor_api as api;

/// Something that a request would erase, replace or take from a topology.
pub struct PendingLoss {
    /// The first word of the loss's name, such as `file` or `state`.
    kind: &'static str,
    /// The topology that causes or suffers the loss.
    topology: Option<Arc<Topology>>,
    /// The last part of the loss's name, such as a path or a node. None means everything of this kind in the topology.
    subject: Option<String>,
    /// What would happen, without the topology's name.
    message: String,
}

/// The names of the losses that a request accepts. The default accepts none, and is for the server's own actions.
#[derive(Clone, Default)]
pub struct ConfirmedLosses {
    user: Option<User>,
    names: BTreeSet<String>,
}

impl ConfirmedLosses {
    pub fn by(user: User, names: BTreeSet<String>) -> Self {
        ConfirmedLosses { user: Some(user), names }
    }

    /// Fails unless every loss is confirmed. The error lists all the losses.
    pub fn check(&self, host: &Host, losses: Vec<PendingLoss>) -> Result {
        let mut names = BTreeSet::new();
        let described = losses.into_iter().map(|loss| self.describe(host, loss));
        let losses: Vec<_> = described.filter(|loss| names.insert(loss.name.clone())).collect();
        if names.is_subset(&self.names) {
            return Ok(());
        }
        let messages: Vec<&str> = losses.iter().map(|loss| &*loss.message).collect();
        let mut error =
            ApiError::conflict(format_args!("that needs a confirmation: {}", messages.join("; ")));
        error.body.losses = losses;
        Err(error.help(match self.user {
            Some(_) => {
                "Repeat the request with `confirm=NAME` in its query, for the name of each of `losses`."
            }
            None => "Update the topology, and confirm it there.",
        }))
    }

    fn describe(
        &self,
        host: &Host,
        PendingLoss { kind, topology, subject, message }: PendingLoss,
    ) -> api::Loss {
        let topology = topology.map(|topology| self.name_of(host, &topology));
        let name = [Some(kind), topology.as_deref(), subject.as_deref()].into_iter().flatten();
        api::Loss {
            name: name.collect::<Vec<_>>().join(":"),
            message: topology.iter().fold(message, |message, name| format!("topology `{name}`: {message}")),
            topology,
        }
    }

    /// Returns the topology's name, or only its id if the user may not see the topology.
    fn name_of(&self, host: &Host, topology: &Topology) -> String {
        let Topology { id, owner, name, .. } = topology;
        match self.user.as_ref().filter(|user| user.id != owner.id) {
            None => name.clone(),
            Some(user) if host.store.item_for(user, ItemKind::Topology, &owner.name, name).is_ok() => {
                topology.qualified_name()
            }
            Some(_) => format!("{}/#{id}", owner.name),
        }
    }
}

impl PendingLoss {
    /// A topology loses something that it uses: `subject` is a file, an endpoint, a source or a destination.
    fn of_use(topology: Arc<Topology>, subject: String, message: String) -> Self {
        PendingLoss { kind: "use", topology: Some(topology), subject: Some(subject), message }
    }
}
