//! What is lost when an endpoint, or a named source or destination, is taken away.

use std::io;
use std::sync::Arc;

use contextor_model::wording::counted;

use super::Loss;
use crate::host::{Host, Named, Pattern, Topology};

impl Host {
    pub fn losses_of_withdrawing(&self, pattern: &Pattern) -> Vec<Loss> {
        let rests_on_it = |topology: &Arc<Topology>| {
            !topology.has_ended() && topology.addresses().iter().any(|it| self.allowed.rests_on(pattern, it))
        };
        let message = format!("it needs the endpoint `{pattern}`, and would stop");
        let users = self.topologies().into_iter().filter(rests_on_it);
        users.map(|topology| Loss::of_use(topology, pattern.to_string(), message.clone())).collect()
    }

    /// For a user who may no longer use some sources or destinations.
    pub fn losses_of_unsharing(&self, user: i64, is_withdrawn: impl Fn(&Named) -> bool) -> Vec<Loss> {
        let mut losses = Vec::new();
        for named in self.all_named().into_iter().filter(|named| is_withdrawn(named)) {
            let fate = if named.hub().is_some() { "stop and lose its place in the spool" } else { "stop" };
            let message = format!("it uses {} `{}`, and would {fate}", named.kind, named.name);
            let users = self.topologies().into_iter().filter(|it| it.owner.id == user && it.uses(&named));
            losses.extend(users.map(|it| Loss::of_use(it, named.name.clone(), message.clone())));
        }
        losses
    }
}

impl Named {
    /// For one that no topology uses: what waits in its spool for the first. It may block.
    pub(in crate::host) fn losses_of_deleting(&self) -> io::Result<Vec<Loss>> {
        let Some(visit) = self.hub().filter(|hub| !hub.has_ended()).map(|hub| hub.visit()) else {
            return Ok(Vec::new());
        };
        let bytes = visit.hub.backlog_of(&visit.reader).unwrap_or(0);
        visit.hub.unsubscribe(&visit.reader)?;
        let message = format!(
            "source `{}` has {} of messages that no topology has read, which would be erased",
            self.name,
            counted(bytes, "byte")
        );
        let loss = Loss { kind: "spool", topology: None, subject: Some(self.name.clone()), message };
        Ok(Vec::from_iter((bytes > 0).then_some(loss)))
    }
}
