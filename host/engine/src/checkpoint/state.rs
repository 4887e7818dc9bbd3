//! Opens a state directory or a changelog, and adapts its last checkpoint to a plan.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use contextor_model::connector::Recovery;
use contextor_model::plan::{NodePlan, Part, Plan};
use contextor_model::time::{SECOND, timestamp, wall_clock};
use contextor_model::wording::counted;

use super::changelog::{Changelog, ChangelogBackend, ChangelogEntries};
use super::directory::StateDirectory;
use super::signature::{self, Signatures};
use super::snapshot::{Checkpoint, CheckpointHeader, Coverage};
use super::store::{Backend, CheckpointStore};
use super::{compatibility, renames};
use crate::error::Error;
use crate::event_time::sort;

pub struct StateOptions {
    pub directory: PathBuf,
    /// The parts whose state is to be discarded.
    pub resets: Vec<String>,
    /// The most disk for each spool.
    pub spool_bytes: u64,
    /// The plan replaces another on request, as in a swap. Removed parts then need no reset, and every reset applies.
    pub is_update: bool,
}

/// A locked state directory or a changelog, with the checkpoint to resume from, adapted to the plan.
pub struct RestoredState {
    pub(crate) store: CheckpointStore,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) pending: PendingChanges,
}

/// The changes to stored state that wait until the run is sure to start.
#[derive(Default)]
pub struct PendingChanges {
    /// The checkpoint differs from what is on disk.
    is_changed: bool,
    pub resets: Vec<String>,
    log_lines: Vec<String>,
}

impl RestoredState {
    pub fn has_checkpoint(&self) -> bool {
        self.store.last_number() > 0
    }

    /// Opens and locks the directory, but discards nothing yet. May block.
    pub fn open(plan: &Plan, options: &StateOptions) -> Result<Self, Error> {
        let failed = |fault| Error::State { directory: options.directory.clone(), fault };
        let mut directory = StateDirectory::open(&options.directory).map_err(failed)?;
        let found = directory.load().map_err(failed)?;
        let location = options.directory.display();
        let log_lines = match found.as_ref().map(|found| &found.header) {
            None => format!("Starting afresh, and keeping state in {location}"),
            Some(CheckpointHeader { number, taken_at, .. }) => {
                let taken_at = timestamp(taken_at / SECOND * SECOND);
                format!("Resuming from checkpoint {number} in {location}, taken at {taken_at}")
            }
        };
        let mut state =
            RestoredState::of(Backend::Directory(Box::new(directory)), options.directory.clone(), found);
        (state.store.spool_bytes, state.pending.log_lines) = (options.spool_bytes, vec![log_lines]);
        let signatures = signature::signatures(plan);
        state.follow_renamed_nodes(&signatures, &options.resets);
        if options.is_update {
            compatibility::follow_renamed_sinks(&mut state.checkpoint, &signatures);
            compatibility::drop_removed(&mut state.checkpoint, &signatures);
            state.checkpoint.header.resets.clear();
        }
        state.adapt_to(plan, &options.resets)?;
        Ok(state)
    }

    /// Opens the state of a plan that has no spool. `entries` are the changelog's contents, and `location` its name.
    pub fn of_changelog(
        plan: &Plan,
        location: &str,
        changelog: Box<dyn Changelog>,
        entries: ChangelogEntries,
    ) -> Result<Self, Error> {
        let opened = ChangelogBackend::open(changelog, &entries);
        let (backend, found) = opened.map_err(|fault| Error::State { directory: location.into(), fault })?;
        let mut state = RestoredState::of(Backend::Changelog(backend), location.into(), found);
        let signatures = signature::signatures(plan);
        state.follow_renamed_nodes(&signatures, &[]);
        compatibility::drop_removed(&mut state.checkpoint, &signatures);
        state.adapt_to(plan, &[])?;
        state.pending.log_lines.clear();
        let keeps_keys = |(_, node): &(usize, &Arc<NodePlan>)| {
            node.has_keyed_state()
                && state.checkpoint.keys(&node.name).any(|it| it.coverage == Coverage::Stored)
        };
        let kept = plan.nodes().filter(keeps_keys).map(|(_, node)| &*node.name).collect();
        if let Backend::Changelog(backend) = &mut state.store.backend {
            backend.delete_keys_but(&kept, entries);
        }
        Ok(state)
    }

    fn of(backend: Backend, location: PathBuf, found: Option<Checkpoint>) -> Self {
        let checkpoint = found.unwrap_or_else(|| {
            let id = RandomState::new().hash_one(wall_clock());
            Checkpoint { header: CheckpointHeader { id, ..Default::default() }, snapshots: Vec::new() }
        });
        let store =
            CheckpointStore { backend, location, header: CheckpointHeader::default(), spool_bytes: 0 };
        RestoredState { store, checkpoint, pending: PendingChanges::default() }
    }

    fn follow_renamed_nodes(&mut self, signatures: &Signatures, resets: &[String]) {
        for (before, now) in renames::follow_renamed_nodes(&mut self.checkpoint, signatures, resets) {
            self.pending.log_lines.push(format!("`{now}` was called `{before}`, and keeps its state"));
            self.pending.is_changed = true;
        }
    }

