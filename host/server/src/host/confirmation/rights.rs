//! The losses caused by withdrawing an endpoint, or a named source or destination.

use std::io;
use std::sync::Arc;

use contextor_model::wording::counted;

use super::PendingLoss;
use crate::allowlist::EndpointPattern;
use crate::host::{Host, NamedItem, Topology};

impl Host {
    pub fn losses_of_withdrawing(&self, pattern: &EndpointPattern) -> Vec<PendingLoss> {
        let depends_on_it = |topology: &Arc<Topology>| {
            !topology.has_ended()
                && topology.addresses().iter().any(|it| self.allowed.is_sole_match(pattern, it))
        };
        let message = format!("it needs the endpoint `{pattern}`, and would stop");
        let users = self.topologies().into_iter().filter(depends_on_it);
        users.map(|topology| PendingLoss::of_use(topology, pattern.to_string(), message.clone())).collect()
    }

    /// Returns the losses of a user who may no longer use some named sources or destinations.
    pub fn losses_of_unsharing(
        &self,
        user: i64,
        is_withdrawn: impl Fn(&NamedItem) -> bool,
    ) -> Vec<PendingLoss> {
        let mut losses = Vec::new();
        for named in self.all_named().into_iter().filter(|named| is_withdrawn(named)) {
            let fate =
                if named.shared_source().is_some() { "stop and lose its place in the spool" } else { "stop" };
            let message = format!("it uses {} `{}`, and would {fate}", named.kind, named.name);
            let users = self.topologies().into_iter().filter(|it| it.owner.id == user && it.uses(&named));
            losses.extend(users.map(|it| PendingLoss::of_use(it, named.name.clone(), message.clone())));
        }
        losses
    }
}

impl NamedItem {
    /// Returns the loss of the unread messages in the spool of a source that no topology uses. May block.
    pub(in crate::host) fn losses_of_deleting(&self) -> io::Result<Vec<PendingLoss>> {
        let Some(visit) =
            self.shared_source().filter(|shared| !shared.has_ended()).map(|shared| shared.visit())
        else {
            return Ok(Vec::new());
        };
        let bytes = visit.source.backlog_of(&visit.reader).unwrap_or(0);
        visit.source.unsubscribe(&visit.reader)?;
        let (name, size) = (&self.name, counted(bytes, "byte"));
        let message = format!(
            "source `{name}` has {size} of messages that no topology has read, which would be erased"
        );
        let loss = PendingLoss { kind: "spool", topology: None, subject: Some(self.name.clone()), message };
        Ok(Vec::from_iter((bytes > 0).then_some(loss)))
    }
}