    fn adapt_to(&mut self, plan: &Plan, resets: &[String]) -> Result<(), Error> {
        self.forget_resets_but(resets)?;
        let (signatures, old) = (signature::signatures(plan), self.checkpoint.header.clone());
        let is_known = |name: &String| signatures.contains_key(name) || old.signatures.contains_key(name);
        if let Some(unknown) = resets.iter().find(|name| !is_known(name) && !old.resets.contains(name)) {
            return Err(Error::UnknownReset(unknown.clone()));
        }
        compatibility::follow_renamed_sinks(&mut self.checkpoint, &signatures);
        let mut incompatible = compatibility::incompatible(&self.checkpoint, plan, &signatures);
        for (name, before) in old.signatures.iter().filter(|(name, _)| self.store.spool_folder(name).exists())
        {
            let change =
                signatures.get(name).map_or(Some("it is gone".into()), |it| it.difference_from(before));
            change.map(|change| incompatible.entry(name.clone()).or_insert(change));
        }
        for name in resets {
            if incompatible.remove(name).is_none()
                && old.resets.contains(name)
                && !self.is_outdated(plan, name)
            {
                tracing::info!(
                    "`--reset {name}` was applied at an earlier start, and is ignored until a start without it"
                );
            } else if compatibility::loses_only_rows(&self.checkpoint, &signatures, name) {
                self.pending.log_lines.push(format!("`{name}` drops the rows that it held"));
            } else {
                self.pending.log_lines.push(format!("`{name}` is reset"));
                self.pending.resets.push(name.clone());
            }
        }
        if !incompatible.is_empty() {
            return Err(Error::Incompatible(incompatible));
        }
        compatibility::drop_incompatible(&mut self.checkpoint, &signatures);
        self.checkpoint.snapshots.retain(|(name, _)| !self.pending.resets.contains(name));
        self.pending.is_changed |=
            !self.pending.resets.is_empty() || old.resets != resets || old.signatures != signatures;
        self.pending.is_changed |=
            self.checkpoint.snapshots.iter().any(|(_, snapshot)| snapshot.coverage() != Coverage::Stored);
        self.store.header = CheckpointHeader { resets: resets.into(), signatures, ..old };
        self.describe_offsets(plan)
    }

    /// Stores the change at once, so that a start without a `--reset` flag counts even if the start is then refused.
    fn forget_resets_but(&mut self, resets: &[String]) -> Result<(), Error> {
        let header = &mut self.checkpoint.header;
        if header.resets.extract_if(.., |name| !resets.contains(name)).count() > 0 {
            header.number = self.store.next_number();
            self.store.save_adapted(&mut self.checkpoint)?;
        }
        Ok(())
    }

    /// Whether the part's state may be unusable although the topology is the same.
    fn is_outdated(&self, plan: &Plan, name: &str) -> bool {
        let offset = self.checkpoint.source(name).and_then(|saved| saved.offset.as_ref());
        match plan.part(name) {
            Some(Part::Node(node)) => {
                self.checkpoint.keys(name).any(|it| it.signature != node.shape.state_signature)
            }
            Some(Part::Source(it)) if it.source.info().recovery != Recovery::Spools => {
                offset.is_some_and(|offset| sort::describe_offset(it, offset).is_err())
            }
            _ => false,
        }
    }

    fn describe_offsets(&mut self, plan: &Plan) -> Result<(), Error> {
        for (_, source) in plan.sources() {
            let (name, recovery) = (&source.name, source.source.info().recovery);
            let saved = self.checkpoint.source(name);
            match (recovery, saved.and_then(|saved| saved.offset.as_ref())) {
                (Recovery::Never, _) => self.pending.log_lines.push(format!(
                    "`{name}` cannot be read again, so a crash would lose its rows since the last checkpoint"
                )),
                (Recovery::Rereads | Recovery::Rewinds, Some(offset)) => {
                    let location = sort::describe_offset(source, offset);
                    let location = location.map_err(|cause| Error::of_source(name, cause))?;
                    self.pending.log_lines.push(format!("`{name}` goes on from {location}"));
                }
                (Recovery::Rereads, None) => self.pending.log_lines.extend(
                    saved
                        .filter(|saved| saved.sent > 0)
                        .map(|saved| format!("`{name}` goes on from after {}", counted(saved.sent, "row"))),
                ),
                _ => {}
            }
        }
        Ok(())
    }
}

impl PendingChanges {
    /// Makes resets and changes final.
    pub fn apply(self, store: &mut CheckpointStore, checkpoint: &mut Checkpoint) -> Result<(), Error> {
        // Spools go first. If a crash follows, the old checkpoint cannot be resumed without the reset.
        self.resets.iter().try_for_each(|name| store.discard_spool(name))?;
        if self.is_changed {
            checkpoint.header = store.header_for(store.next_number());
            store.save_adapted(checkpoint)?;
        }
        store.refill_reserve();
        self.log_lines.iter().for_each(|line| tracing::info!("{line}"));
        Ok(())
    }
}
